"""The SQL for runs, written once for both databases."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple, get_args

from toolz import partition_all

from fagent.core.errors import FormatError, JournalError, UsageError
from fagent.core.state import Status
from fagent.core.text import clip
from fagent.journal.backend import Handle
from fagent.journal.database import Database, Statement
from fagent.journal.entries import Entry, Intents, Stored, intents_after, intents_after_marks
from fagent.store import lines
from fagent.store.files import DAMAGE, extended, first_of
from fagent.trace import Trace

_STATUSES = get_args(Status)
_ROWS_IN_A_STATEMENT = 100
_RUNS_AND_LAST_ENTRIES = """fagent_runs r CROSS JOIN fagent_entries e WHERE e.run = r.run
    AND e.seq = (SELECT max(seq) FROM fagent_entries WHERE run = r.run)"""


class RunInfo(NamedTuple):
    """A stored run, as `Journal.runs` lists it."""

    id: str
    status: str
    decisions: int
    created: datetime
    updated: datetime


class Head(NamedTuple):
    """Where a stored run has got to."""

    run: int
    entries: int
    status: str
    origin: str


def check_id(id: object) -> str:
    """The id, if a run may have it.

    >>> check_id("ticket-7")
    'ticket-7'
    """
    if not (isinstance(id, str) and id.isprintable() and 0 < len(id) <= 500):
        raise UsageError(f"A run's id is 1 to 500 printable characters, not {clip(repr(id))}.")
    return id


def missing(database: Database, id: str) -> JournalError:
    """The error for a run that is not there."""
    return JournalError(f"{database.name} has no run {clip(id)!r}. `runs` lists those it has.")


def place_of(database: Database, id: str) -> str:
    """A run's name in a message about damage."""
    return f"{database.name}, run {id!r}"


# Reading


def head(database: Database, id: str, handle: Handle = None) -> Head | None:
    """The end of a stored run, without the rest. `handle` is a connection that is in use."""
    sql = f"SELECT r.run, e.seq + 1, e.status, r.origin FROM {_RUNS_AND_LAST_ENTRIES} AND r.id = ?"
    found = database.query(sql, id) if handle is None else database.rows(handle, sql, id)
    return Head(*found[0]) if found else None


def is_current(known: Stored, head: Head) -> bool:
    """Whether nothing has been stored since `known` was read."""
    return (known.run, known.entries, known.origin) == (head.run, head.entries, head.origin)


def read(
    database: Database, id: str, head: Head, known: Stored | None, strict: bool = True
) -> Stored:
    """The run up to its head. Only the entries after those in `known` are read and folded."""
    place = place_of(database, id)
    if known is None or known.run != head.run or known.entries > head.entries:
        known = Stored(head.run, head.origin, _first(place, head.origin))
    if is_current(known, head):
        return known
    sql = """SELECT seq, decision, began FROM fagent_entries
        WHERE run = ? AND seq >= ? AND seq < ? ORDER BY seq"""
    rows = database.query(sql, head.run, known.entries, head.entries)
    if not rows and known.entries < head.entries:  # it was deleted just now
        raise missing(database, id)

    trace = extended(known.trace, place, _records(place, rows, known.entries), strict)
    if head.origin != known.origin:
        trace = trace.with_meta(**_first(place, head.origin).meta)
    intents = _intents(place, known, rows, trace)
    characters = known.characters + sum(len(text) for _, text, _ in rows if text)
    return Stored(head.run, head.origin, trace, head.entries, intents, characters)


def _first(place: str, origin: str) -> Trace[Any]:
    try:
        parsed = lines.parse(origin)
    except FormatError as error:
        raise lines.damaged(place, 0, error) from None
    return first_of(place, 0, parsed)


def _records(place: str, rows: Sequence[Any], first: int) -> Iterator[tuple[int, Any]]:
    for expected, (seq, text, _) in enumerate(rows, first):
        if seq != expected:
            raise lines.damaged(place, seq, "the entry before it is missing")
        if text is not None:
            try:
                record = lines.parse(text)
            except FormatError as error:
                raise lines.damaged(place, seq, error) from None
            yield seq, record


def _intents(place: str, known: Stored, rows: Sequence[Any], trace: Trace[Any]) -> Intents:
    intents = known.intents
    decisions = iter(trace[len(known.trace) :])
    for seq, text, marks in rows:
        if text is not None:
            intents = intents_after(intents, next(decisions))
        if marks is not None:
            try:
                intents = intents_after_marks(intents, marks, known)
            except DAMAGE as error:
                raise lines.damaged(place, seq, f"its marks are not valid: {error}") from None
    return intents


def entries_from(database: Database, handle: Handle, run: int, seq: int) -> list[Entry]:
    """A run's entries from one of them on."""
    sql = "SELECT * FROM fagent_entries WHERE run = ? AND seq >= ? ORDER BY seq"
    return [Entry(*row) for row in database.rows(handle, sql, run, seq)]


def runs(
    database: Database,
    prefix: str,
    status: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int | None,
) -> list[RunInfo]:
    """The runs that pass each filter that is given, the last changed first."""
    if status not in (None, *_STATUSES):
        raise UsageError(f"{status!r} is not a status. They are: {', '.join(_STATUSES)}.")
    filters: dict[str, object] = {}
    if prefix:
        filters[f"substr(r.id, 1, {len(prefix)}) = ?"] = check_id(prefix)
    if status is not None:
        filters["e.status = ?"] = status
    if since is not None:
        filters["e.at >= ?"] = round(since.timestamp() * 1e6)
    if until is not None:
        filters["e.at < ?"] = round(until.timestamp() * 1e6)
    found = database.query(
        f"""SELECT r.id, e.status, e.position, r.created, e.at
        FROM {" AND ".join([_RUNS_AND_LAST_ENTRIES, *filters])} ORDER BY e.at DESC, r.id LIMIT ?""",
        *filters.values(),
        2**62 if limit is None else limit,
    )
    return [
        RunInfo(id, status, decisions, _as_time(created), _as_time(updated))
        for id, status, decisions, created, updated in found
    ]


def _as_time(microseconds: int) -> datetime:
    return datetime.fromtimestamp(microseconds / 1e6, UTC)


# Writing


def inserting(table: str, rows: Sequence[Sequence[object]]) -> list[Statement]:
    """Statements that add rows, many to each, as each statement costs a wait.

    >>> inserting("points", [(1, 2), (3, 4)])
    [('INSERT INTO points VALUES (?,?),(?,?)', [1, 2, 3, 4])]
    """
    statements: list[Statement] = []
    for some in partition_all(_ROWS_IN_A_STATEMENT, rows):
        one_row = ",".join("?" * len(some[0]))
        values = ",".join([f"({one_row})"] * len(some))
        statements.append((f"INSERT INTO {table} VALUES {values}", list(chain(*some))))
    return statements


def setting_origin(run: int, id: str, origin: str) -> Statement:
    """The statement that stores a run's new `meta`."""
    return "UPDATE fagent_runs SET origin = ? WHERE id = ? AND run = ?", (origin, id, run)


def deleting(run: int, id: str) -> list[Statement]:
    """The statements that remove a run."""
    return [
        ("DELETE FROM fagent_entries WHERE run = ?", [run]),
        ("DELETE FROM fagent_runs WHERE id = ? AND run = ?", [id, run]),
    ]
