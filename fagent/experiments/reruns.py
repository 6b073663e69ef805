"""Running a recorded run again from a point inside it, to its last question."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fagent import (
    Agent,
    Approve,
    Ask,
    Call,
    Configure,
    Decision,
    Deny,
    Nudge,
    Resume,
    Steer,
    Trace,
    Usage,
    canonical,
    concurrently,
    held,
    innermost,
    run,
)
from fagent.experiments.calls import Allowance, usage_of
from fagent.experiments.recorded import is_miss
from fagent.experiments.scorers import Question, Scorer, answers, is_pass
from fagent.experiments.statistics import Interval, wilson


class Tally(NamedTuple):
    """How the reruns from one point ended."""

    passes: int = 0
    failures: int = 0
    misses: int = 0

    @property
    def counted(self) -> int:
        """The reruns that count towards the rate."""
        return self.passes + self.failures

    @property
    def tries(self) -> int:
        """All the reruns."""
        return self.counted + self.misses

    @property
    def rate(self) -> float | None:
        """The share that passed, or None if each rerun missed."""
        return self.passes / self.counted if self.counted else None

    @property
    def interval(self) -> Interval:
        """The rate's 95% interval."""
        return wilson(self.rate or 0, self.counted)

    def plus(self, other: "Tally") -> "Tally":
        """The two tallies together."""
        return Tally(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class _Ending(NamedTuple):
    trace: Trace[Any]
    error: Exception | None = None


@dataclass
class Reruns:
    """Reruns a trace, and keeps the count of all that it has seen."""

    agent: Agent[Any]  # sealed, so that no tool runs
    trace: Trace[Any]
    passes: Scorer
    allowance: Allowance
    concurrency: int
    on_rerun: Callable[[], None]

    tallies: dict[int, Tally] = field(default_factory=dict)  # by the number of decisions kept
    usage: Usage = field(default_factory=Usage)
    errors: list[Exception] = field(default_factory=list)
    miss_reasons: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._said, self._verdicts = _what_the_user_did(self.trace)

    def tally(self, kept: int) -> Tally:
        """All the reruns so far from `trace[:kept]`."""
        return self.tallies.get(kept, Tally())

    def sample(self, kept: int, count: int) -> Tally:
        """Rerun from `trace[:kept]` `count` more times. Gives the tally of the new reruns alone."""
        endings = concurrently(self._rerun, [kept] * count, self.concurrency)
        for trace, _ in endings:
            self.usage += usage_of(trace[kept:])
            self.on_rerun()
        if self.allowance.ran_out:  # those that were cut short say nothing, nor then do the rest
            return Tally()

        errors = [error for _, error in endings if error is not None]
        if errors and len(errors) == count and not self.tallies:
            raise errors[0]  # as for a wrong key: nothing can be learnt
        self.errors += errors
        misses = [trace.state.reason or "" for trace, _ in endings if is_miss(trace.state)]
        self.miss_reasons += misses
        answered = [trace for trace, error in endings if trace.status == "done" and error is None]
        questions = [Question("passes", self.passes, (trace,)) for trace in answered]
        passes = sum(map(is_pass, answers(questions, self.concurrency)))
        tally = Tally(passes, count - passes - len(misses), len(misses))
        self.tallies[kept] = self.tally(kept).plus(tally)
        return tally

    def _rerun(self, kept: int) -> _Ending:
        trace = self.trace[:kept]
        verdicts = [(call, verdict) for index, call, verdict in self._verdicts if index >= kept]
        later = [decision for index, decision in self._said if index >= kept]
        try:
            if trace.status not in ("done", "halted"):
                trace = run(self.agent, after=trace)
            while not is_miss(trace.state):
                if trace.status == "waiting":
                    prompt = _verdict_for(trace, verdicts)
                else:
                    prompt = later.pop(0) if later else None
                if prompt is None:
                    break
                if trace.status == "waiting" or isinstance(prompt, Ask | Steer | Nudge):
                    trace = run(self.agent, prompt, after=trace)
                else:
                    trace = trace.then(prompt)
        except AssertionError:  # a test's recording lacks this request
            raise
        except Exception as error:
            so_far = getattr(error, "trace", None)
            return _Ending(so_far if isinstance(so_far, Trace) else trace, error)
        return _Ending(trace.typed(self.agent.output))


def _what_the_user_did(
    trace: Trace[Any],
) -> tuple[list[tuple[int, Decision]], list[tuple[int, Call, Approve | Deny]]]:
    """Each decision that came from outside the agent, and each verdict with the call it was on."""
    said: list[tuple[int, Decision]] = []
    verdicts: list[tuple[int, Call, Approve | Deny]] = []
    for index, (state, decision) in enumerate(zip(trace.states, trace, strict=False)):
        path, inner = innermost(decision)
        if isinstance(inner, Approve | Deny):
            hold_id = "/".join((*path, inner.call_id))
            calls = [call for call, _ in held(state) if call.id == hold_id]
            verdicts += [(index, canonical(call), inner) for call in calls]
        elif isinstance(decision, Ask | Steer | Nudge):
            said.append((index, decision))
        elif state.status in ("idle", "done") and not isinstance(decision, Configure | Resume):
            said.append((index, decision))  # such as a `SetData` between two questions
    return said, verdicts


def _verdict_for(trace: Trace[Any], verdicts: list[tuple[Call, Approve | Deny]]) -> Decision | None:
    """The verdict that a person gave on the very same call, if any. Each is used once."""
    for call, _ in held(trace.state):
        for place, (judged, verdict) in enumerate(verdicts):
            if judged == canonical(call):
                del verdicts[place]
                return replace(verdict, call_id=call.id)
    return None
