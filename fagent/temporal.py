"""Runs on Temporal. The journal is the one record: Temporal only says who advances a run, and when.

A client writes its question to the journal and wakes the run's workflow. The workflow has a worker
advance the run, a stretch at a time, until it is done, halted or waiting, and then it ends.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic

from fagent.core import errors
from fagent.core.decisions import Ask, Decision, Halt
from fagent.core.errors import Conflict, FagentError, JournalError, UsageError
from fagent.core.extras import extra
from fagent.core.state import RUNNING
from fagent.core.text import clip
from fagent.journal.journal import Journal
from fagent.loop.agent import Agent
from fagent.loop.controls import Controls
from fagent.loop.loop import Loop
from fagent.loop.opening import Opening, as_decision
from fagent.loop.waiting import ASYNC
from fagent.trace import T, Trace

with extra("temporal"):
    from temporalio import activity, workflow
    from temporalio.client import Client, WorkflowFailureError
    from temporalio.common import RetryPolicy
    from temporalio.envconfig import ClientConfig
    from temporalio.exceptions import ApplicationError, CancelledError, TerminatedError
    from temporalio.service import RPCError, RPCStatusCode
    from temporalio.worker import Worker

_STRETCH = 50  # decisions in one activity
_STRETCHES = 50  # activities in one history
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class Position:
    decisions: int
    status: str


@workflow.defn(name="fagent.run", sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self.woken = False

    @workflow.signal
    def wake(self) -> None:
        """A question may be stored just after the last stretch has ended."""
        self.woken = True

    @workflow.run
    async def run(self, id: str) -> Position:
        for _ in range(_STRETCHES):
            self.woken = False
            position: Position = await workflow.execute_activity(
                "fagent.advance",
                id,
                result_type=Position,
                start_to_close_timeout=timedelta(days=30),
                heartbeat_timeout=5 * _SECOND,
                retry_policy=RetryPolicy(maximum_interval=5 * _SECOND),
            )
            if position.status not in RUNNING and not self.woken:
                return position
        workflow.continue_as_new(id)


async def _advance(agent: Agent[Any], journal: Journal, id: str) -> Trace[Any]:
    """Take a stored run one stretch further."""
    ends: list[int] = []  # known once the run has been read

    def is_far_enough(trace: Trace[Any]) -> bool:
        if not ends:
            ends.append(len(trace) + _STRETCH)
        return len(trace) >= ends[0]

    opening = Opening(None, on_repeat="once")
    controls = Controls(pause_when=is_far_enough)
    return await Loop(agent, opening, ASYNC, journal.unclaimed(id), controls=controls).run()


async def connect(address: str | None = None) -> Client:
    """A Temporal client, set up by the TEMPORAL_* variables as Temporal's own tools are."""
    config = ClientConfig.load_client_connect_config()
    config["target_host"] = address or config.get("target_host") or "localhost:7233"
    try:
        return await Client.connect(**config)
    except RuntimeError as error:
        raise FagentError(
            f"Cannot reach Temporal at {config['target_host']}: {clip(str(error), 120)}. Set "
            "TEMPORAL_ADDRESS, or start a server with `temporal server start-dev`."
        ) from None


def worker(
    client: Client,
    agent: Agent[Any] | Callable[[str], Agent[Any]],
    journal: Journal,
    task_queue: str | None = None,
    **options: Any,
) -> Worker:
    """A Temporal `Worker` for an agent, or for a function from a run's id to its agent."""
    if task_queue is None and not isinstance(agent, Agent):
        raise UsageError("A worker that is given a function needs task_queue=.")

    @activity.defn(name="fagent.advance")
    async def advance(id: str) -> Position:
        beating = asyncio.create_task(_beat())
        try:
            own = agent if isinstance(agent, Agent) else agent(id)
            trace = await _advance(own, journal, id)
            return Position(len(trace), trace.status)
        except Exception as error:
            # A retry resumes from the journal, so it repeats no tool that is not idempotent.
            final = not isinstance(error, JournalError)
            raise ApplicationError(
                clip(str(error), 1000), type=type(error).__name__, non_retryable=final
            ) from None
        finally:
            beating.cancel()

    options = {"max_heartbeat_throttle_interval": _SECOND, **options}
    queue = task_queue or _queue_of(agent)
    return Worker(
        client, task_queue=queue, workflows=[RunWorkflow], activities=[advance], **options
    )


async def _beat() -> None:
    while True:
        await asyncio.sleep(0.5)
        activity.heartbeat()


def _queue_of(agent: Any) -> str:
    return f"fagent-{agent.name}"


@dataclass(frozen=True)
class Remote(Generic[T]):
    """An agent's runs on the workers. It shares their journal, and calls no model or tool."""

    client: Client
    agent: Agent[T]
    journal: Journal
    task_queue: str | None = None

    async def run(self, prompt: str | Decision | None = None, *, id: str) -> Trace[T]:
        """As `fagent.arun` with a journal: ask, approve, deny or resume, and await the end."""
        await self.start(prompt, id=id)
        trace = await self.result(id)
        return Opening(as_decision(prompt)).answered_in(trace) or trace

    async def start(self, prompt: str | Decision | None = None, *, id: str) -> None:
        """Store the prompt, and set the run going. The same call again is safe while it runs."""
        decision = as_decision(prompt)
        try:
            async with self.journal.aopen(id) as log:
                if decision is None and not len(log.trace):
                    raise UsageError(f"The journal has no run {id!r}: give a prompt.")
                if (
                    log.trace.status in RUNNING
                    and type(decision) is Ask
                    and not Opening(decision, on_repeat="script").is_repeat(log.state)
                ):
                    raise Conflict(
                        f"The run {id!r} is in mid-turn. Await its result, or cancel it."
                    )
                await log.abegin(self.agent, decision)
        except Conflict:
            if decision is not None and not (await self._is_stored(decision, id)):
                raise
        await self.client.start_workflow(
            RunWorkflow.run, id, id=self._workflow(id), task_queue=self._queue, start_signal="wake"
        )

    async def result(self, id: str) -> Trace[T]:
        """The trace, once the run is done, halted or waiting. A failed run resumes with `start`."""
        try:
            await self.client.get_workflow_handle(self._workflow(id)).result()
        except RPCError as error:
            _unless_gone(error)
        except WorkflowFailureError as failure:
            cause: Any = failure.cause.__cause__ or failure.cause
            if not isinstance(cause, TerminatedError | CancelledError):
                kind = getattr(errors, str(getattr(cause, "type", "")), None)
                raised = kind(cause.message) if kind else FagentError(str(cause))
                raised.trace = await self.trace(id)
                raise raised from None
        return await self.trace(id)

    async def trace(self, id: str) -> Trace[T]:
        """The run as stored so far."""
        trace: Trace[T] = await ASYNC.call(lambda: self.journal.load(id))
        return trace.typed(self.agent.output)

    async def cancel(self, id: str) -> Trace[T]:
        """Halt the run. A tool that is running finishes first, and its result is kept."""
        await self.trace(id)
        try:
            await self.client.get_workflow_handle(self._workflow(id)).terminate(reason="cancelled")
        except RPCError as error:
            _unless_gone(error)
        while True:  # the worker learns of it at its next heartbeat
            with suppress(Conflict):
                async with self.journal.aopen(id) as log:
                    if log.trace.status in (*RUNNING, "waiting"):
                        await log.astep(Halt("cancelled"))
                    return log.trace.typed(self.agent.output)
            await asyncio.sleep(0.1)

    async def _is_stored(self, decision: Decision, id: str) -> bool:
        known = await ASYNC.call(lambda: id in self.journal)
        return bool(
            known and Opening(decision, on_repeat="script").is_repeat((await self.trace(id)).state)
        )

    @property
    def _queue(self) -> str:
        return self.task_queue or _queue_of(self.agent)

    def _workflow(self, id: str) -> str:
        return f"{self._queue}/{id}"


def _unless_gone(error: RPCError) -> None:
    """Temporal forgets a workflow some days after its end. The journal does not."""
    if error.status != RPCStatusCode.NOT_FOUND:
        raise error
