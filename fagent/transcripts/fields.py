"""Reading fields from JSON that somebody else wrote.

A field that holds the conversation must have the right type, or an error gives its name and place,
which `salvage` turns into a note. A count, a time or an id of the wrong type counts as missing.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeAlias

from fagent.core.errors import FormatError
from fagent.core.text import clip
from fagent.core.values import json_text

Untrusted: TypeAlias = Any  # a value from a log, whose type has not been checked
Record: TypeAlias = dict[str, Untrusted]
_PARTS = ("text", "image", "audio", "video", "document", "search_result", "tool_reference")
_LARGEST = 10**20  # above any count of tokens, and any time in nanoseconds


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put the place in the log before the message of an error that is raised inside."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise FormatError(f"{place}: {str(error).rstrip('.')}.".removeprefix(": ")) from None
    except RecursionError:
        raise FormatError(f"{place}: it is nested too deeply.") from None


def _wrong_type(what: str, wanted: str, value: Untrusted) -> FormatError:
    found = "missing" if value is None else clip(repr(value), 60)
    return FormatError(f"{what} should be {wanted}, but is {found}")


def record(value: Untrusted, what: str) -> Record:
    """A JSON object or an SDK's object, without its null fields."""
    if type(value) is not dict:
        if hasattr(value, "model_dump"):
            value = value.model_dump(mode="json")
        if not isinstance(value, Mapping):
            raise _wrong_type(what, "an object", value)
    return {key: item for key, item in value.items() if item is not None}


def sequence(value: Untrusted, what: str) -> Iterable[Untrusted]:
    """A list, or anything else that holds several values."""
    if type(value) is list:
        return value
    single = isinstance(value, str | bytes | Mapping) or hasattr(value, "model_dump")
    if single or not isinstance(value, Iterable):
        raise _wrong_type(what, "a list", value)
    return value


def inner(holder: Record, key: str) -> Record:
    """The object under a key, which is empty if the key is missing."""
    return record(holder[key], repr(key)) if key in holder else {}


def records(holder: Record, key: str) -> list[Record]:
    """The objects in the list under a key, which is empty if the key is missing."""
    if key not in holder:
        return []
    return [record(item, f"an item of {key!r}") for item in sequence(holder[key], repr(key))]


def text(holder: Record, key: str, default: str | None = None) -> str:
    """The text under a key. Without a default, the key must be there."""
    value = holder.get(key, default)
    if not isinstance(value, str):
        raise _wrong_type(repr(key), "text", value)
    return value


def role_of(message: Record, key: str = "role", default: str | None = None) -> str:
    """Who speaks. In a log that was written by hand, "User" is meant as "user"."""
    return text(message, key, default).strip().lower()


def parts(content: Untrusted) -> list[Record]:
    """A message's content as a list of parts, however it was written."""
    if content is None:
        return []
    if isinstance(content, str | Mapping):
        content = [content]
    return [
        {"type": "text", "text": part} if isinstance(part, str) else record(part, "a part")
        for part in sequence(content, "'content' (if not text)")
    ]


def result_content(content: Untrusted) -> Untrusted:
    """A result's content. Programs often log a tool's own data there, which becomes JSON text.

    >>> result_content({"rain": True}), result_content([{"type": "text", "text": "rain"}])
    ('{"rain": true}', [{'type': 'text', 'text': 'rain'}])
    """
    if not isinstance(content, dict | list):
        return content
    items = content if isinstance(content, list) else [content]
    if all(isinstance(item, str) for item in items) or any(map(_is_part, items)):
        return content
    return as_text(content)


def _is_part(item: Untrusted) -> bool:
    if not isinstance(item, dict):
        return not isinstance(item, str | int | float | list | None)  # it is an SDK's object
    if "type" not in item:
        return item.keys() == {"text"}
    # Data may have a `type` too. A part holds what it shows under that name, or under one of these.
    kind = as_text(item["type"])
    return kind in item or kind in _PARTS or kind.startswith(("input_", "output_"))


def dig(value: Untrusted, *path: str) -> Untrusted:
    """The value at the end of a path of keys, or None.

    >>> dig({"a": {"b": 1}}, "a", "b"), dig({"a": 1}, "a", "b")
    (1, None)
    """
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(holder: Record, *keys: str) -> Untrusted:
    """The value under the first of these keys that has one, or None."""
    for key in keys:
        if holder.get(key) is not None:
            return holder[key]
    return None


def objects_in(value: Untrusted) -> list[Record]:
    """The objects in a list, and none if it is no list. For recognising, which never refuses."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def only(holder: Record, *keys: str) -> Record:
    """The object with just these keys, where it has them."""
    return {key: holder[key] for key in keys if holder.get(key) is not None}


def without(holder: Record, *keys: str) -> Record:
    """The object with all keys but these."""
    return {key: value for key, value in holder.items() if key not in keys}


def as_text(value: Untrusted) -> str:
    """Text as it is, null as empty text, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json_text(value)


def decoded(value: Untrusted) -> Untrusted:
    """The value of JSON that is held in text. Anything else comes back unchanged."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value


def number(value: Untrusted) -> float | None:
    """A number that is not negative, even if it was written as text, or None."""
    value = decoded(value)
    if type(value) in (int, float) and 0 <= value < _LARGEST and math.isfinite(value):
        return float(value)
    return None


def count(value: Untrusted) -> int:
    """A count of tokens, or 0."""
    return int(number(value) or 0)


def moment(value: Untrusted) -> float | None:
    """A time in ISO 8601 as seconds since 1970, or None. With no zone it is taken as UTC."""
    try:
        time = datetime.fromisoformat(value)
    except (ValueError, TypeError):
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def elapsed(start: float | None, end: float | None) -> float:
    """The seconds between two moments, or 0 if one is unknown."""
    if start is None or end is None:
        return 0.0
    return max(round(end - start, 6), 0.0)
