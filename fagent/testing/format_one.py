"""Replaying a trace of format 1, whose run did not keep laws 11 to 13.

Such a run did a few things that today's loop would not, whatever its rules. That is no change in
the agent, so it must not be a `Divergence`.
"""

from typing import Any

from fagent.core.decisions import (
    Approve,
    Compact,
    Decision,
    Handoff,
    Hold,
    Observe,
    addressed,
    innermost,
)
from fagent.core.effects import Effect
from fagent.core.state import State, open_call, within
from fagent.core.step import fold
from fagent.core.values import evolve
from fagent.loop.agent import Agent
from fagent.loop.jobs import Job, Scope
from fagent.loop.plan import plan


def job_as_it_ran(effect: Effect, state: State, agent: Agent[Any], scope: Scope) -> Job | None:
    """The job for an effect that went to the world then, and that today would be held or halted."""
    state = evolve(state, thinking_children=0)  # a budget did not count the calls in flight
    while not isinstance(planned := plan(effect, state, agent, scope), Job):
        path, hold = innermost(planned)
        if not isinstance(hold, Hold):
            return None
        # One approval lifted the hold of every rule, and the retry of a call in doubt was not held.
        open = open_call(within(state, path), hold.call_id)
        if open is None or not (open.approvals or hold.interrupted):
            return None
        state = fold(state, [planned, addressed(path, Approve(hold.call_id))])
    return planned


def stands_as_recorded(recorded: Decision, today: Job | Decision) -> bool:
    """Whether a recorded decision differs from today's only because the loop has changed."""
    if isinstance(today, Job):  # a call that could not run was held all the same
        return isinstance(recorded, Hold) and today.problem is not None
    decided = innermost(today)[1]
    if isinstance(recorded, Compact):  # a long history was summarised in one request
        return isinstance(decided, Compact) and decided.upto < recorded.upto
    if isinstance(recorded, Observe) and isinstance(decided, Observe):
        # Each of two handoffs in one reply reported success.
        return decided.error and Handoff in map(type, recorded.decisions)
    return False
