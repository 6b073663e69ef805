"""Checking a value's fields when it is made, so that whatever is accepted can be stored."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from fagent.core.values import Json, frozen

Check = Callable[[Any, str], Any]  # gives the value to keep, or raises; the text names the field


class Checked:
    """A base for frozen dataclasses. Each field is checked against its type hint.

    Lists become tuples and JSON is frozen, so the value shares nothing with its maker. Its `repr`
    leaves out the fields that have their defaults.

    >>> from fagent import Deny
    >>> Deny("c1", None)
    Traceback (most recent call last):
    TypeError: Deny's reason must be text, not NoneType.
    """

    def __post_init__(self) -> None:
        values = self.__dict__
        for name, default, check, label in _checks_of(type(self)):  # type: ignore[arg-type]
            value = values[name]
            if value is not default:
                values[name] = check(value, label)

    def __repr__(self) -> str:
        shown = []
        for part in fields(self):  # type: ignore[arg-type]
            value = getattr(self, part.name)
            if part.repr and value != part.default:
                shown.append(f"{part.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


@cache
def _checks_of(kind: Any) -> tuple[tuple[str, Any, Check, str], ...]:
    hints = get_type_hints(kind, include_extras=True)
    return tuple(
        (part.name, part.default, _check_for(hints[part.name]), f"{kind.__name__}'s {part.name}")
        for part in fields(kind)
    )


def _check_for(hint: Any) -> Check:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if hint == Json:
        return frozen
    if hint is bool:
        return lambda value, label: bool(value)
    if origin is Literal:
        return _one_of(arguments)
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        check = _check_for(arguments[0])
        return lambda value, label: None if value is None else check(value, label)
    if origin in (Sequence, tuple):
        return _tuple_of(_check_for(arguments[0]))
    if hint in (str, int, float) or hasattr(hint, "__dataclass_params__"):
        return _instance_of(hint)
    return lambda value, label: value  # any decision will do, and `step` checks that it is one


def _instance_of(kind: type) -> Check:
    accepted = (int, float) if kind is float else kind
    words = {str: "text", int: "a whole number", float: "a number"}.get(kind, f"a {kind.__name__}")

    def check(value: Any, label: str) -> Any:
        if not isinstance(value, accepted):
            raise TypeError(f"{label} must be {words}, not {type(value).__name__}.")
        return value

    return check


def _one_of(choices: tuple[Any, ...]) -> Check:
    def check(value: Any, label: str) -> Any:
        if value not in choices:
            raise TypeError(f"{label} must be one of {choices}, not {repr(value)[:80]}.")
        return value

    return check


def _tuple_of(check_item: Check) -> Check:
    def check(items: Any, label: str) -> tuple[Any, ...]:
        if isinstance(items, str) or not hasattr(items, "__iter__"):
            raise TypeError(f"{label} must be a list, not {repr(items)[:80]}.")
        return tuple([check_item(item, label) for item in items])

    return check
