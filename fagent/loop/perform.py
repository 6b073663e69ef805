"""`perform`: from one effect to one decision. The loop takes the very same path."""

from typing import Any

from fagent.core.decisions import Compact, Decision, Halt, Reply, addressed, innermost
from fagent.core.effects import Effect, Think, request
from fagent.core.errors import ContextFull
from fagent.core.state import State
from fagent.core.values import evolve
from fagent.loop.agent import Agent
from fagent.loop.conclude import conclude
from fagent.loop.interceptors import Emit
from fagent.loop.jobs import Job, Scope
from fagent.loop.plan import plan
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.loop.world import execute, users_effects

_ALONE = Scope()  # `perform` is given no run to belong to
MOST_REFUSALS = 10  # requests in a row that may be refused as too long, before that is an error


@users_effects.attach
def perform(effect: Effect, state: State, agent: Agent[Any]) -> Decision:
    """Let the agent's rules judge an effect, and do it. Add effects with `@perform.register`.

    >>> from fagent import Finish, begin, effects
    >>> agent = Agent(lambda think: Finish("Hello."))
    >>> state = begin(agent, "Hi").state
    >>> perform(effects(state)[0], state, agent)
    Finish(text='Hello.')
    """
    return block(_perform(effect, state, agent, BLOCKING))


async def aperform(effect: Effect, state: State, agent: Agent[Any]) -> Decision:
    """As `perform`, without blocking the event loop.

    >>> import asyncio
    >>> from fagent import Finish, begin, effects
    >>> agent = Agent(lambda think: Finish("Hello."))
    >>> state = begin(agent, "Hi").state
    >>> asyncio.run(aperform(effects(state)[0], state, agent))
    Finish(text='Hello.')
    """
    return await _perform(effect, state, agent, ASYNC)


async def _perform(effect: Effect, state: State, agent: Agent[Any], waiter: Waiter) -> Decision:
    job = plan(effect, state, agent, _ALONE)
    return await carry_out(job, waiter) if isinstance(job, Job) else job


async def carry_out(
    job: Job, waiter: Waiter, emit: Emit | None = None, refusals: int = 0
) -> Decision:
    """Take a job to the world, and give the decision that comes of it."""
    try:
        result = await execute(job, waiter, emit)
    except ContextFull as error:
        for count in range(refusals + 1, MOST_REFUSALS + 1):
            rescue = plan_for_full_context(job, count)
            if rescue is None:
                raise
            if not isinstance(rescue, Job):
                return _with_usage_of(error, rescue)
            if rescue.effect != job.effect:  # the same request would only be refused again
                return _with_usage_of(error, await carry_out(rescue, waiter, refusals=count))
        raise
    return conclude(job, result)


def _with_usage_of(error: ContextFull, decision: Decision) -> Decision:
    """A reply that ran into the end of the context was paid for, so budgets must count it."""
    path, inner = innermost(decision)
    if not (error.usage and isinstance(inner, Compact | Halt | Reply)):
        return decision
    return addressed(path, evolve(inner, usage=inner.usage + error.usage))


def plan_for_full_context(job: Job, refusals: int = 1) -> Job | Decision | None:
    """What the rules do about a request that was too long. None if they would just ask again."""
    if type(job.effect) is not Think or job.state.status != "thinking":
        return None
    think = evolve(request(job.state), context_full=True, refusals=refusals)
    rescue = plan(think, job.state, job.agent, job.scope)
    if isinstance(rescue, Job) and not rescue.consults:
        return None
    return rescue
