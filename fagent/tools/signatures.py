"""From a function's signature and docstring to what the model sees, and to a validator."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from inspect import Parameter
from typing import (
    Annotated,
    Any,
    NotRequired,
    ParamSpecArgs,
    Required,
    Union,
    get_args,
    get_type_hints,
)

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, with_config
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict, is_typeddict

from fagent.core.errors import UsageError
from fagent.core.messages import ToolSpec
from fagent.secrets import is_secret, masked
from fagent.tools.docstrings import split_docstring
from fagent.tools.hints import Hint, get_origin, resolved, signature_of
from fagent.tools.json_values import ABSENT, as_json, name_for_model
from fagent.tools.kinds import Context
from fagent.tools.schemas import add_description, schema_of
from fagent.tools.twins import for_pydantic

_CLOSED = ConfigDict(extra="forbid", allow_inf_nan=False)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True, repr=False)  # a default may be a key
class Signature:
    """What is needed to describe a function, to validate a call to it, and to make that call."""

    spec: ToolSpec
    validate: Callable[[str], dict[str, Any]]  # from JSON text to values, by parameter
    names: dict[str, str]  # of each parameter that the model fills: the name that the model uses
    nested_aliases: dict[str, str]  # the same for fields of `TypedDict`s and plain dataclasses
    defaults: dict[str, object]
    private: frozenset[str]  # the parameters whose defaults are secrets
    contexts: tuple[str, ...]  # the parameters that get the `Context`
    positional: tuple[str, ...]  # those that cannot be passed by name
    star: str | None  # the name of `*args`, which the model writes as a list
    # If each parameter is plain text, a number or a truth: a validator that converts nothing.
    exact: Callable[[str], dict[str, Any]] | None = None


def read_signature(function: Callable[..., object], docstring: str | None) -> Signature:
    """Read a function or a dataclass. Raises `UsageError` if a model could not call it.

    >>> def greet(name: str, times: int = 1): ...
    >>> read_signature(greet, "Say hello.").spec.schema["required"]
    ['name']
    """
    inner, bound = unbound(function)
    name = _name(inner)
    parameters = list(parameters_of(function))
    declared = signature_of(inner).parameters
    if declared and not parameters and all(p.kind in _VARIADIC for p in declared.values()):
        raise UsageError(
            f"{name} takes only *args or **kwargs, so a model cannot tell what to give it. Name "
            "its parameters, or write **kwargs: Unpack[a TypedDict]. If a decorator hides them, "
            "give its wrapper @functools.wraps."
        )
    filled = [parameter for parameter in parameters if parameter.annotation is not Context]
    fields = {parameter.name: _field(parameter) for parameter in filled}
    names = {key: name_for_model(key, FieldInfo.from_annotation(fields[key])) for key in fields}
    adapter, schema = _adapter_and_schema(name, fields)

    not_offered = bound | {p.name for p in parameters if p.annotation is Context}
    description, notes = split_docstring(docstring or "", not_offered | set(names))
    for key in names.keys() & notes.keys():
        add_description(schema["properties"].get(names[key], {}), notes[key])

    star = next((p.name for p in parameters if p.kind is Parameter.VAR_POSITIONAL), None)
    last_positional = Parameter.POSITIONAL_OR_KEYWORD if star else Parameter.POSITIONAL_ONLY
    is_plain = all(_is_plain(parameter) for parameter in filled)
    return Signature(
        ToolSpec(name, description, schema),
        _validator(adapter),
        names,
        nested_aliases=dict(_aliases_in(adapter.core_schema)),
        private=frozenset(p.name for p in filled if _has_secret_default(p)),
        defaults={p.name: p.default for p in filled if p.default is not Parameter.empty},
        contexts=tuple(p.name for p in parameters if p.annotation is Context),
        positional=tuple(p.name for p in parameters if p.kind <= last_positional),
        star=star,
        exact=partial(adapter.validator.validate_json, strict=True) if is_plain else None,
    )


def _is_plain(parameter: Parameter) -> bool:
    has_field = isinstance(parameter.default, FieldInfo)
    return parameter.annotation in (str, int, float, bool) and not has_field


def unbound(function: Any) -> tuple[Any, set[str]]:
    """The callable inside any `partial`s, even under decorators, and the names that they bound."""
    bound: set[str] = set()
    inner = inspect.unwrap(function, stop=_is_partial)
    while _is_partial(inner):
        function = inner.func
        bound.update(inner.keywords or ())
        inner = inspect.unwrap(function, stop=_is_partial)
    return function, bound


def _is_partial(function: object) -> bool:
    return hasattr(function, "func") and hasattr(function, "keywords")  # toolz.curry too


def _name(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def parameters_of(function: Callable[..., object]) -> Iterator[Parameter]:
    """The parameters that are left to fill, each with its type as its annotation."""
    inner, bound = unbound(function)
    module = sys.modules.get(getattr(inner, "__module__", ""))
    scope = getattr(inspect.unwrap(inner), "__globals__", None) or getattr(module, "__dict__", {})
    for name, parameter in signature_of(function).parameters.items():
        if name in bound:
            continue
        try:
            typed = parameter.replace(annotation=resolved(parameter.annotation, scope))
            yield from (p for p in _expanded(typed, inner) if p.name not in bound)
        except NameError as error:
            if parameter.kind in _VARIADIC:
                continue
            raise UsageError(
                f"The type of {_name(inner)}'s parameter {name!r} cannot be found: {error}. "
                "Define or import it at the top of the module."
            ) from None


def _expanded(parameter: Parameter, owner: object) -> Iterator[Parameter]:
    """What a parameter is to the model. `*args` and `**kwargs` count only if they have a type."""
    hint = parameter.annotation
    if parameter.kind is Parameter.VAR_KEYWORD:
        for unpacked in filter(is_typeddict, get_args(hint)):
            if "Unpack" in str(get_origin(hint)):
                yield from _keys(unpacked)
    elif parameter.kind is Parameter.VAR_POSITIONAL:
        if hint not in (Any, object) and not isinstance(hint, ParamSpecArgs):
            yield parameter.replace(annotation=NotRequired[list[hint]])  # type: ignore[valid-type]
    else:
        # A dataclass's signature shows only a placeholder for a default that a factory makes.
        field = getattr(owner, "__dataclass_fields__", {}).get(parameter.name)
        if isinstance(owner, type) and field and callable(field.default_factory):
            parameter = parameter.replace(default=Field(default_factory=field.default_factory))
        yield parameter


def _keys(typed_dict: Hint) -> Iterator[Parameter]:
    for name, hint in get_type_hints(typed_dict, include_extras=True).items():
        if get_origin(hint) not in (Required, NotRequired) and name in typed_dict.__optional_keys__:
            hint = NotRequired[hint]
        yield Parameter(name, Parameter.KEYWORD_ONLY, annotation=hint)


def _field(parameter: Parameter) -> Hint:
    """A parameter as a key of the `TypedDict` that validates all of them."""
    hint = for_pydantic(parameter.annotation)
    default = parameter.default
    if default is Parameter.empty:
        return hint
    if isinstance(default, FieldInfo):
        return Annotated[hint, default]
    if default is None and get_origin(hint) is not Annotated:
        hint = Union[hint, None]  # noqa: UP007 (not every hint takes `|`)
    # Python applies the default; the schema only shows it, where JSON has a form for it.
    if as_json(default) is not ABSENT and not _has_secret_default(parameter):
        with suppress(ValueError):
            shown = sorted(default, key=repr) if isinstance(default, set | frozenset) else default
            hint = Annotated[hint, Field(json_schema_extra={"default": to_jsonable_python(shown)})]
    return NotRequired[hint]


def _has_secret_default(parameter: Parameter) -> bool:
    """As in `api_key: str = os.environ["KEY"]`, which must reach neither a model nor a trace."""
    default = parameter.default
    return isinstance(default, str) and (
        is_secret(parameter.name, default) or masked(default) != default
    )


def _aliases_in(schema: object) -> Iterator[tuple[str, str]]:
    """The aliases in a core schema of pydantic's that cannot be read from a validated value."""
    if isinstance(schema, list | tuple):
        for item in schema:
            yield from _aliases_in(item)
    if not isinstance(schema, dict):
        return
    yield from _aliases_in(list(schema.values()))
    fields = schema["fields"] if schema.get("type") == "typed-dict" else {}
    if schema.get("type") == "dataclass-args":
        fields = {field["name"]: field for field in schema["fields"]}
    for name, field in fields.items():
        if isinstance(field.get("validation_alias"), str):
            yield name, field["validation_alias"]


def _adapter_and_schema(
    name: str, fields: dict[str, Hint]
) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    try:
        arguments = with_config(_CLOSED)(TypedDict(name, fields))  # type: ignore[operator]
        adapter: TypeAdapter[Any] = TypeAdapter(arguments)
        return adapter, schema_of(adapter)
    except PydanticUserError as error:
        raise UsageError(
            f"A model cannot fill in the parameters of {name}: {error.message.split('. ')[0]}. "
            "Use types that JSON can hold, and pass the rest by functools.partial or Context.deps."
        ) from None


def _validator(adapter: TypeAdapter[Any]) -> Callable[[str], dict[str, Any]]:
    validate: Callable[[str], dict[str, Any]] = adapter.validator.validate_json
    types = repr(adapter.core_schema)
    if "'type': 'decimal'" in types:
        validate = partial(_digit_for_digit, validate)
    if "'type': 'generator'" in types:
        validate = partial(_with_iterables_read, validate)
    return validate


def _digit_for_digit(validate: Callable[[str], dict[str, Any]], arguments: str) -> dict[str, Any]:
    """pydantic reads a JSON number as a float first, so one that would be rounded goes as text."""

    def number(digits: str) -> float | str:
        return float(digits) if Decimal(digits) == Decimal(repr(float(digits))) else digits

    with suppress(ValueError, ArithmeticError, RecursionError):
        arguments = json.dumps(json.loads(arguments, parse_float=number))
    return validate(arguments)


def _with_iterables_read(
    validate: Callable[[str], dict[str, Any]], arguments: str
) -> dict[str, Any]:
    """pydantic validates an `Iterable` only as it is read, which would be after the rules."""
    return {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in validate(arguments).items()
    }
