"""Plain values to assert on."""

from collections.abc import Callable
from typing import Any

from fagent.core.decisions import Act, Observe
from fagent.core.state import State
from fagent.render.steps import in_call_order, rows_of
from fagent.trace import Trace


def calls(trace: Trace[Any], name: str | None = None) -> list[tuple[str, Any]]:
    """The model's calls, each a name and parsed arguments (or their text, if it does not parse).

    >>> from fagent import Ask, Call
    >>> calls(Trace([Ask("Rain?"), Act([Call("weather", {"city": "Oslo"})])]))
    [('weather', {'city': 'Oslo'})]
    """
    made = (call for decision in trace if isinstance(decision, Act) for call in decision.calls)
    return [(c.name, c.args_or(c.arguments)) for c in made if name in (None, c.name)]


def results(trace: Trace[Any], name: str | None = None) -> list[Observe]:
    """What the tools returned, in the order of their calls."""
    return [
        row.decision
        for row in in_call_order(rows_of(trace))
        if isinstance(row.decision, Observe) and not row.path
        if row.call is not None and name in (None, row.call.name)
    ]


def first_step(trace: Trace[Any], predicate: Callable[[State], object]) -> int | None:
    """The least `k` for which `predicate(trace.states[k])` holds, or None.

    `trace[k - 1]` is the decision that made it so, and `trace[:k]` the run up to there.
    """
    return next((k for k, state in enumerate(trace.states) if predicate(state)), None)
