"""The options that choose an agent, and the agent that they ask for."""

import os
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

import click

from fagent.core.decisions import Configure
from fagent.core.errors import FagentError, UsageError
from fagent.loop.agent import Agent

_BUILT_IN = "fagent"  # the name of the agent that the command line makes itself
_OPTIONS = (
    click.option("--agent", metavar="MODULE:NAME", help="Your own agent, not the built-in one."),
    click.option(
        "--model", metavar="PROVIDER:NAME", help="By default $FAGENT_MODEL, or else local."
    ),
    click.option("--system", help="The system prompt."),
    click.option("--max-steps", type=click.IntRange(1), help="Model calls for each question."),
    click.option(
        "--mcp", metavar="FILE", help="Add the tools of the servers in an mcpServers file."
    ),
)


@dataclass(frozen=True)
class AgentOptions:
    """The values of the options that choose an agent. None means that one was not given."""

    agent: str | None
    model: str | None
    system: str | None
    max_steps: int | None
    mcp: str | None

    def missing_for(self, stored: Configure) -> str | None:
        """The option that a stored run needs to go on, if it was not given.

        A journal holds no code. Another agent would lack the run's tools, and not keep its rules.
        """
        if self.agent:
            return None
        if stored.name != _BUILT_IN:
            return "--agent MODULE:NAME"
        if stored.sources and not self.mcp:
            return "--mcp FILE"
        return None

    def make_agent(self, stored: Configure | None = None) -> Agent[Any]:
        """The agent for a new run, or for a run that was last configured as `stored`."""
        if stored and (missing := self.missing_for(stored)):
            raise UsageError(f"This run was made with tools of your own. Give {missing} again.")
        options = {"model": self.model, "system": self.system, "max_steps": self.max_steps}
        given: dict[str, Any] = {
            name: value for name, value in options.items() if value is not None
        }
        agent = imported(self.agent).replace(**given) if self.agent else _built_in(stored, given)
        return _with_servers(agent, self.mcp) if self.mcp else agent


def _built_in(stored: Configure | None, given: dict[str, Any]) -> Agent[Any]:
    from fagent.tools import calculator, file_reader, get_current_time

    defaults: dict[str, Any] = {"model": os.environ.get("FAGENT_MODEL") or "local"}
    if stored:
        defaults = {"model": stored.model, "system": stored.system, "max_steps": stored.max_steps}
    tools = [calculator, get_current_time, file_reader(".")]
    return Agent(tools=tools, name=_BUILT_IN, **(defaults | given))


def _with_servers(agent: Agent[Any], path: str) -> Agent[Any]:
    """The agent with the MCP servers in a file. They close when the command ends."""
    from fagent.tools import mcp_servers

    context = click.get_current_context()
    servers = [context.with_resource(server) for server in mcp_servers(path)]
    return agent.replace(tools=[*agent.tools, *servers])


def agent_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that choose an agent. It gets them as its first argument."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        values = {field.name: arguments.pop(field.name) for field in fields(AgentOptions)}
        command(AgentOptions(**values), **arguments)

    for option in reversed(_OPTIONS):
        with_options = option(with_options)
    return with_options


def imported(place: str) -> Agent[Any]:
    """The agent at MODULE:NAME. The module may also be a path, as in `bots/shop.py:agent`."""
    path, _, name = place.rpartition(":")
    if not (path and name):
        raise UsageError(f"Name the agent as MODULE:NAME, such as bot:agent, not {place!r}.")
    folder, module = os.path.split(path.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    try:
        agent = pkgutil.resolve_name(f"{module}:{name}")
    except Exception as error:
        cause = str(error) if isinstance(error, FagentError) else f"{type(error).__name__}: {error}"
        raise UsageError(f"Cannot load {place}. {cause}") from error
    if not isinstance(agent, Agent):
        raise UsageError(f"{place} is a {type(agent).__name__}. Name an Agent.")
    return agent
