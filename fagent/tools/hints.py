"""Reading type hints as authors write them, where pydantic alone would not."""

import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAlias,
    Union,
    get_args,
    get_type_hints,
)

from fagent.tools.kinds import Context

Hint: TypeAlias = Any
get_origin: Callable[[Hint], Hint] = typing.get_origin  # its own overloads misread `Any`


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """A signature that can be read though a name in it is imported only for type checking."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def resolved(annotation: Hint, scope: dict[str, Any]) -> Hint:
    """The type that an annotation names. Raises `NameError` if a name is not in `scope`.

    A `Context` never enters a schema, so the type of its `deps` need not be found.

    >>> resolved("Context[Database]", {}) is Context
    True
    """
    if annotation is inspect.Parameter.empty:
        return Any
    if _is_context(annotation, scope):
        return Context
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    hint = get_type_hints(holder, scope, include_extras=True)["hint"]
    return Context if _is_context(hint, scope) else hint


def _is_context(hint: Hint, scope: dict[str, Any]) -> bool:
    hint = getattr(hint, "__forward_arg__", hint)
    if isinstance(hint, str):
        return _names_context(hint, scope)
    if get_origin(hint) is Annotated:
        return _is_context(get_args(hint)[0], scope)
    if get_origin(hint) in (Union, UnionType):
        return any(_is_context(member, scope) for member in get_args(hint))
    if type(hint).__name__ == "TypeAliasType":
        with suppress(NameError):
            return get_origin(hint.__value__) is Context
    return (get_origin(hint) or hint) is Context


def _names_context(text: str, scope: dict[str, Any]) -> bool:
    wrappers = r"(?:[\w.]*(?:Optional|Union|Annotated)\[|None *[|,]|['\" ])*"
    head = re.match(rf"{wrappers}([\w.]*)", text)
    first, *attributes = (head[1] if head else "").split(".")
    if first not in scope:  # even `Context` may be imported only for type checking
        return [first, *attributes][-1] == "Context"
    named = scope[first]
    for attribute in attributes:
        named = getattr(named, attribute, None)
    return (get_origin(named) or named) is Context


def notes_in(hint: Hint) -> Iterator[str]:
    """The texts in a hint's `Annotated` parts.

    >>> list(notes_in(Annotated[str, "A city."] | None))
    ['A city.']
    """
    arguments = get_args(hint)
    if get_origin(hint) is Annotated:
        for note in arguments[1:]:
            text = getattr(note, "documentation", note)  # of a `typing_extensions.Doc`
            if isinstance(text, str):
                yield text
        arguments = arguments[:1]
    if get_origin(hint) is not Literal:
        for argument in arguments:
            yield from notes_in(argument)
