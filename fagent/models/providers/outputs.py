"""An answer's JSON Schema, in the form that providers can enforce. `perform` checks the rest."""

import re
from contextlib import suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from fagent.core.effects import Think
from fagent.core.values import json_text, parse_json
from fagent.models.providers.requests import Record

_ENFORCED = {"type", "enum", "const", "$ref", "description"}
_DROPPED = {"default", "title", "required", "additionalProperties", "discriminator"}
_MAX_UNIONS = 16  # Anthropic's limit for one request


@dataclass(frozen=True)
class Output:
    """How a request asks for its answer: with a `schema`, or else in the system prompt."""

    system: str
    schema: Record | None = None
    strict: bool = False
    wrapped: bool = False


def prompted(think: Think) -> Output:
    ask = f"Give your final answer as JSON alone, fitting this JSON Schema: {think.output}"
    return Output(f"{think.system}\n\n{ask}".lstrip() if think.output else think.system)


def output_of(think: Think, native: bool) -> Output:
    """The schema with an object at its root, and made strict where that keeps its meaning."""
    if not (think.output and native):
        return prompted(think)
    schema = parse_json(think.output)
    if wrapped := schema.get("type") != "object":
        shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]} | shared
    try:
        return Output(think.system, _closed(schema), True, wrapped)
    except ValueError:
        return Output(think.system, schema, False, wrapped)


def _closed(schema: Any) -> Record:
    """Every object closed and every property required, with bounds moved to descriptions."""
    if not isinstance(schema, dict) or schema.keys() & {"allOf", "not", "if", "prefixItems"}:
        raise ValueError("not in the strict subset")
    closed: Record = {}
    told = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            closed[key] = {name: _closed(inner) for name, inner in value.items()}
        elif key in ("anyOf", "oneOf"):
            closed["anyOf"] = [_closed(inner) for inner in value]
        elif key == "items":
            closed[key] = _closed(value)
        elif key in _ENFORCED:
            closed[key] = value
        elif key not in _DROPPED:
            told[key] = value
    if schema.get("type") == "object":
        if "properties" not in schema or schema.get("additionalProperties"):
            raise ValueError("its keys are free")
        closed |= {"required": list(schema["properties"]), "additionalProperties": False}
    if not closed.keys() & {"type", "anyOf", "enum", "const", "$ref"}:
        raise ValueError("it allows anything")
    if told:
        closed["description"] = f"{closed.get('description', '')} {json_text(told)}".lstrip()
    return {"$ref": closed["$ref"]} if "$ref" in closed else closed


def is_simple(schema: Record) -> bool:
    """Whether a schema has no recursion, and few unions."""
    uses = {
        name: re.findall(r'"#/\$defs/([^"]+)"', json_text(inner))
        for name, inner in schema.get("$defs", {}).items()
    }
    with suppress(ValueError):
        TopologicalSorter(uses).prepare()
        return json_text(schema).count('"anyOf"') <= _MAX_UNIONS
    return False


def unwrapped(text: str) -> str:
    """The value in `{"value": ...}`, digit for digit. Any other text is left for the check.

    >>> unwrapped('{"value": [1.10]}')
    '[1.10]'
    """
    if found := re.fullmatch(
        r'(?:```\w*\s*)?\{\s*"value"\s*:(.*)\}\s*(?:```)?', text.strip(), re.DOTALL
    ):
        with suppress(ValueError):
            parse_json(found[1])
            return found[1].strip()
    return text
