"""Frozen values: making them cheaply, and converting between them and JSON."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, NoReturn, TypeAlias, TypeVar

from pyrsistent import PVector

from fagent.core.errors import UsageError
from fagent.core.freezing import freeze

T = TypeVar("T")
Json: TypeAlias = Annotated[Any, "json"]  # the mark tells the codec how to store such a field
MAX_NESTING = 100

_new_object = object.__new__
_set_attribute = object.__setattr__


def make(cls: type[T], /, **fields: Any) -> T:
    """A frozen dataclass from fields that need no checking, at a third of its constructor's cost.

    >>> from fagent import Finish
    >>> make(Finish, text="Hello.")
    Finish(text='Hello.')
    """
    value = _new_object(cls)
    _set_attribute(value, "__dict__", fields)
    return value


def evolve(value: T, /, **changes: Any) -> T:
    """A changed copy, like `dataclasses.replace`, for changes that need no checking.

    >>> from fagent import Finish
    >>> evolve(Finish("Hello."), text="Bye.")
    Finish(text='Bye.')
    """
    copy = _new_object(type(value))
    _set_attribute(copy, "__dict__", value.__dict__ | changes)
    return copy


def is_built_in(kind: type) -> bool:
    """Whether a type is fagent's own, and not a user's.

    >>> is_built_in(UsageError), is_built_in(dict)
    (True, False)
    """
    return kind.__module__.startswith("fagent.")


def require_text(owner: str, name: str, value: object) -> None:
    """Raise `TypeError`, naming the field, unless the value is text.

    >>> require_text("Ask", "content", 7)
    Traceback (most recent call last):
    TypeError: Ask's content must be text, not int.
    """
    if not isinstance(value, str):
        raise TypeError(f"{owner}'s {name} must be text, not {type(value).__name__}.")


def frozen(value: Any, name: str) -> Json:
    """A frozen copy of JSON data. Anything else is refused, and the error calls it `name`.

    >>> frozen({"a": [1]}, "data")
    pmap({'a': pvector([1])})
    """
    _require_json(value, name, depth=0)
    return freeze(value)


def _require_json(value: Any, name: str, depth: int) -> None:
    if value is None or type(value) in (str, int, bool):
        return
    if type(value) is float and math.isfinite(value):
        return
    if depth > MAX_NESTING:
        raise UsageError(f"{name[:60]}… is nested more than {MAX_NESTING} deep. Flatten it.")
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        for key, item in value.items():
            _require_json(item, f"{name}[{key!r}]", depth + 1)
    elif isinstance(value, list | tuple | PVector):
        for index, item in enumerate(value):
            _require_json(item, f"{name}[{index}]", depth + 1)
    else:
        raise UsageError(
            f"{name} is not JSON: it is the {type(value).__name__} {repr(value)[:60]}. Use text, "
            "finite numbers, booleans, None, lists, and dicts with text keys."
        )


def plain(value: Json) -> Any:
    """Frozen JSON as dicts and lists. Keys are sorted, so that the hash seed never shows.

    >>> plain(frozen({"b": [1], "a": None}, "data"))
    {'a': None, 'b': [1]}
    """
    if isinstance(value, Mapping):
        return {key: plain(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple | PVector):
        return [plain(item) for item in value]
    return value


def _as_builtin(value: Any) -> Any:
    if isinstance(value, Mapping | PVector):
        return plain(value)
    raise TypeError(f"A {type(value).__name__} is not JSON. Give text, numbers, lists or dicts.")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


# `json.dumps` makes this encoder afresh on each call, which costs more than a small object does.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    markers=None,
    default=_as_builtin,
    encoder=json.encoder.encode_basestring,
    indent=None,
    key_separator=": ",
    item_separator=", ",
    sort_keys=False,
    skipkeys=False,
    allow_nan=True,
)
_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


def json_text(value: Any) -> str:
    """As `json.dumps`, for frozen values too. Characters outside ASCII stay as they are.

    >>> json_text(frozen({"city": ["北京"]}, "data"))
    '{"city": ["北京"]}'
    """
    return "".join(_encode(value, 0))


def parse_json(text: str) -> Any:
    """Strict JSON. Every failure is a `ValueError`.

    >>> parse_json('{"a": NaN}')
    Traceback (most recent call last):
    ValueError: NaN is not a JSON value
    """
    try:
        return _decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
