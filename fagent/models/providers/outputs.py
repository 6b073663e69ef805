"""An answer's JSON Schema, in the form that providers can enforce. The loop checks the rest."""

import re
from contextlib import suppress
from dataclasses import dataclass

from toolz import identity

from fagent.core.effects import Think
from fagent.core.values import parse_json
from fagent.models.providers.requests import Record
from fagent.models.providers.schemas import NotStrict, portable, strict


@dataclass(frozen=True)
class Output:
    """How a request asks for its answer: with a `schema`, or else in the system prompt."""

    system: str
    schema: Record | None = None
    strict: bool = False
    wrapped: bool = False


def prompted(think: Think) -> Output:
    """Ask for the answer's type in the system prompt.

    >>> prompted(Think(output='{"type": "integer"}')).system[-32:]
    'JSON Schema: {"type": "integer"}'
    """
    if not think.output:
        return Output(think.system)
    ask = f"Give your final answer as JSON alone, fitting this JSON Schema: {think.output}"
    return Output(f"{think.system}\n\n{ask}".lstrip())


def output_of(think: Think, native: bool) -> Output:
    """The schema with an object at its root, and made strict where that keeps its meaning.

    >>> output_of(Think(output='{"type": "integer"}'), native=True).schema["properties"]
    {'value': {'type': 'integer'}}
    """
    if not (think.output and native):
        return prompted(think)
    schema = portable(parse_json(think.output))
    wrapped = schema.get("type") != "object" or "anyOf" in schema or "oneOf" in schema
    if wrapped:
        shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]} | shared
    try:
        return Output(think.system, strict(schema, optional=identity), strict=True, wrapped=wrapped)
    except NotStrict:
        return Output(think.system, schema, strict=False, wrapped=wrapped)


def unwrapped(text: str) -> str:
    """The value in `{"value": ...}`, digit for digit. Any other text is left for the check.

    >>> unwrapped('Here it is: {"value": [1.10]}')
    '[1.10]'
    """
    if found := re.fullmatch(r'[^{\[]*\{\s*"value"\s*:(.*)\}[^{}\]]*', text, re.DOTALL):
        with suppress(ValueError):
            parse_json(found[1])
            return found[1].strip()
    return text
