"""OpenAI's Responses API. Nothing is stored there: each request carries the whole history."""

import re
from collections.abc import Iterator
from typing import Any

from fagent.core.effects import Think
from fagent.core.messages import Call, Message, Usage
from fagent.models.providers import replies
from fagent.models.providers.outputs import output_of
from fagent.models.providers.replies import Reading
from fagent.models.providers.requests import (
    MODES,
    Record,
    Request,
    Target,
    argument_text,
    body_of,
    declared,
    history,
    wire_id,
    wire_name,
    woven,
)  # fmt: skip

_ENDS = ("response.completed", "response.incomplete", "response.failed")


def request(think: Think, settings: Record, target: Target, stream: bool) -> Request:
    output = output_of(think, settings.get("native_output", True))
    choice = settings.get("tool_choice") if think.tools else None
    if choice and choice not in MODES:
        choice = {"type": "function", "name": wire_name(choice)}
    schema = {"name": "answer", "schema": output.schema, "strict": output.strict}
    effort = settings.get("reasoning_effort")
    reasons = not re.match(r"(ft:)?(gpt-[34]|chatgpt)|gpt-.*-chat", target.name)
    fields = {
        "model": target.name,
        "instructions": output.system,
        # Left unsaid, `strict` is true, and every optional parameter becomes required.
        "tools": [
            {"type": "function", **declared(spec, "parameters"), "strict": False}
            for spec in think.tools
        ],
        "input": list(_items(history(think.messages), target)),
        "tool_choice": choice,
        "temperature": settings.get("temperature"),
        "max_output_tokens": settings.get("max_tokens"),
        "reasoning": effort and {"effort": effort},
        "text": output.schema and {"format": {"type": "json_schema", **schema}},
        "include": ["reasoning.encrypted_content"] if reasons else None,
        "store": False,
        "stream": stream,
    }
    body = body_of(fields, settings)
    # llama.cpp calls every reply completed.
    return Request(body, wrapped=output.wrapped, limit=body.get("max_output_tokens"))


def _items(messages: list[Message], target: Target) -> Iterator[Record]:
    ids: dict[str | None, str] = {}

    def use(call: Call, fields: Record) -> Record:
        ids[call.id] = id = wire_id(call.id) if own is None else call.id
        name, text = wire_name(call.name), argument_text(call)
        return {"type": "function_call", "call_id": id, "name": name, "arguments": text, **fields}

    for message in messages:
        if message.role == "user":
            yield {"role": "user", "content": _shown(message)}
        elif message.role == "tool":
            id = ids[message.call_id]
            yield {"type": "function_call_output", "call_id": id, "output": _shown(message)}
        else:
            own = target.own(message)
            items = list(woven(own, message, _say, use))
            while items[-1]["type"] == "reasoning":  # refused unless an item follows it
                items.pop()
            yield from items


def _say(text: str, fields: Record) -> Record:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    said = {"type": "message", "role": "assistant", "status": "completed", "content": content}
    return said | fields


def _shown(message: Message) -> Any:
    if not message.images:
        return message.content
    said = [{"type": "input_text", "text": message.content}] if message.content else []
    urls = (image.as_url() for image in message.images)
    return said + [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]


def read(reply: Record) -> Reading:
    usage, items = reply.get("usage") or {}, reply["output"] or ()
    counts = {**usage, **(usage.get("input_tokens_details") or {})}
    counts |= usage.get("output_tokens_details") or {}
    names = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
    billed = {"cache_write_tokens": counts.get("cache_write_tokens")}
    counted = Usage(*(counts.get(name) or 0 for name in names))
    reading = Reading(reply.get("model"), counted, billed, reply.get("service_tier"))
    answers = any(item.get("phase") == "final_answer" for item in items)
    # An item's id makes the API look for the reasoning that came before it.
    kept: tuple[str, ...] = ("phase",)
    for item in items:
        fields = {key: item[key] for key in kept if item.get(key)}
        if item.get("status") == "incomplete":
            reading.fault = replies.CUT_OFF
        if item["type"] == "function_call":
            reading.call(item.get("name"), item.get("arguments"), item.get("call_id"), fields)
        elif item["type"] == "message":
            parts = item.get("content") or ()
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            if any(part.get("type") == "refusal" for part in parts):
                reading.fault = replies.REFUSED
            if answers and item.get("phase") == "commentary":  # said, but no part of the answer
                reading.layout.append(_say(text, fields))
            else:
                reading.say(text, fields)
        elif item["type"] != "reasoning":
            reading.layout.append(item)
        elif item.get("encrypted_content") or item.get("content"):
            reading.layout.append(
                {k: v for k, v in item.items() if k != "status" and v is not None}
            )
            kept = ("id", "phase")
    if (status := reply.get("status") or "completed") != "completed":
        reason = (reply.get("incomplete_details") or {}).get("reason") or status
        reading.fault = replies.CUT_OFF if "tokens" in reason else replies.stopped(reason)
    return reading


def said(event: Record) -> Any:
    if event.get("type") == "error":
        raise replies.Failed(event)
    return event["delta"] if event.get("type") == "response.output_text.delta" else ""


def assemble(events: list[Record]) -> Record:
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    for event in events:
        if event.get("type") in _ENDS:
            reply = {"status": event["type"].removeprefix("response."), **event["response"]}
            listed = reply.get("output") or []
            return reply | {"output": listed if len(listed) > len(items) else items}
    raise replies.broken_off()
