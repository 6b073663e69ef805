"""The items of OpenAI's Responses API, which the OpenAI Agents SDK and Codex keep too."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fagent.core.messages import NO_USAGE, Usage
from fagent.transcripts.entries import Entry, Format, Note, Run, Said, Summary
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    dig,
    first,
    objects_in,
    only,
    parts,
    records,
    role_of,
    sequence,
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
    placeholder,
    said,
    unknown_message,
    usage_of,
)
from fagent.transcripts.salvage import salvaged

# Encrypted reasoning opens only for the account that made it. Under a host that no model has,
# it is kept and never sent.
_PROVIDER = "openai@log"
_OWN_PARTS = ("input_text", "output_text", "input_image", "input_file")
_LIST_KEYS = ("messages", "input", "output", "items", "data")
_ENVELOPE = ("type", "id", "call_id", "status", "name")


class Output(NamedTuple):
    """What one item adds to a reply. Such items in a row make one reply."""

    pieces: list[Piece]
    usage: Usage = NO_USAGE
    model: str = ""
    seconds: float = 0.0


def _is_own(item: Record) -> bool:
    kind = as_text(item.get("type"))
    if "role" not in item:
        return kind in ("reasoning", "compaction") or kind.endswith(("_call", "_call_output"))
    return any(part.get("type") in _OWN_PARTS for part in objects_in(item.get("content")))


def recognises(run: Record) -> bool:
    """Whether it is a list of items, a request or a response."""
    if any("role" in item for item in objects_in(run.get("input"))) and "messages" not in run:
        return True
    return any(_is_own(item) for key in _LIST_KEYS for item in objects_in(run.get(key)))


def runs(run: Record, neighbours: Neighbours) -> Iterator[Run]:
    """The run in a list of items, or in a request and its response."""
    found: list[Entry | Output] = [openai.setup_of(run)]
    if isinstance(run.get("instructions"), str):
        found.append(Said("system", run["instructions"]))
    for key in filter(run.get, _LIST_KEYS):
        items = run[key]
        if isinstance(items, str):
            items = [{"role": "assistant" if key == "output" else "user", "content": items}]
        for at, item in enumerate(sequence(items, repr(key))):
            found += salvaged(f"{key}[{at}]", "an item", item, lambda item: [item_of(item)])
    if run.get("output"):
        found.append(Output([], usage(run.get("usage")), as_text(run.get("model"))))
    yield Run(in_replies(found), without(run, *_LIST_KEYS, "instructions", "tools", "model"))


def usage(counts: Untrusted, dollars: Untrusted = None) -> Usage:
    """The `usage` of a response."""
    return usage_of(
        dig(counts, "input_tokens"),
        dig(counts, "output_tokens"),
        dig(counts, "input_tokens_details", "cached_tokens"),
        dig(counts, "output_tokens_details", "reasoning_tokens"),
        dollars,
    )


def in_replies(found: Iterable[Entry | Output]) -> list[Entry]:
    """The entries, with each row of outputs joined into one reply."""
    entries: list[Entry] = []
    outputs: list[Output] = []
    for item in found:
        if isinstance(item, Output):
            outputs.append(item)
        else:
            entries += _reply(outputs)
            entries.append(item)
            outputs = []
    return entries + _reply(outputs)


def _reply(outputs: list[Output]) -> list[Entry]:
    pieces = [piece for output in outputs for piece in output.pieces]
    if not pieces:
        return []
    spent = sum((output.usage for output in outputs), NO_USAGE)
    model = next((output.model for output in outputs if output.model), "")
    seconds = max(output.seconds for output in outputs)
    return [said("assistant", pieces, usage=spent, model=model, seconds=seconds)]


def item_of(item: Record) -> Entry | Output:
    """What one item is."""
    kind = text(item, "type", "message")
    if kind == "message":
        return _message(item)
    if kind == "reasoning":
        return Output(reasoning_of(item))
    if kind.endswith("_call"):
        return Output(_call(kind.removesuffix("_call"), item))
    if kind == "tool_search_output" and "call_id" not in item:
        return Output([HostedResult("", item.get("tools"))])
    if kind.endswith("_output"):
        return _result(item)
    if kind in ("compaction", "compaction_summary"):
        return Summary(placeholder("an encrypted summary"))
    return Note(f"an item of the type {kind!r}", without(item, "type"))


def _message(item: Record) -> Entry | Output:
    role = role_of(item)
    pieces = [piece_of(part) for part in parts(item.get("content"))]
    if role == "assistant":
        return Output(pieces or [""])
    if role in ("user", "system", "developer"):
        return said(role, pieces)
    return unknown_message(role, item)


def reasoning_of(item: Record) -> list[Piece]:
    """The readable and the encrypted reasoning of an item."""
    written = parts(item.get("summary")) + parts(item.get("content"))
    pieces: list[Piece] = [Reasoning(text(part, "text", "")) for part in written]
    if item.get("encrypted_content"):
        pieces.append(Signed(_PROVIDER, only(item, "type", "id", "encrypted_content")))
    return pieces


def _call(tool: str, item: Record) -> list[Piece]:
    name = text(item, "name", tool)
    result = first(item, "error", "output", "outputs", "results", "result")
    arguments = first(item, "arguments", "action", "operation")
    if arguments is None:
        arguments = without(item, *_ENVELOPE, "error", "output", "outputs", "results", "result")
    if tool == "custom_tool":
        arguments = only(item, "input")
    if "call_id" in item or tool in ("function", "custom_tool", "local_shell"):
        return [call_of(name, arguments, first(item, "call_id", "id"))]
    if tool == "image_generation":
        result = placeholder("a generated image")
    id = as_text(item.get("id"))
    use = HostedUse(id, name, arguments)
    failed = "error" in item or item.get("status") == "failed"
    return [use, HostedResult(id, result, failed)] if result or failed else [use]


def _result(item: Record) -> Said:
    output = first(item, "output", "tools")
    failed = None
    if isinstance(output, dict) and "success" in output and "content" in output:  # early Codex
        failed = output["success"] is False or None
        output = output["content"]
    if item.get("status") == "failed":
        failed = True
    listed = output if isinstance(output, list) else [output]
    kinds = (*_OWN_PARTS, "text", "computer_screenshot")
    if listed and all(dig(part, "type") in kinds for part in listed):
        pieces = [piece_of(part) for part in parts(listed)]
    else:
        pieces = [as_text(output)]
    return said("tool", pieces, call_id=as_text(first(item, "call_id", "id")), error=failed)


def piece_of(part: Record) -> Piece:
    """One part of a message's content."""
    kind = part.get("type")
    if kind in ("input_text", "output_text"):
        return cited(text(part, "text", ""), records(part, "annotations"))
    if kind in ("input_image", "computer_screenshot"):
        return attachment("image", url=part.get("image_url"), name=part.get("file_id"))
    if kind == "input_file":
        name = first(part, "filename", "file_id")
        return attachment("", part.get("file_data"), part.get("file_url"), name)
    return openai.piece_of(part)


FORMAT = Format("OpenAI Responses", recognises, runs)
