"""The ways to run an agent."""

from typing import TYPE_CHECKING, Any

from fagent.core.decisions import Decision
from fagent.core.effects import effects
from fagent.core.state import State
from fagent.loop.agent import Agent
from fagent.loop.drive import Drive
from fagent.loop.opening import as_decision, as_trace, opening
from fagent.loop.perform import perform
from fagent.loop.streams import AsyncStream, Stream, emit
from fagent.loop.waiting import ASYNC, BLOCKING, block
from fagent.trace import T, Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal


def run(
    agent: Agent[T],
    prompt: str | Decision | None = None,
    *,
    after: "Trace[Any] | State | None" = None,
    journal: "Journal | None" = None,
    id: str | None = None,
) -> Trace[T]:
    """Run until the agent answers, halts or waits for a person.

    `prompt` is a question or a decision, such as `Approve`. With none, the run goes on from `after`
    or from the journal. Whatever is raised carries the run so far as `error.trace`.
    """
    return block(Drive(agent, prompt, after, journal, id, BLOCKING).to_end())


async def arun(
    agent: Agent[T],
    prompt: str | Decision | None = None,
    *,
    after: "Trace[Any] | State | None" = None,
    journal: "Journal | None" = None,
    id: str | None = None,
) -> Trace[T]:
    """As `run`, without blocking the event loop."""
    return await Drive(agent, prompt, after, journal, id, ASYNC).to_end()


def stream(
    agent: Agent[T],
    prompt: str | Decision | None = None,
    *,
    after: "Trace[Any] | State | None" = None,
    journal: "Journal | None" = None,
    id: str | None = None,
) -> Stream[T]:
    """As `run`, yielding each decision once it is stepped, and the model's text as `Delta`s."""
    return Stream(Drive(agent, prompt, after, journal, id, BLOCKING, emit))


def astream(
    agent: Agent[T],
    prompt: str | Decision | None = None,
    *,
    after: "Trace[Any] | State | None" = None,
    journal: "Journal | None" = None,
    id: str | None = None,
) -> AsyncStream[T]:
    """As `stream`, for `async for`."""
    return AsyncStream(Drive(agent, prompt, after, journal, id, ASYNC, emit))


def begin(
    agent: Agent[T], prompt: str | Decision, *, after: "Trace[Any] | State | None" = None
) -> Trace[T]:
    """A trace that has been asked its question and has done nothing yet: see `advance`."""
    trace = as_trace(after).typed(agent.output)
    for decision in opening(trace.state, agent, as_decision(prompt), resumes=False):
        trace = trace.then(decision)
    return trace


def advance(agent: Agent[T], trace: Trace[Any]) -> Trace[T]:
    """The trace with one more decision, or unchanged when it waits for nothing."""
    trace = trace.typed(agent.output)
    if first := opening(trace.state, agent, None, resumes=False):
        return trace.then(first[0])
    todo = effects(trace.state)
    return trace.then(perform(todo[0], trace.state, agent)) if todo else trace
