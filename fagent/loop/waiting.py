"""Two ways to wait, so that everything else is written once, as coroutines.

`BLOCKING` never suspends: a coroutine that uses it runs to its end in `block`, with no event loop.
`ASYNC` never blocks the event loop: plain functions go to threads.

asyncio and concurrent.futures are imported where they are used, as many programs need neither.
"""

import threading
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
Outcome = tuple[Any, BaseException | None]  # a value, or the error that was raised in its place


class Inbox(Protocol):
    """A queue that any thread or task may put messages in, and that one waiter reads."""

    def put(self, message: object) -> None: ...

    async def get_all(self, seconds: float | None = None) -> list[Any]:
        """Every message so far. It waits for the first, but for no more than `seconds`."""


class Waiter(Protocol):
    """All the waiting that the loop does."""

    is_async: bool

    async def call(
        self, function: Callable[[], Any], blocks: bool = True, timeout: float | None = None
    ) -> Any:
        """The function's result, awaited if it is awaitable. May raise `TimeoutError`."""

    def spawn(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Start work on a thread or as a task. Gives a future, whose result is an `Outcome`."""

    def current(self) -> object:
        """The thread or the task that calls this."""

    def inbox(self) -> Inbox:
        """A new inbox."""

    def watch(self, future: "Future[Any]") -> Any:
        """Another thread's future, in the form that `any_of` takes."""

    async def any_of(self, futures: Collection[Any]) -> None:
        """Wait until one is done. Being interrupted here cancels none of them."""

    async def protected(self, cleanup: Coroutine[Any, Any, None]) -> None:
        """Run cleanup to its end, even if the caller is cancelled."""


def block(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only with `BLOCKING`, and give its result.

    >>> block(BLOCKING.call(lambda: 4))
    4
    """
    try:
        work.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("A blocking coroutine tried to suspend.")


async def outcome_of(work: Awaitable[Any]) -> Outcome:
    """The work's result or its error. A `KeyboardInterrupt` that left a task would stop its loop.

    >>> block(outcome_of(BLOCKING.call(lambda: 4)))
    (4, None)
    """
    try:
        return await work, None
    except BaseException as error:
        return None, error


def unwrap(outcome: Outcome) -> Any:
    """An outcome's value. If it is an error, that is raised.

    >>> unwrap((4, None))
    4
    """
    value, error = outcome
    if error is not None:
        raise error
    return value


def _outcome_of_call(function: Callable[[], Any]) -> Outcome:
    try:
        return function(), None
    except BaseException as error:  # a future cannot even hold a StopIteration
        return None, error


class _Blocking:
    is_async = False

    async def call(
        self, function: Callable[[], Any], blocks: bool = True, timeout: float | None = None
    ) -> Any:
        if blocks and timeout is not None:
            value = unwrap(_on_thread(function).result(timeout))
        else:
            value = function()
        return _await_in_background(value, timeout) if hasattr(value, "__await__") else value

    def spawn(self, work: Coroutine[Any, Any, Any]) -> "Future[Outcome]":
        return _on_thread(partial(block, work))

    def current(self) -> object:
        return threading.current_thread()

    def inbox(self) -> Inbox:
        return _BlockingInbox()

    def watch(self, future: "Future[Any]") -> Any:
        return future

    async def any_of(self, futures: Collection[Any]) -> None:
        from concurrent.futures import FIRST_COMPLETED, wait

        wait(futures, return_when=FIRST_COMPLETED)

    async def protected(self, cleanup: Coroutine[Any, Any, None]) -> None:
        await cleanup


class _BlockingInbox:
    def __init__(self) -> None:
        from queue import SimpleQueue

        self._queue: SimpleQueue[object] = SimpleQueue()

    def put(self, message: object) -> None:
        self._queue.put(message)

    async def get_all(self, seconds: float | None = None) -> list[Any]:
        from queue import Empty

        messages = []
        with suppress(Empty):
            messages.append(self._queue.get(timeout=seconds))
        while not self._queue.empty():
            messages.append(self._queue.get())
        return messages


class _Async:
    is_async = True

    def __init__(self) -> None:
        self._tasks: set[Any] = set()  # the event loop keeps only weak references to them

    async def call(
        self, function: Callable[[], Any], blocks: bool = True, timeout: float | None = None
    ) -> Any:
        import asyncio

        if not blocks:
            value = function()
        else:
            future = asyncio.wrap_future(_on_thread(function))
            value = unwrap(await (future if timeout is None else asyncio.wait_for(future, timeout)))
        if not hasattr(value, "__await__"):
            return value
        return await (value if timeout is None else asyncio.wait_for(value, timeout))

    def spawn(self, work: Coroutine[Any, Any, Any]) -> Any:
        import asyncio

        task = asyncio.ensure_future(outcome_of(work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began
        return task

    def current(self) -> object:
        import asyncio

        return asyncio.current_task()

    def inbox(self) -> Inbox:
        return _AsyncInbox()

    def watch(self, future: "Future[Any]") -> Any:
        import asyncio

        return asyncio.wrap_future(future)

    async def any_of(self, futures: Collection[Any]) -> None:
        import asyncio

        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)

    async def protected(self, cleanup: Coroutine[Any, Any, None]) -> None:
        task = self.spawn(cleanup)
        await self.any_of([task])
        unwrap(task.result())


class _AsyncInbox:
    def __init__(self) -> None:
        import asyncio

        self._queue: asyncio.Queue[object] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._thread = threading.current_thread()

    def put(self, message: object) -> None:
        with suppress(RuntimeError):  # the event loop has closed, so nobody reads any more
            if threading.current_thread() is self._thread:
                self._queue.put_nowait(message)
            else:
                self._loop.call_soon_threadsafe(self._queue.put_nowait, message)

    async def get_all(self, seconds: float | None = None) -> list[Any]:
        import asyncio

        messages = []
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                messages.append(await self._queue.get())
        while not self._queue.empty():
            messages.append(self._queue.get_nowait())
        return messages


BLOCKING: Waiter = _Blocking()
ASYNC: Waiter = _Async()


def _on_thread(function: Callable[[], Any]) -> "Future[Outcome]":
    from fagent.loop.threads import on_thread

    return on_thread(partial(_outcome_of_call, function))


# An async tool that calls `run` blocks the event loop that it is on, so that run needs another.
_nesting = ContextVar("nesting", default=0)


def _await_in_background(work: Awaitable[Any], timeout: float | None) -> Any:
    import asyncio

    from fagent.tools.background import background_loop

    depth = _nesting.get()

    async def nested() -> Any:
        _nesting.set(depth + 1)
        return await asyncio.wait_for(work, timeout)

    future = asyncio.run_coroutine_threadsafe(outcome_of(nested()), background_loop(depth))
    try:
        return unwrap(future.result())
    finally:
        future.cancel()
