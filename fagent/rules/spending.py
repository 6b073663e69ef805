"""A limit on what a run spends."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from fagent.core.decisions import Compact, Decision, Finish, Halt, Observe
from fagent.core.effects import Invoke, Rule, Then, Think
from fagent.core.errors import UsageError
from fagent.core.messages import Message
from fagent.core.state import State, spent
from fagent.core.values import evolve
from fagent.rules.base import On


def budget(
    *,
    tokens: int | None = None,
    calls: int | None = None,
    tool_calls: int | None = None,
    dollars: float | None = None,
    wrap_up: bool = False,
) -> Rule:
    """Halt once the run, with its sub-agents, has spent this much. `calls` counts model calls.

    To lift it, run on with a larger budget. With `wrap_up`, the model first gets one turn without
    tools, and its answer carries the reason. What cannot be counted halts the run too.
    """
    limits = {"tokens": tokens, "calls": calls, "tool_calls": tool_calls, "dollars": dollars}
    if all(limit is None for limit in limits.values()):
        raise UsageError("budget needs one of tokens=, calls=, tool_calls= and dollars=.")
    return On((Think, Invoke), partial(_budget, limits, wrap_up))


def _budget(limits: dict[str, Any], wrap_up: bool, state: State, effect: Any) -> Any:
    leaf = effect
    while isinstance(leaf, Invoke) and leaf.inner is not None:
        leaf = leaf.inner
    reason = next(_overspent(limits, state, thinks=isinstance(leaf, Think)), None)
    if reason is None:
        return effect
    if wrap_up and isinstance(effect, Invoke):
        return Observe(effect.call.id, f"Not run to its end: {reason}.", error=True)
    # The last turn is for work in hand: a new question on a spent budget gets none.
    if not wrap_up or state["steps"] == 0:
        return Halt(reason)
    last = Message("user", "The budget is spent. Give your best answer now.", note=True)
    final = evolve(effect, tools=(), messages=(*effect.messages, last))
    return Then(final, partial(_wrapped_up, reason))


def _overspent(limits: dict[str, Any], state: State, thinks: bool) -> Iterator[str]:
    usage, (calls, tool_calls) = state["usage"], spent(state)
    if limits["tool_calls"] is not None and tool_calls > limits["tool_calls"]:
        yield f"the budget of {limits['tool_calls']} tool calls would be exceeded"
    if thinks:  # the calls of a reply that is paid for still run
        if calls and not usage and (limits["tokens"] or limits["dollars"]):
            yield "the model reports no usage, so only a budget of calls can be kept"
        if limits["dollars"] is not None and usage and usage.cost is None:
            yield "the model's price is unknown, so the budget in dollars cannot be kept"
        used = {"tokens": usage.tokens, "calls": calls, "dollars": usage.dollars or 0}
        for unit, amount in used.items():
            if limits[unit] is not None and amount >= limits[unit]:
                yield f"the budget of {limits[unit]} {unit} is spent"


def _wrapped_up(reason: str, reply: Decision) -> Decision:
    if isinstance(reply, Compact):  # the last turn is still to come
        return reply
    return evolve(reply, reason=reason) if isinstance(reply, Finish) else Halt(reason)
