"""`Chat`: the one mutable handle."""

import threading
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, Generic

from fagent.core.decisions import Decision
from fagent.core.effects import Effect
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.core.values import evolve
from fagent.journal.ledger import settles
from fagent.loop.agent import Agent
from fagent.loop.drive import Drive
from fagent.loop.plan import Job
from fagent.loop.streams import AsyncStream, Stream, emit
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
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
        after: "Trace[Any] | State | None" = None,
        journal: "Journal | None" = None,
        id: str | None = None,
    ) -> None:
        if after is not None and journal is not None:
            raise UsageError("A stored chat goes on from its journal. To branch, use journal.fork.")
        self.agent, self._journal, self._id = agent, journal, id
        stored = journal.load(id) if journal is not None and id and id in journal else after
        self._latest = Drive(agent, None, stored, journal, id, BLOCKING)  # it holds the trace
        self._queue: list[_Turn] = []
        self._began: set[str] = set()  # calls that were interrupted, where no journal knows of them
        self._mutex = threading.Lock()

    @property
    def trace(self) -> Trace[T]:
        """The conversation so far, a turn in progress included. It never waits."""
        return self._latest.trace

    @property
    def state(self) -> State:
        return self.trace.state

    def ask(self, prompt: str | Decision | None = None) -> Trace[T]:
        """Take a turn, as `run` would, and give the trace as that turn ended."""
        return block(_Turn(self, prompt, BLOCKING).to_end())

    async def aask(self, prompt: str | Decision | None = None) -> Trace[T]:
        return await _Turn(self, prompt, ASYNC).to_end()

    def stream(self, prompt: str | Decision | None = None) -> Stream[T]:
        return Stream(_Turn(self, prompt, BLOCKING, shown=True))

    def astream(self, prompt: str | Decision | None = None) -> AsyncStream[T]:
        return AsyncStream(_Turn(self, prompt, ASYNC, shown=True))


class _Turn(Drive):
    def __init__(self, chat: Chat[Any], prompt: Any, waiter: Waiter, shown: bool = False) -> None:
        show = self._show if shown else None
        super().__init__(chat.agent, prompt, None, chat._journal, chat._id, waiter, show)
        self.chat, self.resumes, self.over = chat, True, Future[None]()
        self.helpers: set[object] = set()  # the threads or tasks that run its tools
        self.scope = evolve(self.scope, began=chat._began)

    async def to_end(self) -> Trace[Any]:
        chat = self.chat
        self._note_driver()
        with chat._mutex:
            ahead = chat._queue = [turn for turn in chat._queue if not turn.over.done()]
            chat._queue = [*ahead, self]
        try:
            if ahead:
                self._refuse_deadlock(ahead)
                await self.waiter.any_of([self.waiter.watch(ahead[-1].over)])
            self.trace, chat._latest = chat.trace.typed(self.agent.output), self
            return await super().to_end()
        finally:  # even a turn that was cancelled in the queue keeps its place until it comes up
            if ahead:
                ahead[-1].over.add_done_callback(lambda _: self.over.set_result(None))
            else:
                self.over.set_result(None)

    def _note_driver(self) -> None:
        self.thread, self.driver = threading.current_thread(), self._runner()

    def _runner(self) -> object:
        if not self.waiter.is_async:
            return threading.current_thread()
        import asyncio

        return asyncio.current_task()

    async def _alongside(self, job: Job) -> Decision:
        self.helpers.add(helper := self._runner())
        try:
            return await super()._alongside(job)
        finally:
            self.helpers.discard(helper)

    def _refuse_deadlock(self, ahead: list["_Turn"]) -> None:
        def ours() -> list[Future[None]]:
            return [t.over for t in ahead if self.driver in (t.driver, t.thread, *t.helpers)]

        # A pool's thread may have read another request's stream, which will soon move on.
        if ours() and not self.waiter.is_async:
            wait(ours(), timeout=2)
        if not all(over.done() for over in ours()):
            raise UsageError(
                "This would wait for ever, as the turn before it is yours too. Read its stream to "
                "the end or close it, and in async code use aask."
            )

    async def _show(self, event: Any) -> None:
        await emit(event)
        self._note_driver()

    def _step(self, decision: Decision) -> None:
        super()._step(decision)
        if self.chat._began:
            self.chat._began.discard(settles(decision))

    async def _work(self, jobs: list[tuple[Effect, Job]]) -> None:
        if self.log is None:
            self.chat._began.update(filter(None, (job.unrepeatable for _, job in jobs)))
        await super()._work(jobs)
