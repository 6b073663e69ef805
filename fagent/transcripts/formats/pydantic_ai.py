"""pydantic-ai's messages, from `all_messages_json`: see `pydantic_ai.messages`."""

from collections.abc import Iterable, Iterator

from fagent.transcripts.entries import Entry, Format, Note, Run, Setup, Summary
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    dig,
    elapsed,
    first,
    inner,
    moment,
    objects_in,
    only,
    records,
    text,
    without,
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
    unknown_part,
    usage_of,
)

_URL_KINDS = ("image-url", "audio-url", "video-url", "document-url")
_CONTENT_KINDS = ("binary", "text-content", "structured-content", "uploaded-file", *_URL_KINDS)
_FAILURES = ("failed", "denied", "interrupted", "retried")


def recognises(run: Record) -> bool:
    """Whether its messages are requests and responses with parts."""
    return any(
        message.get("kind") in ("request", "response") and "parts" in message
        for message in objects_in(run.get("messages"))
    )


def runs(run: Record, neighbours: Neighbours) -> Iterator[Run]:
    """A list of messages is one run."""
    entries = each_message(run["messages"], _Conversation().entries)
    ids = only(objects_in(run["messages"])[0], "run_id", "conversation_id", "metadata", "timestamp")
    yield Run(entries, ids | without(run, "messages"))


class _Conversation:
    """The prompt is the system parts so far, followed by the latest request's instructions."""

    def __init__(self) -> None:
        self.system_parts: dict[str, None] = {}
        self.instructions = ""
        self.replied_at: float | None = None

    def entries(self, message: Record) -> Iterator[Entry]:
        parts = records(message, "parts")
        if message.get("kind") == "response":
            self.replied_at = moment(message.get("timestamp"))
            yield from _response(message, parts)
            return
        for part in parts:
            if part.get("part_kind") == "system-prompt":
                self.system_parts[text(part, "content")] = None
        self.instructions = text(message, "instructions", self.instructions)
        yield Setup(system="\n\n".join(filter(None, [*self.system_parts, self.instructions])))
        for part in parts:
            if part.get("part_kind") != "system-prompt":
                yield self._request_part(part)

    def _request_part(self, part: Record) -> Entry:
        kind = text(part, "part_kind", "")
        content = part.get("content")
        if kind == "user-prompt":
            return said("user", map(_item, content if isinstance(content, list) else [content]))
        pieces = _content(content)
        if kind == "tool-return" or (kind == "retry-prompt" and "tool_name" in part):
            return said(
                "tool",
                pieces,
                call_id=as_text(part.get("tool_call_id")),
                name=text(part, "tool_name", ""),
                error=kind == "retry-prompt" or part.get("outcome") in _FAILURES,
                seconds=elapsed(self.replied_at, moment(part.get("timestamp"))),
            )
        if kind in ("retry-prompt", "retry-feedback"):
            return said("notice", pieces)
        return Note(f"a part of the kind {kind!r}", without(part, "part_kind"))


def _content(content: Untrusted) -> list[Piece]:
    """Text and files, or whatever a tool returned."""
    items = content if isinstance(content, list) else [content]
    has_file = any(dig(item, "kind") in _CONTENT_KINDS for item in items)
    return [_item(item) for item in items] if has_file else [as_text(content)]


def _item(item: Untrusted) -> Piece:
    kind = dig(item, "kind")
    if kind == "binary":
        return attachment(item.get("media_type"), item.get("data"))
    if kind in _URL_KINDS:
        media_type = item.get("media_type") or kind.removesuffix("-url").replace("document", "")
        return attachment(media_type, url=item.get("url"))
    if kind in ("text-content", "structured-content"):
        return as_text(item.get("content"))
    if kind == "cache-point":  # a setting of the request
        return ""
    return unknown_part(item, "kind") if kind == "uploaded-file" else as_text(item)


def _response(message: Record, parts: list[Record]) -> Iterator[Entry]:
    pieces: list[Piece] = []
    for part in parts:
        if part.get("part_kind") == "compaction":
            yield Summary(text(part, "content", "") or placeholder("an encrypted summary"))
        else:
            pieces += _response_part(part)
    counts = inner(message, "usage")
    usage = usage_of(
        first(counts, "input_tokens", "request_tokens"),
        first(counts, "output_tokens", "response_tokens"),
        counts.get("cache_read_tokens"),
        counts.get("output_reasoning_tokens") or dig(counts, "details", "reasoning_tokens"),
        counts.get("cost"),
    )
    seconds = elapsed(moment(message.get("request_timestamp")), moment(message.get("timestamp")))
    yield said(
        "assistant", pieces, usage=usage, model=text(message, "model_name", ""), seconds=seconds
    )


def _response_part(part: Record) -> Iterable[Piece]:
    id = as_text(part.get("tool_call_id"))
    match part.get("part_kind"):
        case "text":
            return [cited(text(part, "content", ""), records(part, "citations"))]
        case "thinking":
            signature = only(part, "id", "signature", "provider_name")
            signed = [Signed("pydantic-ai", signature)] if "signature" in signature else []
            return [Reasoning(text(part, "content", "")), *signed]
        case "tool-call":
            arguments = part.get("args") or None
            if (
                isinstance(arguments, dict) and len(arguments) == 1
            ):  # as the first versions wrote it
                arguments = first(arguments, "args_json", "args_dict") or arguments
            return [call_of(part.get("tool_name"), arguments, id)]
        case "builtin-tool-call":
            return [HostedUse(id, text(part, "tool_name", ""), part.get("args"))]
        case "builtin-tool-return":
            return [HostedResult(id, part.get("content"), part.get("outcome") in _FAILURES)]
        case "file":
            return _content(part.get("content"))
    return [unknown_part(part, "part_kind")]


FORMAT = Format("pydantic-ai", recognises, runs)
