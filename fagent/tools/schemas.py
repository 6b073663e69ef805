"""Python types as JSON Schemas and validators, by pydantic."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from fagent.core.errors import UsageError
from fagent.core.text import clip
from fagent.core.values import Json, json_text
from fagent.tools.hints import Hint, notes_in
from fagent.tools.json_values import name_for_model
from fagent.tools.twins import for_pydantic


class _ForModels(GenerateJsonSchema):
    """Writes schemas with the notes in `Annotated[str, "a note"]`, and with no titles."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # a title repeats the name, and the model would pay for it on every turn

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return _with_notes(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        return _with_notes(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        return _with_notes(super().typed_dict_schema(schema), schema.get("cls"))


def _with_notes(schema: JsonSchemaValue, owner: type | None) -> JsonSchemaValue:
    hints = {}
    with suppress(NameError, TypeError):  # pydantic may have found names that only it can see
        hints = get_type_hints(owner, include_extras=True)
    fields = getattr(owner, "__pydantic_fields__", {})
    for name, hint in hints.items():
        for note in notes_in(hint):
            key = name_for_model(name, fields.get(name) or FieldInfo.from_annotation(hint))
            add_description(schema.get("properties", {}).get(key, {}), note)
    return schema


def add_description(schema: dict[str, Json], text: str) -> None:
    """Add to a schema's description, so that no text of its author's replaces another."""
    known = schema.get("description", "")
    if text not in known:
        items = {**schema, "description": f"{known}\n{text}".strip()}
        schema.clear()
        schema.update(sorted(items.items()))  # pydantic's own order


def schema_of(adapter: TypeAdapter[Any]) -> dict[str, Json]:
    """The JSON Schema of a type, as a model is shown it.

    >>> schema_of(TypeAdapter(list[int]))
    {'items': {'type': 'integer'}, 'type': 'array'}
    """
    schema: dict[str, Json] = _as_strict_json(adapter.json_schema(schema_generator=_ForModels))
    schema.pop("title", None)
    return schema


def _as_strict_json(schema: Json) -> Json:
    """The schema without each default or bound that is infinite, which no API would accept."""
    if isinstance(schema, list):
        return [_as_strict_json(item) for item in schema if not _is_infinite(item)]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _as_strict_json(item)
        for key, item in schema.items()
        if not (_is_infinite(item) or (key == "default" and _is_unfit_default(item)))
    }


def _is_infinite(value: Json) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _is_unfit_default(default: Json) -> bool:
    """Whether a default is a secret's stars, or has an infinity inside it."""
    is_parameter_named_default = isinstance(default, dict) and "type" in default
    return default == "**********" or (
        not is_parameter_named_default and _as_strict_json(default) != default
    )


def problems(error: ValidationError) -> str:
    """What is wrong, in words that a model can act on."""
    lines = []
    for problem in error.errors(include_url=False):
        place = clip(".".join(map(str, problem["loc"])))
        lines.append(f"{place}: {problem['msg']}" if place else problem["msg"])
    return listed(lines)


def listed(found: list[str]) -> str:
    """The first ten problems, and how many more there are.

    >>> listed(["a: too long", "b: missing"])
    'a: too long; b: missing'
    """
    shown = "; ".join(found[:10])
    return f"{shown}; and {len(found) - 10} more" if len(found) > 10 else shown


class Output:
    r"""The type of an agent's answer.

    >>> Output(list[int]).check("Here they are:\n```json\n[2, 3]")
    '[2, 3]'
    """

    def __init__(self, kind: Hint) -> None:
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(for_pydantic(kind))
            self.schema = json_text(schema_of(self.adapter))
        except PydanticUserError as error:
            cause = error.message.split(". ")[0]
            raise UsageError(f"A model cannot write this output type: {cause}.") from None

    def check(self, text: str) -> str:
        """The JSON in a reply. Raises `ValueError`, saying why, unless it has one valid answer."""
        try:
            self.parse(text)
        except ValueError:
            values = _json_values_in(text)
            if not values:
                raise
            return self._the_answer_among(values)
        return text

    def _the_answer_among(self, values: list[str]) -> str:
        valid = [value for value in values if self._accepts(value)]
        answer = valid[0] if valid else max(values, key=len)
        self.parse(answer)
        # A citation such as [1] is no rival to an object, but a draft of that object is.
        if len(valid) > 1 or sum(value[0] == answer[0] for value in values) > 1:
            raise ValueError("the reply holds several JSON values; give only the answer")
        return answer

    def _accepts(self, text: str) -> bool:
        try:
            self.parse(text)
        except ValueError:
            return False
        return True

    def parse(self, text: str) -> Any:
        """The value of an answer. Raises `ValueError`, saying why, if it is not valid."""
        try:
            return self.adapter.validate_json(text)
        except ValidationError as error:
            raise ValueError(problems(error)) from None


# An object or a list may begin anywhere. Any other value must have a line to itself.
_VALUE_START = re.compile(
    r"""\{(?=\s*["'}]|\s*\w+\s*:)|\[(?=\s*(?:[-\d"'{\[\]]|true|false|null))"""
    r"""|^(?:```\w* )?[ \t]*(?P<scalar>"(?:[^"\\\n]|\\.)*"|-?\d[\d.eE+-]*(?<!\.)|true|false|null)"""
    r"""[ \t\r`]*$""",
    re.MULTILINE,
)


def _json_values_in(text: str) -> list[str]:
    """The different JSON values that stand in a text.

    There are none if one is broken or cut off, as a part of it could be taken for the whole.
    """
    values = []
    position = 0
    while start := _VALUE_START.search(text, position):
        if start["scalar"]:
            values.append(start["scalar"])
            position = start.end()
            continue
        try:
            _, position = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            return []
        values.append(text[start.start() : position])
    return list(dict.fromkeys(values))


output_of: Callable[[Hint], Output] = lru_cache(maxsize=256)(Output)
