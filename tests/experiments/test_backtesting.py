from dataclasses import replace

import pytest

from fagent import Agent, Call, Consult, Finish, Halt, Hold, Invoke, Then, Think, ran, run
from fagent.experiments import backtest
from fagent.patterns import as_tool
from fagent.rules import approval, budget, compact, estimate_tokens, no_repeats, window
from tests.experiments.kit import BALANCE, SENT, Bank, Email, emails_first, pay, script

SCRIPTS = [(BALANCE, pay(5)), (BALANCE, pay("60"), BALANCE, pay(20)), ([pay(10), pay(45)],)]
RUNS = [run(Bank().agent(*replies), "Go") for replies in SCRIPTS]


def cap(state, effect):
    if isinstance(effect, Invoke) and effect.call.name == "pay":
        paid = sum(call.args["amount"] for call, _ in ran(state) if call.name == "pay")
        if paid + effect.call.args["amount"] > 50:
            return Hold(effect.call.id, "over the cap")
    return effect


@pytest.mark.parametrize(
    "rule", [cap, approval("pay"), budget(calls=3), budget(tool_calls=1), no_repeats()]
)
def test_it_fires_where_a_real_run_with_the_rule_first_differs(rule):
    expected = []
    for number, replies in enumerate(SCRIPTS):
        real = run(Bank().agent(*replies, rules=[rule]), "Go")
        pairs = enumerate(zip(real, RUNS[number], strict=False))
        expected += [(number, index, new) for index, (new, old) in pairs if new != old][:1]
    assert expected and list(backtest(rule, RUNS).fired) == expected


def test_a_rule_that_changes_nothing_is_quiet():
    def rebuilds(state, effect):
        return Then(effect, lambda decision: replace(decision))

    for rule in (rebuilds, budget(calls=100), window(100)):
        result = backtest(rule, RUNS)
        assert result.fired == () and result.before == result.after


def test_a_then_a_consult_and_an_effect_fire_and_nothing_runs():
    def censor(state, effect):
        return Then(effect, lambda reply: Halt("no") if isinstance(reply, Finish) else reply)

    SENT.clear()
    assert backtest(censor, RUNS[0]).fired == ((0, len(RUNS[0]) - 1, Halt("no")),)
    assert isinstance(backtest(compact(messages=4), RUNS[1]).fired[0].decision, Consult)
    assert backtest(emails_first, RUNS[0]).fired == ((0, 2, Email()),) and SENT == []


def test_input_and_the_prefix_cache_by_hand():
    trace = run(Agent(script(BALANCE, BALANCE, BALANCE)), "Go")
    question, call, result = map(estimate_tokens, trace.state.messages[:3])
    turn = call + result
    found = backtest(window(3), [trace])
    assert (found.before.input, found.before.cached) == (
        4 * question + 6 * turn,
        3 * question + 3 * turn,
    )
    assert (found.after.input, found.after.cached) == (4 * question + 3 * turn, 3 * question)


def test_a_rule_judges_a_sub_agents_calls_and_not_its_requests():
    def boss(*rules):
        clerk = as_tool(Bank().agent(BALANCE, pay(60), name="clerk"))
        return Agent(script(Call("clerk", {"task": "Pay."})), [clerk], rules=rules)

    trace = run(boss(), "Go")
    for rule in (cap, approval("clerk"), budget(calls=2)):
        real = run(boss(rule), "Go")
        assert backtest(rule, [trace]).fired[0].index == len(real) - 1
    requests = []
    backtest(lambda s, e: (requests.append(e) if isinstance(e, Think) else None) or e, [trace])
    assert len(requests) == 2


def test_the_result_is_a_table_and_leads_to_the_trace():
    result = backtest(approval("pay", reason="<b>\x1b[2J"), RUNS)
    row = result.rows()[1]
    assert (row["run"], row["index"]) == (1, 5) and result.at(row) == RUNS[1][:5]
    assert result.at(result.fired[1]) == RUNS[1][:5]
    assert "3 of 3 runs" in repr(result) and "\x1b" not in repr(result)
    assert "<b>" not in result._repr_html_()


def test_a_rule_that_raises_says_where():
    with pytest.raises(AttributeError) as caught:
        backtest(lambda state, effect: effect.call, RUNS)
    assert "traces[0][2]" in caught.value.__notes__[0]
