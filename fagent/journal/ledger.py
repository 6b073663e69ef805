"""Runs as rows: the journal's SQL, written once for both databases."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

from fagent.core.decisions import Decision, Deny, Hold, Observe, innermost
from fagent.core.errors import FormatError, JournalError, UsageError
from fagent.core.state import Status
from fagent.core.text import clip
from fagent.journal.database import Database, Statement
from fagent.store import lines
from fagent.store.codec import to_json
from fagent.store.files import extended, first_of, origin_of
from fagent.trace import Trace

_STATUSES = get_args(Status)
_APPEND = "INSERT INTO fagent_entries VALUES (?, ?, ?, ?, ?, ?, ?)"


class RunInfo(NamedTuple):
    id: str
    status: str
    decisions: int
    created: datetime
    updated: datetime


@dataclass(frozen=True)
class Stored:
    """A run as far as it is in the database."""

    run: int = field(default_factory=lambda: secrets.randbits(62))  # never reused, as an id may be
    trace: Trace[Any] = field(default_factory=Trace)
    entries: int = 0
    began: frozenset[str] = frozenset()  # calls that started, and have no result


@dataclass
class Entry:
    position: int
    status: str
    decision: str | None = None
    began: list[str] = field(default_factory=list)


def entry(decision: Decision, position: int, status: str) -> Entry:
    return Entry(position, status, lines.as_line(to_json(decision), spaced=False).decode())


def settles(decision: Decision) -> str | None:
    """The address of the call whose outcome a decision records, or hands to a person."""
    path, inner = innermost(decision)
    return "/".join((*path, inner.call_id)) if isinstance(inner, Observe | Hold | Deny) else None


def check_id(id: object) -> str:
    if not (isinstance(id, str) and id.isprintable() and 0 < len(id) <= 500):
        raise UsageError(f"A run's id is 1 to 500 printable characters, not {clip(repr(id))}.")
    return id


def read(database: Database, id: str, known: Stored | None, strict: bool = True) -> Stored | None:
    """The stored run. Only the entries after those in `known` are read and folded."""
    found = database.query("SELECT run, origin FROM fagent_runs WHERE id = ?", check_id(id))
    if not found:
        return None
    (run, origin), place = found[0], f"{database.name}, run {id!r}"
    if known is None or known.run != run:
        known = Stored(run, first_of(place, 0, lines.parse(origin)))
    sql = "SELECT seq, decision, began FROM fagent_entries WHERE run = ? AND seq >= ? ORDER BY seq"
    rows = database.query(sql, run, known.entries)

    def records() -> Iterator[tuple[int, Any]]:
        for expected, (seq, decision, _) in enumerate(rows, known.entries):
            try:
                if seq != expected:
                    raise FormatError("the entry before it is missing")
                if decision is not None:
                    yield seq, lines.parse(decision)
            except FormatError as error:
                raise lines.damaged(place, seq, error) from None

    trace = extended(known.trace, place, records(), strict)
    began, fresh = set(known.began), iter(trace[len(known.trace) :])
    for _, decision, started in rows:
        if decision is not None:
            began.discard(settles(next(fresh)))
        if started is not None:
            began.update(json.loads(started))
    return Stored(run, trace, known.entries + len(rows), frozenset(began))


def append(database: Database, id: str, stored: Stored, entries: Sequence[Entry]) -> None:
    now = time.time_ns() // 1000
    rows = [
        (
            stored.run,
            seq,
            e.position,
            now,
            e.status,
            e.decision,
            json.dumps(e.began) if e.began else None,
        )
        for seq, e in enumerate(entries, stored.entries)
    ]
    statements: list[Statement] = [(_APPEND, rows)]
    if not stored.entries:
        run = id, stored.run, now, json.dumps(origin_of(stored.trace))
        statements.append(("INSERT INTO fagent_runs VALUES (?, ?, ?, ?)", [run]))
    database.write(*statements, claim=id)


def delete(database: Database, id: str) -> None:
    found = database.query("SELECT run FROM fagent_runs WHERE id = ?", id)
    if not found:
        raise missing(database, id)
    database.write(
        ("DELETE FROM fagent_entries WHERE run = ?", found),
        ("DELETE FROM fagent_runs WHERE id = ?", [[id]]),
        claim=id,
    )
    database.scrub()


def missing(database: Database, id: str) -> JournalError:
    return JournalError(f"{database.name} has no run {clip(id)!r}. `runs` lists those it has.")


def runs(
    database: Database, prefix: str, status: str | None, since: Any, until: Any, limit: int | None
) -> list[RunInfo]:
    if status not in (None, *_STATUSES):
        raise UsageError(f"{status!r} is not a status. They are: {', '.join(_STATUSES)}.")
    filters = {
        f"substr(r.id, 1, {len(prefix)}) = ?": prefix and check_id(prefix),
        "e.status = ?": status,
        "e.at >= ?": since and round(since.timestamp() * 1e6),
        "e.at < ?": until and round(until.timestamp() * 1e6),
    }
    chosen = {f" AND {sql}": value for sql, value in filters.items() if value not in (None, "")}
    found = database.query(
        f"""SELECT r.id, e.status, e.position, r.created, e.at
        FROM fagent_runs r CROSS JOIN fagent_entries e WHERE e.run = r.run
        AND e.seq = (SELECT max(seq) FROM fagent_entries WHERE run = r.run){"".join(chosen)}
        ORDER BY e.at DESC, r.id LIMIT ?""",
        *chosen.values(),
        2**62 if limit is None else limit,
    )
    return [
        RunInfo(*row[:3], *(datetime.fromtimestamp(t / 1e6, UTC) for t in row[3:])) for row in found
    ]
