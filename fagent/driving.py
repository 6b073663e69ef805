"""Driving a pattern: a generator that yields what to run, and receives the traces."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from fagent.batch.results import NOT_STARTED, Outcome, batch_of, failed
from fagent.concurrency import Stop, for_each, require_concurrency
from fagent.core.decisions import Decision
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.core.text import clip
from fagent.loop.agent import Agent
from fagent.loop.interceptors import as_case
from fagent.loop.loop import Loop
from fagent.loop.run import loop_for
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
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


def drive(pattern: Pattern[R], *, concurrency: int = 8) -> R:
    """Run a pattern to its end. A list of runs goes `concurrency` at a time.

    A run's error is raised inside the pattern, at its `yield`. The other runs of its list finish
    first, and the error carries them all as `error.batch`.

    >>> from fagent import Finish
    >>> def twice(agent):
    ...     first = yield Run(agent, "Hi")
    ...     second = yield Run(agent, "Again", after=first)
    ...     return second.state.turn
    >>> drive(twice(Agent(lambda think: Finish("Hello."))))
    2
    """
    return block(_drive(pattern, BLOCKING, concurrency))


async def adrive(pattern: Pattern[R], *, concurrency: int = 8) -> R:
    """As `drive`, without blocking the event loop.

    >>> import asyncio
    >>> from fagent import Finish
    >>> def once(agent):
    ...     return (yield Run(agent, "Hi")).answer
    >>> asyncio.run(adrive(once(Agent(lambda think: Finish("Hello.")))))
    'Hello.'
    """
    return await _drive(pattern, ASYNC, concurrency)


def loop_of(run: Run[Any], waiter: Waiter) -> Loop:
    """The loop that does a run. It has done nothing yet.

    >>> loop_of(Run(Agent(print), "Hi"), BLOCKING).trace.status
    'idle'
    """
    return loop_for(waiter, run.agent, run.prompt, run.after, run.journal, run.id)


def repeats_among(runs: Sequence[Run[Any]]) -> list[int]:
    """For each run, how many before it have the same words. A recording tells them apart so.

    >>> repeats_among([Run(Agent(print), words) for words in ("a", "b", "a")])
    [0, 0, 1]
    """
    seen: Counter[str] = Counter()
    repeats = []
    for run in runs:
        words = run.prompt if isinstance(run.prompt, str) else getattr(run.prompt, "content", "")
        repeats.append(seen[words])
        seen[words] += 1
    return repeats


async def _drive(pattern: Pattern[R], waiter: Waiter, concurrency: int) -> R:
    require_concurrency(concurrency)
    value: Any = None
    error = None
    while True:
        try:
            wanted = pattern.send(value) if error is None else pattern.throw(error)
        except StopIteration as stop:
            result: R = stop.value
            return result
        try:
            value = await _traces(wanted, waiter, concurrency)
            error = None
        except Exception as raised:
            error = raised


async def _traces(wanted: object, waiter: Waiter, concurrency: int) -> Any:
    if isinstance(wanted, Run):
        return await loop_of(wanted, waiter).run()
    runs = _flattened(wanted)
    repeats = repeats_among(runs)
    loops = [loop_of(run, waiter) for run in runs]
    outcomes = [NOT_STARTED] * len(loops)
    stop = Stop()

    async def work(position: int) -> None:
        loop = loops[position]
        loop.controls.pause_when = lambda trace: stop.wanted
        try:
            with as_case(repeats[position]):
                outcomes[position] = Outcome(await loop.run())
        except Exception as error:
            outcomes[position] = failed(loop.trace, error)

    try:
        await for_each(waiter, work, range(len(loops)), concurrency, stop, pass_on_cancel=True)
        for outcome in outcomes:
            if outcome.error is not None:
                raise outcome.error
    except BaseException as error:
        error.__dict__["batch"] = batch_of(outcomes)
        raise
    return _shaped_like(wanted, (outcome.trace for outcome in outcomes))


def _flattened(wanted: object) -> list[Run[Any]]:
    if isinstance(wanted, Run):
        return [wanted]
    if not isinstance(wanted, list | tuple):
        raise UsageError(f"A pattern yields a Run or a list of them, not {clip(repr(wanted))}.")
    return [run for part in wanted for run in _flattened(part)]


def _shaped_like(wanted: Any, traces: Iterator[Trace[Any]]) -> Any:
    """A list of lists of runs gets a list of lists of traces."""
    if isinstance(wanted, Run):
        return next(traces)
    return [_shaped_like(part, traces) for part in wanted]
