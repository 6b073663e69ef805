"""Our tools as each API wants them declared, and its calls as our tools want them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from fagent.core.effects import Think
from fagent.core.messages import Call, ToolSpec
from fagent.core.values import json_text, parse_json
from fagent.models.providers import schemas
from fagent.models.providers.history import digest
from fagent.models.providers.requests import Record, Target

_TOOL_NAME = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"
_PARAMETER_NAMES = {"claude": r"[A-Za-z0-9_.-]{1,64}", "gemini": r"[A-Za-z_][A-Za-z0-9_]{0,63}"}


@lru_cache(maxsize=4096)
def wire_name(name: str, allowed: str = _TOOL_NAME) -> str:
    """A name that the API accepts. It depends on no other name, so it never shifts.

    >>> wire_name("add"), wire_name("math.add")[:9]
    ('add', 'math_add_')
    """
    if re.fullmatch(allowed, name):
        return name
    return f"{re.sub(r'^(?=[0-9])|[^A-Za-z0-9_]', '_', name)[:55]}_{digest(name, 8)}"


def real_name(name: str, think: Think) -> str:
    """The name of the tool that was declared under this one.

    >>> real_name(wire_name("math.add"), Think(tools=[ToolSpec("math.add")]))
    'math.add'
    """
    if not re.search(r"_[0-9a-f]{8}$", name):  # `wire_name` did not make it
        return name
    return next((spec.name for spec in think.tools if wire_name(spec.name) == name), name)


class Function(NamedTuple):
    """A tool as one API is told of it. Requests share these schemas, so nothing may change them."""

    name: str
    description: str
    schema: Record
    strict_schema: Record | None  # if the tool asks to be strict, and its schema can be
    wire_names: dict[str, str]  # for the parameters whose own names the API refuses

    def declaration(self, schema_key: str, strict: bool = False) -> Record:
        schema = self.strict_schema if strict else self.schema
        return {"name": self.name, "description": self.description, schema_key: schema}


class Functions:
    """The tools of one request that we run ourselves."""

    def __init__(self, think: Think, target: Target) -> None:
        self._think = think
        self._allowed = _allowed_parameter_names(target)
        # OpenAI's strict mode has no optional parameters, so null stands for one that is left out.
        self._null_is_absent = target.api not in ("anthropic", "gemini")

    @cached_property
    def by_name(self) -> dict[str, Function]:
        return {
            spec.name: _function(spec, self._allowed, self._null_is_absent)
            for spec in self._think.tools
            if not spec.hosted
        }

    def sent_arguments(self, call: Call) -> Any:
        """A past call's arguments. Unreadable ones, sent back, would fail every later request."""
        function = self.by_name.get(call.name)
        if function and function.wire_names:
            return _with_keys(function.wire_names, call.args_or({}))
        return call.args_or({})

    def sent_text(self, call: Call) -> str:
        """As `sent_arguments`, as JSON text."""
        function = self.by_name.get(call.name)
        if function and function.wire_names:
            return json_text(self.sent_arguments(call))
        return call.arguments if call.readable else "{}"

    def received(self, call: Call) -> Call:
        """A call that the model made, in the names and the terms of the tool's own schema."""
        name = real_name(call.name, self._think)
        function = self.by_name.get(name)
        if not (function and (function.wire_names or function.strict_schema) and call.readable):
            return Call(name, call.arguments, call.id)
        arguments = call.args
        if function.strict_schema and self._null_is_absent:
            arguments = _without_absent(arguments, function.schema, function.schema)
        real_names = {wire: real for real, wire in function.wire_names.items()}
        arguments = _with_keys(real_names, arguments)
        return Call(name, call.arguments if arguments == call.args else arguments, call.id)


def _allowed_parameter_names(target: Target) -> str | None:
    """The limit is the model's, so it holds behind another API too."""
    if target.api == "anthropic" or "claude" in target.name:
        return _PARAMETER_NAMES["claude"]
    if target.api == "gemini" or "gemini" in target.name:
        return _PARAMETER_NAMES["gemini"]
    return None


@lru_cache(maxsize=4096)
def _function(spec: ToolSpec, allowed: str | None, null_is_absent: bool) -> Function:
    schema = schemas.as_object(schemas.portable(spec.schema))
    wire_names = {}
    if allowed:
        names = (
            name for inner in schemas.every_schema(schema) for name in inner.get("properties", ())
        )
        wire_names = {name: wire for name in names if (wire := wire_name(name, allowed)) != name}
    if wire_names:
        schema = schemas.mapped(lambda inner: _with_properties_renamed(inner, wire_names), schema)
    strict_schema = None
    if spec.strict:
        with suppress(schemas.NotStrict):
            strict_schema = schemas.strict(schema, optional=_or_null if null_is_absent else None)
    return Function(wire_name(spec.name), spec.description, schema, strict_schema, wire_names)


def _with_properties_renamed(schema: Record, wire_names: Mapping[str, str]) -> Record:
    if "required" in schema:
        schema["required"] = [wire_names.get(name, name) for name in schema["required"]]
    if "properties" in schema:
        properties = {}
        for name, inner in schema["properties"].items():
            if name in wire_names and isinstance(inner, dict):
                inner = schemas.with_note(inner, f"This is {json_text(name)}.")
            properties[wire_names.get(name, name)] = inner
        schema["properties"] = properties
    return schema


def _with_keys(names: Mapping[str, str], value: Any) -> Any:
    """JSON data with some of its keys renamed, at any depth."""
    if isinstance(value, dict):
        return {names.get(key, key): _with_keys(names, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_keys(names, inner) for inner in value]
    return value


def _or_null(schema: Record) -> Record:
    return schema if _allows_null(schema, {}) else {"anyOf": [schema, {"type": "null"}]}


def _allows_null(schema: schemas.Schema, root: Record) -> bool:
    return any("null" in inner.get("type", ()) for inner in schemas.alternatives(schema, root))


def _without_absent(value: Any, schema: schemas.Schema, root: Record) -> Any:
    """The value less each null that only `_or_null` allowed."""
    choices = list(schemas.alternatives(schema, root))
    if isinstance(value, list):
        items = {"anyOf": [choice["items"] for choice in choices if "items" in choice]}
        return [_without_absent(inner, items, root) for inner in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, inner in value.items():
        declared = [c["properties"][name] for c in choices if name in c.get("properties", ())]
        if inner is not None or not declared or _allows_null({"anyOf": declared}, root):
            kept[name] = _without_absent(inner, {"anyOf": declared}, root)
    return kept


def argument_text(arguments: object) -> str:
    """A call's arguments as JSON text, mended where they have only one reading.

    Servers encode them twice, send `{}` to hold their place, and send them whole a second time.
    Arguments that were cut off stay unreadable, so that the call never runs.

    >>> argument_text('"{\\\\"a\\\\": 1}"'), argument_text('{}{"a": 1}'), argument_text('{}{"a": ')
    ('{"a": 1}', '{"a": 1}', '{"a": ')
    """
    if not isinstance(arguments, str):
        return "{}" if arguments is None else json_text(arguments)
    text = re.sub(r'^(\s*\{\s*\})+\s*(?=[{"])', "", arguments)
    if text.strip() in ("", "null", '""'):
        return "{}"
    if text.lstrip().startswith('"'):
        with suppress(ValueError):
            decoded = parse_json(text)
            return argument_text(decoded) if decoded.lstrip().startswith(("{", '"')) else text
    for once in (text.removesuffix("{}"), text[: len(text) // 2]):
        if text in (once + "{}", once + once) and Call("", once).readable:
            return once
    return text
