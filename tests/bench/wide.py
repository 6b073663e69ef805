"""Each feature through each way in, small and large: python -m tests.bench.wide [WORD]"""

import asyncio
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    Chat,
    Finish,
    Journal,
    arun,
    astream,
    diff,
    effects,
    load,
    perform,
    replay,
    rules,
    run,
    save,
    start,
    step,
    stream,
    tool,
)
from fagent.models import scripted
from fagent.patterns import as_tool
from fagent.testing import recording
from tests.bench.workload import add, agent_for, best, table

ROOT = Path(__file__).resolve().parents[2]


def by_hand(agent):
    state = step(start(agent), Ask("q"))
    while todo := effects(state):
        state = step(state, perform(todo[0], state, agent))


def awaited(agent):
    async def model(think):
        return agent.model(think)

    async def aadd(a: int, b: int) -> str:
        return add(a, b)

    return agent.replace(model=model, tools=[tool(aadd, name="add")])


async def drained(agent):
    async for _ in astream(agent, "q"):
        pass


def chatting(turns, **stored):
    chat = Chat(Agent(lambda think: Finish("ok")), **stored)
    for _ in range(turns):
        chat.ask("q")


def taped(agent, mode):
    with recording("r.jsonl", mode):
        run(agent, "q")


def nested(agent):
    return run(
        Agent(scripted([Act([Call("agent", {"task": "t"})]), Finish("ok")]), [as_tool(agent)]), "q"
    )


RULES = {
    "budget": rules.budget(calls=10**9),
    "window": rules.window(20),
    "window by tokens": rules.window(tokens=2000),
    "compact": rules.compact(40, model=lambda think: Finish("gist")),
    "approval": rules.approval(when=lambda call: call.args["a"] < 0),
    "no_repeats": rules.no_repeats(),
    "choose": rules.choose(system=lambda state: "s"),
    "guard_input": rules.guard_input(lambda text: None),
    "guard_answer": rules.guard_answer(lambda text: None),
}


def per_turn(turns):
    agent = agent_for(turns)
    trace, other = run(agent, "q"), run(agent.replace(system="other"), "q")
    save(trace, "t.jsonl")
    taped(agent, "record")
    loop, twin = asyncio.new_event_loop(), awaited(agent)
    return {
        "run": partial(run, agent, "q"),
        "stream": lambda: list(stream(agent, "q")),
        "hand-written loop": partial(by_hand, agent),
        "arun, async model and tool": lambda: loop.run_until_complete(arun(twin, "q")),
        "astream, async model and tool": lambda: loop.run_until_complete(drained(twin)),
        "arun, sync model and tool": lambda: loop.run_until_complete(arun(agent, "q")),
        "run, async model and tool": partial(run, twin, "q"),
        "Chat, a question": partial(chatting, turns),
        "Chat, journal in memory": lambda: chatting(turns, journal=Journal(":memory:"), id="a"),
        "run, journal in memory": lambda: run(agent, "q", journal=Journal(":memory:"), id="a"),
        "a sub-agent": partial(nested, agent),
        **{
            f"rule: {name}": partial(run, agent.replace(rules=[r]), "q")
            for name, r in RULES.items()
        },
        "save": partial(save, trace, "t.jsonl"),
        "load": partial(load, "t.jsonl"),
        "diff": partial(diff, trace, other),
        "replay": partial(replay, trace, agent),
        "recording: record": partial(taped, agent, "record"),
        "recording: replay": partial(taped, agent, "replay"),
    }


def large():
    many = [tool(add, name=f"add{n}") for n in range(499)]
    wide = Agent(
        scripted([Act([Call("add", {"a": n, "b": 1}) for n in range(100)]), Finish("ok")]), [add]
    )
    big = Agent(agent_for(1).model, [tool(lambda a, b: "x" * 10**7, name="add", max_chars=10**8)])
    journal = Journal(":memory:")
    for n in range(10_000):
        run(agent_for(0), "q", journal=journal, id=f"r{n}")
    save(run(agent_for(10), "q"), "small.jsonl")
    command = partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
    return {
        "500 tools: make the agent": lambda: agent_for(100, tools=[add, *many]),
        "500 tools: 100 turns": partial(run, agent_for(100, tools=[add, *many]), "q"),
        "100 calls in a reply": partial(run, wide, "q"),
        "100 calls, in turn": partial(run, wide.replace(parallel=False), "q"),
        "100 calls, all held": partial(run, wide.replace(rules=[rules.approval("add")]), "q"),
        "100 calls, replayed": partial(replay, run(wide, "q"), wide),
        "a 10 MB result: run, save, load": lambda: (
            save(run(big, "q"), "big.jsonl"),
            load("big.jsonl"),
        ),
        "10,000 stored runs: list all": journal.runs,
        "10,000 stored runs: by prefix": partial(journal.runs, "r999"),
        "fagent --help": partial(command, [sys.executable, "-m", "fagent", "--help"]),
        "fagent show": partial(command, [sys.executable, "-m", "fagent", "show", "small.jsonl"]),
    }


def plugin(tests=200):
    """What the marker adds to a test of ten turns, in ms, over the same test run live."""
    Path("test_timed.py").write_text(f"""if True:
        import pytest
        from fagent import run
        from tests.bench.workload import agent_for

        @pytest.mark.recorded
        @pytest.mark.parametrize("n", range({tests}))
        def test_it(n):
            run(agent_for(10), "q")
        """)
    env = os.environ | {"PYTHONPATH": str(ROOT), "SOME_API_KEY": "a-key-that-must-be-masked"}

    def timed(mode, repeats=5):
        command = [sys.executable, "-m", "pytest", "-q", f"--fagent={mode}"]
        return best(
            lambda: subprocess.run(command, env=env, capture_output=True, check=True), repeats, 20
        )

    timed("record", 1)
    return (timed("replay") - timed("live")) / tests * 1e3


def main(word=""):
    columns = []
    for turns in (10, 100, 10_000):
        chosen = {name: work for name, work in per_turn(turns).items() if word in name}
        columns.append([best(work, 15, 1.5) / turns * 1e6 for work in chosen.values()])
    table(("µs a turn, at", "10 turns", "100", "10,000"), *zip(chosen, *columns, strict=True))
    table(
        ("Large inputs", "ms"), *((n, best(work) * 1e3) for n, work in large().items() if word in n)
    )
    print(f"The marker adds {plugin():.1f} ms to a test of 10 turns.")
    tracemalloc.start()
    trace = run(agent_for(10_000), "q")
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    print(f"A trace of {len(trace):,} decisions holds {megabytes:.1f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(*sys.argv[1:])
