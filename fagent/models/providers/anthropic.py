"""Anthropic's Messages API.

A thinking block is signed together with all that came before it. A reply's layout therefore opens
with `["bound", checksum of its request, the model if it thought unasked]`, from which a later
request sees that a window, a compaction or a fork has changed what came before.
"""

from contextlib import suppress
from typing import Any
from zlib import crc32

from fagent.core.effects import Think
from fagent.core.messages import Call, Image, Message, Usage
from fagent.core.values import parse_json
from fagent.models.providers import replies
from fagent.models.providers.outputs import is_simple, output_of, prompted
from fagent.models.providers.replies import Reading
from fagent.models.providers.requests import (
    MODES,
    Record,
    Request,
    Target,
    add_turn,
    body_of,
    declared,
    history,
    wire_id,
    wire_name,
    woven,
)  # fmt: skip

_MAX_TOKENS = 16_000  # the API has no default
_FAULTS = {
    "max_tokens": replies.CUT_OFF,
    "model_context_window_exceeded": replies.CUT_OFF,
    "refusal": replies.REFUSED,
    "schema_enforcement_failed": replies.MALFORMED,
    "pause_turn": "Your reply was paused before its end. Carry on.",
}


def request(think: Think, settings: Record, target: Target, stream: bool) -> Request:
    output = output_of(think, settings.get("native_output", True))
    if output.schema and not (output.strict and is_simple(output.schema)):
        output = prompted(think)
    choice = settings.get("tool_choice") if think.tools else None
    if choice in MODES:
        choice = {"type": "any" if choice == "required" else choice}
    elif choice:
        choice = {"type": "tool", "name": wire_name(choice)}
    effort, config = settings.get("reasoning_effort"), {}
    thinking: Record | None = None
    if effort in ("none", 0):
        thinking = {"type": "disabled"}
    elif isinstance(effort, int):
        thinking = {"type": "enabled", "budget_tokens": effort}
    elif effort:
        thinking, config["effort"] = {"type": "adaptive"}, effort
    if output.schema:
        config["format"] = {"type": "json_schema", "schema": output.schema}
    fields = {
        "model": target.name,
        "system": output.system,
        "tools": [declared(spec, "input_schema") for spec in think.tools],
        "max_tokens": settings.get("max_tokens", _MAX_TOKENS + (type(effort) is int and effort)),
        "tool_choice": choice,
        "temperature": settings.get("temperature"),
        "thinking": thinking,
        "output_config": config,
        "cache_control": {"type": "ephemeral"},
        "stream": stream,
    }
    body, headers, messages = body_of(fields, settings), {}, history(think.messages)
    if body.keys() & {"temperature", "top_p", "top_k"}:  # later versions refuse these
        headers["anthropic-version"] = "2023-06-01"
    unasked = None if "thinking" in body else target.name
    layouts = [message.opaque and target.own(message) for message in messages]
    checksum, stale, by = _binding(body, messages, layouts)
    if stale and (unasked in by if unasked else body["thinking"].get("type") != "disabled"):
        dropping = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        body["thinking"] = dropping | body.get("thinking", {"type": "adaptive"})
        headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    elif stale:  # with thinking off, the API has no way to drop them for us
        layouts = [None] * len(messages)
    body["messages"] = _turns(messages, layouts)
    return Request(body, headers, output.wrapped, stamp=["bound", checksum, unasked])


def _binding(body: Record, messages: list[Message], layouts: list[Any]) -> tuple[int, bool, Any]:
    """The request's checksum, whether any reply's has changed, and who thought unasked."""
    checksum, stale, by = 0, False, set()
    since = [ascii((body.get("system"), body.get("tools")))]  # what the checksum lacks so far
    for at, (message, layout) in enumerate(zip(messages, layouts, strict=True)):
        if layout:
            checksum, since = _summed(since, checksum), []
            if isinstance(layout[0], list) and layout[0][0] == "bound":
                stale = stale or layout[0][1] != checksum
                by.add(layout[0][2])
            else:  # imported, so only its place can tell
                stale = stale or message.at != at or messages[0].note
        since.append(message.content)
        for call in message.calls:
            since += call.id, call.name, call.arguments
        for image in message.images:
            since.append(image.url or image.data)
    return _summed(since, checksum), stale, by


def _summed(texts: list[str], checksum: int) -> int:
    return crc32("\0".join(texts).encode("utf-8", "replace"), checksum)


def _turns(messages: list[Message], layouts: list[Any]) -> list[Record]:
    turns: list[Record] = []
    for message, layout in zip(messages, layouts, strict=True):
        if message.role == "assistant":
            turns.append({"role": "assistant", "content": [*woven(layout, message, _say, _use)]})
        elif message.role == "user":
            add_turn(turns, "user", "content", _shown(message))
        else:
            result = {
                "type": "tool_result",
                "tool_use_id": wire_id(message.call_id or ""),
                "content": _shown(message) if message.images else message.content,
                "is_error": message.error,
            }
            add_turn(turns, "user", "content", [result])
    return turns


def _say(text: str, fields: Record) -> Record:
    return {"type": "text", "text": text}


def _use(call: Call, fields: Record) -> Record:
    id, name = wire_id(call.id), wire_name(call.name)
    return {"type": "tool_use", "id": id, "name": name, "input": call.args_or({})}


def _shown(message: Message) -> list[Record]:
    said = [_say(message.content, {})] if message.content.strip() else []
    return [*said, *map(_image, message.images)] if message.images else said


def _image(image: Image) -> Record:
    inline = {"type": "base64", "media_type": image.media_type, "data": image.data}
    return {"type": "image", "source": {"type": "url", "url": image.url} if image.url else inline}


def read(reply: Record) -> Reading:
    usage = reply.get("usage") or {}
    counts = {**usage, **(usage.get("output_tokens_details") or {})}
    names = ("input", "cache_read_input", "cache_creation_input", "output", "thinking")
    fresh, cached, stored, written, thought = (counts.get(f"{n}_tokens") or 0 for n in names)
    lasting = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
    billed = {"cache_write_tokens": stored, "cache_write_1h_tokens": lasting}
    counted = Usage(fresh + cached + stored, written, cached, thought)
    reading = Reading(reply.get("model"), counted, billed)
    for block in reply["content"] or ():
        if block["type"] == "text":
            reading.say(block["text"], {})
        elif block["type"] == "tool_use":
            reading.call(block.get("name"), block.get("input"), block.get("id"), {})
        else:
            reading.layout.append(block)
    reason = reply.get("stop_reason") or "end_turn"
    if reason not in ("end_turn", "tool_use", "stop_sequence"):
        reading.fault = _FAULTS.get(reason) or replies.stopped(reason)
    elif reason == "tool_use" and not reading.calls:
        reading.fault = replies.MALFORMED
    return reading


def said(event: Record) -> Any:
    return (event.get("delta") or event.get("content_block") or {}).get("text") or ""


def assemble(events: list[Record]) -> Record:
    reply: Record = {}
    blocks: dict[int, Record] = {}
    pieces: dict[tuple[int, str], list[str]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                reply = event["message"]
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                for key in event["delta"].keys() & {
                    "text",
                    "thinking",
                    "signature",
                    "partial_json",
                }:
                    pieces.setdefault((event["index"], key), []).append(event["delta"][key])
            case "message_delta":
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                reply = reply | event["delta"] | {"usage": (reply.get("usage") or {}) | counts}
    if not reply.get("stop_reason"):
        raise replies.broken_off()
    for (index, key), texts in pieces.items():
        block, text = blocks[index], "".join(texts)
        if key != "partial_json":
            block[key] = (block.get(key) or "") + text
        elif text:
            block["input"] = text  # stays text if it is unreadable
            with suppress(ValueError):
                block["input"] = parse_json(text)
    return reply | {"content": list(blocks.values())}
