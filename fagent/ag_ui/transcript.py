"""A run as AG-UI's messages.

A front end is told a call's id while its arguments form, before the model's own id is known. So
each id here is made from a place in the run. It is the same in any process that reads the run.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ag_ui import core as ui

from fagent.core.decisions import Act, Ask, Decision, Deny, Observe, Reject, Steer, innermost
from fagent.core.messages import Call, File, Image, Message
from fagent.core.state import OpenCall, State, open_call, within
from fagent.trace import Trace

PREFIX = "fagent:"  # of each id that is not a front end's own
Path = Sequence[str]  # fagent's ids of the calls that lead to a sub-agent, or to a call


def sendable(text: str) -> str:
    """The text without lone surrogates, which UTF-8 cannot hold.

    >>> sendable("caf\\udce9")
    'caf?'
    """
    return text.encode(errors="replace").decode()


def call_id(state: State, path: Path) -> str | None:
    """The front end's id for an open call, and for its sub-agent. None for the empty path."""
    found = None
    for own_id in path:
        open = open_call(state, own_id)
        if open is None:
            return None
        reply = _reply_id(found, state.turn - 1)
        found = call_id_in(reply, state.call_positions[open.call.id])
        state = within(state, [own_id])
    return found


def next_reply_id(state: State, path: Path) -> str:
    """The id that an agent's next reply will have."""
    return _reply_id(call_id(state, path), within(state, path).turn)


def call_id_in(reply_id: str, index: int) -> str:
    """The id of a reply's call."""
    return f"{reply_id}/call-{index}"


def _reply_id(sub_agent: str | None, turn: int) -> str:
    return f"{PREFIX}reply-{turn}" if sub_agent is None else f"{sub_agent}/reply-{turn}"


def messages(trace: Trace[Any]) -> list[ui.Message]:
    """The conversation as a front end shows it, with what was compacted away and with sub-agents.

    >>> from fagent import Finish
    >>> [(each.role, each.content) for each in messages(Trace([Ask("Hi"), Finish("Hello.")]))]
    [('user', 'Hi'), ('assistant', 'Hello.')]
    """
    trace = trace.whole
    states = iter(trace.states)
    before = next(states)
    found = list(_earlier_messages(before))
    for position, (decision, after) in enumerate(zip(trace, states, strict=True)):
        found += added_by(decision, position, before, after)
        before = after
    return found


def _earlier_messages(first: State) -> Iterator[ui.Message]:
    """What was said before a trace that begins from a state."""
    for index, message in enumerate(first.messages):
        id = f"{PREFIX}earlier-{index}"
        if message.role == "user" and not message.note:
            yield ui.UserMessage(id=id, content=_content(message))
        elif message.role == "assistant" and message.content:
            yield ui.AssistantMessage(id=id, content=sendable(message.content))


def added_by(
    decision: Decision, position: int, before: State, after: State
) -> Iterator[ui.Message]:
    """The messages that one decision adds to the conversation."""
    path, inner = innermost(decision)
    if isinstance(inner, Observe | Deny):
        yield from _call_ended(inner, path, before, after)
    elif within(before, path).open_calls and not within(after, path).open_calls:
        yield from _calls_abandoned(path, before)

    if isinstance(inner, Ask | Steer):
        if not path:  # a sub-agent's question is in the arguments of its call
            yield _user_message(inner, position)
    elif isinstance(inner, Act):
        yield _reply(inner.text, inner.calls, path, before)
    elif not path and after.turn > before.turn and not isinstance(inner, Reject):
        # This is a `Finish`, of the model's or of a tool's.
        answers = (each.content for each in reversed(after.messages) if each.role == "assistant")
        yield _reply(next(answers, ""), (), path, before)


def _user_message(said: Ask | Steer, position: int) -> ui.UserMessage:
    id = f"{PREFIX}user-{position}"
    if isinstance(said, Steer):
        return ui.UserMessage(id=id, content=sendable(said.text))
    return ui.UserMessage(id=said.key or id, content=_content(said))


def _reply(text: str, calls: Sequence[Call], path: Path, before: State) -> ui.AssistantMessage:
    id = next_reply_id(before, path)
    tool_calls = [
        ui.ToolCall(
            id=call_id_in(id, index),
            function=ui.FunctionCall(name=sendable(call.name), arguments=sendable(call.arguments)),
        )
        for index, call in enumerate(calls)
    ]
    return ui.AssistantMessage(
        id=id,
        content=sendable(text) or None,
        tool_calls=tool_calls or None,
        subagent_run_id=call_id(before, path),
    )


def _call_ended(
    ending: Observe | Deny, path: Path, before: State, after: State
) -> Iterator[ui.Message]:
    open = open_call(within(before, path), ending.call_id)
    if open is None:  # the verdict is on an effect of the user's own
        return
    # A parent's rule may change or refuse a sub-agent's answer, so it is shown only once it passed.
    answer = None if open.child is None else open.child.answer
    if answer and isinstance(ending, Observe) and ending.content == answer:
        assert open.child is not None
        sub_agent = call_id(before, (*path, open.call.id))
        id = _reply_id(sub_agent, open.child.turn - 1)
        yield ui.AssistantMessage(id=id, content=sendable(answer), subagent_run_id=sub_agent)
    yield _tool_message(_result_of(open, within(after, path)), (*path, open.call.id), before)


def _result_of(open: OpenCall, after: State) -> Message:
    """A call's result as the model will see it."""
    still_open = open_call(after, open.call.id)
    if still_open is not None and still_open.result is not None:
        return still_open.result
    results = (each for each in reversed(after.messages) if each.call_id == open.call.id)
    return next(results, _NO_RESULT)


_NO_RESULT = Message("tool", "This call has no result.", error=True)


def _calls_abandoned(path: Path, before: State) -> Iterator[ui.Message]:
    for open in within(before, path).open_calls:
        if open.result is None:
            yield from _calls_abandoned((*path, open.call.id), before)
            yield _tool_message(_NO_RESULT, (*path, open.call.id), before)


def _tool_message(result: Message, path: Path, before: State) -> ui.ToolMessage:
    id = call_id(before, path)
    assert id is not None
    return ui.ToolMessage(
        id=f"{id}/result",
        tool_call_id=id,
        content=_content(result),
        error=sendable(result.content) if result.error else None,
        subagent_run_id=call_id(before, path[:-1]),
    )


def _content(said: Ask | Message) -> str | list[ui.ContentPart]:
    text = sendable(said.content)
    if not said.images and not said.files:
        return text
    parts: list[ui.ContentPart] = [ui.TextPart(text=text)] if text else []
    parts += [ui.ImagePart(source=_source(image)) for image in said.images]
    for file in said.files:
        metadata = {"filename": sendable(file.name)} if file.name else None
        parts.append(ui.DocumentPart(source=_source(file), metadata=metadata))
    return parts


def _source(attached: Image | File) -> ui.UrlSource | ui.DataSource:
    if attached.url:
        return ui.UrlSource(value=attached.url, mime_type=attached.media_type or None)
    return ui.DataSource(value=attached.data, mime_type=attached.media_type)
