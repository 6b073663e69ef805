"""`blame`: where did this run go wrong?

It works in two stages. A search finds the reply at which the chance of a pass seems to fall most.
Then new reruns, from just before that reply and just after it, test whether it really falls. Only
one reply is tested, on reruns that played no part in choosing it. So however many replies a run
has, the chance of naming one where nothing falls is that of a single test.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fagent import Agent, Rule, Trace, Usage, UsageError, progress_bar
from fagent.experiments.calls import (
    Allowance,
    model_replies,
    require_samples,
    require_within,
    sealed,
)
from fagent.experiments.recorded import recorded_tools
from fagent.experiments.reports import Bar, Report, Table, counted, described, rates_svg, trace_at
from fagent.experiments.reruns import Reruns, Tally
from fagent.experiments.searching import Search, search_reruns
from fagent.experiments.statistics import Interval, p_value_of_more

# The test may stop halfway. Its two looks share the 5%.
_CHANCE_HALFWAY = 0.015
_CHANCE_AT_THE_END = 0.035


class Rate(NamedTuple):
    """How often reruns from `trace[:index]` pass. The rate is None if each of them missed."""

    index: int  # type: ignore[assignment]
    rate: float | None
    interval: Interval
    misses: int


def blame(
    agent: Agent[Any],
    trace: Trace[Any],
    passes: Callable[[Trace[Any]], object],
    *,
    tools: Rule | None = None,
    samples: int = 16,
    max_calls: int = 2000,
    concurrency: int = 8,
) -> "Blame":
    """Find the reply of a failed run after which the chance of `passes(trace)` falls most.

    It reruns the agent from points inside the run, and asks the later questions word for word.
    `tools` is a rule that answers the calls. Its default is `recorded_tools([trace])`, which knows
    only this run's calls, so give it other trials too.

    >>> from fagent import Ask, Finish
    >>> agent = Agent(lambda think: Finish("4"))
    >>> blame(agent, Trace([Ask("2 + 2?"), Finish("5")]), lambda run: run.answer == "4").index
    1
    """
    require_samples(samples)
    if not isinstance(trace, Trace) or not model_replies(trace):
        raise UsageError("blame takes one trace, in which a model has replied.")
    if tools is not None and not callable(tools):
        raise UsageError("tools= takes a rule, such as recorded_tools(traces).")
    hidden = len(trace.whole) - len(trace)  # a slice keeps the decisions before it
    replies = [hidden + index for index in model_replies(trace)]
    most_reruns = search_reruns(len(replies), samples) + 2 * samples
    require_within(max_calls, most_reruns * len(replies), "fewer samples, or a slice of the trace")

    allowance = Allowance(max_calls)
    rerunner = sealed(agent, recorded_tools([trace]) if tools is None else tools, allowance)
    with progress_bar("reruns, at most", most_reruns) as advance:
        reruns = Reruns(rerunner, trace.whole, passes, allowance, concurrency, advance)
        suspect = Search(reruns, [*replies, replies[-1] + 1], samples).suspect()
        is_found = suspect is not None and _falls_at(suspect, reruns, samples)
    rates = tuple(
        Rate(kept - hidden, tally.rate, tally.interval, tally.misses)
        for kept, tally in sorted(reruns.tallies.items())
    )
    index = suspect - hidden if suspect is not None and is_found else None
    note = " ".join(_notes(reruns, is_found))
    return Blame(trace, index, rates, note, allowance.used, reruns.usage)


@dataclass(frozen=True, repr=False)
class Blame(Report):
    """`trace[index]` is the reply to blame. If `index` is None, `note` says why."""

    trace: Trace[Any]
    index: int | None
    rates: tuple[Rate, ...]  # at each point that was tried
    note: str
    calls: int  # of models
    usage: Usage

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each point that was tried."""
        return [
            {"index": index, "rate": rate, "low": low, "high": high, "misses": misses}
            for index, rate, (low, high), misses in self.rates
        ]

    def at(self, row: object) -> Trace[Any]:
        """The run up to a row's point, from where it was rerun."""
        return trace_at([self.trace], row)

    def _parts(self) -> list[str | Table]:
        headline = "No reply was found to blame."
        if self.index is not None:
            reply = described(self.trace[self.index])[:300]
            headline = f"The chance of a pass falls at trace[{self.index}]: {reply}"
        rows = []
        for index, rate, interval, misses in self.rates:
            shown = ["", ""] if rate is None else [f"{rate:.0%}", Bar(rate, interval)]
            following = described(self.trace[index]) if index < len(self.trace) else ""
            rows.append([index, *shown, misses, following])
        table = Table(["index", "passes", "95% interval", "misses", "what came next"], rows)
        return [headline, self.note, table, f"It took {counted(self.calls, 'model call')}."]

    def _picture(self) -> str:
        known = [(index, rate, ends) for index, rate, ends, _ in self.rates if rate is not None]
        return rates_svg(known, self.index)


def _falls_at(index: int, reruns: Reruns, samples: int) -> bool:
    """Test, on new reruns alone, whether a pass is likelier before a reply than after it."""
    half = samples // 2
    looks = [(half, _CHANCE_HALFWAY), (samples - half, _CHANCE_AT_THE_END)]
    before = after = Tally()
    for count, chance in looks:
        before = before.plus(reruns.sample(index, count))
        after = after.plus(reruns.sample(index + 1, count))
        if p_value_of_more(before.passes, before.counted, after.passes, after.counted) <= chance:
            return True
    return False


def _notes(reruns: Reruns, is_found: bool) -> list[str]:
    total = Tally()
    for tally in reruns.tallies.values():
        total = total.plus(tally)
    notes = []
    if reruns.errors:
        error = reruns.errors[0]
        notes.append(
            f"{counted(len(reruns.errors), 'rerun')} raised, and so failed. "
            f"The first error was {type(error).__name__}: {str(error)[:200]}"
        )
    if is_found:
        return notes
    if reruns.allowance.ran_out:
        return [*notes, "The reruns were longer than the run, and reached max_calls."]
    if total.misses:
        ((reason, _),) = Counter(reruns.miss_reasons).most_common(1)
        return [
            *notes,
            f"Misses may have prevented a finding: {total.misses:,} of {total.tries:,} reruns were "
            f"left out, most for this reason: {reason[:200]}. Give tools=recorded_tools(trials), "
            "with more trials or with otherwise=.",
        ]
    if not total.passes:
        return [*notes, "No rerun passed. The cause may lie in the prompt, the tools or the task."]
    return [*notes, "No fall at one reply is beyond chance. More samples can find a smaller one."]
