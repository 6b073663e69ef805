"""`Running`: the jobs that run beside the loop, on threads or as tasks."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from fagent.core.decisions import address
from fagent.core.events import Event, Progress
from fagent.loop.controls import Controls
from fagent.loop.jobs import Job
from fagent.loop.perform import carry_out
from fagent.loop.waiting import Outcome, Waiter, outcome_of
from fagent.loop.watching import Watcher


class _Finished(NamedTuple):
    job: Job
    outcome: Outcome


class _Abandoned(BaseException):
    """Raised inside a model's stream that nobody reads any more, to close it."""


class Running:
    """The jobs that have started, and whose results the loop has not taken yet.

    Only the loop steps decisions. So each job posts its events and its outcome to one inbox.
    """

    def __init__(self, waiter: Waiter, controls: Controls, watcher: Watcher | None) -> None:
        self._waiter = waiter
        self._controls = controls
        self._watcher = watcher
        self._inbox = waiter.inbox()
        self._futures: dict[Job, Any] = {}  # the oldest first
        self._outcomes: dict[Job, Outcome] = {}
        controls.wake = partial(self._inbox.put, None)

    @property
    def jobs(self) -> list[Job]:
        """The jobs, the oldest first."""
        return list(self._futures)

    def __bool__(self) -> bool:
        return bool(self._futures)

    def start(self, job: Job) -> None:
        """Start a job, and return at once."""
        self._futures[job] = None  # first, so that an interruption here cannot hide the job
        self._futures[job] = self._waiter.spawn(self._run(job))

    async def wait(self, seconds: float | None = None) -> list[Event]:
        """Wait until a job posts something, or the loop is woken. Gives the events that came."""
        events = []
        for message in await self._inbox.get_all(seconds):
            if isinstance(message, _Finished):
                self._outcomes[message.job] = message.outcome
            elif message is not None:
                events.append(message)
        return events

    def finished(self, in_order: bool) -> Iterator[tuple[Job, Outcome]]:
        """The jobs that have ended. `in_order` keeps one back until the older ones have ended too.

        A job counts as running until the caller has dealt with it, and asks for the next.
        """
        while self._outcomes:
            job = next(iter(self._futures if in_order else self._outcomes))
            if job not in self._outcomes:
                return
            yield job, self._outcomes[job]
            self.forget(job)

    def forget(self, job: Job) -> None:
        """Stop waiting for a job. A task is cancelled, and a thread is left to end by itself."""
        job.abandoned = True
        future = self._futures.pop(job)
        if self._outcomes.pop(job, None) is None and future is not None:
            future.cancel()

    async def _run(self, job: Job) -> None:
        worker = self._waiter.current()
        self._controls.workers.add(worker)
        emit = None
        if self._watcher is not None:
            emit = self._watcher.emit_for(job, partial(self._post, job))
            if self._watcher.wants(Progress) and job.open is not None:
                call_id = address(job.scope.path, job.open.call.id)
                job.on_progress = lambda *report: self._inbox.put(Progress(call_id, *report))
        outcome = await outcome_of(carry_out(job, self._waiter, emit))
        self._controls.workers.discard(worker)
        if job in self._futures:
            self._inbox.put(_Finished(job, outcome))

    async def _post(self, job: Job, event: Event) -> None:
        if job.abandoned:
            raise _Abandoned
        self._inbox.put(event)
