"""Tools that the provider runs, as each API declares them. `fagent.tools.hosted` makes them."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from fagent.core.effects import Think
from fagent.core.errors import UsageError
from fagent.models.providers.requests import Record, Target

# Makes a tool's declaration, and takes from the options each one that it has used.
Declare: TypeAlias = Callable[[Record], Record]


def hosted_declarations(think: Think, target: Target, known: Mapping[str, Declare]) -> list[Record]:
    """The declarations of the request's hosted tools.

    An option that the API lacks is refused: to drop `allowed_domains` would widen the search.

    >>> from fagent.core.messages import ToolSpec
    >>> think = Think(tools=[ToolSpec("web_search", parameters={}, hosted=True)])
    >>> hosted_declarations(think, Target("gemini", "g", ""), {"web_search": lambda _: {"a": 1}})
    [{'a': 1}]
    """
    declarations = []
    for spec in think.tools:
        if not spec.hosted:
            continue
        options = spec.schema
        kind = options.pop("kind", spec.name)
        if target.api in options.get("declarations", ()):
            declarations.append(options["declarations"][target.api])
            continue
        if kind not in known or "declarations" in options:
            raise UsageError(
                f"{target.model_name} cannot run the hosted tool {spec.name!r}. Choose a provider "
                "that can, or give the agent a function in its place."
            )
        declarations.append(known[kind](options))
        if options:
            raise UsageError(
                f"{target.model_name} has no {' or '.join(options)} for {spec.name!r}. "
                "Leave that option out, or choose another provider."
            )
    return declarations


def taken(options: Record, *names: str) -> Record:
    """Remove some options, and give those of them that were set.

    >>> taken({"max_uses": 3, "location": {}}, "max_uses", "allowed_domains")
    {'max_uses': 3}
    """
    return {name: options.pop(name) for name in names if name in options}


def user_location(options: Record) -> Record:
    """Remove the option `location`, and give it as both Anthropic and OpenAI take it.

    >>> user_location({"location": {"city": "Oslo"}})
    {'user_location': {'type': 'approximate', 'city': 'Oslo'}}
    """
    location = options.pop("location", None)
    return {"user_location": {"type": "approximate", **location}} if location else {}
