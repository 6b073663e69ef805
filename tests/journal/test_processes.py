"""The journal, under SIGKILL, races and a server that goes away."""

import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import pytest

from fagent import (
    Act,
    Agent,
    Call,
    Conflict,
    Finish,
    Journal,
    JournalError,
    Observe,
    held,
    run,
    stream,
    tool,
)
from tests.kit import contents
from tests.servers import until

# A fresh server forks each child, so that none inherits this process's threads.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__, "fagent.tools.functions", "fagent.journal.postgres"])


def append(path, line):
    with open(path, "a") as file:
        file.write(f"{line}\n")


def lines(path):
    return path.read_text().split() if path.exists() else []


def pay(folder, n: int) -> str:
    append(folder / "paid", n)
    time.sleep(0.001)
    return f"paid {n}"


def payer(folder, turns):
    def model(think):
        calls = [Call("pay", {"n": think.turn * 2 + k}) for k in range(1 + think.turn % 2)]
        return Act(calls) if think.turn < turns else Finish("done")

    return Agent(model, [partial(pay, folder)], max_steps=None)


def carry_on(journal, agent, folder, started=lambda: None):
    """Resume, settle what is in doubt, and note each position that was reported as stored."""
    prompt = "q"
    while True:
        with stream(agent, prompt, journal=journal, id="a") as events:
            for _ in events:
                append(folder / "seen", len(events.trace))
                started()
        if events.trace.status == "done":
            return events.trace
        prompt = Observe(held(events.trace.state)[0].call.id, "unknown")


def victim(place, folder, started):
    for _ in range(1000):
        with suppress(Conflict):  # the server has yet to notice the last death
            return carry_on(Journal(place), payer(folder, 10**6), folder, started.release)


def check(trace, folder):
    paid = Counter(lines(folder / "paid"))
    assert max(paid.values()) == 1
    assert {text.split()[1] for text in contents(trace) if text != "unknown"} <= paid.keys()


def test_200_kills_lose_nothing_and_repeat_nothing(place, tmp_path):
    chance, kept = random.Random(7), ()
    for kill in range(200):
        if kill % 50 == 0:  # a new process folds the whole run, so keep it short
            (folder := tmp_path / str(kill)).mkdir()
        started = processes.Semaphore(0)
        child = processes.Process(target=victim, args=(place, folder, started))
        child.start()
        assert started.acquire(timeout=60)
        time.sleep(chance.random() * 0.015)
        os.kill(child.pid, signal.SIGKILL)
        child.join()
        with Journal(place) as journal:
            trace = journal.load("a")
            assert (
                len(trace) >= int(lines(folder / "seen")[-1])
                and trace.decisions[: len(kept)] == kept
            )
            kept = trace.decisions
            if kill % 50 == 49:
                time.sleep(0.2)
                trace = carry_on(journal, payer(folder, 0), folder)
                check(trace, folder)
                assert "unknown" in contents(trace)
                journal.delete("a")
                kept = ()


@pytest.mark.postgres
def test_the_server_restarts_in_mid_run(postgres, postgres_url, tmp_path):
    chance, failures = random.Random(3), 0
    journal, agent = Journal(postgres_url), payer(tmp_path, 40)

    def crash_at(position):
        def sabotage(state, effect):
            if state["turn"] >= position and (postgres.data / "postmaster.pid").exists():
                postgres.stop()
            return effect

        return agent.replace(rules=[sabotage])

    for position in sorted(chance.sample(range(1, 40), 5)):
        with pytest.raises(JournalError, match="resumes") as caught:
            carry_on(journal, crash_at(position), tmp_path)
        postgres.start()
        failures += (
            len(caught.value.trace) >= len(journal.load("a")) >= int(lines(tmp_path / "seen")[-1])
        )
    check(carry_on(journal, agent, tmp_path), tmp_path)
    assert failures == 5


def racer(place, id, folder, barrier):
    def work() -> str:
        append(folder / "ran", id)
        until(lambda: len(lines(folder / "ran") + lines(folder / "lost")) >= 8)
        return "ok"

    agent = Agent(lambda think: Finish("won") if think.turn else Act([Call("work")]), [tool(work)])
    barrier.wait()
    try:
        append(folder / "won", run(agent, "q", journal=Journal(place), id=id).answer)
    except Conflict:
        append(folder / "lost", id)


@pytest.mark.parametrize(("ids", "winners"), [("aaaaaaaa", 1), ("abcdefgh", 8)])
def test_eight_processes_on_a_new_database(place, tmp_path, ids, winners):
    barrier = processes.Barrier(8)
    children = [processes.Process(target=racer, args=(place, id, tmp_path, barrier)) for id in ids]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * 8
    assert len(lines(tmp_path / "won")) == len(lines(tmp_path / "ran")) == winners
