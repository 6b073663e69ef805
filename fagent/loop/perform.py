"""`perform`: one effect, one decision."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast, overload

from fagent.core.decisions import Decision
from fagent.core.effects import Effect
from fagent.core.registry import registrar
from fagent.core.state import State
from fagent.loop.agent import Agent
from fagent.loop.plan import Job, Scope, conclude, plan
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.loop.world import define_effect, execute

F = TypeVar("F", bound=Callable[..., Any])
_ALONE = Scope()


async def _performed(effect: Effect, state: State, agent: Agent[Any], waiter: Waiter) -> Decision:
    job = plan(effect, state, agent, _ALONE)
    return conclude(job, await execute(job, waiter)) if type(job) is Job else job


def _perform(effect: Effect, state: State, agent: Agent[Any]) -> Decision:
    """Apply the agent's rules to an effect, and do it. Add effects with `@perform.register`."""
    return block(_performed(effect, state, agent, BLOCKING))


async def aperform(effect: Effect, state: State, agent: Agent[Any]) -> Decision:
    """As `perform`, without blocking the event loop."""
    return await _performed(effect, state, agent, ASYNC)


class Perform(Protocol):
    def __call__(self, effect: Effect, state: State, agent: Agent[Any]) -> Decision: ...
    @overload
    def register(self, kind: type, /) -> Callable[[F], F]: ...
    @overload
    def register(self, kind: type, function: F, /) -> F: ...
    @overload
    def register(self, function: F, /) -> F: ...


_perform.__dict__.update(register=registrar(define_effect, position=0))
_perform.__name__ = "perform"
perform = cast(Perform, _perform)
