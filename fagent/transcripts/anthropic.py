"""The messages of Anthropic's Messages API."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from fagent.core.errors import FormatError
from fagent.core.messages import Call, Image, Opaque, ToolSpec
from fagent.core.text import clip
from fagent.core.values import json_text
from fagent.trace import Trace
from fagent.transcripts.entries import (
    Entry,
    Format,
    Record,
    joined,
    labels,
    parts,
    record,
    refuse,
    role_of,
    spec,
    text,
)  # fmt: skip
from fagent.transcripts.folding import entries_of, numbered, trace_of

_PROVIDER = "anthropic"
_THINKING = ("thinking", "redacted_thinking")


def from_anthropic(
    messages: Iterable[Any], system: Any = "", *, tools: Iterable[Any] = (), model: str = ""
) -> Trace[str]:
    """The trace of messages, which may be dicts or the SDK's objects."""
    return trace_of(ANTHROPIC, numbered(messages), system=system, tools=tools, model=model)


def to_anthropic(trace: Trace[Any]) -> dict[str, Any]:
    """The conversation at the end of a trace: `messages`, and `system` if there is one."""
    system: list[str] = []
    messages: list[Record] = []
    previous = ""
    for entry in entries_of(ANTHROPIC, trace):
        role = {"tool": "user", "developer": "system"}.get(entry.role, entry.role)
        if role == "system" and not messages:
            system.append(entry.content)
            continue
        if previous == "tool" and role == "user":  # results share a message with what follows
            messages[-1]["content"] += _blocks(entry)
        else:
            messages.append({"role": role, "content": _short(_blocks(entry))})
        messages[-1] |= json.loads(entry.labels)
        previous = entry.role
    prompt = _short([{"type": "text", "text": piece} for piece in system])
    return ({"system": prompt} if prompt else {}) | {"messages": messages}


def _entries(message: Record) -> list[Entry]:
    role = role_of(message, "system", "user", "assistant")
    blocks = parts(message.get("content", ()))
    *others, last = [_reply(blocks)] if role == "assistant" else _said(role, blocks)
    return [*others, replace(last, labels=labels(message, ("role", "content")))]


def _said(role: str, blocks: list[Record]) -> Iterator[Entry]:
    rest = []
    for block in blocks:
        if block.get("type") == "tool_result" and role == "user":
            result = _shown("tool", parts(block.get("content", ())))
            failed = bool(block.get("is_error"))
            yield replace(result, call_id=text(block, "tool_use_id"), error=failed)
        else:
            rest.append(block)
    if rest or not blocks:
        yield _shown(role, rest)


def _shown(role: str, blocks: list[Record]) -> Entry:
    texts, images = [], []
    for block in blocks:
        if (kind := text(block, "type")) == "text":
            texts.append(_text(block))
        elif kind == "image" and role != "system":
            images.append(_image(record(block.get("source"), "an image's 'source'")))
        else:
            refuse(f"the {role} message's block of type", kind)
    return Entry(role, joined(texts), images=tuple(images))


def _text(block: Record) -> str:
    if block.get("citations"):
        refuse("the field", "citations")
    return text(block, "text")


def _image(source: Record) -> Image:
    if source.get("type") == "url":
        return Image.from_url(text(source, "url"))
    if source.get("type") != "base64":
        refuse("an image whose source has the type", source.get("type"))
    return Image(text(source, "data"), text(source, "media_type"))


def _reply(blocks: list[Record]) -> Entry:
    texts, calls, thinking = [], [], []
    for block in blocks:
        if (kind := text(block, "type")) == "text":
            texts.append(_text(block))
        elif kind == "tool_use":
            arguments = json_text(block.get("input", {}))
            calls.append(Call(text(block, "name"), arguments, text(block, "id", "")))
        elif kind in _THINKING:
            thinking.append(block)
        else:
            refuse("the assistant message's block of type", kind)
    opaque = Opaque(_PROVIDER, json_text(thinking)) if thinking else None
    return Entry("assistant", joined(texts), tuple(calls), opaque=opaque)


def _spec(tool: Record) -> ToolSpec:
    if tool.get("type", "custom") != "custom":
        refuse("a tool of type", tool["type"])
    return spec(tool, "input_schema")


def _short(blocks: list[Record]) -> Any:
    plain = len(blocks) < 2 and all(block.keys() == {"type", "text"} for block in blocks)
    return "".join(block["text"] for block in blocks) if plain else blocks


def _blocks(entry: Entry) -> list[Record]:
    blocks: list[Record] = [{"type": "text", "text": entry.content}] if entry.content else []
    blocks += [_image_block(image) for image in entry.images]
    if entry.role == "tool":
        result = {"type": "tool_result", "tool_use_id": entry.call_id, "content": _short(blocks)}
        return [result | ({"is_error": True} if entry.error else {})]
    thinking = [part for part in entry.reasoning(_PROVIDER) if isinstance(part, dict)]
    return [*thinking, *blocks, *map(_use, entry.calls)]


def _image_block(image: Image) -> Record:
    inline = {"type": "base64", "media_type": image.media_type, "data": image.data}
    return {"type": "image", "source": {"type": "url", "url": image.url} if image.url else inline}


def _use(call: Call) -> Record:
    if call.arguments.strip() and not call.readable:
        raise FormatError(
            f"The arguments of the call {clip(call.id)!r} to {clip(call.name)} are not a JSON "
            "object, which Anthropic's format cannot hold. Use to_openai, which keeps their text."
        )
    arguments = call.args_or({})
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


ANTHROPIC = Format("anthropic", _entries, _spec)
