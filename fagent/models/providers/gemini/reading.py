"""Reading a reply from Google's generateContent, whole or as a stream."""

import re
from collections.abc import Iterator
from itertools import groupby

from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.core.messages import Citation, HostedCall, Usage
from fagent.core.values import json_text
from fagent.models.providers import replies
from fagent.models.providers.functions import argument_text
from fagent.models.providers.pricing import Bill
from fagent.models.providers.replies import PARAGRAPH, Fault, Kept, Piece, Reading, Text
from fagent.models.providers.requests import Record

SIGNATURE = "thoughtSignature"
_FAULTS = {
    "MAX_TOKENS": replies.CUT_OFF,
    "CONTINUATION": replies.CUT_OFF,  # with no token to continue by
    "MALFORMED_FUNCTION_CALL": replies.BAD_CALL,
}
_REFUSED = r"SAFETY|PROHIBITED_CONTENT|BLOCKLIST|SPII|MODEL_ARMOR|ESCALATION|PUP_LIMITED"
_HOSTED = {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}
_OUR_NAMES = {"GOOGLE_SEARCH_WEB": "web_search", "URL_CONTEXT": "web_fetch"}


def candidate_of(reply: Record) -> Record:
    """The first of a reply's candidates, which is the only one that we read.

    >>> candidate_of({"candidates": [{"index": 1}]})
    {}
    """
    return next((found for found in reply.get("candidates") or () if not found.get("index")), {})


def _parts_of(reply: Record) -> list[Record]:
    return (candidate_of(reply).get("content") or {}).get("parts") or []


def _block_reason(reply: Record) -> object:
    return (reply.get("promptFeedback") or {}).get("blockReason")


def read(reply: Record) -> Reading:
    """The parts, usage and fault of a reply.

    >>> read({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}).texts[0].text
    'Hi'
    """
    if not reply.keys() & {"candidates", "promptFeedback", "usageMetadata"}:
        raise KeyError("candidates")
    candidate = candidate_of(reply)
    grounding = candidate.get("groundingMetadata") or {}
    reading = Reading(reply.get("modelVersion"), [_bill(reply, grounding)])
    parts = _with_text_joined(_parts_of(reply))
    for part in parts:
        _add_part(reading, part)
    reading.hosted = _hosted_calls(parts, candidate)
    _add_citations(reading.texts, grounding)
    reason = candidate.get("finishReason") or "STOP"
    reading.paused = reason == "CONTINUATION" and bool(candidate.get("continuationToken"))
    if not reading.paused:
        reading.fault = _fault(reason, _block_reason(reply))
    return reading


def _add_part(reading: Reading, part: Record) -> None:
    fields = {}
    if part.get(SIGNATURE):
        # The SDK gives a streamed signature in the URL-safe alphabet. The API takes either.
        fields[SIGNATURE] = part[SIGNATURE].replace("-", "+").replace("_", "/")
    if "functionCall" in part:
        call = part["functionCall"]
        if call.get("id"):
            fields["id"] = call["id"]
        reading.add_call(call.get("name"), call.get("args"), call.get("id"), fields)
    elif "text" in part and not part.get("thought"):
        if part["text"] or fields:
            reading.parts.append(Text(part["text"], fields))
    elif part:
        reading.parts.append(Kept(part | fields, hosted=bool(part.keys() & _HOSTED)))
        reading.reasoning.append(part.get("text", ""))


def _with_text_joined(parts: list[Record]) -> list[Record]:
    """Text that a stream split, whole again. Two signatures never share a part."""
    whole = []
    for (is_text, _), run in groupby(
        parts, lambda part: ("text" in part, bool(part.get("thought")))
    ):
        pieces = list(run)
        if is_text and sum(SIGNATURE in piece for piece in pieces) < 2:
            fields = {key: value for piece in pieces for key, value in piece.items()}
            pieces = [fields | {"text": "".join(piece["text"] for piece in pieces)}]
        whole += pieces
    return whole


def _fault(reason: str, blocked: object) -> Fault | None:
    if blocked or re.search(_REFUSED, reason):
        return replies.refused(blocked or reason)
    return None if reason == "STOP" else _FAULTS.get(reason) or replies.stopped(reason)


def _hosted_calls(parts: list[Record], candidate: Record) -> list[HostedCall]:
    """Searches and fetches are told beside the parts, and only at times among them."""
    calls = []
    grounding = candidate.get("groundingMetadata") or {}
    if queries := grounding.get("webSearchQueries"):
        sources = [_source(chunk) for chunk in grounding.get("groundingChunks") or ()]
        found = [{"url": source.get("uri"), "title": source.get("title")} for source in sources]
        calls.append(HostedCall("web_search", json_text({"queries": queries}), json_text(found)))
    for page in (candidate.get("urlContextMetadata") or {}).get("urlMetadata") or ():
        status = str(page.get("urlRetrievalStatus"))
        url = json_text({"url": page.get("retrievedUrl")})
        calls.append(HostedCall("web_fetch", url, status, error="SUCCESS" not in status))
    told = {call.name for call in calls}
    return calls + [call for call in _hosted_among(parts) if call.name not in told]


def _hosted_among(parts: list[Record]) -> Iterator[HostedCall]:
    outcomes = (part["codeExecutionResult"] for part in parts if "codeExecutionResult" in part)
    responses = (part["toolResponse"] for part in parts if "toolResponse" in part)
    for part in parts:
        if "executableCode" in part:
            outcome: Record = next(outcomes, {})
            code = json_text({"code": part["executableCode"].get("code")})
            failed = outcome.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
            yield HostedCall("code_execution", code, str(outcome.get("output") or ""), failed)
        elif "toolCall" in part:
            kind = str(part["toolCall"].get("toolType"))
            answer: Record = next(responses, {})
            response = json_text(answer.get("response") or {})
            arguments = argument_text(part["toolCall"].get("args"))
            yield HostedCall(_OUR_NAMES.get(kind, kind.lower()), arguments, response)


def _source(chunk: Record) -> Record:
    return chunk.get("web") or chunk.get("retrievedContext") or chunk.get("maps") or {}


def _add_citations(texts: list[Text], grounding: Record) -> None:
    sources = [_source(chunk) for chunk in grounding.get("groundingChunks") or ()]
    for support in grounding.get("groundingSupports") or () if texts else ():
        part, start, end = _place(support.get("segment") or {}, texts)
        for index in support.get("groundingChunkIndices") or ():
            if 0 <= index < len(sources):
                url = sources[index].get("uri") or ""
                title = sources[index].get("title") or ""
                part.citations.append(Citation(url, title, start=start, end=end))


def _place(segment: Record, texts: list[Text]) -> tuple[Text, int | None, int | None]:
    """The part that a segment is in, and its place there in characters. Gemini counts in bytes."""
    words = segment.get("text")
    for part in reversed(texts):
        encoded = part.text.encode("utf-8", "replace")
        start = len(encoded[: segment.get("startIndex", 0)].decode(errors="ignore"))
        if not words:
            return part, start, len(encoded[: segment.get("endIndex")].decode(errors="ignore"))
        if not part.text.startswith(words, start):
            start = part.text.find(words)
        if start >= 0:
            return part, start, start + len(words)
    return texts[-1], None, None


def _bill(reply: Record, grounding: Record) -> Bill:
    usage = reply.get("usageMetadata") or {}
    thoughts = usage.get("thoughtsTokenCount") or 0
    searches = len(set(filter(None, grounding.get("webSearchQueries") or ())))
    if re.search(
        r"gemini-[12]\b", str(reply.get("modelVersion"))
    ):  # these bill the whole prompt once
        searches = min(searches, 1)
    return Bill(
        Usage(
            input=(usage.get("promptTokenCount") or 0)
            + (usage.get("toolUsePromptTokenCount") or 0),
            output=(usage.get("candidatesTokenCount") or 0) + thoughts,
            cached=usage.get("cachedContentTokenCount") or 0,
            reasoning=thoughts,
        ),
        model=reply.get("modelVersion"),
        counts={
            "web_searches": searches,
            "input_audio_tokens": _tokens_of("AUDIO", usage.get("promptTokensDetails")),
            "cache_audio_read_tokens": _tokens_of("AUDIO", usage.get("cacheTokensDetails")),
            "output_image_tokens": _tokens_of("IMAGE", usage.get("candidatesTokensDetails")),
        },
        context={"service_tier": usage.get("serviceTier")},
    )


def _tokens_of(modality: str, details: list[Record] | None) -> int:
    return sum(d.get("tokenCount", 0) for d in details or () if d.get("modality") == modality)


class Assembler:
    """Keeps the events of one stream. Each event has the form of a whole reply."""

    def __init__(self) -> None:
        self._reply: Record = {}
        self._usage: Record = {}
        self._candidate: Record = {}
        self._grounding: Record = {}
        self._parts: list[Record] = []
        self._calls = 0

    def add(self, event: Record) -> Iterator[Piece]:
        candidate = candidate_of(event)
        self._reply |= event
        self._usage |= event.get("usageMetadata") or {}
        self._candidate |= {key: value for key, value in candidate.items() if value}
        for key, found in (candidate.get("groundingMetadata") or {}).items():
            if isinstance(found, list):  # an event lists the sources and supports that are new
                known = self._grounding.setdefault(key, [])
                known += found if found[: len(known)] != known else found[len(known) :]
        for part in _parts_of(event):
            self._parts.append(part)
            yield self._piece(part)

    def _piece(self, part: Record) -> Piece:
        if "functionCall" in part:
            call = part["functionCall"]
            self._calls += 1
            return ArgumentsDelta(
                self._calls - 1, call.get("name") or "", argument_text(call.get("args"))
            )
        if part.keys() & _HOSTED:
            return PARAGRAPH
        text = part.get("text", "")
        return ReasoningDelta(text) if part.get("thought") else text

    def reply(self) -> Record:
        if not (self._candidate.get("finishReason") or _block_reason(self._reply)):
            raise replies.broken_off()
        whole = {"content": {"parts": self._parts}, "groundingMetadata": self._grounding}
        return self._reply | {"candidates": [self._candidate | whole], "usageMetadata": self._usage}
