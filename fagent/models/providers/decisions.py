"""From the reading of a reply to a decision."""

from dataclasses import replace

from fagent.core.decisions import Act, Finish, Reject, Reply
from fagent.core.effects import Think
from fagent.core.messages import NO_USAGE, Citation, Opaque
from fagent.core.values import json_text, require_text
from fagent.models.providers.functions import Functions
from fagent.models.providers.history import Layout, is_portable_id
from fagent.models.providers.outputs import unwrapped
from fagent.models.providers.pricing import priced
from fagent.models.providers.replies import (
    BAD_CALL,
    CUT_OFF,
    EMPTY,
    Fault,
    Kept,
    Reading,
    Text,
    ToolCall,
)
from fagent.models.providers.requests import Record, Request, Target


def decision_of(reading: Reading, think: Think, request: Request, target: Target) -> Reply:
    """`Act` or `Finish`, or `Reject` if the reply cannot be used."""
    passages = _passages(reading)
    _set_preambles_aside(passages)
    text, citations = _answer(passages)
    usage = sum((priced(bill, target) for bill in reading.bills), NO_USAGE)
    known: Record = {
        "usage": usage,
        "model": str(reading.model or ""),
        "reasoning": "\n\n".join(filter(None, map(str.strip, reading.reasoning))),
        "hosted": tuple(reading.hosted),
        "citations": tuple(citations),
    }
    if any(part.aside for part in reading.texts):
        known["raw"] = "\n\n".join(map(_text_of, passages))
    if fault := _fault(reading, text, filled_its_limit=usage.output == request.limit):
        return Reject(fault.reason, text, final=fault.final, **known)
    known["opaque"] = _opaque(reading, request, target)
    if reading.calls:
        return Act(list(map(Functions(think, target).received, reading.calls)), text, **known)
    if request.wrapped and (value := unwrapped(text)) != text:
        known["citations"] = tuple(replace(source, start=None, end=None) for source in citations)
        return Finish(value, **known)
    return Finish(text, **known)


def _fault(reading: Reading, text: str, filled_its_limit: bool) -> Fault | None:
    if reading.fault:
        return reading.fault
    if filled_its_limit:
        return CUT_OFF
    if not all(call.name for call in reading.calls):
        return BAD_CALL
    return None if reading.calls or text.strip() else EMPTY


def _passages(reading: Reading) -> list[list[Text]]:
    """The reply's text, divided wherever the provider used a tool or an aside begins or ends."""
    passages: list[list[Text]] = [[]]
    for part in reading.parts:
        if isinstance(part, Kept) and part.hosted:
            passages.append([])
        elif isinstance(part, Text):
            if passages[-1] and passages[-1][-1].aside != part.aside:
                passages.append([])
            passages[-1].append(part)
    return [passage for passage in passages if passage]


def _text_of(passage: list[Text]) -> str:
    return "".join(part.text for part in passage)


def _set_preambles_aside(passages: list[list[Text]]) -> None:
    """Text before a search only announces it, unless it cites a source or no text follows."""
    spoken = [passage for passage in passages if _text_of(passage).strip() and not passage[0].aside]
    for passage in spoken[:-1]:
        if not any(part.citations for part in passage):
            for part in passage:
                part.aside = True


def _answer(passages: list[list[Text]]) -> tuple[str, list[Citation]]:
    """The text that is not set aside, and its citations, counted from its start."""
    text = ""
    citations = []
    for passage in passages:
        if passage[0].aside:
            continue
        if text and _text_of(passage).strip():
            _start_paragraph(passage[0])
        for part in passage:
            citations += [moved(citation, len(text)) for citation in part.citations]
            text += part.text
    return text, citations


def _start_paragraph(part: Text) -> None:
    part.text = f"\n\n{part.text}"
    part.citations = [moved(citation, 2) for citation in part.citations]


def moved(citation: Citation, by: int) -> Citation:
    """The citation, for a text that has grown at its start by this many characters.

    >>> moved(Citation(start=0, end=3), 2).end
    5
    """
    for name in ("url", "title", "quote"):
        require_text("A citation", name, getattr(citation, name))
    if citation.start is None or citation.end is None:
        return citation
    return replace(citation, start=max(citation.start + by, 0), end=max(citation.end + by, 0))


def _opaque(reading: Reading, request: Request, target: Target) -> Opaque | None:
    kept = _layout(reading, request) if reading.own is None else reading.own
    # Even when empty it marks the calls as this provider's, to go back just as they came.
    marks_calls = any(
        target.api == "gemini" or (call.id and not is_portable_id(call.id))
        for call in reading.calls
    )
    return Opaque(target.maker, json_text(kept)) if kept or marks_calls else None


def _layout(reading: Reading, request: Request) -> Layout:
    """As `history` describes it. It is empty if the reply has only plain text and calls."""
    if not any(map(_needs_layout, reading.parts)):
        return []
    layout: Layout = [request.stamp] if request.stamp else []
    last_text = next((part for part in reversed(reading.texts) if not part.aside), None)
    for part in reading.parts:
        if isinstance(part, Kept):
            layout.append(part.record)
        elif isinstance(part, ToolCall):
            layout.append(["call", part.fields])
        elif part.aside:
            if part.text.strip() or part.fields:
                layout.append(["aside", part.fields, part.text])
        else:  # the last text takes all the rest, as a rule or a check may yet change it
            layout.append(["text", part.fields, None if part is last_text else len(part.text)])
    return layout


def _needs_layout(part: Text | ToolCall | Kept) -> bool:
    return isinstance(part, Kept) or bool(part.fields) or (isinstance(part, Text) and part.aside)
