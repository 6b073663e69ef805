"""`Chat`: the one mutable handle."""

import threading
from collections import deque
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, Generic

from fagent.core.decisions import Decision, Steer
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.core.values import evolve
from fagent.loop.agent import Agent
from fagent.loop.controls import Controls
from fagent.loop.loop import Loop, ReaderLeft
from fagent.loop.opening import Opening, as_decision, as_trace
from fagent.loop.run import loop_for
from fagent.loop.streams import AsyncStream, Stream, pause_with
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.loop.watching import Include, Watcher
from fagent.trace import T, Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal


class Chat(Generic[T]):
    """A conversation. Questions from any thread or task are served one at a time, in order.

    >>> from fagent import Finish
    >>> chat = Chat(Agent(lambda think: Finish(f"{len(think.messages)} so far")))
    >>> chat.ask("Hi").answer, chat.ask("And now?").answer
    ('1 so far', '3 so far')
    """

    def __init__(
        self,
        agent: Agent[T],
        *,
        after: Trace[Any] | State | None = None,
        journal: "Journal | None" = None,
        id: str | None = None,
    ) -> None:
        if after is not None and journal is not None:
            raise UsageError("A stored chat goes on from its journal. To branch, use journal.fork.")
        if journal is not None and id:
            self._pinned = journal.pin(id)  # so that no question has to fold the history again
            if id in journal:
                after = journal.load(id)
        self.agent = agent
        self._journal = journal
        self._id = id
        # The loop that ran last, or runs now. This first one only holds the trace.
        self._latest = loop_for(BLOCKING, agent, None, as_trace(after), journal, id)
        self._queue: list[_Request] = []  # the request that is being served, and those after it
        self._steers: deque[str] = deque()
        self._mutex = threading.Lock()

    @property
    def trace(self) -> Trace[T]:
        """The conversation so far, with any work in progress. It never waits."""
        return self._latest.trace

    @property
    def state(self) -> State:
        """The state of `trace`."""
        return self.trace.state

    def ask(self, prompt: str | Decision | None = None) -> Trace[T]:
        """Ask a question or give a verdict, as `run` would. Gives the trace as that work ended."""
        return block(_Request(self, prompt, BLOCKING).serve())

    async def aask(self, prompt: str | Decision | None = None) -> Trace[T]:
        """As `ask`, without blocking the event loop."""
        return await _Request(self, prompt, ASYNC).serve()

    def stream(self, prompt: str | Decision | None = None, *, include: Include = ()) -> Stream[T]:
        """As `ask`, as a stream. Later questions wait until it is read to its end, or closed."""
        request = _Request(self, prompt, BLOCKING, include)
        return Stream(request.loop, request.serve)

    def astream(
        self, prompt: str | Decision | None = None, *, include: Include = ()
    ) -> AsyncStream[T]:
        """As `stream`, for `async for`."""
        request = _Request(self, prompt, ASYNC, include)
        return AsyncStream(request.loop, request.serve)

    def steer(self, text: str) -> None:
        """Add a message to the work in progress. The model sees it before its next reply.

        If the model answers first, or no work is in progress, the message is the next question.
        It never waits for the model: with no work in progress, `ask()` gets the answer.

        >>> from fagent import Finish
        >>> chat = Chat(Agent(lambda think: Finish(think.messages[-1].content.upper())))
        >>> chat.steer("use pnpm")
        >>> chat.ask().answer
        'USE PNPM'
        """
        self._steers.append(Steer(text).text)
        self._deliver_steers()

    def cancel(self) -> None:
        """Halt the work in progress. The `ask` that waits for it returns the halted trace.

        A running tool finds `context.cancelled` true. If it does not end soon, it is in doubt.
        Questions that wait behind this one are still served.
        """
        with self._mutex:
            for request in self._queue[:1]:
                request.loop.controls.cancel()

    def _deliver_steers(self) -> None:
        """Have the running loop step the waiting messages, or step them here if none is running."""
        with self._mutex:
            if self._queue:
                self._queue[0].loop.controls.wake()
                return
        if self._steers:
            block(_Request(self, None, BLOCKING, only_steers=True).serve())


class _Request:
    """One call of `ask` or `stream`: it waits for those before it, and then runs its loop."""

    def __init__(
        self,
        chat: Chat[Any],
        prompt: str | Decision | None,
        waiter: Waiter,
        include: Include | None = None,
        only_steers: bool = False,
    ) -> None:
        self._chat = chat
        self._waiter = waiter
        self._only_steers = only_steers
        self._over: Future[None] = Future()
        self._drivers: tuple[object, ...] = ()  # the thread and the task that move it forward
        controls = Controls(live=True, steers=chat._steers)
        opening = Opening(as_decision(prompt), on_repeat="chat")
        if only_steers:
            controls.pause_when = lambda trace: True
            opening = Opening(None, only_configures=True)
        log = None if chat._journal is None else chat._journal.unclaimed(chat._id)
        watcher = None if include is None else Watcher(self._send, include)
        self.loop = Loop(chat.agent, opening, waiter, log, watcher, controls)

    async def serve(self) -> Trace[Any]:
        try:
            trace = await self._wait_and_run()
        except ReaderLeft:
            await self._deliver_late_steers()
            raise
        await self._deliver_late_steers()
        return trace

    async def _deliver_late_steers(self) -> None:
        if self._chat._steers:  # they came after the loop's last look
            await self._waiter.call(self._chat._deliver_steers)

    async def _wait_and_run(self) -> Trace[Any]:
        chat = self._chat
        loop = self.loop
        self._note_drivers()
        ahead: list[_Request] = []
        try:
            with chat._mutex:
                if chat._queue and self._only_steers:  # the request that has begun will take them
                    chat._queue[0].loop.controls.wake()
                    return chat.trace
                ahead = chat._queue
                chat._queue = [*ahead, self]
            if ahead:
                if make_way := ahead[0].loop.controls.make_way:
                    await make_way(self._waiter)
                self._refuse_deadlock(ahead)
                await self._waiter.any_of([self._waiter.watch(ahead[-1]._over)])
            if loop.log is None and (len(chat.trace) or chat.state.status != "idle"):
                loop.opening = evolve(loop.opening, after=chat.trace)
            loop.trace = chat.trace.typed(chat.agent.output)
            chat._latest = loop
            return await loop.run()
        finally:
            # A request that is cancelled while it waits keeps its place until that comes up.
            if ahead:
                ahead[-1]._over.add_done_callback(lambda _: self._leave())
            else:
                self._leave()

    def _leave(self) -> None:
        with self._chat._mutex:
            self._chat._queue = [request for request in self._chat._queue if request is not self]
        self._over.set_result(None)

    async def _send(self, event: Any) -> None:
        await pause_with(event)
        self._note_drivers()  # another thread may read the next event

    def _note_drivers(self) -> None:
        self._drivers = (threading.current_thread(), self._waiter.current())

    def _refuse_deadlock(self, ahead: list["_Request"]) -> None:
        """A request cannot wait for one that only its own thread or task can move forward."""
        me = self._waiter.current()

        def waiting_for_me() -> list[Future[None]]:
            return [
                request._over
                for request in ahead
                if me in request._drivers or me in request.loop.controls.workers
            ]

        # A pool's thread may have read another request's stream, which will soon move on.
        if waiting_for_me() and not self._waiter.is_async:
            wait(waiting_for_me(), timeout=2)
        if not all(over.done() for over in waiting_for_me()):
            raise UsageError(
                "This would wait for ever, as the question before it is yours too. Read its stream "
                "to the end or close it, and in async code use aask."
            )
