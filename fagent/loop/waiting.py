"""Two ways to wait, so that everything else is written once, as coroutines.

`BLOCKING` never suspends: a coroutine that uses it runs to its end in `block`, with no event loop.
`ASYNC` never blocks the loop: plain functions go to threads.
"""

import os
import threading
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")
Outcome = tuple[Any, BaseException | None]


class Waiter(Protocol):
    is_async: bool

    async def call(
        self, function: Callable[[], Any], blocks: bool = True, timeout: float | None = None
    ) -> Any:
        """The function's result, awaited if it is awaitable. May raise `TimeoutError`."""

    def spawn(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Start work alongside. The future's result is an `Outcome`."""

    def watch(self, future: "Future[Any]") -> Any:
        """Another thread's future, in the form that `any_of` takes."""

    async def any_of(self, futures: Collection[Any]) -> None:
        """Wait until one is done. Being interrupted here cancels none."""

    async def protected(self, cleanup: Coroutine[Any, Any, None]) -> None:
        """Run cleanup to its end, even if the caller is cancelled."""


def block(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise RuntimeError("A blocking coroutine tried to suspend.")


def unwrap(outcome: Outcome) -> Any:
    value, error = outcome
    if error is not None:
        raise error
    return value


async def _outcome(work: Awaitable[Any]) -> Outcome:
    """Errors as values: `KeyboardInterrupt` in a task would stop its loop and lose the trace."""
    try:
        return await work, None
    except BaseException as error:
        return None, error


def _attempt(function: Callable[[], Any]) -> Outcome:
    try:
        return function(), None
    except BaseException as error:  # a future cannot even hold StopIteration
        return None, error


class _Blocking:
    is_async = False

    async def call(
        self, function: Callable[[], Any], blocks: bool = True, timeout: float | None = None
    ) -> Any:
        threaded = blocks and timeout is not None
        value = unwrap(_abandonable(function).result(timeout)) if threaded else function()
        return _await_elsewhere(value, timeout) if hasattr(value, "__await__") else value

    def spawn(self, work: Coroutine[Any, Any, Any]) -> "Future[Outcome]":
        return _pool().submit(copy_context().run, block, _outcome(work))

    def watch(self, future: "Future[Any]") -> Any:
        return future

    async def any_of(self, futures: Collection[Any]) -> None:
        from concurrent.futures import FIRST_COMPLETED, wait

        wait(futures, return_when=FIRST_COMPLETED)

    async def protected(self, cleanup: Coroutine[Any, Any, None]) -> None:
        await cleanup


class _Async:
    is_async = True

    def __init__(self) -> None:
        self._tasks: set[Any] = set()  # the loop keeps only weak references

    async def call(
        self, function: Callable[[], Any], blocks: bool = True, timeout: float | None = None
    ) -> Any:
        import asyncio

        if not blocks:
            value = function()
        elif timeout is None:
            started = _pool().submit(copy_context().run, _attempt, function)
            value = unwrap(await asyncio.wrap_future(started))
        else:
            future = asyncio.wrap_future(_abandonable(function))
            value = unwrap(await asyncio.wait_for(future, timeout))
        if not hasattr(value, "__await__"):
            return value
        return await (value if timeout is None else asyncio.wait_for(value, timeout))

    def spawn(self, work: Coroutine[Any, Any, Any]) -> Any:
        import asyncio

        task = asyncio.ensure_future(_outcome(work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())  # if it was cancelled before it began
        return task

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


BLOCKING: Waiter = _Blocking()
ASYNC: Waiter = _Async()


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    # Threads start only when none is idle. A small pool would deadlock runs nested in tools.
    return ThreadPoolExecutor(4096, "fagent")


def _abandonable(function: Callable[[], Any]) -> "Future[Outcome]":
    """Start on a daemon thread, so that a call which never returns cannot keep the process up."""
    from concurrent.futures import Future

    future: Future[Outcome] = Future()
    future.set_running_or_notify_cancel()
    work = copy_context().run, lambda: future.set_result(_attempt(function))
    threading.Thread(target=work[0], args=work[1:], daemon=True).start()
    return future


# An async tool that calls `run` blocks the loop that it is on, so the inner run gets the next one.
_depth = ContextVar("depth", default=0)
_loops: dict[int, "AbstractEventLoop"] = {}
_starting = threading.Lock()


def _await_elsewhere(work: Awaitable[Any], timeout: float | None) -> Any:
    """Await on a loop that lasts, as async clients stay bound to the loop that first used them."""
    import asyncio

    depth = _depth.get()
    with _starting:
        if depth not in _loops:
            _loops[depth] = asyncio.new_event_loop()
            threading.Thread(target=_loops[depth].run_forever, name="fagent", daemon=True).start()

    async def nested() -> Any:
        _depth.set(depth + 1)
        return await asyncio.wait_for(work, timeout)

    future = asyncio.run_coroutine_threadsafe(_outcome(nested()), _loops[depth])
    try:
        return unwrap(future.result())
    finally:
        future.cancel()


def _forget_threads() -> None:
    _pool.cache_clear()
    _loops.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
