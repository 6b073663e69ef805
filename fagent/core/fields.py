"""Checking a value's fields when it is made, so that whatever is accepted can be stored."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache
from inspect import Parameter, Signature
from types import NoneType, UnionType
from typing import (
    Any,
    ClassVar,
    Literal,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from fagent.core.values import Json, frozen

T = TypeVar("T")
Check = Callable[[Any], Any]  # gives the value to keep, or raises


class Checked:
    """The base of a dataclass that is made with `@checked`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]  # so a list of them is one of decisions

    def __init__(self, *args: Any, **keywords: Any) -> None:
        positional, required, checks = _fields_of(type(self))  # type: ignore[arg-type]
        given = dict(zip(positional, args, strict=False), **keywords)
        if len(given) != len(args) + len(keywords) or not required <= given.keys() <= checks.keys():
            _refuse_arguments(type(self), args, keywords)
        # A field that is not given is not set, as its default is found on the class.
        for name, value in given.items():
            given[name] = checks[name](value)
        object.__setattr__(self, "__dict__", given)
        self.__post_init__()

    def __post_init__(self) -> None:
        """Check or convert what a type hint cannot."""

    def __repr__(self) -> str:
        shown = []
        for part in fields(self):
            value = getattr(self, part.name)
            if part.repr and value != part.default:
                shown.append(f"{part.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def checked(kind: type[T]) -> type[T]:
    """Make a subclass of `Checked` a frozen dataclass, whose fields are checked by their hints.

    Lists become tuples and JSON is frozen, so the value shares nothing with its maker. Its `repr`
    leaves out the fields that have their defaults.

    >>> from fagent import Deny
    >>> Deny("c1", None)
    Traceback (most recent call last):
    TypeError: Deny's reason must be text, not NoneType.
    """
    kind = dataclass(frozen=True, init=False, repr=False)(kind)
    parameters = [
        Parameter(
            part.name,
            Parameter.KEYWORD_ONLY if part.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if part.default is MISSING else part.default,
            annotation=part.type,
        )
        for part in sorted(fields(kind), key=lambda part: part.kw_only is True)  # type: ignore[arg-type]
    ]
    kind.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return kind


@cache
def _fields_of(kind: Any) -> tuple[list[str], set[str], dict[str, Check]]:
    """The names of the positional fields and of the required ones, and each field's check."""
    hints = get_type_hints(kind, include_extras=True)
    parts = fields(kind)
    return (
        [part.name for part in parts if not part.kw_only],
        {part.name for part in parts if part.default is MISSING},
        {
            part.name: _check_for(hints[part.name], f"{kind.__name__}'s {part.name}")
            for part in parts
        },
    )


def _refuse_arguments(kind: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Raise the error that Python gives for a wrong call of a function."""
    try:
        kind.__signature__.bind(*args, **keywords)
    except TypeError as error:
        raise TypeError(f"{kind.__name__}(): {error}") from None


def _check_for(hint: Any, label: str) -> Check:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if hint == Json:
        return lambda value: frozen(value, label)
    if hint is bool:
        return bool
    if origin is Literal:
        return _one_of(arguments, label)
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        check = _check_for(arguments[0], label)
        return lambda value: None if value is None else check(value)
    if origin in (Sequence, tuple):
        return _tuple_of(_check_for(arguments[0], label), label)
    if hint in (str, int, float) or hasattr(hint, "__dataclass_params__"):
        return _instance_of(hint, label)
    return lambda value: value  # any decision will do, and `step` checks that it is one


def _instance_of(kind: type, label: str) -> Check:
    accepted = (int, float) if kind is float else kind
    words = {str: "text", int: "a whole number", float: "a number"}.get(kind, f"a {kind.__name__}")

    def check(value: Any) -> Any:
        if not isinstance(value, accepted):
            raise TypeError(f"{label} must be {words}, not {type(value).__name__}.")
        return value

    return check


def _one_of(choices: tuple[Any, ...], label: str) -> Check:
    def check(value: Any) -> Any:
        if value not in choices:
            raise TypeError(f"{label} must be one of {choices}, not {repr(value)[:80]}.")
        return value

    return check


def _tuple_of(check_item: Check, label: str) -> Check:
    def check(items: Any) -> tuple[Any, ...]:
        if isinstance(items, str) or not hasattr(items, "__iter__"):
            raise TypeError(f"{label} must be a list, not {repr(items)[:80]}.")
        return tuple(map(check_item, items))

    return check
