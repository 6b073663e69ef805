"""`score`: how good are these runs, and how sure can we be?"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from pyrsistent import pmap
from toolz import groupby

from fagent import Observe, Trace, Usage, UsageError, innermost
from fagent.experiments.recorded import first_miss
from fagent.experiments.reports import Bar, Report, Table, counted, number, number_range, trace_at
from fagent.experiments.scorers import (
    Question,
    Scorer,
    Scorers,
    Value,
    answers,
    as_traces,
    is_pass,
    named,
    takes_a_case,
)
from fagent.experiments.statistics import Interval, chance_all_pass, mean_interval, rate_interval

_COLUMNS = ("run", "case")  # of `rows()`, beside the scores


def score(
    traces: Iterable[Trace[Any]],
    scorers: Scorers,
    case: Callable[[Trace[Any]], object] | None = None,
) -> "Scores":
    """Score each run with each scorer. `case(trace)` says which runs are trials of one case.

    A scorer is a function of a trace, sync or async. It returns a truth or a number, or it asserts
    and returns None. It fails if it reads the answer of a run that has none.

    >>> from fagent import Ask, Finish
    >>> trials = [("a", "yes"), ("a", "yes"), ("b", "yes"), ("b", "no")]
    >>> runs = [Trace([Ask(question), Finish(answer)]) for question, answer in trials]
    >>> scores = score(runs, {"yes": lambda run: run.answer == "yes"}, case=lambda run: run[0])
    >>> scores.mean(), scores.pass_k(2)
    (0.75, 0.5)
    """
    traces = as_traces(traces)
    cases = None if case is None else tuple(map(case, traces))
    return scored(traces, checked(scorers), cases, errors={})


def checked(scorers: Scorers) -> dict[str, Scorer]:
    """The scorers by name, unless one has the name of another column.

    >>> list(checked(len))
    ['len']
    """
    found = named(scorers)
    for name in _COLUMNS:
        if name in found:
            raise UsageError(f"Each row has a column {name!r} already. Rename that scorer.")
    return found


def scored(
    traces: tuple[Trace[Any], ...],
    scorers: Mapping[str, Scorer],
    cases: tuple[object, ...] | None,
    errors: Mapping[int, Exception],
    concurrency: int = 8,
) -> "Scores":
    """The scores of these runs. One that has an error fails without being looked at.

    >>> scored((Trace(),), {"any": lambda trace: True}, None, {0: OSError()}).mean()
    0.0
    """
    if not traces:
        raise UsageError("There are no runs to score.")
    runs = [run for run in range(len(traces)) if run not in errors]
    questions = {}
    for name, scorer in scorers.items():
        case_of = cases if takes_a_case(scorer) else None
        for run in runs:
            arguments = (traces[run],) if case_of is None else (traces[run], case_of[run])
            questions[name, run] = Question(name, scorer, arguments)
    found = dict(zip(questions, answers(list(questions.values()), concurrency), strict=True))
    columns = [
        tuple(found.get((name, run), False) for run in range(len(traces))) for name in scorers
    ]
    return Scores(traces, tuple(scorers), tuple(columns), cases, pmap(errors))


@dataclass(frozen=True, repr=False)
class Scores(Report):
    """The scores of some runs. Each case counts once, however many trials it has.

    With one scorer, each method's `name` may be left out.
    """

    traces: tuple[Trace[Any], ...]
    names: tuple[str, ...]
    columns: tuple[tuple[Value, ...], ...]  # for each name, each run's score
    cases: tuple[object, ...] | None = None  # each run's case; None if each is a case of its own
    errors: Mapping[int, Exception] = field(default=pmap(), compare=False)  # failed without scoring

    def values(self, name: str | None = None) -> tuple[Value, ...]:
        """Each run's score."""
        if name is None and len(self.names) == 1:
            return self.columns[0]
        if name not in self.names:
            raise UsageError(f"Name one of the scorers {list(self.names)}, not {name!r}.")
        return self.columns[self.names.index(name)]

    @cached_property
    def trials(self) -> Mapping[Hashable, Sequence[int]]:
        """The runs of each case."""
        cases = range(len(self.traces)) if self.cases is None else self.cases
        return dict(groupby(lambda run: _hashable(cases[run]), range(len(self.traces))))

    def case_means(self, name: str | None = None) -> dict[Hashable, float]:
        """The mean score of each case."""
        values = self.values(name)
        return {case: fmean([values[run] for run in runs]) for case, runs in self.trials.items()}

    def is_rate(self, name: str | None = None) -> bool:
        """Whether each score is a pass or a failure, and not some other number."""
        return all(value in (0, 1) for value in self.values(name))

    def mean(self, name: str | None = None) -> float:
        """The mean over cases. For a scorer that passes or fails, it is the pass rate."""
        return fmean(self.case_means(name).values())

    def interval(self, name: str | None = None) -> Interval:
        """Where the mean would lie, with 95% confidence, on many more cases like these."""
        means = list(self.case_means(name).values())
        if self.is_rate(name):
            return rate_interval(means, len(self.traces))
        return mean_interval(means)

    def pass_k(self, k: int, name: str | None = None) -> float:
        """The chance that `k` trials of a case all pass. A pass is true, or 1."""
        values = self.values(name)
        fewest = min(map(len, self.trials.values()))
        if not 1 <= k <= fewest:
            raise UsageError(
                f"pass_k({k}) needs k of 1 or more, and k trials of each case. One case has only "
                f"{fewest}. Give score a case=, or evaluate more trials=."
            )
        return fmean(
            chance_all_pass(sum(is_pass(values[run]) for run in runs), len(runs), k)
            for runs in self.trials.values()
        )

    def failures(self, name: str | None = None) -> list[Trace[Any]]:
        """The runs that did not pass."""
        pairs = zip(self.traces, self.values(name), strict=True)
        return [trace for trace, value in pairs if not is_pass(value)]

    @property
    def usage(self) -> Usage:
        """What the runs cost. What the scorers cost is not counted."""
        return sum((trace.usage for trace in self.traces), Usage())

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each run: its index `run`, its `case`, and each score."""
        rows = []
        for run, values in enumerate(zip(*self.columns, strict=True)):
            case = run if self.cases is None else self.cases[run]
            flat = case if isinstance(case, str | int | float | None) else repr(case)
            rows.append({"run": run, "case": flat, **dict(zip(self.names, values, strict=True))})
        return rows

    def at(self, row: object) -> Trace[Any]:
        """The trace that a row is about."""
        return trace_at(self.traces, row)

    def _parts(self) -> list[str | Table]:
        fewest = min(map(len, self.trials.values()))
        ks = [k for k in range(2, fewest + 1) if k <= 4 or k == fewest]
        rows: list[list[object]] = []
        for name in self.names:
            mean = self.mean(name)
            if self.is_rate(name):
                chances = [f"{self.pass_k(k, name):.1%}" for k in ks]
                rows.append([name, f"{mean:.1%}", Bar(mean, self.interval(name)), *chances])
            else:
                rows.append([name, number(mean), number_range(self.interval(name))])
        raised = [[run, f"{type(error).__name__}: {error}"] for run, error in self.errors.items()]
        return [
            f"{counted(len(self.traces), 'run')} of {counted(len(self.trials), 'case')}",
            Table(["scorer", "mean", "95% interval", *(f"pass^{k}" for k in ks)], rows),
            *troubles(self.traces),
            Table(["run", "fails with this error"], sorted(raised)),
        ]


def troubles(traces: Sequence[Trace[Any]]) -> list[str]:
    """A sentence on misses and one on failed calls, if there are any. A score can hide both.

    >>> from fagent import Act, Ask, Call
    >>> trace = Trace([Ask("Pay."), Act([Call("pay", id="c1")]), Observe("c1", "No.", error=True)])
    >>> troubles([trace])
    ['1 of 1 tool call failed. The first, in run 0: No.']
    """
    misses = [(run, why) for run, why in enumerate(map(first_miss, traces)) if why]
    results = [(run, result) for run, trace in enumerate(traces) for result in _tool_results(trace)]
    failures = [(run, result.content) for run, result in results if result.error]
    sentences = []
    if misses:
        share = f"{len(misses):,} of {counted(len(traces), 'run')}"
        sentences.append(f"{share} halted on a miss. {_first_of(misses)}")
    if failures:
        share = f"{len(failures):,} of {counted(len(results), 'tool call')}"
        sentences.append(f"{share} failed. {_first_of(failures)}")
    return sentences


def _tool_results(trace: Trace[Any]) -> list[Observe]:
    """A rule's refusal is left out, as no tool failed. A result given in a tool's place counts."""
    decisions = (innermost(decision)[1] for decision in trace)
    results = (decision for decision in decisions if isinstance(decision, Observe))
    return [result for result in results if result.counts_as_run or not result.ruled]


def _first_of(found: Sequence[tuple[int, str]]) -> str:
    run, text = found[0]
    return f"The first, in run {run}: {' '.join(text.split())[:200]}"


def _hashable(case: Any) -> Hashable:
    """A stand-in for a case that can be a key. Equal cases have equal ones."""
    try:
        hash(case)
    except TypeError:
        if isinstance(case, Mapping):
            return pmap({key: _hashable(value) for key, value in case.items()})
        if isinstance(case, list | tuple):
            return tuple(map(_hashable, case))
        if isinstance(case, set):
            return frozenset(case)
        if is_dataclass(case):
            return tuple(_hashable(getattr(case, part.name)) for part in fields(case))
        return repr(case)
    key: Hashable = case
    return key
