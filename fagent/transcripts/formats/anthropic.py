"""The messages of Anthropic's Messages API."""

from collections.abc import Iterable, Iterator

from fagent.core.messages import Usage
from fagent.transcripts.entries import Entry, Format, Note, Run
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    count,
    dig,
    inner,
    located,
    objects_in,
    parts,
    records,
    result_content,
    role_of,
    text,
    without,
)
from fagent.transcripts.formats import openai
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
    unknown_message,
    unknown_part,
    usage_of,
    with_results,
)

PROVIDER = "anthropic"
_OWN_BLOCKS = (
    "tool_use",
    "tool_result",
    "thinking",
    "redacted_thinking",
    "server_tool_use",
    "mcp_tool_use",
)


def has_own_blocks(message: Record) -> bool:
    """Whether a message has a block that OpenAI's format does not."""
    return any(
        block.get("type") in _OWN_BLOCKS or "source" in block or block.get("citations")
        for block in objects_in(message.get("content"))
    )


def recognises(run: Record) -> bool:
    """By the first thing that OpenAI's format or this one has alone. Plain text suits both."""
    if not openai.recognises(run):
        return False
    messages = objects_in(run["messages"])
    for message in messages:
        if message.get("tool_calls") or message.get("function_call"):
            return False
        if message.get("role") in ("tool", "developer"):
            return False
        if has_own_blocks(message) or dig(message, "usage", "input_tokens"):
            return True
        if any(part.get("type") == "image_url" for part in objects_in(message.get("content"))):
            return False
    if any(map(run.get, ("choices", "functions", "system_prompt", "instructions"))):
        return False
    return any("input_schema" in tool for tool in objects_in(run.get("tools"))) or "system" in run


def runs(run: Record, neighbours: Neighbours | None = None) -> Iterator[Run]:
    """The run in a request's body."""
    entries: list[Entry] = [openai.setup_of(run)]
    if run.get("system"):
        with located("system"):
            entries += entries_of({"role": "system", "content": run["system"]})
    entries += each_message(run["messages"], entries_of)
    if dig(run, "response", "role") == "assistant":
        entries += entries_of(inner(run, "response"))
    elif "response" in run:
        entries.append(Note("the response", run["response"]))
    yield Run(entries, without(run, "messages", "system", "tools", "model", "response"))


def entries_of(message: Record) -> list[Entry]:
    """The entries of one message: each result is an entry of its own."""
    role = role_of(message)
    if role not in ("system", "user", "assistant"):
        return [unknown_message(role, message)]
    pieces = [*pieces_of(message.get("content")), *openai.unread_fields(message)]
    *others, last = with_results(role, pieces)
    if last.role == "assistant":
        model = as_text(message.get("model"))
        last = last._replace(usage=usage(message.get("usage")), model=model)
    return [*others, last._replace(labels=openai.labels(message, ()))]


def usage(counts: Untrusted, dollars: Untrusted = None) -> Usage:
    """Anthropic counts cached tokens apart from the input."""
    cached = count(dig(counts, "cache_read_input_tokens"))
    stored = count(dig(counts, "cache_creation_input_tokens"))
    fresh = count(dig(counts, "input_tokens"))
    thought = dig(counts, "output_tokens_details", "thinking_tokens")
    return usage_of(fresh + cached + stored, dig(counts, "output_tokens"), cached, thought, dollars)


def pieces_of(content: Untrusted) -> list[Piece]:
    """The pieces of a message's content."""
    return [piece for block in parts(content) for piece in block_pieces(block)]


def block_pieces(block: Record) -> Iterable[Piece]:
    """The pieces of one block."""
    kind = text(block, "type", "")
    if kind == "text":
        return [cited(text(block, "text", ""), records(block, "citations"))]
    if kind in ("image", "document"):
        return _source(kind, inner(block, "source"), block.get("title"))
    if kind == "tool_use":
        return [call_of(block.get("name"), block.get("input"), block.get("id"))]
    if kind == "tool_result":
        pieces = pieces_of(result_content(block.get("content")))
        call_id = as_text(block.get("tool_use_id"))
        return [said("tool", pieces, call_id=call_id, error=bool(block.get("is_error")))]
    if kind in ("thinking", "redacted_thinking"):
        return [Reasoning(text(block, "thinking", "")), Signed(PROVIDER, block)]
    if kind.endswith("_tool_use"):
        return [HostedUse(as_text(block.get("id")), text(block, "name", kind), block.get("input"))]
    if kind.endswith("_tool_result"):
        failed = block.get("is_error") or as_text(dig(block, "content", "type")).endswith("_error")
        return [HostedResult(as_text(block.get("tool_use_id")), block.get("content"), bool(failed))]
    if kind == "search_result":
        return [as_text(block.get("title")), *pieces_of(block.get("content"))]
    return [unknown_part(block)]


def _source(kind: str, source: Record, title: Untrusted) -> list[Piece]:
    match source.get("type"):
        case "base64":
            return [attachment(source.get("media_type", kind), source.get("data"), name=title)]
        case "url":
            media_type = "image" if kind == "image" else "application/pdf"
            return [attachment(media_type, url=source.get("url"), name=title)]
        case "text":
            return [as_text(title), text(source, "data")]
        case "content":
            return [as_text(title), *pieces_of(source.get("content"))]
    return [placeholder(kind, source)]


FORMAT = Format("Anthropic Messages", recognises, runs)
