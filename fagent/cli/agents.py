"""The agent that the options ask for."""

import os
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

import click

import fagent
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
class Choice:
    agent: str | None
    model: str | None
    system: str | None
    max_steps: int | None
    mcp: str | None

    def fits(self, stored: Configure | None) -> bool:
        """Whether we have the code of a stored run. Another agent would not keep its rules."""
        return bool(
            stored is None
            or self.agent
            or (stored.name == _BUILT_IN and (self.mcp or not stored.sources))
        )

    def made(self, stored: Configure | None = None) -> Agent[Any]:
        if stored and not self.fits(stored):
            needs = "--mcp FILE" if stored.name == _BUILT_IN else "--agent MODULE:NAME"
            raise UsageError(f"This run was made with tools of your own. Give {needs} again.")
        changes: dict[str, Any] = {
            n: v for n in ("model", "system", "max_steps") if (v := getattr(self, n)) is not None
        }
        if self.agent:
            agent = imported(self.agent).replace(**changes)
        else:
            before: dict[str, Any] = {"model": os.environ.get("FAGENT_MODEL") or "local"}
            if stored:
                before = {n: getattr(stored, n) for n in ("model", "system", "max_steps")}
            own = fagent.tools
            tools = [own.calculator, own.get_current_time, own.file_reader(".")]
            agent = Agent(tools=tools, name=_BUILT_IN, **before | changes)
        if not self.mcp:
            return agent
        from fagent.tools import mcp_servers

        servers = map(click.get_current_context().with_resource, mcp_servers(self.mcp))
        return agent.replace(tools=[*agent.tools, *servers])


def agent_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose an agent, and hand them over as one `Choice`."""

    @wraps(command)
    def chosen(**options: Any) -> None:
        command(Choice(*(options.pop(field.name) for field in fields(Choice))), **options)

    for option in reversed(_OPTIONS):
        chosen = option(chosen)
    return chosen


def imported(place: str) -> Agent[Any]:
    module, _, name = place.rpartition(":")
    if not (module and name):
        raise UsageError(f"Name the agent as MODULE:NAME, such as bot:agent, not {place!r}.")
    folder, module = os.path.split(module.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    try:
        agent = pkgutil.resolve_name(f"{module}:{name}")
    except Exception as error:
        cause = str(error) if isinstance(error, FagentError) else f"{type(error).__name__}: {error}"
        raise UsageError(f"Cannot load {place}. {cause}") from error
    if not isinstance(agent, Agent):
        raise UsageError(f"{place} is a {type(agent).__name__}. Name an Agent.")
    return agent


def configuration(journal: "fagent.Journal | None", id: str | None) -> Configure | None:
    """How a stored run was last configured, if there is one."""
    if journal is None or id is None or id not in journal:
        return None
    config: Configure = journal.load(id, strict=False).state["setup"].agent
    return config
