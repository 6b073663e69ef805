"""Score two batches with your own checks, and see which cases changed."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from statistics import fmean
from typing import Any, NamedTuple

from fagent.core.decisions import Ask, innermost
from fagent.core.errors import Unfinished, UsageError
from fagent.core.state import spent
from fagent.core.text import clip
from fagent.trace import Trace

_SHOWN = 50  # changed cases in a table


class Score(NamedTuple):
    failed: tuple[str, ...]  # the checks that did not hold
    steps: int  # model calls
    tokens: int
    seconds: float  # in models and tools
    answer: str

    @property
    def passed(self) -> bool:
        return not self.failed


class Case(NamedTuple):
    number: int
    prompt: str
    before: Score
    after: Score


@dataclass(frozen=True, repr=False)
class Comparison:
    """Shows as a table, in a terminal and in a notebook."""

    cases: tuple[Case, ...]

    @property
    def changed(self) -> tuple[Case, ...]:
        """The cases that fail other checks than before, those that broke first."""
        cases = (case for case in self.cases if case.before.failed != case.after.failed)
        return tuple(sorted(cases, key=lambda case: not case.before.passed))

    @property
    def pass_rates(self) -> tuple[float, float]:
        return self._means("passed")

    def _means(self, measure: str) -> tuple[float, float]:
        before = fmean(getattr(case.before, measure) for case in self.cases)
        return before, fmean(getattr(case.after, measure) for case in self.cases)

    def _tables(self) -> list[list[list[str]]]:
        forms = {"passed": ".1%", "steps": ".1f", "tokens": ",.0f", "seconds": ".2f"}
        totals = [[f"mean of {len(self.cases):,}", "before", "after"]]
        totals += [[name, *(format(m, f) for m in self._means(name))] for name, f in forms.items()]
        changed = self.changed
        rows = [
            [str(c.number), clip(c.prompt, 60), _verdict(c.before), _verdict(c.after)]
            for c in changed[:_SHOWN]
        ]
        if len(changed) > _SHOWN:
            rows.append(["…", f"{len(changed) - _SHOWN:,} more in .changed", "", ""])
        return [totals, *([[["case", "prompt", "before", "after"], *rows]] if rows else [])]

    def __repr__(self) -> str:
        from rich import box
        from rich.console import Console
        from rich.table import Table

        out = StringIO()
        console = Console(
            file=out, markup=False, emoji=False, color_system=None, force_jupyter=False
        )
        for head, *rows in self._tables():
            table = Table(*head, box=box.SIMPLE_HEAD)
            for row in rows:
                table.add_row(*row)
            console.print(table)
        return out.getvalue()

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        bodies = (row(h, "th") + "".join(row(r, "td") for r in rs) for h, *rs in self._tables())
        plain = "tex2jax_ignore mathjax_ignore"  # or a notebook would read "$5 to $6" as a formula
        return "".join(f'<table class="{plain}">{body}</table>' for body in bodies)


def _verdict(score: Score) -> str:
    return "pass" if score.passed else f"fails {clip(', '.join(score.failed), 40)}: {score.answer}"


def compare(
    before: Sequence[Trace[Any]],
    after: Sequence[Trace[Any]],
    checks: Sequence[Callable[..., object]] | Mapping[str, Callable[..., object]],
    expected: Sequence[Any] | None = None,
) -> Comparison:
    """Score two batches of the same prompts.

    A check is `check(trace)`, or `check(trace, expected[i])`. It fails if it is false, if an assert
    in it fails, or if it reads the answer of a run that has none. Any other error is raised.
    """
    named = checks.items() if isinstance(checks, Mapping) else [(c.__name__, c) for c in checks]
    extras = [()] * len(before) if expected is None else [(value,) for value in expected]
    if not (named and 0 < len(before) == len(after) == len(extras)):
        raise UsageError("compare needs a check, and batches (and expected) of one length above 0.")
    cases = []
    for number, (old, new, extra) in enumerate(zip(before, after, extras, strict=True)):
        prompts = [next((d.content for d in t if type(d) is Ask), "") for t in (old, new)]
        if all(prompts) and prompts[0] != prompts[1]:
            raise UsageError(f"Case {number} has two prompts. Give the batches in the same order.")
        scores = (_score(trace, named, extra) for trace in (old, new))
        cases.append(Case(number, max(prompts), *scores))
    return Comparison(tuple(cases))


def _score(trace: Trace[Any], checks: Any, extra: tuple[Any, ...]) -> Score:
    failed = tuple(name for name, check in checks if not _holds(check, trace, *extra))
    seconds = sum(getattr(innermost(decision)[1], "seconds", 0.0) for decision in trace)
    answer = clip(trace.state["answer"] or f"({trace.status})", 40)
    return Score(failed, spent(trace.state)[0], trace.usage.tokens, seconds, answer)


def _holds(check: Callable[..., object], *arguments: Any) -> bool:
    try:
        return bool(check(*arguments))
    except (AssertionError, Unfinished):
        return False
