"""Runs as rows: the journal's SQL, written once for both databases."""

import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

from fagent.core.decisions import Decision, Deny, Hold, Interrupt, Observe, address, innermost
from fagent.core.errors import FormatError, InvalidDecision, JournalError, UsageError
from fagent.core.state import Status
from fagent.core.text import clip
from fagent.core.values import evolve, make
from fagent.journal.database import Database, Statement
from fagent.store import lines
from fagent.store.codec import from_json, to_json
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
    rows: int = 0
    intents: frozenset[Interrupt] = frozenset()  # of the jobs that began, and have not ended

    @property
    def run_key(self) -> str:
        """The first part of each `context.key` in this run."""
        return f"{self.run:016x}"


@dataclass
class Row:
    """A row that is yet to be stored: a decision, and the intents that begin or end with it."""

    position: int
    status: str
    decision: str | None = None
    began: list[Interrupt] = field(default_factory=list)
    ended: list[Interrupt] = field(default_factory=list)

    def end(self, intent: Interrupt) -> None:
        """End an intent. One that has not been stored yet need never be."""
        if intent in self.began:
            self.began.remove(intent)
        else:
            self.ended.append(intent)


def row(decision: Decision, position: int, status: str) -> Row:
    """The row for a decision, given the length and the status of the trace that ends with it."""
    return Row(position, status, lines.as_line(to_json(decision), spaced=False).decode())


def intent_ended_by(decision: Decision) -> Interrupt | None:
    """The intent whose outcome a decision records, or puts in doubt. Such an end takes no mark."""
    path, inner = innermost(decision)
    if isinstance(inner, Interrupt):
        return evolve(inner, call_id=address(path, inner.call_id))
    if isinstance(inner, Observe | Hold | Deny):
        return make(Interrupt, call_id=address(path, inner.call_id))
    return None


def with_doubts(trace: Trace[Any], intents: Iterable[Interrupt]) -> Trace[Any]:
    """The trace, with each job that began and has not ended put in doubt (law 12)."""
    for intent in sorted(intents, key=repr):
        with suppress(InvalidDecision):  # a new question has closed its call
            trace = trace.then(intent)
    return trace


def _marks(row: Row) -> str | None:
    """The `began` column. A call's intent is just its address, as its key follows from that."""
    marks: list[object] = [{"ended": to_json(intent)} for intent in row.ended]
    for intent in row.began:
        marks.append(intent.call_id if intent.effect is None else {"began": to_json(intent)})
    return json.dumps(marks) if marks else None


def _apply_marks(intents: set[Any], marks: str, run_key: str) -> None:
    for mark in json.loads(marks):
        if isinstance(mark, str):
            intents.add(Interrupt(mark, key=f"{run_key}:{mark}"))
        elif "began" in mark:
            intents.add(from_json(mark["began"]))
        else:
            intents.discard(from_json(mark["ended"]))


def check_id(id: object) -> str:
    if not (isinstance(id, str) and id.isprintable() and 0 < len(id) <= 500):
        raise UsageError(f"A run's id is 1 to 500 printable characters, not {clip(repr(id))}.")
    return id


class Head(NamedTuple):
    """Where a stored run has got to."""

    run: int
    entries: int
    status: str


def head(database: Database, id: str) -> Head | None:
    """The end of a stored run, without reading the rest."""
    sql = """SELECT r.run, e.seq + 1, e.status FROM fagent_runs r CROSS JOIN fagent_entries e
        WHERE r.id = ? AND e.run = r.run
        AND e.seq = (SELECT max(seq) FROM fagent_entries WHERE run = r.run)"""
    found = database.query(sql, id)
    return Head(*found[0]) if found else None


def read(database: Database, id: str, known: Stored | None, strict: bool = True) -> Stored | None:
    """The stored run. Only the entries after those in `known` are read and folded."""
    found = database.query("SELECT run, origin FROM fagent_runs WHERE id = ?", check_id(id))
    if not found:
        return None
    (run, origin), place = found[0], f"{database.name}, run {id!r}"
    if known is None or known.run != run:
        known = Stored(run, first_of(place, 0, lines.parse(origin)))
    sql = "SELECT seq, decision, began FROM fagent_entries WHERE run = ? AND seq >= ? ORDER BY seq"
    rows = database.query(sql, run, known.rows)

    def records() -> Iterator[tuple[int, Any]]:
        for expected, (seq, decision, _) in enumerate(rows, known.rows):
            try:
                if seq != expected:
                    raise FormatError("the entry before it is missing")
                if decision is not None:
                    yield seq, lines.parse(decision)
            except FormatError as error:
                raise lines.damaged(place, seq, error) from None

    trace = extended(known.trace, place, records(), strict)
    intents = set(known.intents)
    fresh = iter(trace[len(known.trace) :])
    for _, decision, marks in rows:
        if decision is not None:
            stepped = next(fresh)
            if intents:
                intents.discard(intent_ended_by(stepped))
        if marks is not None:
            _apply_marks(intents, marks, known.run_key)
    trace = trace.with_meta(**lines.parse(origin).get("meta", {}))
    return Stored(run, trace, known.rows + len(rows), frozenset(intents))


def append(
    database: Database, id: str, stored: Stored, rows: Sequence[Row], meta: Mapping[str, Any]
) -> None:
    """Store rows after those in `stored`, and the run's `meta` if it has changed."""
    now = time.time_ns() // 1000
    values = [
        (stored.run, seq, row.position, now, row.status, row.decision, _marks(row))
        for seq, row in enumerate(rows, stored.rows)
    ]
    statements: list[Statement] = [(_APPEND, values)]
    if not stored.rows or meta != stored.trace.meta:
        origin = json.dumps(origin_of(stored.trace.with_meta(**meta)))
        if stored.rows:
            statements.append(("UPDATE fagent_runs SET origin = ? WHERE id = ?", [(origin, id)]))
        else:
            run = id, stored.run, now, origin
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
