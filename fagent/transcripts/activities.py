"""What a span says that an agent did, whichever conventions it follows."""

from collections.abc import Sequence
from typing import NamedTuple

from fagent.core.messages import Call
from fagent.transcripts.entries import Note, Said, Setup
from fagent.transcripts.fields import Record
from fagent.transcripts.pairing import require_few_calls

# As a call's arguments it is not JSON, so that call can never run.
NOT_RECORDED = "[The log does not record this content.]"


class Span(NamedTuple):
    """A span, from whichever container it was saved in."""

    trace_id: str
    id: str
    parent: str
    name: str
    start: float
    seconds: float
    failure: str | None  # None unless its status is an error
    attributes: Record
    events: Sequence[tuple[str, Record]]  # each with its name and attributes


class ModelCall(NamedTuple):
    """A span of a model call. `inputs` has no system messages, and is empty if none were kept."""

    setup: Setup
    inputs: tuple[Said, ...]
    reply: Said
    has_content: bool  # whether the reply's text and calls were recorded
    failure: str | None = None


class ToolRun(NamedTuple):
    """A span of a tool."""

    call: Call
    result: Said


class AgentRun(NamedTuple):
    """A span of an agent. `exchange` is its question and answer, where it has them."""

    name: str
    is_called: bool = False  # as a tool, and not to take the conversation over
    call_id: str = ""
    exchange: tuple[Said, ...] = ()


Activity = ModelCall | ToolRun | AgentRun | Note


def model_call(span: Span, setup: Setup, inputs: list[Said], outputs: list[Said]) -> ModelCall:
    """A model call from the messages of its span. The caller adds the reply's usage."""
    prompts = [message.content for message in inputs if message.role in ("system", "developer")]
    if prompts or (inputs and setup.system is None):
        paragraphs = dict.fromkeys(filter(None, [setup.system, *prompts]))
        setup = setup._replace(system="\n\n".join(paragraphs))
    history = _joined_replies([m for m in inputs if m.role not in ("system", "developer")])
    replies = _joined_replies([message._replace(role="assistant") for message in outputs])
    reply = replies[0] if replies else Said("assistant")
    require_few_calls(reply)
    failure = None if replies else span.failure
    return ModelCall(setup, history, reply._replace(seconds=span.seconds), bool(replies), failure)


def _joined_replies(messages: list[Said]) -> tuple[Said, ...]:
    """Some libraries write a reply's reasoning, its text and each call as messages of their own."""
    joined: list[Said] = []
    for message in messages:
        if joined and joined[-1].role == message.role == "assistant":
            before = joined.pop()
            message = before._replace(
                content="\n".join(filter(None, [before.content, message.content])),
                reasoning="\n\n".join(filter(None, [before.reasoning, message.reasoning])),
                calls=before.calls + message.calls,
                hosted=before.hosted + message.hosted,
            )
        joined.append(message)
    return tuple(joined)


def numbered(attributes: Record, prefix: str) -> list[Record]:
    """The list that flat keys spell out, in the order of its numbers.

    >>> numbered({"m.10.role": "b", "m.2.role": "a", "other": 1}, "m")
    [{'role': 'a'}, {'role': 'b'}]
    """
    items: dict[int, Record] = {}
    start = f"{prefix}."
    for key, value in attributes.items():
        if key.startswith(start):
            index, _, rest = key.removeprefix(start).partition(".")
            if index.isdecimal():
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]
