"""A connection to a server, and what is known of a request that failed on it.

The SDK's client must be entered and left by one task. A `Connection` owns that task. All
connections live on one event loop (see `pool.py`), so they need no locks.
"""

import asyncio
import logging
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import anyio

from fagent.core.errors import UsageError
from fagent.core.text import clip
from fagent.tools.mcp import transports
from fagent.tools.mcp.address import Address
from fagent.tools.mcp.failures import Failure
from fagent.tools.mcp.listing import usable_tools
from fagent.tools.mcp.sdk import Client, client_over, code_of, payload_of, says_closed

T = TypeVar("T")
log = logging.getLogger("fagent.mcp")

_SECONDS_TO_LEAVE = 10
_TIMED_OUT = -32001  # as a proxy answers when the server behind it does not
_UNREADABLE = (-32700, -32600)  # the codes that the SDK gives to a reply that it cannot read


@dataclass
class _Request:
    """What has been seen of one request, which may take several JSON-RPC messages."""

    scope: anyio.CancelScope
    ids: list[int | str] = field(default_factory=list)
    status: int | None = None  # over HTTP, of its last message
    got_error: bool = False

    @property
    def was_turned_away(self) -> bool:
        """Whether it is certain that the server did nothing with it."""
        if self.status is None or len(self.ids) != 1:
            return not self.ids
        return self.status == transports.UNREACHABLE or (
            400 <= self.status < 500 and self.status not in (408, 499)
        )


_current_request: ContextVar[_Request | None] = ContextVar("current_request", default=None)


class Connection:
    """Starts to connect when it is made. Once it is not `usable`, it never is again."""

    def __init__(self, address: Address, start_timeout: float) -> None:
        try:
            self.address = address.resolved()
        except UsageError as error:
            raise Failure(f"did not start: {error}") from None
        self.usable = True
        self.announced_change = False  # the server has said that its tools changed
        self._client: Client | None = None
        self._requests: list[_Request] = []
        self._cause = "it was closed"  # of its not starting
        self._start_status: int | None = None
        self._stderr: deque[str] = deque(maxlen=5)
        self._settled = asyncio.Event()  # it has started, or has failed to
        self._leaving = asyncio.Event()
        self._deadline = anyio.current_time() + start_timeout
        self._scope = anyio.CancelScope()  # of the start
        self.task = asyncio.create_task(self._hold(start_timeout))

    async def request(self, work: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        """What `work` gets from the server, tried once. Raises `Failure`."""
        await self._settled.wait()
        if self._client is None:
            raise Failure(f"did not start: {self._cause}", stderr=self._stderr_tail())
        if self.task.done():
            raise Failure("stopped", lost=True, stderr=self._stderr_tail())
        request = _Request(anyio.CancelScope(deadline=anyio.current_time() + timeout))
        self._requests.append(request)
        _current_request.set(request)
        try:
            with request.scope:
                return await work(self._client)
            failure = self._unanswered(request, timeout)
        except Exception as error:
            failure = self._failed(request, error)
        except asyncio.CancelledError:
            await self._abandon(request)
            raise
        finally:
            _current_request.set(None)
            self._requests.remove(request)
            self._leave_if_idle()
        if request.scope.cancelled_caught:
            await self._abandon(request)
        raise failure  # out here, so that it holds no unmasked error as its context

    def retire(self) -> None:
        """Take no more requests, and close when those in flight have ended."""
        self.usable = False
        self._leave_if_idle()

    async def close(self) -> None:
        """Close now, and wait until the server has stopped or the session has ended."""
        self.usable = False
        self._leaving.set()
        if self._client is None:
            self._scope.cancel()
        await asyncio.shield(self.task)

    def _leave_if_idle(self) -> None:
        if self._client is not None and not self.usable and not self._requests:
            self._leaving.set()

    async def _abandon(self, request: _Request) -> None:
        if self._client is not None and self.usable and request.ids:
            with suppress(Exception), anyio.move_on_after(1):
                await self._client.abandon(request.ids[-1])

    # Failures

    def _unanswered(self, request: _Request, timeout: float) -> Failure:
        if anyio.current_time() < request.scope.deadline:
            return self._lost(request)
        return Failure(
            f"gave no answer in {timeout:g} seconds",
            in_doubt=bool(request.ids),
            stderr=self._stderr_tail(),
        )

    def _lost(self, request: _Request) -> Failure:
        self.usable = False
        return Failure(
            f"stopped, or lost its connection{_status_note(request.status)}",
            in_doubt=not request.was_turned_away,
            lost=True,
            status=request.status,
            stderr=self._stderr_tail(),
        )

    def _failed(self, request: _Request, error: Exception) -> Failure:
        answered = self._was_answered(request, error)
        if says_closed(error) and not answered:
            return self._lost(request)
        return Failure(
            f"failed: {self._told(error)}{_status_note(request.status)}",
            in_doubt=not (request.was_turned_away or answered),
            answered=answered and not request.was_turned_away,
            status=request.status,
            stderr=self._stderr_tail(),
        )

    def _was_answered(self, request: _Request, error: Exception) -> bool:
        """Whether the server itself answered with an error. Over HTTP, the SDK makes some up."""
        if not request.got_error or code_of(error) == _TIMED_OUT:
            return False
        if not self.address.url or request.status in (400, 404):
            return True
        made_up = says_closed(error) or code_of(error) in _UNREADABLE
        return request.status in (200, 202) and not made_up

    def _told(self, error: BaseException) -> str:
        """The first cause of an error that has words, without any secret."""
        while True:
            if isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            elif error.__cause__ is not None and str(error.__cause__):
                error = error.__cause__
            else:
                return clip(self.address.masked_error(str(error) or type(error).__name__), 1000)

    def _stderr_tail(self) -> str:
        return "\n".join(self._stderr.copy())

    # The task that holds the connection open

    async def _hold(self, start_timeout: float) -> None:
        try:
            await self._serve_by_some_transport()
            if anyio.current_time() >= self._deadline:
                self._cause = f"it gave no answer in {start_timeout:g} seconds (start_timeout=)"
        except Exception as error:
            self._cause = self._told(error) + _status_note(self._start_status)
        finally:
            self.usable = False
            self._settled.set()
            for request in self._requests:
                request.scope.cancel()

    async def _serve_by_some_transport(self) -> None:
        address = self.address
        if not address.url:
            return await self._serve(transports.stdio(address, self._note_stderr))
        if address.transport != "sse":
            try:
                return await self._serve(transports.streamable_http(address, self._note_status))
            except Exception:
                # The protocol's own way to tell that a server has only the older transport.
                if address.transport or self._client or self._start_status not in (400, 404, 405):
                    raise
        await self._serve(transports.sse(address, self._note_status), handshake_only=True)

    async def _serve(self, transport: Any, handshake_only: bool = False) -> None:
        """Connect, and stay connected until it is time to leave."""
        self._scope = anyio.CancelScope(deadline=self._deadline)
        if not self.usable:  # it was closed before this task first ran
            return
        with self._scope:
            async with client_over(self._watched(transport), handshake_only) as client:
                self._client = client
                self._scope.deadline = math.inf
                self._settled.set()
                await self._leaving.wait()
                self._scope.deadline = anyio.current_time() + _SECONDS_TO_LEAVE

    @asynccontextmanager
    async def _watched(self, transport: Any) -> AsyncIterator[transports.Streams]:
        """The transport's streams, with each message noted on its way."""
        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay(messages: Any) -> None:
            with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in messages:
                    self._note_message(payload_of(message))
                    await send.send(message)
                if self._client is not None:
                    self.retire()  # a server that ends between calls is started for the next

        async with transport as (read, write), receive, anyio.create_task_group() as tasks:
            tasks.start_soon(relay, read)
            yield receive, _NotingIds(write)
            tasks.cancel_scope.cancel()

    def _note_message(self, payload: Any) -> None:
        if getattr(payload, "method", "") == "notifications/tools/list_changed":
            self.announced_change = True
        if hasattr(payload, "error") and (request := self._sender(payload.id)):
            request.got_error = True
        result = getattr(payload, "result", None)
        if isinstance(result, dict) and isinstance(result.get("tools"), list):
            # The SDK would refuse the whole list for one entry that is not to the letter.
            result["tools"] = usable_tools(result["tools"])

    def _note_status(self, id: object, status: int) -> None:
        if self._client is None:
            self._start_status = status
        elif request := self._sender(id):
            request.status = status
            if status == transports.BROKEN:
                request.scope.cancel()

    def _sender(self, id: object) -> _Request | None:
        return next((request for request in self._requests if id in request.ids), None)

    def _note_stderr(self, line: str) -> None:
        shown = clip(self.address.masked_error(line), 300)
        self._stderr.append(shown)
        log.info("%s", shown)


@dataclass
class _NotingIds:
    """A stream to write to, which tells the current request the id that the SDK gave it."""

    stream: Any

    async def send(self, message: Any) -> None:
        request = _current_request.get()
        payload = payload_of(message)
        if request is not None and hasattr(payload, "method") and hasattr(payload, "id"):
            request.ids.append(payload.id)
        await self.stream.send(message)

    async def aclose(self) -> None:
        await self.stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


def _status_note(status: int | None) -> str:
    if status in (401, 403):
        return f" (HTTP {status}; check its headers or auth)"
    return f" (HTTP {status})" if status and status >= 400 else ""
