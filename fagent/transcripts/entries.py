"""What the formats share: a log is a list of entries, read from JSON that cannot be trusted."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from fagent.core.errors import FormatError
from fagent.core.messages import Call, Image, Opaque, ToolSpec
from fagent.core.text import clip
from fagent.core.values import json_text

Record = dict[str, Any]
# Where other formats keep what was said. Filing these as mere labels would hide it.
_FOREIGN = ("parts", "audio", "images", "function_call", "tool_calls", "toolCalls", "attachments")


@dataclass(frozen=True)
class Entry:
    """A message of a log. Unlike a `Message`, it may be a system or developer message."""

    role: str
    content: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    name: str = ""  # of the tool, on a result
    error: bool = False
    images: tuple[Image, ...] = ()
    opaque: Opaque | None = None
    labels: str = "{}"  # its other keys, such as a speaker's name or a time, as JSON

    def reasoning(self, api: str) -> Any:
        """Its opaque data if that is in this API's form. A live reply's is marked `api@host`."""
        opaque = self.opaque
        return json.loads(opaque.json) if opaque and opaque.provider.split("@")[0] == api else ()


@dataclass(frozen=True)
class Format:
    name: str
    entries: Callable[[Record], Iterable[Entry]]  # of one message
    spec: Callable[[Record], ToolSpec]


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in the log the trouble lies."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise FormatError(f"{place}: {str(error).rstrip('.')}.") from None
    except RecursionError:
        raise FormatError(f"{place}: it is nested too deeply.") from None


def refuse(what: str, name: Any) -> NoReturn:
    raise FormatError(f"a trace cannot hold {what} {clip(repr(name))}; remove it or make it text")


def role_of(message: Record, *roles: str) -> str:
    if (role := text(message, "role")) not in roles:
        raise FormatError(f"the role {clip(role)!r} is not one of {', '.join(roles)}")
    return role


def _misshapen(what: str, wanted: str, value: Any) -> FormatError:
    found = "missing" if value is None else clip(repr(value), 60)
    return FormatError(f"{what} should be {wanted}, but is {found}")


def record(value: Any, what: str) -> Record:
    """A JSON object or an SDK's object, without its null fields."""
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json")
    if not isinstance(value, Mapping):
        raise _misshapen(what, "an object", value)
    return {key: item for key, item in value.items() if item is not None}


def sequence(value: Any, what: str) -> Iterable[Any]:
    single = isinstance(value, str | bytes | Mapping) or hasattr(value, "model_dump")
    if single or not isinstance(value, Iterable):
        raise _misshapen(what, "a list", value)
    return value


def text(holder: Record, key: str, default: str | None = None) -> str:
    value = holder.get(key, default)
    if not isinstance(value, str):
        raise _misshapen(repr(key), "text", value)
    return value


def parts(content: Any) -> list[Record]:
    """Content as a list of parts, however it was written."""
    given = [content] if isinstance(content, str) else sequence(content, "'content' (if not text)")
    return [
        {"type": "text", "text": part} if isinstance(part, str) else record(part, "a part")
        for part in given
    ]


def joined(texts: Iterable[str]) -> str:
    r"""Parts as one text, with a newline where two words would run together.

    >>> joined(["One.", "Two ", "three."])
    'One.\nTwo three.'
    """
    pieces: list[str] = []
    for piece in filter(None, texts):
        touching = pieces and not (pieces[-1][-1].isspace() or piece[0].isspace())
        pieces += ["\n", piece] if touching else [piece]
    return "".join(pieces)


def labels(message: Record, known: Collection[str]) -> str:
    others = {k: v for k, v in message.items() if k not in known and v not in ("", [], {})}
    for key in others:
        if key in _FOREIGN or (key in ("text", "message") and "content" not in message):
            refuse("the field", key)
    return json_text(others) if others else "{}"


def spec(tool: Record, schema_key: str) -> ToolSpec:
    name, description = text(tool, "name"), text(tool, "description", "")
    if schema_key not in tool:
        return ToolSpec(name, description)
    if not isinstance(tool[schema_key], Mapping):
        raise _misshapen(repr(schema_key), "an object", tool[schema_key])
    return ToolSpec(name, description, tool[schema_key])
