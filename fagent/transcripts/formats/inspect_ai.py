"""Inspect's logs, as JSON or as an `.eval` archive: inspect.aisi.org.uk/eval-logs.html."""

import re
from collections.abc import Iterable, Iterator

from fagent.transcripts.archives import Archive
from fagent.transcripts.entries import (
    Entry,
    Format,
    Note,
    Run,
    Said,
    Setup,
    Stop,
    SubAgent,
    Summary,
)
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    count,
    dig,
    first,
    inner,
    located,
    number,
    objects_in,
    only,
    parts,
    record,
    records,
    sequence,
    text,
)
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import (
    HostedResult,
    HostedUse,
    Piece,
    Reasoning,
    Signed,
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
from fagent.transcripts.salvage import salvaged_runs

_SAMPLE = re.compile(r"samples/[^/]+\.json|(samples/[^/]+)/sample\.json")
_SAMPLE_KEYS = ("id", "epoch", "uuid", "target", "choices", "scores", "metadata", "limit")
_TIME_KEYS = ("started_at", "total_time", "working_time", "model_usage")
_EVAL_KEYS = ("eval_id", "run_id", "task", "task_id", "task_version", "model", "tags")


def recognises(log: Record) -> bool:
    """Whether it is a log, or one sample of an archive that was unpacked."""
    is_sample = {"epoch", "input", "target", "messages", "output"} <= log.keys()
    return is_sample or (dig(log, "eval", "task") is not None and "messages" not in log)


def runs(log: Record, neighbours: Neighbours) -> Iterator[Run]:
    """Each epoch of each sample is a run."""
    samples = log.get("samples", ()) if "eval" in log else [log]
    for at, sample in enumerate(sequence(samples, "'samples'")):
        yield from _salvaged(f"samples[{at}]", sample, inner(log, "eval"), neighbours)


def _salvaged(place: str, sample: Untrusted, about: Record, neighbours: Neighbours) -> list[Run]:
    return salvaged_runs(place, "a sample", sample, lambda found: [_run(found, about, neighbours)])


def is_log(archive: Archive) -> bool:
    """Whether the archive has Inspect's members."""
    return "header.json" in archive.names or any(map(_SAMPLE.fullmatch, archive.names))


def runs_in_archive(archive: Archive, neighbours: Neighbours) -> Iterator[Run]:
    """The runs of an `.eval` file, in Inspect's own order: by epoch, and then by id."""
    headers = [name for name in ("header.json", "_journal/start.json") if name in archive.names]
    about = inner(record(archive.value(headers[0]), headers[0]), "eval") if headers else {}
    chunks: dict[str, list[str]] = {}
    for name in sorted(archive.names, key=_natural):
        folder, _, file = name.rpartition("/")
        if file.removesuffix(".json").isdecimal() or file == "metadata.json":
            chunks.setdefault(folder, []).append(name)
    samples = filter(None, map(_SAMPLE.fullmatch, archive.names))
    for found in sorted(samples, key=lambda found: _order(found[1] or found[0])):
        sample = record(archive.value(found[0]), found[0])
        with located(found[0][:200]):
            if found[1]:
                sample |= _from_chunks(archive, chunks, found[1], sample)
        yield from _salvaged(found[0][:200], sample, about, neighbours)


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _order(name: str) -> tuple[list[str], list[str]]:
    id, _, epoch = name.removesuffix(".json").rpartition("_epoch_")
    return _natural(epoch), _natural(id)


def _from_chunks(
    archive: Archive, chunks: dict[str, list[str]], folder: str, shell: Record
) -> Record:
    """A large sample is a folder, in which each of its lists is cut into numbered members."""

    def whole(kind: str) -> list[Untrusted]:
        names = chunks.get(f"{folder}/{kind}", [])
        return [item for name in names for item in sequence(archive.value(name), name)]

    pool = whole("messages")
    return {
        "messages": _referred(pool, shell.get("message_refs")),
        "events": whole("events"),
        "events_data": {"messages": pool},
        "attachments": {str(index): content for index, content in enumerate(whole("attachments"))},
        "metadata": next(map(archive.value, chunks.get(folder, [])), {}),
    }


def _referred(pool: list[Untrusted], ranges: Untrusted) -> list[Untrusted]:
    """The messages of the pool in these ranges. No conversation holds more than the pool does."""
    messages: list[Untrusted] = []
    for start, stop in sequence(ranges or (), "a list of ranges"):
        if len(messages) <= len(pool):
            messages += pool[start:stop]
    return messages


def _run(sample: Record, about: Record, neighbours: Neighbours) -> Run:
    messages = sample.get("messages") or sample.get("input", [])
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    entries = [Setup(model=as_text(about.get("model")) or None)]
    reader = _Sample(sample, neighbours)
    messages = list(sequence(messages, "'messages'"))
    reader.match_submission(messages)
    conversation = reader.conversation(messages)
    if "error" in sample:
        conversation.append(Stop(as_text(dig(sample, "error", "message"))))
    meta = only(about, *_EVAL_KEYS) | only(sample, *_SAMPLE_KEYS, *_TIME_KEYS)
    return Run([*entries, *conversation], meta)


class _Sample:
    """`messages` has the conversation. `events` adds usage, timings, tools and sub-agents."""

    def __init__(self, sample: Record, neighbours: Neighbours) -> None:
        self.neighbours = neighbours
        self.attachments = inner(sample, "attachments")
        self.pool = objects_in(dig(sample, "events_data", "messages"))
        self.model_events: dict[str, list[Record]] = {}  # by the reply's identity, latest first
        self.tool_events: dict[str, Record] = {}
        self.last_model_event_in: dict[str, Record] = {}  # by the call that it happened inside
        self.compacted_before: set[int] = set()  # the `id` of each model event after a compaction
        self.last_calling_event: Record = {}  # of the main agent
        self.is_summarised = False  # whether a summary has come since the latest reply
        self._index(records(sample, "events"), "")
        for events in self.model_events.values():
            events.reverse()

    def _index(self, events: list[Record], call_id: str) -> None:
        call_of_span: dict[str, str] = {}
        tool_spans: dict[str, str] = {}  # by the tool's name: each begins just before its event
        has_compacted = False
        for event in events:
            id = as_text(event.get("id"))
            kind = event.get("event")
            if kind == "span_begin":
                call_of_span[id] = call_of_span.get(as_text(event.get("parent_id")), call_id)
                if event.get("type") == "tool":
                    tool_spans[as_text(event.get("name"))] = id
            elif kind == "tool":
                self.tool_events[id] = event
                call_of_span[tool_spans.pop(as_text(event.get("function")), "?")] = id
                self._index(records(event, "events"), id)  # older logs nest them
            elif kind == "compaction":
                has_compacted = True
            elif kind == "model":
                inside = call_of_span.get(as_text(event.get("span_id")), call_id)
                self._index_model_event(event, inside, has_compacted)
                has_compacted = False

    def _index_model_event(self, event: Record, call_id: str, has_compacted: bool) -> None:
        for reply in _reply_in(event):
            self.model_events.setdefault(self._identity(reply), []).append(event)
            self.last_model_event_in[call_id] = event
            if reply.get("tool_calls") and not call_id:
                self.last_calling_event = event
        if has_compacted:
            self.compacted_before.add(id(event))

    def match_submission(self, messages: list[Untrusted]) -> None:
        """`react` replaces the reply that calls `submit` with a message of another id."""
        replies = [self._identity(m) for m in objects_in(messages) if m.get("role") == "assistant"]
        for original in _reply_in(self.last_calling_event):
            if replies and self._identity(original) not in replies:
                self.model_events.setdefault(replies[-1], [self.last_calling_event])

    def _identity(self, reply: Record) -> str:
        """Older logs give messages no ids."""
        ids = [call.get("id") for call in objects_in(reply.get("tool_calls"))]
        return as_text(reply.get("id") or ids or self._resolved(reply.get("content")))

    def _resolved(self, value: Untrusted) -> Untrusted:
        if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
            missing = placeholder("an attachment that is not in the log:", value)
            return self.attachments.get(value.partition("://")[2], missing)
        if isinstance(value, dict):
            return {key: self._resolved(item) for key, item in value.items()}
        return [self._resolved(item) for item in value] if isinstance(value, list) else value

    def _input(self, event: Record) -> list[Untrusted]:
        return records(event, "input") or _referred(self.pool, event.get("input_refs"))

    def conversation(self, messages: list[Untrusted]) -> list[Entry]:
        """The entries of one agent's messages. Its tools are set up before the first."""
        own = {self._identity(m) for m in objects_in(messages) if m.get("role") == "assistant"}
        entries = each_message(messages, lambda message: self._entries(message, own))
        return [*[entry for entry in entries if isinstance(entry, Setup)][:1], *entries]

    def _entries(self, stored: Record, own: set[str]) -> Iterator[Entry]:
        message = self._resolved(stored)
        role = text(message, "role")
        pieces = [piece for part in parts(message.get("content")) for piece in self._pieces(part)]
        if role == "assistant":
            events = self.model_events.get(self._identity(stored))
            event = events.pop() if events else {}
            yield from self._before_reply(event)
            reply = _reply(message, pieces, event)
            yield reply
            for call in reply.calls:
                yield from self._sub_agent(call.id, own)
        elif role == "tool":
            yield self._result(message, pieces)
        elif dig(message, "metadata", "summary") is True:
            self.is_summarised = True
            yield Summary(said("system", pieces).content)
        elif role in ("user", "system"):
            yield said(role, pieces)
        else:
            yield unknown_message(role, message)

    def _before_reply(self, event: Record) -> Iterator[Entry]:
        if id(event) in self.compacted_before and not self.is_summarised:
            summaries = [m for m in self._input(event) if dig(m, "metadata", "summary")]
            if summaries:
                content = parts(self._resolved(summaries[-1].get("content")))
                yield Summary(said("system", [p for c in content for p in self._pieces(c)]).content)
            else:
                yield Note("a compaction that trimmed or edited the history")
        self.is_summarised = False
        if event:
            tools = tools_of(self._resolved(event.get("tools")))
            yield Setup(model=as_text(event.get("model")) or None, tools=tools)

    def _sub_agent(self, call_id: str, own: set[str]) -> Iterator[SubAgent]:
        """The last request inside a call has the sub-agent's whole conversation."""
        event = self.last_model_event_in.pop(call_id, None) if call_id else None
        # After a handoff the other agent's messages are in this conversation already.
        if event and self._identity(_reply_in(event)[0]) not in own:
            yield SubAgent(call_id, self.conversation([*self._input(event), *_reply_in(event)]))

    def _result(self, message: Record, pieces: list[Piece]) -> Said:
        call_id = as_text(message.get("tool_call_id"))
        error = message.get("error") or message.get("tool_error")
        cause = as_text(dig(error, "message") or error)
        if error and cause not in pieces:
            pieces = [*pieces, cause]
        seconds = number(dig(self.tool_events, call_id, "working_time")) or 0.0
        name = text(message, "function", "")
        return said("tool", pieces, call_id=call_id, name=name, error=bool(error), seconds=seconds)

    def _pieces(self, part: Record) -> Iterable[Piece]:
        match part.get("type"):
            case "text":
                return [cited(text(part, "text", ""), records(part, "citations"))]
            case "reasoning" if part.get("redacted"):
                return [Reasoning(text(part, "summary", "")), Signed("inspect", part)]
            case "reasoning":
                return [Reasoning(as_text(part.get("reasoning") or part.get("summary")))]
            case "image":
                address = text(part, "image")
                missing = placeholder("an image that is not in the log's folder:", address)
                return [self.neighbours.image(address) or missing]
            case "document" if text(part, "document").startswith(("data:", "http://", "https://")):
                name = part.get("filename")
                return [attachment(part.get("mime_type"), url=part["document"], name=name)]
            case "tool_use":
                id = as_text(part.get("id"))
                result = HostedResult(id, part.get("error") or part.get("result"), "error" in part)
                return [HostedUse(id, text(part, "name", ""), part.get("arguments")), result]
        return [unknown_part(part)]


def _reply_in(event: Record) -> list[Record]:
    """The reply of a model event, in a list that is empty if the call failed."""
    choices = objects_in(dig(event, "output", "choices"))
    return [inner(choice, "message") for choice in choices[:1]]


def _reply(message: Record, pieces: list[Piece], event: Record) -> Said:
    calls = [
        call_of(call.get("function"), call.get("arguments"), call.get("id"))
        for call in records(message, "tool_calls")
    ]
    output = inner(event, "output")
    counts = inner(output, "usage")
    written = count(counts.get("output_tokens"))
    cached = count(counts.get("input_tokens_cache_read"))
    fresh = count(counts.get("input_tokens"))
    # Only the total shows whether this provider's `input_tokens` left out the cached ones.
    with_cache = fresh + cached + count(counts.get("input_tokens_cache_write"))
    read = with_cache if count(counts.get("total_tokens")) >= with_cache + written else fresh
    return said(
        "assistant",
        [*pieces, Reasoning(as_text(message.get("reasoning"))), *calls],
        usage=usage_of(
            read, written, cached, counts.get("reasoning_tokens"), counts.get("total_cost")
        ),
        model=as_text(first(output, "model") or message.get("model")),
        seconds=number(event.get("working_time") or output.get("time")) or 0.0,
    )


FORMAT = Format("Inspect", recognises, runs, long_list=("samples", ("eval", "plan")))
