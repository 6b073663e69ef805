"""A reply as it has been read from any API, before it becomes a decision."""

from dataclasses import dataclass, field, replace
from enum import Enum
from functools import reduce
from typing import NamedTuple, TypeAlias

from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.core.messages import Call, Citation, HostedCall
from fagent.core.text import clip
from fagent.core.values import require_text
from fagent.models.providers.functions import argument_text
from fagent.models.providers.pricing import Bill
from fagent.models.providers.requests import Record

DONE: Record = {"done": True}  # stands for the event `[DONE]`
MALFORMED = "Your tool call was malformed, and did not run. Write it again, as its schema says."
CONTEXT_IS_FULL = (
    "The context is full: send less, with rules.window or rules.compact, or choose a model with a "
    "longer one."
)


class Mark(Enum):
    PARAGRAPH = "the text that follows does not continue the text before"


PARAGRAPH = Mark.PARAGRAPH
Piece: TypeAlias = str | ReasoningDelta | ArgumentsDelta | Mark  # what an event adds to a reply


class Failed(Exception):
    """The server reported an error in a reply that began well."""

    def __init__(self, body: object) -> None:
        super().__init__(body)
        self.body = body


def broken_off() -> Failed:
    """The error for a stream with no end."""
    return Failed("the stream ended before the reply did")


class Fault(NamedTuple):
    """Why a reply cannot be used. If it is `final`, asking again would give the same."""

    reason: str
    final: bool = False
    is_error: bool = False  # it is raised, as only a change to the request can mend it


CUT_OFF = Fault(
    "Your reply was cut off at the length limit, and nothing in it was used. Be briefer."
)
BAD_CALL = Fault(MALFORMED)
EMPTY = Fault("Your reply was empty. Call a tool, or give the answer.")


def context_full(reason: str) -> Fault:
    """The fault of a reply that stopped at the end of the context."""
    return Fault(f"the reply stopped at the end of the context window ({reason})", is_error=True)


def stopped(reason: object) -> Fault:
    """The fault of a reply that stopped for a reason that may pass."""
    return Fault(
        f"The provider stopped your reply ({clip(str(reason))}), and nothing in it was used."
    )


def refused(why: object) -> Fault:
    """The fault of a reply that the model refused, or that the provider blocked."""
    return Fault(f"The reply was a refusal ({clip(str(why), 300)}).", final=True)


def unfinished(parts: int) -> Fault:
    """The fault of a reply that the provider paused again and again."""
    return Fault(f"The reply was still unfinished after {parts} requests.", final=True)


@dataclass
class Text:
    """Some of the reply's text. Its citations count from its own start."""

    text: str
    fields: Record = field(default_factory=dict)  # these go back to the provider with it
    citations: list[Citation] = field(default_factory=list)
    aside: bool = False  # it was said, but is no part of the answer

    def __post_init__(self) -> None:
        require_text("A reply", "text", self.text)


class ToolCall(NamedTuple):
    """A call of one of our tools."""

    call: Call
    fields: Record


class Kept(NamedTuple):
    """A part that only the provider understands, which goes back to it as it came."""

    record: Record
    hosted: bool = False  # it is the work of a tool that the provider runs


@dataclass
class Reading:
    """A reply's parts in order, and what else is known of it."""

    model: str | None
    bills: list[Bill]
    parts: list[Text | ToolCall | Kept] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    hosted: list[HostedCall] = field(default_factory=list)
    fault: Fault | None = None
    paused: bool = False  # a further request gets the rest
    own: Record | None = None  # goes back to the provider in place of a layout, if it has no parts

    def add_call(self, name: str | None, arguments: object, id: object, fields: Record) -> None:
        call = Call(name or "", argument_text(arguments), "" if id is None else str(id))
        self.parts.append(ToolCall(call, fields))

    @property
    def calls(self) -> list[Call]:
        return [part.call for part in self.parts if isinstance(part, ToolCall)]

    @property
    def texts(self) -> list[Text]:
        return [part for part in self.parts if isinstance(part, Text)]

    @property
    def ends_with_hosted_tool(self) -> bool:
        return any(isinstance(part, Kept) and part.hosted for part in self.parts[-1:])


def joined(readings: list[Reading]) -> Reading:
    """The readings of a paused reply and of its continuations, as one."""
    last = readings[-1]
    return Reading(
        model=last.model,
        bills=[bill for reading in readings for bill in reading.bills],
        parts=[part for reading in readings for part in reading.parts],
        reasoning=[text for reading in readings for text in reading.reasoning],
        hosted=reduce(_with_results, (reading.hosted for reading in readings)),
        fault=last.fault,
        paused=last.paused,
        own=last.own,
    )


def _with_results(before: list[HostedCall], after: list[HostedCall]) -> list[HostedCall]:
    """A pause may come between a hosted call and its result."""
    if before and after and not before[-1].result and after[0].arguments == "{}":
        answered = replace(before[-1], result=after[0].result, error=after[0].error)
        return [*before[:-1], answered, *after[1:]]
    return before + after
