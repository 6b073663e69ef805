"""A journal in PostgreSQL. A claim is an advisory lock, which dies with its connection."""

import re
import time
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from fagent.core.errors import JournalError
from fagent.core.extras import extra
from fagent.journal.database import TABLES, Database

with extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_MEMORIES = (
    """CREATE TABLE fagent_memories (
        id BIGINT GENERATED ALWAYS AS IDENTITY, namespace TEXT NOT NULL, digest TEXT NOT NULL,
        text TEXT NOT NULL, terms TEXT NOT NULL, PRIMARY KEY (namespace, digest),
        words tsvector GENERATED ALWAYS AS (to_tsvector('english', terms)) STORED)""",
    "CREATE INDEX ON fagent_memories USING gin (words)",
)
# Both ends notice a silent peer within about 15 seconds, which frees a dead machine's claims.
_CLIENT = {"keepalives_idle": 5, "keepalives_interval": 3, "keepalives_count": 3}
_SESSION = """SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 3;
    SET tcp_keepalives_count = 3; SET tcp_user_timeout = 15000; SET client_encoding = 'UTF8';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""


class Postgres(Database):
    errors = (psycopg.Error, OSError)
    clash = psycopg.errors.UniqueViolation
    any_term = " | "
    search = """SELECT text FROM fagent_memories, to_tsquery('english', ?) AS query
        WHERE words @@ query AND namespace = ?
        ORDER BY ts_rank(words, query) DESC, id DESC LIMIT ?"""

    def __init__(self, url: str, read_only: bool, timeout: float) -> None:
        self._url = url
        self.name = re.sub(r"(?<=://).*@|\?.*", "", url, flags=re.DOTALL)
        super().__init__(read_only, timeout)

    def _connect(self) -> Any:
        defaults = {**_CLIENT, "connect_timeout": max(int(self.timeout), 2)}
        options: Any = defaults | {"tcp_user_timeout": 15000} | conninfo_to_dict(self._url)
        connection: Any = psycopg.connect(autocommit=True, **options)
        try:
            connection.execute(f"{_SESSION}; SET lock_timeout = {max(int(self.timeout * 1000), 1)}")
            (self._schema,) = connection.execute("SELECT current_schema()").fetchone()
            self._make_tables(connection)
            self._check_version(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _make_tables(self, connection: Any) -> None:
        def exists() -> bool:
            sql = "SELECT FROM pg_tables WHERE schemaname = %s AND tablename = 'fagent_format'"
            return bool(connection.execute(sql, [self._schema]).rowcount)

        if exists():
            return
        if self.read_only:
            raise JournalError(f"There is no journal in {self.name}.")
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [self._key("")])
            for statement in () if exists() else (*TABLES, *_MEMORIES):
                connection.execute(statement)

    def _sql(self, sql: str) -> str:
        return sql.replace("?", "%s")

    def _lost(self) -> bool:
        return self._connection is not None and self._connection.closed

    def _cause(self, error: Exception) -> str:
        """libpq quotes a URL that it cannot read, password and all."""
        text = str(error).replace(self._url, self.name)
        for found in re.findall(r"://[^:/]*:(.*)@|password=([^&]*)", self._url):
            for secret in filter(None, re.split("[@/]", "".join(found))):
                text = text.replace(secret, "…").replace(unquote(secret), "…")
        return text

    def _key(self, id: str) -> int:
        return int.from_bytes(
            sha256(f"fagent {self._schema} {id}".encode()).digest()[:8], signed=True
        )

    def _lock(self, id: str) -> Any:
        key = self._key(id)
        for pause in (0, 0.01, 0.03):  # the server takes a moment to notice a killed writer
            time.sleep(pause)
            if self._connection.execute("SELECT pg_try_advisory_lock(%s)", [key]).fetchone()[0]:
                return self._connection, key
        return None

    def _keep(self, id: str) -> None:
        if self._claims[id][0] is not self._connection:
            self._claims[id] = self._locked(id)

    def _unlock(self, token: Any) -> None:
        connection, key = token
        connection.execute("SELECT pg_advisory_unlock(%s)", [key])
