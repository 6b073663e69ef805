"""A journal in a SQLite file."""

import os
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fagent.core.errors import JournalError
from fagent.journal import file_locks
from fagent.journal.backend import TABLES, Backend

_MEMORY_TABLES = (
    """CREATE TABLE fagent_memories (
        id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, digest TEXT NOT NULL, text TEXT NOT NULL,
        terms TEXT NOT NULL, UNIQUE (namespace, digest))""",
    "CREATE VIRTUAL TABLE fagent_terms USING fts5(terms, content='', tokenize='porter ascii')",
    """CREATE TRIGGER fagent_remember AFTER INSERT ON fagent_memories BEGIN
        INSERT INTO fagent_terms (rowid, terms) VALUES (new.id, new.terms); END""",
    """CREATE TRIGGER fagent_forget AFTER DELETE ON fagent_memories BEGIN
        INSERT INTO fagent_terms (fagent_terms, rowid, terms) VALUES ('delete', old.id, old.terms);
        END""",
)
_PRAGMAS = ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON")

# Closing any descriptor of a file drops this process's locks on it, SQLite's among them. So no
# thread may connect to a new file before the thread that made it has closed it.
_creating = threading.Lock()


class SQLite(Backend):
    """A file, or a database in memory."""

    errors = (sqlite3.Error,)
    repeated_key = sqlite3.IntegrityError
    begin = "BEGIN IMMEDIATE"
    server_keeps_claims = False
    memories_matching = """SELECT id, length(text)
        FROM fagent_terms CROSS JOIN fagent_memories ON id = fagent_terms.rowid
        WHERE fagent_terms MATCH ? AND namespace = ?"""
    after_forgetting = ("INSERT INTO fagent_terms (fagent_terms) VALUES ('optimize')",)

    def __init__(self, place: str, read_only: bool, timeout: float) -> None:
        super().__init__(read_only, timeout)
        self.name = place
        self._path = None if place == ":memory:" else Path(place).expanduser().resolve()
        self.place = None if self._path is None else str(self._path)
        # It is named as a database is, so that `read_file` never opens it.
        self._locks = None if self._path is None else Path(f"{self._path}-claims", "locks.db")

    def connect(self) -> sqlite3.Connection:
        address = ":memory:"
        if self._path is not None:
            self._make_file(self._path)
            address = f"{self._path.as_uri()}?mode={'ro' if self.read_only else 'rw'}"
        handle = sqlite3.connect(
            address, timeout=self.timeout, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            if not self._has_tables(handle):
                self._make_tables(handle)
            for pragma in _PRAGMAS:
                handle.execute(f"PRAGMA {pragma}")
        except BaseException:
            handle.close()
            raise
        return handle

    def _make_file(self, path: Path) -> None:
        if not self.read_only:
            path.parent.mkdir(parents=True, exist_ok=True)
            with _creating, suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        elif not path.exists():
            raise JournalError(f"There is no journal at {self.name}.")

    def _has_tables(self, handle: sqlite3.Connection) -> bool:
        """False for an empty database. Any other that is no journal is refused untouched."""
        refusal = JournalError(f"{self.name} is not a fagent journal. Name one, or a new file.")
        try:
            names = {name for (name,) in handle.execute("SELECT name FROM sqlite_master")}
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise refusal from None
            raise
        if "fagent_format" in names:
            return True
        # SQLite takes a file of one byte for an empty database.
        is_one_byte = self._path is not None and self._path.stat().st_size == 1
        if names or is_one_byte or self.read_only:
            raise refusal
        return False

    def _make_tables(self, handle: sqlite3.Connection) -> None:
        deadline = time.monotonic() + self.timeout
        while True:  # SQLite does not wait for a lock when it changes mode
            try:
                handle.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        handle.execute(self.begin)
        if not self._has_tables(handle):  # another process may have been first
            for statement in (*TABLES, *_MEMORY_TABLES):
                handle.execute(statement)
        handle.execute("COMMIT")

    def execute(
        self, handle: sqlite3.Connection, sql: str, parameters: Sequence[object] = ()
    ) -> sqlite3.Cursor:
        return handle.execute(sql, parameters)

    def is_lost(self, handle: sqlite3.Connection) -> bool:
        return False

    def reset(self, handle: sqlite3.Connection) -> None:
        handle.rollback()

    def leave_to_parent(self, handle: sqlite3.Connection) -> None:
        """A connection to a file is closed before a fork, and one to memory is the child's own."""

    def describe(self, error: Exception) -> str:
        return str(error)

    # No other `Journal` can reach a database in memory, so that needs no locks.

    def lock(self, handle: sqlite3.Connection, id: str) -> bool:
        return self._locks is None or file_locks.lock(self._locks, id, owner=self)

    def unlock(self, handle: sqlite3.Connection, id: str) -> None:
        if self._locks is not None:
            file_locks.unlock(self._locks, id, owner=self)

    def is_locked(self, handle: sqlite3.Connection, id: str) -> bool:
        return self._locks is not None and file_locks.is_locked(self._locks, id)

    def erase_deleted(self, handle: sqlite3.Connection) -> bool:
        # A checkpoint that waited for readers would keep every writer out meanwhile.
        try:
            handle.execute("PRAGMA busy_timeout = 0")
            busy, *_ = handle.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            handle.execute(f"PRAGMA busy_timeout = {int(self.timeout * 1000)}")
        return not busy

    def indexed(self, terms: Sequence[str]) -> str:
        return " ".join(terms)

    def patterns(self, terms: Sequence[str]) -> list[str]:
        return list(terms)
