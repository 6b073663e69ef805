"""The official SDK, in versions 1 and 2, as one client that gives the protocol's own JSON.

Other agent libraries pin version 1, and a program can install only one.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import anyio
import mcp
from mcp import types
from mcp.shared import exceptions

from fagent.core.values import Json

IS_VERSION_1 = not hasattr(mcp, "Client")
httpx: Any = import_module("httpx" if IS_VERSION_1 else "httpx2")
ProtocolError: type[Exception] = getattr(mcp, "McpError" if IS_VERSION_1 else "MCPError")

OnProgress: TypeAlias = Callable[[float, float | None, str | None], Awaitable[None]]


def supported(function: Callable[..., object], **options: object) -> dict[str, Any]:
    """Those of the options that a function has in this version of the SDK."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in options.items() if name in parameters}


def code_of(error: BaseException) -> int | None:
    """The JSON-RPC code of an error, if it has one."""
    return getattr(error, "error").code if isinstance(error, ProtocolError) else None  # noqa: B009


def says_closed(error: BaseException) -> bool:
    """Whether an error may mean that the connection has closed."""
    if isinstance(error, anyio.ClosedResourceError | anyio.BrokenResourceError):
        return True
    if hasattr(exceptions, "ConnectionClosedError"):
        return isinstance(error, exceptions.ConnectionClosedError)
    return code_of(error) == -32000  # before version 2.4, a server's own error can look the same


def payload_of(message: Any) -> Any:
    """The JSON-RPC object inside what a transport carries. An exception has none."""
    payload = getattr(message, "message", None)
    return getattr(payload, "root", payload)


def _as_json(value: Any) -> dict[str, Json]:
    data: dict[str, Json] = value.model_dump(by_alias=True, mode="json", exclude_none=True)
    return data


@dataclass(frozen=True, repr=False)
class Client:
    """A session with a server, after its handshake."""

    session: Any
    capabilities: dict[str, Json]
    instructions: str

    async def list_tools(self, cursor: str | None) -> dict[str, Json]:
        """One page of the server's tools."""
        if IS_VERSION_1:
            params = types.PaginatedRequestParams(cursor=cursor)
            return _as_json(await self.session.list_tools(params=params))
        return _as_json(await self.session.list_tools(cursor=cursor))

    async def call_tool(
        self, name: str, arguments: dict[str, Json], on_progress: OnProgress | None
    ) -> dict[str, Json]:
        """The result of one call."""
        result = await self.session.call_tool(name, arguments, progress_callback=on_progress)
        return _as_json(result)

    async def abandon(self, request_id: int | str) -> None:
        """Tell the server that nobody waits for a request, as version 2 does by itself."""
        if IS_VERSION_1:
            notice = {"method": "notifications/cancelled", "params": {"requestId": request_id}}
            notification: Any = types.ClientNotification
            await self.session.send_notification(notification.model_validate(notice))


@asynccontextmanager
async def client_over(transport: Any, handshake_only: bool) -> AsyncIterator[Client]:
    """Connect. Version 2 tries the stateless protocol first, unless `handshake_only` is set."""
    if IS_VERSION_1:
        async with transport as streams, mcp.ClientSession(*streams) as session:
            greeting = _as_json(await session.initialize())
            _skip_checks_of_results(session)
            yield Client(session, greeting["capabilities"], greeting.get("instructions", ""))
    else:
        mode: Any = "legacy" if handshake_only else "auto"
        async with mcp.Client(transport, cache=None, mode=mode) as client:
            _skip_checks_of_results(client.session)
            yield Client(client, _as_json(client.server_capabilities), client.instructions or "")


def _skip_checks_of_results(session: Any) -> None:
    """The SDK would list the tools again to check a result, and lose the result if that failed.

    Only from version 2.4 is there an option for this.
    """

    async def accept(*_: object) -> None:
        return None

    session.validate_tool_result = accept
    session._validate_tool_result = accept
