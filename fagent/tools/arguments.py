"""A call's arguments as JSON data: reading what the model meant, for every kind of tool.

Models and servers make a few slips that have only one reading. Each is mended only where the
schema refuses the value as it was written, so a valid call is never reinterpreted.
"""

from collections.abc import Iterator
from json import JSONEncoder
from typing import Any, TypeAlias

from pydantic_core import from_json

from fagent.core.errors import ToolError
from fagent.core.messages import Call
from fagent.core.values import Json, make, parse_json

Schema: TypeAlias = dict[str, Any]

_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_ANY_TYPE = frozenset(_TYPES.values())
_encode = JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def invalid(call: Call, problem: object) -> ToolError:
    """The error that tells the model what is wrong with its arguments."""
    return ToolError(f"Invalid arguments for {call.name}: {problem}")


def written_arguments(call: Call) -> dict[str, Json]:
    """The object that the model wrote, even if a server encoded it twice.

    >>> written_arguments(Call("weather", '"{\\\\"city\\\\": \\\\"Oslo\\\\"}"'))
    {'city': 'Oslo'}
    """
    try:
        data = from_json(call.arguments, allow_inf_nan=False)
        if type(data) is str:
            data = from_json(data, allow_inf_nan=False)
    except (ValueError, TypeError) as error:  # a lone surrogate is a TypeError
        raise invalid(call, f"Invalid JSON: {error}") from None
    if type(data) is not dict:
        raise invalid(call, "they are not a valid JSON object")
    return data


def with_arguments(call: Call, written: dict[str, Json], data: dict[str, Json]) -> Call:
    """The call with `data` as its arguments. It is the same object if they are as written."""
    if same_json(data, written) and not call.arguments.lstrip().startswith('"'):
        return call
    return make(Call, name=call.name, arguments=arguments_text(call, data), id=call.id)


def arguments_text(call: Call, data: dict[str, Json]) -> str:
    """The arguments as JSON text. A number such as 1e999 parses, but cannot be written again."""
    try:
        return _encode(data)
    except ValueError as error:
        raise invalid(call, error) from None


def same_json(value: Json, written: Json) -> bool:
    """Whether a value is the JSON data that was written. Unlike `==`, this tells 1 from true.

    >>> same_json([5.0], [5]), same_json([1], [True])
    (True, False)
    """
    if type(value) is not type(written):
        return type(value) is float and type(written) is int and value == written
    if type(value) is dict:
        if len(value) != len(written):
            return False
        for key, item in value.items():
            if key not in written or not same_json(item, written[key]):
                return False
        return True
    if type(value) is list:
        return len(value) == len(written) and all(map(same_json, value, written))
    return bool(value == written)


def mended(data: dict[str, Json], schema: Schema, *, scalars: bool = False) -> dict[str, Json]:
    """The arguments with JSON text decoded, and with no `null` that stands for "left out".

    Text is decoded to a list or an object and, with `scalars`, to a number or a boolean too.

    >>> schema = {"properties": {"tags": {"type": "array"}, "limit": {"type": "integer"}}}
    >>> mended({"tags": '["a"]', "limit": None}, schema)
    {'tags': ['a']}
    """
    result: dict[str, Json] = _mended(data, schema, schema, scalars)
    return result


def _mended(value: Json, schema: Json, root: Schema, scalars: bool) -> Json:
    types = _types(schema, root)
    if isinstance(value, str) and "string" not in types:
        value = _decoded(value, types, scalars)
    if scalars and isinstance(value, float) and value.is_integer() and "number" not in types:
        return int(value)
    if isinstance(value, list):
        return [
            _mended(item, _item_schema(schema, root, index), root, scalars)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    result = {}
    for key, item in value.items():
        inner = _property_schema(schema, root, key)
        if item is None and "null" not in _types(inner, root) and not _requires(schema, root, key):
            continue
        result[key] = _mended(item, inner, root, scalars)
    return result


def _decoded(text: str, types: frozenset[str], scalars: bool) -> Json:
    try:
        value = parse_json(text)
    except ValueError:
        return text
    if _TYPES[type(value)] in types and (scalars or isinstance(value, list | dict)):
        return value
    return text


def _alternatives(schema: Json, root: Schema, depth: int = 0) -> Iterator[Schema]:
    """The plain schemas that a value may match, with references and unions followed."""
    if not isinstance(schema, dict) or depth > 20:  # references may go round in a circle
        yield {}
        return
    inner = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if isinstance(schema.get("$ref"), str):
        inner = [_target(schema["$ref"], root)]
    if "type" in schema or "properties" in schema or not isinstance(inner, list):
        yield schema
        return
    for alternative in inner:
        yield from _alternatives(alternative, root, depth + 1)


def _target(reference: str, root: Schema) -> Json:
    """What a reference inside the schema points to, or None."""
    if not reference.startswith("#"):
        return None
    target: Json = root
    for key in reference.split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return target


def _types(schema: Json, root: Schema) -> frozenset[str]:
    """The JSON types that a schema may accept. When in doubt, that is all of them."""
    found: set[str] = set()
    for alternative in _alternatives(schema, root):
        found |= _own_types(alternative)
    return frozenset(found)


def _own_types(schema: Schema) -> frozenset[str]:
    declared = schema.get("type")
    if isinstance(declared, str):
        declared = [declared]
    if not isinstance(declared, list):
        return _ANY_TYPE
    types = set(map(str, declared))
    if "number" in types:
        types.add("integer")
    if schema.get("nullable"):  # as OpenAPI writes it
        types.add("null")
    return frozenset(types)


def _of_type(name: str, schema: Json, root: Schema) -> list[Schema]:
    return [found for found in _alternatives(schema, root) if name in _own_types(found)]


def _item_schema(schema: Json, root: Schema, index: int) -> Schema:
    choices = []
    for array in _of_type("array", schema, root):
        leading = array.get("prefixItems", array.get("items"))
        if isinstance(leading, list) and index < len(leading):
            choices.append(leading[index])
        else:
            choices.append(array.get("items"))
    return {"anyOf": choices}


def _property_schema(schema: Json, root: Schema, key: str) -> Schema:
    objects = _of_type("object", schema, root)
    named = [found["properties"][key] for found in objects if key in _properties(found)]
    others = [
        found.get("additionalProperties") for found in objects if "patternProperties" not in found
    ]
    return {"anyOf": named or others}


def _properties(schema: Schema) -> Schema:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _requires(schema: Json, root: Schema, key: str) -> bool:
    """Whether leaving a key out would lose something: it is required, or is an entry of a map."""
    naming = [found for found in _of_type("object", schema, root) if key in _properties(found)]
    return all(
        isinstance(found.get("required"), list) and key in found["required"] for found in naming
    )


def with_defaults(data: dict[str, Json], schema: Schema) -> dict[str, Json]:
    """The arguments with the schema's defaults for those that were left out, at every depth.

    >>> with_defaults({}, {"properties": {"force": {"type": "boolean", "default": True}}})
    {'force': True}
    """
    result: dict[str, Json] = _with_defaults(data, schema, schema)
    return result


def _with_defaults(value: Json, schema: Json, root: Schema) -> Json:
    if isinstance(value, list):
        return [
            _with_defaults(item, _item_schema(schema, root, index), root)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    result = {
        key: _with_defaults(item, _property_schema(schema, root, key), root)
        for key, item in value.items()
    }
    objects = _of_type("object", schema, root)
    if len(objects) != 1:  # in a union, nothing says whose defaults apply
        return result
    for key, inner in _properties(objects[0]).items():
        if key in result or not isinstance(inner, dict) or "default" not in inner:
            continue
        # Many schemas give a string the default null, to say that it has none.
        if _TYPES[type(inner["default"])] in _types(inner, root):
            result[key] = parse_json(_encode(inner["default"]))  # a copy, which the tool may change
    return result
