"""Plain values to assert on."""

from collections.abc import Callable, Iterable
from typing import Any

from fagent.core.calls import ran
from fagent.core.decisions import Act, Observe, address
from fagent.core.messages import Call
from fagent.core.state import State
from fagent.render.steps import in_call_order, rows_of
from fagent.tools.table import names_of
from fagent.trace import Trace


def calls(trace: Trace[Any], name: str | None = None) -> list[tuple[str, Any]]:
    """The model's calls, each a name and parsed arguments (or their text, if it does not parse).

    >>> from fagent import Ask
    >>> calls(Trace([Ask("Rain?"), Act([Call("weather", {"city": "Oslo"})])]))
    [('weather', {'city': 'Oslo'})]
    """
    made = (call for decision in trace if isinstance(decision, Act) for call in decision.calls)
    return _as_pairs(made, name)


def writes(
    trace: Trace[Any], name: str | None = None, *, read_only: Iterable[object] = ()
) -> list[tuple[str, Any]]:
    """The calls that changed the world, in order, each a name and the arguments that it ran with.

    Those of sub-agents are included. Calls that failed, were refused or are read-only are not.
    `read_only` names more tools that change nothing, as an imported log has no marks.

    >>> from fagent import Ask
    >>> act = Act([Call("find", id="c1"), Call("refund", {"order": 7}, id="c2")])
    >>> trace = Trace([Ask("Refund it."), act, Observe("c1", "Order 7"), Observe("c2", "Done.")])
    >>> writes(trace, read_only=["find"])
    [('refund', {'order': 7})]
    """
    more_marks = names_of([read_only] if isinstance(read_only, str) else read_only)
    addresses = set()
    for row in rows_of(trace):
        if isinstance(row.decision, Observe) and row.call is not None:
            tool = (row.decision.request or row.call).name
            if tool not in more_marks and not row.before.setup.is_read_only(tool):
                addresses.add(address(row.path, row.call.id))
    done = (call for call, failed in ran(trace.state) if call.id in addresses and not failed)
    return _as_pairs(done, name)


def _as_pairs(made: Iterable[Call], name: str | None) -> list[tuple[str, Any]]:
    return [(call.name, call.args_or(call.arguments)) for call in made if name in (None, call.name)]


def results(trace: Trace[Any], name: str | None = None) -> list[Observe]:
    """What the tools returned, in the order of their calls.

    >>> from fagent import Ask
    >>> results(Trace([Ask("Rain?"), Act([Call("weather", id="c1")]), Observe("c1", "Dry.")]))
    [Observe(call_id='c1', content='Dry.')]
    """
    return [
        row.decision
        for row in in_call_order(rows_of(trace))
        if isinstance(row.decision, Observe) and not row.path
        if row.call is not None and name in (None, row.call.name)
    ]


def first_step(trace: Trace[Any], predicate: Callable[[State], object]) -> int | None:
    """The least `k` for which `predicate(trace.states[k])` holds, or None.

    `trace[k - 1]` is the decision that made it so, and `trace[:k]` the run up to there.

    >>> from fagent import Ask, Finish
    >>> first_step(Trace([Ask("2 + 2?"), Finish("4")]), lambda state: state.answer)
    2
    """
    return next((k for k, state in enumerate(trace.states) if predicate(state)), None)
