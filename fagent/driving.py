"""Driving a pattern: a generator that yields what to run, and receives the traces."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from fagent.core.decisions import Decision
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.core.text import clip
from fagent.loop.agent import Agent
from fagent.loop.run import loop_for
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block, unwrap
from fagent.trace import T, Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal

    class Received(Trace[Any], list[Trace[Any]]):  # type: ignore[misc]
        """What a `yield` gives, as a type checker sees it: a trace, or a list of traces."""

        def __iter__(self) -> Iterator[Any]: ...
        def __getitem__(self, index: Any) -> Any: ...

else:
    Received = Any

R = TypeVar("R")


@dataclass(frozen=True)
class Run(Generic[T]):
    """The arguments of `run`, as a value.

    In a pattern, `yield from Run(...)` is `yield Run(...)` with the answer's type kept.
    """

    agent: Agent[T]
    prompt: str | Decision | None = None
    after: Trace[Any] | State | None = None
    journal: "Journal | None" = None
    id: str | None = None

    def __iter__(self) -> Generator["Run[Any]", Received, Trace[T]]:
        return (yield self)


Pattern: TypeAlias = Generator[Run[Any] | Sequence[Run[Any]], Received, R]


def drive(pattern: Pattern[R]) -> R:
    """Run a pattern to its end. A run's error is raised inside the pattern, at its `yield`.

    >>> from fagent import Finish
    >>> def twice(agent):
    ...     first = yield Run(agent, "Hi")
    ...     second = yield Run(agent, "Again", after=first)
    ...     return second.state.turn
    >>> drive(twice(Agent(lambda think: Finish("Hello."))))
    2
    """
    return block(_drive(pattern, BLOCKING))


async def adrive(pattern: Pattern[R]) -> R:
    """As `drive`, without blocking the event loop."""
    return await _drive(pattern, ASYNC)


async def _drive(pattern: Pattern[R], waiter: Waiter) -> R:
    value: Any = None
    error = None
    while True:
        try:
            wanted = pattern.send(value) if error is None else pattern.throw(error)
        except StopIteration as stop:
            result: R = stop.value
            return result
        try:
            value = await _traces(wanted, waiter)
            error = None
        except Exception as raised:
            error = raised


async def _traces(wanted: object, waiter: Waiter) -> Any:
    if isinstance(wanted, Run):
        return await loop_for(waiter, **vars(wanted)).run()
    if not isinstance(wanted, list | tuple):
        raise UsageError(f"A pattern yields a Run or a list of them, not {clip(repr(wanted))}.")
    futures = [waiter.spawn(_traces(one, waiter)) for one in wanted]
    try:
        for future in futures:
            await waiter.any_of([future])
    finally:
        for future in futures:
            future.cancel()
    return [unwrap(future.result()) for future in futures]
