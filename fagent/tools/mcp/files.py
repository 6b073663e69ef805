"""The `mcpServers` file that editors and chat programs share."""

import json
import os
from collections import Counter
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from fagent.core.errors import FormatError
from fagent.core.text import clip
from fagent.tools.mcp.source import MCP
from fagent.tools.schemas import problems

MAX_SIZE = 64 * 2**20
_TRANSPORTS = ("stdio", "http", "streamable-http", "streamable_http", "streamablehttp")


def _spelled(*keys: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*keys))


class _Entry(BaseModel, coerce_numbers_to_str=True):
    """`MCP`'s arguments, as programs spell them. Their own settings are passed over."""

    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None
    cwd: str | None = None
    url: str | None = _spelled("url", "serverUrl", "httpUrl")
    headers: dict[str, str] | None = None
    prefix: str | None = None
    only: list[str] | None = _spelled("only", "includeTools")
    exclude: list[str] | None = _spelled("exclude", "excludeTools", "disabledTools")


class _Switch(BaseModel):
    disabled: bool | None = None
    enabled: bool | None = None


def mcp_servers(path: str | os.PathLike[str], **options: Any) -> list[MCP]:
    """The servers of an `mcpServers` JSON file, none of them started. `options` go to each `MCP`.

    The file names commands to run, so it must be trusted like code.
    """
    with open(path, "rb") as file:
        content = file.read(MAX_SIZE + 1)
    servers, place = [], os.fspath(path)
    try:
        for name, entry in _entries(content).items():
            place = f"{os.fspath(path)}, server {clip(name)!r}"
            if (given := _arguments(entry)) is not None:
                servers.append(MCP(**{"name": name, "expand": True, **given, **options}))
    except ValueError as error:
        cause = problems(error) if isinstance(error, ValidationError) else str(error)
    else:
        return servers
    raise FormatError(f"{place}: {cause.rstrip('.')}.")  # with no context, which holds the values


def _entries(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_SIZE:
        raise ValueError(f"it is over the limit of {MAX_SIZE >> 20} MB")
    try:
        whole = json.loads(content, object_pairs_hook=_unique)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8; save the file as UTF-8") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(
            f"it is not plain JSON, with no comments or spare commas: {error}"
        ) from None
    entries = whole.get("mcpServers", whole.get("servers")) if isinstance(whole, dict) else None
    if not isinstance(entries, dict):
        raise ValueError('it should look like {"mcpServers": {"name": {"command": "..."}}}')
    return entries


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {clip(key)!r} comes twice in one object; remove or rename one")
    return found


def _arguments(entry: Any) -> dict[str, Any] | None:
    if not isinstance(entry, dict):
        raise ValueError("it should be an object with a 'command' or a 'url'")
    switch = _Switch.model_validate(entry)
    if switch.disabled or switch.enabled is False:
        return None
    transport = str(entry.get("type") or entry.get("transport") or "stdio")
    if transport.strip().lower() not in _TRANSPORTS:
        raise ValueError(f"the transport {clip(transport)!r} is not supported; use stdio or http")
    if entry.get("envFile"):
        raise ValueError("'envFile' is not read; give the variables in 'env', as \"${NAME}\"")
    return _Entry.model_validate(entry).model_dump(exclude_none=True)
