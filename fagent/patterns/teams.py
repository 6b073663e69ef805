"""Agents that work together in one run."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fagent import Agent, Handoff, Result, UsageError
from fagent.tools import SubAgent, Tool, tool


def as_tool(
    agent: Agent[Any] | Callable[[], Agent[Any]],
    name: str | None = None,
    description: str = "Hand a task to another agent, and get its answer.",
    max_depth: int = 5,
) -> SubAgent:
    """An agent as a tool. For one that calls itself, give a name and a function to get it.

    >>> from fagent import Act, Call, Finish, run
    >>> from fagent.models import scripted
    >>> expert = Agent(scripted([Finish("Oslo.")]), name="expert")
    >>> model = scripted([Act([Call("expert", {"task": "The capital?"}, "c1")]), Finish("Ok.")])
    >>> run(Agent(model, [as_tool(expert)]), "Ask the expert.").child("c1").answer
    'Oslo.'
    """
    if name is None and not isinstance(agent, Agent):
        raise UsageError("as_tool needs name= when it is given a function.")
    return SubAgent(agent, name or getattr(agent, "name", ""), description, max_depth)


def handoff(to: Agent[Any] | str, description: str | None = None) -> Tool[Any]:
    """A tool that hands the conversation over. An agent already on the team can go by name.

    >>> from fagent import Act, Call, Finish, run
    >>> billing = Agent(lambda think: Finish("Billing here."), name="billing")
    >>> desk = Agent(lambda think: Act([Call("transfer_to_billing")]), [handoff(billing)])
    >>> run(desk, "My invoice is wrong.").answer
    'Billing here.'
    """
    name = to if isinstance(to, str) else to.name
    team = [] if isinstance(to, str) else [to]
    description = description or f"Hand the conversation over to {name}."
    return tool(
        partial(_hand_over, name),
        name=f"transfer_to_{name}",
        description=description,
        read_only=True,
        alone=True,  # so that of two handoffs in one reply, the first takes effect
        team=team,
    )


def _hand_over(name: str) -> Result:
    return Result(f"{name} has taken over.", decisions=[Handoff(name)])
