"""Ctrl-C, cancels and lost connections in the middle of the journal's own work."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fagent import (
    Agent,
    Ask,
    Chat,
    Conflict,
    Finish,
    Interrupt,
    Journal,
    Observe,
    UsageError,
    arun,
    astream,
    effects,
    run,
    stream,
)
from fagent.journal.database import Database
from tests.kit import Counting, act, add, agent_of, contents
from tests.servers import until

AGENT = Agent(Counting(2), [add])


def with_ctrl_c_at(number, work):
    """Do work, with a KeyboardInterrupt as one of the journal's functions starts or returns."""
    seen = 0

    def profile(frame, event, argument):
        nonlocal seen
        names = (frame.f_code.co_name, frame.f_back.f_code.co_name)
        is_ours = "fagent/journal/" in frame.f_code.co_filename and "__del__" not in names
        if is_ours and event in ("call", "return", "c_return"):
            seen += 1
            if seen == number:
                raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        work()
    finally:
        sys.setprofile(None)


def test_ctrl_c_anywhere_stays_ctrl_c_and_stores_nothing_twice(journal, place):
    paid = []

    def pay() -> str:
        paid.append(1)
        return "paid"

    agent = agent_of(act("pay"), "ok", tools=[pay])
    stride = 5 if place.startswith("postgres") else 1
    for number in range(1, 10_000, stride):
        stored = {"journal": journal, "id": str(number)}
        paid.clear()
        try:
            with_ctrl_c_at(number, lambda stored=stored: run(agent, "q", **stored))
            break
        except KeyboardInterrupt as error:
            known = error.__dict__.get("trace", ())
        trace = run(agent, None if len(known) > 1 else "q", **stored)
        assert trace.decisions[: len(known)] == tuple(known)
        assert contents(trace, "user") == ["q"]
        assert (trace.status, contents(trace), paid) == ("done", ["paid"], [1]) or (
            trace.status == "waiting" and trace.state.doubts and len(paid) <= 1
        )
    assert number > 300
    with Journal(place) as other:
        assert all(len(other.load(info.id)) == info.decisions for info in other.runs())
        assert not any(other.is_live(info.id) for info in other.runs())


async def test_a_log_is_added_to_while_a_cancelled_commit_is_still_at_work(journal, monkeypatch):
    writing = threading.Event()
    may_go_on = threading.Event()
    write = Database.write

    def slowly(*arguments):
        writing.set()
        assert may_go_on.wait(20)
        write(*arguments)

    monkeypatch.setattr(Database, "write", slowly)
    async with journal.aopen("a") as log:
        first = asyncio.create_task(log.abegin(AGENT, "q"))
        await asyncio.to_thread(writing.wait)
        first.cancel()
        second = asyncio.create_task(log.astep(Finish("ok")))
        await asyncio.sleep(0)
        may_go_on.set()
        await second
    assert list(journal.follow("a")) == [AGENT.config, Ask("q"), Finish("ok")]


async def test_a_cancel_at_any_moment_frees_the_claim_and_loses_nothing(journal):
    async def cancelled_after(ticks):
        stored = {"journal": journal, "id": str(ticks)}
        task = asyncio.create_task(arun(AGENT, "q", **stored))
        for _ in range(ticks):
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])
        if task.cancelled():
            trace = await arun(AGENT, Ask("again"), **stored)
            assert trace.status == "done" and list(journal.follow(stored["id"])) == list(trace)

    await asyncio.gather(*map(cancelled_after, range(60)))


async def test_a_cancel_does_not_wait_for_a_locked_database(tmp_path):
    with Journal(tmp_path / "runs.db", timeout=60) as journal:
        with closing(sqlite3.connect(tmp_path / "runs.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(arun(AGENT, "q", journal=journal, id="a"), 0.1)
            assert "a" not in journal  # reads go on, too
        assert (await arun(AGENT, "q", journal=journal, id="a")).answer


async def test_concurrent_runs_share_transactions(journal, monkeypatch):
    writes = []
    write = Database.write
    monkeypatch.setattr(Database, "write", lambda *given: writes.append(write(*given)))
    await asyncio.gather(*(arun(AGENT, "q", journal=journal, id=str(n)) for n in range(200)))
    assert len(journal.runs(status="done")) == 200 and len(writes) < 200 * 6 / 4


def test_a_run_that_is_alone_stores_from_its_own_thread(journal, monkeypatch):
    threads = set()
    write = Database.write
    monkeypatch.setattr(
        Database, "write", lambda *given: threads.add(threading.current_thread()) or write(*given)
    )
    run(AGENT, "q", journal=journal, id="a")
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize("through", ["journal", "another journal", "chat", "stored chat"])
async def test_breaking_out_of_a_stream_makes_way_for_the_next_question(place, through, kept):
    with Journal(place) as journal, Journal(place) as another:
        if "chat" in through:
            chat = Chat(AGENT, **{"journal": journal, "id": "a"} if "stored" in through else {})
            streams = [chat.astream("one")]
            asking = chat.aask("two")
        else:
            streams = [astream(AGENT, "one", journal=journal, id="a")]
            asking = arun(
                AGENT, "two", journal=another if "another" in through else journal, id="a"
            )
        async for event in streams[0] if kept else streams.pop():
            if isinstance(event, Observe):
                break
        trace = await asking
    assert contents(trace, "user") == ["one", "two"] and trace.status == "done"


def test_a_stream_keeps_its_claim_only_while_it_is_being_read(journal):
    events = stream(AGENT, "one", journal=journal, id="a")
    for _ in events:
        break
    for _ in events:  # it reads on from where it was
        with pytest.raises(Conflict):
            run(AGENT, "two", journal=journal, id="a")
        break
    assert contents(run(AGENT, "two", journal=journal, id="a"), "user") == ["one", "two"]


def test_a_hand_written_loop_keeps_a_doubt_across_a_new_question(journal):
    def pay() -> str:
        raise KeyboardInterrupt

    agent = agent_of(act("pay"), act("pay"), tools=[pay])
    with journal.open("a") as log:
        log.begin(agent, "q")
        with pytest.raises(KeyboardInterrupt):
            while todo := effects(log.state):
                log.step(log.perform(todo[0], agent))
        log.step(Ask("Try again."))
    assert run(agent, journal=journal, id="a").status == "waiting"


def test_a_log_that_is_dropped_frees_its_claim(journal):
    journal.open("a").begin(AGENT, "q")
    assert run(AGENT, journal=journal, id="a").status == "done"


def drop_connections(url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        )


@pytest.mark.postgres
def test_a_dropped_connection_is_made_again_with_its_claims(postgres_url):
    def pay() -> str:
        drop_connections(postgres_url)
        return "paid"

    with Journal(postgres_url) as journal, journal.open("bystander"):
        trace = run(agent_of(act("pay"), "ok", tools=[pay]), "q", journal=journal, id="a")
        with Journal(postgres_url) as other:
            assert other.load("a") == trace and contents(trace) == ["paid"]
            assert other.is_live("bystander") and not other.is_live("a")


@pytest.mark.postgres
def test_a_commit_whose_reply_was_lost_is_not_stored_twice(postgres_url, monkeypatch):
    write = Database.write

    def without_a_reply(database, handle, statements):
        write(database, handle, statements)
        drop_connections(postgres_url)
        handle.execute("SELECT 1")

    monkeypatch.setattr(Database, "write", without_a_reply)
    with Journal(postgres_url) as journal:
        run(AGENT, "q", journal=journal, id="a")
        assert list(journal.follow("a")) == list(run(AGENT, "q"))


@pytest.mark.postgres
def test_a_result_that_comes_after_a_lost_claim_can_be_supplied(postgres_url):
    def pay() -> str:
        drop_connections(postgres_url)
        with Journal(postgres_url) as other:
            assert run(agent, journal=other, id="a").status == "waiting"
        return "receipt 7"

    agent = agent_of(act("pay"), "ok", tools=[pay])
    with Journal(postgres_url) as journal:
        with pytest.raises(Conflict, match=r"after=error\.trace") as caught:
            run(agent, "q", journal=journal, id="a")
        trace = run(agent, after=caught.value.trace, journal=journal, id="a")
        assert contents(trace) == ["receipt 7"] and trace.answer == "ok" and not trace.state.doubts
        assert any(isinstance(decision, Interrupt) for decision in journal.load("a"))
        with pytest.raises(UsageError, match="not the beginning"):
            run(agent, after=caught.value.trace, journal=journal, id="a")


@pytest.mark.postgres
def test_a_run_that_was_deleted_during_a_lost_claim_stays_deleted(postgres_url):
    def pay() -> str:
        drop_connections(postgres_url)
        with Journal(postgres_url) as other:
            other.delete("a")
        return "paid"

    with Journal(postgres_url) as journal:
        with pytest.raises(Conflict):
            run(agent_of(act("pay"), "ok", tools=[pay]), "q", journal=journal, id="a")
        assert journal.database.query("SELECT * FROM fagent_entries") == []


@pytest.mark.postgres
def test_a_refused_claim_waits_without_holding_up_other_runs(postgres_url, monkeypatch):
    pausing = threading.Event()
    other_ran = threading.Event()
    monkeypatch.setattr(time, "sleep", lambda _: pausing.set() or other_ran.wait(20))
    with Journal(postgres_url) as holder, holder.open("a"), Journal(postgres_url) as journal:
        with ThreadPoolExecutor(1) as pool:
            refused = pool.submit(journal.open, "a")
            assert pausing.wait(20)
            run(AGENT, "q", journal=journal, id="b")
            assert not refused.done()
            other_ran.set()
        assert isinstance(refused.exception(), Conflict)


def test_deleted_text_leaves_the_disk_once_its_last_reader_has_gone(tmp_path):
    def has_the_text():  # another process looks, as to open the file here would drop our locks
        return subprocess.run(["grep", "-rq", "confidential", tmp_path]).returncode == 0

    with Journal(tmp_path / "runs.db", timeout=600) as journal:
        run(AGENT, "confidential", journal=journal, id="a")
        with closing(sqlite3.connect(tmp_path / "runs.db", isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM fagent_runs").fetchall()
            journal.delete("a")
            assert run(AGENT, "q", journal=journal, id="b").answer and has_the_text()
        until(lambda: not has_the_text(), seconds=20)
