"""What AG-UI and OpenTelemetry add to a run, in CPU time: `python -m tests.bench.watching`."""

import asyncio
import time
from functools import partial

from ag_ui.core import RunAgentInput
from ag_ui.encoder import EventEncoder
from opentelemetry.sdk.trace import TracerProvider

from fagent import Agent, Finish, Journal, ag_ui, otel, run, stream
from tests.kit import Counting, add

PIECES = 20_000
REQUEST = RunAgentInput(thread_id="t", run_id="r", messages=[])


def report(label, work, count=1):
    seconds = []
    for _ in range(3):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    print(f"{label:<50} {min(seconds) / count * 1e6:>10,.0f} µs")


def talk(think):
    yield from ["word "] * PIECES
    yield Finish("word " * PIECES)


def streamed(agent):
    return list(stream(agent, "q"))


def encoded(agent):
    return [EventEncoder().encode(event) for event in ag_ui.events(stream(agent, "q"), REQUEST)]


def come_back(agent, journal):
    async def read():
        events = ag_ui.respond(agent, REQUEST, journal=journal, id="t")
        return [EventEncoder().encode(event) async for event in events]

    return asyncio.run(read())


def main():
    report("A piece of text: stream", partial(streamed, Agent(talk)), PIECES)
    report("A piece of text: AG-UI", partial(encoded, Agent(talk)), PIECES)
    for turns in (100, 1000):
        agent = Agent(Counting(turns), [add], max_steps=None)
        report(f"A turn of {turns}: stream", partial(streamed, agent), turns)
        report(f"A turn of {turns}: AG-UI", partial(encoded, agent), turns)
        for content in (False, True):
            stop = otel.instrument(TracerProvider(), content=content)
            report(f"A turn of {turns}: spans, {content=}", partial(streamed, agent), turns)
            stop()
        with Journal(":memory:") as journal:
            run(agent, "q", journal=journal, id="t")
            report(f"Coming back to {turns} turns", partial(come_back, agent, journal))


if __name__ == "__main__":
    main()
