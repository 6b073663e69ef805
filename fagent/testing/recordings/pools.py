"""Telling apart equal requests that a test makes through a `ThreadPoolExecutor`.

Which of a pool's threads asks first is left to chance, but the order in which work is submitted is
not. A pool does not pass that order on, so its `submit` is wrapped while a recording plays.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context
from functools import partial
from threading import Lock
from typing import Any

from fagent.loop.interceptors import current_case

_lock = Lock()
_counts: list[Counter[Hashable]] = []  # of each recording that is playing, the innermost last
_plain_submit = ThreadPoolExecutor.submit


@contextmanager
def numbering_submitted_work() -> Iterator[None]:
    """In this block, each piece of work that is given to a pool runs as a case of its own.

    >>> with numbering_submitted_work(), ThreadPoolExecutor() as pool:
    ...     list(pool.map(lambda _: current_case.get(), "ab"))
    [('0',), ('1',)]
    """
    global _plain_submit
    counts = Counter[Hashable]()
    with _lock:
        if ThreadPoolExecutor.submit is not _submit and not _counts:
            _plain_submit = ThreadPoolExecutor.submit
            ThreadPoolExecutor.submit = _submit  # type: ignore[method-assign, assignment]
        _counts.append(counts)
    try:
        yield
    finally:
        with _lock:
            _counts[:] = [other for other in _counts if other is not counts]
            if ThreadPoolExecutor.submit is _submit and not _counts:
                ThreadPoolExecutor.submit = _plain_submit  # type: ignore[method-assign]


def _submit(
    self: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Future[Any]:
    work = partial(function, *args, **kwargs)
    context = getattr(work.func, "__self__", None)
    if isinstance(context, Context) and work.args:  # as `asyncio.to_thread` submits its work
        work = partial(work.args[0], *work.args[1:], **work.keywords)
        return _plain_submit(self, context.run, _run_as, _next_case(work), work)
    return _plain_submit(self, _run_as, _next_case(work), work)


def _next_case(work: "partial[Any]") -> tuple[str, ...]:
    """Each function is counted apart, as an SDK submits work only when it really runs."""
    case = current_case.get()
    key = (case, getattr(work.func, "__qualname__", ""))
    with _lock:
        counts = _counts[-1] if _counts else Counter()
        counts[key] += 1
        return (*case, str(counts[key] - 1))


def _run_as(case: tuple[str, ...], work: Callable[[], Any]) -> Any:
    token = current_case.set(case)
    try:
        return work()
    finally:
        current_case.reset(token)
