"""`Agent`: the code behind the names in a state's configuration."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Generic, Self

from fagent.core.decisions import Configure
from fagent.core.effects import Rule, is_last
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.core.values import evolve, frozen
from fagent.models.base import Model, name_of, optional
from fagent.models.connect import connect
from fagent.models.settings import merged_settings
from fagent.tools.kinds import SubAgent
from fagent.tools.table import Table, table_of
from fagent.trace import T


@dataclass(frozen=True, repr=False)
class Agent(Generic[T]):
    """A model, its tools and its rules. Immutable: `replace` gives a changed copy.

    `max_steps` counts model calls for each question, and `max_retries` unusable replies in a row.
    `deps` reaches tools through their `Context`, and is never stored.
    """

    model: Model | str
    tools: Sequence[Any] = ()
    system: str = ""
    max_steps: int | None = 20
    rules: Sequence[Rule] = ()
    output: type[T] | None = None
    deps: Any = field(default=None, repr=False)
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    name: str = "agent"
    parallel: bool = True  # whether the calls of one reply run at once
    max_retries: int | None = 5

    config: Configure = field(init=False, repr=False, compare=False)
    connected: Model = field(init=False, repr=False, compare=False)
    table: Table = field(init=False, repr=False, compare=False)
    team: Mapping[str, "Agent[Any]"] = field(
        init=False, repr=False, compare=False
    )  # whom it can hand off to, at any remove

    def __post_init__(self) -> None:
        if callable(self.tools) or callable(self.rules) or isinstance(self.tools, str):
            raise UsageError("tools and rules are lists: write tools=[f] and rules=[r].")
        if not (callable(self.model) or isinstance(self.model, str)):
            raise UsageError(f"A model is 'provider:name' or a callable, not {self.model!r}.")
        if self.max_steps is not None and self.max_steps < 1:
            raise UsageError("max_steps must be at least 1, or None for no limit.")
        own = self.__dict__
        own.update(tools=tuple(self.tools), rules=tuple(sorted(self.rules, key=is_last)))
        if self.output is str:
            own["output"] = None
        if "connected" not in own:
            own["connected"] = connect(self.model) if isinstance(self.model, str) else self.model
        if "table" not in own:
            own["table"] = table_of(self.tools)
        own["team"] = _team(self)
        own["config"] = _config(self)
        own["settings"] = frozen(self.settings, "settings")
        _check_rules(self)

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed. It shares the model's client and tools' schemas."""
        if unknown := changes.keys() - _ARGUMENTS:
            raise UsageError(f"Agent has no {sorted(unknown)}. It takes: {', '.join(_ARGUMENTS)}.")
        agent = evolve(self, **changes)
        for argument, derived in (("model", "connected"), ("tools", "table")):
            if argument in changes:
                del agent.__dict__[derived]
        agent.__post_init__()
        return agent

    def speaker(self, state: State) -> "Agent[Any]":
        """This agent, or the teammate that has taken over."""
        return self.team.get(state["setup"].speaker.name, self)

    def members(self) -> Iterator["Agent[Any]"]:
        """This agent, its team, and their sub-agents, but for those that are given as functions."""
        for member in (self, *self.team.values()):
            yield member
            for entry in member.table.tools.values():
                if isinstance(entry.kind, SubAgent) and isinstance(entry.kind.agent, Agent):
                    yield from entry.kind.agent.members()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, ({name: getattr(self, name) for name in _ARGUMENTS},)

    def __repr__(self) -> str:
        tools = ", ".join([*self.table.tools, *self.table.sources])
        return f"<Agent {self.name!r} on {self.config.model!r}, with tools [{tools}]>"


_ARGUMENTS = tuple(f.name for f in fields(Agent) if f.init)


def _rebuilt(arguments: dict[str, Any]) -> Agent[Any]:
    return Agent(**arguments)


def _team(agent: Agent[Any]) -> dict[str, Agent[Any]]:
    team: dict[str, Agent[Any]] = {}
    for direct in agent.table.team:
        if direct.name == agent.name:
            raise UsageError(f"An agent and its teammate are both named {agent.name!r}: set name=.")
        for mate in (direct, *direct.team.values()):
            if mate.name != agent.name and team.setdefault(mate.name, mate) != mate:
                raise UsageError(f"Two agents of one team are named {mate.name!r}: set name=.")
    return team


def _config(agent: Agent[Any]) -> Configure:
    schema = None
    if agent.output is not None:
        from fagent.tools.schemas import output_of

        schema = output_of(agent.output).schema
    # Whoever speaks, the answer's type and the limit on steps are those that the caller gave.
    shared = {"output": schema, "max_steps": agent.max_steps}
    return Configure(
        model=name_of(agent.connected),
        system=agent.system,
        tools=agent.table.specs,
        max_steps=agent.max_steps,
        max_retries=agent.max_retries,
        settings=merged_settings(optional(agent.connected, "settings") or {}, agent.settings),
        output=schema,
        sources=tuple(agent.table.sources),
        hidden=agent.table.hidden,
        name=agent.name,
        team=tuple(evolve(mate.config, team=(), **shared) for mate in agent.team.values()),
    )


def _tool_names(agent: Agent[Any]) -> Iterator[str | None]:
    """Every tool that the agent's rules can meet; None stands for some that are not known yet."""
    for member in agent.members():
        yield from (None for _ in member.table.sources)
        for name, entry in member.table.tools.items():
            yield name
            if isinstance(entry.kind, SubAgent) and not isinstance(entry.kind.agent, Agent):
                yield None


def _check_rules(agent: Agent[Any]) -> None:
    """A misspelt name in an approval rule would let the real tool run unasked."""
    if named := {name for rule in agent.rules for name in optional(rule, "tools") or ()}:
        known = set(_tool_names(agent))
        if None not in known and named - known:
            raise UsageError(
                f"A rule names the tools {sorted(named - known)}, which the agent does not have. "
                f"It has: {sorted(map(str, known))}."
            )
