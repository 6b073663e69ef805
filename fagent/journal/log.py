"""`Log`: the one writer of a stored run."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from fagent.core.decisions import Decision, Interrupt
from fagent.core.effects import Effect
from fagent.core.errors import JournalError, UsageError
from fagent.core.state import State
from fagent.journal import ledger
from fagent.journal.database import Database
from fagent.journal.ledger import Row, Stored
from fagent.loop.agent import Agent
from fagent.loop.jobs import Job, Scope
from fagent.loop.opening import Opening, as_decision
from fagent.loop.perform import carry_out
from fagent.loop.plan import plan
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.trace import Trace


class Log:
    """A run's claim and its state. It makes a hand-written loop durable:

    >>> from fagent import Finish, Journal, effects
    >>> agent = Agent(lambda think: Finish("Refunded."))
    >>> with Journal(":memory:") as journal, journal.open("ticket-7") as log:
    ...     state = log.begin(agent, "Refund order 7.")
    ...     while todo := effects(state):
    ...         state = log.step(log.perform(todo[0], agent))
    >>> state.answer
    'Refunded.'
    """

    def __init__(
        self, database: Database, id: str, known: Stored | None, keep: Callable[[Stored], None]
    ) -> None:
        self.id = ledger.check_id(id)
        self.trace: Trace[Any] = Trace()
        self._database = database
        self._known = known  # the run as it was last read, so that only the rest need be
        self._keep = keep
        self._stored = Stored()
        self._pending: list[Row] = []  # stored together, before anything depends on them
        self._intents: set[Interrupt] = set()
        self._ending: list[tuple[Interrupt, Decision]] = []  # intents, and what will end each
        self._claimed = False
        self._closed = False
        # A cancelled task leaves its thread running, so `close` may meet `claim` or `flush`.
        self._mutex = threading.Lock()

    @property
    def state(self) -> State:
        """The state after the last decision."""
        return self.trace.state

    def begin(self, agent: Agent[Any], prompt: str | Decision | None = None) -> State:
        """Configure the run and ask its question, or resume it, exactly as `run` would."""
        opening = Opening(as_decision(prompt), self.trace, "script")
        return self._step(*opening.decisions(self.trace, agent))

    def step(self, decision: Decision) -> State:
        """Step a decision and store it."""
        return self._step(decision)

    def perform(self, effect: Effect, agent: Agent[Any]) -> Decision:
        """As `fagent.perform`. A call that began before and has no result gives `Hold`."""
        return block(self._perform(effect, agent, BLOCKING))

    async def abegin(self, agent: Agent[Any], prompt: str | Decision | None = None) -> State:
        """As `begin`, without blocking the event loop."""
        state: State = await ASYNC.call(partial(self.begin, agent, prompt))
        return state

    async def astep(self, decision: Decision) -> State:
        """As `step`, without blocking the event loop."""
        state: State = await ASYNC.call(partial(self.step, decision))
        return state

    async def aperform(self, effect: Effect, agent: Agent[Any]) -> Decision:
        """As `perform`, without blocking the event loop."""
        return await self._perform(effect, agent, ASYNC)

    def close(self) -> None:
        """Store what is left, and give up the claim."""
        with self._mutex:
            self._closed = True
            if not self._claimed:
                return
            self._claimed = False
            try:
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
            self.add(self.trace.then(decision))
        self.flush()
        return self.state

    async def _perform(self, effect: Effect, agent: Agent[Any], waiter: Waiter) -> Decision:
        job = plan(effect, self.state, agent, Scope(self.run_key))
        if not isinstance(job, Job):
            return job
        if job.idempotent:
            return await carry_out(job, waiter)
        intent = job.interrupt()
        if intent in self._intents:  # it was performed before, and its decision was never stepped
            self.add(self.trace.then(intent))
            return await self._perform(effect, agent, waiter)
        self.add_intent(intent)
        try:
            await self.commit(waiter)
            decision = await carry_out(job, waiter)
        except BaseException:
            if not job.began:
                self.end_intent(intent)
            raise
        self.end_intent(intent, by=decision)
        return decision

    # What the loop uses: `loop/runlog.py` says what each of these does.

    @property
    def run_key(self) -> str:
        return self._stored.run_key

    async def acquire(self, seed: Trace[Any] | None, waiter: Waiter) -> Trace[Any]:
        await waiter.call(partial(self.claim, seed))
        return self.trace

    def add(self, trace: Trace[Any]) -> None:
        whole = trace.whole
        for position in range(len(self.trace), len(whole)):
            decision = whole[position]
            status = whole.states[position + 1].status
            self._pending.append(ledger.row(decision, position + 1, status))
            if self._intents:
                self._intents.discard(ledger.intent_ended_by(decision))
                for intent, ender in self._ending:
                    if ender is decision:
                        self.end_intent(intent)
                self._ending = [pair for pair in self._ending if pair[0] in self._intents]
        self.trace = whole

    def add_intent(self, intent: Interrupt) -> None:
        self._intents.add(intent)
        self._last_row().began.append(intent)

    def end_intent(self, intent: Interrupt, by: Decision | None = None) -> None:
        if by is not None:
            self._ending.append((intent, by))
        elif intent in self._intents:
            self._intents.remove(intent)
            self._last_row().end(intent)

    async def commit(self, waiter: Waiter) -> None:
        if self._pending or not self._claimed:
            await waiter.call(self.flush)

    async def release(self, waiter: Waiter) -> None:
        await waiter.call(self.close)

    def _last_row(self) -> Row:
        if not self._pending:
            self._pending.append(Row(len(self.trace), self.trace.status))
        return self._pending[-1]

    # The database

    def claim(self, seed: Trace[Any] | None = None) -> None:
        """Take the claim and read the run. A `seed` starts it, or is what it failed to store."""
        with self._mutex:
            if self._closed:
                return
            self._database.claim(self.id)
            self._claimed = True
            stored = ledger.read(self._database, self.id, self._known)
            if stored is None:
                stored = Stored() if seed is None else Stored(trace=seed.whole[:0])
            self._stored = stored
            self.trace = stored.trace
            self._intents = set(stored.intents)
        if seed is not None:
            if seed.whole[: len(self.trace)] != self.trace:
                raise UsageError(
                    f"The stored run {self.id!r} is not the beginning of the trace given. "
                    "Leave out after= to go on with it, or use a new id to fork."
                )
            self.add(seed.with_meta(**{**self.trace.meta, **seed.meta}))
        # Whoever began these has lost the claim, so their outcomes will never be known.
        self.add(ledger.with_doubts(self.trace, self._intents))

    def flush(self) -> None:
        """Store what has been noted."""
        with self._mutex:
            if not self._claimed:
                raise JournalError(f"The log of {self.id!r} is closed. Open the run again.")
            self._write()

    def _write(self) -> None:
        rows = self._pending
        trace = self.trace
        if not rows and trace.meta == self._stored.trace.meta:
            return
        intents = frozenset(self._intents)
        self._pending = []
        try:
            ledger.append(self._database, self.id, self._stored, rows, trace.meta)
        except BaseException:
            self._pending = rows + self._pending
            raise
        self._stored = Stored(self._stored.run, trace, self._stored.rows + len(rows), intents)
