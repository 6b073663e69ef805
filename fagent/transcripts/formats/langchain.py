"""LangChain's messages, from `messages_to_dict`, `load.dumps` or `model_dump`."""

from collections.abc import Iterable, Iterator

from fagent.core.messages import Call
from fagent.transcripts.entries import Entry, Format, Note, Run, Said
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    dig,
    first,
    inner,
    objects_in,
    only,
    parts,
    records,
    text,
    without,
)
from fagent.transcripts.formats import anthropic, openai, responses
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import (
    HostedResult,
    HostedUse,
    Piece,
    Reasoning,
    attachment,
    call_of,
    cited,
    each_message,
    said,
    unknown_message,
    usage_of,
    with_results,
)

_ROLES = {
    "human": "user",
    "user": "user",
    "ai": "assistant",
    "assistant": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
}


def _kind(message: Record) -> str:
    """The same word for the types `ai` and `AIMessageChunk`, and for the class `AIMessage`."""
    path = message.get("id")
    name = path[-1] if "lc" in message and isinstance(path, list) and path else message.get("type")
    return as_text(name).removesuffix("Chunk").removesuffix("Message").lower()


def is_message(message: Record) -> bool:
    """Whether it is a message in one of the three shapes."""
    if "role" in message and _kind(message) != "chat":
        return False
    has_fields = (
        "content" in message or "kwargs" in message or dig(message, "data", "content") is not None
    )
    return has_fields and _kind(message) in (*_ROLES, "chat")


def _messages(state: Record) -> Untrusted:
    """LangGraph keeps the messages at the top of a state, or in a snapshot or checkpoint of one."""
    holders = (state, state.get("values"), state.get("channel_values"), state.get("kwargs"))
    return next(filter(None, (dig(holder, "messages") for holder in holders)), None)


def recognises(state: Record) -> bool:
    """Whether it has LangChain's messages."""
    return any(map(is_message, objects_in(_messages(state))))


def runs(state: Record, neighbours: Neighbours) -> Iterator[Run]:
    """A list of messages is one run. The state's other keys go to `meta`."""
    meta = without(state, "messages", "values", "channel_values", "kwargs")
    yield Run(each_message(_messages(state), entries_of), meta)


def entries_of(message: Record) -> Iterator[Entry]:
    """The entries of one message."""
    if "role" in message and not is_message(message):  # a state may hold plain chat messages too
        yield from openai.entries_of(message)
        return
    fields = inner(message, "kwargs") or inner(message, "data") or message
    kind = text(fields, "role", "") if _kind(message) == "chat" else _kind(message)
    role = _ROLES.get(kind)
    if role is None:
        yield unknown_message(kind, fields)
    elif role == "assistant":
        yield _reply(fields)
    elif role == "tool":
        yield _result(fields)
        if "artifact" in fields:
            yield Note("a result's artifact, which the model did not see", fields["artifact"])
    else:
        yield from with_results(role, _pieces(fields))


def _result(fields: Record) -> Said:
    content = fields.get("content")
    is_blocks = isinstance(content, list) and all(
        isinstance(block, str) or dig(block, "type") for block in content
    )
    return said(
        "tool",
        _pieces(fields) if is_blocks else [as_text(content)],
        call_id=as_text(fields.get("tool_call_id")),
        name=text(fields, "name", ""),
        error=fields["status"] == "error" if "status" in fields else None,
    )


def _reply(fields: Record) -> Said:
    pieces = _pieces(fields)
    extra = inner(fields, "additional_kwargs")
    listed = records(fields, "tool_calls") + records(fields, "invalid_tool_calls")
    calls = [call_of(call.get("name", ""), call.get("args"), call.get("id")) for call in listed]
    # The provider's own form of the calls is repeated in the content or in `additional_kwargs`.
    calls = calls or list(openai.reply_of(only(extra, "tool_calls", "function_call")).calls)
    if calls:
        pieces = [piece for piece in pieces if not isinstance(piece, Call)]
    pieces.append(Reasoning(as_text(extra.get("reasoning_content"))))
    pieces.append(as_text(extra.get("refusal")))
    if isinstance(extra.get("reasoning"), dict):
        pieces += responses.reasoning_of(inner(extra, "reasoning"))
    about = inner(fields, "response_metadata")
    counts = inner(fields, "usage_metadata")
    usage = usage_of(
        counts.get("input_tokens"),
        counts.get("output_tokens"),
        dig(counts, "input_token_details", "cache_read"),
        dig(counts, "output_token_details", "reasoning"),
    )
    usage = usage or openai.usage(about.get("token_usage"))
    model = as_text(first(about, "model_name", "model"))
    return said("assistant", [*pieces, *calls], usage=usage, model=model)


def _pieces(fields: Record) -> list[Piece]:
    return [piece for block in parts(fields.get("content")) for piece in _block(block)]


def _block(block: Record) -> Iterable[Piece]:
    """A block is one of LangChain's standard ones, or is as the provider wrote it."""
    kind = text(block, "type", "")
    if kind == "text":
        sources = records(block, "annotations") + records(block, "citations")
        return [cited(text(block, "text", ""), sources)]
    if kind == "reasoning":
        return [Reasoning(as_text(block.get("reasoning"))), *responses.reasoning_of(block)]
    if kind in ("tool_call", "invalid_tool_call"):
        return [call_of(block.get("name", ""), block.get("args"), block.get("id"))]
    if kind == "server_tool_call":
        return [HostedUse(as_text(block.get("id")), text(block, "name", ""), block.get("args"))]
    if kind == "server_tool_result":
        failed = block.get("status") == "error"
        return [HostedResult(as_text(block.get("tool_call_id")), block.get("output"), failed)]
    if kind == "text-plain" and "text" in block:
        return [text(block, "text")]
    is_standard = "source" not in block and "file" not in block
    if kind in ("image", "audio", "video", "file", "text-plain") and is_standard:
        media_type = block.get("mime_type", "" if kind == "file" else kind)
        name = first(block, "filename", "file_id")
        return [attachment(media_type, first(block, "base64", "data"), block.get("url"), name)]
    return _providers_block(inner(block, "value") if kind == "non_standard" else block)


def _providers_block(block: Record) -> Iterable[Piece]:
    kind = text(block, "type", "")
    if kind.endswith("_call"):
        output = responses.item_of(block)
        assert isinstance(output, responses.Output)
        return output.pieces
    if kind in ("image_url", "file", "refusal") or kind.startswith(("input_", "output_")):
        return [responses.piece_of(block)]
    if kind == "thinking":  # Gemini's thinking has this type too, so it is not kept as Anthropic's
        return [Reasoning(as_text(block.get("thinking")))]
    return anthropic.block_pieces(block)


FORMAT = Format("LangChain", recognises, runs)
