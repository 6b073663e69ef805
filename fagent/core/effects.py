"""Effects: what a state waits for, as data. `perform` turns an effect into a decision."""

from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, field
from typing import Any, ClassVar, Protocol

from fagent.core.decisions import NO_SETTINGS, Configure, Decision
from fagent.core.messages import Call, Message, ToolSpec
from fagent.core.state import State
from fagent.core.values import Json, make


class Effect(Protocol):
    """One of the dataclasses below, or one of your own that is registered with `perform`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]


@dataclass(frozen=True)
class Think:
    """Ask the model. `output` is the answer's JSON Schema, as text.

    `context_full` is set when the provider has just refused this request as too long. The rules
    may then do something else first, as `rules.compact` does. If what they ask is refused too, they
    are applied again, and `refusals` counts how many requests have been refused in a row.
    """

    system: str = ""
    messages: Sequence[Message] = ()
    tools: Sequence[ToolSpec] = ()
    model: str = ""
    settings: Json = NO_SETTINGS
    output: str | None = None
    turn: int = 0
    context_full: bool = field(default=False, compare=False, repr=False, kw_only=True)
    refusals: int = field(default=0, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Invoke:
    """Run a tool. A rule sees the call's arguments as the tool will get them (law 13).

    For a sub-agent that has begun, `inner` is what it does next. The other fields are filled in for
    the rules, when the call is judged.
    """

    call: Call
    inner: Effect | None = None
    interrupted: bool = False  # this call is in doubt, or is the retry of one that is
    repeat: bool = field(default=False, repr=False, kw_only=True)  # a rule lets it run all the same
    deps: Any = field(default=None, compare=False, repr=False, kw_only=True)
    key: str = field(default="", compare=False, repr=False, kw_only=True)
    # For a rule that stands in for the tools: the call before its arguments were validated, and
    # the top agent's sub-agents, as a state forgets those that have ended.
    written: Call | None = field(default=None, compare=False, repr=False, kw_only=True)
    sub_agents: tuple[Configure, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    # The reason of each hold that a person approved, and each rule that has used one of them up.
    approvals: tuple[str, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    approvals_used: tuple[tuple[object, str], ...] = field(
        default=(), compare=False, repr=False, kw_only=True
    )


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

    effect: Effect | Decision
    function: Callable[[Any], Decision]


def effects(state: State) -> tuple[Effect, ...]:
    """What the state waits for: a `Think`, an `Invoke` for each call that can run, or nothing.

    Before the first `Think` of a question comes a `ListTools` for each source of tools.

    >>> from fagent import Act, Ask, fold, start
    >>> [effect.call.name for effect in effects(fold(start(), [Ask("Hi"), Act([Call("clock")])]))]
    ['clock']
    """
    if state.status == "thinking":
        return (next_request(state),)
    if state.status == "acting":
        return tuple(make(Invoke, call=open.call) for open in state.open_calls if open.runnable)
    return ()


def next_request(state: State) -> Think | ListTools:
    """The one effect of a state that is thinking.

    >>> from fagent import Ask, Configure, fold, start
    >>> next_request(fold(start(), [Configure(sources=("files",)), Ask("Hi")]))
    ListTools(source='files')
    """
    stale = state.setup.stale
    return ListTools(stale[0]) if stale else request(state)


def request(state: State) -> Think:
    """What the model would be asked in this state, before any rule changes it.

    >>> from fagent import Ask, Configure, fold, start
    >>> request(fold(start(), [Configure(system="Be brief."), Ask("Hi")])).system
    'Be brief.'
    """
    setup = state.setup
    speaker = setup.speaker
    system = speaker.system
    for listed in setup.listed:
        if listed.instructions:
            system = f"{system}\n\n{listed.instructions}" if system else listed.instructions
    return make(
        Think,
        system=system,
        messages=state.messages,
        tools=setup.tools,
        model=speaker.model,
        settings=speaker.settings,
        output=speaker.output,
        turn=state.turn,
    )


def branches(state: State) -> list[Effect]:
    """As `effects`, but with an `Invoke` for each thing that a sub-agent could do next.

    >>> from fagent import Act, Ask, Child, fold, start
    >>> state = fold(start(), [Ask("Hi"), Act([Call("helper", id="c1")]), Child("c1", Ask("Go"))])
    >>> [type(effect.inner).__name__ for effect in branches(state)]
    ['Think']
    """
    if state.status != "acting":
        return list(effects(state))
    found: list[Effect] = []
    for open in state.open_calls:
        if open.runnable:
            inside = [] if open.child is None else branches(open.child)
            found += [Invoke(open.call, inner) for inner in inside] or [Invoke(open.call)]
    return found


def route_of(effect: Effect | None) -> tuple[str, ...]:
    """The ids of the calls that an effect goes through, from the outside in.

    >>> route_of(Invoke(Call("helper", id="c1"), inner=Invoke(Call("pay", id="c2"))))
    ('c1', 'c2')
    """
    route = []
    while isinstance(effect, Invoke):
        route.append(effect.call.id)
        effect = effect.inner
    return tuple(route)
