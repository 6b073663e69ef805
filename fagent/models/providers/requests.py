"""What requests to every API share: settings, and a history that each of them accepts."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from fagent.core.errors import UsageError
from fagent.core.messages import Call, Message, ToolSpec
from fagent.core.values import evolve

Record: TypeAlias = dict[str, Any]

MODES = ("auto", "none", "required")  # any other `tool_choice` names a tool
_SETTINGS: dict[str, Any] = {
    "temperature": int | float,
    "max_tokens": int,
    "reasoning_effort": str | int,
    "tool_choice": str,
    "native_output": bool,
    "extra": Mapping,
}
_GO_ON = Message("user", "Continue.")
portable_id = re.compile(r"[A-Za-z0-9_-]{1,40}").fullmatch


def checked(settings: Record) -> Record:
    """The settings that are set. None leaves one to the provider."""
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

    @cached_property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @cached_property
    def maker(self) -> str:
        """Whose reasoning this is. The host's, or on this machine the model's."""
        local = self.host in ("localhost", "127.0.0.1", "::1")
        return f"{self.api}@{self.name if local else self.host}"

    def own(self, message: Message) -> Any:
        """The message's opaque data if it was made here, or imported from this API's format."""
        opaque = message.opaque
        ours = opaque is not None and opaque.provider in (self.maker, self.api)
        return json.loads(opaque.json) if opaque and ours else None


@dataclass(frozen=True)
class Request:
    body: Record
    headers: dict[str, str] = field(default_factory=dict)
    wrapped: bool = False  # the answer comes as {"value": ...}
    limit: int | None = None  # a reply of just this many tokens was cut off, whatever it claims
    stamp: Any = None  # goes at the head of the reply's layout


def body_of(fields: Record, settings: Record) -> Record:
    """The fields that have a value, with the `extra` setting laid over them."""
    given = {name: value for name, value in fields.items() if value not in (None, "", [], {})}
    return _overlaid(given, settings.get("extra", {}))


def _overlaid(base: Record, extra: Record) -> Record:
    merged = dict(base)
    for name, value in extra.items():
        old = merged.get(name)
        if isinstance(value, dict) and isinstance(old, dict):
            value = _overlaid(old, value)
        elif isinstance(value, list) and isinstance(old, list):
            value = old + [item for item in value if item not in old]
        merged[name] = value
    return {name: value for name, value in merged.items() if extra.get(name, 0) is not None}


def history(messages: Sequence[Message]) -> list[Message]:
    """The messages with no empty turn, and the user speaking first, last and between replies."""
    kept, previous = [], "assistant"
    for message in messages:
        if not (message.calls or message.images) and (message.content or " ").isspace():
            if message.role == "assistant":
                continue
            if message.role == "user" or message.error:
                message = evolve(message, content="(empty)")
        if message.role == previous == "assistant":
            kept.append(_GO_ON)
        kept.append(message)
        previous = message.role
    return [*kept, _GO_ON] if previous == "assistant" else kept


def digest(text: str, length: int) -> str:
    return sha256(text.encode("utf-8", "replace")).hexdigest()[:length]


@lru_cache(maxsize=4096)
def wire_name(name: str) -> str:
    """A name that every API accepts. It depends on no other name, so it never shifts.

    >>> wire_name("add"), wire_name("math.add")[:9]
    ('add', 'math_add_')
    """
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    return f"{re.sub(r'^(?=[0-9])|[^A-Za-z0-9_]', '_', name)[:55]}_{digest(name, 8)}"


def wire_id(id: str) -> str:
    return id if portable_id(id) else digest(id, 24)


def declared(spec: ToolSpec, schema_key: str) -> Record:
    schema = spec.schema
    schema.setdefault("type", "object")
    schema.setdefault("properties", {})
    return {"name": wire_name(spec.name), "description": spec.description, schema_key: schema}


def argument_text(call: Call) -> str:
    """Unreadable arguments, sent back, would fail every later request."""
    return call.arguments if call.readable else "{}"


def woven(
    layout: list[Any] | None,
    message: Message,
    say: Callable[[str, Record], Record],
    use: Callable[[Call, Record], Record],
) -> Iterator[Record]:
    """A reply's parts in their first order, with the text and calls that the message now has.

    A layout holds the provider's own parts as they came, and marks with the fields that rode on the
    others: `["text", fields, length]` (None for all the rest) and `["call", fields]`.
    """
    text, calls = message.content, iter(message.calls)
    for part in layout or ():
        if isinstance(part, dict):
            yield part
        elif part[0] == "text":
            piece = text[: part[2]]
            text = text[len(piece) :]
            if piece.strip() or part[1]:
                yield say(piece, part[1])
        elif part[0] == "call" and (call := next(calls, None)):
            yield use(call, part[1])
    if text and not text.isspace():
        yield say(text, {})
    for call in calls:
        yield use(call, {})


def add_turn(turns: list[Record], role: str, key: str, parts: list[Record]) -> None:
    """Add parts to the conversation, in the last turn if that has the same role."""
    if turns and turns[-1]["role"] == role:
        turns[-1][key] += parts
    else:
        turns.append({"role": role, key: parts})
