"""On Python 3.11 pydantic refuses `typing.TypedDict`, so it is given a twin of each such type.

A dataclass that holds one gets a twin too, whose values become the user's own class again.
"""

import sys
import typing
from copy import copy
from dataclasses import InitVar, fields, is_dataclass, make_dataclass
from types import UnionType, new_class
from typing import Annotated, Any, Generic, NotRequired, Required, Union, get_args, get_type_hints

import typing_extensions
from pydantic import AfterValidator

from fagent.tools.hints import Hint, get_origin


def for_pydantic(hint: Hint) -> Hint:
    """The hint in a form that pydantic takes.

    >>> for_pydantic(list[int])
    list[int]
    """
    return hint if sys.version_info >= (3, 12) else _with_twins(hint, {})


def _with_twins(hint: Hint, twins: dict[Hint, Hint]) -> Hint:
    if not _holds_typed_dict(hint, set()):
        return hint
    origin = get_origin(hint) or hint
    arguments = tuple(_with_twins(argument, twins) for argument in get_args(hint))
    if typing.is_typeddict(origin):
        twin = twins.get(origin) or _typed_dict_twin(origin, twins)
        return twin[arguments] if arguments else twin
    if any(_holds_typed_dict(inner, set()) for inner in _field_types(origin).values()):
        twin = twins.get(origin) or _dataclass_twin(origin, twins)
        as_original = AfterValidator(lambda value: origin(**vars(value)))
        return Annotated[twin[arguments] if arguments else twin, as_original]
    if origin is UnionType:
        origin = Union
    return origin[arguments[0] if len(arguments) == 1 else arguments]


def _holds_typed_dict(hint: Hint, seen: set[int]) -> bool:
    origin = get_origin(hint) or hint
    if typing.is_typeddict(origin):
        return True
    inner = list(get_args(hint))
    if id(origin) not in seen:  # a dataclass may refer to itself
        seen.add(id(origin))
        inner += _field_types(origin).values()
    return any(_holds_typed_dict(each, seen) for each in inner)


def _field_types(kind: Hint) -> dict[str, Hint]:
    """The types of what a plain dataclass is made from. Any other hint has none."""
    if not (isinstance(kind, type) and is_dataclass(kind)) or hasattr(kind, "__pydantic_fields__"):
        return {}
    try:
        hints = get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    except (NameError, TypeError):  # pydantic may yet find the name, or says that it cannot
        return {}
    if any(isinstance(hint, InitVar) for hint in hints.values()):  # a twin would not keep its value
        return {}
    return {field.name: hints[field.name] for field in fields(kind) if field.init}


def _generic_bases(original: Hint) -> tuple[Hint, ...]:
    parameters = getattr(original, "__parameters__", ())
    generic: Hint = Generic
    return (generic[parameters],) if parameters else ()


def _typed_dict_twin(original: Hint, twins: dict[Hint, Hint]) -> Hint:
    hints = get_type_hints(original, include_extras=True)
    keys = {
        name: Required[Any] if name in original.__required_keys__ else NotRequired[Any]
        for name in hints
    }
    bases = (typing_extensions.TypedDict, *_generic_bases(original))
    twin = new_class(original.__name__, bases, None, lambda body: body.update(__annotations__=keys))
    _pair(original, twin, twins)
    twin.__annotations__ = {name: _with_twins(hint, twins) for name, hint in hints.items()}
    return twin


def _dataclass_twin(original: Hint, twins: dict[Hint, Hint]) -> Hint:
    hints = _field_types(original)
    own = [(name, Any, copy(original.__dataclass_fields__[name])) for name in hints]
    twin = make_dataclass(original.__name__, own, bases=_generic_bases(original), kw_only=True)
    _pair(original, twin, twins)
    for field in fields(twin):
        field.type = twin.__annotations__[field.name] = _with_twins(hints[field.name], twins)
    return twin


def _pair(original: Hint, twin: Hint, twins: dict[Hint, Hint]) -> None:
    """This comes before the twin's fields get their types, as those may refer to it."""
    twins[original] = twin
    twin.__doc__ = original.__doc__
    twin.__module__ = original.__module__
    if hasattr(original, "__pydantic_config__"):
        twin.__pydantic_config__ = original.__pydantic_config__
