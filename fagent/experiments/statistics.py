"""The statistics behind the experiments. Every interval is a 95% interval."""

from collections.abc import Sequence
from math import comb, inf, sqrt
from statistics import NormalDist, fmean, variance
from typing import TypeAlias

Interval: TypeAlias = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
_T_FOR_FEW = {1: 12.706, 2: 4.303, 3: 3.182}  # where the series in `t_quantile` is too rough


def wilson(rate: float, count: float) -> Interval:
    """Wilson's interval for a rate that was seen in `count` independent tries.

    >>> [round(end, 3) for end in wilson(1.0, 10)]
    [0.722, 1.0]
    """
    if count == 0:
        return 0.0, 1.0
    weight = _Z**2 / count
    centre = (rate + weight / 2) / (1 + weight)
    margin = sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return 0.0 if rate == 0 else centre - margin, 1.0 if rate == 1 else centre + margin


def t_quantile(degrees: int) -> float:
    """The point that leaves 2.5% of Student's t distribution above it, by Fisher's expansion.

    >>> round(t_quantile(9), 3)
    2.262
    """
    if degrees in _T_FOR_FEW:
        return _T_FOR_FEW[degrees]
    z = _Z
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return float(sum(term / degrees**power for power, term in enumerate(terms)))


def mean_interval(values: Sequence[float]) -> Interval:
    """Student's interval for the mean of independent values. One value says nothing of the spread.

    >>> [round(end, 2) for end in mean_interval([1, 2, 3, 4, 5])]
    [1.04, 4.96]
    """
    if len(values) < 2:
        return -inf, inf
    margin = t_quantile(len(values) - 1) * sqrt(variance(values) / len(values))
    return fmean(values) - margin, fmean(values) + margin


def rate_interval(rates: Sequence[float], runs: int) -> Interval:
    """The interval for a pass rate, given each case's own rate and the number of runs in all.

    Trials of one case tend to agree, so they are worth less than as many independent runs. This is
    Wilson's interval on the number that they are worth, which the spread between cases tells.

    >>> rate_interval([1, 1, 0, 1], runs=40) == wilson(0.75, 4)
    True
    """
    cases = len(rates)
    rate = fmean(rates)
    if cases == 1 or rate in (0, 1):
        return wilson(rate, cases)
    squared_error = variance(rates) / cases
    worth = runs if squared_error == 0 else min(runs, rate * (1 - rate) / squared_error)
    worth *= (_Z / t_quantile(cases - 1)) ** 2  # the spread is itself only an estimate
    return wilson(rate, max(worth, cases))


def rate_change_interval(changes: Sequence[float], trials: float) -> Interval:
    """The interval for a change of pass rate, given each case's change and its number of trials.

    A few cases that all agree do not prove that every case would. So, as Bonett and Price do, we
    add one case that got better and one that got worse, each by one trial.

    >>> [round(end, 2) for end in rate_change_interval([0] * 20, trials=1)]
    [-0.14, 0.14]
    """
    low, high = mean_interval([*changes, 1 / trials, -1 / trials])
    change = fmean(changes)
    return max(min(low, change), -1.0), min(max(high, change), 1.0)


def chance_all_pass(passes: int, trials: int, k: int) -> float:
    """The chance that `k` of the trials, drawn without putting any back, are all passes.

    >>> chance_all_pass(3, 4, k=2)
    0.5
    """
    return comb(passes, k) / comb(trials, k)


def p_value_of_more(hits: int, tries: int, other_hits: int, other_tries: int) -> float:
    """The chance of a lead this large if both sides have one rate: Fisher's exact test, one-sided.

    >>> round(p_value_of_more(4, 4, 0, 4), 4)
    0.0143
    """
    all_hits = hits + other_hits
    ways = sum(
        comb(tries, own) * comb(other_tries, all_hits - own)
        for own in range(hits, min(tries, all_hits) + 1)
    )
    return ways / comb(tries + other_tries, all_hits)
