import pytest

from fagent import Act, Agent, Call, Finish, Halt, Usage, UsageError, run
from fagent.experiments import drift
from fagent.patterns import as_tool
from fagent.rules import budget, choose, compact
from fagent.testing import recording
from tests.experiments.kit import BALANCE, SENT, Bank, Dice, emails_first, pay, script


def teller(dice=None, noise=0.0):
    """It looks, pays and answers. A generous prompt makes it pay more, and noise look again."""

    def model(think):
        if dice is not None and dice(noise):
            return Act([Call("balance", {"again": True})], usage=Usage(1))
        amount = 9 if "generous" in think.system else 1
        replies = [Act([BALANCE], usage=Usage(1)), Act([pay(amount)], usage=Usage(1))]
        return replies[think.turn] if think.turn < 2 else Finish(think.system + ".", usage=Usage(1))

    return model


RUNS = [run(Agent(teller(), Bank().tools), f"Pay bill {number}.") for number in range(10)]


def test_it_finds_the_replies_that_a_prompt_changes_and_runs_no_tool():
    bank = Bank()
    result = drift(Agent(teller(), bank.tools, "Be generous."), RUNS)
    assert [(change.run, change.index) for change in result.changes] == [(n, 4) for n in range(10)]
    assert (result.changes[0].before, result.changes[0].after.calls) == (RUNS[0][4], (pay(9),))
    assert result.usage.input == 30 and bank.calls == []
    assert result.at(result.rows()[3]) == RUNS[3][:4] and "10 of 30 replies" in repr(result)
    assert drift(Agent(teller(), bank.tools, "Be brief."), RUNS).changes == ()


def test_same_replaces_the_comparison():
    agent = Agent(teller(), Bank().tools, "Be brief.")
    result = drift(agent, RUNS[0], same=lambda before, after: before.text == after.text)
    assert [change.index for change in result.changes] == [6]


def test_a_baseline_keeps_noise_quiet_and_still_finds_the_change():
    false_alarms = found = unguarded = 0
    for seed in range(5):
        old = Agent(teller(Dice(seed), 0.25), Bank().tools)
        options = {"baseline": old, "samples": 8, "concurrency": 1}
        unguarded += len(drift(old, RUNS, concurrency=1).changes)
        false_alarms += len(drift(old, RUNS, **options).changes)
        changes = drift(old.replace(system="Be generous."), RUNS, **options).changes
        found += sum(change.after.calls == (pay(9),) for change in changes)
    assert unguarded > 25 and false_alarms <= 150 * 0.05 and found >= 42


def test_it_refuses_before_the_first_call():
    agent = Agent(teller(dice := Dice(0)))
    with pytest.raises(UsageError, match="240 model calls"):
        drift(agent, RUNS, baseline=agent, samples=4, max_calls=239)
    with pytest.raises(UsageError, match="samples=4"):
        drift(agent, RUNS, baseline=agent, samples=3)
    assert dice.throws == 0


def test_todays_rules_apply_and_their_effects_do_not_write():
    def afters(**options):
        return [change.after for change in drift(Agent(teller(), **options), RUNS[0]).changes]

    SENT.clear()
    assert afters(rules=[choose(system=lambda state: "generous")])[0].calls == (pay(9),)
    assert afters(rules=[budget(calls=2)]) == [Halt("the budget of 2 calls is spent")]
    assert afters(max_steps=2) == [Halt("reached max_steps=2")]
    assert len(afters(rules=[emails_first])) == 3 and SENT == []


def test_calls_that_rules_make_count_towards_the_limit():
    agent = Agent(teller(dice := Dice(0)), rules=[compact(messages=2)])
    with pytest.raises(UsageError, match="max_calls=3"):
        drift(agent, RUNS[0], max_calls=3)
    assert dice.throws == 3


def test_a_sub_agents_replies_are_asked_of_the_sub_agent():
    def boss(system):
        clerk = as_tool(Agent(teller(), Bank().tools, system, name="clerk"))
        return Agent(script(Call("clerk", {"task": "Pay."})), [clerk])

    trace = run(boss(""), "Go")
    (change,) = drift(boss("generous"), [trace]).changes
    assert trace[change.index].decision == change.before and change.after.calls == (pay(9),)
    alone = drift(Agent(script(Call("clerk", {"task": "Pay."}))), [trace])
    assert (alone.replies, alone.skipped) == (2, 3) and "3 replies of missing" in repr(alone)


def test_it_can_be_recorded(tmp_path):
    results = []
    for mode in ("record", "replay"):
        agent = Agent(teller(dice := Dice(0), 0.1), system="generous")
        with recording(tmp_path / "drift.jsonl", mode):
            results.append(drift(agent, RUNS[:2], baseline=agent.replace(system=""), samples=12))
    assert results[0].changes == results[1].changes != () and dice.throws == 0


def test_an_async_comparison_is_awaited():
    async def same(before, after):
        return before.text == after.text

    trace = run(Agent(lambda think: Finish("Yes.")), "q")
    assert len(drift(Agent(lambda think: Finish("No.")), [trace], same=same).changes) == 1
