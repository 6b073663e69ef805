"""Tools whose parameters are given as a JSON Schema."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from jsonschema import (
    Draft4Validator,
    Draft7Validator,
    Draft202012Validator,
    SchemaError,
    ValidationError,
)
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from fagent.core.errors import UsageError
from fagent.core.messages import Call, ToolSpec
from fagent.core.text import clip
from fagent.core.values import Json, parse_json
from fagent.tools.arguments import (
    arguments_text,
    invalid,
    mended,
    with_arguments,
    with_defaults,
    written_arguments,
)
from fagent.tools.kinds import Context, Validated, describe, invoke, validate
from fagent.tools.schemas import listed


@dataclass(frozen=True)
class SchemaTool:
    spec: ToolSpec
    handler: Callable[..., Any] = field(repr=False)
    context: bool = False


def schema_tool(
    handler: Callable[..., Any],
    /,
    name: str,
    parameters: Mapping[str, Any] | str = '{"type": "object", "properties": {}}',
    description: str = "",
    *,
    context: bool = False,
) -> SchemaTool:
    """A tool that checks a call against a JSON Schema, then gives `handler` the arguments' dict.

    Valid arguments arrive as they were written, so the handler applies the schema's defaults.
    Rules and `context.call` have those filled in. The handler may be async. With `context`, it
    gets the `Context` as a second argument.

    >>> schema = {"properties": {"city": {"type": "string"}}}
    >>> describe(schema_tool(lambda arguments: "rain", "weather", schema)).name
    'weather'
    """
    if not (callable(handler) and name and isinstance(name, str) and isinstance(description, str)):
        raise UsageError("Write schema_tool(handler, name, parameters, description).")
    try:
        spec = ToolSpec(name, description, parameters)
        _validator(spec.parameters)
    except (SchemaError, ValueError, TypeError, RecursionError) as error:
        cause = _cause(error)
        raise UsageError(f"The parameters of {name} are not a usable schema: {cause}.") from None
    return SchemaTool(spec, handler, context)


@describe.register
def _describe(kind: SchemaTool) -> ToolSpec:
    return kind.spec


@validate.register
def _validate(kind: SchemaTool, call: Call, spec: ToolSpec | None = None) -> Validated:
    validator = _validator(kind.spec.parameters)
    written = written_arguments(call)
    arguments = mended(written, validator.schema)
    _check(call, arguments, validator)
    # As with a function, rules see the defaults, and the tool itself applies them.
    judged = _with_valid_defaults(arguments, validator.schema, validator)
    return Validated(with_arguments(call, written, judged), arguments)


def _with_valid_defaults(
    arguments: dict[str, Json], schema: dict[str, Json], validator: Any
) -> dict[str, Json]:
    """A default may break its own schema, as when two exclude each other. Then none is added."""
    filled = with_defaults(arguments, schema)
    return filled if filled == arguments or validator.is_valid(filled) else arguments


@invoke.register
def _invoke(kind: SchemaTool, context: Context) -> Any:  # type: ignore[type-arg]
    arguments = context.validated
    if arguments is None:
        arguments = _validate(kind, context.call).values
    return kind.handler(arguments, context) if kind.context else kind.handler(arguments)


def validate_listed(call: Call, spec: ToolSpec) -> Validated:
    """Validate a call against a schema that a server listed.

    A server converts "7" to 7 and applies its defaults after the rules have judged the call, so
    that is done here first.
    """
    written = written_arguments(call)
    schema = spec.schema
    meant = mended(written, schema, scalars=True)
    validator = _listed_validator("{}" if fault_in_listed(spec.parameters) else spec.parameters)
    _check(call, meant, validator)
    arguments = _with_valid_defaults(meant, schema, validator)
    return Validated(with_arguments(call, written, arguments), arguments)


def fault_in_listed(parameters: str) -> str:
    """Why no draft of JSON Schema can read a schema that a server listed, or "" if one can.

    >>> fault_in_listed('{"type": "object", "required": "id"}')
    "required: 'id' is not of type 'array'"
    """
    try:
        _listed_validator(parameters)
    except (SchemaError, ValueError, TypeError, RecursionError) as error:
        return _cause(error)
    return ""


def _cause(error: Exception) -> str:
    return _problem(error) if isinstance(error, SchemaError) else clip(str(error), 200)


def _check(call: Call, arguments: dict[str, Json], validator: Any) -> None:
    arguments_text(call, arguments)  # refuses 1e999, which parses as infinity
    try:
        found = [_problem(best_match([error])) for error in validator.iter_errors(arguments)]
    except (ValueError, RecursionError, re.error) as error:
        found = [clip(str(error))]
    if found:
        raise invalid(call, listed(sorted(found)))  # their own order changes with the hash seed


def _problem(error: Any) -> str:
    value = repr(error.instance)
    message = clip(error.message.replace(value, clip(value), 1), 500)
    return f"{clip('.'.join(map(str, error.absolute_path)))}: {message}".removeprefix(": ")


@lru_cache(maxsize=4096)
def _validator(parameters: str) -> Any:
    schema = _object_in(parameters)
    draft = _declared_draft(schema)
    draft.check_schema(schema)
    return _validator_in(_exact(draft), schema)


@lru_cache(maxsize=4096)
def _listed_validator(parameters: str) -> Any:
    """Servers often write an older draft than they declare, and patterns that Python lacks."""
    schema = _object_in(parameters)
    declared = _declared_draft(schema)
    for draft in (declared, Draft7Validator, Draft4Validator):
        if draft(draft.META_SCHEMA).is_valid(schema):
            return _validator_in(_without_patterns(draft), schema)
    raise SchemaError.create_from(best_match(declared(declared.META_SCHEMA).iter_errors(schema)))


def _object_in(parameters: str) -> dict[str, Json]:
    schema = parse_json(parameters)
    if not isinstance(schema, dict):
        raise ValueError("it should be a JSON object")
    return schema


def _declared_draft(schema: dict[str, Json]) -> Any:
    return validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)


def _validator_in(draft: Any, schema: dict[str, Json]) -> Any:
    if not draft({"type": schema.get("type", "object")}).is_valid({}):
        raise ValueError("a call's arguments are an object, so its 'type' should be 'object'")
    root = specification_with(draft.META_SCHEMA["$schema"]).create_resource(schema)
    _follow_references(root, REGISTRY.resolver_with_root(root))
    # With `$schema`, a reference to the root would switch to that draft's own validator.
    schema = {key: value for key, value in schema.items() if key != "$schema"}
    # This registry holds only the drafts themselves. The default one would download the rest.
    return draft(schema, registry=REGISTRY)


def _follow_references(resource: Any, resolver: Any) -> None:
    """Refuse now what would otherwise fail on some later call."""
    if ref := resource.contents.get("$ref"):
        try:
            resolver.lookup(ref)
        except Unresolvable:
            why = "is not in the schema, and nothing is fetched; copy its target into $defs"
            raise ValueError(f"the $ref {clip(ref)!r} {why}") from None
    for inner in resource.subresources():
        if isinstance(inner.contents, dict):
            _follow_references(inner, resolver.in_subresource(inner))


@cache
def _exact(draft: Any) -> Any:
    return extend(draft, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]


@cache
def _without_patterns(draft: Any) -> Any:
    """A server's patterns are in its own language's dialect, so they are left for it to check."""
    return extend(_exact(draft), {"pattern": lambda *_: ()})  # type: ignore[no-untyped-call]


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    """In decimals, as JSON writes them: in floats, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")
