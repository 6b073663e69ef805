"""`drift`: which recorded replies would today's agent give differently?"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fagent import (
    Act,
    Agent,
    Call,
    Decision,
    Effect,
    Halt,
    Invoke,
    Reply,
    State,
    Trace,
    Usage,
    UsageError,
    advance,
    agent_within,
    canonical,
    concurrently,
    innermost,
    within,
)
from fagent.experiments.calls import (
    Allowance,
    model_replies,
    require_samples,
    require_within,
    sealed,
    usage_of,
)
from fagent.experiments.reports import Report, Table, counted, described, trace_at
from fagent.experiments.scorers import as_traces, is_true
from fagent.experiments.statistics import p_value_of_more

_CHANCE = 0.05
_FEWEST_SAMPLES = 4  # three against three cannot get below that chance
_MOST_STEPS = 1000  # before one reply: a rule may make decisions of its own for ever

Same = Callable[[Any, Any], object]


class Change(NamedTuple):
    """`traces[run][index]` was the reply `before`. The agent now gives `after`."""

    run: int
    index: int  # type: ignore[assignment]
    before: Decision
    after: Decision  # the most common of the replies that differ


def drift(
    agent: Agent[Any],
    traces: Iterable[Trace[Any]],
    *,
    baseline: Agent[Any] | None = None,
    samples: int = 1,
    same: Same | None = None,
    max_calls: int = 2000,
    concurrency: int = 8,
) -> "Drift":
    """Ask the agent again at each recorded reply, and report where its calls differ. No tool runs.

    `same(before, after)` replaces the comparison of calls. A model's replies vary by chance too.
    With the old agent as `baseline`, a reply counts only if the agent departs from it more often
    than the baseline does, beyond chance at 5%.

    >>> from fagent import Ask, Finish
    >>> trace = Trace([Ask("Refund me."), Finish("No.")])
    >>> drift(Agent(lambda think: Act([Call("refund")])), [trace]).rows()
    [{'run': 0, 'index': 1, 'before': 'answers: No.', 'after': 'refund {}'}]
    """
    traces = as_traces(traces)
    require_samples(samples)
    if baseline is not None and samples < _FEWEST_SAMPLES:
        raise UsageError(
            f"With a baseline, give samples={_FEWEST_SAMPLES} or more. Fewer cannot tell a change "
            "from chance."
        )
    recorded = [(run, index) for run, trace in enumerate(traces) for index in model_replies(trace)]
    agents = [agent] if baseline is None else [agent, baseline]
    points = [(run, index) for run, index in recorded if _can_ask(agents, traces[run], index)]
    require_within(max_calls, len(points) * samples * len(agents), "fewer traces or samples")
    asker = _Asker(traces, samples, same or _same_calls, Allowance(max_calls), concurrency)

    departures, usage = asker.departures(agent, points)
    changed = [point for point in points if departures[point]]
    if baseline is not None:
        # Where even a baseline that never departs would prove nothing, it need not be asked.
        changed = [point for point in changed if _beyond_chance(departures[point], [], samples)]
        usual, baseline_usage = asker.departures(baseline, changed)
        usage += baseline_usage
        changed = [
            point for point in changed if _beyond_chance(departures[point], usual[point], samples)
        ]
    changes = tuple(
        Change(run, index, innermost(traces[run][index])[1], _commonest(departures[run, index]))
        for run, index in changed
    )
    return Drift(traces, changes, len(points), len(recorded) - len(points), usage)


@dataclass(frozen=True, repr=False)
class Drift(Report):
    """The recorded replies that have changed, of all the `replies` that were asked again."""

    traces: tuple[Trace[Any], ...]
    changes: tuple[Change, ...]
    replies: int
    skipped: int  # the replies of sub-agents that the agent no longer has
    usage: Usage

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each change."""
        return [
            {"run": run, "index": index, "before": described(before), "after": described(after)}
            for run, index, before, after in self.changes
        ]

    def at(self, row: object) -> Trace[Any]:
        """A row's run, up to the point where the agent was asked."""
        return trace_at(self.traces, row)

    def _parts(self) -> list[str | Table]:
        skipped = f"Left out: {counted(self.skipped, 'reply', 'replies')} of missing sub-agents."
        runs = len({change.run for change in self.changes})
        return [
            f"{len(self.changes):,} of {counted(self.replies, 'reply', 'replies')} changed, "
            f"in {runs:,} of {counted(len(self.traces), 'run')}.",
            skipped if self.skipped else "",
            Table(["run", "index", "before", "after"], [[*row.values()] for row in self.rows()]),
        ]


Point = tuple[int, int]  # a run, and the index of a reply in it


@dataclass(frozen=True)
class _Asker:
    traces: tuple[Trace[Any], ...]
    samples: int
    same: Same
    allowance: Allowance
    concurrency: int

    def departures(
        self, agent: Agent[Any], points: Sequence[Point]
    ) -> tuple[dict[Point, list[Decision]], Usage]:
        """For each recorded reply, those of the agent's replies that are not the same as it."""
        starts = {point: self._start(agent, point) for point in points}
        asked = [point for point in points for _ in range(self.samples)]
        reruns = concurrently(
            lambda point: _until_reply(*starts[point]), asked, self.concurrency, "replies"
        )
        if self.allowance.ran_out:
            raise UsageError(
                f"The agent's rules ask models too, so max_calls={self.allowance.most} was "
                "reached. Give a higher max_calls."
            )
        found: dict[Point, list[Decision]] = {point: [] for point in points}
        for (run, index), rerun in zip(asked, reruns, strict=True):
            reply = _ending(rerun)
            recorded = innermost(self.traces[run][index])[1]
            # A rule that halts in the model's place gives no reply to compare.
            if not isinstance(reply, Reply) or not is_true(self.same(recorded, reply)):
                found[run, index].append(reply)
        return found, sum(map(usage_of, reruns), Usage())

    def _start(self, agent: Agent[Any], point: Point) -> tuple[Agent[Any], Trace[Any]]:
        """The agent or sub-agent that gave a reply, and a trace that begins just before it."""
        run, index = point
        state = self.traces[run].states[index]
        path = innermost(self.traces[run][index])[0]
        replier = sealed(agent_within(agent, state, path), _no_tools, self.allowance)
        return replier, Trace(state=within(state, path))


def _can_ask(agents: Sequence[Agent[Any]], trace: Trace[Any], index: int) -> bool:
    """Whether each agent still has the sub-agent, if it was one, that gave this reply."""
    path = innermost(trace[index])[0]
    try:
        for agent in agents if path else ():
            agent_within(agent, trace.states[index], path)
    except UsageError:
        return False
    return True


def _no_tools(state: State, effect: Effect) -> Effect | Decision:
    return Halt("a rule wanted to run a tool") if isinstance(effect, Invoke) else effect


def _until_reply(agent: Agent[Any], trace: Trace[Any]) -> Trace[Any]:
    """Before its reply, an agent may be configured, list its tools or compact its history."""
    for _ in range(_MOST_STEPS):
        trace = advance(agent, trace)
        if trace.status != "thinking" or isinstance(trace[-1], Reply):
            return trace
    raise UsageError(f"The agent's rules made {_MOST_STEPS} decisions, and never asked the model.")


def _ending(rerun: Trace[Any]) -> Decision:
    """A lower `max_steps` halts a run as soon as it is configured, with no decision of its own."""
    if rerun.status == "halted" and not isinstance(rerun[-1], Reply | Halt):
        return Halt(rerun.state.reason or "")
    return rerun[-1]


def _calls(reply: Decision) -> tuple[Call, ...]:
    return tuple(map(canonical, reply.calls)) if isinstance(reply, Act) else ()


def _same_calls(before: Decision, after: Decision) -> bool:
    return _calls(before) == _calls(after)


def _commonest(replies: Sequence[Decision]) -> Decision:
    counts = Counter(map(_calls, replies))
    return max(replies, key=lambda reply: counts[_calls(reply)])


def _beyond_chance(departures: Sequence[object], usual: Sequence[object], samples: int) -> bool:
    return p_value_of_more(len(departures), samples, len(usual), samples) < _CHANCE
