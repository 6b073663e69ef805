"""A few words on a cost, a state, a trace or any value."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import islice
from typing import Any

from fagent.core.calls import held
from fagent.core.messages import Usage
from fagent.core.state import INITIAL, State
from fagent.core.text import clip
from fagent.trace import Trace

_MOST_AWAITED = 8  # calls that are named


def counted(count: int, unit: str) -> str:
    """A number with its unit.

    >>> counted(1, "run"), counted(1200, "run")
    ('1 run', '1,200 runs')
    """
    return f"1 {unit}" if count == 1 else f"{count:,} {unit}s"


def cost_text(usage: Usage, seconds: float = 0.0) -> str:
    """Tokens, dollars and time, as far as they are known.

    >>> cost_text(Usage(1200, 30), 0.25)
    '1,200→30 tokens · 250 ms'
    """
    parts = [f"{usage.input:,}→{usage.output:,} tokens"] if usage else []
    if usage.dollars:
        parts.append(f"${usage.dollars:.4f}" if usage.dollars >= 1e-4 else "<$0.0001")
    if seconds >= 0.0005:
        parts.append(f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms")
    return " · ".join(parts)


def outcome(state: State) -> str:
    """How a trace ends, given its last state.

    Most logs stop where the model would speak next. Nothing is running, so "thinking" would
    mislead.

    >>> from fagent import Ask
    >>> outcome(Trace([Ask("Thanks, bye!")]).state)
    'ends with the user'
    """
    status = state.status
    if status == "acting":
        return "ends with a call"
    if status != "thinking":
        return status
    role = state.messages[-1].role if state.messages else None
    if role == "tool":
        return "ends with a result"
    return "ends with the user" if role == "user" else "ends before a reply"


def trace_headline(trace: Trace[Any]) -> str:
    """How a trace ends, how long it is and what it cost."""
    return _headline(trace.state, outcome(trace.state), counted(len(trace), "decision"))


def state_headline(state: State) -> str:
    """A state's status, how long its history is and what it cost."""
    return _headline(state, state.status, counted(len(state.messages), "message"))


def _headline(state: State, status: str, size: str) -> str:
    if state.reason:
        status += f" ({state.reason})"
    return " · ".join(clip(part, 200) for part in (status, size, cost_text(state.usage)) if part)


def awaited(state: State) -> str:
    """What a state waits for.

    >>> awaited(INITIAL)
    'a question'
    """
    status = state.status
    if status == "thinking":
        stale = state.setup.stale
        return f"the tools of {stale[0]}" if stale else "the model"
    if status == "halted":
        return f"nothing, as it halted: {state.reason}"
    if status in ("idle", "done"):
        return "a question"
    due = [f"the result of {each.call.name}" for each in state.open_calls if each.runnable]
    due += [f"Approve or Deny of {call.name} ({call.id}: {why})" for call, why in held(state)]
    if len(due) > _MOST_AWAITED:
        due[_MOST_AWAITED:] = [f"and {len(due) - _MOST_AWAITED:,} more"]
    return "; ".join(due)


def facts(state: State) -> Iterator[tuple[str, str]]:
    """What a state holds beside its messages, as names and text."""
    setup = state.setup
    known = {
        "waits for": awaited(state),
        "model": setup.speaker.model,
        "tools": ", ".join(spec.name for spec in setup.tools),
        "system": setup.speaker.system,
        "usage": cost_text(state.usage),
    }
    yield from ((name, text) for name, text in known.items() if text)
    for text in state.steering:
        yield "steer, not yet sent", text
    for key in sorted(state.data, key=str):
        yield f"data[{key!r}]", preview(state.data[key])
    for key in sorted(set(state) - set(INITIAL), key=str):
        yield str(key), preview(state.get(key))
    for each in state.open_calls:  # these results join the messages when the last of them is in
        if each.result is not None:
            yield f"result of {each.call.name}", each.result.content
        elif each.child is not None:
            yield f"sub-agent {each.call.name}", f"waits for {awaited(each.child)}"


def preview(value: Any, most: int = 200) -> str:
    """A value as it would be typed, of about `most` items at most, whatever the hash seed.

    >>> preview({"b": (1, 2, 3, 4), "a": None}, most=6)
    "{'a': None, 'b': [1, 2, 3, … 1 more]}"
    """
    if isinstance(value, str | bytes) or not isinstance(value, Mapping | Sequence | Set):
        return repr(value)
    each = most // max(len(value), 2)
    if isinstance(value, Mapping):
        shown = [f"{key!r}: {preview(value[key], each)}" for key in sorted(value, key=str)[:most]]
    else:
        items = sorted(value, key=repr) if isinstance(value, Set) else value
        shown = [preview(item, each) for item in islice(items, most)]
    if len(value) > most:
        shown.append(f"… {len(value) - most:,} more")
    inside = ", ".join(shown)
    return f"[{inside}]" if isinstance(value, Sequence) else f"{{{inside}}}"
