"""`Log`: the one writer of a stored run."""

import threading
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Any, Self
from weakref import WeakValueDictionary

from fagent.core.decisions import Ask, Decision, Interrupt, Steer
from fagent.core.effects import Effect
from fagent.core.errors import Conflict, JournalError
from fagent.core.state import RUNNING, State
from fagent.journal import entries, ledger
from fagent.journal.batching import Request
from fagent.journal.cache import Cache
from fagent.journal.entries import Draft, Stored
from fagent.journal.ledger import Head
from fagent.journal.seeds import joined
from fagent.journal.waits import pause, reading
from fagent.journal.writer import Append, Claim, Writer
from fagent.loop.agent import Agent
from fagent.loop.jobs import Job, Scope
from fagent.loop.opening import Opening, as_decision
from fagent.loop.perform import carry_out
from fagent.loop.plan import plan
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.trace import Trace

_PAUSES_FOR_A_SERVER = (0.01, 0.03)  # it takes a moment to notice that a writer was killed
_NOTHING_YET = Draft(Stored(0, "{}", Trace()))

# The logs of this process's streams, by their database and their run's id.
_streaming: "WeakValueDictionary[tuple[object, str], Log]" = WeakValueDictionary()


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

    _claim: Claim | None = None  # from when it is asked for until it is given up

    def __init__(self, writer: Writer, cache: Cache, id: str) -> None:
        self.id = ledger.check_id(id)
        self.make_way: Callable[[Waiter], Awaitable[None]] | None = None
        self._writer = writer
        self._cache = cache
        self._draft = _NOTHING_YET
        self._stored = _NOTHING_YET.whole  # as much of the draft as is known to be stored
        self._endings: dict[int, tuple[Decision, Interrupt]] = {}  # by the decision's identity
        self._deadline: float | None = None
        self._mutex = threading.RLock()  # a hand-written loop may perform on several threads

    @property
    def trace(self) -> Trace[Any]:
        """The run so far."""
        return self._draft.whole.trace

    @property
    def state(self) -> State:
        """The state after the last decision."""
        return self.trace.state

    def begin(self, agent: Agent[Any], prompt: str | Decision | None = None) -> State:
        """Configure the run and ask its question, or resume it, exactly as `run` would."""
        return block(self._begin(agent, prompt, BLOCKING))

    def step(self, decision: Decision) -> State:
        """Step a decision and store it."""
        return block(self._step([decision], BLOCKING))

    def perform(self, effect: Effect, agent: Agent[Any]) -> Decision:
        """As `fagent.perform`. A call that began before and has no result gives `Hold`."""
        return block(self._perform(effect, agent, BLOCKING))

    async def abegin(self, agent: Agent[Any], prompt: str | Decision | None = None) -> State:
        """As `begin`, without blocking the event loop."""
        return await self._begin(agent, prompt, ASYNC)

    async def astep(self, decision: Decision) -> State:
        """As `step`, without blocking the event loop."""
        return await self._step([decision], ASYNC)

    async def aperform(self, effect: Effect, agent: Agent[Any]) -> Decision:
        """As `perform`, without blocking the event loop."""
        return await self._perform(effect, agent, ASYNC)

    def close(self) -> None:
        """Store what is left, and give up the claim."""
        block(self.release(BLOCKING))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.release_soon()

    async def _begin(
        self, agent: Agent[Any], prompt: str | Decision | None, waiter: Waiter
    ) -> State:
        opening = Opening(as_decision(prompt), self.trace, "script")
        return await self._step(opening.decisions(self.trace, agent), waiter)

    async def _step(self, decisions: list[Decision], waiter: Waiter) -> State:
        self._own_claim()
        with self._mutex:
            for decision in decisions:
                if self._is_question(decision):  # it closes the calls that have no result yet
                    self._put_intents_in_doubt()
                self.add(self.trace.then(decision))
        await self.commit(waiter)
        return self.state

    def _is_question(self, decision: Decision) -> bool:
        if isinstance(decision, Steer):
            return self.trace.status not in (*RUNNING, "waiting")
        return isinstance(decision, Ask)

    async def _perform(self, effect: Effect, agent: Agent[Any], waiter: Waiter) -> Decision:
        job = plan(effect, self.state, agent, Scope(self.run_key))
        if not isinstance(job, Job):
            return job
        if job.idempotent:
            await self.commit(waiter)
            return await carry_out(job, waiter)
        intent = job.interrupt()
        with self._mutex:
            # If so, it was performed before, and its decision was never stepped.
            is_repeat = entries.name_of(intent) in self._draft.whole.intents
            if is_repeat:
                self.add(self.trace.then(intent))
            else:
                self.add_intent(intent)
        if is_repeat:
            return await self._perform(effect, agent, waiter)
        try:
            await self.commit(waiter)
            decision = await carry_out(job, waiter)
        except BaseException as error:
            if not job.began:
                self.end_intent(intent)
            error.__dict__["trace"] = entries.with_doubts(self._draft.whole)
            raise
        self.end_intent(intent, by=decision)
        return decision

    # What the loop uses: `loop/runlog.py` says what each of these does.

    @property
    def run_key(self) -> str:
        return self._draft.whole.run_key

    async def acquire(self, seed: Trace[Any] | None, waiter: Waiter) -> Trace[Any]:
        head = await self.take_claim(waiter)
        known = self._cache.slot(self.id).stored
        if head is None:
            stored = entries.new_run(Trace() if seed is None else seed.whole[:0])
        elif known is not None and ledger.is_current(known, head):
            stored = known
        else:
            read = partial(ledger.read, self._writer.database, self.id, head, known)
            stored = await reading(read, waiter)
        draft = Draft(stored, sent=stored.entries)
        if seed is not None:
            draft = await reading(partial(_seeded, draft, seed, self.id), waiter)
        self._stored = stored
        self._draft = draft
        # Whoever began these has lost the claim, so their outcomes may never be known.
        self._put_intents_in_doubt()
        return self.trace

    def add(self, trace: Trace[Any]) -> None:
        with self._mutex:
            start = len(self.trace)
            whole = trace.whole
            draft = entries.with_decisions(self._draft, whole)
            if self._endings:
                for position in range(start, len(whole)):
                    if ending := self._endings.pop(id(whole[position]), None):
                        draft = entries.without_intent(draft, ending[1])
            self._draft = draft

    def add_intent(self, intent: Interrupt) -> None:
        with self._mutex:
            self._draft = entries.with_intent(self._draft, intent)

    def end_intent(self, intent: Interrupt, by: Decision | None = None) -> None:
        with self._mutex:
            if by is None:
                self._draft = entries.without_intent(self._draft, intent)
            else:
                self._endings[id(by)] = (by, intent)  # it is kept, so its id stays its own

    async def commit(self, waiter: Waiter) -> None:
        request, whole = self._request_to_store(self._own_claim())
        if request is not None:
            await self._writer.batcher.wait_for([request], waiter, self._seconds_left())
            request.result()
            self._note_stored(whole)

    async def release(self, waiter: Waiter) -> None:
        claim = self._claim
        if claim is None:
            return
        request, whole = self._request_to_store(claim)
        requests = [Request(claim)] if request is None else [request, Request(claim)]
        await self._writer.batcher.wait_for(requests, waiter, self._seconds_left())
        self._claim = None
        if request is not None and request.done:
            request.result()
            self._note_stored(whole)
        if self._stored.entries:
            self._cache.keep(self.id, self._stored)

    def release_soon(self) -> None:
        claim = self._claim
        if claim is not None:
            request, _ = self._request_to_store(claim)
            self._writer.batcher.submit(*filter(None, [request, Request(claim)]))
            self._claim = None

    def hurry(self, seconds: float) -> None:
        self._deadline = monotonic() + seconds

    # The claim

    async def take_claim(self, waiter: Waiter) -> Head | None:
        """Become the run's one writer, and give its head without reading the run."""
        backend = self._writer.database.backend
        name = (backend.place or self._writer, self.id)
        holder = _streaming.get(name)
        if holder is not None and holder._claim is not None and holder.make_way is not None:
            await holder.make_way(waiter)

        claim = self._claim = Claim(self.id)
        pauses = list(_PAUSES_FOR_A_SERVER) if backend.server_keeps_claims else []
        while True:
            try:
                head: Head | None = await self._writer.do(partial(self._writer.take, claim), waiter)
                break
            except Conflict:
                if not pauses:
                    raise
            await pause(pauses.pop(0), waiter)
        if self.make_way is not None:
            _streaming[name] = self
        return head

    def _own_claim(self) -> Claim:
        if self._claim is None:
            raise JournalError(f"The log of {self.id!r} is closed. Open the run again.")
        return self._claim

    # Storing

    def _put_intents_in_doubt(self) -> None:
        if self._draft.whole.intents:
            self.add(entries.with_doubts(self._draft.whole))
        for intent in self._draft.whole.intents.values():  # their calls are no longer open
            self.end_intent(intent)

    def _request_to_store(self, claim: Claim) -> tuple[Request | None, Stored]:
        """The request for all that is not stored, if anything, and the run as it would then be."""
        with self._mutex:
            whole, unstored, _ = self._draft
            if not unstored and (whole.origin == self._stored.origin or not whole.entries):
                return None, whole
            self._draft = Draft(whole, unstored, sent=whole.entries)
        return Request(Append(claim, whole.run, whole.origin, unstored)), whole

    def _note_stored(self, stored: Stored) -> None:
        with self._mutex:
            if stored.entries >= self._stored.entries:
                whole, unstored, sent = self._draft
                rest = tuple([entry for entry in unstored if entry.seq >= stored.entries])
                self._draft = Draft(whole, rest, sent)
                self._stored = stored

    def _seconds_left(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - monotonic(), 0.25)


def _seeded(draft: Draft, seed: Trace[Any], id: str) -> Draft:
    return entries.with_decisions(draft, joined(draft.whole.trace, seed, id))
