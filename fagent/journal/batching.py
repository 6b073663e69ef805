"""A queue whose requests are served in batches, so that one flush of the disk serves many runs.

A thread that finds the queue idle serves it itself. Any other caller waits while a borrowed thread
serves all that has gathered. So a run that is alone changes no thread, and a task needs none.

Ctrl-C may stop the thread that is serving. Its batch then stays in the queue and is served again,
so each request must be safe to serve twice.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from toolz import groupby

from fagent.core.errors import JournalError
from fagent.loop.threads import on_thread
from fagent.loop.waiting import Waiter

if TYPE_CHECKING:
    import asyncio


class Request:
    """Some work, and its outcome once it is done."""

    def __init__(self, work: Any) -> None:
        self.work = work
        self.done = False
        self.value: Any = None
        self.error: Exception | None = None
        self.waiting_task: asyncio.Future[None] | None = None
        self.waiting_thread: threading.Event | None = None

    def finish(self, value: object = None, error: Exception | None = None) -> None:
        """Note the outcome. Whoever waits for it is woken at the end of the batch."""
        self.value = value
        self.error = error
        self.done = True

    def result(self) -> Any:
        """The value, or the error raised."""
        if not self.done:
            raise JournalError("The journal is busy, and has yet to store this.")
        if self.error is not None:
            raise self.error
        return self.value


class Batcher:
    """Hands the waiting requests, in order, to `serve`, which must finish each of them."""

    def __init__(self, serve: Callable[[Sequence[Request]], None]) -> None:
        self._serve = serve
        self._queue: list[Request] = []
        self._mutex = threading.Lock()
        self._server: int | None = None  # the thread that is serving now
        self._helper_is_coming = False

    def submit(self, *requests: Request) -> None:
        """Have requests served, without waiting for them."""
        self._queue.extend(requests)
        self._call_helper()

    async def wait_for(
        self, requests: Sequence[Request], waiter: Waiter, seconds: float | None = None
    ) -> None:
        """Have requests served, and wait. They are served even if the caller stops waiting.

        A task waits no longer than `seconds`.
        """
        if not waiter.is_async:
            self._block_for(requests)
            return
        import asyncio

        event_loop = asyncio.get_running_loop()
        served = requests[-1].waiting_task = event_loop.create_future()
        self._queue.extend(requests)
        # The other tasks that are ready take their turns first, and so join this batch.
        event_loop.call_soon(self._call_helper)
        if seconds is None:
            await served
        else:
            await asyncio.wait([served], timeout=seconds)

    def _block_for(self, requests: Sequence[Request]) -> None:
        server = self._server
        if server is None:
            try:
                self._queue.extend(requests)
                self._serve_queue()
            except BaseException:
                self._call_helper()
                raise
        elif server == threading.get_ident() or sys.is_finalizing():
            # The garbage collector is closing a stream, and nobody else can serve it just now.
            self.submit(*requests)
        else:
            served = requests[-1].waiting_thread = threading.Event()
            self.submit(*requests)
            served.wait()

    def _call_helper(self) -> None:
        if self._helper_is_coming or not self._queue or sys.is_finalizing():
            return
        try:
            self._helper_is_coming = True
            on_thread(self._serve_queue)
        except BaseException:
            self._helper_is_coming = False
            raise

    def _serve_queue(self) -> None:
        with self._mutex:
            try:
                self._server = threading.get_ident()
                self._helper_is_coming = False  # what comes from now on needs another
                batch = self._queue.copy()
                self._serve([request for request in batch if not request.done])
                _wake(batch)
                del self._queue[: len(batch)]
            finally:
                self._server = None


def _wake(batch: Sequence[Request]) -> None:
    futures = []
    for request in batch:
        if request.waiting_thread is not None:
            request.waiting_thread.set()
        elif request.waiting_task is not None:
            futures.append(request.waiting_task)
    if not futures:
        return
    for event_loop, own in groupby(lambda future: future.get_loop(), futures).items():
        with suppress(RuntimeError):  # the event loop has closed, so nobody waits any more
            event_loop.call_soon_threadsafe(_resolve, own)


def _resolve(futures: "Sequence[asyncio.Future[None]]") -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
