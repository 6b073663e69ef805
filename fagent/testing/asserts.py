"""Plain values to assert on."""

from collections.abc import Callable
from typing import Any

from fagent.core.decisions import Act, Observe
from fagent.core.state import State, open_call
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
    found = []
    for state, decision in zip(trace.states, trace, strict=False):
        slot = open_call(state, decision.call_id) if isinstance(decision, Observe) else None
        if slot is not None and name in (None, slot.call.name):
            found.append((state["turn"], state["open_calls"].index(slot), decision))
    return [decision for *_, decision in sorted(found, key=lambda item: item[:2])]


def first_step(trace: Trace[Any], predicate: Callable[[State], object]) -> int | None:
    """The least `k` for which `predicate(trace.states[k])` holds, or None.

    `trace[k - 1]` is the decision that made it so, and `trace[:k]` the run up to there.
    """
    return next((k for k, state in enumerate(trace.states) if predicate(state)), None)
