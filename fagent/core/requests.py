"""A request that rules rewrote, stored as its difference from the state."""

from collections.abc import Sequence
from typing import Any

from fagent.core.decisions import Decision, Rewrite
from fagent.core.effects import Think, request
from fagent.core.errors import FormatError, UsageError
from fagent.core.messages import Message
from fagent.core.state import State
from fagent.core.values import evolve, frozen, make


def rewrite(state: State, think: Think) -> Rewrite | None:
    """How `think` differs from the state's own request, or None."""
    base = request(state)
    changes: dict[str, Any] = {}
    for name in ("system", "model", "output"):
        if getattr(think, name) != getattr(base, name):
            changes[name] = getattr(think, name) or ""
    if think.settings is not base.settings and think.settings != base.settings:
        changes["settings"] = frozen(think.settings, "settings")
    if think.tools is not base.tools and tuple(think.tools) != base.tools:
        offered = {spec.name: spec for spec in base.tools}
        changes["tools"] = tuple(t.name if offered.get(t.name) == t else t for t in think.tools)
    if think.messages is not base.messages:
        require_pairs(think.messages)
        pieces, edits = _as_ranges(state, think.messages)
        if pieces != (range(len(base.messages)),) or edits or state["edits"]:
            changes.update(messages=pieces, edits=edits)
    return make(Rewrite, **changes) if changes else None


def _as_ranges(
    state: State, messages: Sequence[Message]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    history, edited = state["messages"], state["edits"] or None
    pieces: list[Any] = []
    edits, stop, size = [], 0, len(history)
    for message in messages:
        at = message.at
        if not stop <= at < size:
            pieces.append(message)
            continue
        known = history[at] if edited is None else edited.get(at, history[at])
        if known is not message and known != message:
            edits.append((at, message))
        extends = at == stop and pieces and type(pieces[-1]) is range
        stop = at + 1
        pieces.append(range(pieces.pop().start if extends else at, stop))
    return tuple(pieces), tuple(edits)


def require_pairs(messages: Sequence[Message]) -> None:
    due: list[str | None] = []
    for message in messages:
        if message.role == "tool" and message.call_id in due:
            due.remove(message.call_id)
        elif message.role == "tool" or due:
            due = due or [message.call_id]
            break
        elif message.calls:
            due = [call.id for call in message.calls]
    if due:
        raise UsageError(
            f"A rule parted the call {due[0]!r} from its result, which providers refuse. "
            "Keep or drop a reply and its results together, as rules.window does."
        )


def sent(state: State, decision: Decision) -> Think:
    """Exactly what the model was sent in `state` when it replied with `decision`."""
    base = request(state)
    changed: Rewrite | None = getattr(decision, "request", None)
    try:
        return _applied(changed, base, state) if isinstance(changed, Rewrite) else base
    except LookupError:
        raise FormatError(
            "The reply's request names a message or a tool that this state does not have. Give "
            "the state that the reply was made in; if it is that state, the trace is damaged."
        ) from None


def _applied(changed: Rewrite, base: Think, state: State) -> Think:
    names = ("system", "model", "settings", "output")
    changes = {name: value for name in names if (value := getattr(changed, name)) is not None}
    if changed.output == "":
        changes["output"] = None
    if changed.tools is not None:
        offered = {spec.name: spec for spec in base.tools}
        changes["tools"] = tuple(offered[t] if isinstance(t, str) else t for t in changed.tools)
    if changed.messages is not None:
        edited, messages = {**state["edits"], **dict(changed.edits)}, []
        for piece in changed.messages:
            if isinstance(piece, range):
                messages += [edited.get(at) or base.messages[at] for at in piece]
            else:
                messages.append(piece)
        changes["messages"] = tuple(messages)
    return evolve(base, **changes)
