"""Event loops that run in the background, for async work that sync code waits for.

A loop lasts as long as the process, because an async client stays bound to the loop that first
used it.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.RLock()


def background_loop(depth: int = 0) -> asyncio.AbstractEventLoop:
    """The loop for a depth of nesting. It starts, on a daemon thread, when it is first asked for.

    An async tool that calls `run` blocks the loop that it is on, so the inner run needs the loop
    of the next depth. Depth -1 runs no code of a user's and so is never blocked: MCP's connections
    live there.

    >>> asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "done"), background_loop()).result()
    'done'
    """
    # No lock is taken once the loop runs, as a finalizer may come here in the middle of anything.
    if depth not in _loops:
        with _starting:
            if depth not in _loops:
                _loops[depth] = _started_loop()
    return _loops[depth]


def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_LastingExecutor())
    threading.Thread(target=loop.run_forever, name="fagent", daemon=True).start()
    return loop


class _LastingExecutor(ThreadPoolExecutor):
    """Pools shut down before `atexit`, where ending an MCP session has yet to look up its host."""

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        try:
            return super().submit(work, *args, **kwargs)
        except RuntimeError:
            future: Future[T] = Future()
            future.set_result(work(*args, **kwargs))
            return future


def _forget_loops() -> None:
    """A forked child has none of the threads that ran its parent's loops."""
    global _starting
    _starting = threading.RLock()
    _loops.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loops)
