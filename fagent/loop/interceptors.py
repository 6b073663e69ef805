"""Interceptors stand between a job and the world. Recordings and tracing are made of them."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

from fagent.core.decisions import Decision
from fagent.core.events import Event
from fagent.core.state import State
from fagent.loop.jobs import Job

Emit: TypeAlias = Callable[[Event], Awaitable[None]]  # passes on a piece of a model's reply
Proceed: TypeAlias = Callable[[Emit | None], Awaitable[Any]]  # carries the job out
# An interceptor awaits `proceed`, or gives an answer in its place.
Interceptor: TypeAlias = Callable[[Job, Emit | None, Proceed], Awaitable[Any]]

recorder: ContextVar[Interceptor | None] = ContextVar("recorder", default=None)
recorders: list[Interceptor] = []  # for threads, which do not inherit their starter's context
observers: list[Interceptor] = []  # inside the recorder, so that they see only what really runs

OnStep: TypeAlias = Callable[[Decision, State], None]  # is told a decision and the state before it
# Each is given the `Loop`, and is entered around the whole of its run.
run_observers: list[Callable[[Any], AbstractContextManager[OnStep]]] = []

current_case: ContextVar[tuple[str, ...]] = ContextVar("current_case", default=())


@contextmanager
def as_case(label: object) -> Iterator[None]:
    """Name one of several pieces of work that run at once, and that may make equal requests.

    A recording gives each its own answers again, whichever thread happens to ask first.

    >>> with as_case("sample"), as_case(3):
    ...     current_case.get()
    ('sample', '3')
    """
    token = current_case.set((*current_case.get(), str(label)))
    try:
        yield
    finally:
        current_case.reset(token)


def current_recorder() -> Interceptor | None:
    """The recording that the code here runs under, if any.

    >>> print(current_recorder())
    None
    """
    return recorder.get() or (recorders[-1] if recorders else None)


def intercept(interceptor: Interceptor, job: Job, proceed: Proceed) -> Proceed:
    """`proceed`, with an interceptor put in front of it.

    >>> intercept(lambda job, emit, proceed: "stopped", None, print)(None)
    'stopped'
    """
    return lambda emit: interceptor(job, emit, proceed)
