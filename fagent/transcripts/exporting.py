"""Traces as OpenAI's and Anthropic's messages, and as rows for fine-tuning."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fagent.core.decisions import Act, Finish
from fagent.core.effects import Think
from fagent.core.errors import FormatError
from fagent.core.messages import Call, File, Image, Message, ToolSpec
from fagent.core.requests import sent
from fagent.core.text import clip
from fagent.trace import Trace
from fagent.transcripts.entries import Said
from fagent.transcripts.fields import Record, Untrusted, only
from fagent.transcripts.formats import anthropic, openai
from fagent.transcripts.history import History, as_said, compaction_in, steps_of


def _reasoning(message: Said, api: str) -> Untrusted:
    """The message's opaque data, if that is in this API's form. A live reply's has `api@host`."""
    if message.opaque and message.opaque.provider.partition("@")[0] == api:
        return json.loads(message.opaque.json)
    return ()


def to_openai(trace: Trace[Any]) -> list[Record]:
    """The conversation at the end of a trace, as Chat Completions messages.

    >>> from fagent import Ask
    >>> to_openai(Trace([Ask("2 + 2?"), Finish("4")]))
    [{'role': 'user', 'content': '2 + 2?'}, {'role': 'assistant', 'content': '4'}]
    """
    history = History(trace, openai.FORMAT.name, "to_openai")
    return [_chat_message(message) | json.loads(message.labels) for message in history.messages()]


def _chat_message(message: Said) -> Record:
    written: Record = {"role": message.role, "content": message.content}
    if message.images or message.files:
        words = [{"type": "text", "text": message.content}] if message.content else []
        images = [{"type": "image_url", "image_url": {"url": i.as_url()}} for i in message.images]
        written["content"] = [*words, *images, *map(_chat_file, message.files)]
    if message.role == "tool":
        written["tool_call_id"] = message.call_id
    reasoning = dict(_reasoning(message, openai.PROVIDER))
    written |= only(reasoning, *openai.REASONING_KEYS)
    if message.calls:
        signatures = iter(reasoning.get("tool_calls", ()))
        written["content"] = message.content or None
        written["tool_calls"] = [_chat_call(call) | next(signatures, {}) for call in message.calls]
    return written


def _chat_call(call: Call) -> Record:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _chat_file(file: File) -> Record:
    return {"type": "file", "file": {"filename": file.name, "file_data": file.as_url()}}


def chat_tools(tools: Iterable[ToolSpec]) -> list[Record]:
    """Tools as OpenAI defines them. That form has no place for a provider's own tools."""
    written = []
    for tool in tools:
        if not tool.hosted:
            function = _named(tool) | {"parameters": json.loads(tool.parameters)}
            written.append({"type": "function", "function": function})
    return written


def _named(tool: ToolSpec) -> Record:
    fields = {"name": tool.name, "description": tool.description, "strict": tool.strict}
    return {key: value for key, value in fields.items() if value}


@dataclass
class _Row:
    """Replies that were each sent everything before them, with one prompt and one set of tools."""

    request: Think  # of the last reply
    reply: Message
    learned: set[int]  # the positions of the replies among the messages

    def goes_on_to(self, request: Think, only_grew: bool) -> bool:
        earlier = self.request.messages
        return (
            request.system == self.request.system
            and tuple(request.tools) == tuple(self.request.tools)
            and len(request.messages) > len(earlier)
            and request.messages[len(earlier)] == self.reply
            and (only_grew or _starts_with(request.messages, earlier))
        )

    def written(self) -> Record:
        messages: list[Record] = (
            [{"role": "system", "content": self.request.system}] if self.request.system else []
        )
        for at, message in enumerate([*self.request.messages, self.reply]):
            is_context = message.role == "assistant" and at not in self.learned
            messages.append(_chat_message(as_said(message)) | ({"weight": 0} if is_context else {}))
        tools = chat_tools(self.request.tools)
        return {"messages": messages, "tools": tools} if tools else {"messages": messages}


def _starts_with(messages: Sequence[Message], start: Sequence[Message]) -> bool:
    return all(
        ours is theirs or ours == theirs for ours, theirs in zip(messages, start, strict=False)
    )


def to_fine_tuning(trace: Trace[Any]) -> list[Record]:
    """Rows in OpenAI's format, in which each reply follows just what the model was sent for it.

    A run makes one row, with `messages` and `tools`. A new row starts wherever the prompt, the
    tools or the earlier messages changed. There, earlier replies have `"weight": 0`.

    >>> from fagent import Ask
    >>> to_fine_tuning(Trace([Ask("2 + 2?"), Finish("4")]))
    [{'messages': [{'role': 'user', 'content': '2 + 2?'}, {'role': 'assistant', 'content': '4'}]}]
    """
    rows: list[_Row] = []
    only_grew = False  # true when the history is known to be as before, which saves comparing it
    for before, decision, after in steps_of(trace, "to_fine_tuning"):
        if compaction_in(decision) or len(after["messages"]) < len(before["messages"]):
            only_grew = False
        if not isinstance(decision, Act | Finish) or decision.ruled:
            continue
        request = sent(before, decision)
        reply = after["messages"][len(before["messages"])]
        is_whole = decision.request is None or decision.request.messages is None
        goes_on = rows and rows[-1].goes_on_to(request, only_grew and is_whole)
        only_grew = is_whole
        learned = rows.pop().learned if goes_on else set()
        learned.add(len(request.messages))
        rows.append(_Row(request, reply, learned))
    return [row.written() for row in rows]


def to_anthropic(trace: Trace[Any]) -> Record:
    """The conversation at the end of a trace: `messages`, with `system` and `tools` if it has any.

    >>> from fagent import Ask
    >>> to_anthropic(Trace([Ask("2 + 2?")]))
    {'messages': [{'role': 'user', 'content': '2 + 2?'}]}
    """
    history = History(trace, anthropic.FORMAT.name, "to_anthropic")
    system: list[Record] = []
    messages: list[Record] = []
    follows_result = False
    for message in history.messages():
        role = {"tool": "user", "developer": "system"}.get(message.role, message.role)
        if role == "system" and not messages:
            system.append({"type": "text", "text": message.content})
            continue
        if follows_result and role == "user":  # results share a message with what follows them
            messages[-1]["content"] += _blocks(message)
        else:
            messages.append({"role": role, "content": _shortest(_blocks(message))})
        messages[-1] |= json.loads(message.labels)
        follows_result = message.role == "tool"
    tools = [
        _named(tool) | {"input_schema": json.loads(tool.parameters)}
        for tool in history.tools.values()
        if not tool.hosted
    ]
    optional = {"system": _shortest(system), "tools": tools}
    return {key: value for key, value in optional.items() if value} | {"messages": messages}


def _shortest(blocks: list[Record]) -> str | list[Record]:
    is_plain = len(blocks) < 2 and all(block.keys() == {"type", "text"} for block in blocks)
    return "".join(block["text"] for block in blocks) if is_plain else blocks


def _blocks(message: Said) -> list[Record]:
    blocks: list[Record] = [{"type": "text", "text": message.content}] if message.content else []
    blocks += [{"type": "image", "source": _source(image)} for image in message.images]
    for file in message.files:
        title = {"title": file.name} if file.name else {}
        blocks.append({"type": "document", "source": _source(file), **title})
    if message.role == "tool":
        result = {
            "type": "tool_result",
            "tool_use_id": message.call_id,
            "content": _shortest(blocks),
        }
        return [result | {"is_error": True} if message.error else result]
    thinking = [part for part in _reasoning(message, anthropic.PROVIDER) if isinstance(part, dict)]
    return [*thinking, *blocks, *map(_tool_use, message.calls)]


def _source(media: Image | File) -> Record:
    if media.url:
        return {"type": "url", "url": media.url}
    return {"type": "base64", "media_type": media.media_type, "data": media.data}


def _tool_use(call: Call) -> Record:
    if call.arguments.strip() and not call.readable:
        raise FormatError(
            f"The arguments of the call {clip(call.id)!r} to {clip(call.name)} are not a JSON "
            "object, which Anthropic's format cannot hold. Use to_openai, which keeps their text."
        )
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.args_or({})}
