"""What requests to every API share: their target, their settings and their body."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from fagent.core.errors import UsageError
from fagent.core.messages import Message
from fagent.models.settings import overlaid

Record: TypeAlias = dict[str, Any]  # a JSON object

MODES = ("auto", "none", "required")  # any other `tool_choice` names a tool
_SETTINGS: dict[str, Any] = {
    "temperature": int | float,
    "max_tokens": int,
    "reasoning_effort": str | int,
    "show_reasoning": bool,
    "starts_thinking": bool,
    "tool_choice": str,
    "native_output": bool,
    "extra": Mapping,
}
# The APIs refuse these in a request that has no tools, such as one for a summary.
_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls", "max_tool_calls")


def checked_settings(settings: Record) -> Record:
    """The settings that are set. None leaves one to the provider.

    >>> checked_settings({"temperature": 0, "max_tokens": None})
    {'temperature': 0}
    """
    for name, value in settings.items():
        if name not in _SETTINGS:
            raise UsageError(
                f"There is no setting {name!r}. The settings are {', '.join(_SETTINGS)}; "
                f"a provider's own fields go in extra={{{name!r}: ...}}."
            )
        if value is not None and not isinstance(value, _SETTINGS[name]):
            raise UsageError(f"The setting {name} cannot be a {type(value).__name__}.")
    return {name: value for name, value in settings.items() if value is not None}


@dataclass(frozen=True)
class Target:
    """The model that a request goes to."""

    api: str
    name: str
    url: str = field(repr=False)

    @property
    def model_name(self) -> str:
        return f"{self.api}:{self.name}"

    @cached_property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @cached_property
    def maker(self) -> str:
        """Whose reasoning this is: the host's, or on this machine the model's."""
        is_local = self.host in ("localhost", "127.0.0.1", "::1")
        return f"{self.api}@{self.name if is_local else self.host}"

    @property
    def is_ollama(self) -> bool:
        return self.api == "ollama" or urlsplit(self.url).port == 11434

    @property
    def is_openai(self) -> bool:
        return self.host.endswith(("openai.com", "azure.com"))

    def own_data(self, message: Message) -> Any:
        """The message's opaque data if it was made here, or imported from this API's format."""
        opaque = message.opaque
        if opaque is None or opaque.provider not in (self.maker, self.api):
            return None
        return json.loads(opaque.json)


@dataclass(frozen=True)
class Request:
    """What to send, and what is needed to read its reply."""

    body: Record
    headers: dict[str, str] = field(default_factory=dict)
    wrapped: bool = False  # the answer comes as {"value": ...}
    limit: int | None = None  # a reply of just this many tokens was cut off, whatever it claims
    stamp: list[Any] | None = None  # goes at the head of the reply's layout


def present(fields: Record) -> Record:
    """The fields that have a value.

    >>> present({"temperature": 0, "tools": [], "system": "", "seed": None})
    {'temperature': 0}
    """
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def body_of(fields: Record, settings: Record) -> Record:
    """The fields that have a value, with the `extra` setting laid over them.

    >>> body_of({"store": False}, {"extra": {"store": None, "seed": 7, "tool_choice": "auto"}})
    {'seed': 7}
    """
    extra = settings.get("extra", {})
    body = _without_removed(overlaid(present(fields), extra), extra)
    if not body.get("tools"):
        return {name: value for name, value in body.items() if name not in _ONLY_WITH_TOOLS}
    return body


def _without_removed(body: Record, extra: Record) -> Record:
    """The body less the fields that `extra` sets to None."""
    kept = dict(body)
    for name, value in extra.items():
        if value is None:
            del kept[name]
        elif isinstance(value, dict):
            kept[name] = _without_removed(kept[name], value)
    return kept
