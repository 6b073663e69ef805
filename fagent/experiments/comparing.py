"""`compare`: did a change make the agent better, and on which cases?"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, harmonic_mean
from typing import Any, NamedTuple

from fagent import Ask, Trace, UsageError, innermost, spent
from fagent.experiments.reports import Bar, Report, Table, counted, number, number_range
from fagent.experiments.scorers import Question, Scorers, answers, as_traces, is_pass, named
from fagent.experiments.scoring import Scores, troubles
from fagent.experiments.statistics import Interval, mean_interval, rate_change_interval


class Score(NamedTuple):
    """How one side did on one case. Over several trials, the numbers are means."""

    failed: tuple[str, ...]  # the checks that a trial did not pass
    steps: float  # model calls
    tokens: float
    seconds: float  # in models and tools
    answer: str  # of the first trial that failed, or else of the first
    rate: float  # the share of its trials that passed every check

    @property
    def passed(self) -> bool:
        """Whether each trial passed each check."""
        return not self.failed


class Case(NamedTuple):
    """One case, on both sides."""

    number: int
    prompt: str
    before: Score
    after: Score


def compare(
    before: Sequence[Trace[Any]] | Scores,
    after: Sequence[Trace[Any]] | Scores,
    checks: Scorers | None = None,
    expected: Sequence[Any] | None = None,
) -> "Comparison":
    """Compare two `Scores`, case by case. Or score two batches of the same prompts, and compare.

    A check is a scorer, as for `score`. With `expected`, it gets `(trace, expected[i])`.

    >>> from fagent import Finish
    >>> old, new = ([Trace([Ask("2 + 2?"), Finish(answer)])] for answer in ("5", "4"))
    >>> compare(old, new, {"right": lambda trace: trace.answer == "4"}).difference()
    1.0
    """
    if checks is not None:
        old = as_traces(before)  # type: ignore[arg-type]
        new = as_traces(after)  # type: ignore[arg-type]
        _require_same_prompts(old, new)
        if expected is not None and len(expected) != len(old):
            raise UsageError(f"expected has {len(expected)} values, for {len(old)} prompts.")
        return Comparison(_scores(old, checks, expected), _scores(new, checks, expected))

    if not (isinstance(before, Scores) and isinstance(after, Scores)) or expected is not None:
        raise UsageError(
            "compare takes two Scores, or two batches and the checks to score them by."
        )
    if before.cases is None and after.cases is None:
        _require_same_prompts(before.traces, after.traces)
    if unpaired := before.trials.keys() ^ after.trials.keys():
        example = min(map(repr, unpaired))[:80]
        raise UsageError(
            f"compare pairs runs by case, and only one side has {counted(len(unpaired), 'case')}, "
            f"such as {example}. Score the same cases on both sides, with the same case=."
        )
    if not set(before.names) & set(after.names):
        raise UsageError(f"No scorer is in both {list(before.names)} and {list(after.names)}.")
    return Comparison(before, after)


def _require_same_prompts(before: Sequence[Trace[Any]], after: Sequence[Trace[Any]]) -> None:
    if not 0 < len(before) == len(after):
        raise UsageError(
            f"compare needs as many runs after as before, and at least one: it has {len(before)} "
            f"and {len(after)}. For several trials of a case, use score with case=."
        )
    for position, (old, new) in enumerate(zip(before, after, strict=True)):
        if _prompt(old) and _prompt(new) and _prompt(old) != _prompt(new):
            raise UsageError(
                f"Case {position} has two prompts. Give the batches in the same order, or pair "
                "the runs yourself with score(..., case=)."
            )


def _prompt(trace: Trace[Any]) -> str:
    return next((decision.content for decision in trace if isinstance(decision, Ask)), "")


def _scores(
    traces: tuple[Trace[Any], ...], checks: Scorers, expected: Sequence[Any] | None
) -> Scores:
    given = list(
        zip(traces, strict=True) if expected is None else zip(traces, expected, strict=True)
    )
    scorers = named(checks)
    columns = [
        tuple(answers([Question(name, check, arguments) for arguments in given]))
        for name, check in scorers.items()
    ]
    return Scores(traces, tuple(scorers), tuple(columns))


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """Two `Scores` of the same cases. With one scorer, each method's `name` may be left out."""

    before: Scores
    after: Scores

    @property
    def names(self) -> tuple[str, ...]:
        """The scorers that both sides have."""
        return tuple(name for name in self.before.names if name in self.after.names)

    def difference(self, name: str | None = None) -> float:
        """The mean after, less the mean before."""
        return fmean(self._changes(self._chosen(name)))

    def interval(self, name: str | None = None) -> Interval:
        """The 95% interval of the difference. If it holds 0, the change may be chance."""
        name = self._chosen(name)
        if not self._is_rate(name):
            return mean_interval(self._changes(name))
        trials = [len(runs) for side in (self.before, self.after) for runs in side.trials.values()]
        return rate_change_interval(self._changes(name), harmonic_mean(trials))

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        """Each case, in the order of `before`."""
        # A measure such as a count of tokens does not make a case fail, if there are real checks.
        checks = [name for name in self.names if self._is_rate(name)] or list(self.names)
        cases = []
        for position, case in enumerate(self.before.trials):
            sides = (self.before, self.after)
            prompt = max(_prompt(side.traces[side.trials[case][0]]) for side in sides)
            cases.append(Case(position, prompt, *(_score(side, case, checks) for side in sides)))
        return tuple(cases)

    @property
    def changed(self) -> tuple[Case, ...]:
        """The cases that fail other checks than before, or at another rate. The worst is first."""
        changed = [
            case
            for case in self.cases
            if case.before.failed != case.after.failed or case.before.rate != case.after.rate
        ]
        return tuple(sorted(changed, key=lambda case: case.after.rate - case.before.rate))

    @property
    def pass_rates(self) -> tuple[float, float]:
        """The share of runs that pass every check, before and after."""
        return self._means("rate")

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each case: its number, its prompt, and each score before and after."""
        rows: list[dict[str, Any]] = [
            {"case": case.number, "prompt": case.prompt} for case in self.cases
        ]
        for name in self.names:
            for label, side in (("before", self.before), ("after", self.after)):
                means = side.case_means(name)
                for row, case in zip(rows, self.before.trials, strict=True):
                    row[f"{name} {label}"] = means[case]
        return rows

    def _chosen(self, name: str | None) -> str:
        if name is None and len(self.names) == 1:
            return self.names[0]
        if name is None or name not in self.names:
            raise UsageError(f"Name one of the scorers {list(self.names)}, not {name!r}.")
        return name

    def _is_rate(self, name: str) -> bool:
        return self.before.is_rate(name) and self.after.is_rate(name)

    def _changes(self, name: str) -> list[float]:
        after = self.after.case_means(name)
        return [after[case] - mean for case, mean in self.before.case_means(name).items()]

    def _means(self, measure: str) -> tuple[float, float]:
        before = fmean(getattr(case.before, measure) for case in self.cases)
        after = fmean(getattr(case.after, measure) for case in self.cases)
        return before, after

    def _parts(self) -> list[str | Table]:
        totals = [self._scorer_row(name) for name in self.names]
        if sum(map(self._is_rate, self.names)) > 1:
            totals.append(["all checks", *(f"{rate:.1%}" for rate in self.pass_rates)])
        for measure, form in (("steps", ".1f"), ("tokens", ",.0f"), ("seconds", ".2f")):
            totals.append([measure, *(format(mean, form) for mean in self._means(measure))])
        head = [f"mean of {len(self.cases):,}", "before", "after", "change", "95% interval"]
        changed = [
            [case.number, case.prompt, _verdict(case.before), _verdict(case.after)]
            for case in self.changed
        ]
        return [
            Table(head, totals),
            *(f"Before: {sentence}" for sentence in troubles(self.before.traces)),
            *(f"After: {sentence}" for sentence in troubles(self.after.traces)),
            Table(["case", "prompt", "before", "after"], changed),
        ]

    def _scorer_row(self, name: str) -> list[object]:
        means = (self.before.mean(name), self.after.mean(name))
        change = self.difference(name)
        if not self._is_rate(name):
            return [name, *map(number, means), number(change), number_range(self.interval(name))]
        bar = Bar(change, self.interval(name), lowest=-1)
        return [name, *(f"{mean:.1%}" for mean in means), f"{change:+.1%}", bar]


def _score(scores: Scores, case: Hashable, checks: Sequence[str]) -> Score:
    runs = scores.trials[case]
    failing = {name: [r for r in runs if not is_pass(scores.values(name)[r])] for name in checks}
    failed_runs = {run for found in failing.values() for run in found}
    traces = [scores.traces[run] for run in runs]
    example = scores.traces[min(failed_runs or runs)]
    return Score(
        failed=tuple(name for name in checks if failing[name]),
        steps=fmean(spent(trace.state)[0] for trace in traces),
        tokens=fmean(trace.usage.tokens for trace in traces),
        seconds=fmean(map(_seconds, traces)),
        answer=example.state.answer or f"({example.status})",
        rate=(len(runs) - len(failed_runs)) / len(runs),
    )


def _seconds(trace: Trace[Any]) -> float:
    return float(sum(getattr(innermost(decision)[1], "seconds", 0) for decision in trace))


def _verdict(score: Score) -> str:
    if score.passed:
        return "pass"
    how_often = f" in {1 - score.rate:.0%}" if score.rate else ""
    return f"fails {', '.join(score.failed)}{how_often}: {score.answer[:200]}"
