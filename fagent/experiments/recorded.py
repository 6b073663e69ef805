"""`recorded_tools`: run an agent again, with earlier runs in the place of its tools."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from fagent import (
    Call,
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
    is_decision,
    marks,
    outermost,
    ran,
)
from fagent.experiments.history import Run, World, first_world, key_of, read_run
from fagent.experiments.scorers import as_traces
from fagent.tools import to_text
from fagent.tools.table import names_of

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
    >>> run(agent.replace(rules=[recorded_tools([first])]), "Refund order 7.") == first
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
    indexes: dict[frozenset[tuple[bool, str]], World] = field(default_factory=dict, compare=False)

    stands_in: ClassVar[bool] = True  # it applies after all other rules, in sub-agents too

    def __call__(self, state: State, effect: Effect) -> Effect | Decision:
        if isinstance(effect, Then):
            return apply_rule(self, state, effect)
        if not isinstance(effect, Invoke):
            return without_own_writes(effect)
        call = effect.call
        if call.name in state.setup.speaker.sub_agents:
            return _sub_agent_step(state, effect)
        result = self._recorded(outermost(state), effect)
        if result is not None:
            return _given_again(result, call)
        value = None if self.otherwise is None else self.otherwise(call)
        if value is None:
            return Halt(f"{_MISS}{call.name} {call.arguments[:1000]}")
        return _as_decision(value, call)

    def _recorded(self, top: State, effect: Invoke) -> Observe | None:
        read_only = self._read_only_tools(top)

        def is_write(call_id: str, name: str) -> bool:
            return name not in self.read_only and ("/" in call_id, name) not in read_only

        if read_only not in self.indexes:
            self.indexes[read_only] = first_world(self.runs, is_write)
        world = self.indexes[read_only]
        since_last_write: list[Call] = []
        written: dict[str, Call] | None = None  # seldom needed
        for call, failed in ran(top):
            if failed or not is_write(call.id, call.name):
                since_last_write.append(call)
                continue
            following = world.after_write.get(key_of(call))
            if following is None:
                written = written or dict(_written_calls(top))
                following = world.after_write.get(_written_key(written.get(call.id), call))
            if following is None:
                return None
            world = following
            since_last_write = []

        keys = (key_of(effect.call), _written_key(effect.written, effect.call))
        results = world.results.get(keys[0]) or world.results.get(keys[1])
        if results is None:
            return None
        repeats = sum(key_of(call) in keys for call in since_last_write)
        return results[min(repeats, len(results) - 1)]

    def _read_only_tools(self, top: State) -> frozenset[tuple[bool, str]]:
        """A state forgets a sub-agent that has ended, so the recorded marks fill its gaps."""
        today = {(False, name): is_marked for name, is_marked in marks(top).items()}
        for _, child in _sub_agents(top):
            for name, is_marked in marks(child).items():
                today[True, name] = is_marked and today.get((True, name), True)
        return frozenset(
            key for key, is_marked in (self.recorded_marks | today).items() if is_marked
        )


def _sub_agent_step(state: State, effect: Invoke) -> Effect | Decision:
    """A sub-agent goes on, but a miss inside it halts its parent too."""
    for open in state.open_calls:
        if open.call.id == effect.call.id and open.child is not None and is_miss(open.child):
            return Halt(open.child.reason or "")
    return effect


def _sub_agents(state: State, prefix: str = "") -> Iterator[tuple[str, State]]:
    """Each sub-agent that is at work, with the start of its calls' ids."""
    for open in state.open_calls:
        if open.child is not None:
            path = f"{prefix}{open.call.id}/"
            yield path, open.child
            yield from _sub_agents(open.child, path)


def _written_calls(top: State) -> Iterator[tuple[str, Call]]:
    for prefix, state in [("", top), *_sub_agents(top)]:
        for message in state.messages:
            for call in message.calls:
                yield prefix + call.id, call


def _written_key(written: Call | None, validated: Call) -> Call:
    """The key of a call as it was written. An imported log has only that form.

    If a rule changed one of its values, what was written is another call, and must not be used.
    """
    if written is None or written.name != validated.name:
        return key_of(validated)
    given = validated.args_or({})
    for name, value in written.args_or({}).items():
        if not _could_become(value, given.get(name)):
            return key_of(validated)
    return key_of(written)


def _could_become(written: object, validated: object) -> bool:
    """Whether validation alone could do this, as it turns "5" into 5 and fills in defaults."""
    if isinstance(written, dict) and isinstance(validated, dict):
        return all(_could_become(value, validated.get(name)) for name, value in written.items())
    if isinstance(written, list) and isinstance(validated, list):
        return len(written) == len(validated) and all(map(_could_become, written, validated))
    if written is None or written == validated:
        return True
    try:
        return float(str(written)) == float(str(validated))
    except ValueError:
        return isinstance(written, str) and not isinstance(validated, str | None)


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
