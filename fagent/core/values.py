"""Frozen values: making them cheaply, and freezing JSON at the door."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, NoReturn, TypeAlias, TypeVar

from pyrsistent import PVector, pmap, pvector

from fagent.core.errors import UsageError

T = TypeVar("T")
Json: TypeAlias = Annotated[Any, "json"]
MAX_NESTING = 100
_new, _set = object.__new__, object.__setattr__


def make(cls: type[T], /, **fields: Any) -> T:
    """A frozen dataclass from trusted fields, at a third of the cost of its constructor."""
    _set(value := _new(cls), "__dict__", fields)
    return value


def evolve(value: T, /, **changes: Any) -> T:
    """`dataclasses.replace` for trusted changes."""
    _set(copy := _new(type(value)), "__dict__", value.__dict__ | changes)
    return copy


def is_built_in(kind: type) -> bool:
    """Whether a type is fagent's own, and not a user's."""
    return kind.__module__.startswith("fagent.")


def require_text(owner: str, name: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{owner}'s {name} must be text, not {type(value).__name__}.")


def frozen(value: Any, name: str, depth: int = 0) -> Json:
    """A persistent copy of JSON data. Anything else is refused, by `name` and path.

    >>> frozen({"a": [1]}, "data")
    pmap({'a': pvector([1])})
    """
    if value is None or type(value) in (str, int, bool):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if depth > MAX_NESTING:
        raise UsageError(f"{name[:60]}… is nested more than {MAX_NESTING} deep. Flatten it.")
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        return pmap({k: frozen(v, f"{name}[{k!r}]", depth + 1) for k, v in value.items()})
    if isinstance(value, list | tuple | PVector):
        return pvector(frozen(v, f"{name}[{i}]", depth + 1) for i, v in enumerate(value))
    raise UsageError(
        f"{name} is not JSON: it is the {type(value).__name__} {repr(value)[:60]}. Use text, "
        "finite numbers, booleans, None, lists, and dicts with text keys."
    )


def plain(value: Json) -> Any:
    """Frozen JSON as dicts and lists, with keys sorted so that no hash seed shows."""
    if isinstance(value, Mapping):
        return {key: plain(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple | PVector):
        return [plain(item) for item in value]
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _as_builtin(value: Any) -> Any:
    if isinstance(value, Mapping | PVector):
        return plain(value)
    raise TypeError(f"A {type(value).__name__} is not JSON. Give text, numbers, lists or dicts.")


json_text = json.JSONEncoder(ensure_ascii=False, default=_as_builtin).encode
_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


def parse_json(text: str) -> Any:
    """Strict JSON. Every failure is a `ValueError`."""
    try:
        return _decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
