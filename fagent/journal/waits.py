"""Two waits that the journal needs, each for both a thread and a task."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from fagent.loop.waiting import Waiter

T = TypeVar("T")


async def pause(seconds: float, waiter: Waiter) -> None:
    """Sleep."""
    if waiter.is_async:
        import asyncio

        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)


async def reading(read: Callable[[], T], waiter: Waiter) -> T:
    """The result of a read. Tasks share a few threads for these, however many tasks there are.

    >>> from fagent.loop.waiting import BLOCKING, block
    >>> block(reading(lambda: 4, BLOCKING))
    4
    """
    if not waiter.is_async:
        return read()
    import asyncio

    return await asyncio.wrap_future(_readers().submit(read))


@cache
def _readers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4, thread_name_prefix="fagent-journal")


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_readers.cache_clear)
