"""Reading a reply from Anthropic's Messages API, whole or as a stream."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.core.messages import Citation, HostedCall, Usage
from fagent.core.values import json_text, parse_json
from fagent.models.providers import replies
from fagent.models.providers.functions import argument_text
from fagent.models.providers.pricing import Bill, reported_dollars
from fagent.models.providers.replies import PARAGRAPH, Fault, Kept, Piece, Reading, Text
from fagent.models.providers.requests import Record

_ENDED = ("end_turn", "tool_use", "stop_sequence")
_PAUSED = ("pause_turn", "compaction")
_FAULTS = {"max_tokens": replies.CUT_OFF, "schema_enforcement_failed": replies.BAD_CALL}
_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")
_GROWING = ("text", "thinking", "signature", "partial_json")


def read(reply: Record) -> Reading:
    """The parts, usage and fault of a reply.

    >>> read({"content": [{"type": "text", "text": "Hi"}]}).texts[0].text
    'Hi'
    """
    blocks = reply["content"] or []
    reading = Reading(reply.get("model"), _bills(reply), hosted=list(_hosted_calls(blocks)))
    for block in blocks:
        if block["type"] == "text":
            reading.parts.append(_text(block))
        elif block["type"] == "tool_use":
            reading.add_call(block.get("name"), block.get("input"), block.get("id"), {})
        else:
            reading.parts.append(Kept(block, hosted=_is_hosted(block)))
            reading.reasoning.append(block.get("thinking") or "")
    reason = reply.get("stop_reason") or "end_turn"
    # A reply with a call of ours cannot go back without that call's result.
    reading.paused = reason in _PAUSED and not reading.calls
    if not reading.paused:
        reading.fault = _fault(reason, reply, reading)
    return reading


def _fault(reason: str, reply: Record, reading: Reading) -> Fault | None:
    if reason == "model_context_window_exceeded":
        return replies.context_full(reason)
    if reason == "refusal":
        details = reply.get("stop_details") or {}
        return replies.refused(
            details.get("explanation") or details.get("category") or "by Anthropic"
        )
    if reason not in _ENDED:
        return _FAULTS.get(reason) or replies.stopped(reason)
    if reason == "tool_use" and not reading.calls:
        return replies.BAD_CALL
    return None


def _text(block: Record) -> Text:
    sources = block.get("citations") or ()
    citations = [
        Citation(
            url=source.get("url") or source.get("source") or "",
            title=source.get("title") or source.get("document_title") or "",
            quote=source.get("cited_text") or "",
            start=0,
            end=len(block["text"]),
        )
        for source in sources
    ]
    # The others point to a document by its place, which a shortened history would change.
    from_the_web = [source for source in sources if "encrypted_index" in source]
    return Text(block["text"], {"citations": from_the_web} if from_the_web else {}, citations)


def _is_hosted(block: Record) -> bool:
    return bool(block["type"] in _HOSTED_CALLS or block["type"].endswith("_tool_result"))


def _hosted_calls(blocks: list[Record]) -> Iterator[HostedCall]:
    """Each call with its result. Across a pause, the two come in different replies."""
    results = {block["tool_use_id"]: block for block in blocks if "tool_use_id" in block}
    for block in blocks:
        if block["type"] in _HOSTED_CALLS:
            result = results.pop(block.get("id"), {})
            yield _hosted_call(str(block.get("name")), block.get("input"), result)
        elif block.get("tool_use_id") in results:
            yield _hosted_call(block["type"].removesuffix("_tool_result"), None, block)


def _hosted_call(name: str, arguments: object, result: Record) -> HostedCall:
    content = _readable(result.get("content", ""))
    has_error_code = isinstance(content, dict) and "error_code" in content
    return HostedCall(
        name=name,
        arguments=argument_text(arguments),
        result=content if isinstance(content, str) else json_text(content),
        error=has_error_code or bool(result.get("is_error")),
    )


def _readable(value: Any) -> Any:
    """A result less what only Anthropic can read, and less files. The layout keeps those."""
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    unreadable = "data" if value.get("type") == "base64" else "encrypted_"
    return {key: _readable(inner) for key, inner in value.items() if not key.startswith(unreadable)}


def _bills(reply: Record) -> list[Bill]:
    usage = reply.get("usage") or {}
    context = {"speed": usage.get("speed")}
    bills = [_bill(usage, reply.get("model"), context)]
    for iteration in usage.get("iterations") or ():  # the totals leave these two kinds out
        if iteration.get("type") == "compaction":
            bills.append(_bill(iteration, reply.get("model"), context))
        elif iteration.get("type") == "advisor_message":
            bills.append(_bill(iteration, iteration.get("model"), {}))
    return bills


def _bill(usage: Record, model: str | None, context: Record) -> Bill:
    cached = usage.get("cache_read_input_tokens") or 0
    stored = usage.get("cache_creation_input_tokens") or 0
    return Bill(
        Usage(
            input=(usage.get("input_tokens") or 0) + cached + stored,
            output=usage.get("output_tokens") or 0,
            cached=cached,
            reasoning=(usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
        ),
        model=model,
        counts={
            "cache_write_tokens": stored,
            "cache_write_1h_tokens": (usage.get("cache_creation") or {}).get(
                "ephemeral_1h_input_tokens"
            ),
            "web_searches": (usage.get("server_tool_use") or {}).get("web_search_requests"),
        },
        context=context,
        reported=reported_dollars(usage),
    )


class Assembler:
    """Keeps the events of one stream."""

    def __init__(self) -> None:
        self._reply: Record = {}
        self._blocks: dict[int, Record] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}  # by block and field
        self._call_places: dict[int, int] = {}  # by block

    def add(self, event: Record) -> Iterator[Piece]:
        match event.get("type"):
            case "content_block_delta":
                yield from self._add_delta(event["index"], event["delta"])
            case "content_block_start":
                yield from self._add_block(event["index"], dict(event["content_block"]))
            case "message_start":
                self._reply = event["message"]
            case "message_delta":
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                usage = (self._reply.get("usage") or {}) | counts
                self._reply = self._reply | event["delta"] | {"usage": usage}

    def _add_block(self, index: int, block: Record) -> Iterator[Piece]:
        self._blocks[index] = block
        if block["type"] == "text":
            yield block.get("text") or ""
        elif block["type"] == "thinking":
            yield ReasoningDelta(block.get("thinking") or "")
        elif block["type"] == "tool_use":
            self._call_places[index] = len(self._call_places)
        elif _is_hosted(block):
            yield PARAGRAPH

    def _add_delta(self, index: int, delta: Record) -> Iterator[Piece]:
        block = self._blocks[index]
        for key, value in delta.items():
            if key in _GROWING:
                self._pieces.setdefault((index, key), []).append(value)
            elif key == "citation":
                block["citations"] = [*(block.get("citations") or ()), value]
            elif key != "type":  # it comes whole, as a compaction's content does
                block[key] = value
        if "text" in delta:
            yield delta["text"]
        elif "thinking" in delta:
            yield ReasoningDelta(delta["thinking"])
        elif "partial_json" in delta and index in self._call_places:
            name = block.get("name") or ""
            yield ArgumentsDelta(self._call_places[index], name, delta["partial_json"])

    def reply(self) -> Record:
        if not self._reply.get("stop_reason"):
            raise replies.broken_off()
        for (index, key), pieces in self._pieces.items():
            block = self._blocks[index]
            text = "".join(pieces)
            if key != "partial_json":
                block[key] = (block.get(key) or "") + text
            elif text:
                block["input"] = text  # stays text if it is unreadable
                with suppress(ValueError):
                    block["input"] = parse_json(argument_text(text))
        return self._reply | {"content": list(self._blocks.values())}
