"""Google's generateContent, on the Gemini API and on Vertex AI."""

import re
from base64 import b64encode
from itertools import groupby
from mimetypes import guess_type
from typing import Any

from fagent.core.effects import Think
from fagent.core.messages import Call, Image, Message, Usage
from fagent.core.values import parse_json
from fagent.models.providers import replies
from fagent.models.providers.outputs import prompted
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
    wire_name,
    woven,
)  # fmt: skip

_SIGNATURE = "thoughtSignature"
_UNSIGNED = b64encode(b"skip_thought_signature_validator").decode()
_FAULTS = {
    "MAX_TOKENS": replies.CUT_OFF,
    "CONTINUATION": replies.CUT_OFF,
    "MALFORMED_FUNCTION_CALL": replies.MALFORMED,
}


def request(think: Think, settings: Record, target: Target, stream: bool) -> Request:
    # Before Gemini 3, a schema cannot go with tools, nor an image in a result.
    early = bool(re.search(r"gemini-[12]\b", target.name))
    native = think.output and settings.get("native_output", not (early and think.tools))
    system = think.system if native else prompted(think).system
    choice = settings.get("tool_choice") if think.tools else None
    if choice in MODES:
        choice = {"mode": "ANY" if choice == "required" else choice.upper()}
    elif choice:
        choice = {"mode": "ANY", "allowedFunctionNames": [wire_name(choice)]}
    effort, thinking = settings.get("reasoning_effort"), None
    if effort == "none" or isinstance(effort, int):
        thinking = {"thinkingBudget": 0 if effort == "none" else effort}
    elif effort:
        thinking = {"thinkingLevel": effort.upper()}
    config = {
        "temperature": settings.get("temperature"),
        "maxOutputTokens": settings.get("max_tokens"),
        "thinkingConfig": thinking,
        "responseMimeType": "application/json" if native else None,
        "responseJsonSchema": parse_json(think.output or "") if native else None,
    }
    functions = [declared(spec, "parametersJsonSchema") for spec in think.tools]
    fields = {
        "systemInstruction": system and {"parts": [_say(system, {})]},
        "tools": functions and [{"functionDeclarations": functions}],
        "contents": _turns(history(think.messages), target, early),
        "toolConfig": choice and {"functionCallingConfig": choice},
        "generationConfig": body_of(config, {}),
    }
    return Request(body_of(fields, settings))


def _turns(messages: list[Message], target: Target, early: bool) -> list[Record]:
    turns: list[Record] = []
    named: dict[str | None, Record] = {}  # each call's name, and its id if Gemini gave one
    insists = re.search(r"gemini-[3-9]", target.name)

    def use(call: Call, fields: Record) -> Record:
        name = named[call.id] = {"name": wire_name(call.name)}
        if "id" in fields:
            name["id"] = fields.pop("id")
        if call is message.calls[0] and (own is None or insists):
            fields.setdefault(_SIGNATURE, _UNSIGNED)
        return {"functionCall": {**name, "args": call.args_or({})}, **fields}

    for message in messages:
        images = [_image(image) for image in message.images] if message.images else []
        if message.role == "assistant":
            own = target.own(message)
            turns.append({"role": "model", "parts": [*woven(own, message, _say, use)]})
        elif message.role == "user":
            said = [_say(message.content, {})] if message.content else []
            add_turn(turns, "user", "parts", said + images)
        else:
            outcome = {"error" if message.error else "output": _encodable(message.content)}
            result = {**named[message.call_id], "response": outcome}
            if images and not early:
                result["parts"], images = images, []
            add_turn(turns, "user", "parts", [{"functionResponse": result}, *images])
            if early:  # the results stay together, before their images
                turns[-1]["parts"].sort(key=lambda part: "functionResponse" not in part)
    return turns


def _encodable(text: str) -> str:
    """The SDK would escape a lone surrogate, which is no character to the API."""
    return text.encode("utf-8", "replace").decode()


def _say(text: str, fields: Record) -> Record:
    return {"text": _encodable(text), **fields}


def _image(image: Image) -> Record:
    if not image.url:
        return {"inlineData": {"mimeType": image.media_type, "data": image.data}}
    kind = image.media_type or guess_type(image.url.partition("?")[0])[0] or "image/jpeg"
    return {"fileData": {"mimeType": kind, "fileUri": image.url}}


def _candidate(reply: Record) -> Record:
    return next((c for c in reply.get("candidates") or () if not c.get("index")), {})


def _parts(reply: Record) -> list[Record]:
    return (_candidate(reply).get("content") or {}).get("parts") or []


def _blocked(reply: Record) -> Any:
    return (reply.get("promptFeedback") or {}).get("blockReason")


def read(reply: Record) -> Reading:
    if not reply.keys() & {"candidates", "promptFeedback", "usageMetadata"}:
        raise KeyError("candidates")
    usage = reply.get("usageMetadata") or {}
    names = ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
    prompt, tools, cached, written, thought = (usage.get(f"{n}TokenCount") or 0 for n in names)
    counted = Usage(prompt + tools, written + thought, cached, thought)
    reading = Reading(reply.get("modelVersion"), counted)
    for part in _mended(_parts(reply)):
        fields = {_SIGNATURE: part[_SIGNATURE]} if part.get(_SIGNATURE) else {}
        if "functionCall" in part:
            call = part["functionCall"]
            fields |= {"id": call["id"]} if call.get("id") else {}
            reading.call(call.get("name"), call.get("args"), call.get("id"), fields)
        elif "text" not in part or part.get("thought"):
            reading.layout += [part] if part else []
        elif part["text"] or fields:
            reading.say(part["text"], fields)
    reason = _blocked(reply) or _candidate(reply).get("finishReason") or "STOP"
    if reason != "STOP":
        reading.fault = _FAULTS.get(reason) or replies.stopped(reason)
    return reading


def _mended(parts: list[Record]) -> list[Record]:
    """Text that a stream split, whole again. Two signatures never share a part."""
    whole = []
    for (is_text, _), run in groupby(parts, lambda part: ("text" in part, part.get("thought"))):
        pieces = list(run)
        if is_text and sum(_SIGNATURE in piece for piece in pieces) < 2:
            fields = {key: value for piece in pieces for key, value in piece.items()}
            pieces = [fields | {"text": "".join(piece["text"] for piece in pieces)}]
        whole += pieces
    return whole


def said(event: Record) -> str:
    return "".join(part.get("text", "") for part in _parts(event) if not part.get("thought"))


def assemble(events: list[Record]) -> Record:
    reply = {key: value for event in events for key, value in event.items()}
    reasons = [reason for event in events if (reason := _candidate(event).get("finishReason"))]
    if not (reasons or _blocked(reply)):
        raise replies.broken_off()
    counts = {k: v for event in events for k, v in (event.get("usageMetadata") or {}).items()}
    content = {"parts": [part for event in events for part in _parts(event)]}
    candidate = {"content": content, "finishReason": reasons[-1] if reasons else None}
    return reply | {"candidates": [candidate], "usageMetadata": counts}
