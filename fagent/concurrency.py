"""Doing many things, a few at a time."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, overload

from fagent.core.errors import UsageError
from fagent.loop.interceptors import as_case
from fagent.loop.waiting import BLOCKING, Waiter, block, unwrap
from fagent.progress import progress_bar

Item = TypeVar("Item")
R = TypeVar("R")


@overload
def concurrently(
    function: Callable[[Item], Awaitable[R]],
    items: Iterable[Item],
    concurrency: int = 8,
    label: str | None = None,
) -> list[R]: ...
@overload
def concurrently(
    function: Callable[[Item], R],
    items: Iterable[Item],
    concurrency: int = 8,
    label: str | None = None,
) -> list[R]: ...
def concurrently(
    function: Callable[[Item], Any],
    items: Iterable[Item],
    concurrency: int = 8,
    label: str | None = None,
) -> list[Any]:
    """The function's result for each item, in order. It works on `concurrency` items at a time.

    The function may be async. If it raises, no more items are started, and the error is raised
    when those under way have ended. With a `label`, a terminal or a notebook shows a progress bar.

    >>> concurrently(len, ["one", "three"])
    [3, 5]
    """
    require_concurrency(concurrency)
    items = list(items)
    results: list[Any] = [None] * len(items)

    async def work(position: int) -> None:
        with as_case(position):
            results[position] = await BLOCKING.call(partial(function, items[position]))
        advance()

    with progress_bar(label or "", len(items), None if label else False) as advance:
        if concurrency == 1 or len(items) == 1:  # the caller's own thread will do
            for position in range(len(items)):
                block(work(position))
        else:
            block(for_each(BLOCKING, work, range(len(items)), concurrency, Stop()))
    return results


def require_concurrency(concurrency: int) -> None:
    """Raise `UsageError` unless this can be a limit on concurrency.

    >>> require_concurrency(8)
    """
    if not isinstance(concurrency, int) or concurrency < 1:
        raise UsageError(f"concurrency must be a whole number of 1 or more, not {concurrency!r}.")


@dataclass
class Stop:
    """Tells the work that is under way that it should end at the next safe point."""

    wanted: bool = False


async def for_each(
    waiter: Waiter,
    work: Callable[[Item], Awaitable[None]],
    items: Sequence[Item],
    concurrency: int,
    stop: Stop,
    pass_on_cancel: bool = False,
) -> None:
    """Do the work for each item. An error or an interruption sets `stop`, and waits for the rest.

    With `pass_on_cancel`, async work is cancelled when its caller is.

    >>> async def show(item):
    ...     print(item)
    >>> block(for_each(BLOCKING, show, "ab", 1, Stop()))
    a
    b
    """
    due = deque(items)
    workers = []
    try:
        for _ in range(min(concurrency, len(items))):
            workers.append(waiter.spawn(_work_through(due, work, stop)))
        await _join(waiter, workers)
    except BaseException:
        stop.wanted = True
        if pass_on_cancel and waiter.is_async:
            for worker in workers:
                worker.cancel()
        await waiter.protected(_join(waiter, workers))
        raise
    for worker in workers:
        unwrap(worker.result())


async def _work_through(
    due: deque[Item], work: Callable[[Item], Awaitable[None]], stop: Stop
) -> None:
    while not stop.wanted:
        try:
            item = due.popleft()
        except IndexError:
            return
        try:
            await work(item)
        except BaseException:
            stop.wanted = True
            raise


async def _join(waiter: Waiter, workers: Sequence[Any]) -> None:
    for worker in workers:
        await waiter.any_of([worker])
