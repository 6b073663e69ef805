"""OpenTelemetry's spans: as OTLP, as the console exporter prints them, or from Jaeger or Phoenix.

This file opens the containers. What a span's attributes mean is in `otel_genai` and
`openinference`, and one trace may have spans of both.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from fagent.core.errors import FormatError
from fagent.transcripts.activities import Activity, ModelCall, Span
from fagent.transcripts.entries import Line, Note, Run, Said, StreamFormat
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    decoded,
    dig,
    elapsed,
    first,
    inner,
    moment,
    number,
    objects_in,
    only,
    record,
)
from fagent.transcripts.formats import openinference, otel_genai
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.nesting import Node
from fagent.transcripts.salvage import salvaged
from fagent.transcripts.stitching import conversation

# The keys under which a container holds spans, or smaller containers.
_LEVELS = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
    "data",
)
_SPAN_IDS = ("spanId", "span_id", "spanID", "context.span_id")
_META_KEYS = (
    "gen_ai.conversation.id",
    "gen_ai.agent.id",
    "gen_ai.agent.name",
    "session.id",
    "user.id",
)


def _is_span(value: Record) -> bool:
    has_id = first(value, *_SPAN_IDS) is not None or dig(value, "context", "span_id") is not None
    return has_id and "role" not in value and ("name" in value or "operationName" in value)


def recognises(value: Record) -> bool:
    """Whether it is a span, or holds some."""
    held = (item for key in _LEVELS for item in objects_in(value.get(key)))
    return _is_span(value) or "resourceSpans" in value or any(map(recognises, held))


def runs(lines: Iterable[Line], neighbours: Neighbours) -> Iterator[Run]:
    """The spans with one trace id are one run. Traces in which no agent took part are none."""
    traces: dict[str, dict[str, Node]] = {}
    metas: dict[str, Record] = {}
    known: dict[Said, Said] = {}
    notes: dict[str, list[Note]] = {}
    trace_id = ""  # of the latest span, whose run gets the note for one that cannot be read
    for place, value in lines:
        for span in _spans(place, value):
            if isinstance(span, Note):
                notes.setdefault(trace_id, []).append(span)
                continue
            trace_id = span.trace_id
            activity = None
            read = partial(_activity, span)
            for item in salvaged(place, f"the span {span.name[:60]!r}", span.attributes, read):
                if isinstance(item, Note) and item.fault:
                    notes.setdefault(trace_id, []).append(item)
                else:
                    activity = _shared(item, known)
            agent = as_text(span.attributes.get("gen_ai.agent.name"))
            node = Node(span.id, span.parent, span.start, activity, agent=agent)
            traces.setdefault(trace_id, {})[span.id] = node  # an exporter may send twice
            meta = {"trace_id": trace_id} | only(span.attributes, *_META_KEYS)
            metas[trace_id] = meta | metas.get(trace_id, {})
    return _runs_of(traces, metas, notes)


def _runs_of(
    traces: dict[str, dict[str, Node]], metas: dict[str, Record], notes: dict[str, list[Note]]
) -> Iterator[Run]:
    found = 0
    for id in sorted(traces, key=lambda id: min(node.start for node in traces[id].values())):
        entries = conversation(list(traces.pop(id).values()))
        if id in notes or any(isinstance(entry, Said) for entry in entries):
            found += 1
            yield Run([*notes.pop("", []), *entries, *notes.pop(id, [])], metas[id])
    if not found and notes:
        raise FormatError(notes[""][0].fault)
    if not found:
        raise FormatError(
            "it has spans, but none of a model or a tool by the conventions of OpenTelemetry "
            "GenAI or OpenInference"
        )


def _activity(span: Span, attributes: Record) -> Iterator[Activity]:
    """What the span did, given these attributes, if it is anything that an agent does."""
    span = span._replace(attributes=attributes)
    if activity := openinference.activity_of(span) or otel_genai.activity_of(span):
        yield activity


def _shared(activity: Activity, known: dict[Said, Said]) -> Activity:
    """Each request repeats the history. One copy of each message keeps the memory small."""
    if not isinstance(activity, ModelCall):
        return activity
    return activity._replace(inputs=tuple(known.setdefault(m, m) for m in activity.inputs))


def _spans(place: str, value: Untrusted) -> Iterator[Span | Note]:
    if not isinstance(value, dict) or _is_span(value):
        yield from salvaged(place, "a span", value, lambda span: [_span(span)])
        return
    for held in only(value, *_LEVELS).values():
        for item in held if isinstance(held, list) else [held]:
            yield from _spans(place, item)


def _span(span: Record) -> Span:
    attributes = _attributes(first(span, "attributes", "tags"))
    # Phoenix's tables have a column for each attribute, and one for the kind.
    attributes |= {k.partition(".")[2]: v for k, v in span.items() if k.startswith("attributes.")}
    if isinstance(span.get("span_kind"), str):
        attributes.setdefault(openinference.KIND, span["span_kind"])
    events = [
        (as_text(event.get("name")), _attributes(event.get("attributes")))
        for event in objects_in(span.get("events"))
    ]
    ids = span | inner(span, "context")
    start = _time(
        first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
    )
    end = _time(first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    microseconds = number(span.get("duration")) or 0.0
    return Span(
        trace_id=as_text(first(ids, "traceId", "trace_id", "traceID", "context.trace_id")),
        id=as_text(first(ids, *_SPAN_IDS)),
        parent=_parent(span),
        name=as_text(first(span, "name", "operationName")),
        start=start or 0.0,
        seconds=elapsed(start, end) or microseconds / 1e6,
        failure=_failure(span, attributes, events),
        attributes=attributes,
        events=events,
    )


def _parent(span: Record) -> str:
    references = [reference.get("spanID") for reference in objects_in(span.get("references"))]
    parent = first(span, "parentSpanId", "parent_span_id", "parent_id")
    return as_text(parent or dig(span, "parent", "span_id") or next(iter(references), None))


def _time(value: Untrusted) -> float | None:
    """Seconds since 1970, from ISO 8601 or from a number in any unit down to nanoseconds."""
    seconds = number(value)
    if seconds is None:
        return moment(value)
    while seconds > 1e11:
        seconds /= 1000
    return seconds


def _failure(span: Record, attributes: Record, events: list[tuple[str, Record]]) -> str | None:
    status = span.get("status")
    about = status if isinstance(status, dict) else {"code": status}
    code = first(about, "code", "status_code") or first(
        span | attributes, "status_code", "otel.status_code"
    )
    if code != 2 and not as_text(code).upper().endswith("ERROR") and "error.type" not in attributes:
        return None
    raised = (event.get("exception.message") for name, event in events if name == "exception")
    cause = (
        first(about, "message", "description") or span.get("status_message") or next(raised, None)
    )
    return as_text(cause or attributes.get("error.type")) or "The span ended with an error."


def _attributes(attributes: Untrusted) -> Record:
    """Attributes from an object, or from a list of keys and values."""
    attributes = decoded(attributes)
    if isinstance(attributes, list):
        attributes = {as_text(p.get("key")): _value(p.get("value")) for p in objects_in(attributes)}
    return record(attributes or {}, "a span's attributes")


def _value(typed: Untrusted) -> Untrusted:
    """OTLP wraps each value in an object whose only key names its type."""
    if not isinstance(typed, dict):
        return typed
    for kind, value in typed.items():
        if kind in ("arrayValue", "array_value"):
            return [_value(item) for item in objects_in(dig(value, "values"))]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(dig(value, "values"))
        if value is not None:
            return decoded(value) if kind in ("intValue", "int_value") else value
    return None


FORMAT = StreamFormat("OpenTelemetry GenAI and OpenInference spans", recognises, runs)
