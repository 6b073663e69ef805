"""The three ways to reach a server: a program's pipes, streamable HTTP, and the older SSE."""

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeAlias

from fagent.tools.mcp.address import Address
from fagent.tools.mcp.sdk import IS_VERSION_1, httpx, supported

MAX_MESSAGE = 256 * 2**20  # the SDK's 1 MB is less than a screenshot
UNREACHABLE = 0  # in the place of an HTTP status, when no connection could be made
BROKEN = -1  # and when the connection broke in the middle of the reply

Streams: TypeAlias = tuple[Any, Any]  # to read messages from, and to write them to
# Told the JSON-RPC id that an HTTP request carried, if any, and the status that it got.
OnStatus: TypeAlias = Callable[[object, int], None]


@asynccontextmanager
async def stdio(address: Address, on_stderr: Callable[[str], None]) -> AsyncIterator[Streams]:
    """Run a server's program, and pass each line of its stderr to `on_stderr`."""
    from mcp import StdioServerParameters, stdio_client

    # Not our own stderr: a notebook has none, and the text could hold secrets or escape codes.
    read_end, write_end = os.pipe()
    reader = threading.Thread(target=_read_lines, args=[read_end, on_stderr], daemon=True)
    reader.start()
    program = StdioServerParameters(
        command=address.command,
        args=list(address.args),
        env=dict(address.env),
        cwd=address.cwd or None,
    )
    try:
        with os.fdopen(write_end, "w") as stderr:
            async with stdio_client(program, stderr) as streams:
                yield streams
    except Exception:
        await asyncio.to_thread(reader.join, 1)  # its last words may say why it failed
        raise


def _read_lines(descriptor: int, on_line: Callable[[str], None]) -> None:
    with open(descriptor, encoding="utf-8", errors="replace") as lines:
        while line := lines.readline(2**20):
            if line.strip():
                on_line(line)


@asynccontextmanager
async def streamable_http(address: Address, on_status: OnStatus) -> AsyncIterator[Streams]:
    """Connect by streamable HTTP."""
    from mcp.client.streamable_http import streamable_http_client as connect

    options = supported(connect, max_sse_event_size=MAX_MESSAGE, keep_open_on_network_error=True)
    async with (
        _HTTPClient(address, on_status) as client,
        connect(address.url, http_client=client, **options) as streams,
    ):
        yield streams[0], streams[1]


@asynccontextmanager
async def sse(address: Address, on_status: OnStatus) -> AsyncIterator[Streams]:
    """Connect by HTTP with server-sent events, as the protocol did before 2025."""
    from mcp.client.sse import sse_client

    def make_client(*_: object, **__: object) -> Any:
        return _HTTPClient(address, on_status)

    options = supported(sse_client, max_sse_event_size=MAX_MESSAGE)
    async with sse_client(address.url, httpx_client_factory=make_client, **options) as streams:
        yield streams


class _HTTPClient(httpx.AsyncClient):  # type: ignore[misc]
    """Reports each request's status. The SDK's errors do not say whether a call arrived."""

    def __init__(self, address: Address, on_status: OnStatus) -> None:
        super().__init__(
            headers=dict(address.headers),
            auth=address.auth,
            timeout=None,  # each request, and the start, has its own
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )
        self._on_status = on_status

    async def send(self, request: Any, **options: Any) -> Any:
        try:
            response = await super().send(request, **options)
        except httpx.ConnectError:
            self._on_status(_id_in(request), UNREACHABLE)
            raise
        if request.method == "POST":
            id = _id_in(request)
            self._on_status(id, response.status_code)
            if IS_VERSION_1:
                response.stream = _Body(response.stream, lambda: self._on_status(id, BROKEN))
        return response


class _Body(httpx.AsyncByteStream):  # type: ignore[misc]
    """Reports a reply that breaks off, for which version 1 of the SDK would wait for ever."""

    def __init__(self, stream: Any, on_break: Callable[[], None]) -> None:
        self._stream = stream
        self._on_break = on_break

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        except httpx.TransportError:
            self._on_break()
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()


def _id_in(request: Any) -> object:
    with suppress(ValueError, httpx.StreamError):
        message = json.loads(request.content)
        if "method" in message:  # and not our answer to a request of the server's
            return message.get("id")
    return None
