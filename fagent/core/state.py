"""The state: a persistent map, and the few values that live in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import is_not
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias
from zlib import crc32

from pyrsistent import PMap, PVector, pmap, pset

# The C vector shows the garbage collector every item of every version, so keeping old states would
# cost more and more. Versions of the Python one share their nodes in its eyes too.
from pyrsistent._pvector import python_pvector

from fagent.core.decisions import Configure, Decision, Listed
from fagent.core.messages import NO_USAGE, Call, Message, ToolSpec
from fagent.core.values import evolve

if TYPE_CHECKING:
    State: TypeAlias = PMap[str, Any]
else:
    State = PMap  # so that isinstance takes it
Status: TypeAlias = Literal["idle", "thinking", "acting", "waiting", "done", "halted"]
RUNNING = ("thinking", "acting")  # the statuses that have effects
Ids: TypeAlias = tuple[int, tuple[str, ...]]

EMPTY: "PVector[Any]" = python_pvector()  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class OpenCall:
    """A call of the latest reply, until every call of that reply has its result."""

    call: Call
    result: Message | None = None
    tool_decisions: tuple[Decision, ...] = field(default=(), metadata={"stored_as": "riders"})
    held: str | None = None
    interrupted: bool = False
    approved: bool = False
    edited: bool = False
    child: "State | None" = None
    allowed: tuple[str, ...] | None = None  # the tools that a rule left in the request

    @property
    def runnable(self) -> bool:
        blocked = self.child is not None and self.child["status"] == "waiting"
        return self.result is None and self.held is None and not blocked


@dataclass(frozen=True)
class Setup:
    """Who speaks, and with which tools."""

    agent: Configure  # as last configured: a handoff does not change it
    speaker: Configure
    tools: tuple[ToolSpec, ...] = ()  # on offer now
    listed: tuple[Listed, ...] = ()
    stale: tuple[str, ...] = ()  # sources to list before the next request
    shown: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    via: tuple[str, ...] = ()  # the teammates that the turn has been handed to, the speaker last


class Held(NamedTuple):
    """A call that waits for a person. Inside a sub-agent its id is a path, `outer/inner`."""

    call: Call
    reason: str


class Configured(Protocol):
    @property
    def config(self) -> Configure: ...


_ID_BUCKETS = 128
INITIAL: State = pmap(
    {
        "messages": EMPTY,
        "status": "idle",
        "answer": None,
        "reason": None,  # why the run halted, or why its answer came early
        "steps": 0,  # model calls since the question
        "turn": 0,  # model replies in all
        "reject_streak": (0, 0),  # the range of turns in the latest row of unusable replies
        "usage": NO_USAGE,
        "data": pmap(),
        "question_index": 0,  # the index of the current question
        "open_calls": (),  # a OpenCall for each call of the latest reply
        "ids": (0, ("/",) * _ID_BUCKETS),  # the number of calls, and their ids: see below
        "asked_keys": pset(),  # of the questions asked
        "side_calls": (0, 0),  # model calls and tool calls made by sub-agents and summaries
        "edits": pmap(),  # messages that rules last showed altered, by index
        "unknown": None,  # the name of a stored decision that could not be applied
        "setup": Setup(Configure(), Configure()),
    },
    pre_size=32,
)


def update(state: State, **changes: Any) -> State:
    evolver = state.evolver()
    for key, value in changes.items():
        evolver.set(key, value)
    return evolver.persistent()


def held(state: State) -> tuple[Held, ...]:
    """The calls that wait for a person, each with its reason."""
    return () if state["status"] == "halted" else tuple(_held(state, ""))


def _held(state: State, prefix: str) -> Iterator[Held]:
    for slot in state["open_calls"]:
        if slot.held is not None:
            yield Held(evolve(slot.call, id=prefix + slot.call.id), slot.held)
        elif slot.child is not None and slot.child["status"] != "halted":
            yield from _held(slot.child, f"{prefix}{slot.call.id}/")


def open_call(state: State, call_id: str) -> OpenCall | None:
    for slot in state["open_calls"]:
        if slot.call.id == call_id:
            return slot  # type: ignore[no-any-return]
    return None


def within(state: State, path: Sequence[str]) -> State:
    """The state of the sub-agent that a path of call ids leads to."""
    for call_id in path:
        slot = open_call(state, call_id)
        state = INITIAL if slot is None or slot.child is None else slot.child
    return state


def spent(state: State) -> tuple[int, int]:
    """How many model calls and tool calls the run has made, those of its sub-agents included."""
    model_calls, tool_calls = state["side_calls"]
    return state["turn"] + model_calls, state["ids"][0] + tool_calls


def with_unique_ids(calls: Sequence[Call], ids: Ids, turn: int) -> tuple[tuple[Call, ...], Ids]:
    """The calls, with empty and used ids replaced by their position, and the ids now used.

    The set of ids is a few strings like "/a/b/", which a `PSet` would make four times dearer.
    """
    buckets, repaired = list(ids[1]), []
    for position, call in enumerate(calls):
        id, attempt = call.id, 0
        while True:
            bucket = crc32(id.encode("utf-8", "surrogatepass")) % _ID_BUCKETS
            if id and "/" not in id and f"/{id}/" not in buckets[bucket]:
                break
            id, attempt = f"call_{turn}_{position}" + "_" * attempt, attempt + 1
        buckets[bucket] += f"{id}/"
        repaired.append(evolve(call, id=id) if attempt else call)
    return tuple(repaired), (ids[0] + len(calls), tuple(buckets))


def in_common(a: Any, b: Any) -> int:
    """How many of the very same messages two histories begin with."""
    if getattr(a, "_root", 0) is getattr(b, "_root", 1):  # only their tails can differ
        return len(a) - len(a._tail) + _alike(a._tail, b._tail)
    if getattr(a, "_shift", 0) != getattr(b, "_shift", 1):
        return _alike(a, b)
    skipped, x, y = 0, a._root, b._root
    for shift in range(a._shift, 0, -5):  # pass over the nodes that the two vectors share
        skipped += (same := _alike(x, y)) << shift
        if same == min(len(x), len(y)):
            break
        x, y = x[same], y[same]
    most = min(len(a), len(b))
    return next((at for at in range(skipped, most) if a[at] is not b[at]), most)


def _alike(a: Any, b: Any) -> int:
    return next(compress(count(), map(is_not, a, b)), min(len(a), len(b)))


def indexed(messages: Any) -> "PVector[Message]":
    """The messages as a history, each knowing its index."""
    numbered = (m if m.at == at else evolve(m, at=at) for at, m in enumerate(messages))
    return EMPTY.extend(numbered)
