"""Exchanges with the world: what was asked of it, and what it answered.

They are what a test's recording holds. A trace gives them, and they give a trace to look at.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from fagent.core.decisions import (
    Act,
    Approve,
    Ask,
    Compact,
    Configure,
    Decision,
    Deny,
    Finish,
    Halt,
    Hold,
    Interrupt,
    Listed,
    Nudge,
    Observe,
    Reply,
    Resume,
    Steer,
    innermost,
)
from fagent.core.effects import ListTools, Think
from fagent.core.errors import InvalidDecision
from fagent.core.messages import Call, Message
from fagent.core.requests import sent
from fagent.core.state import RUNNING, State, open_call, within
from fagent.core.values import evolve, is_built_in
from fagent.trace import Trace


@dataclass(frozen=True)
class Custom:
    """An effect of a user's own type, as text."""

    name: str
    fields: str


@dataclass(frozen=True)
class Untold:
    """A request that a trace does not hold, such as that for a summary, known by its place."""

    path: tuple[str, ...]
    turn: int
    data: Any = field(hash=False)


@dataclass(frozen=True)
class Failure:
    """An exception, by the names of its class and of that class's bases."""

    kinds: tuple[str, ...]
    message: str


Asked: TypeAlias = Think | Call | ListTools | Custom | Untold


@dataclass(eq=False)
class Exchange:
    asked: Asked
    answer: Any = None
    deltas: tuple[str, ...] | None = None  # the text as it was streamed
    inner: list["Lane"] = field(default_factory=list)  # runs made by the tool or model itself
    optional: bool = False  # it may be left unused
    concluded: bool = False  # rules have changed the answer, and the original is gone
    news: Sequence[Message] = ()  # messages that the lane had not seen before
    index: int = 0  # of its answer, in the trace


Lane: TypeAlias = list[Exchange]  # one conversation, in order


def lane_of(trace: Trace[Any]) -> Lane:
    """All that the world answered in a trace."""
    pairs = enumerate(zip(trace.states, trace, strict=False))
    found = ((index, _exchange(state, decision)) for index, (state, decision) in pairs)
    return [evolve(exchange, index=index) for index, exchange in found if exchange]


def _exchange(outer: State, addressed: Decision) -> Exchange | None:
    path, decision = innermost(addressed)
    state = within(outer, path)
    untold = Untold(path, state["turn"], state["data"])
    ours = is_built_in(type(decision))
    if ours and getattr(decision, "ruled", False):
        return None
    concluded = ours and getattr(decision, "altered", False)
    match decision:
        case Reply():
            return Exchange(sent(state, decision), bare(decision), concluded=concluded)
        case Observe():
            slot = open_call(state, decision.call_id)
            if slot is not None and slot.held is None:  # or else a person gave the result
                return Exchange(decision.request or slot.call, bare(decision), concluded=concluded)
        case Listed():
            same = (known for known in state["setup"].listed if known.source == decision.source)
            listed = next(same, decision) if decision.tools is None else decision
            return Exchange(ListTools(decision.source), listed)
        case Compact():
            return Exchange(untold, Finish(decision.summary, usage=decision.usage), optional=True)
        case _ if state["status"] in RUNNING and _may_answer(decision, concluded):
            return Exchange(untold, decision, optional=True, concluded=True)
    return None


def _may_answer(decision: Decision, altered: bool) -> bool:
    """Whether a user's own effect, or a function in `Then`, could have given this decision."""
    if type(decision) is Halt:
        return altered
    return not isinstance(
        decision, Ask | Configure | Resume | Hold | Approve | Deny | Steer | Interrupt
    )


def bare(decision: Decision) -> Decision:
    """The decision without the notes that the loop added to what the world answered."""
    if isinstance(decision, Observe):
        doubt = decision.doubt and evolve(decision.doubt, key="")
        return evolve(decision, request=None, after=(), validated=None, settles=None, doubt=doubt)
    if isinstance(decision, Hold):
        return evolve(decision, doubt=None)
    return evolve(decision, request=None) if isinstance(decision, Reply) else decision


def trace_of(lane: Lane) -> Trace[str]:
    """A lane as a trace, to look at. It sets each exchange's `index`.

    What rules and people decided is not in a recording, so it shows only as the model saw it.
    """
    trace: Trace[str] = Trace()
    for exchange in lane:
        for decisions in (_leading_to, _answering):
            exchange.index = len(trace)
            for decision in decisions(exchange, trace.state):
                if isinstance(decision, Reply):
                    trace = _ready_to_reply(trace)
                with suppress(InvalidDecision):
                    trace = trace.then(decision)
    return trace


def _leading_to(exchange: Exchange, state: State) -> Iterator[Decision]:
    think = exchange.asked
    if not isinstance(think, Think):
        return
    config = Configure(
        think.model, think.system, tuple(think.tools), None, None, think.settings, think.output
    )
    if config != state["setup"].agent:
        yield config
    for m in exchange.news if state["messages"] else think.messages:
        if m.role == "tool":
            yield Observe(m.call_id or "", m.content, m.error, images=m.images)
        elif m.role == "user" and not m.note:
            yield Ask(m.content, m.images)
        elif m.role == "assistant" and not state["messages"]:
            yield Act(m.calls, m.content) if m.calls else Finish(m.content)


def _answering(exchange: Exchange, state: State) -> Iterator[Decision]:
    answer = exchange.answer
    if isinstance(answer, Failure):
        yield Halt(f"{answer.kinds[0].rpartition(':')[2]}: {answer.message}")
    elif isinstance(answer, Observe):  # its decisions may need a team that is not recorded
        yield evolve(answer, decisions=())
    else:
        yield answer


def _ready_to_reply(trace: Trace[str]) -> Trace[str]:
    for slot in trace.state.open_calls:
        if slot.result is None:
            trace = trace.then(Observe(slot.call.id, "[Not in the recording.]", error=True))
    if trace.status == "thinking":
        return trace
    return trace.then(Resume() if trace.status == "halted" else Nudge())
