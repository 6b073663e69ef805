"""`tool_search`: offer the model a way to find tools, in the place of all their schemas.

A tool searches what the agent has, and notes what it found in the state's data. A rule takes every
other tool out of each request. So it works for the tools of an MCP server too.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from fagent import Agent, Context, Effect, Result, SetData, State, Think, ToolSpec, UsageError, tool

T = TypeVar("T")

_SEARCH = "search_tools"
_FOUND = "found_tools"  # the key in the state's data
_OWN_TOOLS = (_SEARCH, "read_result", "read_skill")  # the model is told to use these by name
_LONGEST_QUERY = 200  # words


def tool_search(
    agent: Agent[T], *, always: Iterable[object] = (), limit: int = 5, most: int = 40
) -> Agent[T]:
    """The agent, offered the tool `search_tools` and only those other tools that it has found.

    The tools in `always` need no search. A search finds up to `limit` tools, by the words in their
    names, descriptions and parameters. The `most` that were found last stay on offer.

    >>> from fagent import Act, Call, Finish, run
    >>> def book_flight(city: str) -> str: ...
    >>> def get_weather(city: str) -> str: ...
    >>> search = Act([Call("search_tools", {"query": "flights"})])
    >>> def model(think):
    ...     print([spec.name for spec in think.tools])
    ...     return Finish("Ok.") if think.turn else search
    >>> trace = run(tool_search(Agent(model, [book_flight, get_weather])), "Get me to Oslo.")
    ['search_tools']
    ['search_tools', 'book_flight']
    """
    if not 1 <= limit <= most:
        raise UsageError("tool_search needs 1 <= limit <= most.")
    if isinstance(always, str) or callable(always):
        raise UsageError("always= is a list of tools, or of their names.")
    search = _ToolSearch(frozenset(_names(agent, always)), limit, most)
    # It runs alone, so that of two searches in one reply the second knows what the first found.
    search_tool = tool(search.search_tools, read_only=True, alone=True)
    # The rule comes first, so that a limit in tokens counts only the tools that are sent.
    return agent.replace(tools=[*agent.tools, search_tool], rules=[search, *agent.rules])


def _names(agent: Agent[Any], tools: Iterable[object]) -> Iterator[str]:
    for each in tools:
        if isinstance(each, str):
            yield each
        else:
            yield from (spec.name for spec in agent.replace(tools=[each], rules=[]).config.tools)


@dataclass(frozen=True)
class _ToolSearch:
    tools: frozenset[str]  # always on offer. `Agent` checks the names in a rule's `tools`.
    limit: int
    most: int

    def __call__(self, state: State, effect: Effect) -> Effect:
        if not isinstance(effect, Think):
            return effect
        specs = {spec.name: spec for spec in effect.tools}
        if _SEARCH not in specs:  # a teammate has taken over, with tools of its own
            return effect
        # A tool that an `Offer` has added was meant to be seen.
        standing = {*self.tools, *_OWN_TOOLS, *state.setup.shown}
        names = [name for name, spec in specs.items() if name in standing or spec.hosted]
        names += [name for name in state.data.get(_FOUND, ()) if name in specs]
        return replace(effect, tools=tuple(specs[name] for name in dict.fromkeys(names)))

    def search_tools(self, context: Context[Any], query: str) -> Result:
        """Find more tools. You have many that are not listed, so search before you give up.

        Args:
            query: A few words for what the tool should do, or its name.
        """
        specs = [spec for spec in context.state.setup.tools if spec.name != _SEARCH]
        best = _best_matches(specs, query, self.limit)
        if not best:
            return Result(f"None of the {len(specs)} tools has those words. Try others.")
        names = [spec.name for spec in best]
        found = list(context.state.data.get(_FOUND, ()))
        found += [name for name in names if name not in found]
        # Providers cache the tools first of all, so those that stay keep their order.
        surplus = max(len(found) - self.most, 0)
        dropped = [name for name in found if name not in names][:surplus]
        kept = [name for name in found if name not in dropped]
        return Result(f"You can now call: {', '.join(names)}.", [SetData(_FOUND, kept)])


def _best_matches(specs: Sequence[ToolSpec], query: str, limit: int) -> list[ToolSpec]:
    """The tools that the query names, and then the best by BM25, which SQLite has built in."""
    import sqlite3  # an agent that never searches need not load it

    names = [name.strip() for name in query.split(",")]
    indices = [index for index, spec in enumerate(specs) if spec.name in names]
    words = list(dict.fromkeys(_words(query)))[:_LONGEST_QUERY]
    if words:
        with closing(sqlite3.connect(":memory:")) as sqlite:
            sqlite.execute("CREATE VIRTUAL TABLE t USING fts5(name, what, takes, tokenize=porter)")
            sqlite.executemany("INSERT INTO t VALUES (?, ?, ?)", map(_columns, specs))
            ranked = sqlite.execute(
                "SELECT rowid - 1 FROM t WHERE t MATCH ? ORDER BY bm25(t, 3, 2, 1), rowid LIMIT ?",
                (" OR ".join(f'"{word}"' for word in words), limit),
            )
            indices += [row[0] for row in ranked]
    return [specs[index] for index in dict.fromkeys(indices)][:limit]


def _columns(spec: ToolSpec) -> list[str]:
    """A tool's name, description and parameters, each as the words to search."""
    parameters = []
    properties = spec.schema.get("properties")
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        parameters.append(name)
        if isinstance(schema, dict):
            parameters += [str(schema.get("description", "")), str(schema.get("enum", ""))]
    return [" ".join(_words(text)) for text in (spec.name, spec.description, " ".join(parameters))]


def _words(text: str) -> list[str]:
    """Names are split into their parts, and Chinese and Japanese into their characters.

    >>> _words("getWeather in_celsius 天气")
    ['get', 'Weather', 'in', 'celsius', '天', '气']
    """
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?=[\u3040-\u9fff])|(?<=[\u3040-\u9fff])", " ", text)
    return re.findall(r"[^\W_]+", spaced)
