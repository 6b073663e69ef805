"""A journal in a SQLite file. A claim is a lock on a file beside it."""

import os
import sqlite3
import threading
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from fagent.core.errors import JournalError
from fagent.journal.database import TABLES, Database

_MEMORIES = (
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
# Closing any descriptor of a file drops this process's POSIX locks on it, SQLite's among them.
_creating = threading.Lock()


class SQLite(Database):
    errors = (sqlite3.Error, OSError)
    clash = sqlite3.IntegrityError
    begin = "BEGIN IMMEDIATE"
    any_term = " OR "
    search = """SELECT text FROM fagent_terms CROSS JOIN fagent_memories ON id = fagent_terms.rowid
        WHERE fagent_terms MATCH ? AND namespace = ? ORDER BY rank, id DESC LIMIT ?"""

    def __init__(self, place: str, read_only: bool, timeout: float) -> None:
        self.name = place
        self.path = None if place == ":memory:" else Path(place).expanduser().resolve()
        super().__init__(read_only, timeout)

    def _connect(self) -> sqlite3.Connection:
        address = ":memory:"
        if self.path is not None:
            self._create(self.path)
            address = f"{self.path.as_uri()}?mode={'ro' if self.read_only else 'rw'}"
        connection = sqlite3.connect(
            address, timeout=self.timeout, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            if not self._is_journal(connection):
                self._make_tables(connection)
            self._check_version(connection)
            for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                connection.execute(f"PRAGMA {pragma}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _create(self, path: Path) -> None:
        if self.read_only and not path.exists():
            raise JournalError(f"There is no journal at {self.name}.")
        if not self.read_only:
            path.parent.mkdir(parents=True, exist_ok=True)
            with _creating, suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))

    def _is_journal(self, connection: sqlite3.Connection) -> bool:
        """False for an empty database. Anything else is refused before a byte is written."""
        try:
            names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
            names = {"something else"}
        tiny = self.path is not None and self.path.stat().st_size == 1  # SQLite calls it empty
        if "fagent_format" not in names and (names or tiny or self.read_only):
            raise JournalError(f"{self.name} is not a fagent journal. Name one, or a new file.")
        return bool(names)

    def _make_tables(self, connection: sqlite3.Connection) -> None:
        deadline = time.monotonic() + self.timeout
        while True:  # SQLite does not wait for a lock when it changes mode
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        connection.execute(self.begin)
        if not self._is_journal(connection):  # another process may have been first
            for statement in (*TABLES, *_MEMORIES):
                connection.execute(statement)
        connection.execute("COMMIT")

    def _lock(self, id: str) -> Any:
        from filelock import FileLock, Timeout

        if self.path is None:
            return id
        folder = Path(f"{self.path}-claims")
        folder.mkdir(0o700, exist_ok=True)
        lock = FileLock(folder / sha256(id.encode()).hexdigest(), mode=0o600, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def _unlock(self, token: Any) -> None:
        if self.path is not None:
            with suppress(OSError):
                os.unlink(token.lock_file)  # while it is ours: filelock refuses an unlinked file
            token.release()

    def scrub(self) -> None:
        self.write(("INSERT INTO fagent_terms (fagent_terms) VALUES (?)", [["optimize"]]))
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")
