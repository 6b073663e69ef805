"""From one process to a pool: python -m tests.bench.scale (PostgreSQL and Temporal on PATH)."""

import asyncio
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fagent import Journal, arun, arun_many, run
from tests import servers
from tests.bench import workload
from tests.bench.workload import agent_for, best, table

agent = agent_for(100)
ids = map(str, itertools.count())


def concurrent():
    quick = agent_for(10)

    async def model(think):
        await asyncio.sleep(0.1)
        return quick.model(think)

    began = time.perf_counter()
    batch = asyncio.run(
        arun_many(quick.replace(model=model), ["q"] * 1000, concurrency=1000, progress=False)
    )
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert {trace.answer for trace in batch} == {"done"}
    print(f"1,000 runs of 10 turns at once: {seconds:.2f} s (ideal 1.10 s), {peak / 1024:.0f} MB\n")


def stored(place):
    with Journal(place) as journal:
        return best(lambda: run(agent, "q", journal=journal, id=next(ids))) * 1e4


def many_stored(place):
    """Milliseconds for 200 async runs of 10 turns at once: in memory, stored, and the ratio."""
    quick = agent_for(10)

    async def model(think):
        await asyncio.sleep(0)
        return quick.model(think)

    async def add(a: int, b: int) -> str:
        return workload.add(a, b)

    async def all_of(agent, journal=None):
        runs = [arun(agent, "q", journal=journal, id=journal and next(ids)) for _ in range(200)]
        assert {trace.answer for trace in await asyncio.gather(*runs)} == {"done"}

    agents = {"async": quick.replace(model=model, tools=[add]), "plain": quick}
    with Journal(place) as journal:
        for functions, each in agents.items():
            in_memory = best(lambda each=each: asyncio.run(all_of(each))) * 1e3
            stored = best(lambda each=each: asyncio.run(all_of(each, journal))) * 1e3
            yield functions, in_memory, stored, f"{stored / in_memory:.1f}x", "4x at most"


def on_temporal(url, address):
    from fagent import temporal

    command = ["worker", "tests.bench.scale:agent", "--journal", url, "--address", address]
    with (
        subprocess.Popen([sys.executable, "-m", "fagent", *command]) as worker,
        asyncio.Runner() as loop,
    ):
        try:
            remote = temporal.Remote(loop.run(temporal.connect(address)), agent, Journal(url))
            return best(lambda: loop.run(remote.run("q", id=next(ids))).answer, seconds=20) * 1e4
        finally:
            worker.terminate()


def main():
    concurrent()
    with tempfile.TemporaryDirectory() as folder, servers.postgres() as postgres:
        rows = [("In memory", best(lambda: run(agent, "q")) * 1e4)]
        rows += [
            ("SQLite", stored(Path(folder, "runs.db"))),
            ("PostgreSQL", stored(postgres.new_database())),
        ]
        places = {"SQLite": Path(folder, "many.db"), "PostgreSQL": postgres.new_database()}
        table(
            ("200 async runs at once", "Functions", "In memory, ms", "Stored, ms", "Ratio", "Aim"),
            *((name, *row) for name, place in places.items() for row in many_stored(place)),
        )
        with servers.temporal() as address:
            rows.append(("Temporal, on PostgreSQL", on_temporal(postgres.new_database(), address)))
    table(("A run of 100 turns", "µs a turn"), *rows)


if __name__ == "__main__":
    main()
