"""CPU time in fagent and the SDK for one call, by the length of the history, and for one stream.

The server runs on another thread, whose time is not counted.
"""

from statistics import median
from time import thread_time

from fagent import Agent, Ask, Observe, effects, fold, start, step
from tests.models.providers.replies import HELLO, events, reply, sse
from tests.models.providers.server import PROVIDERS, Server, ask

SIZES = (10, 100, 1_000, 10_000)
PIECES = (1_000, 10_000)


def weather(city: str, days: int) -> str:
    """The forecast for a city."""
    return "Light rain, with a wind from the west and a clear evening. " * 3


def history(server, provider, model, size, signed):
    """A request of about `size` messages: questions, calls, results and answers, in turn."""
    state = start(Agent(model, [weather], "Be brief."))
    while len(state["messages"]) < size - 1:
        state = step(state, Ask("What will the weather be in Oslo? " * 4))
        call = (f"call_{state['turn']:024}", "weather", {"city": "Oslo", "days": 3})
        server.will(reply(provider, calls=[call], signed=signed), reply(provider, weather("", 0)))
        state = fold(state, [model(HELLO), Observe(call[0], weather("", 0)), model(HELLO)])
    return effects(step(state, Ask("And tomorrow?")))[0]


def milliseconds(server, answer, work, times):
    found = []
    for _ in range(times):
        server.will(answer)
        began = thread_time()
        work()
        found.append((thread_time() - began) * 1000)
        server.seen.clear()
    return median(found)


def row(server, provider):
    model = server.model(provider)
    for size, signed in [*((size, False) for size in SIZES), (1_000, True)]:
        think = history(server, provider, model, size, signed)
        yield milliseconds(server, reply(provider, "Rain."), lambda t=think: model(t), 21)
    for count in PIECES:
        stream = sse(events(provider, reply(provider, "rain" * count), 4))
        yield milliseconds(server, stream, lambda: ask(model, HELLO, "stream"), 3)


def main():
    heads = (
        [f"{n:,} messages" for n in SIZES] + ["1,000, signed"] + [f"{n:,} deltas" for n in PIECES]
    )
    print(f"{'CPU ms':12}" + "".join(f"{head:>17}" for head in heads))
    with Server() as server:
        for provider in PROVIDERS:
            print(f"{provider:12}" + "".join(f"{ms:17.2f}" for ms in row(server, provider)))


if __name__ == "__main__":
    main()
