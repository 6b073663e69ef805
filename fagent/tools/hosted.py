"""Tools that the provider runs while it replies. No call of one reaches the agent or its rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fagent.core.errors import ToolError, UsageError
from fagent.core.messages import ToolSpec
from fagent.core.values import json_text, parse_json
from fagent.tools.kinds import Context, describe, invoke

_APIS = ("openai", "openai-chat", "anthropic", "gemini")
_PLACES = ("city", "region", "country", "timezone")


@dataclass(frozen=True)
class HostedTool:
    """An entry of `tools=` that the provider runs. Call it for a copy with options.

    >>> describe(web_search(max_uses=3)).parameters
    '{"kind": "web_search", "max_uses": 3}'
    """

    name: str
    options: str = "{}"  # JSON text

    def __call__(
        self,
        *,
        allowed_domains: Sequence[str] | None = None,
        blocked_domains: Sequence[str] | None = None,
        max_uses: int | None = None,
        location: Mapping[str, str] | None = None,
    ) -> "HostedTool":
        if isinstance(allowed_domains, str) or isinstance(blocked_domains, str):
            raise UsageError("Give domains as a list: allowed_domains=['example.com'].")
        if allowed_domains is not None and not allowed_domains:
            raise UsageError("allowed_domains is empty. Name a domain, or leave the tool out.")
        if allowed_domains and blocked_domains:
            raise UsageError("Give allowed_domains or blocked_domains, and not both.")
        if max_uses is not None and max_uses < 1:
            raise UsageError("max_uses must be at least 1.")
        if location and not (isinstance(location, Mapping) and set(location) <= set(_PLACES)):
            raise UsageError(f"location is a dict with some of these keys: {', '.join(_PLACES)}.")
        given = {
            "allowed_domains": list(allowed_domains or ()),
            "blocked_domains": list(blocked_domains or ()),
            "max_uses": max_uses,
            "location": location,
        }
        options = parse_json(self.options) | {key: value for key, value in given.items() if value}
        return HostedTool(self.name, json_text(options))


web_search = HostedTool("web_search")
web_fetch = HostedTool("web_fetch")
code_execution = HostedTool("code_execution")


def hosted_tool(name: str, declarations: Mapping[str, Mapping[str, Any]]) -> HostedTool:
    """Any other tool that a provider runs, as each provider's API declares it.

    >>> hosted_tool("maps", {"gemini": {"googleMaps": {}}}).name
    'maps'
    """
    if not declarations or not set(declarations) <= set(_APIS):
        raise UsageError(f"Declare {name!r} under the names of providers: {', '.join(_APIS)}.")
    return HostedTool(name, json_text({"declarations": declarations}))


@describe.register
def _describe(kind: HostedTool) -> ToolSpec:
    return ToolSpec(kind.name, "", {"kind": kind.name, **parse_json(kind.options)}, hosted=True)


@invoke.register
def _invoke(kind: HostedTool, context: Context) -> None:  # type: ignore[type-arg]
    raise ToolError(f"{kind.name} is run by the model's provider, so it cannot be called here.")
