import pickle
from dataclasses import replace

import pytest

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Finish,
    Invoke,
    Observe,
    Result,
    Trace,
    ran,
    run,
    tool,
)
from fagent.experiments import recorded_tools
from fagent.patterns import as_tool, handoff
from fagent.rules import approval, no_repeats
from fagent.transcripts import read
from tests.experiments.kit import BALANCE, SENT, Bank, emails_first, pay, script
from tests.kit import contents


def recorded(*replies, money=100, **options):
    return run(Bank(money).agent(*replies, **options), "Go")


def rerun(rule, *replies, rules=(), go=run, **options):
    bank = Bank(-1)
    trace = go(bank.agent(*replies, rules=[rule, *rules], **options), "Go")
    assert bank.calls == []
    return trace


def test_a_run_repeats_with_no_tool_and_its_calls_count_as_run(go):
    calls = (BALANCE, pay(30), [BALANCE, BALANCE, pay(5), BALANCE])
    first = recorded(*calls)
    again = rerun(recorded_tools([first]), *calls, go=go)
    assert again == first and ran(again.state) == ran(first.state)


@pytest.mark.parametrize(
    "calls",
    [(pay(30), BALANCE), (pay(5),), (pay(30), pay(30)), (pay(30), pay(5), pay(5))],
    ids=["stale read", "too early", "second payment", "one more"],
)
def test_a_result_is_given_only_after_the_same_writes(calls):
    trace = rerun(recorded_tools([recorded(BALANCE, pay(30), pay(5), BALANCE)]), *calls)
    assert trace.status == "halted" and calls[-1].name in trace.state.reason
    assert len(ran(trace.state)) == len(calls) - 1


def test_reads_and_failed_writes_do_not_count():
    rule = recorded_tools([recorded(pay(500), BALANCE, pay(30), BALANCE)])
    assert contents(rerun(rule, pay(30), BALANCE)) == ["paid 30", "70"]
    assert contents(rerun(rule, BALANCE, pay(500), BALANCE))[::2] == ["100", "100"]


def test_repeats_come_in_turn_and_the_earliest_trace_wins():
    def polled(*results):
        results = iter(results)
        poll = tool(lambda: next(results), name="balance", read_only=True)
        return run(Agent(script(BALANCE, BALANCE), [poll]), "Go")

    rule = recorded_tools([polled("1", "2"), polled("8", "9"), recorded(pay(1))])
    assert contents(rerun(rule, BALANCE, BALANCE, BALANCE, pay(1))) == ["1", "2", "2", "paid 1"]
    assert contents(rerun(rule, [BALANCE] * 3)) == ["1", "2", "2"]


def imported(*pairs):
    decisions = [Ask("Go")]
    for number, (call, result) in enumerate(pairs):
        decisions += [Act([replace(call, id=f"c{number}")]), Observe(f"c{number}", result)]
    return Trace([*decisions, Finish("Done.")])


def test_calls_match_as_written_or_as_validated():
    wordy = Call("pay", {"memo": "", "amount": "30"})
    for first, today in [(recorded(pay(30), BALANCE), wordy), (recorded(wordy, BALANCE), pay(30))]:
        assert contents(rerun(recorded_tools([first]), today, BALANCE)) == ["paid 30", "70"]
    log = imported((pay("30"), "paid"), (BALANCE, "70"))
    assert contents(rerun(recorded_tools([log]), pay("30"), BALANCE)) == ["paid", "70"]


def test_marks_are_todays_and_read_only_names_more():
    log = imported((BALANCE, "100"), (pay(30), "paid"))
    assert contents(rerun(recorded_tools([log]), pay(30))) == ["paid"]
    for read_only, status in [((), "halted"), (["balance"], "done"), ("balance", "done")]:
        no_tools = Agent(script(pay(30)), rules=[recorded_tools([log], read_only)])
        assert run(no_tools, "Go").status == status
    now_writes = [tool(Bank().balance, read_only=False), Bank().pay]
    rule = recorded_tools([recorded(BALANCE, pay(30))])
    assert run(Agent(script(pay(30)), now_writes, rules=[rule]), "Go").status == "halted"


def capped(state, effect):
    if isinstance(effect, Invoke) and effect.call.name == "pay":
        return replace(effect, call=replace(pay(10), id=effect.call.id))
    return effect


def test_a_rewritten_call_is_known_by_what_ran():
    rule = recorded_tools([recorded(pay(90), BALANCE, rules=[capped])])
    assert rerun(rule, pay(90)).status == "halted"
    assert contents(rerun(rule, pay(10), BALANCE)) == ["paid 10", "90"]
    assert contents(rerun(rule, pay(50), BALANCE, rules=[capped])) == ["paid 10", "90"]
    log = imported((pay(90), "paid 90"), (BALANCE, "10"))
    assert rerun(recorded_tools([log]), pay(90), rules=[capped]).status == "halted"
    guessing = recorded_tools([log], otherwise=lambda call: "guess")
    assert contents(rerun(guessing, pay(90), BALANCE, rules=[capped])) == ["guess", "guess"]


def test_a_result_that_a_rule_gave_is_not_used():
    rule = recorded_tools([recorded(BALANCE, BALANCE, rules=[no_repeats()])])
    assert contents(rerun(rule, BALANCE, BALANCE)) == ["100", "100"]


def test_an_invalid_call_gets_its_error_again_and_does_not_count():
    first = recorded(pay("lots"), pay(1))
    again = rerun(recorded_tools([first]), pay("lots"), pay(1))
    assert again == first and len(ran(again.state)) == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [("", [""]), ({"ok": 1}, ['{"ok": 1}']), (Result("no", error=True), ["no"]), (None, [])],
)
def test_otherwise(value, expected):
    trace = rerun(recorded_tools([], otherwise=lambda call: value), pay(1))
    assert contents(trace) == expected and len(ran(trace.state)) == len(expected)


def test_other_rules_come_first_wherever_it_is_listed():
    rule = recorded_tools([recorded(pay(30))])
    bank = Bank()
    agent = bank.agent(pay(30), rules=[rule, approval("pay")])
    waiting = run(agent, "Go")
    assert contents(run(agent, Approve("call_0_0"), after=waiting)) == ["paid 30"]
    assert waiting.status == "waiting" and bank.calls == []


def test_writes_that_ran_at_once():
    calls = ([pay(1), pay(2)], BALANCE)
    first = recorded(*calls, parallel=True)
    assert rerun(recorded_tools([first]), *calls, parallel=True) == first


def team(bank, inner, rules=(), inner_rules=()):
    clerk = as_tool(bank.agent(*inner, name="clerk", rules=inner_rules))
    model = script(Call("clerk", {"task": "Pay."}), BALANCE)
    return Agent(model, [clerk, bank.balance], rules=rules)


def test_a_sub_agent_thinks_again_and_its_writes_count_for_the_whole_run():
    rule = recorded_tools([first := run(team(Bank(), [BALANCE, pay(30)]), "Go")])
    bank = Bank(-1)
    assert run(team(bank, [BALANCE, pay(30)], [rule]), "Go") == first
    assert contents(run(team(bank, [pay(30)], [rule]), "Go")) == ["Done.", "70"]
    assert contents(run(team(bank, [], [rule]), "Go")) == ["Done.", "100"]
    assert "pay" in run(team(bank, [pay(31)], [rule]), "Go").state.reason
    assert run(team(bank, [pay(30)], [rule], [approval("pay")]), "Go").status == "waiting"
    assert bank.calls == []


def test_the_marks_of_a_sub_agent_that_has_ended_are_todays_too():
    def boss(inner, read_only, rules=()):
        bank = Bank()
        tools = [tool(bank.balance, read_only=read_only)]
        clerk = as_tool(Agent(script(*inner), tools, name="clerk"))
        return Agent(
            script(Call("clerk", {"task": "Look."}), pay(5)), [clerk, bank.pay], rules=rules
        )

    for then, today, status in [(False, True, "done"), (True, False, "halted")]:
        rule = recorded_tools([run(boss([BALANCE], then), "Go")])
        assert run(boss([], today, [rule]), "Go").status == status


def test_a_handoff_is_repeated():
    def front(bank, rules=()):
        clerk = bank.agent(BALANCE, pay(30), name="clerk")
        return Agent(script(Call("transfer_to_clerk")), [handoff(clerk)], rules=rules)

    first = run(front(Bank()), "Go")
    bank = Bank()
    assert run(front(bank, [recorded_tools([first])]), "Go") == first and bank.calls == []


def test_an_effect_of_the_users_own_does_not_write():
    SENT.clear()
    rule = recorded_tools([])
    assert "Email" in rerun(rule, rules=[emails_first]).state.reason
    assert "Email" in run(team(Bank(), [], [rule], [emails_first]), "Go").state.reason
    assert SENT == []


def test_it_can_go_to_another_process():
    rule = pickle.loads(pickle.dumps(recorded_tools([recorded(pay(30))])))
    assert contents(rerun(rule, pay(30))) == ["paid 30"]


@pytest.mark.shared
def test_each_real_run_answers_its_own_calls(shared):
    for trace in read(shared / "data" / "trajectories.jsonl")[:20]:
        acts = [list(decision.calls) for decision in trace if isinstance(decision, Act)]
        agent = Agent(script(*acts), rules=[recorded_tools([trace])], max_steps=None)
        assert contents(run(agent, "Go")) == contents(trace)
