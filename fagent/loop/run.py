"""The ways to run an agent. Each makes a `Loop`."""

from typing import TYPE_CHECKING, Any, TypeVar

from fagent.core.decisions import Decision
from fagent.core.effects import effects
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.loop.agent import Agent
from fagent.loop.jobs import Job, Scope
from fagent.loop.loop import Loop
from fagent.loop.opening import Opening, as_decision, as_trace, configuring
from fagent.loop.perform import carry_out
from fagent.loop.plan import plan
from fagent.loop.streams import AsyncStream, Stream, pause_with
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.loop.watching import Include, Watcher
from fagent.trace import Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal

T = TypeVar("T")


def run(
    agent: Agent[T],
    prompt: str | Decision | None = None,
    *,
    after: Trace[Any] | State | None = None,
    journal: "Journal | None" = None,
    id: str | None = None,
) -> Trace[T]:
    """Run until the agent answers, halts or waits for a person.

    `prompt` is a question, or a decision such as `Approve`. With none, the run goes on from `after`
    or from the journal. Whatever is raised carries the run so far as `error.trace`.

    >>> from fagent import Finish
    >>> agent = Agent(lambda think: Finish(f"{len(think.messages)} so far"))
    >>> run(agent, "And now?", after=run(agent, "Hi")).answer
    '3 so far'
    """
    return block(loop_for(BLOCKING, agent, prompt, after, journal, id).run())


async def arun(
    agent: Agent[T],
    prompt: str | Decision | None = None,
    *,
    after: Trace[Any] | State | None = None,
    journal: "Journal | None" = None,
    id: str | None = None,
) -> Trace[T]:
    """As `run`, without blocking the event loop.

    >>> import asyncio
    >>> from fagent import Finish
    >>> asyncio.run(arun(Agent(lambda think: Finish("Hello.")), "Hi")).answer
    'Hello.'
    """
    return await loop_for(ASYNC, agent, prompt, after, journal, id).run()


def stream(
    agent: Agent[T],
    prompt: str | Decision | None = None,
    *,
    after: Trace[Any] | State | None = None,
    journal: "Journal | None" = None,
    id: str | None = None,
    include: Include = (),
) -> Stream[T]:
    """As `run`, but it yields each decision once it is stepped, and the model's text as `Delta`s.

    `include` names more kinds of event to yield, such as `[Progress]`, or is "all".

    >>> from fagent import Finish
    >>> [type(event).__name__ for event in stream(Agent(lambda think: Finish("Hello.")), "Hi")]
    ['Configure', 'Ask', 'Finish']
    """
    loop = loop_for(BLOCKING, agent, prompt, after, journal, id, Watcher(pause_with, include))
    return Stream(loop, loop.run)


def astream(
    agent: Agent[T],
    prompt: str | Decision | None = None,
    *,
    after: Trace[Any] | State | None = None,
    journal: "Journal | None" = None,
    id: str | None = None,
    include: Include = (),
) -> AsyncStream[T]:
    """As `stream`, for `async for`.

    >>> import asyncio
    >>> from fagent import Finish
    >>> async def last_event():
    ...     return [event async for event in astream(Agent(lambda think: Finish("4")), "2 + 2?")][-1]
    >>> asyncio.run(last_event())
    Finish(text='4')
    """  # noqa: E501
    loop = loop_for(ASYNC, agent, prompt, after, journal, id, Watcher(pause_with, include))
    return AsyncStream(loop, loop.run)


def loop_for(
    waiter: Waiter,
    agent: Agent[Any],
    prompt: str | Decision | None,
    after: Trace[Any] | State | None,
    journal: "Journal | None",
    id: str | None,
    watcher: Watcher | None = None,
) -> Loop:
    """The loop for the arguments of `run`. It has done nothing yet."""
    if (journal is None) != (id is None):
        raise UsageError("journal= and id= go together: the id names the run in the journal.")
    log = None if journal is None else journal.unclaimed(id)
    opening = Opening(as_decision(prompt), as_trace(after), "ask" if log is None else "script")
    return Loop(agent, opening, waiter, log, watcher)


def begin(
    agent: Agent[T], prompt: str | Decision, *, after: Trace[Any] | State | None = None
) -> Trace[T]:
    """A trace that has been asked its question, and has done nothing yet. See `advance`.

    >>> begin(Agent(print), "Hi").status
    'thinking'
    """
    opening = Opening(as_decision(prompt), as_trace(after))
    trace = opening.trace.typed(agent.output)
    for decision in opening.decisions(trace, agent):
        trace = trace.then(decision)
    return trace


def advance(agent: Agent[T], trace: Trace[Any]) -> Trace[T]:
    """The trace with one more decision. It is unchanged if the run is done, halted or waiting.

    >>> from fagent import Finish
    >>> agent = Agent(lambda think: Finish("Hello."))
    >>> advance(agent, begin(agent, "Hi")).answer
    'Hello.'
    """
    trace = trace.typed(agent.output)
    for decision in configuring(trace.state, agent):
        return trace.then(decision)
    todo = effects(trace.state)
    if not todo:
        return trace
    job = plan(todo[0], trace.state, agent, Scope())
    if not isinstance(job, Job):
        return trace.then(job)
    try:
        return trace.then(block(carry_out(job, BLOCKING)))
    except BaseException as error:
        in_doubt = job.began and not job.read_only
        error.__dict__["trace"] = trace.then(job.interrupt()) if in_doubt else trace
        raise
