"""Streams: the loop's coroutine, paused at each event.

The loop awaits `pause_with(event)`. That suspends it, and the stream yields the event. When the
reader asks for the next one, the loop goes on. So a stream needs no thread or task of its own.

A paused stream keeps its run's claim, and its place in a `Chat`. If its reader breaks out of a
`for`, the next question first has the stream closed: see `leaving.py`.
"""

import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import suppress
from types import coroutine
from typing import Any, Generic, NamedTuple, Self

from fagent.core.decisions import Decision
from fagent.core.events import Event
from fagent.loop.leaving import ForLoop, Leaving
from fagent.loop.loop import Loop, ReaderLeft
from fagent.trace import T, Trace

Body = Callable[[], Coroutine[Any, Any, object]]  # it runs a loop


class _Paused(NamedTuple):
    event: Decision | Event


@coroutine
def pause_with(event: Decision | Event) -> Generator[Any, None, None]:
    """Hand an event to the stream's reader, and wait until it asks for another."""
    yield _Paused(event)


def _events(body: Body, leaving: Leaving) -> Generator[Decision | Event, None, None]:
    work = body()
    while True:
        try:
            paused = work.send(None)
        except StopIteration:
            return
        leaving.note_reader()
        try:
            yield paused.event
        except GeneratorExit:
            with suppress(ReaderLeft):
                work.throw(ReaderLeft(leaving.patient))
            raise
        leaving.has_left = False


async def _async_events(body: Body, leaving: Leaving) -> AsyncGenerator[Decision | Event, None]:
    work = body()
    try:
        while paused := await _until_paused(work):
            leaving.note_reader()
            try:
                yield paused.event
            except BaseException:
                with suppress(ReaderLeft):
                    await _until_paused(work, ReaderLeft(leaving.patient))
                raise
            leaving.has_left = False
    finally:
        leaving.is_over = True


@coroutine
def _until_paused(
    work: Coroutine[Any, Any, Any], error: BaseException | None = None
) -> Generator[Any, Any, _Paused | None]:
    """Run to the next event or to the end. Each other suspension goes to the event loop."""
    value = None
    while True:
        try:
            suspended = work.send(value) if error is None else work.throw(error)
        except StopIteration:
            return None
        if type(suspended) is _Paused:
            return suspended
        try:
            value = yield suspended
            error = None
        except BaseException as thrown:
            error = thrown


class _Streaming(Generic[T]):
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._leaving = Leaving(loop.waiter)
        loop.controls.make_way = self._leaving.make_way
        if loop.log is not None:
            loop.log.make_way = self._leaving.make_way

    @property
    def trace(self) -> Trace[T]:
        """The run so far."""
        return self._loop.outcome

    @property
    def before(self) -> Trace[T]:
        """The run before this stream's first decision. A journal is read when the stream starts."""
        return self._loop.before


class Stream(_Streaming[T]):
    """An iterator of decisions and events. To leave it early, use `with` or `close`."""

    def __init__(self, loop: Loop, body: Body) -> None:
        super().__init__(loop)
        self._events = _events(body, self._leaving)
        self._leaving.events = weakref.ref(self._events)

    def __iter__(self) -> Iterator[Decision | Event]:
        return ForLoop(self._events, self._leaving)

    def __next__(self) -> Decision | Event:
        return next(self._events)

    def close(self) -> None:
        """Stop the run where it is. It can be resumed from `trace`, or from its journal."""
        self._events.close()

    def __enter__(self) -> Self:
        self._leaving.in_with = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._leaving.patient = kind is None
        self.close()


class AsyncStream(_Streaming[T]):
    """As `Stream`, for `async for`."""

    def __init__(self, loop: Loop, body: Body) -> None:
        super().__init__(loop)
        self._events = _async_events(body, self._leaving)
        self._leaving.events = weakref.ref(self._events)

    def __aiter__(self) -> AsyncIterator[Decision | Event]:
        return ForLoop(self._events, self._leaving)

    async def __anext__(self) -> Decision | Event:
        return await anext(self._events)

    async def aclose(self) -> None:
        """Stop the run where it is. It can be resumed from `trace`, or from its journal."""
        await self._events.aclose()

    async def __aenter__(self) -> Self:
        self._leaving.in_with = True
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._leaving.patient = kind is None
        await self.aclose()
