"""`Journal`: runs that outlive their process."""

import os
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, Self, TypeVar, overload

from fagent.core.decisions import Decision
from fagent.core.errors import UsageError
from fagent.journal import ledger, memory_table
from fagent.journal.database import open_database
from fagent.journal.follow import Follower
from fagent.journal.ledger import RunInfo, Stored
from fagent.journal.log import Log
from fagent.loop.waiting import ASYNC
from fagent.store.lines import PathLike
from fagent.trace import Trace

T = TypeVar("T")
_KEPT = 256  # folded runs, so that a further question reads only what is new


class Journal:
    """Durable runs, in a SQLite file or at a `postgresql://` URL. Threads and tasks can share it.

    `timeout` is how many seconds to wait for a locked database.
    """

    def __init__(self, place: PathLike, *, read_only: bool = False, timeout: float = 15) -> None:
        self.database = open_database(os.fspath(place), read_only, timeout)
        self._place = str(getattr(self.database, "path", None) or place)
        self._folded: dict[str, Stored] = {}
        self._mutex = threading.Lock()

    @overload
    def load(self, id: str, output: None = None, *, strict: bool = True) -> Trace[str]: ...
    @overload
    def load(self, id: str, output: type[T], *, strict: bool = True) -> Trace[T]: ...
    def load(self, id: str, output: Any = None, *, strict: bool = True) -> Trace[Any]:
        """The run as stored so far. It takes no claim, so it works beside a live writer."""
        stored = self._read(id, strict)
        return ledger.with_doubts(stored.trace, stored.intents).typed(output)

    def follow(
        self, id: str, after: int = 0, *, timeout: float | None = None
    ) -> Iterator[Decision]:
        """A run's decisions after its first `after`, as they are stored, from any process.

        It ends when the run is done, halted or waiting. If the writer dies, it waits for the next
        one, or raises `TimeoutError` once nothing has been stored for `timeout` seconds.

        >>> from fagent import Agent, Finish, run
        >>> journal = Journal(":memory:")
        >>> _ = run(Agent(lambda think: Finish("Hello.")), "Hi", journal=journal, id="a")
        >>> list(journal.follow("a", after=1))
        [Ask(content='Hi'), Finish(text='Hello.')]
        """
        follower = Follower(self.database, id, after, timeout)
        while not follower.finished:
            time.sleep(follower.pause)
            yield from follower.read()

    async def afollow(
        self, id: str, after: int = 0, *, timeout: float | None = None
    ) -> AsyncIterator[Decision]:
        """As `follow`, for `async for`."""
        import asyncio

        follower = Follower(self.database, id, after, timeout)
        while not follower.finished:
            await asyncio.sleep(follower.pause)
            for decision in await ASYNC.call(follower.read):
                yield decision

    def __contains__(self, id: str) -> bool:
        return bool(
            self.database.query("SELECT 1 FROM fagent_runs WHERE id = ?", ledger.check_id(id))
        )

    def runs(
        self,
        prefix: str = "",
        *,
        status: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        """The stored runs, the last changed first. The times filter on that last change."""
        return ledger.runs(self.database, prefix, status, since, until, limit)

    def open(self, id: str) -> Log:
        """Claim a run, new or stored, for a hand-written loop. A second writer gets `Conflict`."""
        log = self.unclaimed(id)
        try:
            log.claim()
        except BaseException:
            log.close()
            raise
        return log

    @asynccontextmanager
    async def aopen(self, id: str) -> AsyncIterator[Log]:
        """As `open`, for `async with`."""
        log = self.unclaimed(id)
        try:
            await ASYNC.call(log.claim)
            yield log
        finally:
            await ASYNC.protected(ASYNC.call(log.close))

    def fork(self, id: str, new_id: str, at: int | None = None) -> Trace[str]:
        """Store the first `at` decisions of a run, or all of them, as a run of its own."""
        stored = self._read(id)
        size = len(stored.trace)
        if new_id in self or (at is not None and not (at and -size < at <= size)):
            raise UsageError(f"A fork needs an id that is not in use, and 0 < at <= {size}.")
        trace = stored.trace[:at]
        if len(trace) == size:
            trace = ledger.with_doubts(trace, stored.intents)
        with self.unclaimed(new_id) as log:
            log.claim(trace)
            log.flush()
        return trace

    def delete(self, id: str) -> None:
        """Remove a run for good. Its forks are copies, and stay whole."""
        self.database.claim(ledger.check_id(id))
        try:
            ledger.delete(self.database, id)
            self._folded.pop(id, None)
        finally:
            self.database.release(id)

    def forget(self, namespace: str) -> None:
        """Remove a namespace's long-term memories for good."""
        memory_table.forget(self.database, namespace)

    def unclaimed(self, id: Any) -> Log:
        """A `Log` that has done no I/O yet."""
        return Log(self.database, id, self._folded.get(id), partial(self._keep, id))

    def _read(self, id: str, strict: bool = True) -> Stored:
        stored = ledger.read(self.database, id, self._folded.get(id), strict)
        if stored is None:
            raise ledger.missing(self.database, id)
        if strict:
            self._keep(id, stored)
        return stored

    def _keep(self, id: str, stored: Stored) -> None:
        with self._mutex:
            self._folded.pop(id, None)
            self._folded[id] = stored
            if len(self._folded) > _KEPT:
                del self._folded[next(iter(self._folded))]

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._place == ":memory:":
            raise UsageError("A journal in memory cannot go to another process. Use a file.")
        return shared, (self._place, self.database.read_only, self.database.timeout)

    def __repr__(self) -> str:
        return f"Journal({self.database.name!r})"


@lru_cache(maxsize=16)
def shared(place: str, read_only: bool = False, timeout: float = 15) -> Journal:
    """One connection for a process, however many tasks it is sent."""
    return Journal(place, read_only=read_only, timeout=timeout)
