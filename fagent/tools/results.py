"""From what a tool returned to the text that the model reads."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import singledispatch
from json import JSONEncoder
from typing import Any

from pyrsistent import PMap, PVector

from fagent.core.decisions import Observe
from fagent.core.messages import Image
from fagent.core.values import make
from fagent.tools.kinds import Result


@singledispatch
def to_text(value: Any) -> str:
    """A result as text: JSON for data, and `str` for the rest. Register your own types.

    >>> to_text({"city": "北京", "tags": {"b", "a"}})
    '{"city": "北京", "tags": ["a", "b"]}'
    """
    data = value if isinstance(value, dict | list | tuple | int | float | None) else _data(value)
    if isinstance(data, str):
        return data
    try:
        return _json(data)
    except TypeError:  # keys that JSON has no form for, such as dates
        return _json(_with_text_keys(data))


@to_text.register
def _text(value: str) -> str:
    return str.__str__(value)


def _data(value: Any) -> Any:
    """One level of a value that JSON does not know, in an order that no hash seed changes."""
    if to_text.dispatch(type(value)) is not to_text.registry[object]:
        return to_text(value)
    if isinstance(value, Set):
        return sorted(value, key=to_text)
    if isinstance(value, Mapping):
        keys = sorted(value, key=to_text) if isinstance(value, PMap) else value.keys()
        return {key: value[key] for key in keys}
    if isinstance(value, PVector | Iterator):
        return list(value)
    if isinstance(value, Enum):
        return value.value
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if str(value) == object.__repr__(value):
        # The default text is a memory address, which would make equal runs differ.
        return f"<{type(value).__name__}: register it with fagent.tools.to_text>"
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {to_text(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    return value if isinstance(value, str | int | float | None) else _with_text_keys(_data(value))


_json = JSONEncoder(ensure_ascii=False, default=_data).encode


def observed(call_id: str, value: Any, max_chars: int) -> Observe:
    """The decision for whatever a tool returned."""
    if type(value) is str and len(value) <= max_chars:
        return make(Observe, call_id=call_id, content=value)
    if isinstance(value, Image):
        value = Result(images=[value])
    result = value if isinstance(value, Result) else make(Result, value=value)
    text = to_text(result.value)
    if len(text) > max_chars:
        text = f"{text[:max_chars]}\n[Cut here: {max_chars:,} of {len(text):,} characters shown.]"
    return Observe(
        call_id,
        text,
        result.error,
        images=result.images,
        files=result.files,
        decisions=result.decisions,
    )
