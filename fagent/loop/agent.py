"""`Agent`: the code behind the names in a state's configuration."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack, overload

from fagent.core.decisions import Configure
from fagent.core.errors import UsageError
from fagent.core.rules import Rule, in_order
from fagent.core.state import State
from fagent.core.values import evolve, frozen
from fagent.models.base import Model, name_of, optional
from fagent.models.connect import connect
from fagent.models.settings import merged_settings
from fagent.tools.kinds import SubAgent
from fagent.tools.table import Table, table_of
from fagent.trace import T

if TYPE_CHECKING:
    from typing_extensions import TypeForm

Answer = TypeVar("Answer")


class _Keywords(TypedDict, total=False):
    """The arguments that `Agent` takes only by keyword."""

    settings: Mapping[str, Any]
    name: str
    parallel: bool | None
    max_retries: int | None


class _Changes(_Keywords, total=False):
    """The arguments of `Agent`, but for `output`."""

    model: Model | str
    tools: Sequence[object]
    system: str
    max_steps: int | None
    rules: Sequence[Rule]
    deps: object


@dataclass(frozen=True, repr=False)
class Agent(Generic[T]):
    """A model, its tools and its rules. It never changes: `replace` gives a changed copy.

    `max_steps` counts model calls for each question, and `max_retries` unusable replies in a row.
    `deps` reaches tools through their `Context`, and is never stored. By default a reply's writes
    run one at a time; `parallel=True` runs all its calls at once, and `False` all in turn.

    >>> Agent("openai:gpt-5", system="Be brief.").replace(name="clerk")
    <Agent 'clerk' on 'openai:gpt-5', with tools []>
    """

    model: Model | str
    tools: Sequence[object] = ()
    system: str = ""
    max_steps: int | None = 20
    rules: Sequence[Rule] = ()
    output: "TypeForm[T] | None" = None
    deps: Any = field(default=None, repr=False)
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    name: str = "agent"
    parallel: bool | None = None
    max_retries: int | None = 5

    # These are worked out from the arguments.
    config: Configure = field(init=False, compare=False)
    connected: Model = field(init=False, compare=False)  # the model, if `model` is only its name
    table: Table = field(init=False, compare=False)
    team: Mapping[str, "Agent[Any]"] = field(init=False, compare=False)  # whom it can hand off to
    # The names in its rules that must be tools of a source, which has not been listed yet.
    unchecked_names: frozenset[str] = field(init=False, compare=False)

    if TYPE_CHECKING:  # mypy reads `output=A | B` as a type only where the hint is a bare TypeForm

        @overload
        def __init__(
            self: "Agent[str]",
            model: Model | str,
            tools: Sequence[object] = (),
            system: str = "",
            max_steps: int | None = 20,
            rules: Sequence[Rule] = (),
            output: None = None,
            deps: object = None,
            **keywords: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self,
            model: Model | str,
            tools: Sequence[object] = (),
            system: str = "",
            max_steps: int | None = 20,
            rules: Sequence[Rule] = (),
            output: TypeForm[T] = ...,
            deps: object = None,
            **keywords: Unpack[_Keywords],
        ) -> None: ...
        def __init__(self, *arguments: Any, **keywords: Any) -> None: ...

    def __post_init__(self) -> None:
        if callable(self.tools) or callable(self.rules) or isinstance(self.tools, str):
            raise UsageError("tools and rules are lists: write tools=[f] and rules=[r].")
        if not (callable(self.model) or isinstance(self.model, str)):
            raise UsageError(f"A model is 'provider:name' or a callable, not {self.model!r}.")
        if self.max_steps is not None and self.max_steps < 1:
            raise UsageError("max_steps must be at least 1, or None for no limit.")
        own = self.__dict__  # the way to set the fields of a frozen dataclass
        own["tools"] = tuple(self.tools)
        own["rules"] = in_order(self.rules)
        if self.output is str:
            own["output"] = None
        if "connected" not in own:
            own["connected"] = connect(self.model) if isinstance(self.model, str) else self.model
        if "table" not in own:
            own["table"] = table_of(self.tools)
        own["team"] = _team(self)
        own["config"] = _config(self)
        own["settings"] = frozen(self.settings, "settings")
        own["unchecked_names"] = _unchecked_names(self)

    @overload
    def replace(self, *, output: None, **changes: Unpack[_Changes]) -> "Agent[str]": ...
    @overload
    def replace(
        self, *, output: "TypeForm[Answer]", **changes: Unpack[_Changes]
    ) -> "Agent[Answer]": ...
    @overload
    def replace(self, **changes: Unpack[_Changes]) -> Self: ...
    def replace(self, **changes: Any) -> "Agent[Any]":
        """A copy with some arguments changed. It shares the model's client and tools' schemas."""
        unknown = changes.keys() - _ARGUMENTS
        if unknown:
            raise UsageError(f"Agent has no {sorted(unknown)}. It takes: {', '.join(_ARGUMENTS)}.")
        agent = evolve(self, **changes)
        if "model" in changes:
            del agent.__dict__["connected"]
        if "tools" in changes:
            del agent.__dict__["table"]
        agent.__post_init__()
        return agent

    def speaker(self, state: State) -> "Agent[Any]":
        """This agent, or the teammate that has taken over."""
        return self.team.get(state.setup.speaker.name, self)

    def rules_in_force(self, state: State) -> tuple[Rule, ...]:
        """This agent's rules, and those of each teammate that has been handed to on the way."""
        via = state.setup.via
        if not via:
            return tuple(self.rules)
        mates = [self.team[name] for name in via if name in self.team]
        return in_order(rule for member in (self, *mates) for rule in member.rules)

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


_ARGUMENTS = tuple(part.name for part in fields(Agent) if part.init)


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
        from fagent.tools.schemas import output_of  # pydantic is slow to import

        schema = output_of(agent.output).schema
    # Whoever speaks, the answer's type and the limit on steps are those that the caller gave.
    team = [
        evolve(mate.config, team=(), output=schema, max_steps=agent.max_steps)
        for mate in agent.team.values()
    ]
    table = agent.table
    return Configure(
        model=name_of(agent.connected),
        system=agent.system,
        tools=table.specs,
        max_steps=agent.max_steps,
        max_retries=agent.max_retries,
        settings=merged_settings(optional(agent.connected, "settings") or {}, agent.settings),
        output=schema,
        sources=tuple(table.sources),
        hidden=table.names_where(lambda entry: entry.options.hidden),
        name=agent.name,
        team=tuple(team),
        read_only=table.names_where(lambda entry: entry.read_only),
        sub_agents=table.names_where(lambda entry: isinstance(entry.kind, SubAgent)),
        alone=table.names_where(lambda entry: entry.options.alone),
        parallel=agent.parallel,
        ordered=True,
    )


# A misspelt name in an approval rule would let the real tool run unasked, so names are checked.


def _unchecked_names(agent: Agent[Any]) -> frozenset[str]:
    named = frozenset(name for rule in agent.rules for name in optional(rule, "tools") or ())
    if not named:
        return named
    members = list(agent.members())
    unknown = named - {name for member in members for name in member.table.tools}
    for member in members:
        for entry in member.table.tools.values():
            if isinstance(entry.kind, SubAgent) and not isinstance(entry.kind.agent, Agent):
                return frozenset()  # a sub-agent that a function makes could have any tool
    if unknown and not any(member.table.sources for member in members):
        _refuse_names(agent, unknown, listed=set())
    return unknown


def check_listed_names(working: Sequence[tuple[Agent[Any], State]]) -> None:
    """Check the rest of the names in rules, once each source that could have them is listed.

    `working` has each agent with its state, from the top agent down to the one that is to think.
    """
    lists = [listed for _, state in working for listed in state.setup.listed]
    names = {spec.name for listed in lists for spec in listed.tools or ()}
    for top, _ in working:
        for agent in (top, *top.team.values()):
            if agent.unchecked_names - names:
                sources = {name for member in agent.members() for name in member.table.sources}
                if sources <= {listed.source for listed in lists}:
                    _refuse_names(agent, agent.unchecked_names - names, names)


def _refuse_names(agent: Agent[Any], unknown: frozenset[str], listed: set[str]) -> None:
    known = listed | {name for member in agent.members() for name in member.table.tools}
    raise UsageError(
        f"A rule names the tools {sorted(unknown)}, which the agent does not have. "
        f"It has: {sorted(known)}."
    )
