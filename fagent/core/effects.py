"""Effects: what a state waits for, as data. `perform` turns one into a decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from fagent.core.decisions import NO_SETTINGS, Decision
from fagent.core.messages import Call, Message, ToolSpec
from fagent.core.state import Setup, State
from fagent.core.step import is_decision
from fagent.core.values import Json, make

Effect: TypeAlias = Any  # an instance of any type registered with `perform`
Rule: TypeAlias = Callable[[State, Any], Any]  # (state, effect) -> Effect | Decision


@dataclass(frozen=True)
class Think:
    """Ask the model. `output` is the answer's JSON Schema, as text."""

    system: str = ""
    messages: Sequence[Message] = ()
    tools: Sequence[ToolSpec] = ()
    model: str = ""
    settings: Json = NO_SETTINGS
    output: str | None = None
    turn: int = 0


@dataclass(frozen=True)
class Invoke:
    """Run a tool."""

    call: Call
    inner: Effect = None  # what the call's sub-agent does next, once it has begun
    interrupted: bool = False  # the journal says that it began before, with no result


@dataclass(frozen=True)
class ListTools:
    """Ask a source which tools it has."""

    source: str


@dataclass(frozen=True)
class Consult:
    """Ask the model something aside from the conversation. Use `Then` to make use of the reply."""

    think: Think


@dataclass(frozen=True)
class Then:
    """An effect, and a pure function from its result to the decision that takes its place."""

    effect: Effect
    function: Callable[[Any], Decision]


def request(state: State, setup: Setup | None = None) -> Think:
    """What the model would be asked in this state, before any rule."""
    setup = setup or state["setup"]
    speaker = setup.speaker
    return make(
        Think,
        system=speaker.system,
        messages=state["messages"],
        tools=setup.tools,
        model=speaker.model,
        settings=speaker.settings,
        output=speaker.output,
        turn=state["turn"],
    )


def effects(state: State) -> tuple[Effect, ...]:
    """What the state waits for: one `Think`, an `Invoke` for each open call, or nothing.

    Sources of tools are listed before the first `Think` of a question.
    """
    return tuple(branches(state, deep=False))


def branches(state: State, deep: bool = True) -> Sequence[Effect]:
    """As `effects`, with an `Invoke` for each thing that a sub-agent could do at once."""
    status = state["status"]
    if status == "thinking":
        setup = state["setup"]
        return [ListTools(setup.stale[0]) if setup.stale else request(state, setup)]
    found = []
    for slot in state["open_calls"] if status == "acting" else ():
        if slot.runnable:
            inside = branches(slot.child) if deep and slot.child is not None else ()
            for inner in inside or (None,):
                found.append(make(Invoke, call=slot.call, inner=inner))
    return found


def is_last(rule: Rule) -> bool:
    """Whether a rule applies after the others, to the request as they have left it."""
    return getattr(rule, "last", False) is True


def through(rule: Rule, state: State, outcome: Effect | Decision) -> Effect | Decision:
    """Apply a rule to what an earlier rule returned: a decision stands, `Then` stays outside."""
    if type(outcome) is Then:
        return Then(through(rule, state, outcome.effect), outcome.function)
    return outcome if is_decision(outcome) else rule(state, outcome)
