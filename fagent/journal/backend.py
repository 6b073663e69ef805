"""What a journal needs from a kind of database."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

from fagent.store.codec import VERSION

Handle: TypeAlias = Any  # a connection of sqlite3 or of psycopg

# docs/formats.md says what each column holds.
TABLES = (
    "CREATE TABLE fagent_format (version INTEGER NOT NULL)",
    f"INSERT INTO fagent_format VALUES ({VERSION})",
    """CREATE TABLE fagent_runs (
        id TEXT PRIMARY KEY, run BIGINT NOT NULL, created BIGINT NOT NULL, origin TEXT NOT NULL)""",
    """CREATE TABLE fagent_entries (
        run BIGINT NOT NULL, seq INTEGER NOT NULL, position INTEGER NOT NULL, at BIGINT NOT NULL,
        status TEXT NOT NULL, decision TEXT, began TEXT, PRIMARY KEY (run, seq))""",
)


class Backend(ABC):
    """One database. `Database` owns the connections, and hands them to these methods."""

    name: str  # for messages, so it holds no password
    place: str | None  # opens the same database in another process; None if it is in memory
    errors: tuple[type[Exception], ...]  # what the driver raises
    repeated_key: type[Exception]
    begin: str  # starts a transaction that writes

    # If so, a claim lapses when its connection is lost, and outlives a killed writer by a moment.
    server_keeps_claims: bool

    def __init__(self, read_only: bool, timeout: float) -> None:
        self.read_only = read_only
        self.timeout = timeout

    # Connections

    @abstractmethod
    def connect(self) -> Handle:
        """A connection in autocommit mode, to a database that has the tables."""

    @abstractmethod
    def execute(self, handle: Handle, sql: str, parameters: Sequence[object] = ()) -> Any:
        """Run SQL that has `?` for each parameter, and give the cursor."""

    @abstractmethod
    def is_lost(self, handle: Handle) -> bool:
        """Whether the connection must be made again."""

    @abstractmethod
    def reset(self, handle: Handle) -> None:
        """Undo work that was cut short. If that is impossible, leave the connection lost."""

    @abstractmethod
    def leave_to_parent(self, handle: Handle) -> None:
        """In a forked child, let go of a connection without harming the parent's use of it."""

    @abstractmethod
    def describe(self, error: Exception) -> str:
        """The text of one of the driver's errors, with no password."""

    # Claims. Each ends with its process, and taking or freeing one twice is harmless.

    @abstractmethod
    def lock(self, handle: Handle, id: str) -> bool:
        """Take a run's claim without waiting. False if another has it."""

    @abstractmethod
    def unlock(self, handle: Handle, id: str) -> None:
        """Give up a run's claim."""

    @abstractmethod
    def is_locked(self, handle: Handle, id: str) -> bool:
        """Whether anyone has a run's claim."""

    # Deleted text

    @abstractmethod
    def erase_deleted(self, handle: Handle) -> bool:
        """Remove what copies of deleted rows we can. False if a reader still needs them."""

    # Long-term memory

    memories_matching: str  # given a pattern and a namespace: each match's id and length
    after_forgetting: tuple[str, ...]  # SQL that drops the words of deleted memories

    @abstractmethod
    def indexed(self, terms: Sequence[str]) -> str:
        """A memory's terms, as its `terms` column holds them."""

    @abstractmethod
    def patterns(self, terms: Sequence[str]) -> list[str]:
        """For each term, the pattern that finds it in any of its English forms."""
