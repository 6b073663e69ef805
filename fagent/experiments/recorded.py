"""`recorded_tools`: run an agent again, with earlier runs in the place of its tools."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

from fagent import (
    Call,
    Configure,
    Consult,
    Decision,
    Effect,
    Halt,
    Invoke,
    ListTools,
    Observe,
    Result,
    Rule,
    State,
    Then,
    Think,
    Trace,
    apply_rule,
    innermost,
    is_decision,
    marks,
    outermost,
    start,
    step,
)
from fagent.experiments.history import Run, key_of, read_run
from fagent.experiments.matching import Index, sub_agents_at_work, written_key
from fagent.experiments.scorers import as_traces
from fagent.tools import names_of, to_text

_MISS = "no recorded result for "  # how the reason of each `Halt` for a miss begins


def recorded_tools(
    traces: Iterable[Trace[Any]],
    read_only: Iterable[object] = (),
    otherwise: Callable[[Call], object] | None = None,
) -> Rule:
    """A rule that gives each call the result that it had in `traces`. No tool runs.

    A result is given only to the same call after the same successful writes, in the same order.
    `read_only` names more tools that are no writes. For any other call the result is
    `otherwise(call)`. Without that, or if it gives None, the run halts and names the call.

    >>> from fagent import Act, Agent, Finish, run
    >>> from fagent.models import scripted
    >>> def refund(order: int) -> str:
    ...     print("Money moves.")
    ...     return "Refunded."
    >>> agent = Agent(scripted([Act([Call("refund", {"order": 7})]), Finish("Done.")]), [refund])
    >>> first = run(agent, "Refund order 7.")
    Money moves.
    >>> offline = agent.replace(rules=[*agent.rules, recorded_tools([first])])
    >>> run(offline, "Refund order 7.") == first
    True
    """
    runs = tuple(map(read_run, as_traces(traces)))
    recorded_marks: dict[tuple[bool, str], bool] = {}
    for run in runs:
        recorded_marks = run.marks | recorded_marks
    names = names_of([read_only] if isinstance(read_only, str) else read_only)
    return _RecordedTools(runs, recorded_marks, names, otherwise)


def is_miss(state: State) -> bool:
    """Whether a run has halted because it needed what no recording could give.

    >>> from fagent import start
    >>> is_miss(start())
    False
    """
    return state.status == "halted" and (state.reason or "").startswith(_MISS)


def first_miss(trace: Trace[Any]) -> str | None:
    """The reason of a run's first halt on a miss, even if a later question went on from there.

    >>> from fagent import Ask
    >>> first_miss(Trace([Ask("Pay."), Halt("no recorded result for pay {}"), Ask("Well?")]))
    'no recorded result for pay {}'
    """
    for decision in trace:
        inner = innermost(decision)[1]
        if isinstance(inner, Halt) and inner.reason.startswith(_MISS):
            return inner.reason
    return trace.state.reason if is_miss(trace.state) else None


def without_own_writes(effect: Effect) -> Effect | Decision:
    """The effect, or a `Halt` if it is one of the user's own that is not marked `read_only`.

    >>> without_own_writes(ListTools("files"))
    ListTools(source='files')
    """
    if isinstance(effect, Think | Consult | ListTools | Invoke):
        return effect
    if getattr(effect, "read_only", False) is True:
        return effect
    return Halt(f"{_MISS}the effect {type(effect).__name__}, which is not marked read_only")


@dataclass(frozen=True, eq=False, repr=False)
class _RecordedTools:
    runs: tuple[Run, ...]
    recorded_marks: dict[tuple[bool, str], bool]
    read_only: frozenset[str]
    otherwise: Callable[[Call], object] | None
    # Which calls are writes is up to today's agent, so there is an index for each set of marks.
    indexes: dict[frozenset[tuple[bool, str]], Index] = field(default_factory=dict, compare=False)

    stands_in: ClassVar[bool] = True  # it applies after all other rules, in sub-agents too

    def __call__(self, state: State, effect: Effect) -> Effect | Decision:
        if isinstance(effect, Then):
            return apply_rule(self, state, effect)
        if not isinstance(effect, Invoke):
            return without_own_writes(effect)
        call = effect.call
        if call.name in state.setup.speaker.sub_agents:
            return sub_agent_step(state, effect)
        result = self._recorded(outermost(state), effect)
        if result is not None:
            return _given_again(result, call)
        value = None if self.otherwise is None else self.otherwise(call)
        if value is None:
            return Halt(f"{_MISS}{call.name} {call.arguments[:1000]}")
        return _as_decision(value, call)

    def __getstate__(self) -> dict[str, object]:
        """The indexes stay behind, as a long chain of worlds is too deep for pickle."""
        return {**vars(self), "indexes": {}}

    def _recorded(self, top: State, effect: Invoke) -> Observe | None:
        read_only = self._read_only_tools(top, effect.sub_agents)
        if read_only not in self.indexes:
            self.indexes[read_only] = Index(
                self.runs, partial(_is_write, self.read_only, read_only)
            )
        world, calls_since = self.indexes[read_only].world_of(top)
        if world is None:
            return None
        key = key_of(effect.call)
        results = world.results.get(key) or world.results.get(
            written_key(effect.written, effect.call)
        )
        if results is None:
            return None
        return results[min(calls_since[key], len(results) - 1)]

    def _read_only_tools(
        self, top: State, sub_agents: Sequence[Configure]
    ) -> frozenset[tuple[bool, str]]:
        """The marks are those of today's agent. For a tool that it lacks, they are as recorded."""
        today = {(False, name): is_marked for name, is_marked in marks(top).items()}
        inner_states = [step(start(), config) for config in sub_agents]
        inner_states += [child for _, child in sub_agents_at_work(top)]
        for inner in inner_states:
            for name, is_marked in marks(inner).items():
                today[True, name] = is_marked and today.get((True, name), True)
        all_marks = self.recorded_marks | today
        return frozenset(key for key, is_marked in all_marks.items() if is_marked)


def sub_agent_step(state: State, effect: Invoke) -> Effect | Decision:
    """A sub-agent goes on, but a miss inside it halts its parent too.

    >>> sub_agent_step(start(), Invoke(Call("helper", id="c1"))).call.name
    'helper'
    """
    for open in state.open_calls:
        if open.call.id == effect.call.id and open.child is not None and is_miss(open.child):
            return Halt(open.child.reason or "")
    return effect


def _is_write(
    named: frozenset[str], marked: frozenset[tuple[bool, str]], call_id: str, name: str
) -> bool:
    return name not in named and ("/" in call_id, name) not in marked


def _given_again(result: Observe, call: Call) -> Observe:
    """The result, without what it says of how its call once ran."""
    return Observe(
        call.id,
        result.content,
        result.error,
        images=result.images,
        files=result.files,
        decisions=result.decisions,
        doubt=result.doubt,
        ran=result.ran is not False,
    )


def _as_decision(value: Any, call: Call) -> Decision:
    if isinstance(value, Observe):
        return replace(value, call_id=call.id, ran=value.ran is not False)
    if isinstance(value, Result):
        attached = {"images": value.images, "files": value.files, "decisions": value.decisions}
        return Observe(call.id, to_text(value.value), value.error, ran=True, **attached)  # type: ignore[arg-type]
    if is_decision(value):
        decision: Decision = value
        return decision
    return Observe(call.id, to_text(value), ran=True)
