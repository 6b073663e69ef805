"""The messages of OpenAI's Chat Completions, and of the servers that copy it."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from fagent.core.messages import Call, Image, Opaque, ToolSpec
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
    sequence,
    spec,
    text,
)  # fmt: skip
from fagent.transcripts.folding import entries_of, numbered, trace_of

_PROVIDER = "openai-chat"
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


def from_openai(
    messages: Iterable[Any], *, tools: Iterable[Any] = (), model: str = ""
) -> Trace[str]:
    """The trace of chat messages, which may be dicts or the SDK's objects."""
    return trace_of(OPENAI, numbered(messages), tools=tools, model=model)


def to_openai(trace: Trace[Any]) -> list[dict[str, Any]]:
    """The conversation at the end of a trace, as chat messages."""
    return [_message(entry) | json.loads(entry.labels) for entry in entries_of(OPENAI, trace)]


def _entries(message: Record) -> Iterator[Entry]:
    role = role_of(message, "system", "developer", "user", "assistant", "tool")
    known = ["role", "content"]
    texts, images = [], []
    for part in parts(message.get("content", ())):
        kind = text(part, "type")
        if kind in ("text", "refusal"):
            texts.append(text(part, kind))
        elif kind == "image_url" and role in ("user", "tool"):
            holder = part if isinstance(part.get(kind), str) else record(part.get(kind), repr(kind))
            images.append(Image.from_url(text(holder, kind if holder is part else "url")))
        else:
            refuse(f"the {role} message's part of type", kind)
    own: Record = {}
    if role == "tool":
        known += ["tool_call_id", "name"]
        own = {"call_id": text(message, "tool_call_id", ""), "name": text(message, "name", "")}
    elif role == "assistant":
        known += ["tool_calls", "refusal", *_REASONING]
        texts.append(text(message, "refusal", ""))
        calls = [record(c, "a call") for c in sequence(message.get("tool_calls", ()), "tool_calls")]
        own = {"calls": tuple(map(_call, calls)), "opaque": _opaque(message, calls)}
    yield Entry(role, joined(texts), images=tuple(images), labels=labels(message, known), **own)


def _function(holder: Record, what: str) -> Record:
    if holder.get("type", "function") != "function":
        refuse(f"a {what} of type", holder["type"])
    return record(holder.get("function"), f"a {what}'s 'function'")


def _call(call: Record) -> Call:
    function = _function(call, "call")
    return Call(text(function, "name"), function.get("arguments", "{}"), text(call, "id", ""))


def _spec(tool: Record) -> ToolSpec:
    return spec(_function(tool, "tool"), "parameters")


def _opaque(message: Record, calls: list[Record]) -> Opaque | None:
    kept = {key: message[key] for key in _REASONING if key in message}
    signed = [{k: call[k] for k in ("extra_content",) if k in call} for call in calls]
    if any(signed):
        kept["tool_calls"] = signed
    return Opaque(_PROVIDER, json_text(kept)) if kept else None


def _message(entry: Entry) -> Record:
    message: Record = {"role": entry.role, "content": entry.content}
    if entry.images:
        said = [{"type": "text", "text": entry.content}] if entry.content else []
        shown = [{"type": "image_url", "image_url": {"url": i.as_url()}} for i in entry.images]
        message["content"] = [*said, *shown]
    if entry.role == "tool":
        message["tool_call_id"] = entry.call_id
    own = dict(entry.reasoning(_PROVIDER))
    message |= {key: own[key] for key in _REASONING if key in own}
    if entry.calls:
        signed = iter(own.get("tool_calls", ()))
        message["content"] = entry.content or None
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            | next(signed, {})
            for c in entry.calls
        ]
    return message


OPENAI = Format("openai", _entries, _spec)
