import asyncio
import random
import re
from dataclasses import dataclass
from functools import partial

import pytest

from fagent import Agent, Ask, Finish, Halt, Journal, Run, Trace, UsageError, arun, compare, run
from fagent.experiments import evaluate, score


def answered(question, answer):
    return Trace([Ask(question), Finish(answer)])


def runs_of(**cases):
    return [answered(case, answer) for case, answers in cases.items() for answer in answers]


def yes(trace):
    return trace.answer == "y"


def question(trace):
    return trace[0].content


def test_pass_k_from_counts_worked_out_by_hand():
    scores = score(runs_of(a="yyyy", b="yyny", c="nyny", d="nnnn"), {"yes": yes}, question)
    assert scores.mean() == scores.pass_k(1) == 9 / 16
    # Of the 6 pairs of trials, a has 6 that pass, b has 3 and c has 1. Of 4 triples, 4, 1 and 0.
    assert scores.pass_k(2) == pytest.approx((6 + 3 + 1) / 6 / 4)
    assert scores.pass_k(3) == pytest.approx((4 + 1) / 4 / 4)
    assert scores.pass_k(4, "yes") == 1 / 4
    with pytest.raises(UsageError, match="only 4"):
        scores.pass_k(5)
    assert "pass^4" in repr(scores) and "<svg" in scores._repr_html_()


def test_each_case_counts_once():
    assert score(runs_of(a="yyyyyyyyy", b="n"), yes, question).mean() == 0.5


def test_the_kinds_of_scorer():
    def asserts(trace):
        assert trace.answer == "y"

    async def judged(trace):
        await asyncio.sleep(0)
        return yes(trace)

    async def async_asserts(trace):
        asserts(trace)

    def with_numpy(trace):
        import numpy

        return numpy.bool_(yes(trace))

    traces = [*runs_of(a="yn"), Trace([Ask("a"), Halt()])]
    scores = score(traces, [yes, asserts, judged, async_asserts, with_numpy])
    assert set(scores.columns) == {(True, False, False)}
    assert scores.rows()[1] == {"run": 1, "case": 1, **dict.fromkeys(scores.names, False)}
    assert scores.failures("yes") == traces[1:] and scores.at(scores.rows()[1]) == traces[1]
    with pytest.raises(UsageError, match="Name one"):
        scores.mean()


@pytest.mark.parametrize("value", ["no", [False], float("nan"), re.match("", ""), (x for x in "")])
def test_any_other_value_is_refused(value):
    with pytest.raises(UsageError, match="'odd' returned"):
        score(runs_of(a="y"), {"odd": lambda trace: value})


def test_a_fault_in_a_scorer_is_raised():
    with pytest.raises(KeyError):
        score(runs_of(a="y"), lambda trace: trace.meta["reward"])


def test_known_intervals():
    assert score(runs_of(a="y" * 8 + "nn"), yes).interval() == pytest.approx(
        (0.490, 0.943), abs=1e-3
    )
    numbers = score(runs_of(a="12345"), lambda trace: int(trace.answer))
    assert numbers.interval() == pytest.approx((1.037, 4.963), abs=2e-3)
    assert numbers.pass_k(1) == 0.2


ANSWERS = {
    (case, passed): answered(str(case), "y" if passed else "n")
    for case in range(30)
    for passed in (True, False)
}


def simulated(chance, rates, trials):
    runs = [
        ANSWERS[case, chance.random() < rate] for case, rate in enumerate(rates) for _ in trials
    ]
    return score(runs, yes, question)


@pytest.mark.parametrize(("cases", "trials"), [(10, 1), (10, 4), (30, 4)])
@pytest.mark.parametrize(("a", "b"), [(0.3, 0.3), (9, 1)])
def test_intervals_hold_the_truth_19_times_in_20(cases, trials, a, b):
    chance = random.Random(0)
    misses = false_alarms = 0
    for _ in range(150):
        rates = [chance.betavariate(a, b) for _ in range(cases)]
        before, after = (simulated(chance, rates, range(trials)) for _ in "ab")
        low, high = before.interval()
        misses += not low <= a / (a + b) <= high
        low, high = compare(before, after).interval()
        false_alarms += not low <= 0 <= high
    # Counts are whole, so Wilson's interval misses 7% of the time for 10 tries at a rate of 0.9.
    assert misses <= 15 and false_alarms <= 12


def test_pairing_finds_a_change_that_the_separate_intervals_hide():
    chance = random.Random(1)
    rates = [chance.choice([0, 0.4, 1]) for _ in range(30)]
    before = simulated(chance, rates, range(8))
    after = simulated(chance, [rate and 1 for rate in rates], range(8))
    shuffled = score(after.traces[::-1], yes, question)
    assert before.interval()[1] > after.interval()[0]
    assert compare(before, shuffled).interval()[0] > 0
    assert compare(before, shuffled).difference() == pytest.approx(after.mean() - before.mean())
    assert {case.after.rate for case in compare(before, shuffled).changed} == {1}


def test_compare_refuses_what_it_cannot_pair():
    a, b = runs_of(a="y"), runs_of(b="y")
    for arguments in [
        (score(a, yes, question), score(b, yes, question)),
        (score(a, yes), score(b, yes)),
        (score(a, yes), score(a, {"other": yes})),
        (a, b, [yes]),
        (a, a + a, [yes]),
        (a, a),
    ]:
        with pytest.raises(UsageError):
            compare(*arguments)


def test_comparing_two_batches():
    before = [answered("1", "2"), answered("2", "4"), Trace([Ask("<b>\x1b[2J"), Halt()])]
    after = [answered(question(trace), "4") for trace in before]
    result = compare(before, after, {"right": lambda t, want: t.answer == want}, ["2", "4", "4"])
    assert result.pass_rates == (2 / 3, 2 / 3) and [c.number for c in result.changed] == [0, 2]
    assert "66.7%" in repr(result) and "\x1b" not in repr(result)
    assert "<b>" not in result._repr_html_()
    assert result.rows()[0] == {"case": 0, "prompt": "1", "right before": 1, "right after": 0}


def test_compare_shares_the_scorers_of_score():
    async def judged(trace):
        return yes(trace)

    def asserts(trace):
        assert yes(trace)

    checks = [judged, asserts, lambda t: yes(t), lambda t: not yes(t), partial(yes)]
    (case,) = compare(runs_of(a="y"), runs_of(a="n"), checks).changed
    assert case.before.failed == ("<lambda> 2",)
    assert case.after.failed == ("judged", "asserts", "<lambda>", "yes")


DOUBLER = Agent(lambda think: Finish(str(int(think.messages[-1].content) * 2)))


def test_evaluate_gives_the_case_and_fails_a_run_that_raises():
    scorers = {"right": lambda trace, case: trace.answer == case * 2, "any": lambda t, n=1: n == 1}
    scores = evaluate(DOUBLER, ["0", "x", "1"], scorers, trials=2)
    assert scores.values("any") == (True, True, False, False, True, True)
    assert scores.pass_k(2, "any") == 2 / 3 and sorted(scores.errors) == [2, 3]
    assert "ValueError" in repr(scores)


@dataclass
class Sum:
    given: list
    wanted: int


TYPED = DOUBLER.replace(output=int)


def plain_task(case):
    return run(TYPED, case.given[0])


async def async_task(case):
    return await arun(TYPED, case.given[0])


def pattern_task(case):
    return (yield Run(TYPED, case.given[0]))


@pytest.mark.parametrize("task", [plain_task, async_task, pattern_task])
def test_a_function_is_a_task_and_resumes_from_a_journal(task):
    cases = [Sum(["1"], 2), Sum(["2"], 5), Sum(["x"], 0)]
    journal = Journal(":memory:")
    first, again = (
        evaluate(task, cases, lambda t, case: t.answer == case.wanted, trials=2, journal=journal)
        for _ in "ab"
    )
    assert first.values() == again.values() == (True, True, False, False, False, False)
    assert again.traces[0][-1].seconds == pytest.approx(first.traces[0][-1].seconds, abs=1e-3)
    assert len(journal.runs()) == 4 and compare(first, again).difference() == 0


def test_a_resumed_evaluation_pays_for_nothing_twice():
    done = []

    def task(case):
        done.append(case)
        return answered(case, "y")

    journal = Journal(":memory:")
    evaluate(task, ["a"], yes, journal=journal)
    evaluate(task, ["b", "a"], yes, trials=2, journal=journal)
    assert sorted(done) == ["a", "a", "b", "b"]


def test_the_runs_outlive_a_faulty_scorer():
    with pytest.raises(UsageError) as caught:
        evaluate(DOUBLER, ["1"], lambda trace: trace.answer)
    assert caught.value.batch[0].answer == "2"
