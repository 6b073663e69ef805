"""The files of MCP servers that editors and chat programs keep."""

import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from fagent.core.errors import FormatError
from fagent.core.extras import extra
from fagent.core.text import clip
from fagent.core.values import Json
from fagent.tools.mcp.source import MCP
from fagent.tools.schemas import problems

MAX_SIZE = 64 * 2**20
MAX_SIZE_WITH_COMMENTS = 2**18  # their parser is some hundreds of times slower
_TRANSPORTS = ("stdio", "http", "streamablehttp", "sse")
_EDITORS_FOLDERS = (".vscode", ".cursor", ".gemini", ".roo", ".kiro", ".amazonq", ".claude")


def _spelled(*keys: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*keys))


class _Entry(BaseModel, coerce_numbers_to_str=True):
    """`MCP`'s arguments, as programs spell them. Their own settings are passed over."""

    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str | bool | None] | None = None
    env_file: str | None = _spelled("envFile")
    cwd: str | None = None
    url: str | None = _spelled("url", "serverUrl", "httpUrl")
    headers: dict[str, str] | None = None
    prefix: str | None = None
    only: list[str] | None = _spelled("only", "includeTools")
    exclude: list[str] | None = _spelled("exclude", "excludeTools", "disabledTools")


class _Switch(BaseModel):
    disabled: bool | None = None
    enabled: bool | None = None


def mcp_servers(
    path: str | os.PathLike[str], *, inputs: Mapping[str, str] | None = None, **options: Any
) -> list[MCP]:
    """The servers of an editor's file, none of them started. `options` go to each `MCP`.

    `inputs` are the values of `${input:name}`, for which an editor would ask. An entry that cannot
    be used is left out with a warning, unless no other is left. The file names commands to run, so
    it must be trusted like code.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "mcp.json").write_text('{"servers": {"web": {"command": "web"}}}')
    ...     mcp_servers(Path(folder, "mcp.json"))
    [<MCP 'web' over stdio>]
    """
    whole = _read(path)
    shared = {"expand": True, "variables": _variables(Path(path), whole, inputs or {})}
    servers = []
    faults = []
    for name, entry in _entries(path, whole).items():
        try:
            if (given := _arguments(entry, Path(path))) is not None:
                servers.append(MCP(**{"name": name, **shared, **given, **options}))
        except ValueError as error:
            cause = problems(error) if isinstance(error, ValidationError) else str(error)
            faults.append(f"{os.fspath(path)}, server {clip(name)!r}: {cause.rstrip('.')}.")
    if faults and not servers:
        raise FormatError(" ".join(faults))  # with no context, which would hold the values
    for fault in faults:
        warnings.warn(f"{fault} That server is left out.", stacklevel=2)
    for server in servers:
        server.optional = options.get("optional", len(servers) > 1)
    return servers


def _read(path: str | os.PathLike[str]) -> Json:
    with open(path, "rb") as file:
        content = file.read(MAX_SIZE + 1)
    try:
        return _parsed(content)
    except UnicodeDecodeError:
        cause = "it is not UTF-8; save the file as UTF-8"
    except RecursionError:
        cause = "it is not JSON: it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    raise FormatError(f"{os.fspath(path)}: {cause}.")


def _parsed(content: bytes) -> Json:
    if len(content) > MAX_SIZE:
        raise ValueError(f"it is over the limit of {MAX_SIZE >> 20} MB")
    text = content.decode(json.detect_encoding(content))
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        if len(text) > MAX_SIZE_WITH_COMMENTS:
            limit = f"comments are read only in a file of up to {MAX_SIZE_WITH_COMMENTS >> 10} kB"
            raise ValueError(f"it is not JSON ({error}), and {limit}") from None
    with extra("mcp"):
        import json5
    try:
        return json5.loads(text, object_pairs_hook=_unique)
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}".replace("<string>:", "line ")) from None


def _unique(pairs: Iterable[tuple[str, Json]]) -> dict[str, Json]:
    pairs = list(pairs)
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {clip(key)!r} comes twice in one object; remove or rename one")
    return found


def _settings(whole: Json) -> dict[str, Json]:
    """VS Code's `settings.json` has under the key "mcp" what its `mcp.json` has at the top."""
    if not isinstance(whole, dict):
        return {}
    inner = whole.get("mcp")
    return {**inner, **whole} if isinstance(inner, dict) else whole


def _entries(path: str | os.PathLike[str], whole: Json) -> dict[str, Json]:
    for key in ("mcpServers", "servers", "context_servers"):
        if isinstance(entries := _settings(whole).get(key), dict):
            return entries
    example = '{"mcpServers": {"name": {"command": "..."}}}'
    raise FormatError(f"{os.fspath(path)}: it should look like {example}.")


def _workspace(path: Path) -> Path:
    folder = Path(os.path.abspath(path)).parent
    return folder.parent if folder.name in _EDITORS_FOLDERS else folder


def _variables(path: Path, whole: Json, inputs: Mapping[str, str]) -> dict[str, str]:
    """What an editor would fill in."""
    workspace = _workspace(path)
    variables = {
        "workspaceFolder": str(workspace),
        "workspaceRoot": str(workspace),
        f"workspaceFolder:{workspace.name}": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "cwd": os.getcwd(),
        "userHome": os.path.expanduser("~"),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    declared = _settings(whole).get("inputs")
    for one in declared if isinstance(declared, list) else []:
        if isinstance(one, dict) and "default" in one:
            variables[f"input:{one.get('id')}"] = str(one["default"])
    return variables | {f"input:{name}": value for name, value in inputs.items()}


def _arguments(entry: Json, path: Path) -> dict[str, Any] | None:
    """`MCP`'s arguments for an entry, or None if it is switched off."""
    if not isinstance(entry, dict):
        raise ValueError("it should be an object with a 'command' or a 'url'")
    switch = _Switch.model_validate(entry)
    if switch.disabled or switch.enabled is False:
        return None
    written = str(entry.get("type") or entry.get("transport") or "stdio")
    transport = re.sub(r"[\s_-]", "", written.lower())
    if transport not in _TRANSPORTS:
        raise ValueError(
            f"the transport {clip(written)!r} is not supported; use stdio, http or sse"
        )
    given = _Entry.model_validate(entry).model_dump(exclude_none=True)
    if transport == "sse":
        given["transport"] = "sse"
    if "env" in given:
        given["env"] = {name: _env_text(v) for name, v in given["env"].items() if v is not None}
    if "command" in given and Path(os.path.abspath(path)).parent.name == ".vscode":
        given.setdefault("cwd", "${workspaceFolder}")  # where VS Code starts a server
    return given


def _env_text(value: str | bool) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    # Gemini's command line writes $NAME. If there is no such variable, it may be a password.
    return re.sub(r"\A\$([A-Z_][A-Z0-9_]*)\Z", r"${\1:-$\1}", value)
