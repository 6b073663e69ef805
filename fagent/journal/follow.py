"""Following a stored run: reading its decisions as its writer stores them."""

from time import monotonic

from fagent.core.decisions import Decision
from fagent.core.errors import UsageError
from fagent.core.text import clip
from fagent.journal import ledger
from fagent.journal.database import Database
from fagent.store import lines
from fagent.store.codec import from_json
from fagent.store.files import DAMAGE

_STOPPED = ("done", "halted", "waiting")
_PAGE = 500  # entries in one query
_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1
_SECONDS_TO_APPEAR = 2  # a run that has just been started may not have stored anything yet


class Follower:
    """A place in a stored run. It takes no claim, and folds nothing."""

    def __init__(self, database: Database, id: str, after: int, timeout: float | None) -> None:
        if type(after) is not int or after < 0:
            raise UsageError(
                f"after= is the number of decisions that you have seen, not {clip(repr(after))}."
            )
        self.finished = False  # the run has stopped, and all of it has been read
        self.pause = 0.0  # the seconds to wait before the next `read`
        self._database = database
        self._id = ledger.check_id(id)
        self._after = after
        self._timeout = timeout
        self._run: int | None = None
        self._next_entry = after  # each decision has an entry, so none before this one is wanted
        self._last_news = monotonic()

    def read(self) -> list[Decision]:
        """The decisions that were stored since the last call, if any."""
        head = ledger.head(self._database, self._id)
        if head is None and self._run is None and self._waited() < _SECONDS_TO_APPEAR:
            return self._no_news()
        if head is None or self._run not in (None, head.run):
            raise ledger.missing(self._database, self._id)
        self._run = head.run

        end = min(head.entries, self._next_entry + _PAGE)
        self.finished = end == head.entries and head.status in _STOPPED
        if self._next_entry >= end:
            return self._no_news()
        sql = """SELECT seq, decision FROM fagent_entries WHERE run = ? AND seq >= ? AND seq < ?
            AND position > ? AND decision IS NOT NULL ORDER BY seq"""
        found = self._database.query(sql, head.run, self._next_entry, end, self._after)
        self._next_entry = end
        self._last_news = monotonic()
        self.pause = 0
        return [self._decoded(number, text) for number, text in found]

    def _waited(self) -> float:
        return monotonic() - self._last_news

    def _no_news(self) -> list[Decision]:
        if not self.finished and self._timeout is not None and self._waited() >= self._timeout:
            raise TimeoutError(f"The run {self._id!r} stored nothing for {self._timeout} seconds.")
        self.pause = min(max(2 * self.pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        return []

    def _decoded(self, number: int, text: str) -> Decision:
        try:
            decision: Decision = from_json(lines.parse(text))
        except DAMAGE as error:
            place = ledger.place_of(self._database, self._id)
            raise lines.damaged(place, number, clip(str(error), 400)) from error
        return decision
