"""Gemini's contents: a chat's history from the SDK, or the body of a request."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from fagent.core.messages import ToolSpec, Usage
from fagent.transcripts.entries import Entry, Format, Note, Run, Said, Setup
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    count,
    dig,
    first,
    objects_in,
    record,
    role_of,
    sequence,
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
    placeholder,
    said,
    tools_of,
    unknown_message,
    usage_of,
    with_results,
)
from fagent.transcripts.salvage import salvaged

_PROVIDER = "gemini@log"  # no model has this host, so signatures are kept and never sent
_LIST_KEYS = ("contents", "history", "messages")
_ROLES = {
    "user": "user",
    "function": "user",
    "tool": "user",
    "model": "assistant",
    "system": "system",
}
_CAPITAL = re.compile(r"(?<=[a-z])[A-Z]")


def _fields(value: Untrusted, what: str) -> Record:
    """An object with the SDK's snake_case keys. On the wire they are camelCase."""
    return {_CAPITAL.sub(r"_\g<0>", key).lower(): item for key, item in record(value, what).items()}


def _list(holder: Record, key: str) -> list[Record]:
    """The API takes one object, or text, in the place of a list."""
    value = holder.get(key, [])
    items = [value] if isinstance(value, dict | str) else sequence(value, repr(key))
    return [{"text": i} if isinstance(i, str) else _fields(i, f"an item of {key!r}") for i in items]


def _is_content(content: Record) -> bool:
    parts = content.get("parts")
    return bool(parts) and not any("type" in part for part in objects_in(parts))


def recognises(run: Record) -> bool:
    """Whether it has contents, whose parts have no `type`."""
    return any(_is_content(content) for key in _LIST_KEYS for content in objects_in(run.get(key)))


def runs(request: Record, neighbours: Neighbours) -> Iterator[Run]:
    """A history is one run. So is a request, with the response if that stands beside it."""
    key = next(key for key in _LIST_KEYS if objects_in(request.get(key)))
    run = _fields(request, "a request")
    config = _fields(run.get("config", {}), "'config'") | run
    candidates = _list(run, "candidates")
    contents = [*run[key], *(c for best in candidates[:1] for c in _list(best, "content"))]
    entries: list[Entry] = [_setup(config), *_history(contents, key)]
    if candidates and isinstance(last := entries[-1], Said):
        entries[-1] = last._replace(usage=_usage(run))
    entries += [Note("another candidate", candidate) for candidate in candidates[1:]]
    read = (
        key,
        "tools",
        "model",
        "config",
        "candidates",
        "system_instruction",
        "systemInstruction",
    )
    yield Run(entries, without(request, *read))


def _setup(config: Record) -> Setup:
    instructions = _list(config, "system_instruction")
    parts = [part for content in instructions for part in _list(content, "parts") or [content]]
    system = said("system", [piece for part in parts for piece in _pieces(part)]).content
    tools = tuple(spec for tool in _list(config, "tools") for spec in _tools(tool))
    return Setup(system, as_text(first(config, "model", "model_version")), tools)


def _tools(tool: Record) -> Iterator[ToolSpec]:
    for declared in _list(tool, "function_declarations"):
        schema = declared.get("parameters_json_schema") or _json_schema(declared.get("parameters"))
        yield from tools_of([declared | {"parameters": schema}])
    for name, options in without(tool, "function_declarations").items():
        yield ToolSpec(name, "", record(options, repr(name)), hosted=True)


def _json_schema(schema: Untrusted) -> Untrusted:
    """Gemini's own schemas write types in capitals."""
    if isinstance(schema, list):
        return [_json_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and isinstance(value, str) else _json_schema(value)
        for key, value in schema.items()
        if value is not None
    }


def _usage(response: Record) -> Usage:
    counts = _fields(response.get("usage_metadata", {}), "'usage_metadata'")
    thought = count(counts.get("thoughts_token_count"))
    written = count(counts.get("candidates_token_count")) + thought
    cached = counts.get("cached_content_token_count")
    return usage_of(counts.get("prompt_token_count"), written, cached, thought)


class _Content(NamedTuple):
    """A content of a known role."""

    role: str
    pieces: list[Piece]


def _history(contents: list[Untrusted], key: str) -> Iterator[Entry]:
    found: list[_Content | Note] = []
    for at, content in enumerate(contents):
        content = {"parts": content} if isinstance(content, str) else content
        found += salvaged(f"{key}[{at}]", "a content", content, _content)
    # A streamed reply is in the history as one content for each chunk.
    for role, group in groupby(found, lambda item: getattr(item, "role", None)):
        items = list(group)
        if role is not None:
            yield from _entries(role, [item.pieces for item in items if isinstance(item, _Content)])
        yield from (item for item in items if isinstance(item, Note))


def _content(content: Record) -> Iterator[_Content | Note]:
    role = role_of(content, default="user")
    if role in _ROLES:
        yield _Content(role, [piece for part in _list(content, "parts") for piece in _pieces(part)])
    else:
        yield unknown_message(role, content)


def _entries(role: str, contents: list[list[Piece]]) -> Iterator[Entry]:
    if role == "model":
        pieces = [piece for content in contents for piece in content]
        words = "".join(piece for piece in pieces if isinstance(piece, str))
        yield from with_results(
            "assistant", [words, *(p for p in pieces if not isinstance(p, str))]
        )
    else:
        for content in contents:
            yield from with_results(_ROLES[role], content)


def _pieces(part: Record) -> Iterator[Piece]:
    for key, value in without(part, "video_metadata", "part_metadata", "media_resolution").items():
        if key == "text":
            yield Reasoning(text(part, key)) if part.get("thought") else text(part, key)
        elif key == "thought_signature":
            yield Signed(_PROVIDER, {key: value})
        elif isinstance(value, dict):
            yield _piece(key, _fields(value, repr(key)))
        elif len(part) == 1:  # beside a part's data it only describes that
            yield placeholder(key, value)


def _piece(key: str, value: Record) -> Piece:
    if key == "function_call":
        return call_of(value.get("name"), value.get("args"), value.get("id"))
    if key == "function_response":
        return _result(value)
    if key in ("inline_data", "file_data"):
        url = value.get("file_uri")
        return attachment(value.get("mime_type"), value.get("data"), url, value.get("display_name"))
    if key == "executable_code":
        return HostedUse("", "code_execution", value)
    if key == "code_execution_result":
        return HostedResult(
            "", value.get("output"), value.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
        )
    return placeholder(key, value)


def _result(result: Record) -> Said:
    response = result.get("response")
    failed = bool(dig(response, "error"))
    if isinstance(response, dict) and list(response) in (["result"], ["output"], ["error"]):
        [response] = response.values()  # the API wants an object, so SDKs wrap what a tool returns
    media = [piece for part in _list(result, "parts") for piece in _pieces(part)]
    return said(
        "tool",
        [as_text(response), *media],
        call_id=as_text(result.get("id")),
        name=text(result, "name", ""),
        error=failed,
    )


FORMAT = Format("Gemini", recognises, runs)
