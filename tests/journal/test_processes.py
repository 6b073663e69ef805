"""The journal, under races, forks and a server that goes away."""

import asyncio
import os
import random
import resource
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from fagent import (
    Act,
    Agent,
    Call,
    Conflict,
    FagentError,
    Finish,
    Journal,
    JournalError,
    Observe,
    arun,
    held,
    load,
    run,
    stream,
    tool,
    transcripts,
)
from fagent.tools import file_reader
from tests import servers
from tests.journal.processes import append, lines, processes
from tests.kit import act, agent_of, contents
from tests.servers import until


def pay(folder, n: int) -> str:
    append(folder / "paid", n)
    time.sleep(0.001)
    return f"paid {n}"


def payer(folder, turns):
    def model(think):
        calls = [Call("pay", {"n": think.turn * 2 + k}) for k in range(1 + think.turn % 2)]
        return Act(calls) if think.turn < turns else Finish("done")

    return Agent(model, [partial(pay, folder)], max_steps=None)


def carry_on(journal, agent, folder):
    """Resume, settle what is in doubt, and note each position that was reported as stored."""
    prompt = "q"
    while True:
        with stream(agent, prompt, journal=journal, id="a") as events:
            for _ in events:
                append(folder / "seen", len(events.trace))
        if events.trace.status == "done":
            return events.trace
        prompt = Observe(held(events.trace.state)[0].call.id, "unknown")


def check(trace, folder):
    paid = Counter(lines(folder / "paid"))
    assert max(paid.values()) == 1
    assert {text.split()[1] for text in contents(trace) if text != "unknown"} <= paid.keys()


@pytest.fixture
def own_postgres():
    """After a crash a server flushes each of its files, and the shared one has a great many."""
    with servers.postgres() as server:
        yield server


@pytest.mark.postgres
def test_the_server_restarts_in_mid_run(own_postgres, tmp_path):
    postgres = own_postgres
    postgres_url = f"postgresql://test@127.0.0.1:{postgres.port}/postgres"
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


def killed_beside_its_child(place, folder):
    def crunch() -> str:
        if (child := os.fork()) == 0:
            time.sleep(60)
            os._exit(0)
        append(folder / "child", child)
        os.kill(os.getpid(), signal.SIGKILL)

    run(agent_of(act("crunch"), tools=[crunch]), "q", journal=Journal(place), id="a")


def test_a_claim_ends_with_its_process_though_a_forked_child_lives(journal, place, tmp_path):
    processes.Process(target=killed_beside_its_child, args=(place, tmp_path)).start()
    (orphan,) = until(lambda: lines(tmp_path / "child"))
    try:
        until(lambda: not journal.is_live("a"), seconds=20)
        with journal.open("a") as log:
            assert log.state.doubts
    finally:
        os.kill(int(orphan), signal.SIGKILL)


def outlived_by_its_child(place, folder):
    agent = agent_of("ok")
    journal = Journal(place)
    log = journal.open("parent")
    log.begin(agent, "q")
    if os.fork() == 0:
        with suppress(Conflict):
            run(agent, journal=journal, id="parent")
        run(agent, "q", journal=journal, id="before")
        append(folder / "child", "began")
        until(lambda: lines(folder / "parent"))
        run(agent, "q", journal=journal, id="after")
        append(folder / "child", "ended")
        os._exit(0)
    until(lambda: lines(folder / "child"))
    log.step(Finish("the parent's"))
    log.close()
    journal.close()
    append(folder / "parent", "closed")


def test_a_forked_child_stores_its_runs_and_leaves_its_parents_alone(place, tmp_path):
    processes.Process(target=outlived_by_its_child, args=(place, tmp_path)).start()
    until(lambda: "ended" in lines(tmp_path / "child"))
    with Journal(place) as journal:
        answers = {info.id: journal.load(info.id).answer for info in journal.runs()}
    assert answers == {"parent": "the parent's", "before": "ok", "after": "ok"}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc/locks")
def test_none_of_our_readers_drops_a_journals_locks(tmp_path):
    def locks():
        return sorted(line for line in Path("/proc/locks").read_text().splitlines() if own in line)

    own = f" {os.getpid()} "
    with Journal(tmp_path / "runs.db") as journal, journal.open("a") as log:
        log.begin(agent_of(), "q")
        before = len(locks())
        for path in filter(Path.is_file, tmp_path.rglob("*")):
            reading = act("read_file", file_path=str(path))
            run(agent_of(reading, "ok", tools=[file_reader(tmp_path, secrets=True)]), "q")
            for read in (load, transcripts.read):
                with pytest.raises(FagentError):
                    read(path)
        with suppress(FagentError):
            transcripts.read(tmp_path)
        assert len(locks()) == before >= 3


def two_thousand_at_once(place, folder):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    async def main(journal):
        all_live = asyncio.Barrier(2000)

        async def model(think):
            await all_live.wait()
            append(folder / "threads", threading.active_count())
            return Finish("ok")

        agent = Agent(model)
        await asyncio.gather(*(arun(agent, "q", journal=journal, id=str(n)) for n in range(2000)))

    for _ in range(2):  # the second time, each run has to be read first
        with Journal(place) as journal:
            asyncio.run(main(journal))


def test_2000_live_runs_need_no_descriptor_and_no_thread_each(journal, place, tmp_path):
    child = processes.Process(target=two_thousand_at_once, args=(place, tmp_path))
    child.start()
    child.join()
    assert child.exitcode == 0 and max(map(int, lines(tmp_path / "threads"))) < 20
    assert [info.decisions for info in journal.runs(status="done")] == [5] * 2000
