"""Reading a reply from the Responses API, whole or as a stream."""

from collections.abc import Iterator

from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.core.messages import Citation, HostedCall, Usage
from fagent.core.values import json_text
from fagent.models.providers import replies
from fagent.models.providers.pricing import Bill, reported_dollars
from fagent.models.providers.replies import PARAGRAPH, Fault, Kept, Piece, Reading, Text
from fagent.models.providers.requests import Record

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_OUR_NAMES = {"code_interpreter": "code_execution"}


def read(reply: Record) -> Reading:
    """The parts, usage and fault of a reply.

    >>> read({"output": [{"type": "message", "content": [{"text": "Hi"}]}]}).texts[0].text
    'Hi'
    """
    items = reply["output"] or []
    reading = Reading(reply.get("model"), [_bill(reply, items)], fault=_fault(reply, items))
    has_final_answer = any(item.get("phase") == "final_answer" for item in items)
    # An item's id makes the API look for the reasoning before it, so it goes back only with that.
    goes_back = ["phase"]
    for item in items:
        fields = {key: item[key] for key in goes_back if item.get(key)}
        if item["type"] == "function_call":
            reading.add_call(item.get("name"), item.get("arguments"), item.get("call_id"), fields)
        elif item["type"] == "message":
            aside = has_final_answer and item.get("phase") == "commentary"
            reading.parts.append(_text(item, fields, aside))
        elif item["type"] == "reasoning":
            parts = item.get("content") or item.get("summary") or ()
            reading.reasoning += [part.get("text") or "" for part in parts]
            if item.get("encrypted_content") or item.get("content"):
                kept = {k: v for k, v in item.items() if k != "status" and v is not None}
                reading.parts.append(Kept(kept))
                goes_back = ["id", "phase"]
        else:
            reading.parts.append(Kept(item, hosted=_is_hosted(item)))
    reading.hosted = [_hosted_call(item) for item in items if _is_hosted(item)]
    return reading


def _text(item: Record, fields: Record, aside: bool) -> Text:
    text = Text("", fields, aside=aside)
    for part in item.get("content") or ():
        text.citations += [
            _citation(note, len(text.text)) for note in part.get("annotations") or ()
        ]
        text.text += part.get("text") or part.get("refusal") or ""
    return text


def _citation(annotation: Record, offset: int) -> Citation:
    start = annotation.get("start_index", annotation.get("index"))
    end = annotation.get("end_index", start)
    return Citation(
        url=annotation.get("url") or "",
        title=annotation.get("title") or annotation.get("filename") or "",
        start=None if start is None else offset + start,
        end=None if end is None else offset + end,
    )


def _is_hosted(item: Record) -> bool:
    return bool(item["type"].endswith("_call") and item["type"] != "function_call")


def _hosted_call(item: Record) -> HostedCall:
    name = item.get("name") or item["type"].removesuffix("_call")
    arguments = dict(item.get("action") or {})
    found = arguments.pop("sources", None)
    arguments |= {key: item[key] for key in ("code", "queries") if item.get(key)}
    found = item.get("results") or item.get("outputs") or item.get("output") or found
    result = item.get("error") or found or ""
    return HostedCall(
        name=str(_OUR_NAMES.get(name, name)),
        arguments=str(item.get("arguments") or json_text(arguments)),
        result=result if isinstance(result, str) else json_text(result),
        error=item.get("status") == "failed" or bool(item.get("error")),
    )


def _fault(reply: Record, items: list[Record]) -> Fault | None:
    for item in items:
        for part in item.get("content") or ():
            if part.get("type") == "refusal":
                return replies.refused(part.get("refusal"))
    status = reply.get("status") or "completed"
    if status != "completed":
        reason = (reply.get("incomplete_details") or {}).get("reason") or status
        if "context" in reason:
            return replies.context_full(reason)
        if reason == "content_filter":
            return replies.refused(reason)
        return replies.CUT_OFF if "tokens" in reason else replies.stopped(reason)
    if any(item.get("status") == "incomplete" and not _is_hosted(item) for item in items):
        return replies.CUT_OFF
    return None


def _bill(reply: Record, items: list[Record]) -> Bill:
    usage = reply.get("usage") or {}
    counts = usage | (usage.get("input_tokens_details") or {})
    counts |= usage.get("output_tokens_details") or {}
    searches = ((reply.get("tool_usage") or {}).get("web_search") or {}).get("num_requests")
    if searches is None:
        searches = sum(map(_is_billed_search, items))
    return Bill(
        Usage(
            input=counts.get("input_tokens") or 0,
            output=counts.get("output_tokens") or 0,
            cached=counts.get("cached_tokens") or 0,
            reasoning=counts.get("reasoning_tokens") or 0,
        ),
        model=reply.get("model"),
        counts={
            "cache_write_tokens": counts.get("cache_write_tokens"),
            "web_searches": searches,
            "storage_searches": sum(item["type"] == "file_search_call" for item in items),
        },
        context={"service_tier": reply.get("service_tier")},
        reported=reported_dollars(usage),
    )


def _is_billed_search(item: Record) -> bool:
    """Opening a page, or looking through one, is free."""
    if item["type"] != "web_search_call":
        return False
    return bool((item.get("action") or {}).get("type", "search") == "search")


class Assembler:
    """Keeps the events of one stream."""

    def __init__(self) -> None:
        self._items: list[Record] = []
        self._ending: Record | None = None
        self._calls: dict[object, tuple[int, str]] = {}  # each call's place and name, by its item
        self._has_reasoned = False

    def add(self, event: Record) -> Iterator[Piece]:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            yield event["delta"]
        elif kind in _REASONING_DELTAS:
            self._has_reasoned = True
            yield ReasoningDelta(event["delta"])
        elif kind == "response.reasoning_summary_part.added" and self._has_reasoned:
            yield ReasoningDelta("\n\n")
        elif kind == "response.function_call_arguments.delta":
            if call := self._calls.get(event.get("output_index", event.get("item_id"))):
                yield ArgumentsDelta(*call, event["delta"])
        elif kind in ("response.output_item.added", "response.output_item.done"):
            yield from self._add_item(event)
        elif kind in _ENDS:
            self._ending = {"status": kind.removeprefix("response."), **event["response"]}
        elif kind == "error":
            raise replies.Failed(event)

    def _add_item(self, event: Record) -> Iterator[Piece]:
        item = event["item"]
        if event["type"].endswith("done"):
            self._items.append(item)
            if _is_hosted(item) or item.get("phase") == "commentary":
                yield PARAGRAPH
        elif item["type"] == "function_call":
            key = event.get("output_index", item.get("id"))
            self._calls[key] = (len(self._calls), item.get("name") or "")

    def reply(self) -> Record:
        if self._ending is None:
            raise replies.broken_off()
        listed = self._ending.get("output") or []
        return self._ending | {"output": listed if len(listed) > len(self._items) else self._items}
