"""`Log`: the one writer of a stored run."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Self

from fagent.core.decisions import Decision
from fagent.core.effects import Effect
from fagent.core.errors import JournalError, UsageError
from fagent.core.state import State
from fagent.core.values import evolve
from fagent.journal import ledger
from fagent.journal.database import Database
from fagent.journal.ledger import Entry, Stored
from fagent.loop.agent import Agent
from fagent.loop.opening import as_decision, opening
from fagent.loop.plan import Job, Scope, conclude, plan
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.loop.world import execute
from fagent.trace import Trace


class Log:
    """A run's claim and its state. It makes a hand-written loop durable:

    with journal.open("ticket-7") as log:
        log.begin(agent, "Refund order 7.")
        while todo := effects(log.state):
            log.step(log.perform(todo[0], agent))
    """

    trace: Trace[Any]
    scope: Scope

    def __init__(
        self, database: Database, id: str, known: Stored | None, keep: Callable[[Stored], None]
    ) -> None:
        self.id, self._database, self._known, self._keep = (
            ledger.check_id(id),
            database,
            known,
            keep,
        )
        self.pending: list[Entry] = []  # stored together, before anything depends on them
        self._began: set[str] = set()
        self._claimed = self._closed = False
        # A cancelled task leaves its thread running, so that `close` may meet `claim` or `flush`.
        self._mutex = threading.Lock()

    @property
    def state(self) -> State:
        return self.trace.state

    def begin(self, agent: Agent[Any], prompt: str | Decision | None = None) -> State:
        """Configure the run and ask its question, or resume it, exactly as `run` would."""
        return self._step(*opening(self.state, agent, as_decision(prompt), resumes=True))

    def step(self, decision: Decision) -> State:
        """Step a decision and store it."""
        return self._step(decision)

    def perform(self, effect: Effect, agent: Agent[Any]) -> Decision:
        """As `fagent.perform`. A call that began before and has no result gives `Hold`."""
        return block(self._perform(effect, agent, BLOCKING))

    async def abegin(self, agent: Agent[Any], prompt: str | Decision | None = None) -> State:
        return await ASYNC.call(lambda: self.begin(agent, prompt))  # type: ignore[no-any-return]

    async def astep(self, decision: Decision) -> State:
        return await ASYNC.call(lambda: self.step(decision))  # type: ignore[no-any-return]

    async def aperform(self, effect: Effect, agent: Agent[Any]) -> Decision:
        return await self._perform(effect, agent, ASYNC)

    def close(self) -> None:
        """Store what is left, and give up the claim."""
        with self._mutex:
            claimed, self._claimed, self._closed = self._claimed, False, True
            if not claimed:
                return
            try:
                # Intents that are still here belong to calls that never started.
                self._began -= {address for entry in self.pending for address in entry.began}
                self.pending = [evolve(e, began=[]) for e in self.pending if e.decision]
                self._write()
                self._keep(self._stored)
            finally:
                self._database.release(self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _step(self, *decisions: Decision) -> State:
        for decision in decisions:
            self.note(decision, self.trace.then(decision))
        self.flush()
        return self.state

    async def _perform(self, effect: Effect, agent: Agent[Any], waiter: Waiter) -> Decision:
        job = plan(effect, self.state, agent, self.scope)
        if type(job) is not Job:
            return job
        self.intend(job)
        await waiter.call(self.flush)
        return conclude(job, await execute(job, waiter))

    # What the loop uses. It gathers entries, and flushes them before it acts.

    def claim(self, seed: Trace[Any] | None = None, began: Iterable[str] = ()) -> None:
        """Take the claim and read the run. A `seed` starts it, or is what it failed to store."""
        with self._mutex:
            if self._closed:
                return
            self._database.claim(self.id)
            self._claimed = True
            self._stored = Stored() if seed is None else Stored(trace=seed.whole[:0])
            self._stored = ledger.read(self._database, self.id, self._known) or self._stored
            self.trace, self._began = self._stored.trace, set(self._stored.began)
            self.scope = Scope(f"{self._stored.run:016x}", self._began)
        if seed is not None:
            if seed.whole[: len(self.trace)] != self.trace:
                raise UsageError(
                    f"The stored run {self.id!r} is not the beginning of the trace given. "
                    "Leave out after= to go on with it, or use a new id to fork."
                )
            for decision in seed.whole[len(self.trace) :]:
                self.note(decision, self.trace.then(decision))
            if began and not self._stored.entries:  # a fork inherits the doubt
                self._mark(*sorted(began))
                self.flush()

    def note(self, decision: Decision, trace: Trace[Any]) -> None:
        self.pending.append(ledger.entry(decision, len(trace), trace.status))
        self.trace = trace
        if self._began:
            self._began.discard(ledger.settles(decision))

    def intend(self, job: Job) -> None:
        """Note that a call is about to begin."""
        if address := job.unrepeatable:
            self._mark(address)

    def _mark(self, *addresses: str) -> None:
        if not self.pending:
            self.pending.append(Entry(len(self.trace), self.trace.status))
        self.pending[-1].began += addresses
        self._began.update(addresses)

    def flush(self) -> None:
        with self._mutex:
            if not self._claimed:
                raise JournalError(f"The log of {self.id!r} is closed. Open the run again.")
            self._write()

    def _write(self) -> None:
        if batch := self.pending[:]:
            stored = self._stored
            ledger.append(self._database, self.id, stored, batch)
            del self.pending[: len(batch)]
            trace = self.trace[: batch[-1].position] if self.pending else self.trace
            self._stored = Stored(
                stored.run, trace, stored.entries + len(batch), frozenset(self._began)
            )
