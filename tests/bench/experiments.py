"""The experiments' speed, power and false alarms: python -m tests.bench.experiments [SEEDS]"""

import random
import sys
from statistics import fmean
from time import process_time

from fagent import Agent, Ask, Finish, Trace, compare, run
from fagent.experiments import backtest, blame, drift, recorded_tools, score, shrink
from fagent.rules import approval, window
from fagent.transcripts import read
from tests.conftest import SHARED
from tests.experiments import test_drifting, test_scoring, test_shrinking
from tests.experiments.kit import Bank, Dice
from tests.experiments.test_blaming import ANY_MOVE, home, only_at, walk, walker
from tests.kit import Counting, add


def timed(label, function):
    began = process_time()
    result = function()
    print(f"{label}: {process_time() - began:.2f} s of CPU")
    return result


def speed():
    runs = read(SHARED / "data" / "trajectories.jsonl")
    print(timed("backtest of window(10) on 100 real runs", lambda: backtest(window(10), runs)))
    timed("backtest of an approval on them", lambda: backtest(approval("book_reservation"), runs))
    timed("recorded_tools of them", lambda: recorded_tools(runs))

    agent = Agent(Counting(1000), [add], max_steps=None)
    long = timed("a run of 1,000 writes", lambda: run(agent, "Count."))
    again = agent.replace(rules=[recorded_tools([long])])
    timed("the same on recorded_tools", lambda: run(again, "Count."))
    timed("backtest of window(40) on it", lambda: backtest(window(40), [long]))

    many = [Trace([Ask(str(number // 4)), Finish(str(number % 3))]) for number in range(10_000)]
    scorers = {"right": lambda trace: trace.answer == "1"}
    scores = timed("score of 10,000 runs", lambda: score(many, scorers, lambda run: run[0]))
    timed("their comparison, as a table", lambda: repr(compare(scores, scores)))


def blames(label, seeds, case):
    results = []
    for seed in range(seeds):
        agent, trace, passes, planted = case(seed)
        result = blame(agent, trace, passes, tools=ANY_MOVE, concurrency=1)
        results.append((result.index, planted, result.calls))
    right = sum(index is not None and index == planted for index, planted, _ in results)
    wrong = sum(index not in (None, planted) for index, planted, _ in results)
    calls = fmean(calls for _, _, calls in results)
    print(f"blame, {label}: {right} right and {wrong} wrong of {seeds}, {calls:.0f} calls")


def planted_fall(risk, others=0.0):
    def case(seed):
        step = seed % 8
        risks = [each or others for each in only_at(step, risk)]
        return walker(Dice(seed), risks), walk(step), home, 2 + 2 * step

    return case


def two_falls(seed):
    """The chance falls from 100% to 70% at one reply, and from there to 0 at a later one."""
    dice = Dice(seed)
    first, second = sorted(random.Random(seed).sample(range(8), 2))
    risks = [float(step in (first, second)) for step in range(8)]

    def passes(trace):
        slips = sum("wrong" in message.content for message in trace.state.messages)
        return dice([1, 0.7, 0][slips])

    return walker(dice, [0] * 8), run(walker(dice, risks), "Go home."), passes, 2 + 2 * second


def no_fall(seed):
    dice = Dice(seed)
    return walker(dice, [0] * 8), walk(), lambda trace: dice(0.5), None


def intervals(seeds):
    chance = random.Random(0)
    for cases, trials, shape in [(10, 1, 1), (10, 4, 0.3), (30, 4, 0.3), (30, 4, 5)]:
        misses = alarms = 0
        for _ in range(seeds):
            rates = [chance.betavariate(2 * shape, shape) for _ in range(cases)]
            old, new = (test_scoring.simulated(chance, rates, range(trials)) for _ in "ab")
            low, high = old.interval()
            misses += not low <= 2 / 3 <= high
            low, high = compare(old, new).interval()
            alarms += not low <= 0 <= high
        print(f"{cases} cases, {trials} trials: {misses} misses, {alarms} false alarms in {seeds}")


def drifts(seeds):
    plain = guarded = found = 0
    for seed in range(seeds):
        old = Agent(test_drifting.teller(Dice(seed), 0.25))
        options = {"baseline": old, "samples": 8, "concurrency": 1}
        plain += len(drift(old, test_drifting.RUNS, concurrency=1).changes)
        guarded += len(drift(old, test_drifting.RUNS, **options).changes)
        changes = drift(old.replace(system="generous"), test_drifting.RUNS, **options).changes
        found += sum(change.index == 4 for change in changes)
    print(f"drift: {plain} false alarms in {30 * seeds}, and {guarded} with a baseline")
    print(f"drift: {found} of {10 * seeds} changes found")


def shrinks():
    planted = test_shrinking
    for samples in (1, 3):
        agent = planted.reader(planted.planted(dice := Dice(0)), Bank())
        shrink(agent, planted.TRACE, planted.INDEX, planted.pays, samples=samples)
        print(f"shrink, 2 needed parts of 31, samples={samples}: {dice.throws} calls")


def main(seeds="200"):
    seeds = int(seeds)
    speed()
    blames("a fall from 80%", seeds, planted_fall(0.2))
    blames("a fall from 50%", seeds, planted_fall(0.5))
    blames("a fall from 25%", seeds, planted_fall(0.75))
    blames("a risk of 10% at each step", seeds, planted_fall(0.1, 0.1))
    blames("two falls", seeds, two_falls)
    blames("no fall", seeds, no_fall)
    intervals(5 * seeds)
    drifts(seeds // 4)
    shrinks()


if __name__ == "__main__":
    main(*sys.argv[1:])
