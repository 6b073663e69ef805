"""Tools that run in the front end. A call to one is held, and the next request has its result."""

from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ag_ui import core as ui

from fagent.core.decisions import Hold
from fagent.core.effects import Invoke
from fagent.core.errors import ToolError
from fagent.core.messages import ToolSpec
from fagent.core.state import State, open_call
from fagent.loop.agent import Agent
from fagent.rules.base import On
from fagent.tools.kinds import Context, describe, invoke

T = TypeVar("T")
RUNS_IN_FRONT_END = "runs in the front end"  # the reason of such a hold


@dataclass(frozen=True)
class _FrontEndTool:
    spec: ToolSpec


def _refuse_to_run(tool: _FrontEndTool, context: Context[Any]) -> str:
    raise ToolError(f"{tool.spec.name} runs only in the front end.")


describe.register(_FrontEndTool, lambda tool: tool.spec)
invoke.register(_FrontEndTool, _refuse_to_run)


def with_front_end_tools(agent: Agent[T], request: ui.RunAgentInput) -> Agent[T]:
    """The agent with the tools that a request offers. A name that it has already is a `UsageError`.

    >>> offered = [ui.Tool(name="locate", description="Where the user is.")]
    >>> request = ui.RunAgentInput(thread_id="t", run_id="r", messages=[], tools=offered)
    >>> with_front_end_tools(Agent(print), request).config.tools[0].name
    'locate'
    """
    if not request.tools:
        return agent
    tools = [_FrontEndTool(_spec(tool)) for tool in request.tools]
    rule = On(Invoke, partial(_hold, frozenset(tool.spec.name for tool in tools)))
    return agent.replace(tools=[*agent.tools, *tools], rules=[*agent.rules, rule])


def _spec(tool: ui.Tool) -> ToolSpec:
    if not tool.parameters:
        return ToolSpec(tool.name, tool.description)
    return ToolSpec(tool.name, tool.description, tool.parameters)


def _hold(names: frozenset[str], state: State, effect: Invoke) -> Invoke | Hold:
    # A sub-agent or a teammate may have a tool of the same name, which is not the front end's.
    top = state if state.view_of is None else state.view_of.top
    call = effect.call
    open = open_call(top, call.id)
    if open is None or open.child is not None or top.setup.speaker.name != top.setup.agent.name:
        return effect
    return Hold(call.id, RUNS_IN_FRONT_END) if call.name in names else effect
