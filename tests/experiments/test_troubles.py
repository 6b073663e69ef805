"""A score must not hide that the runs missed, or that their tools failed."""

import sqlite3
from contextlib import closing

import pytest

from fagent import Agent, Call, Journal, Observe, compare, ran, run
from fagent.experiments import evaluate, recorded_tools, score
from tests.experiments.kit import BALANCE, Bank, pay, script


def no_payment(trace):
    return all(call.name != "pay" for call, _ in ran(trace.state))


def payer_that_misses():
    tools = recorded_tools([run(Bank().agent(BALANCE), "q")])
    return Bank().agent(BALANCE, pay(5), rules=[tools])


def test_evaluate_fails_a_run_that_missed_and_score_still_asks_the_scorers():
    scores = evaluate(payer_that_misses(), ["q"], no_payment, trials=2)
    assert scores.mean() == 0 and sorted(scores.errors) == [0, 1]
    assert "no recorded result for pay" in str(scores.errors[0])
    given = score(scores.traces, no_payment)
    assert given.mean() == 1 and not given.errors
    for table in (repr(scores), repr(given), given._repr_html_()):
        assert "2 of 2 runs halted on a miss" in table


def test_a_miss_fails_a_conversation_that_went_on_after_it():
    def conversation(opening):
        return run(Bank().agent(BALANCE), "Well?", after=run(payer_that_misses(), opening))

    scores = evaluate(conversation, ["q"], no_payment)
    assert scores.mean() == 0 and list(scores.errors) == [0]


def test_tables_count_failed_calls_but_not_a_rules_refusals():
    def refuse(state, effect):
        return Observe(effect.call.id, "No.", error=True) if hasattr(effect, "call") else effect

    failing = evaluate(Bank().agent(BALANCE, pay(500)), ["q"], no_payment)
    refused = evaluate(Bank().agent(pay(5), rules=[refuse]), ["q"], no_payment)
    assert "1 of 2 tool calls failed" in repr(failing) and "too little money" in repr(failing)
    assert "failed" not in repr(refused) and "miss" not in repr(refused)
    change = repr(compare(refused, failing))
    assert "After: 1 of 2 tool calls failed" in change and "Before:" not in change


@pytest.mark.parametrize("stored", [False, True])
def test_one_run_at_a_time_stays_on_the_callers_thread(stored):
    def look_up() -> int:
        return database.execute("select 7").fetchone()[0]

    def found(trace):
        return trace.state.messages[-2].content == "7"

    agent = Agent(script(Call("look_up")), [look_up])
    with closing(sqlite3.connect(":memory:")) as database, Journal(":memory:") as journal:
        options = {"journal": journal} if stored else {}
        assert evaluate(agent, ["a", "b"], found, concurrency=1, **options).mean() == 1


def test_an_interruption_on_the_callers_thread_keeps_the_run_so_far():
    def stop() -> str:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        evaluate(Agent(script(Call("stop")), [stop]), ["a", "b"], no_payment, concurrency=1)
    assert [trace.status for trace in caught.value.batch] == ["acting", "idle"]
