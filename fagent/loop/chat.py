"""`Chat`: the one mutable handle."""

import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Generic

from fagent.core.decisions import Decision
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.loop.agent import Agent
from fagent.loop.drive import Drive
from fagent.loop.streams import AsyncStream, Stream, emit
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.trace import T, Trace

if TYPE_CHECKING:
    from fagent.loop.journal import Journal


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
        self._last: Future[None] = Future()  # done when the last turn in the queue is
        self._last.set_result(None)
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
        return Stream(_Turn(self, prompt, BLOCKING, emit))

    def astream(self, prompt: str | Decision | None = None) -> AsyncStream[T]:
        return AsyncStream(_Turn(self, prompt, ASYNC, emit))


class _Turn(Drive):
    def __init__(self, chat: Chat[Any], prompt: Any, waiter: Waiter, emit: Any = None) -> None:
        super().__init__(chat.agent, prompt, None, chat._journal, chat._id, waiter, emit)
        self.chat = chat

    async def to_end(self) -> Trace[Any]:
        chat, mine = self.chat, Future[None]()
        with chat._mutex:
            previous, chat._last = chat._last, mine
        try:
            if not previous.done():
                await self.waiter.any_of([self.waiter.watch(previous)])
            self.trace, chat._latest = chat.trace.typed(self.agent.output), self
            return await super().to_end()
        finally:  # even a turn that was cancelled in the queue keeps its place until it comes up
            previous.add_done_callback(lambda _: mine.set_result(None))
