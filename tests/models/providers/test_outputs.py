"""Typed answers: the schema that is sent, and the answer that is read."""

import json
from dataclasses import dataclass
from typing import Any

import pytest
from jsonschema import validate
from pydantic import BaseModel, Field

from fagent import (
    Agent,
    run,
)
from tests.models.providers.replies import reply
from tests.models.providers.server import PROVIDERS
from tests.models.providers.test_recordings import walk
from tests.models.providers.test_requests import weather


class City(BaseModel):
    title: str = Field(min_length=2)
    default: int | None = None


@dataclass
class Tree:
    branches: "list[Tree]"


@pytest.mark.parametrize(
    ("kind", "value", "enforced"),
    [
        (City, {"title": "Oslo", "default": None}, PROVIDERS),
        (list[City], [{"title": "Oslo", "default": 1}], PROVIDERS),
        (int, 7, PROVIDERS),
        (Tree, {"branches": [{"branches": []}]}, ("openai", "openai-chat", "gemini")),
        (dict[str, Any], {"value": 1}, ("openai", "openai-chat", "gemini")),
    ],
)
def test_an_answer_of_any_type_is_asked_for_and_read(server, provider, kind, value, enforced):
    def fitting(seen):
        found = [n[k] for n in walk(seen.body) for k in ("schema", "responseJsonSchema") if k in n]
        assert bool(found) == (provider in enforced) != (b"this JSON Schema" in seen.raw)
        written = value
        for schema in found:
            written = {"value": value} if "value" in schema.get("properties", ()) else value
            validate(written, schema)
            if provider == "anthropic" or b'"strict":true' in seen.raw:
                assert schema["type"] == "object" and b'"minLength"' not in seen.raw
                for node in (node for node in walk(schema) if node.get("type") == "object"):
                    assert node["additionalProperties"] is False
                    assert node["required"] == list(node["properties"])
        return reply(provider, json.dumps(written))

    server.will(fitting)
    assert (
        json.loads(run(Agent(server.model(provider), output=kind), "Go").state["answer"]) == value
    )


@pytest.mark.parametrize(
    ("provider", "name"), [("openai-chat", "qwen"), ("gemini", "gemini-2.5-pro")]
)
def test_a_schema_that_would_bar_tools_goes_in_the_prompt(server, provider, name):
    server.will(reply(provider, "7"))
    assert run(Agent(server.model(provider, name), [weather], output=int), "Go").answer == 7
    assert b"this JSON Schema" in server.seen[-1].raw
    assert not (server.body.get("response_format") or server.body.get("generationConfig"))
