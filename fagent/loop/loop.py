"""The loop. `run`, streams, `Chat`, batches and Temporal all use this one.

In short, it is the loop from `core/step.py`: ask `ready` what can start, perform that, step the
decision, and repeat until nothing can start. A run that is done, halted or waiting for a person
has nothing that can start, so the loop returns and keeps nothing. To resume, a new loop is given
the trace and, say, an `Approve`.

To that it adds four things. Effects that start together run at once. With a journal, each decision
is stored before anything that depends on it happens. A stream's reader is shown each decision. And
if the run is cut short, each write that was under way is put in doubt.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from time import monotonic
from typing import Any

from fagent.core.decisions import (
    Ask,
    Configure,
    Decision,
    Deny,
    Halt,
    Hold,
    Observe,
    Reply,
    Steer,
    innermost,
)
from fagent.core.effects import Effect, Think
from fagent.core.errors import FormatError, InvalidDecision, JournalError, UsageError
from fagent.core.state import RUNNING
from fagent.core.text import clip
from fagent.loop.agent import Agent
from fagent.loop.clashes import without_clashes
from fagent.loop.controls import Controls
from fagent.loop.interceptors import OnStep, run_observers
from fagent.loop.jobs import Job, Scope
from fagent.loop.logger import log_step, wants_steps
from fagent.loop.opening import Opening
from fagent.loop.order import Agenda, Work, ready
from fagent.loop.perform import carry_out
from fagent.loop.plan import plan
from fagent.loop.runlog import RunLog
from fagent.loop.running import Running
from fagent.loop.waiting import Waiter, unwrap
from fagent.loop.watching import Watcher, as_event
from fagent.trace import Trace

GRACE = 1.5  # the seconds that a running tool has to end, once its run is cut short

# A rule could make other decisions than these for ever, and `max_steps` would never stop it.
_PROGRESS = (Reply, Observe, Hold, Deny, Ask, Steer, Configure)
_MOST_WITHOUT_PROGRESS = 1000


class ReaderLeft(BaseException):
    """Thrown into the loop when its stream is closed. If `patient`, running jobs may finish."""

    def __init__(self, patient: bool) -> None:
        self.patient = patient


class Loop:
    """One stretch of a run: from a prompt until the run waits for nothing."""

    def __init__(
        self,
        agent: Agent[Any],
        opening: Opening,
        waiter: Waiter,
        log: RunLog | None = None,
        watcher: Watcher | None = None,
        controls: Controls | None = None,
    ) -> None:
        if not isinstance(agent, Agent):
            raise UsageError(f"The first argument is an Agent, not {clip(repr(agent))}.")
        self.agent = agent
        self.opening = opening
        self.waiter = waiter
        self.log = log
        self.watcher = watcher
        self.controls = controls or Controls()
        self.trace: Trace[Any] = opening.trace.typed(agent.output)  # the run so far
        self.before = self.trace  # the run as this loop found it

        self._scope = Scope(os.urandom(8).hex(), self.controls)
        self._running: Running | None = None  # made when it is first needed
        self._unfinished: dict[Job, None] = {}  # the jobs that have no decision yet, in order
        self._unsent: list[Decision] = []  # stepped, and not yet shown to the stream's reader
        self._without_progress = 0
        self._has_claim = False
        self._is_closing = False
        self._logs_steps = wants_steps()
        self._on_step: list[OnStep] = []
        self._already_answered: Trace[Any] | None = None

    @property
    def outcome(self) -> Trace[Any]:
        """The run so far. For a question that was answered before, the run as it ended then."""
        return self.trace if self._already_answered is None else self._already_answered

    async def run(self) -> Trace[Any]:
        """Run to the end. Whatever is raised carries the run so far as `error.trace` (law 10)."""
        try:
            with ExitStack() as observers:
                self._on_step = [observers.enter_context(each(self)) for each in run_observers]
                try:
                    await self._open_and_work()
                except BaseException as error:
                    await self._close_after(error)
                    raise
                await self._close(cut_short=self.controls.cancelled)
        except BaseException as error:
            if self.log is not None and not self._is_closing:
                self.log.release_soon()  # in case `_close` was itself cut short
            error.__dict__["trace"] = self._with_doubts()  # this works on a frozen exception too
            raise
        # The last decisions are shown only now, so a reader who stops at them leaves no claim.
        await self._send_decisions()
        return self.outcome

    async def _open_and_work(self) -> None:
        if self.log is not None:
            stored = await self.log.acquire(self.opening.after, self.waiter)
            self.trace = stored.typed(self.agent.output)
            self._scope = Scope(self.log.run_key, self.controls)
            self._has_claim = True
        self.before = self.trace
        self._already_answered = self.opening.answered_in(self.trace)
        if self._already_answered is not None:
            return
        for decision in self.opening.decisions(self.trace, self.agent, self.log):
            self._take(decision)
        try:
            await self._work()
        except (Exception, ReaderLeft) as error:
            if not isinstance(error, ReaderLeft) or (error.patient and self.log is not None):
                await self._keep_results(seconds=None)
            raise

    async def _work(self) -> None:
        """The loop itself."""
        controls = self.controls
        while True:
            if controls.steers and not controls.cancelled:
                self._take_steers()
            if self._unsent and self.trace.status in RUNNING:
                await self._commit_and_send()
                continue  # the reader may have steered or cancelled meanwhile
            if self._must_stop():
                return
            effects = ready(self.trace.state)
            if not effects:
                return
            if len(effects) == 1:
                await self._do_one(effects[0])
            else:
                await self._do_together(effects)

    def _must_stop(self) -> bool:
        controls = self.controls
        if controls.cancelled:
            return True
        return controls.pause_when is not None and controls.pause_when(self.trace)

    # Doing effects

    async def _do_one(self, effect: Effect) -> None:
        job = plan(effect, self.trace.state, self.agent, self._scope)
        if not isinstance(job, Job):
            self._take(job)
            return
        self._unfinished[job] = None
        if self.log is not None:
            await self._store_intents(self.log, [job])
        if self.controls.cancelled:
            return
        if self._needs_own_thread_or_task(job):
            running = self._start([job])
            while running and not self.controls.cancelled:
                await self._wait(running)
                for _, outcome in running.finished(in_order=False):
                    self._finish(job, unwrap(outcome))
        else:
            watcher = self.watcher
            emit = None if watcher is None else watcher.emit_for(job, watcher.send)
            self._finish(job, await carry_out(job, self.waiter, emit))

    def _needs_own_thread_or_task(self, job: Job) -> bool:
        """A lone job runs in the loop's own thread or task, unless the loop must stay awake."""
        if type(job.effect) is Think:
            return self.controls.live
        if self.watcher is not None and self.watcher.awaits_progress_of(job):
            return True
        if self.waiter.is_async:
            # A tool must outlive the cancelling of its caller, for its result to be stored.
            return self.controls.live or self.log is not None
        return self.controls.live and self.agent.parallel is not False

    async def _do_together(self, effects: Sequence[Effect]) -> None:
        """Do a stage of several effects, and all that its sub-agents go on to do."""
        # With nobody to hand results to as they arrive, take them in the order in which their jobs
        # started. Then the trace is the same on each run.
        in_order = self.log is None and self.watcher is None and not self.controls.live
        agenda = Agenda(self.trace.state, effects)
        work_of: dict[Job, Work] = {}
        jobs = self._plan_due(agenda, work_of)
        while work_of:
            if self._unsent:
                await self._commit_and_send()
            self._unfinished.update(dict.fromkeys(jobs))
            if self.log is not None:
                await self._store_intents(self.log, jobs)
            if self.controls.cancelled:
                return
            running = self._start(jobs)
            await self._wait(running)
            jobs = []
            for job, outcome in running.finished(in_order):
                self._finish(job, without_clashes(job, unwrap(outcome), self.trace.state))
                agenda.done(work_of.pop(job), self.trace.state)
                jobs += self._plan_due(agenda, work_of)

    def _plan_due(self, agenda: Agenda, work_of: dict[Job, Work]) -> list[Job]:
        """Judge the work that is due. Step what the rules decide, and give the jobs to start."""
        jobs = []
        while not self._must_stop() and (work := agenda.next(self.trace.state)):
            job = plan(work.effect, self.trace.state, self.agent, self._scope)
            if isinstance(job, Job):
                work_of[job] = work
                jobs.append(job)
            else:
                self._take(job)
                agenda.done(work, self.trace.state)
        return jobs

    async def _store_intents(self, log: RunLog, jobs: Sequence[Job]) -> None:
        """Store every decision so far, and which of these jobs must not be repeated unasked."""
        for job in jobs:
            if not job.idempotent:
                log.add_intent(job.interrupt())
        await log.commit(self.waiter)

    def _start(self, jobs: Sequence[Job]) -> Running:
        if self._running is None:
            self._running = Running(self.waiter, self.controls, self.watcher)
        for job in jobs:
            self._running.start(job)
        return self._running

    async def _wait(self, running: Running) -> None:
        """Wait until a running job posts something, or someone steers or cancels."""
        while self.controls.steers and not self.controls.cancelled:
            self._take_steers()
            await self._commit_and_send()
        if self.controls.cancelled:
            return
        for event in await running.wait():
            if self.watcher is not None:
                await self.watcher.send(event)

    # Stepping decisions

    def _finish(self, job: Job, decision: Decision) -> None:
        if self.log is not None and not job.idempotent:
            self.log.end_intent(job.interrupt(), by=decision)
        self._take(decision)
        del self._unfinished[job]

    def _take(self, decision: Decision) -> None:
        """Step a decision. The journal and a stream's reader get it before the next job starts."""
        before = self.trace
        self.trace = before.then(decision)
        if self.log is not None:
            self.log.add(self.trace)
        if self.watcher is not None:
            self._unsent.append(as_event(decision, self.trace.state))
        if self._logs_steps:
            log_step(before.state, self.trace)
        for on_step in self._on_step:
            on_step(decision, before.state)

        if isinstance(decision, _PROGRESS) or isinstance(innermost(decision)[1], _PROGRESS):
            self._without_progress = 0
            return
        self._without_progress += 1
        if self._without_progress == _MOST_WITHOUT_PROGRESS:
            raise UsageError(
                f"{_MOST_WITHOUT_PROGRESS} decisions in a row made no progress, the last "
                f"{clip(repr(decision))}. A rule that answers in an effect's place must change "
                "what made it answer."
            )

    def _take_steers(self) -> None:
        replying = self.trace.status == "thinking" and any(
            type(job.effect) is Think and not job.consults for job in self._unfinished
        )
        while self.controls.steers:
            self._take(Steer(self.controls.steers[0], late=replying))
            self.controls.steers.popleft()
            self.controls.steered += 1

    async def _commit_and_send(self) -> None:
        if self.log is not None:
            await self.log.commit(self.waiter)
        await self._send_decisions()

    async def _send_decisions(self) -> None:
        while self._unsent and self.watcher is not None:
            await self.watcher.send(self._unsent.pop(0))

    # Ending

    async def _close_after(self, error: BaseException) -> None:
        if self.log is None or isinstance(error, Exception | ReaderLeft):
            await self._close(cut_short=True)
            return
        # It is Ctrl-C or a cancel, which a failing journal must neither delay nor replace.
        self.log.hurry(GRACE + 0.5)
        with suppress(JournalError):
            await self._close(cut_short=True)

    async def _close(self, cut_short: bool) -> None:
        if self.log is None and not (self.controls.cancelled or self.controls.steers):
            if cut_short:
                await self._settle_unfinished(seconds=0)
            return
        await self.waiter.protected(self._settle_and_release(cut_short))

    async def _settle_and_release(self, cut_short: bool) -> None:
        try:
            self._is_closing = True
            if cut_short and self.log is not None and self._has_claim:
                # Ctrl-C may have come between the stepping of a decision and its noting.
                with suppress(FormatError):  # it cannot be stored, which is why the run failed
                    self.log.add(self.trace)
            if cut_short:
                await self._settle_unfinished(GRACE)
            if cut_short and self.trace.status in (*RUNNING, "waiting"):
                self._take_steers()
            if self.controls.cancelled and self.trace.status in (*RUNNING, "waiting"):
                self._take(Halt("cancelled"))
        finally:
            self._is_closing = False
            if self.log is not None:
                await self.log.release(self.waiter)

    async def _settle_unfinished(self, seconds: float) -> None:
        """Give running tools a moment to end, and put the writes that did not in doubt (law 12)."""
        for job in self._unfinished:
            job.abandoned = True  # so that `context.cancelled` is true
        try:
            await self._keep_results(seconds)
        finally:
            running = self._running.jobs if self._running else []
            for job in running:
                job.began = True  # its thread may be about to begin
                self._running.forget(job)  # type: ignore[union-attr]
            for job in list(self._unfinished):
                job.dropped = True
                if job.began and not job.read_only:
                    with suppress(InvalidDecision):  # its result was stepped at the last moment
                        self._finish(job, job.interrupt())
                elif self.log is not None and not job.idempotent:
                    self.log.end_intent(job.interrupt())
            self._unfinished.clear()

    async def _keep_results(self, seconds: float | None) -> None:
        """Step the results of running jobs. With a limit, only tools are waited for."""
        running = self._running
        deadline = monotonic() + (seconds or 0)
        while running:
            for job, (decision, error) in running.finished(in_order=False):
                if error is None and job in self._unfinished:
                    with suppress(InvalidDecision):  # it stays unfinished, and so comes into doubt
                        self._finish(job, without_clashes(job, decision, self.trace.state))
            if self.log is not None:
                with suppress(JournalError):  # releasing the claim tries again
                    await self.log.commit(self.waiter)
            left = None if seconds is None else deadline - monotonic()
            waited_for = [
                job for job in running.jobs if left is None or type(job.effect) is not Think
            ]
            if not waited_for or (left is not None and left <= 0):
                return
            await running.wait(left)

    def _with_doubts(self) -> Trace[Any]:
        """The trace, for a caller who was interrupted again and could not wait for `_close`."""
        trace = self.trace
        for job in list(self._unfinished):
            if not job.read_only:
                with suppress(InvalidDecision):
                    trace = trace.then(job.interrupt())
        return trace
