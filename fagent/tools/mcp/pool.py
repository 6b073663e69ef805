"""The open connections, each with its owner, on one event loop that any thread can reach."""

import asyncio
import atexit
import os
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from fagent.core.extras import extra
from fagent.tools.background import background_loop
from fagent.tools.mcp.address import Address

if TYPE_CHECKING:
    from fagent.tools.mcp.connection import Connection

T = TypeVar("T")

_owners: dict["Connection", object] = {}
_inherited: list["Connection"] = []


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start work on the connections' loop."""
    # Not the loop of async tools: one of those may block its loop while it waits for a server.
    return asyncio.run_coroutine_threadsafe(work, background_loop(depth=-1))


def connection_of(owner: object, address: Address, start_timeout: float) -> "Connection":
    """The owner's connection, or a new one if it has none that works. Call it on their loop."""
    with extra("mcp"):
        from fagent.tools.mcp.connection import Connection

    for connection, its_owner in _owners.items():
        if its_owner is owner and connection.usable:
            return connection
    connection = Connection(address, start_timeout)
    _owners[connection] = owner
    connection.task.add_done_callback(lambda _: _owners.pop(connection, None))
    return connection


def close(owner: object = None) -> Future[None]:
    """End an owner's connections, or all of them."""

    async def close_each() -> None:
        chosen = [each for each, its_owner in _owners.items() if owner in (None, its_owner)]
        await asyncio.gather(*(connection.close() for connection in chosen))

    if _owners:
        return submit(close_each())
    nothing_to_do: Future[None] = Future()
    nothing_to_do.set_result(None)
    return nothing_to_do


def _forget() -> None:
    """A parent's servers are not its forked child's to use or to stop."""
    _inherited.extend(_owners)  # collecting their tasks would run their cleanup
    _owners.clear()


atexit.register(lambda: close().result())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
