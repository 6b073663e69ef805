"""One connection to a journal's database, shared by threads. Subclasses hold only what differs."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from fagent.core.errors import Conflict, JournalError
from fagent.core.text import clip
from fagent.store.codec import VERSION

# A run is its entries in order. `began` lists the calls that started once the entry was stored; an
# entry may hold nothing else. `status` and `position` spare a listing the fold.
TABLES = (
    "CREATE TABLE fagent_format (version INTEGER NOT NULL)",
    f"INSERT INTO fagent_format VALUES ({VERSION})",
    """CREATE TABLE fagent_runs (
        id TEXT PRIMARY KEY, run BIGINT NOT NULL, created BIGINT NOT NULL, origin TEXT NOT NULL)""",
    """CREATE TABLE fagent_entries (
        run BIGINT NOT NULL, seq INTEGER NOT NULL, position INTEGER NOT NULL, at BIGINT NOT NULL,
        status TEXT NOT NULL, decision TEXT, began TEXT, PRIMARY KEY (run, seq))""",
)
Statement = tuple[str, Sequence[Sequence[Any]]]  # SQL with `?`, and the rows to run it for
_inherited: list[Any] = []  # a parent process's connections: closing them here would harm it


class Database(ABC):
    name: str  # for messages: it holds no password
    errors: tuple[type[Exception], ...]
    clash: type[Exception]  # what a repeated key raises
    begin = "BEGIN"
    search: str  # of memories, given terms, a namespace and a limit
    any_term: str  # joins the terms of a search

    def __init__(self, read_only: bool, timeout: float) -> None:
        self.read_only, self.timeout = read_only, timeout
        self._connection: Any = None
        self._process, self._mutex = os.getpid(), threading.RLock()
        self._claims: dict[str, Any] = {}
        self.query("SELECT 1")

    @abstractmethod
    def _connect(self) -> Any:
        """A connection in autocommit mode, to a database that has the tables."""

    @abstractmethod
    def _lock(self, id: str) -> Any:
        """A token for the run's claim, which dies with this process; None if it is taken."""

    @abstractmethod
    def _unlock(self, token: Any) -> None: ...

    def _sql(self, sql: str) -> str:
        return sql

    def _lost(self) -> bool:
        return False

    def scrub(self) -> None:  # noqa: B027
        """Leave no copy of deleted rows behind, where that is in our hands."""

    def _check_version(self, connection: Any) -> None:
        (version,) = connection.execute("SELECT version FROM fagent_format").fetchone()
        if version > VERSION:
            raise JournalError(
                f"{self.name} has format {version}, newer than {VERSION}. Upgrade fagent."
            )

    @contextmanager
    def _using(self) -> Iterator[Any]:
        if self._process != os.getpid():
            _inherited.append(self._connection)
            self._process, self._mutex = os.getpid(), threading.RLock()
            self._connection, self._claims = None, {}
        with self._mutex:
            try:
                if self._connection is None or self._lost():
                    self._connection = self._connect()
                yield self._connection
            except self.clash as error:
                raise Conflict(f"Another writer has added to this run in {self.name}.") from error
            except self.errors as error:
                raise JournalError(
                    f"The journal {self.name} cannot be used: {clip(self._cause(error), 300)}. "
                    "Once that is mended, the run resumes from its last stored decision."
                ) from None

    def _cause(self, error: Exception) -> str:
        return str(error)

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        def ask() -> list[Any]:
            with self._using() as connection:
                return list(connection.execute(self._sql(sql), parameters).fetchall())

        try:
            return ask()
        except JournalError:
            if not self._lost():
                raise
        return ask()  # the server went away while we were idle, and may be back

    def write(self, *statements: Statement, claim: str | None = None) -> None:
        """All the statements or none, on disk when this returns."""
        self._require_writable()
        with self._using() as connection:
            if claim is not None:
                self._keep(claim)
            if len(statements) == 1 == len(statements[0][1]):
                connection.execute(self._sql(statements[0][0]), statements[0][1][0])
                return
            try:
                connection.execute(self.begin)
                for sql, rows in statements:
                    connection.cursor().executemany(self._sql(sql), rows)
                connection.execute("COMMIT")
            except BaseException:
                with suppress(*self.errors):
                    connection.execute("ROLLBACK")
                raise

    def _require_writable(self) -> None:
        if self.read_only:
            raise JournalError(f"The journal {self.name} is open read-only.")

    def claim(self, id: str) -> None:
        """Become the run's one writer, among all threads, processes and machines."""
        self._require_writable()
        self.query("SELECT 1")
        with self._using():
            self._claims[id] = self._locked(id, taken=id in self._claims)

    def _locked(self, id: str, taken: bool = False) -> Any:
        token = None if taken else self._lock(id)
        if token is None:
            raise Conflict(f"The run {clip(id)!r} has a live writer. Try again when it finishes.")
        return token

    def _keep(self, id: str) -> None:  # noqa: B027
        """Take the claim again, if it lapsed with a connection."""

    def release(self, id: str) -> None:
        with self._mutex:
            if id in self._claims:
                with suppress(*self.errors):  # a lost connection has released it already
                    self._unlock(self._claims.pop(id))

    def close(self) -> None:
        with self._mutex:
            if self._connection is not None and self._process == os.getpid():
                self._connection.close()
                self._connection = None


def open_database(place: str, read_only: bool, timeout: float) -> Database:
    if place.startswith(("postgres://", "postgresql://")):
        from fagent.journal.postgres import Postgres

        return Postgres(place, read_only, timeout)
    if "://" in place:
        scheme = clip(place.partition("://")[0])
        raise JournalError(f"A journal is a file's path or a postgresql:// URL, not {scheme}://.")
    from fagent.journal.sqlite import SQLite

    return SQLite(place, read_only, timeout)
