"""Threads for work that blocks.

They are daemon threads, unlike those of `ThreadPoolExecutor`. A tool that has timed out, or whose
run was cancelled, may never return, and it must not keep the process from exiting. There is no
limit on their number, as a limit would deadlock runs that are nested in tools.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")
Mailbox = SimpleQueue[tuple[Callable[[], object], Future[object]]]

_IDLE_SECONDS = 10  # a thread that gets no work for this long ends
_idle: list[Mailbox] = []  # one for each thread that waits for work


def on_thread(function: Callable[[], T]) -> Future[T]:
    """Start a function on another thread, with the caller's context variables.

    >>> on_thread(lambda: 2 + 2).result()
    4
    """
    try:
        mailbox = _idle.pop()
    except IndexError:
        mailbox = SimpleQueue()
        threading.Thread(target=_serve, args=[mailbox], name="fagent", daemon=True).start()
    future: Future[T] = Future()
    mailbox.put((partial(copy_context().run, function), future))  # type: ignore[arg-type]
    return future


def _serve(mailbox: Mailbox) -> None:
    while True:
        try:
            _do(mailbox, *mailbox.get(timeout=_IDLE_SECONDS))
        except Empty:
            try:
                _idle.remove(mailbox)
            except ValueError:  # someone has just taken this thread, and its work is on the way
                continue
            return


def _do(mailbox: Mailbox, function: Callable[[], object], future: Future[object]) -> None:
    report: Callable[[], None] | None = None
    if future.set_running_or_notify_cancel():
        try:
            report = partial(future.set_result, function())
        except BaseException as error:
            report = partial(future.set_exception, error)
    _idle.append(mailbox)  # before the result is known, so that the caller's next work finds it
    if report is not None:
        report()


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_idle.clear)
