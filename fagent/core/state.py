"""The state of a run, and the few values that live in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, overload

from pyrsistent import PMap, PSet, PVector, pmap, pset
from rpds import HashTrieMap, List

from fagent.core.decisions import Configure, Decision, Doubt, Listed
from fagent.core.freezing import EMPTY, freeze
from fagent.core.history import as_history
from fagent.core.messages import NO_USAGE, Call, Message, ToolSpec, Usage
from fagent.core.small_map import SmallMap
from fagent.core.text import clip
from fagent.core.values import make, plain
from fagent.lazy import view

Status: TypeAlias = Literal["idle", "thinking", "acting", "waiting", "done", "halted"]
RUNNING = ("thinking", "acting")  # the statuses that have effects


class Held(NamedTuple):
    """A call that waits for a person. Inside a sub-agent its id is a path, `outer/inner`."""

    call: Call
    reason: str


class Ran(NamedTuple):
    """A call that ran, with the arguments that its tool got. In a sub-agent its id is a path.

    A call that is in doubt counts as failed, though it may have taken effect.
    """

    call: Call
    failed: bool


@dataclass(frozen=True)
class OpenCall:
    """A call of the latest reply. It stays in the state until each of them has its result."""

    call: Call
    allowed: tuple[str, ...] | None = None  # the tools that a rule left in the request
    stage: int = field(default=0, compare=False)  # the calls of one stage start together
    child: "State | None" = None  # the state of the sub-agent that works on it

    # Holds and verdicts
    held: str | None = None  # the reason, while it waits for a person
    hold_id: str = ""  # the id that the verdict must name
    holds: int = 0  # how often it has been held
    approvals: tuple[str, ...] = ()  # the reason of each hold that a person has approved
    edited: bool = False  # a person changed its arguments

    # Doubt
    began: bool = False  # it has begun before, and no result came
    doubt: Doubt | None = None  # its own, or that of the call which it retries
    interrupted: bool = False  # it is held because of that doubt
    key: str = field(default="", compare=False)  # the `context.key` of an earlier try

    # The result
    result: Message | None = None
    tool_decisions: tuple[Decision, ...] = ()
    after: tuple[str, ...] = ()  # the later calls whose results it saw
    ran: tuple[Ran, ...] = ()  # itself, or its sub-agent's calls

    @property
    def runnable(self) -> bool:
        """Whether it has no result yet, and waits for no person."""
        if self.result is not None or self.held is not None:
            return False
        return self.child is None or self.child.status != "waiting"


@dataclass(frozen=True)
class HeldEffect:
    """An effect of the user's own that is in doubt, and waits for a person."""

    hold_id: str
    reason: str
    doubt: Doubt


@dataclass(frozen=True)
class Setup:
    """Who speaks, and with which tools."""

    agent: Configure  # as last configured: a handoff does not change it
    speaker: Configure
    tools: tuple[ToolSpec, ...] = ()  # on offer now
    listed: tuple[Listed, ...] = ()
    stale: tuple[str, ...] = ()  # sources to list before the next request
    shown: tuple[str, ...] = ()  # hidden tools that an `Offer` has added
    withheld: tuple[str, ...] = ()  # tools that an `Offer` has removed
    via: tuple[str, ...] = ()  # the teammates that have been handed to, the speaker last

    def is_read_only(self, name: str) -> bool:
        """Whether the tool of this name is marked as changing nothing in the world."""
        if name in self.speaker.read_only:
            return True
        return any(name in listed.read_only for listed in self.listed)


@dataclass(frozen=True, eq=False)
class ViewOf:
    """What a state that is only a view stands for: see `views.py`."""

    state: "State"
    top: "State"  # the top agent's state, which holds the whole run
    unseen: frozenset[str]  # the addresses of the calls that started together with the viewer


class State(SmallMap):
    """The state of a run: a `PMap`, whose keys are typed and are attributes too.

    >>> from fagent import Ask, start, step
    >>> state = step(start(), Ask("2 + 2?"))
    >>> state.status, state["messages"][0].content
    ('thinking', '2 + 2?')
    >>> state
    <State thinking: 1 message, the last Message('user', '2 + 2?')>
    """

    # The documented keys
    messages: "PVector[Message]"
    status: Status
    answer: str | None
    reason: str | None  # why the run halted, or why its answer came early
    steps: int  # model calls since the question
    turn: int  # model replies in all
    usage: Usage
    data: "PMap[str, Any]"
    setup: Setup

    # fagent's own keys
    question_index: int  # where the current question is in `messages`
    steer_indices: tuple[int, ...]  # where the messages that steer it are
    asked_keys: "PSet[str]"  # the key of each question that had one
    steering: tuple[str, ...]  # what the user has added, and the history cannot take yet
    reject_streak: tuple[int, int]  # the range of turns in the latest row of unusable replies
    edits: "PMap[int, Message]"  # the messages that rules last showed altered, by index
    open_calls: tuple[OpenCall, ...]
    call_positions: (
        "HashTrieMap[str, int]"  # each id that has been used, and its place in its reply
    )
    closed_calls: "List[Ran]"  # what ran in earlier replies, the latest first
    doubts: frozenset[Doubt]
    held_effect: HeldEffect | None
    effect_holds: int  # how many effects have been held
    side_model_calls: int  # made by sub-agents and for summaries
    side_tool_calls: int  # made by sub-agents
    thinking_children: int  # sub-agents, at any depth, whose model has yet to reply
    unknown: str | None  # the name of a stored decision that could not be applied
    view_of: ViewOf | None

    @overload  # type: ignore[override]
    def __getitem__(self, key: Literal["messages"]) -> "PVector[Message]": ...
    @overload
    def __getitem__(self, key: Literal["status"]) -> Status: ...
    @overload
    def __getitem__(self, key: Literal["answer", "reason"]) -> str | None: ...
    @overload
    def __getitem__(self, key: Literal["steps", "turn"]) -> int: ...
    @overload
    def __getitem__(self, key: Literal["usage"]) -> Usage: ...
    @overload
    def __getitem__(self, key: Literal["data"]) -> "PMap[str, Any]": ...
    @overload
    def __getitem__(self, key: Literal["setup"]) -> Setup: ...
    def __getitem__(self, key: str) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return super().__getitem__(key)

    def __repr__(self) -> str:
        return f"<State {self.status}: {', '.join(_summary(self))}>"

    def _repr_html_(self) -> str:
        return str(view("state_html", self))


def _summary(state: State) -> Iterator[str]:
    count = len(state.messages)
    yield "1 message" if count == 1 else f"{count:,} messages"
    if state.answer is not None:
        yield f"answer {clip(state.answer, 60)!r}"
    elif count:
        yield f"the last {clip(repr(state.messages[-1]), 100)}"
    if state.reason:
        yield f"reason {clip(state.reason, 80)!r}"
    if state.usage:
        yield f"{state.usage.tokens:,} tokens"
    if state.data:
        yield f"data {clip(repr(plain(state.data)), 80)}"


INITIAL = make(
    State,
    messages=EMPTY,
    status="idle",
    answer=None,
    reason=None,
    steps=0,
    turn=0,
    usage=NO_USAGE,
    data=freeze({}),
    setup=Setup(Configure(), Configure()),
    question_index=0,
    steer_indices=(),
    asked_keys=pset(),
    steering=(),
    reject_streak=(0, 0),
    edits=pmap(),
    open_calls=(),
    call_positions=HashTrieMap(),
    closed_calls=List(),
    doubts=frozenset(),
    held_effect=None,
    effect_holds=0,
    side_model_calls=0,
    side_tool_calls=0,
    thinking_children=0,
    unknown=None,
    view_of=None,
)


def as_state(mapping: Mapping[str, Any], before: State = INITIAL) -> State:
    """A map that a user's code made from the state `before`, as a state that nobody can change.

    >>> as_state({**INITIAL, "data": {"cart": ["tea"]}}).data
    pmap({'cart': pvector(['tea'])})
    """
    items = dict(mapping.items())
    for key, value in items.items():
        if value is before.get(key):
            continue
        if key == "messages":
            items[key] = as_history(value)
        elif key == "data" or key not in INITIAL:
            items[key] = freeze(value)
    return State.of(items)


def open_call(state: State, call_id: str) -> OpenCall | None:
    """The call of the latest reply that has this id, or whose hold has it.

    >>> from fagent import Act, Ask, fold
    >>> open_call(fold(INITIAL, [Ask("Rain?"), Act([Call("weather", id="c1")])]), "c1").call.name
    'weather'
    """
    calls = state.open_calls
    if calls and calls[0].call.id == call_id:  # most replies have just one call
        return calls[0]
    for own_id in (call_id, call_id.rpartition("~")[0]):
        position = state.call_positions.get(own_id, len(calls))
        if position < len(calls) and calls[position].call.id == own_id:
            return calls[position]
    return None


def within(state: State, path: Sequence[str]) -> State:
    """The state of the sub-agent that a path of call ids leads to. It is empty before it begins.

    >>> within(INITIAL, ["c1"]).status
    'idle'
    """
    for call_id in path:
        found = open_call(state, call_id)
        state = INITIAL if found is None or found.child is None else found.child
    return state


def spent(state: State) -> tuple[int, int]:
    """How many model calls and tool calls the run has made, those of its sub-agents included.

    >>> from fagent import Act, Ask, fold
    >>> spent(fold(INITIAL, [Ask("Rain?"), Act([Call("weather"), Call("clock")])]))
    (1, 2)
    """
    return state.turn + state.side_model_calls, len(state.call_positions) + state.side_tool_calls
