"""Typed functions as tools."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass, replace
from types import GeneratorType
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from fagent.core.errors import UsageError
from fagent.core.messages import Call, ToolSpec
from fagent.core.values import Json
from fagent.tools.arguments import (
    arguments_text,
    invalid,
    mended,
    same_json,
    with_arguments,
    written_arguments,
)
from fagent.tools.json_values import ABSENT, as_json, with_aliases
from fagent.tools.kinds import Context, Validated, describe, invoke, is_async, validate
from fagent.tools.schemas import problems
from fagent.tools.signatures import Signature, parameters_of, read_signature, unbound


@dataclass(frozen=True, repr=False)
class Function:
    """The kind of tool that a callable becomes."""

    function: Callable[..., Any]
    signature: Signature
    is_async: bool
    builds: type | None = None  # for a `singledispatch` function: the dataclass that it is given

    @property
    def takes_context(self) -> bool:
        """Whether it can read the state."""
        return bool(self.signature.contexts)

    def __repr__(self) -> str:
        return f"<Function {self.signature.spec.name}>"  # a `partial` would show what it binds


@describe.register
def _describe(kind: Function) -> ToolSpec:
    return kind.signature.spec


@validate.register
def _validate(kind: Function, call: Call, spec: ToolSpec | None = None) -> Validated:
    signature = kind.signature
    if signature.exact is not None:  # most calls need no converting, and so no second reading
        try:
            values = signature.exact(call.arguments)
            if len(values) == len(signature.names):
                return Validated(call, values)
        except ValidationError:
            pass
    written = written_arguments(call)
    try:
        values = signature.validate(call.arguments)
    except ValidationError:
        return _validate_mended(signature, call, written)
    if len(values) == len(signature.names) and same_json(values, written):
        return Validated(call, values)
    return Validated(with_arguments(call, written, _as_data(signature, values, written)), values)


def _validate_mended(signature: Signature, call: Call, written: dict[str, Json]) -> Validated:
    meant = mended(written, signature.spec.schema)
    try:
        values = signature.validate(arguments_text(call, meant))
    except ValidationError as error:
        raise invalid(call, problems(error)) from None
    return Validated(with_arguments(call, written, _as_data(signature, values, meant)), values)


def _as_data(
    signature: Signature, values: dict[str, object], written: dict[str, Json]
) -> dict[str, Json]:
    """The values and the defaults as JSON data, under the names that the model uses."""
    data: dict[str, Json] = {}
    for parameter, name in signature.names.items():
        if parameter in signature.private and parameter not in values:
            continue
        value = values.get(parameter, signature.defaults.get(parameter, ABSENT))
        item = ABSENT if value is ABSENT else as_json(value, written.get(name, ABSENT))
        if item is not ABSENT:
            data[name] = item
    if signature.nested_aliases:
        data = with_aliases(data, written, signature.nested_aliases)
    return data


@invoke.register
def _invoke(kind: Function, context: Context) -> object:  # type: ignore[type-arg]
    values = context.validated
    if values is None:
        values = _validate(kind, context.call).values
    value = _called(kind, values, context)
    # A generator's body runs only as it is read, and an error in it is the tool's own.
    return list(value) if type(value) is GeneratorType else value


def _called(kind: Function, values: dict[str, Any], context: Context[object]) -> object:
    signature = kind.signature
    if kind.builds is not None:
        return kind.function(kind.builds(**values), **dict.fromkeys(signature.contexts, context))
    if signature.contexts:
        values = values | dict.fromkeys(signature.contexts, context)
    if not (signature.positional or signature.star):
        return kind.function(**values)
    named = dict(values)
    leading = [named.pop(name, signature.defaults.get(name)) for name in signature.positional]
    if signature.star:
        leading += named.pop(signature.star, [])
    return kind.function(*leading, **named)


def functions_of(function: Any) -> Iterator[Function]:
    """One tool for a callable; for a `singledispatch` function, one for each of its dataclasses.

    >>> def greet(name: str): ...
    >>> list(functions_of(greet))
    [<Function greet>]
    """
    if not (hasattr(function, "registry") and hasattr(function, "dispatch")):
        yield Function(function, _cached_signature(function), is_async(function))
        return
    commands = [kind for kind in function.registry if is_dataclass(kind)]
    if not commands:
        raise UsageError(f"{function.__name__} has no tools: register a dataclass on it.")
    for command in commands:
        yield _case(command, function.registry[command])


def _case(command: Any, handler: Callable[..., object]) -> Function:
    """The tool for one dataclass of a `singledispatch` function."""
    has_no_docstring = (command.__doc__ or "").startswith(f"{command.__name__}(")
    signature = read_signature(command, inspect.getdoc(handler if has_no_docstring else command))
    contexts = tuple(p.name for p in parameters_of(handler) if p.annotation is Context)
    return Function(handler, replace(signature, contexts=contexts), is_async(handler), command)


# Building a validator takes a millisecond, and a server makes its agent again for each request.
_signatures: WeakKeyDictionary[Callable[..., object], Signature] = WeakKeyDictionary()


def _cached_signature(function: Callable[..., object]) -> Signature:
    if not inspect.isfunction(function):
        return read_signature(function, _docstring(unbound(function)[0]))
    if function not in _signatures:
        _signatures[function] = read_signature(function, inspect.getdoc(function))
    return _signatures[function]


def _docstring(function: object) -> str:
    """For an object that can be called, this is its class's docstring and its `__call__`'s."""
    parts = [inspect.getdoc(function)]
    method = type(function).__call__
    if inspect.isfunction(method) and not hasattr(function, "__wrapped__") and method.__doc__:
        parts.append(inspect.getdoc(method))
    return "\n\n".join(filter(None, parts))
