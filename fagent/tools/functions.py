"""Typed functions as tools: the schema comes from the signature and the docstring."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from decimal import Decimal
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from fagent.core.errors import UsageError
from fagent.core.messages import Call, ToolSpec
from fagent.tools.arguments import (
    arguments_text,
    invalid,
    mended,
    same_json,
    with_arguments,
    written_arguments,
)
from fagent.tools.json_values import ABSENT, as_json, name_for_model
from fagent.tools.kinds import Context, Validated, describe, invoke, is_async, validate
from fagent.tools.schemas import problems, schema_of

_CLOSED = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class _Signature:
    spec: ToolSpec
    validate: Callable[[str], dict[str, Any]]
    contexts: tuple[str, ...]  # the parameters that get the `Context`
    positional: tuple[tuple[str, Any], ...]  # those that cannot be named, with their defaults
    names: dict[str, str]  # the name that the model uses for each parameter
    defaults: dict[str, Any]


@dataclass(frozen=True)
class Function:
    function: Callable[..., Any]
    signature: _Signature
    is_async: bool
    builds: type | None = None  # for a `singledispatch` function: the dataclass that it is given


@describe.register
def _describe(kind: Function) -> ToolSpec:
    return kind.signature.spec


@validate.register
def _validate(kind: Function, call: Call, spec: ToolSpec | None = None) -> Validated:
    signature = kind.signature
    written = written_arguments(call)
    meant = written
    try:
        values = signature.validate(call.arguments)
    except ValidationError:
        meant = mended(written, signature.spec.schema)
        try:
            values = signature.validate(arguments_text(call, meant))
        except ValidationError as error:
            raise invalid(call, problems(error)) from None
    else:
        if len(values) == len(signature.names) and same_json(values, written):
            return Validated(call, values)
    data = {}
    for parameter, name in signature.names.items():
        value = (
            values[parameter] if parameter in values else signature.defaults.get(parameter, ABSENT)
        )
        item = as_json(value, meant.get(name, ABSENT))
        if item is not ABSENT:
            data[name] = item
    return Validated(with_arguments(call, written, data), values)


@invoke.register
def _invoke(kind: Function, context: Context) -> Any:  # type: ignore[type-arg]
    signature = kind.signature
    values = context.validated
    arguments = dict(_validate(kind, context.call).values if values is None else values)
    if kind.builds is not None:
        return kind.function(kind.builds(**arguments), **dict.fromkeys(signature.contexts, context))
    for name in signature.contexts:
        arguments[name] = context
    if signature.positional:
        leading = [arguments.pop(name, default) for name, default in signature.positional]
        return kind.function(*leading, **arguments)
    return kind.function(**arguments)


def functions_of(function: Any) -> Iterator[Function]:
    """One tool for a callable; for a `singledispatch` function, one for each of its dataclasses."""
    if not (hasattr(function, "registry") and hasattr(function, "dispatch")):
        yield Function(function, _cached_signature(function), is_async(function))
        return
    cases: dict[Any, Any] = {
        kind: case for kind, case in function.registry.items() if is_dataclass(kind)
    }
    if not cases:
        raise UsageError(f"{function.__name__} has no tools: register a dataclass on it.")
    for kind, case in cases.items():
        generated = (kind.__doc__ or "").startswith(f"{kind.__name__}(")
        own = _signature(kind, inspect.getdoc(case if generated else kind))
        others = list(_parameters(case))[1:]
        contexts = tuple(parameter.name for parameter, hint in others if _is_context(hint))
        yield Function(case, replace(own, contexts=contexts, positional=()), is_async(case), kind)


# Building a validator takes a millisecond, and a server makes its agent again for each request.
_known: WeakKeyDictionary[Any, _Signature] = WeakKeyDictionary()


def _cached_signature(function: Any) -> _Signature:
    if not inspect.isfunction(function):
        return _signature(function, inspect.getdoc(_unbound(function)[0]))
    if function not in _known:
        _known[function] = _signature(function, inspect.getdoc(function))
    return _known[function]


def _unbound(function: Any) -> tuple[Any, set[str]]:
    """The callable inside any `partial`s, even under decorators, and the names that they bound."""
    bound: set[str] = set()
    inner = inspect.unwrap(function, stop=_is_partial)
    while _is_partial(inner):
        function, bound = inner.func, bound | set(inner.keywords or ())
        inner = inspect.unwrap(function, stop=_is_partial)
    return function, bound


def _is_partial(function: Any) -> bool:
    return hasattr(function, "func") and hasattr(function, "keywords")  # toolz.curry too


def _parameters(function: Any) -> Iterator[tuple[inspect.Parameter, Any]]:
    """The parameters that are left to fill, each with its resolved type."""
    inner, bound = _unbound(function)
    module = sys.modules.get(getattr(inner, "__module__", ""))
    scope = getattr(inspect.unwrap(inner), "__globals__", None) or getattr(module, "__dict__", {})
    for name, parameter in inspect.signature(function).parameters.items():
        if name in bound or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        written = Any if parameter.annotation is parameter.empty else parameter.annotation
        try:
            one = SimpleNamespace(__annotations__={name: written})
            yield parameter, get_type_hints(one, scope, include_extras=True)[name]
        except NameError as error:
            raise UsageError(
                f"The type of {_name(inner)}'s parameter {name!r} cannot be found: {error}. "
                "Define or import it at the top of the module."
            ) from None


def _name(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _is_context(hint: Any) -> bool:
    if get_origin(hint) in (Union, UnionType, Annotated):
        return any(map(_is_context, get_args(hint)))
    return (get_origin(hint) or hint) is Context


def _signature(function: Any, docstring: str | None) -> _Signature:
    name, doc = _name(_unbound(function)[0]), docstring_parser.parse(docstring or "")
    notes = {parameter.arg_name: parameter.description for parameter in doc.params}
    parameters = [(_with_factory(function, p), hint) for p, hint in _parameters(function)]
    contexts = tuple(parameter.name for parameter, hint in parameters if _is_context(hint))
    fields = {
        parameter.name: _field(hint, parameter.default, notes.get(parameter.name))
        for parameter, hint in parameters
        if parameter.name not in contexts
    }
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(with_config(_CLOSED)(TypedDict(name, fields)))  # type: ignore[operator]
        schema = schema_of(adapter)
    except PydanticUserError as error:
        raise UsageError(
            f"A model cannot fill in the parameters of {name}: {error.message.split('. ')[0]}. "
            "Use types that JSON can hold, and pass the rest by functools.partial or Context.deps."
        ) from None
    positional = tuple((p.name, p.default) for p, _ in parameters if p.kind is p.POSITIONAL_ONLY)
    spec = ToolSpec(name, (doc.description or "").strip(), schema)
    validate: Any = adapter.validator.validate_json
    if "'type': 'decimal'" in repr(adapter.core_schema):
        validate = partial(_digit_for_digit, validate)
    names = {
        name: name_for_model(name, FieldInfo.from_annotation(hint)) for name, hint in fields.items()
    }
    defaults = {p.name: p.default for p, _ in parameters if p.default is not p.empty}
    return _Signature(spec, validate, contexts, positional, names, defaults)


def _with_factory(function: Any, parameter: inspect.Parameter) -> inspect.Parameter:
    """A dataclass's signature shows only a placeholder for a default that a factory makes."""
    field = getattr(function, "__dataclass_fields__", {}).get(parameter.name)
    if field is None or not callable(field.default_factory):
        return parameter
    return parameter.replace(default=Field(default_factory=field.default_factory))


def _digit_for_digit(validate: Callable[[str], Any], arguments: str) -> Any:
    """pydantic reads a JSON number as a float first, so one that would be rounded goes as text."""

    def number(digits: str) -> float | str:
        return float(digits) if Decimal(digits) == Decimal(repr(float(digits))) else digits

    with suppress(ValueError, ArithmeticError, RecursionError):
        arguments = json.dumps(json.loads(arguments, parse_float=number))
    return validate(arguments)


def _field(hint: Any, default: Any, description: str | None) -> Any:
    if default is None and get_origin(hint) is not Annotated:
        hint = Union[hint, None]  # noqa: UP007 (not every hint takes `|`)
    if description:
        hint = Annotated[hint, Field(description=description)]
    if default is inspect.Parameter.empty:
        return hint
    if isinstance(default, FieldInfo):
        return Annotated[hint, default]
    # Python applies the default; the schema only shows it, where JSON has a form for it.
    with suppress(ValueError):
        shown = sorted(default, key=repr) if isinstance(default, set | frozenset) else default
        hint = Annotated[hint, Field(json_schema_extra={"default": to_jsonable_python(shown)})]
    return NotRequired[hint]
