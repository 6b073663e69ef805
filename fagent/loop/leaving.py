"""Noticing that a stream's reader has left, so that its run does not keep the next one waiting."""

import threading
from collections.abc import Callable
from types import GeneratorType
from typing import Any, Self

from fagent.core.decisions import Decision
from fagent.core.events import Event
from fagent.loop.waiting import Waiter


class Leaving:
    """Whether and how the reader left. It holds the stream weakly, as dropping one closes it."""

    events: Callable[[], Any]  # the stream's generator, or None once it has been dropped

    def __init__(self, waiter: Waiter) -> None:
        self.patient = True  # running tools are waited for, unless an error made the reader leave
        self.in_with = False  # a `with` block will close the stream
        self.has_left = False  # the reader left its `for`, and has not read since
        self.is_over = False
        self.reader: Any = None  # the thread or the task that read last
        self.thread: threading.Thread | None = None
        self._waiter = waiter

    def note_reader(self) -> None:
        self.has_left = False
        self.reader = self._waiter.current()
        self.thread = threading.current_thread()

    async def make_way(self, waiter: Waiter) -> None:
        """See that the stream is closed, if its reader has left it. `waiter` is the caller's."""
        events = self.events()
        is_same_thread = self.thread is threading.current_thread()
        if events is None:
            # An event loop closes a dropped stream a little later, unless its thread is blocked.
            can_wait = self._waiter.is_async and (waiter.is_async or not is_same_thread)
            while can_wait and self._is_closing():
                await waiter.inbox().get_all(seconds=0.002)
        elif self.has_left and is_same_thread and not self.in_with:
            await self._close_kept(events, waiter)

    async def _close_kept(self, events: Any, waiter: Waiter) -> None:
        """Close a stream whose reader broke out of its `for`, and still holds it."""
        if isinstance(events, GeneratorType):
            events.close()
        elif waiter.is_async:
            if waiter.current() is not self.reader:  # the reader may be about to read on
                await waiter.inbox().get_all(seconds=1)
            if self.has_left and not events.ag_running:
                await events.aclose()

    def _is_closing(self) -> bool:
        return not self.is_over and self.reader is not None and self.reader.get_loop().is_running()


class ForLoop:
    """The iterator that a `for` gets. Python drops it as soon as the `for` is left."""

    def __init__(self, events: Any, leaving: Leaving) -> None:
        self._events = events
        self._leaving = leaving

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Decision | Event:
        event: Decision | Event = next(self._events)
        return event

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Any:
        return anext(self._events)

    def __del__(self) -> None:
        self._leaving.has_left = True
