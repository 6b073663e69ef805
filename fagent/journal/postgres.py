"""A journal in PostgreSQL. A claim is an advisory lock, which ends with its connection."""

import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from fagent.core.errors import JournalError
from fagent.core.extras import extra
from fagent.journal.backend import TABLES, Backend, Handle
from fagent.secrets import masked, passwords_in

with extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus

_MEMORY_TABLES = (
    """CREATE TABLE fagent_memories (
        id BIGINT GENERATED ALWAYS AS IDENTITY, namespace TEXT NOT NULL, digest TEXT NOT NULL,
        text TEXT NOT NULL, terms TEXT NOT NULL, PRIMARY KEY (namespace, digest),
        words tsvector GENERATED ALWAYS AS (to_tsvector('english', terms)) STORED)""",
    "CREATE INDEX ON fagent_memories USING gin (words)",
)
# Both ends notice a silent peer within about 15 seconds, which frees a dead machine's claims.
_CLIENT_OPTIONS = {
    "keepalives_idle": 5,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 15000,
}
# A session holds claims while a model thinks, so it must not be ended for being idle.
_SESSION = """SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 3;
    SET tcp_keepalives_count = 3; SET tcp_user_timeout = 15000; SET client_encoding = 'UTF8';
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""


class Postgres(Backend):
    """The database at a URL or a libpq connection string."""

    errors = (psycopg.Error,)
    repeated_key = psycopg.errors.UniqueViolation
    begin = "BEGIN"
    server_keeps_claims = True
    memories_matching = """SELECT id, length(text) FROM fagent_memories
        WHERE words @@ to_tsquery('english', ?) AND namespace = ?"""
    after_forgetting = ()

    def __init__(self, place: str, read_only: bool, timeout: float) -> None:
        super().__init__(read_only, timeout)
        self.place = place
        try:
            given: dict[str, Any] = conninfo_to_dict(place)
        except (psycopg.Error, UnicodeError):  # libpq would quote the part that it cannot read
            raise JournalError(
                "The journal's PostgreSQL address cannot be read. Check the names of its options. "
                "In a URL, percent-encode the password; in a libpq string, put it in 'quotes'."
            ) from None
        self.name = masked(_without_credentials(place, given))
        self._passwords = _passwords(place, given)
        self._options = {**_CLIENT_OPTIONS, "connect_timeout": max(int(timeout), 2), **given}
        self._schema = ""
        self._asked: dict[int, Handle] = {}  # the locks that each connection may have

    def connect(self) -> Handle:
        handle: Handle = psycopg.connect(autocommit=True, **self._options)
        try:
            handle.execute(f"{_SESSION}; SET lock_timeout = {max(int(self.timeout * 1000), 1)}")
            (self._schema,) = handle.execute("SELECT current_schema()").fetchone()
            if not self._has_tables(handle):
                self._make_tables(handle)
        except BaseException:
            handle.close()
            raise
        return handle

    def _has_tables(self, handle: Handle) -> bool:
        sql = "SELECT FROM pg_tables WHERE schemaname = %s AND tablename = 'fagent_format'"
        return bool(handle.execute(sql, [self._schema]).rowcount)

    def _make_tables(self, handle: Handle) -> None:
        if self.read_only:
            raise JournalError(f"There is no journal in {self.name}.")
        with handle.transaction():
            handle.execute("SELECT pg_advisory_xact_lock(%s)", [self._key("")])
            if not self._has_tables(handle):  # another process may have been first
                for statement in (*TABLES, *_MEMORY_TABLES):
                    handle.execute(statement)

    def execute(self, handle: Handle, sql: str, parameters: Sequence[object] = ()) -> Any:
        return handle.execute(sql.replace("?", "%s"), parameters)

    def is_lost(self, handle: Handle) -> bool:
        return bool(handle.closed)

    def reset(self, handle: Handle) -> None:
        if handle.info.transaction_status == TransactionStatus.ACTIVE:
            handle.close()  # a query was sent, and its reply was never read
        elif not handle.closed:
            handle.rollback()

    def leave_to_parent(self, handle: Handle) -> None:
        # While the child had the socket open, the parent's claims would outlive the parent.
        if not handle.closed:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), handle.fileno(), inheritable=False)
            handle.close()

    def describe(self, error: Exception) -> str:
        return masked(str(error), self._passwords)

    def _key(self, id: str) -> int:
        digest = sha256(f"fagent {self._schema} {id}".encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    def lock(self, handle: Handle, id: str) -> bool:
        self.unlock(handle, id)  # the server counts, so a lock that is taken twice would stay
        key = self._key(id)
        self._asked[key] = handle
        (granted,) = handle.execute("SELECT pg_try_advisory_lock(%s)", [key]).fetchone()
        if not granted:
            del self._asked[key]
        return bool(granted)

    def unlock(self, handle: Handle, id: str) -> None:
        key = self._key(id)
        if key in self._asked and self._asked[key] is handle:
            handle.execute("SELECT pg_advisory_unlock(%s)", [key])
        self._asked.pop(key, None)

    def is_locked(self, handle: Handle, id: str) -> bool:
        sql = """SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database
            WHERE locktype = 'advisory' AND datname = current_database() AND objsubid = 1
            AND (classid::bigint << 32 | objid::bigint) = %s"""
        return bool(handle.execute(sql, [self._key(id)]).rowcount)

    def erase_deleted(self, handle: Handle) -> bool:
        return True  # the files are the server's: its vacuum and its log's retention decide

    def indexed(self, terms: Sequence[str]) -> str:
        return " ".join(_sealed_stems(terms))

    def patterns(self, terms: Sequence[str]) -> list[str]:
        # The plain term finds memories of format 1, which PostgreSQL stemmed in its own way.
        return [f"{stem} | {term}" for stem, term in zip(_sealed_stems(terms), terms, strict=True)]


def _sealed_stems(terms: Sequence[str]) -> list[str]:
    """Each term as SQLite stems it, so that both databases find the same words.

    PostgreSQL would stem some words differently, and drop others, such as the name "Will". It
    leaves a word alone if that has a digit.

    >>> _sealed_stems(["orders", "will"])
    ['worder0', 'wwill0']
    """
    with closing(sqlite3.connect(":memory:")) as stemmer:
        stemmer.execute("CREATE VIRTUAL TABLE words USING fts5(text, tokenize='porter ascii')")
        stemmer.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance)")
        stemmer.execute("INSERT INTO words VALUES (?)", [" ".join(terms)])
        stems = stemmer.execute("SELECT term FROM stems ORDER BY offset")
        return [f"w{stem}0" for (stem,) in stems]


def _without_credentials(place: str, options: dict[str, Any]) -> str:
    """A name for the database.

    >>> _without_credentials("postgresql://app:hunter2@db/shop?sslmode=require", {})
    'postgresql://db/shop'
    """
    if place.startswith(("postgres://", "postgresql://")):
        address, _, query = place.partition("?")
        if passwords_in(f"?{query}"):  # an @ after the ? is then part of that password
            place = address
        return re.sub(r"(?<=://).*@|\?.*", "", place, flags=re.DOTALL)
    shown = [key for key in ("service", "host", "hostaddr", "port", "dbname") if key in options]
    return " ".join(f"{key}={options[key]}" for key in shown) or "PostgreSQL"


def _passwords(place: str, options: dict[str, Any]) -> list[str]:
    """The passwords, and their parts: libpq takes what follows an @ or a / for a host or a name."""
    found = [options.get("password", ""), *passwords_in(place)]
    found += re.findall(r"://[^:/]*:(.*)@", place)
    parts = [part for password in found for part in re.split("[@/:?]", password)]
    return [text for text in (*found, *parts, *map(unquote, parts)) if text]
