"""Following a stored run while it is written."""

import asyncio
import threading

import pytest

from fagent import Act, Agent, Call, Finish, Interrupt, Journal, JournalError, UsageError, run
from fagent.journal import follow
from fagent.models import scripted


def paying(pay):
    return Agent(scripted([Act([Call("pay")]), Act([Call("pay")]), Finish("Paid.")]), [pay])


def test_a_follower_sees_each_decision_once_and_no_doubt_about_a_live_call(place):
    seen_act = threading.Semaphore(0)

    def pay() -> str:
        assert seen_act.acquire(timeout=10)
        return "ok"

    with Journal(place) as journal, Journal(place, read_only=True) as other:
        stored = {"journal": journal, "id": "a"}
        writer = threading.Thread(target=run, args=[paying(pay), "Pay."], kwargs=stored)
        writer.start()
        seen = []
        for decision in other.follow("a"):
            seen.append(decision)
            if isinstance(decision, Act):
                seen_act.release()
        writer.join()
        assert seen == list(journal.load("a"))
        assert not any(isinstance(decision, Interrupt) for decision in seen)


def test_following_goes_on_from_any_position(place, monkeypatch):
    def pay() -> str:
        return "ok"

    async def followed(after):
        return [decision async for decision in journal.afollow("a", after=after)]

    monkeypatch.setattr(follow, "_PAGE", 2)
    with Journal(place) as journal:
        trace = run(paying(pay), "Pay.", journal=journal, id="a")
        for after in range(len(trace) + 3):
            assert list(journal.follow("a", after=after)) == list(trace)[after:]
            assert asyncio.run(followed(after)) == list(trace)[after:]


def test_a_follower_is_told_of_a_silent_a_deleted_and_a_missing_run(place, monkeypatch):
    monkeypatch.setattr(follow, "_SECONDS_TO_APPEAR", 0.05)
    with Journal(place) as journal:
        with journal.open("a") as log:
            log.begin(Agent(print), "Hi")
        with pytest.raises(TimeoutError, match="stored nothing"):
            list(journal.follow("a", timeout=0.05))
        with pytest.raises(UsageError, match="after="):
            list(journal.follow("a", after="1"))
        following = journal.follow("a", after=1)
        next(following)
        journal.delete("a")
        for gone in (following, journal.follow("b")):
            with pytest.raises(JournalError, match="has no run"):
                next(gone)
