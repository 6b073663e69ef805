"""A limit on what a run spends."""

from dataclasses import dataclass
from functools import partial

from fagent.core.decisions import Compact, Decision, Finish, Halt, Observe
from fagent.core.effects import Effect, Invoke, Then, Think
from fagent.core.errors import UsageError
from fagent.core.messages import Message
from fagent.core.rules import Rule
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

    To lift it, run on with a larger budget. With `wrap_up`, the model first gets one reply without
    tools, and its answer carries the reason. What cannot be counted halts the run too.

    A reply's cost is known only when it has come. So `tokens` and `dollars` can be passed by the
    replies that are in flight: one, or one for each sub-agent that is working.

    >>> from fagent import Act, Agent, Call, run
    >>> agent = Agent(lambda think: Act([Call("again")]), rules=[budget(calls=3)])
    >>> run(agent, "Go on for ever.").state.reason
    'the budget of 3 calls is spent'
    """
    if tokens is None and calls is None and tool_calls is None and dollars is None:
        raise UsageError("budget needs one of tokens=, calls=, tool_calls= and dollars=.")
    limits = _Limits(tokens, calls, tool_calls, dollars)
    return On((Think, Invoke), partial(_budget, limits, wrap_up))


@dataclass(frozen=True)
class _Limits:
    tokens: int | None
    calls: int | None
    tool_calls: int | None
    dollars: float | None


def _budget(
    limits: _Limits, wrap_up: bool, state: State, effect: Think | Invoke
) -> Effect | Decision:
    reason = _why_no_more_tool_calls(limits, state)
    # The calls of a reply that has been paid for still run.
    if reason is None and _asks_a_model(effect):
        reason = _why_no_more_model_calls(limits, state)
    if reason is None:
        return effect
    if not wrap_up:
        return Halt(reason)
    if isinstance(effect, Invoke):
        return Observe(effect.call.id, f"Not run to its end: {reason}.", error=True)
    if state.steps == 0:  # the last reply is for work in hand, so a new question gets none
        return Halt(reason)
    last = Message("user", "The budget is spent. Give your best answer now.", note=True)
    final = evolve(effect, tools=(), messages=(*effect.messages, last))
    return Then(final, partial(_wrapped_up, reason))


def _asks_a_model(effect: Effect | None) -> bool:
    while isinstance(effect, Invoke):
        effect = effect.inner
    return isinstance(effect, Think)


def _why_no_more_tool_calls(limits: _Limits, state: State) -> str | None:
    if limits.tool_calls is not None and spent(state)[1] > limits.tool_calls:
        return f"the budget of {limits.tool_calls} tool calls would be exceeded"
    return None


def _why_no_more_model_calls(limits: _Limits, state: State) -> str | None:
    usage = state.usage
    replies = spent(state)[0]
    if replies and not usage and (limits.tokens or limits.dollars):
        return "the model reports no usage, so only a budget of calls can be kept"
    if limits.dollars is not None and usage and usage.cost is None:
        return "the model's price is unknown, so the budget in dollars cannot be kept"
    if limits.tokens is not None and usage.tokens >= limits.tokens:
        return f"the budget of {limits.tokens} tokens is spent"
    # Each sub-agent that is thinking has a call in flight, but for the one that is being judged.
    in_flight = max(state.thinking_children - 1, 0)
    if limits.calls is not None and replies + in_flight >= limits.calls:
        return f"the budget of {limits.calls} calls is spent"
    if limits.dollars is not None and (usage.dollars or 0) >= limits.dollars:
        return f"the budget of {limits.dollars} dollars is spent"
    return None


def _wrapped_up(reason: str, reply: Decision) -> Decision:
    if isinstance(reply, Compact):  # the last reply is still to come
        return reply
    return evolve(reply, reason=reason) if isinstance(reply, Finish) else Halt(reason)
