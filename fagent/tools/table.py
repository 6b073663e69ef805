"""An agent's tools by name: the first half of dispatch. `kinds.invoke` is the second."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NoReturn

from fagent.core.errors import ToolError, UsageError
from fagent.core.messages import Call, ToolSpec
from fagent.core.state import Setup
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.tools.kinds import (
    SubAgent,
    Tool,
    Validated,
    describe,
    invoke,
    is_async,
    list_tools,
    validate,
)


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """A tool, or a source of tools, ready to be run."""

    kind: Any
    options: Tool[Any]
    is_async: bool
    spec: ToolSpec | None  # a source has none
    read_only: bool
    idempotent: bool
    # What `validate` and `invoke` dispatch to for this kind.
    validate: Callable[..., Validated]
    invoke: Callable[..., Any]


def _entry(kind: Any, options: Tool[Any], runs_async: bool, spec: ToolSpec | None = None) -> Entry:
    idempotent = options.idempotent or options.read_only
    functions = validate.dispatch(type(kind)), invoke.dispatch(type(kind))
    return Entry(kind, options, runs_async, spec, options.read_only, idempotent, *functions)


@dataclass(frozen=True, eq=False, repr=False)
class Missing:
    """What a name selects when the agent has no such tool."""

    known: tuple[str, ...]


@validate.register
def _refuse_unknown(kind: Missing, call: Call, spec: ToolSpec | None = None) -> NoReturn:
    known = f"The tools are: {', '.join(kind.known)}." if kind.known else "There are no tools."
    raise ToolError(f"There is no tool named {clip(call.name)!r}. {known}")


@validate.register
def _validate_task(kind: SubAgent, call: Call, spec: ToolSpec | None = None) -> Validated:
    if not isinstance(call.args_or({}).get("task"), str):
        raise ToolError(f'Invalid arguments for {call.name}: give {{"task": "..."}}.')
    return Validated(call)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """An agent's tools and sources of tools, by name."""

    tools: Mapping[str, Entry]
    sources: Mapping[str, Entry]
    specs: tuple[ToolSpec, ...]
    team: tuple[Any, ...]  # the agents that its tools can hand off to

    def names_where(self, test: Callable[[Entry], bool]) -> tuple[str, ...]:
        """The names of the tools that pass a test."""
        return tuple(name for name, entry in self.tools.items() if test(entry))

    def select(self, name: str, setup: Setup, allowed: tuple[str, ...] | None = None) -> Entry:
        """The tool that a name means. One that the model was not offered counts as unknown."""
        if allowed is None and (setup.speaker.hidden or setup.withheld):
            allowed = tuple(spec.name for spec in setup.tools)
        if allowed is None or name in allowed:
            entry = self.tools.get(name) or self._listed(name, setup)
            if entry is not None:
                return entry
        if allowed is None:
            allowed = tuple(spec.name for spec in setup.tools) or tuple(self.tools)
        missing = Missing(allowed)
        return _entry(missing, Tool(missing, read_only=True), runs_async=False)

    def _listed(self, name: str, setup: Setup) -> Entry | None:
        for listed in setup.listed:
            source = self.sources.get(listed.source)
            for spec in listed.tools or ():
                if source is not None and spec.name == name:
                    read_only = source.read_only or name in listed.read_only
                    idempotent = source.idempotent or read_only or name in listed.idempotent
                    return evolve(source, spec=spec, read_only=read_only, idempotent=idempotent)
        return None


def table_of(given: Iterable[Any]) -> Table:
    """The table for what an agent was given as `tools`.

    >>> def ping() -> str: ...
    >>> list(table_of([ping]).tools)
    ['ping']
    """
    tools: dict[str, Entry] = {}
    sources: dict[str, Entry] = {}
    for item in given:
        for name, entry in _entries(_as_tool(item)):
            named = sources if entry.spec is None else tools
            if name in named:
                raise UsageError(f"Two tools are named {name!r}. Rename one: tool(f, name=...).")
            named[name] = entry
    return Table(
        MappingProxyType(tools),
        MappingProxyType(sources),
        specs=tuple(entry.spec for entry in tools.values() if entry.spec),
        team=tuple(mate for entry in tools.values() for mate in entry.options.team),
    )


def names_of(tools: Iterable[Any]) -> frozenset[str]:
    """The names of tools that are given by name, or as they would be to an agent.

    >>> def ping() -> str: ...
    >>> sorted(names_of([ping, "pay"]))
    ['pay', 'ping']
    """
    names: set[str] = set()
    for tool in tools:
        names.update([tool] if isinstance(tool, str) else table_of([tool]).tools)
    return frozenset(names)


def _as_tool(item: Any) -> Tool[Any]:
    if isinstance(item, partial) and isinstance(item.func, Tool):  # it keeps the tool's options
        return evolve(item.func, kind=partial(item.func.kind, *item.args, **item.keywords))
    return item if isinstance(item, Tool) else Tool(item)


def _is_registered(kind: Any, generic: Any) -> bool:
    return generic.dispatch(type(kind)) is not generic.registry[object]


def _entries(options: Tool[Any]) -> Iterator[tuple[str, Entry]]:
    given = options.kind
    runs_async = is_async(invoke.dispatch(type(given)))
    if _is_registered(given, list_tools):
        if options.hidden:
            raise UsageError("A source of tools cannot be hidden. Use rules.choose(tools=...).")
        name = options.name or getattr(given, "name", type(given).__name__)
        yield name, _entry(given, options, runs_async)
        return
    if isinstance(given, SubAgent) and options.timeout is not None:
        raise UsageError("A sub-agent takes no timeout: bound it by max_steps or rules.budget.")
    kinds = [(given, runs_async)]
    if callable(given) and not _is_registered(given, describe):
        from fagent.tools.functions import functions_of  # pydantic is slow to import

        kinds = [(function, function.is_async) for function in functions_of(given)]
    for kind, awaits in kinds:
        spec = _spec_of(kind, options)
        yield spec.name, _entry(kind, options, awaits, spec)


def _spec_of(kind: Any, options: Tool[Any]) -> ToolSpec:
    spec = describe(kind)
    if options.name:
        spec = evolve(spec, name=options.name)
    if options.description is not None:
        spec = evolve(spec, description=options.description)
    if options.strict:
        spec = evolve(spec, strict=True)
    if spec.name == "<lambda>":
        raise UsageError("A lambda has no name to call it by. Use tool(f, name=...).")
    return spec
