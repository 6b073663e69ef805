"""Journals that fagent 0.1.0 wrote open whole, on both databases."""

import json
import shutil
from pathlib import Path

import pytest

from fagent import Approve, Ask, Journal, JournalError, held, memory, run
from tests.durable.crashed import FACT, clerk, manager
from tests.kit import act, agent_of, contents

FOLDER = Path(__file__).parents[1] / "durable" / "format-1-journals"


@pytest.fixture
def old(place):
    """The place, filled, and the key of each call that was cut short there."""
    keys = json.loads((FOLDER / "keys.json").read_text())
    if not place.startswith("postgres"):
        shutil.copy(FOLDER / "runs.db", place)
        return place, keys["sqlite"]
    import psycopg

    with psycopg.connect(place) as connection:
        connection.execute((FOLDER / "postgres.sql").read_text(encoding="utf-8"))
    return place, keys["postgres"]


def version_of(journal):
    return journal.database.query("SELECT version FROM fagent_format")[0][0]


def test_it_is_marked_as_format_2_by_its_first_write_and_not_before(old):
    place, _ = old
    for read_only in (True, False):
        with Journal(place, read_only=read_only) as journal:
            listed = {info.id: info.status for info in journal.runs()}
            assert listed == {id: journal.load(id).status for id in listed} and len(listed) == 5
            assert list(journal.follow("done")) == list(journal.load("done"))
            assert version_of(journal) == 1
    with Journal(place) as journal:
        assert run(clerk([]), "Pay.", journal=journal, id="done").answer == "paid"
        assert version_of(journal) == 2
        journal.writer.write([("UPDATE fagent_format SET version = 3", ())])
    with pytest.raises(JournalError, match="Upgrade fagent"):
        Journal(place)


def test_its_crashed_and_waiting_runs_go_on(old):
    place, first_keys = old
    keys = []
    with Journal(place) as journal:
        for id, agent in [("crashed", clerk(keys)), ("nested", manager(clerk(keys)))]:
            ((call, why),) = held(run(agent, journal=journal, id=id).state)
            assert "may have taken effect" in why and not keys
            assert run(agent, Approve(call.id), journal=journal, id=id).answer == "paid"
            assert keys.pop() == first_keys[id]
        assert run(clerk(keys), Approve("p"), journal=journal, id="waiting").answer == "paid"


def test_a_call_that_a_question_closed_is_not_taken_for_a_later_one_with_its_id(old):
    with Journal(old[0]) as journal:
        assert len(journal.load("asked")) == len(journal.load("asked", doubts=False))
        with journal.open("asked") as log:
            log.step(Ask("Pay."))
            log.step(log.trace[2])  # the same reply again
        assert not journal.load("asked").state.doubts


def test_its_memories_are_found_beside_new_ones(old):
    with Journal(old[0]) as journal:
        script = act("remember", fact="Orders are rare"), act("recall", query="order"), "ok"
        found = contents(run(agent_of(*script, tools=memory(journal, "u")), "q"))[1]
    assert sorted(found.splitlines()) == ["- Orders are rare", f"- {FACT}"]
