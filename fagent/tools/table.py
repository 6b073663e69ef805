"""An agent's tools by name: the first half of dispatch. `kinds.invoke` is the second."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

from fagent.core.errors import ToolError, UsageError
from fagent.core.messages import ToolSpec
from fagent.core.state import Setup
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.tools.kinds import Context, SubAgent, Tool, describe, invoke, is_async, list_tools


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    kind: Any
    options: Tool[Any]
    is_async: bool
    spec: ToolSpec | None = None  # a source has none
    checks_arguments: bool = False  # so that they need not be parsed twice


@dataclass(frozen=True, eq=False, repr=False)
class Missing:
    """The table's default method: a name that selects nothing."""

    known: tuple[str, ...]


@invoke.register
def _report(kind: Missing, context: Context) -> None:  # type: ignore[type-arg]
    known = f"The tools are: {', '.join(kind.known)}." if kind.known else "There are no tools."
    raise ToolError(f"There is no tool named {clip(context.call.name)!r}. {known}")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    tools: Mapping[str, Entry]
    sources: Mapping[str, Entry]
    specs: tuple[ToolSpec, ...]
    hidden: tuple[str, ...]
    team: tuple[Any, ...]

    def select(self, name: str, setup: Setup, allowed: tuple[str, ...] | None = None) -> Entry:
        """The tool that a name means. One that the model was not offered counts as unknown."""
        restricted = setup.speaker.hidden or setup.withheld
        if allowed is None and restricted:
            allowed = tuple(spec.name for spec in setup.tools)
        if allowed is None or name in allowed:
            if name in self.tools:
                return self.tools[name]
            for listed in setup.listed:
                if listed.source in self.sources and any(
                    t.name == name for t in listed.tools or ()
                ):
                    return self.sources[listed.source]
        offered = tuple(spec.name for spec in setup.tools) or tuple(self.tools)
        missing = Missing(offered if allowed is None else allowed)
        return Entry(missing, Tool(missing, idempotent=True), is_async=False, checks_arguments=True)


def table_of(given: Iterable[Any]) -> Table:
    tools: dict[str, Entry] = {}
    sources: dict[str, Entry] = {}
    for item in given:
        for name, entry in _entries(_as_tool(item)):
            if (sources if entry.spec is None else tools).setdefault(name, entry) is not entry:
                raise UsageError(f"Two tools are named {name!r}. Rename one: tool(f, name=...).")
    return Table(
        MappingProxyType(tools),
        MappingProxyType(sources),
        specs=tuple(entry.spec for entry in tools.values() if entry.spec),
        hidden=tuple(name for name, entry in tools.items() if entry.options.hidden),
        team=tuple(mate for entry in tools.values() for mate in entry.options.team),
    )


def names_of(tools: Iterable[Any]) -> frozenset[str]:
    """The names of tools that are given by name, or as they would be to an agent."""
    return frozenset(n for t in tools for n in ([t] if isinstance(t, str) else table_of([t]).tools))


def _as_tool(item: Any) -> Tool[Any]:
    if isinstance(item, partial) and isinstance(item.func, Tool):  # it keeps the tool's options
        return evolve(item.func, kind=partial(item.func.kind, *item.args, **item.keywords))
    return item if isinstance(item, Tool) else Tool(item)


def _knows(generic: Any, kind: Any) -> bool:
    return generic.dispatch(type(kind)) is not generic.registry[object]


def _entries(options: Tool[Any]) -> Iterator[tuple[str, Entry]]:
    given = options.kind
    runs_async = is_async(invoke.dispatch(type(given)))
    if _knows(list_tools, given):
        if options.hidden:
            raise UsageError("A source of tools cannot be hidden. Use rules.choose(tools=...).")
        name = options.name or getattr(given, "name", type(given).__name__)
        yield name, Entry(given, options, runs_async)
        return
    if isinstance(given, SubAgent) and options.timeout is not None:
        raise UsageError("A sub-agent takes no timeout: bound it by max_steps or rules.budget.")
    kinds = [(given, runs_async)]
    if callable(given) and not _knows(describe, given):
        from fagent.tools.functions import functions_of

        kinds = [(function, function.is_async) for function in functions_of(given)]
    for kind, awaits in kinds:
        spec = describe(kind)
        description = spec.description if options.description is None else options.description
        spec = evolve(spec, name=options.name or spec.name, description=description)
        if options.strict:
            spec = evolve(spec, strict=True)
        if spec.name == "<lambda>":
            raise UsageError("A lambda has no name to call it by. Use tool(f, name=...).")
        yield spec.name, Entry(kind, options, awaits, spec, checks_arguments=kind is not given)
