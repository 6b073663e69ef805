"""`Writer`: every claim and every write of one `Journal`, in the order in which they were asked.

The entries that many runs have waiting are stored in one transaction. Nobody can be sure whether a
transaction was committed when Ctrl-C or a lost connection cut it short, so its entries are sent
again. Any that turn out to be there already are left out, and so none is stored twice.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

from fagent.core.errors import Conflict, JournalError
from fagent.core.text import clip
from fagent.journal import ledger
from fagent.journal.backend import Handle
from fagent.journal.batching import Batcher, Request
from fagent.journal.database import Database, Statement
from fagent.journal.entries import Entry
from fagent.journal.ledger import Head
from fagent.loop.threads import on_thread
from fagent.loop.waiting import BLOCKING, Waiter, block

_SECONDS_FOR_READERS = 1  # that a deletion waits, before it leaves the erasing to a thread


@dataclass(eq=False)
class Claim:
    """The right to write to a run. Only the `Writer` changes it."""

    id: str
    entries: int = 0  # how many are known to be stored
    origin: str | None = None  # as it is stored; None until the run is
    locked: bool = False
    lapsed: bool = False  # it was lost for a time, so another writer may have been at the run


class Append(NamedTuple):
    """A request to store a run's last entries. The first of them may be stored already."""

    claim: Claim
    run: int
    origin: str
    entries: Sequence[Entry]


class Writer:
    """Any thread or task may ask. The methods that take a `handle` run inside a batch."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._backend = database.backend
        self._start_afresh()
        _writers.add(self)

    def _start_afresh(self) -> None:
        self.batcher = Batcher(self._serve)
        self._claims: dict[str, Claim] = {}
        self._locking_handle: Handle = None  # the connection that the claims were taken on
        self._must_erase = False

    # Asking

    async def do(self, work: Callable[[Handle], Any] | Append, waiter: Waiter) -> Any:
        """Have some work done on the writing connection, and give its result."""
        if self._backend.read_only:
            raise JournalError(f"The journal {self.database.name} is open read-only.")
        request = Request(work)
        await self.batcher.wait_for([request], waiter)
        return request.result()

    def write(self, statements: Sequence[Statement]) -> None:
        """Run statements in one transaction. They must be safe to run twice."""
        block(self.do(partial(self.database.write, statements=statements), BLOCKING))

    def has_claim(self, id: str) -> bool:
        """Whether a run is claimed through this writer."""
        return id in self._claims

    def erase_deleted(self) -> None:
        """Remove deleted text from the disk: now, or else as soon as its last reader has gone."""
        is_retrying = self._must_erase
        self._must_erase = True
        deadline = time.monotonic() + min(_SECONDS_FOR_READERS, self._backend.timeout)
        while not self._try_to_erase():
            if time.monotonic() > deadline:
                if not is_retrying:
                    on_thread(self._keep_trying_to_erase)
                return
            time.sleep(0.02)

    def _keep_trying_to_erase(self) -> None:
        while self._must_erase:
            time.sleep(0.1)
            with suppress(JournalError):
                self._try_to_erase()

    def _try_to_erase(self) -> bool:
        def erase(handle: Handle) -> None:
            if self._must_erase and self._backend.erase_deleted(handle):
                self._must_erase = False

        if self._must_erase:
            block(self.do(erase, BLOCKING))
        return not self._must_erase

    def close(self) -> None:
        """Finish the work that is waiting, and close the connections."""
        block(self.batcher.wait_for([Request(None)], BLOCKING))
        with suppress(JournalError):
            self._try_to_erase()
        self._must_erase = False  # SQLite does it when the last connection to the file closes
        self.database.close()

    # Serving

    def _serve(self, requests: Sequence[Request]) -> None:
        appends = [request for request in requests if type(request.work) is Append]
        if appends:
            self._serve_appends(appends)
        self._serve_each([request for request in requests if not request.done])

    def _serve_appends(self, requests: Sequence[Request]) -> None:
        # A run's later request holds all that its earlier one does.
        latest = {request.work.claim: request.work for request in requests}
        began = time.monotonic()
        try:
            self._use(partial(self._append_together, list(latest.values())))
        except _errors_of_requests() as error:
            if self._has_timed_out(began):
                _fail(requests, error)
            return  # each is tried alone, so that one run's trouble is not another's
        for request in requests:
            request.finish()

    def _serve_each(self, requests: Sequence[Request]) -> None:
        for index, request in enumerate(requests):
            if request.done:
                continue
            began = time.monotonic()
            try:
                request.finish(self._serve_one(request.work))
            except _errors_of_requests() as error:
                request.finish(error=error)
                if self._has_timed_out(began):  # each of the rest would wait as long
                    rest = requests[index + 1 :]
                    _fail([other for other in rest if type(other.work) is not Claim], error)

    def _serve_one(self, work: Callable[[Handle], Any] | Append | Claim | None) -> Any:
        if work is None:  # its sender only waits for the requests before it
            return None
        if isinstance(work, Claim):
            return self._release(work)
        if isinstance(work, Append):
            return self._use(partial(self._append_with_checks, work))
        return self._use(work)

    def _has_timed_out(self, began: float) -> bool:
        return time.monotonic() - began > max(0.9 * self._backend.timeout, 0.01)

    def _use(self, work: Callable[[Handle], Any]) -> Any:
        def with_claims_kept(handle: Handle) -> Any:
            if handle is not self._locking_handle and self._backend.server_keeps_claims:
                self._retake_claims(handle)
            return work(handle)

        return self.database.writing.use(with_claims_kept)

    # Claims

    def take(self, claim: Claim, handle: Handle) -> Head | None:
        """Take a claim, and give the run's head. `Conflict` if the run has a writer."""
        if self._claims.setdefault(claim.id, claim) is not claim:
            raise _has_a_writer(claim.id)
        claim.locked = self._backend.lock(handle, claim.id)
        if not claim.locked:
            del self._claims[claim.id]
            raise _has_a_writer(claim.id)
        head = ledger.head(self.database, claim.id, handle)
        if head is not None:
            claim.entries = head.entries
            claim.origin = head.origin
        return head

    def _retake_claims(self, handle: Handle) -> None:
        for claim in self._claims.values():
            claim.lapsed = True
            claim.locked = self._backend.lock(handle, claim.id)
        self._locking_handle = handle

    def _release(self, claim: Claim) -> None:
        if self._claims.get(claim.id) is claim:
            # This needs no new connection: if the old one is lost, then so is the lock.
            self.database.writing.use_if_open(partial(self._backend.unlock, id=claim.id))
            del self._claims[claim.id]

    # Entries

    def _append_together(self, appends: Sequence[Append], handle: Handle) -> None:
        runs = []
        entries: list[Entry] = []
        updates = []
        for claim, run, origin, sent in appends:
            if claim.lapsed or self._claims.get(claim.id) is not claim:
                raise _taken_over(claim.id)
            new = [entry for entry in sent if entry.seq >= claim.entries]
            entries += new
            if new and new[0].seq == 0:
                runs.append((claim.id, run, new[0].at, origin))
            elif origin != claim.origin:
                updates.append(ledger.setting_origin(run, claim.id, origin))
        statements = ledger.inserting("fagent_entries", entries) + updates
        if runs:
            statements += ledger.inserting("fagent_runs", runs)
        if statements:
            self.database.write(handle, statements)
        for claim, _, origin, sent in appends:
            claim.origin = origin
            if sent:
                claim.entries = max(claim.entries, sent[-1].seq + 1)

    def _append_with_checks(self, append: Append, handle: Handle) -> None:
        """Store entries, once it is clear that the stored run holds nothing but our own."""
        claim = append.claim
        if self._claims.get(claim.id) is not claim:
            raise JournalError(f"The log of {claim.id!r} is closed. Open the run again.")
        claim.locked = claim.locked or self._backend.lock(handle, claim.id)
        head = ledger.head(self.database, claim.id, handle)
        is_same_run = claim.entries == 0 if head is None else head.run == append.run
        found = ledger.entries_from(self.database, handle, append.run, claim.entries)
        ours = [entry for entry in append.entries if entry.seq >= claim.entries]
        if not (claim.locked and is_same_run and found == ours[: len(found)]):
            raise _taken_over(claim.id)
        if head is not None:
            if head.entries < claim.entries:
                raise JournalError(f"The database has lost entries of the run {claim.id!r}.")
            claim.origin = head.origin
        claim.entries += len(found)
        claim.lapsed = False
        self._append_together([append], handle)


def _errors_of_requests() -> type[Exception]:
    """On the main thread, any other error may be a signal handler's, and belongs to no request."""
    return JournalError if threading.current_thread() is threading.main_thread() else Exception


def _fail(requests: Sequence[Request], error: Exception) -> None:
    for request in requests:
        request.finish(error=copy(error))  # each run adds its own trace to its error


def _has_a_writer(id: str) -> Conflict:
    return Conflict(f"The run {clip(id)!r} has a live writer. Try again when it finishes.")


def _taken_over(id: str) -> Conflict:
    return Conflict(
        f"The claim on the run {clip(id)!r} was lost, and another writer has taken the run. To "
        "supply a result that was not stored, run it again with after=error.trace."
    )


_writers: WeakSet[Writer] = WeakSet()


def _after_fork_in_child() -> None:
    for writer in _writers:  # the claims and the waiting work stay the parent's
        writer._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
