"""The pieces that a message is made of. A format reads its parts as pieces; `said` joins them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from fagent.core.errors import FormatError
from fagent.core.messages import (
    NO_USAGE,
    Call,
    Citation,
    File,
    HostedCall,
    Image,
    Opaque,
    ToolSpec,
    Usage,
)
from fagent.core.text import clip
from fagent.core.values import json_text
from fagent.transcripts.entries import Entry, Line, Note, Said
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    count,
    decoded,
    first,
    inner,
    located,
    number,
    record,
    sequence,
    text,
    without,
)
from fagent.transcripts.salvage import salvaged


class Reasoning(NamedTuple):
    """The model's reasoning, as readable text."""

    text: str


class Signed(NamedTuple):
    """A part with a signature or encrypted reasoning, which only its provider can read."""

    provider: str
    part: Record


class Cited(NamedTuple):
    """Text with its sources. Their positions count from the start of this text."""

    text: str
    citations: tuple[Citation, ...]


class HostedUse(NamedTuple):
    """The provider starts a tool of its own."""

    id: str
    name: str
    arguments: Untrusted


class HostedResult(NamedTuple):
    """What a tool of the provider's returned."""

    id: str
    result: Untrusted
    error: bool = False


# A `Said` is a tool's result, which some formats hold as a part of a user's message.
Piece: TypeAlias = (
    str | Cited | Image | File | Call | Reasoning | Signed | HostedUse | HostedResult | Said
)
NO_OWN_RESULT = "[The log has no separate result for this call.]"


def placeholder(what: str, content: Untrusted = None) -> str:
    """Text that stands for a part which a trace cannot hold.

    >>> placeholder("audio", {"format": "wav"})
    '[Not imported: audio {"format": "wav"}]'
    """
    return f"[Not imported: {clip(f'{what} {as_text(content)}', 200)}]"


def unknown_part(part: Record, key: str = "type") -> str:
    """The placeholder for a part of a type that the format's reader does not know."""
    return placeholder(as_text(part.get(key)) or "a part", without(part, key))


def unknown_message(role: Untrusted, message: Untrusted) -> Note:
    """The note for a message of a role that the format's reader does not know."""
    return Note(f"a message with the role {clip(as_text(role))!r}", message)


def attachment(
    media_type: Untrusted, data: Untrusted = None, url: Untrusted = None, name: Untrusted = None
) -> Image | File | str:
    """An image or a document, from base64 data or a URL. Audio and video get a placeholder."""
    kind = as_text(media_type)
    found = Image.from_url(as_text(url or data))
    if not found.data and not url:
        # pydantic writes bytes in the base64 alphabet for URLs, which providers do not read.
        found = Image(as_text(data).replace("-", "+").replace("_", "/"))
    kind = found.media_type or kind
    if kind.startswith(("audio", "video")) or not (found.data or found.url):
        return placeholder(kind or "a file", name or found.url)
    if kind.startswith("image"):
        return replace(found, media_type=kind) if found.data else found
    return File(found.data, kind or "application/pdf", as_text(name), found.url)


def call_of(name: Untrusted, arguments: Untrusted, id: Untrusted = None) -> Call:
    """A call whose arguments are an object or text. Text stays as it was written."""
    written = "{}" if arguments is None else as_text(arguments)
    return Call(text({"name": name}, "name"), written, as_text(id))


def usage_of(
    input: Untrusted,
    output: Untrusted,
    cached: Untrusted = None,
    reasoning: Untrusted = None,
    dollars: Untrusted = None,
) -> Usage:
    """Usage from a log's counts. `input` includes `cached`, and `output` includes `reasoning`."""
    price = number(dollars)
    cost = None if price is None else round(price * 1e9)
    return Usage(count(input), count(output), count(cached), count(reasoning), cost) or NO_USAGE


def citation_of(source: Record) -> Citation:
    """A citation, under the names that the providers and libraries share."""
    start = number(source.get("start_index"))
    end = number(source.get("end_index"))
    return Citation(
        as_text(source.get("url")),
        as_text(first(source, "title", "document_title", "filename")),
        as_text(source.get("cited_text")),
        None if start is None else int(start),
        None if end is None else int(end),
    )


def cited(words: str, sources: list[Record]) -> str | Cited:
    """Text, with its sources if it has any."""
    return Cited(words, tuple(map(citation_of, sources))) if sources else words


def tools_of(tools: Untrusted) -> tuple[ToolSpec, ...]:
    """Tools' definitions, in OpenAI's shapes or Anthropic's. The list may be JSON in text."""
    specs = []
    for at, tool in enumerate(sequence(decoded(tools) or (), "'tools'")):
        with located(f"tools[{at}]"):
            specs.append(_tool(record(decoded(tool), "a tool")))
    return tuple(specs)


def _tool(tool: Record) -> ToolSpec:
    kind = text(tool, "type", "function")
    if kind not in ("function", "custom"):
        options = without(tool, "type") if "name" not in tool else without(tool, "name")
        return ToolSpec(text(tool, "name", kind), "", options, hosted=True)
    tool = inner(tool, kind) or tool
    schema = decoded(first(tool, "parameters", "input_schema", "inputSchema"))
    spec = ToolSpec(text(tool, "name"), text(tool, "description", ""))
    if schema is None:
        return spec
    record(schema, "a tool's schema")  # only checked, as a schema's nulls have a meaning
    return ToolSpec(spec.name, spec.description, schema, strict=tool.get("strict") is True)


def each_message(
    messages: Untrusted, read: Callable[[Record], Iterable[Entry]], key: str = "messages"
) -> list[Entry]:
    """The entries of a list of messages. One that is misshapen gets a note."""
    entries: list[Entry] = []
    for at, message in enumerate(sequence(messages, repr(key))):
        entries += salvaged(f"{key}[{at}]", "a message", message, read)
    return entries


def each_line(lines: Iterable[Line], add: Callable[[Record], None]) -> Iterator[Note]:
    """Give each line of a session to `add`, and yield a note for each that it cannot read.

    These logs have no specification and change often, so an odd line must not cost the session.
    """
    for place, value in lines:
        try:
            with located(place):
                add(record(value, "a line"))
        except FormatError as error:
            yield Note(f"a line that could not be read ({str(error).rstrip('.')})", value)


def with_results(role: str, pieces: Iterable[Piece]) -> Iterator[Said]:
    """The results among the pieces, and a message of the other pieces."""
    results = []
    others = []
    for piece in pieces:
        if isinstance(piece, Said):
            results.append(piece)
        else:
            others.append(piece)
    if role == "assistant" and others:
        yield said(role, others)
    yield from results
    if not (results or others) or (others and role != "assistant"):
        yield said(role, others)


_MEDIA = {Image, File}
_OF_A_REPLY = {Call, Reasoning, Signed, HostedUse, HostedResult}
_HELD = {"assistant": _OF_A_REPLY, "user": _MEDIA, "tool": _MEDIA, "notice": _MEDIA}


def said(role: str, pieces: Iterable[Piece], **more: Untrusted) -> Said:
    r"""The message that the pieces make. `more` sets its other fields.

    >>> said("user", ["One.", "Two ", "three."]).content
    'One.\nTwo three.'
    """
    texts: list[str | Cited] = []
    held: dict[type, list[Untrusted]] = {}
    for piece in pieces:
        if isinstance(piece, str | Cited):
            texts.append(piece)
        elif type(piece) in _HELD.get(role, ()):
            held.setdefault(type(piece), []).append(piece)
        else:
            texts.append(_out_of_place(piece))
    content, citations = _joined(texts)
    return Said(role, content, citations=citations, **(_fields(held) | more))


def _out_of_place(piece: Piece) -> str:
    if isinstance(piece, Image | File):
        return placeholder(type(piece).__name__.lower(), piece.media_type or piece.url)
    return placeholder(repr(piece))


def _fields(held: dict[type, list[Untrusted]]) -> Record:
    if not held:
        return {}
    signed = held.get(Signed)
    return {
        "calls": tuple(held.get(Call, ())),
        "images": tuple(held.get(Image, ())),
        "files": tuple(held.get(File, ())),
        "reasoning": "\n\n".join(part.text for part in held.get(Reasoning, ()) if part.text),
        "hosted": _hosted(held.get(HostedUse, []), held.get(HostedResult, [])),
        "opaque": signed and Opaque(signed[0].provider, json_text([s.part for s in signed])),
    }


def _hosted(uses: list[HostedUse], results: list[HostedResult]) -> tuple[HostedCall, ...]:
    waiting: dict[str, list[HostedResult]] = {}
    for result in reversed(results):
        waiting.setdefault(result.id, []).append(result)
    calls = []
    for use in uses:
        result = waiting[use.id].pop() if waiting.get(use.id) else HostedResult(use.id, "")
        arguments = as_text(use.arguments) or "{}"
        calls.append(HostedCall(use.name, arguments, as_text(result.result), result.error))
    for left in waiting.values():  # their calls were in an earlier reply
        calls += [HostedCall("result", "{}", as_text(r.result), r.error) for r in reversed(left)]
    return tuple(calls)


def _joined(texts: list[str | Cited]) -> tuple[str, tuple[Citation, ...]]:
    """One text, with a newline where two parts would run together, and its citations."""
    written: list[str] = []
    citations: list[Citation] = []
    length = 0
    follows_citation = False
    for part in texts:
        words, sources = part if isinstance(part, Cited) else (part, ())
        # Providers split one sentence into parts where a citation starts or ends.
        whole = words and written and not sources and not follows_citation
        if whole and not (written[-1][-1].isspace() or words[0].isspace()):
            written.append("\n")
            length += 1
        for source in sources:
            end = len(words) if source.end is None else source.end
            citations.append(replace(source, start=length + (source.start or 0), end=length + end))
        if words:
            written.append(words)
            length += len(words)
        follows_citation = bool(sources)
    return "".join(written), tuple(citations)
