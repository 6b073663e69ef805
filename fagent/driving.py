"""Driving a pattern: a generator that yields what to run, and receives traces."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from fagent.core.decisions import Decision
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.core.text import clip
from fagent.loop.agent import Agent
from fagent.loop.drive import Drive
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block, unwrap
from fagent.trace import Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal

R = TypeVar("R")


@dataclass(frozen=True)
class Run:
    """The arguments of `run`, as a value."""

    agent: Agent[Any]
    prompt: str | Decision | None = None
    after: Trace[Any] | State | None = None
    journal: "Journal | None" = None
    id: str | None = None


Pattern: TypeAlias = Generator[Run | list[Run], Any, R]


def drive(pattern: Pattern[R]) -> R:
    """Run a pattern to its end. A run's error is raised inside it, at the `yield`."""
    return block(_drive(pattern, BLOCKING))


async def adrive(pattern: Pattern[R]) -> R:
    """As `drive`, without blocking the event loop."""
    return await _drive(pattern, ASYNC)


async def _drive(pattern: Pattern[R], waiter: Waiter) -> R:
    value, error = None, None
    while True:
        try:
            wanted = pattern.send(value) if error is None else pattern.throw(error)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        try:
            value, error = await _traces(wanted, waiter), None
        except Exception as raised:
            error = raised


async def _traces(wanted: Any, waiter: Waiter) -> Any:
    if isinstance(wanted, Run):
        return await Drive(**vars(wanted), waiter=waiter).to_end()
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
