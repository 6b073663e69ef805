"""Tools, models and drivers that many tests share."""

import asyncio
from dataclasses import dataclass

from fagent import (
    Act,
    Agent,
    Call,
    Finish,
    State,
    Trace,
    arun,
    astream,
    begin,
    effects,
    perform,
    run,
    step,
    stream,
)
from fagent.models import scripted


def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    return a + b


def echo(text: str) -> str:
    """Say it back."""
    return text


def boom() -> str:
    """Always fails."""
    raise RuntimeError("it broke")


def refund(order: int) -> str:
    """Send the money back."""
    return f"refunded {order}"


def act(name, **arguments):
    return Act([Call(name, arguments)])


def agent_of(*replies, tools=(add, echo, boom, refund), **options):
    """An agent that gives these replies in turn. Text stands for `Finish`."""
    script = [Finish(reply) if isinstance(reply, str) else reply for reply in replies]
    return Agent(scripted(script), tools, **options)


def contents(trace, role="tool"):
    return [message.content for message in trace.state["messages"] if message.role == role]


@dataclass(frozen=True)
class Counting:
    """A model that calls `add` a number of times for each question."""

    turns: int

    def __call__(self, think):
        turn = think.turn % (self.turns + 1)
        return act("add", a=turn, b=1) if turn < self.turns else Finish(f"{turn} turns")


@dataclass(frozen=True)
class Note:
    text: str


@step.register
def _note(state: State, note: Note):
    return state.set(
        "data", state["data"].set("notes", [*state["data"].get("notes", ()), note.text])
    )


def _streamed(agent, prompt=None, **options):
    events = stream(agent, prompt, **options)
    list(events)
    return events.trace


async def _astreamed(agent, prompt, options):
    events = astream(agent, prompt, **options)
    async for _ in events:
        pass
    return events.trace


def by_hand(agent, prompt, after=None) -> Trace:
    trace = begin(agent, prompt, after=after)
    while todo := effects(trace.state):
        trace = trace.then(perform(todo[0], trace.state, agent))
    return trace


DRIVERS = {
    "run": run,
    "arun": lambda agent, prompt=None, **options: asyncio.run(arun(agent, prompt, **options)),
    "stream": _streamed,
    "astream": lambda agent, prompt=None, **options: asyncio.run(
        _astreamed(agent, prompt, options)
    ),
}
