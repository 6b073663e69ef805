"""What there is to say about a decision or a state. Every view is drawn from these.

The words are other people's, as they wrote them: each view makes them safe for its own medium.
"""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from fagent.core import decisions as d
from fagent.core.messages import NO_USAGE, Call, Image, Message, Usage
from fagent.core.state import INITIAL, OpenCall, State, held, open_call, within
from fagent.core.step import step, stored_name

if TYPE_CHECKING:
    from fagent.trace import Trace


class Moment(NamedTuple):
    """One decision, in words."""

    at: int  # its index in the trace
    path: tuple[str, ...]  # the ids of the calls that lead to its sub-agent
    decision: d.Decision  # out of its `Child` wrappers
    who: str
    text: str
    tone: str  # "user", "model", "answer", "tool", "held", "error" or "aside"
    calls: tuple[Call, ...]  # that it makes, with their ids repaired
    call: Call | None  # that it is about
    notes: tuple[str, ...]
    halt: str  # why the run stopped here, when a limit stopped it and no `Halt`
    usage: Usage
    seconds: float
    before: State  # of the agent or sub-agent that it is meant for
    after: State

    @property
    def kind(self) -> str:
        unknown = type(self.decision) is d.Unknown
        return self.decision.name if unknown else stored_name(type(self.decision))

    @property
    def failed(self) -> bool:
        return self.tone == "error" or bool(self.halt)


def moments(trace: "Trace[Any]", start: int = 0) -> Iterator[tuple[Moment, State]]:
    """Each decision from `start` on, with the whole run's state after it."""
    state = trace.states[start]
    for at, decision in enumerate(trace[start:], start):
        before, state = state, step(state, decision)
        yield moment(at, before, decision, state), state


def moment(at: int, before: State, decision: d.Decision, after: State) -> Moment:
    path, inner = d.innermost(decision)
    slot, calls = None, ()
    if isinstance(inner, d.ON_CALL):
        *outer, call_id = inner.call_id.split("/")
        path = (*path, *outer)
        slot = open_call(within(before, path), call_id)
    call = None if slot is None else slot.call
    before, after = within(before, path), within(after, path)
    if isinstance(inner, d.Act):
        calls = tuple([slot.call for slot in after["open_calls"]])
    stops = after["status"] == "halted" != before["status"] and not isinstance(inner, d.Halt)
    usage, seconds = getattr(inner, "usage", None), getattr(inner, "seconds", None)
    return Moment(
        at, path, inner, *words(inner, call), calls, call, tuple(_notes(inner, slot)),
        str(after["reason"]) if stops else "",
        usage if isinstance(usage, Usage) else NO_USAGE,
        float(seconds) if isinstance(seconds, float | int) else 0.0,
        before, after,
    )  # fmt: skip


def words(decision: d.Decision, call: Call | None = None) -> tuple[str, str, str]:
    """Who speaks, what they say, and in which tone."""
    tool = "a call" if call is None else call.name
    match decision:
        case d.Act():
            return "model", decision.text, "model"
        case d.Observe(_, content, error):
            return ("error", content, "error") if error else ("result", content, "tool")
        case d.Ask(content):
            return "user", content, "user"
        case d.Finish(text):
            return "answer", text, "answer"
        case d.Reject(reason, text):
            return "rejected", f"{reason}\nThe reply: {text}" if text else reason, "error"
        case d.Halt(reason):
            return "halted", reason, "error"
        case d.Hold(_, reason):
            return "held", f"{tool}: {reason}", "held"
        case d.Approve(_, arguments):
            return "approved", f"{tool}, changed to {arguments}" if arguments else tool, "held"
        case d.Deny(_, reason):
            return "denied", f"{tool}: {reason}" if reason else tool, "held"
        case d.Configure():
            tools = ", ".join(spec.name for spec in decision.tools)
            offer = ", with ".join(filter(None, (decision.model, tools)))
            return "setup", ". ".join(filter(None, (offer, decision.system))), "aside"
        case d.Listed(source, listed):
            names = "as before" if listed is None else ", ".join(spec.name for spec in listed)
            return "tools", f"{source}: {names}", "aside"
        case d.Compact(summary, upto):
            return "summary", f"In place of {upto:,} messages: {summary}", "aside"
        case d.SetData(key, value):
            return "data", f"{key} = {preview(value)}", "aside"
        case d.Unknown(name, json):
            return name, json, "aside"
    return stored_name(type(decision)), repr(decision), "aside"


def _notes(decision: d.Decision, slot: OpenCall | None) -> Iterator[str]:
    if isinstance(decision, d.Reply | d.Observe):
        if decision.ruled and (slot is None or slot.child is None):
            yield "answered by a rule"
        if isinstance(decision.request, Call):
            yield f"a rule ran it as {call_text(decision.request)}"
    if isinstance(decision, d.Finish) and decision.reason:
        yield f"early: {decision.reason}"
    if isinstance(decision, d.Ask | d.Observe):
        yield from map(image_text, decision.images)
    if isinstance(decision, d.Observe):
        yield from (f"then {rider!r}" for rider in decision.decisions)
    if isinstance(decision, d.Unknown):
        yield "its type is not registered, so the states from here on lack its change"


def call_text(call: Call) -> str:
    return f"{call.name} {call.arguments}"


def image_text(image: Image) -> str:
    """Words in an image's place: showing it could make a page fetch an address."""
    return f"[image: {image.url or image.media_type}]"


def message_words(message: Message) -> tuple[str, str, str]:
    """Who speaks, all that they say, and in which tone."""
    parts = [message.content, *map(call_text, message.calls), *map(image_text, message.images)]
    tone = "error" if message.error else "model" if message.role == "assistant" else message.role
    who = f"↳ {message.name}" if message.name else "note" if message.note else message.role
    return who, "\n".join(filter(None, parts)), tone


def cost_text(usage: Usage, seconds: float = 0.0) -> str:
    """
    >>> cost_text(Usage(1200, 30), 0.25)
    '1,200→30 tokens · 250 ms'
    """
    parts = [f"{usage.input:,}→{usage.output:,} tokens"] if usage else []
    if usage.dollars:
        parts.append(f"${usage.dollars:.4f}" if usage.dollars >= 1e-4 else "<$0.0001")
    if seconds >= 0.0005:
        parts.append(f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms")
    return " · ".join(parts)


def awaited(state: State) -> str:
    """What a state waits for."""
    status = state["status"]
    if status == "thinking":
        stale = state["setup"].stale
        return f"the tools of {stale[0]}" if stale else "the model"
    if status == "halted":
        return f"nothing, as it halted: {state['reason']}"
    if status in ("idle", "done"):
        return "a question"
    due = [f"the result of {slot.call.name}" for slot in state["open_calls"] if slot.runnable]
    due += [f"Approve or Deny of {call.name} ({call.id}: {why})" for call, why in held(state)]
    return "; ".join(due[:8]) + (f"; and {len(due) - 8:,} more" if len(due) > 8 else "")


def facts(state: State) -> Iterator[tuple[str, str]]:
    """What a state holds beside its messages, as names and text."""
    setup = state["setup"]
    known = {
        "waits for": awaited(state),
        "model": setup.speaker.model,
        "tools": ", ".join(spec.name for spec in setup.tools),
        "system": setup.speaker.system,
        "usage": cost_text(state["usage"]),
    }
    yield from ((name, text) for name, text in known.items() if text)
    for key in sorted(state["data"], key=str):
        yield f"data[{key!r}]", preview(state["data"][key])
    for key in sorted(set(state) - set(INITIAL), key=str):
        yield str(key), preview(state[key])
    for slot in state["open_calls"]:  # these results join the messages when the last of them is in
        if slot.result is not None:
            yield f"result of {slot.call.name}", slot.result.content
        elif slot.child is not None:
            yield f"sub-agent {slot.call.name}", f"waits for {awaited(slot.child)}"


def preview(value: Any, room: int = 200) -> str:
    """A value as it would be typed, of about `room` items at most, whatever the hash seed.

    >>> preview({"b": (1, 2, 3, 4), "a": None}, room=6)
    "{'a': None, 'b': [1, 2, 3, … 1 more]}"
    """
    if isinstance(value, str | bytes) or not isinstance(value, Mapping | Sequence | Set):
        return repr(value)
    each = room // max(len(value), 2)
    if isinstance(value, Mapping):
        shown = [f"{k!r}: {preview(value[k], each)}" for k in sorted(value, key=str)[:room]]
    else:
        items = sorted(value, key=repr) if isinstance(value, Set) else value
        shown = [preview(item, each) for item in islice(items, room)]
    inside = ", ".join(shown + [f"… {len(value) - room:,} more"] * (len(value) > room))
    return f"[{inside}]" if isinstance(value, Sequence) else f"{{{inside}}}"


def rows(trace: "Trace[Any]") -> list[dict[str, Any]]:
    """A flat dict for each decision. A column keeps one type: an unknown price is NaN."""
    return [_row(moment, state) for moment, state in moments(trace)]


def _row(moment: Moment, state: State) -> dict[str, Any]:
    calls, usage = [moment.call] if moment.call else moment.calls, moment.usage
    words = {
        "type": moment.kind,
        "agent": "/".join(moment.path),
        "text": moment.text,
        "tool": ", ".join(call.name for call in calls),
        "arguments": ", ".join(call.arguments for call in calls),
        "call_id": ", ".join(call.id for call in calls),
        "status": state["status"],
    }
    return {
        "index": moment.at,
        # Data frames hold UTF-8, which has no lone surrogates.
        **{name: text.encode("utf-8", "backslashreplace").decode() for name, text in words.items()},
        "error": moment.failed,
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "dollars": math.nan if usage and usage.cost is None else usage.dollars or 0.0,
        "seconds": moment.seconds,
    }
