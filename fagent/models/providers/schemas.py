"""JSON Schemas, changed into forms that the APIs accept.

A changed schema may allow more than its original. That is safe, as arguments and answers are
checked against the original when they arrive.
"""

import re
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

from toolz import unique

from fagent.core.values import json_text
from fagent.models.providers.requests import Record

Schema: TypeAlias = Any  # an object, or true or false

_HOLD_ONE = ("items", "additionalProperties", "contains", "not", "if", "then", "else")
_HOLD_LIST = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_HOLD_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_REFUSED_AT_ROOT = ("anyOf", "oneOf", "allOf", "not", "if", "then", "else", "enum", "const")
_ENFORCED = ("type", "enum", "const", "$ref", "description")
_DROPPED = ("title", "required", "additionalProperties", "discriminator")


class NotStrict(ValueError):
    """No schema in the providers' strict subset has this meaning."""


def mapped(change: Callable[[Record], Record], schema: Schema) -> Schema:
    """A copy with `change` applied to each schema in it, from the inside out.

    >>> mapped(lambda inner: inner | {"title": "T"}, {"items": {}})
    {'items': {'title': 'T'}, 'title': 'T'}
    """
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_LIST and isinstance(value, list):
            copy[key] = [mapped(change, inner) for inner in value]
        elif key in _HOLD_NAMED and isinstance(value, dict):
            copy[key] = {name: mapped(change, inner) for name, inner in value.items()}
        elif key in _HOLD_ONE:
            copy[key] = mapped(change, value)
    return change(copy)


def every_schema(schema: Schema) -> list[Record]:
    """The schema, and each schema in it.

    >>> len(every_schema({"anyOf": [{"type": "null"}, {"type": "string"}]}))
    3
    """
    found = []

    def keep(inner: Record) -> Record:
        found.append(inner)
        return inner

    mapped(keep, schema)
    return found


def portable(schema: Schema) -> Schema:
    """The schema in the current draft, with `items` on each array, as OpenAI demands.

    >>> portable({"type": "array", "prefixItems": [{"type": "number"}] * 2, "maxItems": 2})
    {'type': 'array', 'maxItems': 2, 'items': {'type': 'number'}}
    """
    return mapped(lambda inner: _with_items(_in_current_draft(inner)), schema)


def _in_current_draft(schema: Record) -> Record:
    schema.pop("$schema", None)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    for key, kind in (("required", list), ("properties", dict), ("description", str)):
        if not isinstance(schema.get(key, kind()), kind):
            del schema[key]
    return schema


def _with_items(schema: Record) -> Record:
    members = schema.get("prefixItems")
    if not members:
        schema.pop("prefixItems", None)
        if "array" in _types(schema):
            schema.setdefault("items", {})
        return schema
    if schema.get("items") is False:
        schema["maxItems"] = len(members)
    if schema.get("maxItems") == len(members):
        schema["items"] = _any_of(members)
        if schema["items"] == members[0]:  # they are all alike
            del schema["prefixItems"]
    elif not isinstance(schema.get("items"), dict):
        schema["items"] = {}
    return schema


def _types(schema: Record) -> list[Any]:
    kind = schema.get("type")
    return kind if isinstance(kind, list) else [kind]


def _any_of(choices: list[Schema]) -> Schema:
    different = list(unique(choices, key=json_text))
    return different[0] if len(different) == 1 else {"anyOf": different}


def with_note(schema: Record, note: str) -> Record:
    """The schema with a note at the end of its description.

    >>> with_note({"description": "An age."}, "In years.")
    {'description': 'An age. In years.'}
    """
    return schema | {"description": f"{schema.get('description', '')} {note}".lstrip()}


def alternatives(schema: Schema, root: Record, seen: tuple[str, ...] = ()) -> Iterator[Record]:
    """The schema and the members of its unions, with references followed.

    >>> list(alternatives({"$ref": "#/$defs/A"}, {"$defs": {"A": {"type": "null"}}}))
    [{'$ref': '#/$defs/A'}, {'type': 'null'}]
    """
    if not isinstance(schema, dict):
        return
    yield schema
    if "$ref" in schema and schema["$ref"] not in seen:
        yield from alternatives(_referred(schema["$ref"], root), root, (*seen, schema["$ref"]))
    for member in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from alternatives(member, root, seen)


def _referred(reference: str, root: Record) -> Schema:
    found: Schema = root
    for key in reference.split("/")[1:]:
        key = key.replace("~1", "/").replace("~0", "~")
        found = found.get(key, {}) if isinstance(found, dict) else {}
    return found if reference.startswith("#") else {}


def as_object(schema: Record) -> Record:
    """The schema with a plain object at its root. What that loses goes in its description.

    >>> either = {"anyOf": [{"properties": {"id": {}}}, {"properties": {"name": {}}}]}
    >>> as_object(either)["properties"]
    {'id': {}, 'name': {}}
    """
    if not schema.keys() & {"$ref", *_REFUSED_AT_ROOT}:
        return schema | {"type": "object", "properties": schema.get("properties", {})}
    properties, required = _fields(schema, schema, ())
    # `additionalProperties` stood beside fewer properties than the object has now.
    left_out = ("$ref", "additionalProperties", *_REFUSED_AT_ROOT)
    plain = {key: value for key, value in schema.items() if key not in left_out}
    plain |= {"type": "object", "properties": properties, "required": required}
    if lost := {key: schema[key] for key in _REFUSED_AT_ROOT if key in schema}:
        return with_note(plain, f"The arguments must also fit {json_text(lost)}")
    return plain


def _fields(schema: Schema, root: Record, seen: tuple[str, ...]) -> tuple[Record, list[str]]:
    """Every property that the object may have, and the names that it must have."""
    if not isinstance(schema, dict):
        return {}, []
    properties = dict(schema.get("properties", {}))
    required = list(schema.get("required", ()))
    parts = [_fields(member, root, seen) for member in schema.get("allOf", ())]
    if "$ref" in schema and schema["$ref"] not in seen:
        parts.append(_fields(_referred(schema["$ref"], root), root, (*seen, schema["$ref"])))
    for key in ("anyOf", "oneOf"):
        if schema.get(key):
            parts.append(_either([_fields(member, root, seen) for member in schema[key]]))
    parts += [(_fields(schema.get(key), root, seen)[0], []) for key in ("then", "else")]
    for more, needed in parts:
        properties |= {name: inner for name, inner in more.items() if not properties.get(name)}
        required += needed
    return properties, list(unique(required))


def _either(members: list[tuple[Record, list[str]]]) -> tuple[Record, list[str]]:
    choices: dict[str, list[Schema]] = {}
    for properties, _ in members:
        for name, inner in properties.items():
            choices.setdefault(name, []).append(inner)
    always = [name for name in members[0][1] if all(name in needed for _, needed in members)]
    return {name: _any_of(found) for name, found in choices.items()}, always


def strict(schema: Schema, optional: Callable[[Record], Record] | None = None) -> Record:
    """The schema with each object closed, and with bounds moved to descriptions.

    Each property is made required, after `optional` has changed those that were not. Without that
    function they stay optional. It raises `NotStrict` if the meaning cannot be kept.

    >>> strict({"type": "integer", "minimum": 0})
    {'type': 'integer', 'description': '{"minimum": 0}'}
    """
    if not isinstance(schema, dict) or schema.keys() & {"allOf", "not", "if", "prefixItems"}:
        raise NotStrict("it uses a keyword outside the strict subset")
    closed: Record = {}
    unenforced = {}
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions"):
            closed[key] = {name: strict(inner, optional) for name, inner in value.items()}
        elif key in ("anyOf", "oneOf"):
            closed["anyOf"] = [strict(inner, optional) for inner in value]
        elif key == "items":
            closed[key] = strict(value, optional)
        elif key in _ENFORCED:
            closed[key] = value
        elif key not in _DROPPED:
            unenforced[key] = value
    return _finished(closed | _closing(schema, closed, optional), unenforced)


def _closing(schema: Record, closed: Record, optional: Callable[[Record], Record] | None) -> Record:
    """The keywords that close an object."""
    if "object" not in _types(schema):
        return {}
    is_open = schema.get("additionalProperties", False) is not False
    if is_open or "properties" not in schema or "patternProperties" in schema:
        raise NotStrict("its keys are free")
    required = [name for name in schema["properties"] if name in schema.get("required", ())]
    if optional is None:
        return {"required": required, "additionalProperties": False}
    properties = {
        name: inner if name in required else optional(inner)
        for name, inner in closed["properties"].items()
    }
    return {"properties": properties, "required": list(properties), "additionalProperties": False}


def _finished(closed: Record, unenforced: Record) -> Record:
    if "$ref" in closed:  # nothing may stand beside a reference
        return {"$ref": closed["$ref"]}
    if not closed.keys() & {"type", "anyOf", "enum", "const"}:
        raise NotStrict("it allows anything")
    return with_note(closed, json_text(unenforced)) if unenforced else closed


def is_recursive(schema: Record) -> bool:
    """Whether a schema refers to itself, at any remove.

    >>> is_recursive({"$defs": {"Tree": {"items": {"$ref": "#/$defs/Tree"}}}})
    True
    """
    uses = {
        name: re.findall(r'"#/(?:\$defs|definitions)/([^"]+)"', json_text(inner))
        for name, inner in (schema.get("$defs", {}) | schema.get("definitions", {})).items()
    }
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return True
    return '"$ref": "#"' in json_text(schema)


def count_unions(schema: Record) -> int:
    """How many unions a schema has.

    >>> count_unions({"items": {"type": ["string", "null"]}})
    1
    """
    return sum("anyOf" in inner or len(_types(inner)) > 1 for inner in every_schema(schema))
