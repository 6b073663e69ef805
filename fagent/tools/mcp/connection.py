"""Connections to servers. All live on one event loop of their own, so they need no locks.

The SDK's client must be entered and left by one task. A `Connection` is that task, and any thread
or loop reaches it through `submit`.
"""

import asyncio
import atexit
import logging
import math
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

from fagent.core.errors import ToolError, UsageError
from fagent.core.extras import extra
from fagent.core.text import clip
from fagent.tools.background import background_loop
from fagent.tools.mcp.address import Address

T = TypeVar("T")
MAX_MESSAGE = 256 * 2**20  # the SDK's 1 MB is less than a screenshot
log = logging.getLogger("fagent.mcp")

_open: dict["Connection", object] = {}  # each with the key of its owner


class Failure(ToolError):
    """A request failed. If `lost`, its connection did too; if `sent`, the server may have acted."""

    sent = lost = False
    stderr = ""


def _finished(value: T) -> "Future[T]":
    future: Future[T] = Future()
    future.set_result(value)
    return future


def submit(work: Coroutine[Any, Any, T]) -> "Future[T]":
    # Not the loop of async tools: one of those may block its loop while it waits for a server.
    return asyncio.run_coroutine_threadsafe(work, background_loop(depth=-1))


def connection_of(owner: object, address: Address, start_timeout: float) -> "Connection":
    """The owner's connection, or a new one if it has none that works."""
    for connection, key in _open.items():
        if key is owner and connection.usable:
            return connection
    connection = Connection(address, start_timeout)
    _open[connection] = owner
    return connection


def close(owner: object = None) -> "Future[None]":
    """End an owner's connections, or all of them."""

    async def end() -> None:
        await asyncio.gather(*[c.close() for c, key in _open.items() if owner in (None, key)])

    return submit(end()) if _open else _finished(None)


class Connection:
    def __init__(self, address: Address, start_timeout: float) -> None:
        with extra("mcp"):
            import anyio
            import mcp  # noqa: F401

        try:
            self.address = address.resolved()
        except UsageError as error:
            raise Failure(f"did not start: {error}") from None
        self.usable = True
        self.announced = False  # the server has said that its tools changed
        self._client: Any = None
        self._requests = 0
        self._cause = "it was closed"
        self._status = 0  # of the last HTTP request
        self._stderr: deque[str] = deque(maxlen=5)
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + start_timeout)
        self._task = asyncio.create_task(self._hold(start_timeout))

    async def request(self, work: Callable[[Any], Awaitable[T]], timeout: float) -> T:
        """What `work` gets from the SDK's client, tried once."""
        import anyio
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        await self._settled.wait()
        if self._client is None:
            raise self._failure(f"did not start: {self._cause}")
        self._requests += 1
        try:
            with anyio.fail_after(timeout):
                return await work(self._client)
        except TimeoutError:
            failure = self._failure(f"gave no answer in {timeout:g} seconds", sent=True)
        except (ConnectionClosedError, SessionNotFoundError):
            self.usable = False
            failure = self._failure("stopped, or lost its connection", sent=True, lost=True)
        except Exception as error:
            failure = self._failure(f"failed: {self._told(error)}", sent=True)
        finally:
            self._requests -= 1
            self._leave_if_idle()
        raise failure  # out here, so that it holds no unmasked error as its context

    async def close(self) -> None:
        self.usable = False
        self._scope.cancel()
        await asyncio.shield(self._task)

    def _leave_if_idle(self) -> None:
        if self._client is not None and not (self.usable or self._requests):
            self._scope.cancel()

    async def _hold(self, start_timeout: float) -> None:
        import anyio
        from mcp import Client

        try:
            async with AsyncExitStack() as stack:
                transport = await (self._http if self.address.url else self._stdio)(stack)
                # A result that breaks its own output schema still tells what happened.
                options: Any = {"cache": None, "validate_tool_results": False}
                with self._scope:
                    async with Client(transport, message_handler=self._hear, **options) as client:
                        self._client, self._scope.deadline = client, math.inf
                        self._settled.set()
                        await anyio.sleep_forever()
            if anyio.current_time() >= self._scope.deadline:
                self._cause = f"it gave no answer in {start_timeout:g} seconds (start_timeout=)"
        except Exception as error:
            self._cause = self._told(error)
        finally:
            self.usable = False
            self._settled.set()
            _open.pop(self, None)

    async def _hear(self, message: Any) -> None:
        self.announced |= getattr(message, "method", "") == "notifications/tools/list_changed"

    async def _http(self, stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        client = httpx2.AsyncClient(
            headers=dict(self.address.headers),
            timeout=None,  # `request` and the start have their own
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            event_hooks={"response": [note]},
        )
        return streamable_http_client(
            self.address.url,
            http_client=await stack.enter_async_context(client),
            max_sse_event_size=MAX_MESSAGE,
            keep_open_on_network_error=True,
        )

    async def _stdio(self, stack: AsyncExitStack) -> Any:
        from mcp import StdioServerParameters, stdio_client

        # Not our own stderr: a notebook has none, and the text could hold secrets or escape codes.
        output, errlog = os.pipe()
        reader = threading.Thread(target=self._read_stderr, args=[output], daemon=True)
        reader.start()

        async def last_words() -> None:
            if self._client is None:
                await asyncio.to_thread(reader.join, 1)

        stack.push_async_callback(last_words)
        at = self.address
        server = StdioServerParameters(
            command=at.command, args=list(at.args), env=dict(at.env), cwd=at.cwd or None
        )
        return self._watched(stdio_client(server, stack.enter_context(os.fdopen(errlog, "w"))))

    @asynccontextmanager
    async def _watched(self, transport: Any) -> AsyncIterator[Any]:
        """Notice a server that ends between calls, so that the next call gets a new one."""
        import anyio

        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay(messages: Any) -> None:
            with send:
                async for message in messages:
                    await send.send(message)
                self.usable = False
                self._leave_if_idle()

        async with transport as (read, write), receive, anyio.create_task_group() as tasks:
            tasks.start_soon(relay, read)
            yield receive, write
            tasks.cancel_scope.cancel()

    def _read_stderr(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as lines:
            for line in filter(str.strip, iter(lambda: lines.readline(2**20), "")):
                shown = clip(self.address.masked_error(line), 300)
                self._stderr.append(shown)
                log.info("%s", shown)

    def _told(self, error: BaseException) -> str:
        while inner := (getattr(error, "exceptions", [error.__cause__])[0]):
            if not isinstance(error, BaseExceptionGroup) and not str(inner):
                break
            error = inner
        text = self.address.masked_error(str(error) or type(error).__name__)
        hint = "; check its headers" if self._status in (401, 403) else ""
        return clip(text, 1000) + (f" (HTTP {self._status}{hint})" if self._status > 400 else "")

    def _failure(self, text: str, sent: bool = False, lost: bool = False) -> Failure:
        failure = Failure(text)
        failure.sent, failure.lost, failure.stderr = sent, lost, "\n".join(self._stderr.copy())
        return failure


def _forget() -> None:
    """A forked child has no thread to run the loop, and its parent's servers are not its own."""
    _inherited.extend(_open)  # collecting their tasks would run their cleanup
    _open.clear()


_inherited: list[Connection] = []
atexit.register(lambda: close().result())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
