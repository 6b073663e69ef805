"""OpenAI's Chat Completions, as OpenAI and the many servers that copy it speak it."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, groupby
from typing import Any

from fagent.core.effects import Think
from fagent.core.messages import Call, Image, Message, Usage
from fagent.core.values import json_text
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
    digest,
    history,
    wire_id,
    wire_name,
)  # fmt: skip

_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call")
_ENDED = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", *_CALLED)
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
DONE = {"done": True}  # stands for the event `[DONE]`


def request(think: Think, settings: Record, target: Target, stream: bool) -> Request:
    openai = target.host.endswith(("openai.com", "azure.com"))
    # Elsewhere a schema binds the whole reply, so that no tool could be called.
    native = openai or not (think.tools or "deepseek" in target.maker)
    output = output_of(think, settings.get("native_output", native))
    system = [{"role": "system", "content": output.system}] if output.system else []
    choice = settings.get("tool_choice") if think.tools else None
    if choice and choice not in MODES:
        choice = {"type": "function", "function": {"name": wire_name(choice)}}
    renamed = openai or re.match(r"gpt-\d|o\d", target.name)
    counted = stream and not re.search("mistral|databricks", target.host)  # these count unasked
    schema = {"name": "answer", "schema": output.schema, "strict": output.strict}
    fields = {
        "model": target.name,
        "tools": [{"type": "function", "function": declared(t, "parameters")} for t in think.tools],
        "messages": [*system, *_messages(history(think.messages), target)],
        "tool_choice": choice,
        "temperature": settings.get("temperature"),
        "max_completion_tokens" if renamed else "max_tokens": settings.get("max_tokens"),
        "reasoning_effort": settings.get("reasoning_effort"),
        "response_format": output.schema and {"type": "json_schema", "json_schema": schema},
        "stream": stream,
        "stream_options": {"include_usage": True} if counted else None,
    }
    return Request(body_of(fields, settings), wrapped=output.wrapped)


def _messages(messages: list[Message], target: Target) -> Iterator[Record]:
    # Mistral wants ids of nine letters or digits, and no question straight after a result.
    mistral = re.search(r"(mi|mini|magi|code|dev)stral|[mp]ixtral", target.host + target.name, re.I)
    ids: dict[str | None, str] = {}
    previous = ""
    for message in _with_images_moved(messages):
        role = message.role
        if role == "tool":
            yield {"role": role, "tool_call_id": ids[message.call_id], "content": message.content}
        elif role == "user":
            if mistral and previous == "tool":
                yield {"role": "assistant", "content": "Noted."}
            yield {"role": role, "content": _shown(message) if message.images else message.content}
        else:
            own = target.own(message)
            for call in message.calls:
                if mistral and not re.fullmatch(r"[A-Za-z0-9]{9}", call.id):
                    ids[call.id] = digest(call.id, 9)
                else:
                    ids[call.id] = wire_id(call.id) if own is None else call.id
            yield _reply(message, own, ids, target)
        previous = role


def _with_images_moved(messages: list[Message]) -> Iterator[Message]:
    """A result holds only text, so its images follow the last result as the user's."""
    moved: list[Message] = []
    for message in messages:
        if moved and message.role != "tool":
            yield from moved
            moved = []
        if message.images and message.role == "tool":
            moved.append(Message("user", f"From {message.name}:", images=message.images))
        yield message
    yield from moved


def _shown(message: Message) -> list[Record]:
    said: list[Record] = [{"type": "text", "text": message.content}] if message.content else []
    return said + [_image(image) for image in message.images]


def _image(image: Image) -> Record:
    return {"type": "image_url", "image_url": {"url": image.as_url()}}


def _reply(message: Message, own: Record | None, ids: dict[Any, str], target: Target) -> Record:
    reply: Record = {"role": "assistant", "content": message.content, **(own or {})}
    thought = reply.pop("thinking", "")
    if thought:
        reply["content"] = thought + (_shown(message) if type(thought) is list else message.content)
    if message.calls:
        unsigned = [_UNSIGNED] if own is None and "googleapis" in target.host else []
        signed = iter(reply.get("tool_calls", unsigned))
        reply["tool_calls"] = [_use(c, ids[c.id], next(signed, {})) for c in message.calls]
        if "deepseek" in target.maker:
            reply.setdefault("reasoning_content", "")
    return reply


def _use(call: Call, id: str, fields: Record) -> Record:
    function = {"name": wire_name(call.name), "arguments": argument_text(call)}
    return {"id": id, "type": "function", "function": function, **fields}


# Some chat templates open the block themselves, so that a reply only closes it.
_INLINE = re.compile(
    r"\s*<think>.*?(</think>\s*|\Z)|(?:(?!<think>|```).)*?\n</think>\n\s*", re.DOTALL
)


def read(reply: Record) -> Reading:
    choice = (reply["choices"] or [{}])[0]
    message, reason = choice.get("message") or {}, (choice.get("finish_reason") or "").lower()
    if choice.get("error"):
        raise replies.Failed(choice)
    reading = Reading(reply.get("model"), *_usage(reply), tier=reply.get("service_tier"))
    own = reading.own = {key: message[key] for key in _REASONING if message.get(key)}
    text, thought = _text(message.get("content")), _thinking(message.get("content"))
    if inline := "think>" in text and _INLINE.match(text):
        text, own["thinking"] = text[inline.end() :], inline[0]
    if thought:
        own["thinking"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]
    reading.say(text or message.get("refusal") or "", {})
    signed = []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        reading.call(function.get("name"), function.get("arguments"), call.get("id"), {})
        signed.append({key: call[key] for key in ("extra_content",) if call.get(key)})
    if any(signed):
        own["tool_calls"] = signed
    if message.get("refusal"):
        reading.fault = replies.REFUSED
    elif reason not in _ENDED:
        reading.fault = replies.CUT_OFF if "length" in reason else replies.stopped(reason)
    elif reason in _CALLED and not reading.calls:
        reading.fault = replies.MALFORMED
    return reading


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _thinking(content: Any) -> str:
    parts = content if isinstance(content, list) else ()
    return "".join(_text(part.get("thinking")) for part in parts)


def _usage(reply: Record) -> tuple[Usage, Record]:
    usage = reply.get("usage") or {}
    counts = {**usage, **(usage.get("prompt_tokens_details") or {})}
    counts |= usage.get("completion_tokens_details") or {}

    def count(*names: str) -> Any:
        return next(filter(None, map(counts.get, names)), 0)

    prompt, written = count("prompt_tokens"), count("completion_tokens")
    hidden = max(count("total_tokens") - prompt - written, 0)  # reasoning, for Gemini and xAI
    cached = count(
        "cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens"
    )
    billed = {"cache_write_tokens": count("cache_write_tokens", "cache_creation_input_tokens")}
    cached = min(cached, prompt)  # Grok on Azure reports more than the whole prompt
    return Usage(prompt, written + hidden, cached, count("reasoning_tokens") or hidden), billed


def _choice(event: Record) -> Record:
    return next((c for c in event.get("choices") or () if not c.get("index")), {})


def said(event: Record) -> str:
    return _text((_choice(event).get("delta") or {}).get("content"))


def assemble(events: list[Record]) -> Record:
    reply = _latest({**event, **(event.get("x_groq") or {})} for event in events)
    choice = _latest(map(_choice, events))
    if not (choice.get("finish_reason") or DONE in events):
        raise replies.broken_off()
    deltas = [_choice(event).get("delta") or {} for event in events]
    message = _joined(deltas, ("reasoning_content", "reasoning", "refusal"))
    thought = "".join(_thinking(delta.get("content")) for delta in deltas)
    message["content"] = [
        {"thinking": thought},
        {"type": "text", "text": "".join(map(said, events))},
    ]
    details = (detail for delta in deltas for detail in delta.get("reasoning_details") or ())
    message["reasoning_details"] = [
        _joined(list(pieces), ("text", "summary"))
        for _, pieces in groupby(details, lambda d: (d.get("type"), d.get("index"), d.get("data")))
    ]
    pieces = [piece for delta in deltas for piece in delta.get("tool_calls") or ()]
    message["tool_calls"] = [call for begun in _begun(pieces) for call in _calls(begun)]
    bare = any(not call["function"]["arguments"] for call in message["tool_calls"][-1:])
    if bare and not choice.get("finish_reason"):  # its arguments may have been yet to come
        raise replies.broken_off()
    return reply | {"choices": [choice | {"message": message}]}


def _latest(pieces: Iterable[Record]) -> Record:
    return {key: value for piece in pieces for key, value in piece.items() if value or value == 0}


def _joined(pieces: list[Record], growing: tuple[str, ...]) -> Record:
    whole = _latest(pieces)
    return whole | {k: "".join(p.get(k) or "" for p in pieces) for k in growing if k in whole}


def _begun(pieces: list[Record]) -> list[Record]:
    """Streamed pieces, gathered by call. Servers leave out, repeat and reuse ids and indices."""
    calls: list[Record] = []
    known: dict[tuple[Any, Any], Record] = {}  # by index and id; with no id, the latest there
    for piece in pieces:
        index, id, function = piece.get("index"), piece.get("id") or None, piece.get("function")
        name, arguments = (function or {}).get("name"), (function or {}).get("arguments")
        call, latest = known.get((index, id)), known.get((index, None))
        if call is None and not name:
            call = latest if latest and not latest["id"] else None  # its id comes late
            call = call or (calls[-1] if calls and index is None and not id else None)
        if call is None or (name and not call["id"] and call["name"] not in ("", name)):
            calls.append(call := {"id": id, "name": "", "pieces": []})
        if name and name != call["name"]:
            call["name"] += name
        if arguments is not None:
            text = arguments if isinstance(arguments, str) else json_text(arguments)
            call["pieces"].append(text)
        call |= _latest([{"id": id, "extra_content": piece.get("extra_content")}])
        known[index, id] = known[index, None] = call
    return calls


def _calls(begun: Record) -> Iterator[Record]:
    """With no id to part them, a call ends where a piece completes its object."""
    text, start, texts = "".join(begun["pieces"]), 0, []
    ends = set() if begun["id"] else set(accumulate(map(len, begun["pieces"])))
    with suppress(ValueError):
        while (end := json.JSONDecoder().raw_decode(text, start)[1]) in ends:
            if not text.startswith("{", end):
                break
            texts.append(text[start:end])
            start = end
    for at, arguments in enumerate([*texts, text[start:]]):
        yield ({} if at else begun) | {"function": {"name": begun["name"], "arguments": arguments}}
