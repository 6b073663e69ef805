"""The messages of OpenAI's Chat Completions, with the older `function_call`."""

from collections.abc import Collection, Iterator

from toolz import valmap

from fagent.core.messages import Call, Image, Opaque, Usage
from fagent.core.values import json_text
from fagent.transcripts.entries import Entry, Format, Note, Run, Said, Setup
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    dig,
    first,
    inner,
    objects_in,
    only,
    parts,
    records,
    result_content,
    role_of,
    text,
    without,
)
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import (
    Piece,
    Reasoning,
    attachment,
    call_of,
    cited,
    each_message,
    placeholder,
    said,
    tools_of,
    unknown_message,
    unknown_part,
    usage_of,
)

PROVIDER = "openai-chat"
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_REPLY_KEYS = ("tool_calls", "function_call", "refusal", "annotations", *REASONING_KEYS)
# Where other programs keep what was said. As mere labels these would be hidden.
_UNREAD_KEYS = ("parts", "audio", "images", "tool_calls", "toolCalls", "attachments")
_PROMPT_KEYS = ("system", "system_prompt", "instructions")
_RESPONSE_KEYS = ("choices", "response", "completion")


def recognises(run: Record) -> bool:
    """Whether it has messages with this format's roles."""
    messages = run.get("messages")
    roles = (as_text(message.get("role")).strip().lower() for message in objects_in(messages))
    return messages == [] or any(role in _ROLES for role in roles)


def runs(run: Record, neighbours: Neighbours | None = None) -> Iterator[Run]:
    """The run in a request's body or a row for fine-tuning, with the response if it has one."""
    entries: list[Entry] = [setup_of(run)]
    for key in filter(run.get, _PROMPT_KEYS):
        entries += entries_of({"role": "system", "content": run[key]})
    entries += each_message(run["messages"], entries_of)
    for key in filter(run.get, _RESPONSE_KEYS):
        entries += _response(run if key == "choices" else run[key])
    read = ("messages", "tools", "functions", "model", *_PROMPT_KEYS, *_RESPONSE_KEYS)
    yield Run(entries, without(run, *read))


def setup_of(request: Record) -> Setup:
    """The model and tools that a request names."""
    tools = tools_of(request.get("tools")) + tools_of(request.get("functions"))
    return Setup(model=text(request, "model", "") or None, tools=tools)


def _response(response: Untrusted) -> Iterator[Entry]:
    choices = objects_in(dig(response, "choices"))
    if isinstance(response, str):
        yield Said("assistant", response)
    elif choices and "message" in choices[0]:
        reply = reply_of(inner(choices[0], "message"))
        yield reply._replace(
            usage=usage(response.get("usage")), model=as_text(response.get("model"))
        )
        yield from (Note("another choice", choice) for choice in choices[1:])
    else:
        yield Note("the response", response)


def usage(counts: Untrusted, dollars: Untrusted = None) -> Usage:
    """The `usage` of a chat completion."""
    return usage_of(
        dig(counts, "prompt_tokens"),
        dig(counts, "completion_tokens"),
        dig(counts, "prompt_tokens_details", "cached_tokens"),
        dig(counts, "completion_tokens_details", "reasoning_tokens"),
        dollars,
    )


def entries_of(message: Record) -> Iterator[Entry]:
    """The entry of one message."""
    role = role_of(message)
    if role not in _ROLES:
        yield unknown_message(role, message)
    elif role == "assistant":
        yield reply_of(message)._replace(labels=labels(message, _REPLY_KEYS))
    elif role in ("tool", "function"):
        yield said(
            "tool",
            _content(message | valmap(result_content, only(message, "content"))),
            call_id=as_text(message.get("tool_call_id")),
            name=text(message, "name", ""),
            labels=labels(message, ("tool_call_id", "name")),
        )
    else:
        yield said(role, _content(message), labels=labels(message, ()))


def reply_of(message: Record) -> Said:
    """An assistant's message, without labels."""
    pieces = _content(without(message, "tool_calls"))
    sources = [inner(a, "url_citation") or a for a in records(message, "annotations")]
    if sources and pieces and isinstance(pieces[0], str):
        pieces[0] = cited(pieces[0], sources)
    pieces.append(text(message, "refusal", ""))
    calls = records(message, "tool_calls")
    if message.get("function_call"):
        calls.append({"function": message["function_call"]})
    pieces += map(call_in, calls)
    if reasoning := first(message, "reasoning_content", "reasoning"):
        pieces.append(Reasoning(as_text(reasoning)))
    return said("assistant", pieces, opaque=_opaque(message, calls))


def call_in(call: Record) -> Call:
    """An item of `tool_calls`. A custom tool's free text becomes the argument `input`."""
    if "custom" in call:
        custom = inner(call, "custom")
        return call_of(custom.get("name"), only(custom, "input"), call.get("id"))
    if isinstance(call.get("function"), str):
        return call_of(call["function"], call.get("arguments"), call.get("id"))
    function = inner(call, "function") or call
    name = first(function, "name") or call.get("type")
    return call_of(name, first(function, "arguments", "args"), call.get("id"))


def _opaque(message: Record, calls: list[Record]) -> Opaque | None:
    kept = only(message, *REASONING_KEYS)
    signatures = [only(call, "extra_content") for call in calls]
    if any(signatures):
        kept["tool_calls"] = signatures
    return Opaque(PROVIDER, json_text(kept)) if kept else None


def _content(message: Record) -> list[Piece]:
    return [*map(piece_of, parts(message.get("content"))), *unread_fields(message)]


def piece_of(part: Record) -> Piece:
    """One part of a message's content."""
    kind = part.get("type", "text" if "text" in part else None)
    if kind in ("text", "refusal"):
        return text(part, kind, "")
    if kind == "image_url":
        address = part.get(kind)
        return Image.from_url(
            address if isinstance(address, str) else text(inner(part, kind), "url")
        )
    if kind == "file":
        file = inner(part, "file")
        return attachment("", file.get("file_data"), name=first(file, "filename", "file_id"))
    if kind == "input_audio":
        return placeholder("input_audio", dig(part, kind, "format"))
    return unknown_part(part)


def unread_fields(message: Record) -> list[str]:
    """A placeholder for each field in which some other program keeps what was said."""
    keys = _UNREAD_KEYS if "content" in message else (*_UNREAD_KEYS, "text", "message")
    return [placeholder(key, message[key]) for key in keys if message.get(key)]


def labels(message: Record, read: Collection[str]) -> str:
    """The message's other keys, such as a speaker's name or a time, as JSON."""
    others = {
        key: value
        for key, value in message.items()
        if key not in ("role", "content") and key not in read and value not in ("", [], {})
    }
    return json_text(others) if others else "{}"


FORMAT = Format("OpenAI Chat Completions", recognises, runs)
