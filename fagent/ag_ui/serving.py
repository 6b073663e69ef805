"""Answering a request: with a stream of your own, or with a run that outlives its client."""

import asyncio
import logging
import traceback
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from time import monotonic
from typing import Any

from ag_ui import core as ui

from fagent.ag_ui.forming import Events
from fagent.ag_ui.requests import BadRequest, RefusedMessage, RunArguments, run_arguments
from fagent.ag_ui.translator import Translator
from fagent.core.decisions import Decision, Interrupt
from fagent.core.errors import Conflict, UsageError
from fagent.core.events import ArgumentsDelta, ChildDelta, Event, Progress, ReasoningDelta
from fagent.core.state import RUNNING
from fagent.journal.journal import Journal
from fagent.loop.agent import Agent
from fagent.loop.run import astream
from fagent.loop.streams import AsyncStream, Stream
from fagent.loop.watching import Include
from fagent.secrets import masked
from fagent.trace import Trace

INCLUDE = (ReasoningDelta, ArgumentsDelta, Progress, ChildDelta)  # what a front end can show
_PATIENCE = 1.0  # the seconds that a request waits for another writer to show what it is doing

_AnyStream = Stream[Any] | AsyncStream[Any]
_logger = logging.getLogger("fagent")
_tasks: set[asyncio.Task[None]] = set()  # an event loop keeps only weak references to its tasks


def events(stream: Stream[Any], request: ui.RunAgentInput) -> Iterator[ui.BaseEvent]:
    """A stream as the AG-UI events that answer a request. An error is logged and ends them.

    >>> from fagent import Finish, stream
    >>> request = ui.RunAgentInput(thread_id="t", run_id="r", messages=[])
    >>> list(events(stream(Agent(lambda think: Finish("Hello.")), "Hi"), request))[-1].result
    'Hello.'
    """
    translator = Translator(request)
    with stream:
        yield from translator.start()
        try:
            for item in stream:
                yield from _translate(translator, stream, item)
            yield from _finish(translator, stream)
        except Exception as error:
            yield from _unsent(translator, stream)
            yield from _fail(translator, error)


async def aevents(
    stream: AsyncStream[Any], request: ui.RunAgentInput
) -> AsyncIterator[ui.BaseEvent]:
    """As `events`, for `astream`.

    >>> from fagent import Finish
    >>> async def last_event():
    ...     request = ui.RunAgentInput(thread_id="t", run_id="r", messages=[])
    ...     stream = astream(Agent(lambda think: Finish("Hello.")), "Hi")
    ...     return [event async for event in aevents(stream, request)][-1]
    >>> asyncio.run(last_event()).result
    'Hello.'
    """
    translator = Translator(request)
    async with stream:
        for event in translator.start():
            yield event
        try:
            async for item in stream:
                for event in _translate(translator, stream, item):
                    yield event
            ending = list(_finish(translator, stream))
        except Exception as error:
            ending = [*_unsent(translator, stream), *_fail(translator, error)]
    for event in ending:
        yield event


def _translate(translator: Translator, stream: _AnyStream, item: Decision | Event) -> Events:
    yield from translator.catch_up(stream.before)
    yield from translator.translate(item)


def _finish(translator: Translator, stream: _AnyStream) -> Events:
    yield from translator.catch_up(stream.before)  # the stream may have had nothing to yield
    yield from translator.finish()


def _unsent(translator: Translator, stream: _AnyStream) -> Events:
    """The events for the decisions that an error kept a stream from yielding."""
    if translator.has_begun:
        yield from translator.catch_up(stream.trace)


def _fail(translator: Translator, error: Exception) -> Events:
    if isinstance(error, BadRequest):
        return translator.fail("bad_request", str(error))
    if isinstance(error, Conflict):
        return translator.fail("busy", "The agent is still at work. Send this again when it ends.")
    # An error's text can tell of the server, so it goes to the log and not to the front end.
    _logger.error("The run failed.\n%s", masked("".join(traceback.format_exception(error))))
    return translator.fail("failed", f"The run failed with {type(error).__name__}.")


async def respond(
    agent: Agent[Any],
    request: ui.RunAgentInput,
    *,
    journal: Journal,
    id: str,
    by: str = "",
    include: Include = INCLUDE,
) -> AsyncIterator[ui.BaseEvent]:
    """Carry a request out on the stored run `id`, and give the events that answer it.

    The run is a task of its own, so it goes on if the client leaves. A request with nothing new
    is a client that has come back: it is sent the conversation, and then the rest of the run.

    >>> from fagent import Finish
    >>> async def last_event():
    ...     said = ui.UserMessage(id="m1", content="Hi")
    ...     request = ui.RunAgentInput(thread_id="t", run_id="r", messages=[said])
    ...     agent = Agent(lambda think: Finish("Hello."))
    ...     with Journal(":memory:") as journal:
    ...         return [each async for each in respond(agent, request, journal=journal, id="t")][-1]
    >>> asyncio.run(last_event()).result
    'Hello.'
    """
    response = _Response(agent, request, journal, id, by, include)
    task = asyncio.create_task(response.produce())
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    try:
        while (event := await response.outbox.get()) is not None:
            yield event
    finally:
        response.has_reader = False


class _Response:
    """The work behind one call of `respond`. Its events go to `outbox`, and then None does."""

    def __init__(
        self,
        agent: Agent[Any],
        request: ui.RunAgentInput,
        journal: Journal,
        id: str,
        by: str,
        include: Include,
    ) -> None:
        self.outbox: asyncio.Queue[ui.BaseEvent | None] = asyncio.Queue()
        self.has_reader = True
        self._agent = agent
        self._request = request
        self._journal = journal
        self._id = id
        self._by = by
        self._include = include
        self._translator = Translator(request)

    async def produce(self) -> None:
        try:
            self._send(self._translator.start())
            await self._carry_out()
            self._send(self._translator.finish())
        except Exception as error:
            self._send(_fail(self._translator, error))
        finally:
            self.outbox.put_nowait(None)

    def _send(self, events: Iterable[ui.BaseEvent]) -> None:
        for event in events:
            if self.has_reader:
                self.outbox.put_nowait(event)

    async def _carry_out(self) -> None:
        # The writer that is in the way may be about to end. Or it may be another try of this very
        # request, which shows only once it has stored something.
        deadline = monotonic() + _PATIENCE
        while True:
            trace = await asyncio.to_thread(self._load)
            prompt, after = self._arguments(trace)
            if prompt is None:
                await self._come_back_to(trace)
                return
            try:
                await self._run(prompt, after if len(after) > len(trace) else None)
                return
            except (Conflict, UsageError):  # the second, if the run has moved on from `after`
                if self._translator.has_begun or monotonic() > deadline:
                    raise
            await asyncio.sleep(_PATIENCE / 20)

    def _arguments(self, trace: Trace[Any]) -> RunArguments:
        try:
            return run_arguments(self._request, trace, by=self._by)
        except RefusedMessage:
            self._send(self._translator.catch_up(trace))
            self._translator.take_back_new_messages()
            raise

    async def _come_back_to(self, trace: Trace[Any]) -> None:
        """Follow the run while it has a writer, and take it over if it has none."""
        self._send(self._translator.catch_up(_as_stored(trace)))
        while self.has_reader and self._translator.trace.status in RUNNING:
            with suppress(TimeoutError):
                await self._follow()
                return
            with suppress(Conflict):  # the writer is alive
                await self._run(None, None)
                return

    def _load(self) -> Trace[Any]:
        return self._journal.load(self._id) if self._id in self._journal else Trace()

    async def _run(self, prompt: Decision | None, after: Trace[Any] | None) -> None:
        stream = astream(
            self._agent,
            prompt,
            after=after,
            journal=self._journal,
            id=self._id,
            include=self._include,
        )
        async with stream:
            try:
                async for item in stream:
                    self._send(_translate(self._translator, stream, item))
            except Exception:
                self._send(_unsent(self._translator, stream))
                raise
        self._send(self._translator.catch_up(stream.before))

    async def _follow(self) -> None:
        seen = len(self._translator.trace)
        async for decision in self._journal.afollow(self._id, after=seen, timeout=_PATIENCE):
            self._send(self._translator.translate(decision))
            if not self.has_reader:
                return


def _as_stored(trace: Trace[Any]) -> Trace[Any]:
    """A loaded trace without the doubts that `load` adds for calls that may yet be running."""
    while len(trace) and isinstance(trace[-1], Interrupt):
        trace = trace[:-1]
    return trace
