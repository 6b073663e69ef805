"""What is read back: `meta`, live runs, and the cache of folded runs."""

import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from fagent import Agent, Chat, Finish, Interrupt, Journal, Trace, run, tool
from fagent.cli.sources import traces_in
from fagent.journal import cache, ledger
from tests.kit import Counting, act, agent_of

AGENT = Agent(lambda think: Finish("ok"))


def test_meta_is_stored_changed_and_forked(journal, place):
    with Journal(place) as other:
        run(AGENT, "q", after=Trace().with_meta(task=7), journal=journal, id="a")
        assert other.load("a").meta == {"task": 7}
        run(AGENT, after=journal.load("a").with_meta(reward=0.5), journal=journal, id="a")
        assert run(AGENT, "more", journal=other, id="a").meta == {"task": 7, "reward": 0.5}
        journal.fork("a", "b", at=2)
        assert other.load("b").meta == {"task": 7, "reward": 0.5}


def test_a_live_call_is_in_doubt_for_a_fork_and_not_for_a_viewer(journal, place):
    seen = {}

    def pay() -> str:
        with Journal(place) as other:
            seen["loaded"] = other.load("a")
            seen["shown"] = traces_in("a", place, None)[0]
            seen["listed"] = other.runs()[0].decisions
            other.fork("a", "b", at=seen["listed"])
        return "paid"

    agent = agent_of(act("pay"), "ok", tools=[pay])
    trace = run(agent, "q", journal=journal, id="a")
    assert isinstance(seen["loaded"][-1], Interrupt)
    assert seen["shown"] == seen["loaded"][:-1] == trace[: seen["listed"]]
    assert run(agent, journal=journal, id="b").status == "waiting"
    assert isinstance(traces_in("b", place, None)[0][-2], Interrupt)


def test_a_slow_read_holds_up_no_run(journal, place):
    reading = threading.Event()
    has_run = threading.Event()
    with Journal(place) as other:
        run(AGENT, "one", journal=other, id="a")
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(
            journal.database.reading.use, lambda _: reading.set() or has_run.wait(20)
        )
        assert reading.wait(20)
        assert run(AGENT, "two", journal=journal, id="a").state.turn == 2
        has_run.set()
    assert slow.result()


def test_a_chat_never_folds_its_history_again(journal, place, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 0)
    run(AGENT, "one", journal=journal, id="a")
    chat = Chat(AGENT, journal=journal, id="a")
    with Journal(place) as other:
        run(AGENT, "from elsewhere", journal=other, id="a")
    folded = []
    records = ledger._records
    monkeypatch.setattr(
        ledger, "_records", lambda *given: folded.extend(given[1]) or records(*given)
    )
    for question in ("two", "three", "four"):
        chat.ask(question)
        gc.collect()
    assert len(folded) == 2 and chat.state.turn == 5


@pytest.mark.parametrize(
    ("turns", "result"),
    [(0, ""), (30, "x"), (1, "😀" + "x" * 30_000)],
    ids=["short", "long", "wide"],
)
def test_the_cache_keeps_to_its_bytes(turns, result, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 300_000)
    agent = Agent(Counting(turns), [tool(lambda a, b: f"{result}{a}", name="add")], max_steps=None)
    journal = Journal(":memory:")
    ids = [str(n) for n in range(20 if turns else 200)]
    for id in ids:
        run(agent, "q", journal=journal, id=id)
    journal._cache = cache.Cache()
    tracemalloc.start()
    for id in ids:
        journal.load(id)
    gc.collect()
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 30_000 < used < 300_000
