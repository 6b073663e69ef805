"""The journal, within one process."""

import asyncio
import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Conflict,
    Context,
    Deny,
    Finish,
    FormatError,
    Journal,
    JournalError,
    ModelError,
    Observe,
    UsageError,
    arun,
    astream,
    effects,
    held,
    load,
    replay,
    run,
    save,
    stream,
    tool,
)
from fagent.patterns import as_tool
from fagent.rules import approval, on_interrupted
from fagent.testing import recording
from tests.durable import stored
from tests.kit import Counting, Note, act, add, agent_of, contents

AGENT = Agent(Counting(2), [add])


def test_a_stored_run_equals_one_in_memory(go, journal, place):
    for prompt in ("one\x00\ud800", Note("n"), "two"):
        trace = go(AGENT, prompt, journal=journal, id="a")
    expected = run(AGENT, "two", after=run(AGENT, "one\x00\ud800").then(Note("n")))
    with Journal(place, read_only=True) as other:
        assert other.load("a") == trace == expected
        with pytest.raises(JournalError, match="read-only"):
            run(AGENT, "q", journal=other, id="b")


def test_the_same_script_resumes(journal):
    with pytest.raises(ModelError):
        run(agent_of(act("add", a=1)), "q", journal=journal, id="a")
    trace = run(agent_of(None, "ok"), "q", journal=journal, id="a")
    assert (contents(trace, "user"), contents(trace), trace.answer) == (["q"], ["1"], "ok")


def test_a_key_is_asked_once(journal):
    agent = agent_of("first", "second")
    answers = [run(agent, Ask("q", key=key), journal=journal, id="a").answer for key in "kkjk"]
    assert answers == ["first", "first", "second", "first"] and journal.load("a").state["turn"] == 2


class Killed(BaseException):
    pass


def interrupted(journal, nested=False, **options):
    """A run that died inside `pay`, after its neighbour had finished."""
    keys, added = [], threading.Event()

    def pay(context: Context) -> str:
        keys.append(context.key)
        if len(keys) == 1 and added.wait(20):
            raise Killed
        return "paid"

    def count() -> str:
        assert not added.is_set()
        added.set()
        return "counted"

    agent = agent_of(
        Act([Call("pay", id="p"), Call("count")]),
        "ok",
        tools=[tool(pay, **options), count],
        name="clerk",
        parallel=True,
    )
    if nested:
        agent = agent_of(Act([Call("clerk", {"task": "t"}, "c")]), "ok", tools=[as_tool(agent)])
    with pytest.raises(Killed):
        run(agent, "q", journal=journal, id="a")
    return agent, keys


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("verdict", "runs"), [(Approve, 2), (Deny, 1), (lambda id: Observe(id, "by hand"), 1)]
)
def test_a_call_with_an_unknown_outcome_waits_for_a_person(journal, place, nested, verdict, runs):
    agent, keys = interrupted(journal, nested)
    with Journal(place) as later:
        ((call, why),) = held(run(agent, journal=later, id="a").state)
        assert "may have taken effect" in why and len(keys) == 1
        trace = run(agent, verdict(call.id), journal=later, id="a")
    assert trace.answer == "ok" and keys == keys[:1] * runs and replay(trace, agent) == trace
    assert contents(trace.child("c") if nested else trace)[1] == "counted"


def test_an_idempotent_call_runs_again_with_the_same_key(journal):
    agent, keys = interrupted(journal, idempotent=True)
    assert run(agent, "q", journal=journal, id="a").answer == "ok" and keys == keys[:1] * 2


@pytest.mark.parametrize(
    ("verdict", "result"), [(True, "paid"), ("found", "found"), (False, "Interrupted")]
)
def test_a_rule_can_settle_it(journal, verdict, result):
    agent = interrupted(journal)[0].replace(rules=[on_interrupted(lambda call: verdict)])
    trace = run(agent, journal=journal, id="a")
    assert contents(trace)[0].startswith(result) and replay(trace, agent) == trace


def test_a_fork_inherits_the_doubt(journal):
    agent, keys = interrupted(journal)
    journal.fork("a", "b")
    assert run(agent, journal=journal, id="b").status == "waiting" and len(keys) == 1


def test_an_approval_covers_one_try(journal):
    agent = agent_of(
        act("pay"),
        tools=[tool(lambda: (_ for _ in ()).throw(Killed), name="pay")],
        rules=[approval("pay")],
    )
    run(agent, "q", journal=journal, id="a")
    with pytest.raises(Killed):
        run(agent, Approve("call_0_0"), journal=journal, id="a")
    assert run(agent, journal=journal, id="a").status == "waiting"


def test_a_hand_written_loop(journal):
    with journal.open("a") as log:
        log.begin(AGENT, "q")
        while todo := effects(log.state):
            log.step(log.perform(todo[0], AGENT))
            assert journal.load("a").state == log.state
    assert journal.load("a") == run(AGENT, "q")


async def test_an_async_hand_written_loop(journal):
    async with journal.aopen("a") as log:
        await log.abegin(AGENT, "q")
        while todo := effects(log.state):
            await log.astep(await log.aperform(todo[0], AGENT))
    assert journal.load("a") == run(AGENT, "q")


def test_a_second_writer_is_refused_and_the_first_goes_on(journal, place):
    def intrude() -> str:
        with Journal(place) as other:
            for second in (journal, other):
                with pytest.raises(Conflict):
                    run(AGENT, "q", journal=second, id="a")
                with pytest.raises(Conflict):
                    second.delete("a")
        return "alone"

    assert contents(
        run(agent_of(act("intrude"), "ok", tools=[intrude]), "q", journal=journal, id="a")
    ) == ["alone"]


async def test_one_journal_serves_threads_and_tasks(journal):
    with ThreadPoolExecutor(8) as pool:
        threads = [pool.submit(run, AGENT, "q", journal=journal, id=f"t{n}") for n in range(8)]
        await asyncio.gather(*(arun(AGENT, "q", journal=journal, id=f"a{n}") for n in range(20)))
    assert all(t.result().answer for t in threads) and len(journal.runs(status="done")) == 28


async def test_a_cancelled_stream_still_stores_its_tools_result(journal):
    began, released = asyncio.Event(), asyncio.Event()

    async def pay() -> str:
        began.set()
        await released.wait()
        return "paid"

    async def read():
        async for _ in astream(agent_of(act("pay"), tools=[pay]), "q", journal=journal, id="a"):
            pass

    task = asyncio.create_task(read())
    await began.wait()
    task.cancel()
    await asyncio.sleep(0.05)
    released.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert contents(journal.load("a")) == ["paid"]


def test_results_are_stored_as_they_arrive_and_after_a_stream_is_closed(journal):
    released = threading.Event()
    slow = tool(lambda: released.wait(20), name="slow")
    agent = agent_of(Act([Call("slow"), Call("add", {"a": 1})]), tools=[slow, add], parallel=True)
    with stream(agent, "q", journal=journal, id="a") as events:
        first = next(event for event in events if isinstance(event, Observe))
        assert first in journal.load("a") and first.content == "1"
        released.set()
    assert contents(journal.load("a")) == ["true", "1"]


def test_listing_forking_and_deleting(journal):
    trace = run(AGENT, "q", journal=journal, id="t_1")
    between = datetime.now(UTC)
    journal.fork("t_1", "t%2", at=4)
    assert [(r.id, r.status, r.decisions) for r in journal.runs()] == [
        ("t%2", "thinking", 4),
        ("t_1", "done", 7),
    ]
    found = [
        journal.runs("t%"),
        journal.runs(status="thinking"),
        journal.runs(since=between),
        journal.runs(limit=1),
    ]
    assert all([r.id for r in runs] == ["t%2"] for runs in found) and not journal.runs("T")
    journal.delete("t_1")
    assert run(AGENT, journal=journal, id="t%2") == trace
    with pytest.raises(JournalError, match="no run 't_1'"):
        journal.load("t_1")
    with pytest.raises(UsageError, match="no run"):
        run(AGENT, journal=journal, id="t_1")


def test_a_deleted_run_leaves_no_bytes_and_files_are_private(tmp_path):
    with Journal(tmp_path / "runs.db") as journal:
        run(AGENT, "confidential", journal=journal, id="a")
        assert all(file.stat().st_mode & 0o077 == 0 for file in tmp_path.iterdir())
        journal.delete("a")
    assert not any(
        b"confidential" in file.read_bytes() for file in tmp_path.glob("*") if file.is_file()
    )


@pytest.mark.parametrize("content", [b"my notes\n" * 100, b"x", None])
def test_a_file_that_is_not_a_journal_is_refused_untouched(tmp_path, content):
    path = tmp_path / "other.db"
    if content is None:
        with closing(sqlite3.connect(path)) as other:
            other.execute("CREATE TABLE orders (id)")
    before = content or path.read_bytes()
    path.write_bytes(before)
    with pytest.raises(JournalError, match="not a fagent journal"):
        Journal(path)
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["other.db"]


@pytest.mark.parametrize("fault", ["locked", "full"])
def test_a_failed_write_keeps_the_trace_and_repeats_no_tool(tmp_path, fault):
    journal, paid = Journal(tmp_path / "runs.db", timeout=0.05), []
    other = sqlite3.connect(tmp_path / "runs.db", isolation_level=None)

    def pay() -> str:
        paid.append(1)
        if fault == "locked":
            other.execute("BEGIN IMMEDIATE")
        else:
            journal.database.writing.use(lambda handle: handle.execute("PRAGMA max_page_count = 1"))
        return "receipt " * 5000

    agent = agent_of(act("pay"), "ok", tools=[pay])
    with pytest.raises(JournalError, match=fault) as caught:
        run(agent, "q", journal=journal, id="a")
    other.close()
    journal.close()
    assert run(agent, after=caught.value.trace, journal=journal, id="a").answer == "ok"
    assert paid == [1] and contents(journal.load("a")) == ["receipt " * 5000]


@pytest.mark.postgres
def test_no_error_shows_the_password(postgres):
    with pytest.raises(JournalError) as caught:
        Journal(f"postgresql://test:hunter%202@127.0.0.1:{postgres.port}/absent")
    assert "hunter" not in str(caught.value) and "absent" in str(caught.value)


def test_a_thousand_turns_take_under_750_kb(tmp_path):
    padded = tool(lambda a, b: "x" * 200, name="add")
    with Journal(tmp_path / "runs.db") as journal:
        run(Agent(Counting(1000), [padded], max_steps=None), "q", journal=journal, id="a")
    assert (tmp_path / "runs.db").stat().st_size < 750_000


DOCUMENTED = ("messages", "status", "answer", "reason", "steps", "turn", "usage", "data")


def documented(trace):
    return {key: trace.state[key] for key in DOCUMENTED} | {"tools": trace.state["setup"].tools}


def test_format_1_opens(tmp_path):
    folder, expected = Path(__file__).parents[1] / "durable" / "format-1", stored.conversation()
    shutil.copy(folder / "runs.db", tmp_path)
    saved = load(folder / "trace.jsonl")
    assert documented(saved) == documented(load(folder / "snapshot.jsonl")) == documented(expected)
    with Journal(tmp_path / "runs.db") as journal:
        assert journal.load("all") == saved
        assert held(run(stored.AGENT, journal=journal, id="interrupted").state)
    with recording(folder / "recording.jsonl"):
        assert stored.conversation() == expected
    assert isinstance(expected[-1], Finish)
    assert documented(replay(saved, stored.AGENT.replace(max_steps=9))) == documented(saved)


def test_a_loaded_trace_keeps_its_doubt_under_a_new_id(journal):
    agent, keys = interrupted(journal)
    assert run(agent, after=journal.load("a"), journal=journal, id="b").status == "waiting"
    assert len(keys) == 1


def test_a_trace_is_never_saved_over_a_journal(tmp_path):
    with Journal(tmp_path / "runs.db") as journal:
        trace = run(AGENT, "q", journal=journal, id="a")
    with pytest.raises(FormatError, match="database"):
        save(trace, tmp_path / "runs.db")


def test_a_loaded_state_keeps_its_doubt_under_a_new_id(journal):
    agent, keys = interrupted(journal)
    trace = run(agent, after=journal.load("a").state, journal=journal, id="b")
    assert trace.status == "waiting" and len(keys) == 1
