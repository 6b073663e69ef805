"""Runs on Temporal. The journal is the one record: Temporal only says who advances a run, and when.

A client writes its question to the journal and wakes the run's workflow. The workflow has a worker
advance the run, a stretch at a time, until it is done, halted or waiting, and then it ends.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Generic

from fagent.core import errors
from fagent.core.decisions import Ask, Decision, Halt
from fagent.core.errors import Conflict, FagentError, JournalError, UsageError
from fagent.core.extras import extra
from fagent.core.state import RUNNING, State
from fagent.core.text import clip
from fagent.journal.journal import Journal
from fagent.journal.waits import reading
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
    """Where a run has got to. This is all that Temporal's history holds of it."""

    decisions: int
    status: str


@workflow.defn(name="fagent.run", sandboxed=False)
class RunWorkflow:
    """Has workers advance one run until it is done, halted or waiting."""

    def __init__(self) -> None:
        self.woken = False

    @workflow.signal
    def wake(self) -> None:
        """Ask for one more stretch, as a question may be stored just after the last has ended."""
        self.woken = True

    @workflow.run
    async def run(self, id: str) -> Position:
        """The run's position once it has stopped."""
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
    """Take a stored run one stretch further. If that is cancelled, running tools finish first."""
    end: int | None = None  # known once the run has been read
    is_cancelled = False

    def must_pause(trace: Trace[Any]) -> bool:
        nonlocal end
        if end is None:
            end = len(trace) + _STRETCH
        return is_cancelled or len(trace) >= end

    opening = Opening(None, on_repeat="once")
    controls = Controls(pause_when=must_pause)
    loop = Loop(agent, opening, ASYNC, journal.unclaimed(id), controls=controls)
    working = asyncio.ensure_future(loop.run())
    try:
        return await asyncio.shield(working)
    except asyncio.CancelledError:
        is_cancelled = True
        if loop.trace.status != "acting":  # a model's reply is not worth waiting for
            working.cancel()
        await asyncio.gather(working, return_exceptions=True)
        raise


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
    agent: Agent[Any] | Callable[[str], Agent[Any] | Awaitable[Agent[Any]]],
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
            # The function goes to a thread, or a slow one would stop the heartbeat.
            own = agent if isinstance(agent, Agent) else await ASYNC.call(partial(agent, id))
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
                if log.trace.status in RUNNING and _is_new_question(decision, log.state):
                    raise Conflict(f"The run {id!r} is at work. Await its result, or cancel it.")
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
            _raise_unless_forgotten(error)
        except WorkflowFailureError as failure:
            cause = failure.cause.__cause__ or failure.cause
            if isinstance(cause, TerminatedError | CancelledError):
                # Whoever ended the workflow may not have halted the run yet, or may never do so.
                return await self._halt(id, RUNNING, since=_position_in(cause))
            raised = _as_our_error(cause)
            raised.trace = await self.trace(id)
            raise raised from None
        return await self.trace(id)

    async def trace(self, id: str) -> Trace[T]:
        """The run as stored so far, as `Journal.load` gives it."""
        return await self._load(id, doubts=True)

    async def cancel(self, id: str) -> Trace[T]:
        """Halt the run. A tool that is running finishes first, and its result is kept."""
        position = len(await self._load(id, doubts=False))
        handle = self.client.get_workflow_handle(self._workflow(id))
        try:
            await handle.terminate({"position": position}, reason="cancelled")
        except RPCError as error:
            _raise_unless_forgotten(error)
        return await self._halt(id, (*RUNNING, "waiting"), since=position)

    async def _halt(self, id: str, statuses: Collection[str], since: int | None) -> Trace[T]:
        """Halt a run that has one of these statuses, unless it has ended since that position."""
        if since is None:
            since = len(await self._load(id, doubts=False))

        def needs_halt(trace: Trace[Any]) -> bool:
            has_ended = any(isinstance(decision, Halt | Ask) for decision in trace[since:])
            return trace.status in statuses and not has_ended

        # The worker keeps its claim until it learns of this, at its next heartbeat.
        while needs_halt(await self._load(id, doubts=False)):
            try:
                async with self.journal.aopen(id) as log:
                    if needs_halt(log.trace):
                        await log.astep(Halt("cancelled"))
            except Conflict:
                await asyncio.sleep(0.1)
        return await self.trace(id)

    async def _load(self, id: str, doubts: bool) -> Trace[T]:
        trace = await reading(partial(self.journal.load, id, doubts=doubts), ASYNC)
        return trace.typed(self.agent.output)

    async def _is_stored(self, decision: Decision, id: str) -> bool:
        if not await reading(lambda: id in self.journal, ASYNC):
            return False
        return Opening(decision, on_repeat="script").is_repeat((await self.trace(id)).state)

    @property
    def _queue(self) -> str:
        return self.task_queue or _queue_of(self.agent)

    def _workflow(self, id: str) -> str:
        return f"{self._queue}/{id}"


def _is_new_question(prompt: Decision | None, state: State) -> bool:
    return type(prompt) is Ask and not Opening(prompt, on_repeat="script").is_repeat(state)


def _position_in(ending: TerminatedError | CancelledError) -> int | None:
    """How many decisions the run had when `cancel` ended its workflow. None if another did."""
    for detail in ending.details:
        if isinstance(detail, dict) and isinstance(position := detail.get("position"), int):
            return position
    return None


def _as_our_error(cause: BaseException) -> FagentError:
    """The error that a worker met, in its own type if that is one of fagent's."""
    if isinstance(cause, ApplicationError):
        kind = getattr(errors, cause.type or "", None)
        if isinstance(kind, type) and issubclass(kind, FagentError):
            return kind(cause.message)
    return FagentError(str(cause))


def _raise_unless_forgotten(error: RPCError) -> None:
    """Temporal forgets a workflow some days after its end. The journal does not."""
    if error.status != RPCStatusCode.NOT_FOUND:
        raise error
