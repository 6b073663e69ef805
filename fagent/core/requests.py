"""A request that rules rewrote. It is stored as its difference from the state's own request."""

from collections.abc import Sequence
from typing import Any

from fagent.core.decisions import Decision, Reply, Rewrite, innermost
from fagent.core.effects import Think, request
from fagent.core.errors import FormatError, UsageError
from fagent.core.messages import Message
from fagent.core.state import State, within
from fagent.core.values import evolve, frozen, make


def sent(state: State, decision: Decision) -> Think:
    """Exactly what the model was sent in `state`, when it replied with `decision`.

    For a sub-agent's reply, it is what the sub-agent's model was sent.

    >>> from fagent import Ask, Finish, Trace
    >>> trace = Trace([Ask("2 + 2?"), Finish("4")])
    >>> list(sent(trace.states[1], trace[1]).messages)
    [Message('user', '2 + 2?')]
    """
    path, reply = innermost(decision)
    state = within(state, path)
    if not isinstance(reply, Reply) or reply.request is None:
        return request(state)
    try:
        return _rewritten(state, reply.request)
    except LookupError:
        raise FormatError(
            "The reply's request names a message or a tool that this state does not have. Give "
            "the state that the reply was made in; if it is that state, the trace is damaged."
        ) from None


def _rewritten(state: State, rewrite: Rewrite) -> Think:
    think = request(state)
    changes: dict[str, Any] = {}
    for name in ("system", "model", "settings"):
        if getattr(rewrite, name) is not None:
            changes[name] = getattr(rewrite, name)
    if rewrite.output is not None:
        changes["output"] = rewrite.output or None
    if rewrite.tools is not None:
        offered = {spec.name: spec for spec in think.tools}
        changes["tools"] = tuple(
            offered[tool] if isinstance(tool, str) else tool for tool in rewrite.tools
        )
    if rewrite.messages is not None:
        edited = {**state.edits, **dict(rewrite.edits)}
        messages: list[Message] = []
        for piece in rewrite.messages:
            if isinstance(piece, range):
                messages += [edited.get(index) or state.messages[index] for index in piece]
            else:
                messages.append(piece)
        changes["messages"] = tuple(messages)
    return evolve(think, **changes)


def rewrite(state: State, think: Think) -> Rewrite | None:
    """How `think` differs from the state's own request, or None if it does not.

    >>> from fagent import start
    >>> rewrite(start(), evolve(request(start()), system="Be brief."))
    Rewrite(system='Be brief.')
    """
    own = request(state)
    changes: dict[str, Any] = {}
    for name in ("system", "model", "output"):
        if getattr(think, name) != getattr(own, name):
            changes[name] = getattr(think, name) or ""
    if think.settings is not own.settings and think.settings != own.settings:
        changes["settings"] = frozen(think.settings, "settings")
    if think.tools is not own.tools and tuple(think.tools) != own.tools:
        offered = {spec.name: spec for spec in own.tools}
        changes["tools"] = tuple(
            spec.name if offered.get(spec.name) == spec else spec for spec in think.tools
        )
    if think.messages is not own.messages:
        require_pairs(think.messages)
        pieces, edits = _as_ranges(state, think.messages)
        whole_history = pieces == (range(len(own.messages)),)
        if not whole_history or edits or state.edits:
            changes.update(messages=pieces, edits=edits)
    return make(Rewrite, **changes) if changes else None


def _as_ranges(
    state: State, messages: Sequence[Message]
) -> tuple[tuple[range | Message, ...], tuple[tuple[int, Message], ...]]:
    """The messages as ranges of the history and new messages, and those that are newly altered."""
    history = state.messages
    size = len(history)
    edited = state.edits or None
    pieces: list[range | Message] = []
    edits = []
    next_index = 0
    for message in messages:
        index = message.at
        if not next_index <= index < size:  # it is new, or it has been moved
            pieces.append(message)
            continue
        known = history[index] if edited is None else edited.get(index, history[index])
        if known is not message and known != message:
            edits.append((index, message))
        if pieces and isinstance(pieces[-1], range) and index == next_index:
            pieces[-1] = range(pieces[-1].start, index + 1)
        else:
            pieces.append(range(index, index + 1))
        next_index = index + 1
    return tuple(pieces), tuple(edits)


def require_pairs(messages: Sequence[Message]) -> None:
    """Raise `UsageError` unless each call is followed by its result, as providers demand (law 6).

    >>> require_pairs([Message("user", "Hi"), Message("assistant", "Hello.")])
    """
    due: list[str | None] = []
    for message in messages:
        if message.role == "tool":
            if message.call_id not in due:
                _refuse_parted(due[0] if due else message.call_id)
            due.remove(message.call_id)
        elif due:
            _refuse_parted(due[0])
        elif message.calls:
            due = [call.id for call in message.calls]
    if due:
        _refuse_parted(due[0])


def _refuse_parted(call_id: str | None) -> None:
    raise UsageError(
        f"A rule parted the call {call_id!r} from its result, which providers refuse. "
        "Keep or drop a reply and its results together, as rules.window does."
    )
