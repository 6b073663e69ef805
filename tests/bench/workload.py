"""The agent that is timed: a scripted model, and one typed tool that returns 200 bytes."""

import gc
import time

from fagent import Act, Agent, Call, Finish


def add(a: int, b: int) -> str:
    """Add two numbers."""
    return f"{a} + {b} = {a + b} ".ljust(200, "x")


def agent_for(turns, **options):
    def model(think):
        if think.turn >= turns:
            return Finish("done")
        return Act([Call("add", {"a": think.turn, "b": 1}, f"call_{think.turn}")])

    return Agent(model, [add], max_steps=None).replace(**options)


def best(work, repeats=7, seconds=6.0):
    """The least wall time of several calls, in seconds."""
    times = []
    while len(times) < repeats and sum(times) < seconds:
        gc.collect()
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def table(*rows):
    cells = [[f"{c:,.1f}" if isinstance(c, float) else str(c) for c in row] for row in rows]
    cells.insert(1, ["---"] * len(cells[0]))
    print("\n".join(f"| {' | '.join(row)} |" for row in cells), end="\n\n", flush=True)
