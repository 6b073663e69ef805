"""fagent beside its peers, in one run: python -m tests.bench

The peers' own set-ups are in ../shared/peers. They are installed in an environment of their own,
.bench/ or $PEERS, on first use.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fagent import Journal, run
from tests.bench.workload import agent_for, best, table

ROOT = Path(__file__).resolve().parents[2]
SETUPS = ROOT.parent / "shared" / "peers"
PYTHON = Path(os.environ.get("PEERS") or ROOT / ".bench", "bin", "python")
SAVERS = [
    ("burr", "tuned"),
    ("langgraph", "delta"),
    ("agno", "tool-batch"),
    ("openai_agents", "default"),
]


def peer(name, variant, turns, *flags):
    command = [PYTHON, "-B", "measure.py", name, str(turns), "--variant", variant, *flags]
    return json.loads(subprocess.run(command, cwd=SETUPS, stdout=subprocess.PIPE).stdout)


def micros(report):
    return report["us_per_turn"].get("wall_min", float("inf"))  # none if it ran out of time


def in_memory(turns, repeats=30):
    agent = agent_for(turns)
    assert run(agent, "q").state["turn"] == turns + 1
    return best(lambda: run(agent, "q"), repeats) / turns * 1e6


def saved(turns, path):
    agent, ids = agent_for(turns), map(str, itertools.count())
    with Journal(path) as journal:
        return best(lambda: run(agent, "q", journal=journal, id=next(ids))) / turns * 1e6


def read_states(path):
    with Journal(path) as journal:
        assert sum(1 for _ in journal.load("a").states) == 2004


def one_state(turns):
    states = run(agent_for(turns), "q").states
    places = [n * 7919 % len(states) for n in range(500)]
    return best(lambda: [states[at] for at in places]) / len(places) * 1e6


def importing(python, code):
    def started(code):
        return best(lambda: subprocess.run([python, "-I", "-c", code], check=True), 25)

    return (started(code) - started("pass")) * 1e3


def rows(folder):
    for name, variant, goal in (
        ("burr", "tuned", 2),
        ("agno", "default", 4),
        ("langgraph", "default", 30),
    ):
        turns = [
            (in_memory(100), micros(peer(name, variant, 100, "--repeats=30"))) for _ in range(3)
        ]
        yield (
            "A turn in memory, 100 turns, µs",
            f"{name} ({variant})",
            *map(min, zip(*turns, strict=True)),
            goal,
        )
    for turns, goal in ((100, 3), (1000, 8)):
        reports = {
            f"{name} ({variant})": peer(name, variant, turns, "--db") for name, variant in SAVERS
        }
        assert {report.get("synchronous", 2) for report in reports.values()} == {2}  # FULL, as ours
        fastest = min(reports, key=lambda name: micros(reports[name]))
        ours = saved(turns, folder / f"{turns}.db")
        yield (
            f"A turn saved to SQLite, {turns:,} turns, µs",
            fastest,
            ours,
            micros(reports[fastest]),
            goal,
        )
    with Journal(path := folder / "one.db") as journal:
        run(agent_for(1000), "q", journal=journal, id="a")
    theirs = reports["langgraph (delta)"]["db_bytes"] / 1e3
    yield "Stored, 1,000 turns, kB", "langgraph (delta)", path.stat().st_size / 1e3, theirs, 15
    theirs = peer("burr", "tuned", 1000, "--db", "--read")["read_states_ms"]["wall_min"]
    yield (
        "Reading every state of those, ms",
        "burr",
        best(lambda: read_states(path)) * 1e3,
        theirs,
        100,
    )
    # Alone, as Burr imports the other peers' packages when it finds them.
    burr = installed(folder / "burr", "-c", SETUPS / "requirements.txt", "apache-burr")
    ours = importing(installed(folder / "fagent", ROOT), "from fagent import Agent, run")
    theirs = importing(burr, "from burr.core import ApplicationBuilder, State, action")
    yield "Import, ms", "burr", ours, theirs, 2


def installed(folder, *packages):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [python := Path(folder, "bin", "python"), "-m", "pip", "install", "-q", *packages]
    subprocess.run(pip, check=True)
    return python


def main():
    if not PYTHON.exists():
        installed(PYTHON.parents[1], "-r", SETUPS / "requirements.txt")
    with tempfile.TemporaryDirectory() as folder:
        found = [(*row[:4], f"{row[3] / row[2]:.1f}x", f"{row[4]}x") for row in rows(Path(folder))]
    table(("Measure", "Peer", "fagent", "Peer's", "Lead", "Aim"), *found)
    flat = {"A turn, µs": in_memory, "Reading one state, µs": one_state}
    sizes = [(name, measure(100), measure(10_000)) for name, measure in flat.items()]
    table(
        ("Measure", "100 turns", "10,000 turns", "Growth"),
        *((*s, f"{s[2] / s[1]:.2f}x") for s in sizes),
    )


main()
