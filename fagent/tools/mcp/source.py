"""`MCP`: a server as a source of tools."""

import asyncio
import os
import re
import weakref
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, Self

from fagent.core.decisions import Listed
from fagent.core.errors import OutcomeUnknown, ToolError, UsageError
from fagent.core.messages import Call, ToolSpec
from fagent.core.values import json_text
from fagent.tools.kinds import Context, Result, Validated, invoke, list_tools, validate
from fagent.tools.mcp.address import Address, is_url
from fagent.tools.mcp.connection import Connection, Failure, close, connection_of, log, submit
from fagent.tools.mcp.results import content_of

Path = str | os.PathLike[str]
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class MCP:
    """The tools of an MCP server: a `command` to run, or a `url` that speaks streamable HTTP.

    The server starts when it is first listed or called, and again after it has ended. It is stopped
    by `close`, by leaving `with`, when this object is collected, or when Python exits.

    `name` stands for the server in traces. `prefix` goes before its tools' names; `only` and
    `exclude` choose among them, by the server's own names. Timeouts are in seconds. With `expand`,
    `${NAME}` and `${NAME:-default}` are read from the environment as the server starts.
    """

    def __init__(
        self,
        command: Path = "",
        args: Sequence[Path] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path = "",
        url: str = "",
        headers: Mapping[str, str] | None = None,
        name: str = "mcp",
        prefix: str = "",
        only: Collection[str] | None = None,
        exclude: Collection[str] = (),
        timeout: float = 120,
        start_timeout: float = 60,
        expand: bool = False,
    ) -> None:
        if any(isinstance(given, str) for given in (args, only, exclude)):
            raise UsageError('args, only and exclude are lists: MCP("python", ["server.py"]).')
        if not url and isinstance(command, str) and is_url(command):
            command, url = "", command
        if bool(command) == bool(url) or (any((args, env, cwd)) if url else headers):
            raise UsageError("Give a command, with args, env and cwd, or else a url, with headers.")
        if not (timeout > 0 and start_timeout > 0):
            raise UsageError("An MCP server's timeout and start_timeout must be above zero.")
        command, cwd, *words = (_text("command, args and cwd", v) for v in (command, cwd, *args))
        env, headers = (
            {key: _text(repr(key), value) for key, value in (given or {}).items()}
            for given in (env, headers)
        )
        self.name, self.prefix = name, prefix
        self.only, self.exclude = None if only is None else frozenset(only), frozenset(exclude)
        self.timeout, self.start_timeout = timeout, start_timeout
        self._address = Address(command, tuple(words), env, cwd, url, headers, expand)
        self.__setstate__({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy gets connections of its own. They know it by a key, so it can be collected."""
        self.__dict__.update(state, _key=object())
        weakref.finalize(self, close, self._key).atexit = False

    _key: object

    def close(self) -> None:
        """Stop the server, or end the session, and wait until that is done."""
        close(self._key).result()

    async def aclose(self) -> None:
        await asyncio.shield(asyncio.wrap_future(close(self._key)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        # Even a command's arguments and a URL's path can hold a key.
        return f"<MCP {self.name!r} over {'HTTP' if self._address.url else 'stdio'}>"

    def _connection(self) -> Connection:
        return connection_of(self._key, self._address, self.start_timeout)


def _text(what: str, value: Any) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise UsageError(f"An MCP server's {what} must be text, not {type(value).__name__}.")
    return text


@list_tools.register
async def _list_tools(server: MCP) -> tuple[ToolSpec, ...]:
    return await asyncio.wrap_future(submit(_list(server)))


@validate.register
def _validate(server: MCP, call: Call, spec: ToolSpec | None = None) -> Validated:
    from fagent.tools.json_schema import validate_listed

    return validate_listed(call, spec or ToolSpec(call.name))


@invoke.register
async def _invoke(server: MCP, context: Context) -> Result:  # type: ignore[type-arg]
    call, lists = context.call, context.state["setup"].listed
    # The state knows the server's name in this run, which `tool(server, name=...)` can change.
    known = next((one for one in lists if any(t.name == call.name for t in one.tools)), None)
    arguments = context.validated
    if arguments is None:
        spec = next((t for one in lists for t in one.tools if t.name == call.name), None)
        arguments = _validate(server, call, spec).values
    return await asyncio.wrap_future(submit(_call(server, call, arguments, known)))


async def _list(server: MCP, retry: bool = True) -> tuple[ToolSpec, ...]:
    try:
        return await _specs(server, server._connection())
    except Failure as error:
        failure = error
    if failure.lost and retry:  # a session may expire, and listing twice does no harm
        return await _list(server, retry=False)
    stderr = f" Its stderr ends:\n{failure.stderr}" if failure.stderr else ""
    raise ToolError(_sentence(server, failure) + stderr)


async def _specs(server: MCP, connection: Connection) -> tuple[ToolSpec, ...]:
    masked = connection.address.masked
    return tuple(
        ToolSpec(
            server.prefix + name,
            masked(tool.description or ""),
            _JSON_STRING.sub(lambda text: masked(text[0]), json_text(tool.input_schema)),
        )
        for name, tool in (await connection.request(_every_page, server.timeout)).items()
        if name not in server.exclude and (server.only is None or name in server.only)
    )


async def _every_page(client: Any) -> dict[str, Any]:
    from mcp import MCPError
    from mcp.types import METHOD_NOT_FOUND

    tools: dict[str, Any] = {}
    seen: set[str | None] = set()
    cursor = None
    while cursor not in seen:
        seen.add(cursor)
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if error.code == METHOD_NOT_FOUND and client.server_capabilities.tools is None:
                return {}  # it has only prompts or resources
            raise
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError("the pages of its list of tools go round in a circle")


async def _call(server: MCP, call: Call, arguments: dict[str, Any], known: Listed | None) -> Result:
    work = partial(_send, call.name.removeprefix(server.prefix), arguments)
    try:
        connection = server._connection()
        result, may_change = await connection.request(work, server.timeout)
    except Failure as failure:
        if failure.stderr:
            log.warning("%s Its stderr ends:\n%s", _sentence(server, failure), failure.stderr)
        told = _sentence(server, failure)
        if failure.sent:
            raise OutcomeUnknown(f"{told} The call may or may not have taken effect.") from None
        raise ToolError(f"{told} The call did not run.") from None
    text, images = content_of(result)
    changes = []
    # Ask, and do not wait to be told: over HTTP the notice can come after the result.
    if known is not None and (may_change or connection.announced):
        try:
            listed = Listed(known.source, await _specs(server, connection))
            changes = [] if listed == known else [listed]
        except Failure as failure:  # the call has run, so its result must not be lost
            log.warning("%s Its tools stay as last listed.", _sentence(server, failure))
    text = (
        connection.address.masked_error(text)
        if result.is_error
        else connection.address.masked(text)
    )
    return Result(text, changes, images, result.is_error)


async def _send(name: str, arguments: dict[str, Any], client: Any) -> tuple[Any, bool]:
    may_change = getattr(client.server_capabilities.tools, "list_changed", False)
    return await client.call_tool(name, arguments), bool(may_change)


def _sentence(server: MCP, failure: Failure) -> str:
    return f"The MCP server {server.name!r} {str(failure).rstrip('.')}."
