"""`MCP`: a server as a source of tools."""

import asyncio
import logging
import os
import re
import weakref
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from fagent.core.decisions import Listed
from fagent.core.errors import ToolError, UsageError
from fagent.core.messages import Call, ToolSpec
from fagent.core.values import Json, json_text
from fagent.tools.json_schema import validate_listed
from fagent.tools.kinds import (
    Context,
    Result,
    Tool,
    Validated,
    invoke,
    list_tools,
    listed_of,
    validate,
)
from fagent.tools.mcp.address import Address, is_url
from fagent.tools.mcp.failures import Failure
from fagent.tools.mcp.listing import every_page
from fagent.tools.mcp.pool import close, connection_of, submit
from fagent.tools.mcp.results import content_of

if TYPE_CHECKING:
    from fagent.tools.mcp.connection import Connection
    from fagent.tools.mcp.sdk import Client

T = TypeVar("T")
Path = str | os.PathLike[str]
Listing = list[ToolSpec | Tool[ToolSpec] | str]
log = logging.getLogger("fagent.mcp")

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_METHOD_NOT_FOUND = -32601


class MCP:
    """The tools of an MCP server: a `command` to run, or a `url` to connect to.

    The server starts when it is first listed or called, and again after it has ended. It is stopped
    by `close`, by leaving `with`, when this object is collected, or when Python exits.

    `name` stands for the server in traces. `prefix` goes before its tools' names; `only` and
    `exclude` choose among them, by the server's own names. Timeouts are in seconds. `auth` is an
    `Auth` of the SDK's, such as its `OAuthClientProvider`. With `expand`, `${NAME}` and
    `${NAME:-default}` are read from `variables` or the environment as the server starts.

    With `trust_hints`, a tool is read-only or idempotent if the server says so. An `optional`
    server that cannot be listed offers no tools, and the run goes on.

    >>> MCP("python", ["server.py"], name="files")
    <MCP 'files' over stdio>
    """

    _key: object

    def __init__(
        self,
        command: Path = "",
        args: Sequence[Path] = (),
        *,
        env: Mapping[str, str] | None = None,
        env_file: Path = "",
        cwd: Path = "",
        url: str = "",
        headers: Mapping[str, str] | None = None,
        auth: object = None,
        transport: Literal["http", "sse"] | None = None,
        name: str = "mcp",
        prefix: str = "",
        only: Collection[str] | None = None,
        exclude: Collection[str] = (),
        trust_hints: bool = False,
        instructions: bool = True,
        optional: bool = False,
        timeout: float = 120,
        start_timeout: float = 60,
        expand: bool = False,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        if any(isinstance(given, str) for given in (args, only, exclude)):
            raise UsageError('args, only and exclude are lists: MCP("python", ["server.py"]).')
        if not url and isinstance(command, str) and is_url(command):
            url = command
            command = ""
        is_program = any((command, args, env, env_file, cwd))
        is_remote = any((url, headers, auth, transport))
        if is_program == is_remote or not (command or url):
            raise UsageError(
                "Give a command, with args, env and cwd, or else a url, with headers and auth."
            )
        if transport not in (None, "http", "sse"):
            raise UsageError(
                'An MCP server\'s transport is "http" or "sse". Leave it out to try both.'
            )
        if not (timeout > 0 and start_timeout > 0):
            raise UsageError("An MCP server's timeout and start_timeout must be above zero.")
        self.name = name
        self.prefix = prefix
        self.only = None if only is None else frozenset(only)
        self.exclude = frozenset(exclude)
        self.trust_hints = trust_hints
        self.instructions = instructions
        self.optional = optional
        self.timeout = timeout
        self.start_timeout = start_timeout
        self._address = Address(
            command=_text("command", command),
            args=tuple(_text("args", word) for word in args),
            env=_texts(env),
            env_file=_text("env_file", env_file),
            cwd=_text("cwd", cwd),
            url=url,
            headers=_texts(headers),
            auth=auth,
            transport=transport,
            expand=expand,
            variables=_texts(variables),
        )
        self.__setstate__({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy gets connections of its own. They know it by a key, so it can be collected."""
        self.__dict__.update(state, _key=object())
        weakref.finalize(self, close, self._key).atexit = False

    def close(self) -> None:
        """Stop the server, or end the session, and wait until that is done."""
        close(self._key).result()

    async def aclose(self) -> None:
        """As `close`, without blocking the event loop."""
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

    def _connection(self) -> "Connection":
        return connection_of(self._key, self._address, self.start_timeout)


def _text(what: str, value: Any) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise UsageError(f"An MCP server's {what} must be text, not {type(value).__name__}.")
    return text


def _texts(given: Mapping[str, str] | None) -> dict[str, str]:
    return {key: _text(repr(key), value) for key, value in (given or {}).items()}


async def _request(
    server: MCP, work: Callable[["Client"], Awaitable[T]], *, harmless: bool
) -> tuple[T, "Connection"]:
    """Do work on a server. If its session was lost, do it again, unless it may have been done."""
    connection = server._connection()
    try:
        return await connection.request(work, server.timeout), connection
    except Failure as failure:
        if failure.in_doubt and not harmless:
            raise
        if not await _has_lost_session(server, connection, failure):
            raise
    connection.retire()
    connection = server._connection()
    return await connection.request(work, server.timeout), connection


async def _has_lost_session(server: MCP, connection: "Connection", failure: Failure) -> bool:
    """The protocol's status for a lost session is 404, but many servers answer 400.

    Both may also mean a bad request, and a session may hold state, so it is asked once more.
    """
    if failure.status not in (400, 404):
        return failure.lost and (failure.status or 0) < 400  # a 429, say, is for the model to read
    try:
        await connection.request(lambda client: client.list_tools(None), server.timeout)
    except Failure as second:
        return second.lost or second.status == failure.status
    return False


# Listing


@list_tools.register
async def _list_tools(server: MCP) -> Listing:
    try:
        return await asyncio.wrap_future(submit(_listing(server)))
    except Failure as failure:
        report = failure.report(server.name)
    if not server.optional:
        raise ToolError(report)
    log.warning("Going on without a server's tools. %s", report)
    return []


async def _listing(server: MCP) -> Listing:
    (entries, instructions), connection = await _request(
        server, _tools_and_instructions, harmless=True
    )
    address = connection.address
    listing: Listing = [
        _offered(server, entry, address)
        for entry in entries
        if entry["name"] not in server.exclude
        and (server.only is None or entry["name"] in server.only)
    ]
    if server.instructions and instructions.strip():
        listing.append(address.masked(instructions.strip()))
    return listing


def _offered(server: MCP, entry: dict[str, Json], address: Address) -> ToolSpec | Tool[ToolSpec]:
    schema = _JSON_STRING.sub(lambda text: address.masked(text[0]), json_text(entry["inputSchema"]))
    spec = ToolSpec(server.prefix + entry["name"], address.masked(entry["description"]), schema)
    if not server.trust_hints:
        return spec
    hints = entry["annotations"]
    return Tool(spec, read_only=hints["readOnlyHint"], idempotent=hints["idempotentHint"])


async def _tools_and_instructions(client: "Client") -> tuple[list[dict[str, Json]], str]:
    from fagent.tools.mcp.sdk import code_of

    try:
        return await every_page(client.list_tools), client.instructions
    except Exception as error:
        if code_of(error) == _METHOD_NOT_FOUND and "tools" not in client.capabilities:
            return [], client.instructions  # it has only prompts or resources
        raise


# Calling


@validate.register
def _validate(server: MCP, call: Call, spec: ToolSpec | None = None) -> Validated:
    return validate_listed(call, spec or ToolSpec(call.name))


@invoke.register
async def _invoke(server: MCP, context: Context) -> Result:  # type: ignore[type-arg]
    listed, spec = _as_listed(context)
    arguments = context.validated
    if arguments is None:
        arguments = _validate(server, context.call, spec).values
    running = asyncio.wrap_future(submit(_call(server, context, arguments, listed)))
    try:
        # A sync run cannot cancel this task, so it says through the context that it has stopped.
        while not running.done():
            if context.cancelled:
                raise Failure("was told to cancel the call", in_doubt=True)
            await asyncio.wait([running], timeout=0.1)
        return running.result()
    except Failure as failure:
        if failure.stderr:
            log.warning("%s", failure.report(server.name))
        raise failure.of_call(server.name) from None
    finally:
        running.cancel()


def _as_listed(context: Context[object]) -> tuple[Listed | None, ToolSpec | None]:
    """The list that has the call's tool. Its `source` is the server's name in this run."""
    for listed in context.state.setup.listed:
        for spec in listed.tools or ():
            if spec.name == context.call.name:
                return listed, spec
    return None, None


async def _call(
    server: MCP, context: Context[object], arguments: dict[str, Json], listed: Listed | None
) -> Result:
    name = context.call.name.removeprefix(server.prefix)
    address = server._connection().address

    async def on_progress(done: float, total: float | None, message: str | None) -> None:
        context.progress(address.masked(message or ""), done, total)

    async def call(client: "Client") -> tuple[dict[str, Json], bool]:
        may_change = client.capabilities.get("tools", {}).get("listChanged", False)
        listener = on_progress if context.on_progress else None
        return await client.call_tool(name, arguments, listener), may_change

    (result, may_change), connection = await _request(server, call, harmless=False)
    changes = []
    # Ask, and do not wait to be told: over HTTP the notice can come after the result.
    if listed is not None and (may_change or connection.announced_change):
        changes = await _changed_listing(server, listed)
    text, images, files = content_of(result)
    failed = result.get("isError", False)
    mask = connection.address.masked_error if failed else connection.address.masked
    return Result(mask(text), changes, images, failed, files)


async def _changed_listing(server: MCP, before: Listed) -> list[Listed]:
    try:
        now = listed_of(before.source, await _listing(server))
    except Failure as failure:  # the call has run, so its result must not be lost
        log.warning("%s Its tools stay as last listed.", failure.sentence(server.name))
        return []
    same_marks = (now.read_only, now.idempotent) == (before.read_only, before.idempotent)
    return [] if now == before and same_marks else [now]
