"""Finding the agent behind a part of a run."""

from collections.abc import Sequence
from typing import Any

from fagent.core.decisions import Configure
from fagent.core.errors import UsageError
from fagent.core.state import State, open_call, within
from fagent.core.text import clip
from fagent.loop.agent import Agent
from fagent.tools.kinds import SubAgent


def agent_within(agent: Agent[Any], state: State, path: Sequence[str]) -> Agent[Any]:
    """The sub-agent that a path of call ids leads to, as `within` gives its state.

    >>> from fagent import Act, Ask, Call, fold, start
    >>> agent = Agent(print, [SubAgent(Agent(print, name="clerk"), "helper")])
    >>> state = fold(start(agent), [Ask("Hi"), Act([Call("helper", id="c1")])])
    >>> agent_within(agent, state, ["c1"]).name
    'clerk'
    """
    for call_id in path:
        open = open_call(state, call_id)
        name = call_id if open is None else open.call.name
        entry = agent.speaker(state).table.tools.get(name)
        if entry is None or not isinstance(entry.kind, SubAgent):
            raise UsageError(f"The run has a sub-agent {clip(name)!r}, and this agent has none.")
        given = entry.kind.agent
        agent = given if isinstance(given, Agent) else given()
        state = within(state, [call_id])
    return agent


def sub_agent_configs(agent: Agent[Any]) -> tuple[Configure, ...]:
    """The configuration of each sub-agent, at any depth, but for those that functions make.

    >>> [config.name for config in sub_agent_configs(Agent(print, [SubAgent(Agent(print), "a")]))]
    ['agent']
    """
    configs: list[Configure] = []
    for member in (agent, *agent.team.values()):
        for name in member.config.sub_agents:
            inner = member.table.tools[name].kind.agent
            if isinstance(inner, Agent):
                configs += [each.config for each in inner.members()]
    return tuple(configs)
