"""The `.register` of a function that dispatches on one of its arguments."""

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

from fagent.core.errors import UsageError


def registrar(define: Callable[[type, Any], None], position: int) -> Callable[..., Any]:
    """Takes the forms of `singledispatch`'s own: a type, an annotated function, or both."""

    def register(kind: Any, function: Any = None) -> Any:
        if function is None and (isinstance(kind, type) or get_args(kind)):
            return lambda function: register(kind, function)
        if function is None:
            kind, function = _annotation(kind, position), kind
        for member in get_args(kind) or (kind,):
            define(member, function)
        return function

    return register


def _annotation(function: Any, position: int) -> Any:
    try:
        name = list(inspect.signature(function).parameters)[position]
        # Only this hint is resolved: the others may name things imported for type checkers alone.
        only = SimpleNamespace(__annotations__={name: function.__annotations__[name]})
        return get_type_hints(only, inspect.unwrap(function).__globals__)[name]
    except (IndexError, KeyError, NameError) as error:
        raise UsageError(
            f"Cannot tell which type {function.__name__} is for. Annotate its parameter number "
            f"{position + 1}, or name the type: .register(MyType)."
        ) from error
