"""A journal's connections, which threads share.

A connection is made when it is first needed, and again if it was lost. Work that Ctrl-C or an error
cuts short is undone. A forked child makes connections of its own.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakSet

from fagent.core.errors import Conflict, JournalError
from fagent.core.text import clip
from fagent.journal.backend import Backend, Handle
from fagent.store.codec import VERSION

T = TypeVar("T")
Statement = tuple[str, Sequence[object]]  # SQL with `?`, and its parameters


class Connection:
    """One connection, which one thread uses at a time."""

    def __init__(self, backend: Backend) -> None:
        self.version = VERSION  # of the journal's format
        self._backend = backend
        self._handle: Handle = None
        self._mutex = threading.RLock()
        self._needs_reset = False
        with _fork_mutex:
            _connections.add(self)

    @property
    def is_busy(self) -> bool:
        """Whether it seems to be in use. That may change at any moment."""
        return self._needs_reset

    def use(self, work: Callable[[Handle], T]) -> T:
        """The work's result. If the connection turns out to be lost, the work is done again."""
        backend = self._backend
        with self._mutex:
            try:
                return self._use_or_reconnect(work)
            except backend.repeated_key:
                raise Conflict(f"Another writer has added to this run in {backend.name}.") from None
            except backend.errors as error:
                cause = backend.describe(error)
            except OSError as error:
                if error.errno is None:  # not the system's, but such as a signal handler's timeout
                    raise
                cause = backend.describe(error)
        raise JournalError(
            f"The journal {backend.name} cannot be used: {clip(cause, 300)}. Once that is mended, "
            "the run resumes from its last stored decision."
        )

    def use_if_open(self, work: Callable[[Handle], None]) -> None:
        """Do work that a lost connection makes needless. `work` gets None if none is open."""
        with self._mutex, suppress(*self._backend.errors):
            if self._needs_reset:
                self._reset()
            self._try(work)

    def _use_or_reconnect(self, work: Callable[[Handle], T]) -> T:
        if self._needs_reset:
            self._reset()
        if self._handle is not None and not self._backend.is_lost(self._handle):
            try:
                return self._try(work)
            except self._backend.errors:
                if not self._backend.is_lost(self._handle):
                    raise
        self._connect()
        return self._try(work)

    def _try(self, work: Callable[[Handle], T]) -> T:
        self._needs_reset = True  # it stays so if a second Ctrl-C stops the reset below
        try:
            result = work(self._handle)
        except BaseException:
            with suppress(*self._backend.errors):
                self._reset()
            raise
        self._needs_reset = False
        return result

    def _reset(self) -> None:
        if self._handle is not None:
            self._backend.reset(self._handle)
        self._needs_reset = False

    def _connect(self) -> None:
        handle = self._backend.connect()
        try:
            (self.version,) = handle.execute("SELECT version FROM fagent_format").fetchone()
            if self.version > VERSION:
                raise JournalError(
                    f"{self._backend.name} has format {self.version}, newer than {VERSION}. "
                    "Upgrade fagent."
                )
        except BaseException:
            handle.close()
            raise
        self._handle = handle

    def close(self) -> None:
        """Close the connection. Its next use makes it again."""
        with self._mutex:
            handle = self._handle
            self._handle = None
            if handle is not None:
                handle.close()

    def _before_fork(self) -> None:
        self._mutex.acquire()
        # In a child, SQLite would believe that it has its parent's locks, and take none. What the
        # child stored could then be lost when the parent closes the file.
        if self._backend.place is not None and not self._backend.server_keeps_claims:
            self.close()

    def _after_fork_in_child(self) -> None:
        self._mutex = threading.RLock()
        if self._handle is not None:
            self._backend.leave_to_parent(self._handle)


class Database:
    """A connection for writes and claims, and two for reads, so that a slow read stalls no run."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.name = backend.name
        self.writing = Connection(backend)
        if backend.place is None:  # a second connection would be to another database in memory
            self._reading = self._spare = self.writing
        else:
            self._reading = self.writing if backend.read_only else Connection(backend)
            self._spare = Connection(backend)
        self.writing.use(lambda handle: None)  # so that a wrong place is noticed at once

    @property
    def reading(self) -> Connection:
        """A connection to read with."""
        is_spare_free = self._reading.is_busy and not self._spare.is_busy
        return self._spare if is_spare_free else self._reading

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """The rows that a query finds."""
        return self.reading.use(lambda handle: self.rows(handle, sql, *parameters))

    def rows(self, handle: Handle, sql: str, *parameters: object) -> list[Any]:
        """As `query`, on a connection that the caller is using."""
        return list(self.backend.execute(handle, sql, parameters).fetchall())

    def write(self, handle: Handle, statements: Sequence[Statement]) -> None:
        """Run all the statements or none. They are on disk when this returns."""
        execute = self.backend.execute
        if self.writing.version < VERSION:  # an older fagent could misread what is written now
            mark = "UPDATE fagent_format SET version = ? WHERE version < ?"
            statements = [(mark, (VERSION, VERSION)), *statements]
        if len(statements) == 1:
            execute(handle, *statements[0])
        else:
            execute(handle, self.backend.begin)
            for statement in statements:
                execute(handle, *statement)
            execute(handle, "COMMIT")
        self.writing.version = VERSION

    def close(self) -> None:
        """Close the connections."""
        for connection in (self._spare, self._reading, self.writing):
            connection.close()


# A fork waits until no connection is in use, so that the child gets none in the middle of its work.

_connections: WeakSet[Connection] = WeakSet()
_paused: list[Connection] = []
_fork_mutex = threading.RLock()


def _before_fork() -> None:
    _fork_mutex.acquire()
    for connection in list(_connections):
        _paused.append(connection)
        connection._before_fork()


def _after_fork_in_parent() -> None:
    while _paused:
        _paused.pop()._mutex.release()
    _fork_mutex.release()


def _after_fork_in_child() -> None:
    global _fork_mutex
    _fork_mutex = threading.RLock()
    while _paused:
        _paused.pop()._after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
