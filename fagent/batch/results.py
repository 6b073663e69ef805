"""`Batch`: the traces of many runs, and the errors of those that raised."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple

from fagent.core.decisions import Halt
from fagent.core.state import RUNNING
from fagent.trace import T, Trace


class Batch(list[Trace[T]], Generic[T]):
    """Traces in the order of their prompts. A run that raised is halted, with its error here."""

    errors: Mapping[int, Exception]

    def __repr__(self) -> str:
        counts = Counter(
            "failed" if position in self.errors else trace.status
            for position, trace in enumerate(self)
        )
        summary = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        return f"<Batch of {len(self):,}: {summary}>"


class Outcome(NamedTuple):
    """How one run ended."""

    trace: Trace[Any]
    error: Exception | None = None


NOT_STARTED = Outcome(Trace())


def failed(trace: Trace[Any], error: Exception) -> Outcome:
    """The outcome of a run that raised. Only this trace is halted, so a stored run can resume.

    >>> from fagent import Ask
    >>> failed(Trace([Ask("Hi")]), OSError("no network")).trace.state.reason
    'OSError: no network'
    """
    if trace.status in RUNNING:
        trace = trace.then(Halt(f"{type(error).__name__}: {error}"))
    return Outcome(trace, error)


def batch_of(outcomes: Sequence[Outcome]) -> Batch[Any]:
    """The outcomes as one value.

    >>> batch_of([NOT_STARTED, failed(Trace(), OSError())])
    <Batch of 2: 1 idle, 1 failed>
    """
    batch = Batch[Any](outcome.trace for outcome in outcomes)
    batch.errors = {
        position: error for position, (_, error) in enumerate(outcomes) if error is not None
    }
    return batch
