"""`Journal`: runs that outlive their process."""

import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, Self, TypeVar, overload

from fagent.core.decisions import Decision
from fagent.core.errors import UsageError
from fagent.journal import ledger, memory_table
from fagent.journal.cache import Cache
from fagent.journal.database import Database
from fagent.journal.entries import Stored, with_doubts
from fagent.journal.follow import Follower
from fagent.journal.ledger import RunInfo
from fagent.journal.log import Log
from fagent.journal.places import backend_for
from fagent.journal.waits import pause, reading
from fagent.journal.writer import Writer
from fagent.loop.waiting import ASYNC, BLOCKING, block
from fagent.store.lines import PathLike
from fagent.trace import Trace

T = TypeVar("T")


class Journal:
    """Durable runs, in a SQLite file or in PostgreSQL. Threads and tasks can share one.

    `place` is a path, a `postgresql://` URL or a libpq string. `timeout` is how many seconds to
    wait for a locked database.

    >>> from fagent import Agent, Finish, run
    >>> journal = Journal(":memory:")
    >>> _ = run(Agent(lambda think: Finish("Hello.")), "Hi", journal=journal, id="a")
    >>> journal.load("a").answer, "b" in journal
    ('Hello.', False)
    """

    def __init__(self, place: PathLike, *, read_only: bool = False, timeout: float = 15) -> None:
        self.database = Database(backend_for(os.fspath(place), read_only, timeout))
        self.writer = Writer(self.database)
        self._cache = Cache()

    # Reading. None of this takes a claim, so it all works beside a live writer.

    @overload
    def load(
        self, id: str, output: None = None, *, strict: bool = True, doubts: bool = True
    ) -> Trace[str]: ...
    @overload
    def load(
        self, id: str, output: type[T], *, strict: bool = True, doubts: bool = True
    ) -> Trace[T]: ...
    def load(
        self, id: str, output: Any = None, *, strict: bool = True, doubts: bool = True
    ) -> Trace[Any]:
        """The run so far, ending with an `Interrupt` for each call that began and has no result.

        So nothing that goes on from the trace repeats such a call, even if it is still running.
        To show a live run, or to `follow` it from where the trace ends, pass `doubts=False`: the
        trace then holds the stored decisions alone.

        >>> from fagent import Act, Agent, Call, run
        >>> def pay() -> str:
        ...     return f"{len(journal.load('a'))} and {len(journal.load('a', doubts=False))}"
        >>> journal = Journal(":memory:")
        >>> agent = Agent(lambda think: Act([Call("pay")]), [pay], max_steps=1)
        >>> run(agent, "Pay.", journal=journal, id="a").state.messages[-1].content
        '4 and 3'
        """
        stored = self._read(id, strict)
        return (with_doubts(stored) if doubts else stored.trace).typed(output)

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
        follower = Follower(self.database, id, after, timeout)
        while not follower.finished:
            await pause(follower.pause, ASYNC)
            for decision in await reading(follower.read, ASYNC):
                yield decision

    def __contains__(self, id: str) -> bool:
        return ledger.head(self.database, ledger.check_id(id)) is not None

    def is_live(self, id: str) -> bool:
        """Whether a run has a writer just now, in any process.

        >>> journal = Journal(":memory:")
        >>> with journal.open("a"):
        ...     journal.is_live("a"), journal.is_live("b")
        (True, False)
        """
        if self.writer.has_claim(ledger.check_id(id)):
            return True
        return self.database.reading.use(partial(self.database.backend.is_locked, id=id))

    def runs(
        self,
        prefix: str = "",
        *,
        status: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        """The stored runs, the last changed first. The times filter on that last change.

        >>> from fagent import Agent
        >>> journal = Journal(":memory:")
        >>> with journal.open("ticket-7") as log:
        ...     _ = log.begin(Agent(print), "Hi")
        >>> [(info.id, info.status, info.decisions) for info in journal.runs("ticket-")]
        [('ticket-7', 'thinking', 2)]
        """
        return ledger.runs(self.database, prefix, status, since, until, limit)

    def _read(self, id: str, strict: bool = True) -> Stored:
        known = self._cache.slot(ledger.check_id(id)).stored
        head = ledger.head(self.database, id)
        if head is None:
            raise ledger.missing(self.database, id)
        stored = ledger.read(self.database, id, head, known, strict)
        if strict:
            self._cache.keep(id, stored)
        return stored

    # Writing

    def open(self, id: str) -> Log:
        """Claim a run, new or stored, for a hand-written loop. A second writer gets `Conflict`.

        `Log` has an example.
        """
        log = self.unclaimed(id)
        try:
            block(log.acquire(None, BLOCKING))
        except BaseException:
            log.close()
            raise
        return log

    @asynccontextmanager
    async def aopen(self, id: str) -> AsyncIterator[Log]:
        """As `open`, for `async with`."""
        log = self.unclaimed(id)
        try:
            await log.acquire(None, ASYNC)
            yield log
        finally:
            await log.release(ASYNC)

    def fork(self, id: str, new_id: str, at: int | None = None) -> Trace[str]:
        """Store the first `at` decisions of a run, or all of them, as a run of its own.

        >>> from fagent import Agent, Finish, run
        >>> journal = Journal(":memory:")
        >>> _ = run(Agent(lambda think: Finish("Hello.")), "Hi", journal=journal, id="a")
        >>> journal.fork("a", "b", at=2).status
        'thinking'
        """
        stored = self._read(id)
        trace = with_doubts(stored).typed(None)
        size = len(trace)
        if at is not None and not (at and -size < at <= size):
            raise UsageError(f"A fork of {id!r} needs 0 < at <= {size}.")
        if len(trace[:at]) < len(stored.trace):  # a fork of all that is stored has all its doubts
            trace = trace[:at]
        with self.unclaimed(new_id) as log:
            if new_id in self:
                raise UsageError(f"A fork needs an id that is not in use, and {new_id!r} is.")
            block(log.acquire(trace, BLOCKING))
        return trace

    def delete(self, id: str) -> None:
        """Remove a run for good. Its forks are copies, and stay whole.

        >>> from fagent import Agent, Finish, run
        >>> journal = Journal(":memory:")
        >>> _ = run(Agent(lambda think: Finish("Hello.")), "Hi", journal=journal, id="a")
        >>> journal.delete("a")
        >>> journal.runs()
        []
        """
        with self.unclaimed(id) as log:
            head = block(log.take_claim(BLOCKING))
            if head is None:
                raise ledger.missing(self.database, id)
            self.writer.write(ledger.deleting(head.run, id))
            self._cache.drop(id)
        self.writer.erase_deleted()

    def forget(self, namespace: str) -> None:
        """Remove a namespace's long-term memories for good."""
        memory_table.forget(self.writer, namespace)

    # For the rest of fagent

    def unclaimed(self, id: Any) -> Log:
        """A `Log` that has done no I/O yet."""
        return Log(self.writer, self._cache, id)

    def pin(self, id: str) -> object:
        """An object that keeps a run folded in memory for as long as the caller holds it."""
        return self._cache.slot(ledger.check_id(id))

    def close(self) -> None:
        """Close the connections. If the journal is used again, they are made again."""
        self.writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        backend = self.database.backend
        if backend.place is None:
            raise UsageError("A journal in memory cannot go to another process. Use a file.")
        return shared, (backend.place, backend.read_only, backend.timeout)

    def __repr__(self) -> str:
        return f"Journal({self.database.name!r})"


@lru_cache(maxsize=16)
def shared(place: str, read_only: bool = False, timeout: float = 15) -> Journal:
    """One journal for a process, however many tasks it is sent.

    >>> shared(":memory:") is shared(":memory:")
    True
    """
    return Journal(place, read_only=read_only, timeout=timeout)
