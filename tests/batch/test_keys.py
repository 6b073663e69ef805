"""A stored run is never reused on a guess, and the same batch still resumes."""

import os
import sqlite3
import subprocess
import sys
from functools import partial

import pytest

from fagent import Agent, Finish, Journal, UsageError, run_many, tool
from fagent.patterns import as_tool
from fagent.rules import choose
from tests.kit import act, add


def model(think):
    last = think.messages[-1]
    return Finish(last.content) if last.role == "tool" else act("salary")


def salary_of(user) -> str:
    return str(user)


class Payroll:
    def __init__(self, user):
        self.user = user

    def salary(self) -> str:
        return str(self.user)


def closed_over(user):
    def salary() -> str:
        return str(user)

    return salary


def with_connection(user):
    return Agent(model, [closed_over(sqlite3.connect(":memory:", check_same_thread=False))])


TWINS = {
    "partial": lambda user: Agent(model, [tool(partial(salary_of, user), name="salary")]),
    "method": lambda user: Agent(model, [Payroll({"name": [user]}).salary]),
    "closure": lambda user: Agent(model, [closed_over(user)]),
    "rule": lambda user: Agent(model, rules=[choose(system=lambda state: user)]),
    "sub-agent": lambda user: Agent(model, [as_tool(Agent(model, [closed_over(user)]))]),
    "connection": with_connection,
}


@pytest.mark.parametrize("make", TWINS.values(), ids=TWINS)
def test_an_agent_that_differs_only_in_bound_state_is_refused(make):
    journal = Journal(":memory:")
    ann = make("ann")
    first = run_many(ann, ["Mine?"], journal=journal)
    with pytest.raises(UsageError, match='id="batch"'):
        run_many(make("bob"), ["Mine?"], journal=journal)
    assert run_many(ann, ["Mine?"], journal=journal) == first
    assert run_many(make("bob"), ["Mine?"], journal=journal, id="batch") == first
    assert len(journal.runs()) == 1
    run_many(make("bob"), ["Mine?"], journal=journal, id="bob")
    assert len(journal.runs()) == 2


def test_a_tool_may_change_its_own_state_but_nobody_else_may():
    journal = Journal(":memory:")
    seen = []

    def salary() -> str:
        seen.append("called")
        return seen[0]

    for prompts in (["a"], ["a", "b"], ["a", "b"]):
        run_many(Agent(model, [salary]), prompts, journal=journal)
    assert len(seen) == 2
    seen[0] = "bob"
    with pytest.raises(UsageError):
        run_many(Agent(model, [salary]), ["a"], journal=journal)


def test_marks_and_parallel_are_no_part_of_the_key():
    journal = Journal(":memory:")
    run_many(Agent(model, [closed_over("ann")]), ["a"], journal=journal)
    marked = tool(closed_over("ann"), read_only=True)
    run_many(Agent(model, [marked], parallel=True), ["a"], journal=journal)
    assert len(journal.runs()) == 1


def test_a_run_stored_with_no_fingerprint_resumes_if_nothing_is_bound():
    journal = Journal(":memory:")
    for agent in (Agent(model, [add]), TWINS["closure"]("ann")):
        run_many(agent, ["a"], journal=journal, id="batch")
    run_many(Agent(model, [add]), ["a"], journal=journal)
    with pytest.raises(UsageError):
        run_many(TWINS["closure"]("bob"), ["a"], journal=journal)
    assert len(journal.runs()) == 2


PROGRAM = """
import threading
from fagent import *
from fagent.rules import approval, budget, compact, no_repeats
from fagent.tools import MCP, calculator, file_reader, get_current_time
from fagent.batch.fingerprints import fingerprint

class Shop:
    def __init__(self):
        self.lock, self.names, self.own = threading.Lock(), {"a", "b", "c", "d"}, self
    def look(self, name: str) -> bool:
        return name in {"x", "y", "z"}

def model(think):
    print("asked")
    return Finish("Done.")

journal = Journal("runs.db")
tools = [calculator, get_current_time, file_reader("."), Shop().look, *memory(journal, "ann")]
rules = [approval("look", "calculator"), budget(calls=5), compact(50), no_repeats()]
agent = Agent(model, tools, rules=rules)
batch = run_many(agent, ["a"], journal=journal)
run_many([Run(agent, "b", after=batch[0])], journal=journal)
print(fingerprint(MCP("python", ["server.py"], only=["a", "b", "c"])))
"""


def test_a_batch_with_no_id_resumes_in_a_new_process(tmp_path):
    first, again = (
        subprocess.check_output(
            [sys.executable, "-c", PROGRAM],
            cwd=tmp_path,
            env={**os.environ, "PYTHONHASHSEED": seed},
            text=True,
        )
        for seed in "12"
    )
    assert first == "asked\nasked\n" + again
