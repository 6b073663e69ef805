"""The loop: plan what the state waits for, do it, step the result, until nothing is left."""

import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from fagent.core.decisions import Ask, Configure, Decision, Hold, Observe, Reply, innermost
from fagent.core.effects import Effect, Invoke, Think, branches
from fagent.core.errors import JournalError, UsageError
from fagent.core.text import clip
from fagent.core.values import make
from fagent.loop.agent import Agent
from fagent.loop.logs import log_step, wants_steps
from fagent.loop.opening import answered, as_decision, as_trace, opening
from fagent.loop.plan import Job, Scope, conclude, plan
from fagent.loop.waiting import Waiter, unwrap
from fagent.loop.world import Emit, execute
from fagent.trace import Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal
    from fagent.journal.log import Log

_PROGRESS = (Reply, Observe, Hold, Ask, Configure)
_MOST_IDLE = 1000  # other decisions in a row, which no max_steps would ever stop


class Drive:
    """One call of `run` or `stream`. It owns the trace so far, the claim and the work in flight."""

    def __init__(
        self,
        agent: Agent[Any],
        prompt: Any,
        after: Any,
        journal: "Journal | None",
        id: str | None,
        waiter: Waiter,
        emit: Emit | None = None,
    ) -> None:
        if not isinstance(agent, Agent):
            raise UsageError(f"The first argument is an Agent, not {clip(repr(agent))}.")
        if (journal is None) != (id is None):
            raise UsageError("journal= and id= go together: the id names the run in the journal.")
        self.agent, self.waiter, self.emit = agent, waiter, emit
        self.prompt, self.after = as_decision(prompt), after
        self.trace = as_trace(after).typed(agent.output)
        self.log: Log | None = None if journal is None else journal.unclaimed(id)
        self.doubts = journal.doubts(self.trace) if journal and after is not None else ()
        self.resumes = journal is not None  # when it is asked its unfinished question again
        self.scope = make(Scope, run=os.urandom(8).hex())
        self.flight: dict[Any, tuple[tuple[str, ...], Job]] = {}  # by future, oldest first
        self.idle, self.logged = 0, wants_steps()
        self.earlier: Trace[Any] | None = None  # the turn that answered this question's key before

    @property
    def outcome(self) -> Trace[Any]:
        return self.trace if self.earlier is None else self.earlier

    async def to_end(self) -> Trace[Any]:
        try:
            try:
                if await self._open():
                    while (jobs := await self._plan()) or self.flight:
                        await self._work(jobs)
            except BaseException as error:
                await self._close(error)
                raise
            await self._close(None)
        except BaseException as error:
            error.__dict__["trace"] = self.trace  # even on a frozen exception
            raise
        return self.outcome

    async def _open(self) -> bool:
        if self.log is not None:
            seed = None if self.after is None else self.trace
            await self.waiter.call(partial(self.log.claim, seed, self.doubts))
            self.trace, self.scope = self.log.trace.typed(self.agent.output), self.log.scope
        if self.prompt is None and self.after is None and not len(self.trace):
            missing = f"The journal has no run {self.log.id!r}" if self.log else "Nothing to run"
            raise UsageError(f"{missing}: give a prompt, or a trace as after=.")
        return await self._begin()

    async def _begin(self) -> bool:
        self.earlier = answered(self.trace, self.prompt)
        if self.earlier is not None:
            return False
        for decision in opening(self.trace.state, self.agent, self.prompt, self.resumes):
            await self._take(decision)
        return True

    def _step(self, decision: Decision) -> None:
        before = self.trace
        self.trace = trace = before.then(decision)
        if self.log is not None:
            self.log.note(decision, trace)
        if self.logged:
            log_step(before.state, trace)

    async def _take(self, decision: Decision) -> None:
        self._step(decision)
        if isinstance(decision, _PROGRESS) or isinstance(innermost(decision)[1], _PROGRESS):
            self.idle = 0
        elif (idle := self.idle + 1) < _MOST_IDLE:
            self.idle = idle
        else:
            raise UsageError(
                f"{_MOST_IDLE} decisions in a row made no progress, the last {clip(repr(decision))}"
                ". A rule that answers in an effect's place must change what made it answer."
            )
        if self.emit is not None:
            await self._flush()
            await self.emit(decision)

    async def _flush(self) -> None:
        if self.log is not None and self.log.pending:
            await self.waiter.call(self.log.flush)

    async def _plan(self) -> list[tuple[Effect, Job]]:
        """Step all that rules decide, and return the jobs that can start."""
        while True:
            jobs: list[tuple[Effect, Job]] = []
            decided: set[str] = set()
            todo = branches(state := self.trace.state)
            for effect in self._not_in_flight(todo) if self.flight else todo:
                if decided and (self.trace.status != "acting" or effect.call.id in decided):
                    continue
                job = plan(effect, state, self.agent, self.scope)
                if type(job) is not Job:
                    decided.add(route_of(effect)[0])
                    await self._take(job)
                    state = self.trace.state
                elif (lane := job.scope.lane) is None:
                    jobs.append((effect, job))
                elif all(lane != j.scope.lane for _, j in (*jobs, *self.flight.values())):
                    jobs.append((effect, job))
                    if not lane:
                        break
            if not decided:
                return jobs

    def _not_in_flight(self, todo: Any) -> list[Effect]:
        """A sub-agent's call also waits for all the work inside it."""
        busy = {route[:n] for route, _ in self.flight.values() for n in range(len(route) + 1)}
        return [effect for effect in todo if route_of(effect) not in busy]

    async def _work(self, jobs: list[tuple[Effect, Job]]) -> None:
        alone = len(jobs) == 1 and not self.flight
        if self.log is not None:
            for _, job in jobs:
                self.log.intend(job)
                # A tool must outlive its caller's cancellation, for its result to be stored.
                alone = alone and not (self.waiter.is_async and type(job.effect) is Invoke)
            await self._flush()
        if alone:
            job = jobs[0][1]
            shown = self.emit and type(job.effect) is Think and not _hidden(job)
            result = await execute(job, self.waiter, self.emit if shown else None)
            return await self._take(conclude(job, result))
        for effect, job in jobs:
            self.flight[self.waiter.spawn(self._alongside(job))] = route_of(effect), job
        while self.flight:
            job, outcome = await self._landed()
            await self._take(decision := conclude(job, unwrap(outcome)))
            if type(decision) is not Observe or job.scope.lane is not None:
                return None  # there may be something new to start
            await self._flush()

    async def _landed(self) -> tuple[Job, Any]:
        """With nobody to hand results to as they arrive, call order makes equal traces."""
        eager = self.log is not None or self.emit is not None
        futures = list(self.flight) if eager else [next(iter(self.flight))]
        while not (future := next((f for f in futures if f.done()), None)):
            await self.waiter.any_of(futures)
        return self.flight.pop(future)[1], future.result()

    async def _close(self, error: BaseException | None) -> None:
        if self.flight or self.log is not None:
            await self.waiter.protected(self._land_all(error))

    async def _land_all(self, error: BaseException | None) -> None:
        """Keep the results of work in flight, and give up the claim."""
        try:
            if self.log is None and not isinstance(error, Exception):  # interrupted: do not wait
                for future in [future for future in self.flight if not future.done()]:
                    future.cancel()
                    del self.flight[future]
            while self.flight:
                job, (result, failure) = await self._landed()
                if failure is None:
                    self._step(conclude(job, result))
                    with suppress(JournalError):  # closing tries again
                        await self._flush()
        finally:
            if self.log is not None:
                await self.waiter.call(self.log.close)

    async def _alongside(self, job: Job) -> Decision:
        return await execute(job, self.waiter)


def _hidden(job: Job) -> bool:
    """Text that a rule may yet refuse, or that is not the run's own, is not streamed."""
    return bool(job.thens or job.aside or job.scope.path)


def route_of(effect: Effect) -> tuple[str, ...]:
    if type(effect) is not Invoke:
        return ("",)
    return (effect.call.id, *(() if effect.inner is None else route_of(effect.inner)))
