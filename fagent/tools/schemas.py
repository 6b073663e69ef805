"""Python types as JSON Schemas and validators, by pydantic."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from fagent.core.text import clip
from fagent.core.values import json_text


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and the model would pay for them on every turn."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    schema = adapter.json_schema(schema_generator=_Untitled)
    schema.pop("title", None)
    return schema


def problems(error: ValidationError) -> str:
    """What is wrong, in words that a model can act on."""
    found = error.errors(include_url=False)
    return listed([f"{clip('.'.join(map(str, e['loc'])))}: {e['msg']}".lstrip(": ") for e in found])


def listed(found: list[str]) -> str:
    """The first ten problems, and how many more there are."""
    shown = "; ".join(found[:10])
    return f"{shown}; and {len(found) - 10} more" if len(found) > 10 else shown


class Output:
    """The type of an agent's answer."""

    def __init__(self, kind: Any) -> None:
        self.adapter: TypeAdapter[Any] = TypeAdapter(kind)
        self.schema = json_text(schema_of(self.adapter))

    def check(self, text: str) -> str:
        """The JSON in a reply. Raises `ValueError`, saying why, unless it is a valid answer."""
        fenced = re.fullmatch(r"```\w*\s(.*)```", text.strip(), re.DOTALL)
        text = fenced[1].strip() if fenced else text
        self.parse(text)
        return text

    def parse(self, text: str) -> Any:
        try:
            return self.adapter.validate_json(text)
        except ValidationError as error:
            raise ValueError(problems(error)) from None


output_of: Callable[[Any], Output] = lru_cache(maxsize=256)(Output)
