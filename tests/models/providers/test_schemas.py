"""Tools' schemas as each API takes them, and the calls that come back."""

import json
import re

import pytest
from jsonschema import Draft202012Validator, validate
from pydantic import BaseModel, Field

from fagent import Agent, Call, Message, Think, ToolSpec, run, tool
from fagent.testing import results
from fagent.tools import schema_tool
from tests.models.providers.replies import HELLO, HISTORY, reply
from tests.models.providers.test_recordings import calls_in, walk

SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema")
NUMBER = {"type": "number"}
TEXT = {"type": "string"}


def declared(body):
    """Each declaration, with its schema."""
    return [(node, node[key]) for node in walk(body["tools"]) for key in SCHEMA_KEYS if key in node]


def sent(server, provider, *specs):
    server.will(reply(provider, "Hi"))
    server.model(provider)(Think(messages=HELLO.messages, tools=specs))
    return declared(server.body)


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


AWKWARD = {
    "a tuple": (
        having(p={"type": "array", "prefixItems": [NUMBER, TEXT], "minItems": 2, "maxItems": 2}),
        [{"p": [1, "a"]}],
        {"p": ["a", 1]},
    ),
    "an old tuple in a union": (
        having(p={"anyOf": [{"type": "array", "items": [NUMBER, TEXT], "additionalItems": False}]}),
        [{"p": [1, "a"]}],
        {"p": [1, "a", 2]},
    ),
    "a bare list": (having(p={"type": ["array", "null"]}), [{"p": [{}]}, {"p": None}], {"p": 1}),
    "an old bound": (
        having(p={"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True}),
        [{"p": 1}],
        {"p": 0},
    ),
    "one of two names": (
        {"properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": "x"}, {"b": "x"}],
        {"a": 1},
    ),
    "a union of references": (
        {
            "oneOf": [{"$ref": "#/$defs/Get"}, {"$ref": "#/$defs/Put"}],
            "$defs": {
                "Get": having(op={"const": "get"}) | {"additionalProperties": False},
                "Put": having(op={"const": "put"}, value=NUMBER),
            },
        },
        [{"op": "get"}, {"op": "put", "value": 1}],
        {"value": 1},
    ),
    "an intersection": (
        {"allOf": [having(a=TEXT), having(b=TEXT)]},
        [{"a": "", "b": ""}],
        {"a": ""},
    ),
    "a recursive root": (
        {"$ref": "#/$defs/N", "$defs": {"N": having(n={"anyOf": [NUMBER, {"$ref": "#/$defs/N"}]})}},
        [{"n": {"n": 1}}],
        {"n": {"n": "x"}},
    ),
    "parameters named as keywords": (
        having(items=TEXT, required=TEXT, anyOf=TEXT),
        [{"items": "", "required": "", "anyOf": ""}],
        {"items": ""},
    ),
}


@pytest.mark.parametrize(("schema", "good", "bad"), AWKWARD.values(), ids=AWKWARD)
def test_an_awkward_schema_becomes_an_acceptable_one(server, provider, schema, good, bad):
    [(_, changed)] = sent(server, provider, ToolSpec("f", "", schema))
    Draft202012Validator.check_schema(changed)
    assert changed["type"] == "object" and changed["properties"]
    assert not changed.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    arrays = [node for node in walk(changed) if "array" in str(node.get("type"))]
    assert all(isinstance(node["items"], dict) for node in arrays)
    assert all(map(Draft202012Validator(changed).is_valid, good))
    assert not Draft202012Validator(changed).is_valid(bad)


def test_a_tuple_in_an_answer_has_items(server):
    server.will(reply("openai", '{"value": [1, "a"]}'))
    assert run(Agent(server.model("openai"), output=tuple[int, str]), "Go").answer == (1, "a")
    assert "items" in server.body["text"]["format"]["schema"]["properties"]["value"]


@pytest.mark.parametrize(
    ("provider", "name"), [("anthropic", "a"), ("gemini", "g"), ("openai-chat", "anthropic/claude")]
)
def test_parameter_names_are_mapped_and_back(server, provider, name):
    names = ["城市", "$filter", "page[size]", "x" * 70, "fine"]
    schema = having(**dict.fromkeys(names, TEXT), inner=having(**{"a b": TEXT}))
    received = []

    def fill(seen):
        [(_, changed)] = declared(seen.body)
        arguments = dict.fromkeys(changed["required"], "v")
        arguments["inner"] = dict.fromkeys(changed["properties"]["inner"]["required"], "v")
        received.append(arguments)
        return reply(provider, calls=[("a", "f", arguments)])

    server.will(fill, reply(provider, "Done"))
    lookup = schema_tool(json.dumps, "f", schema)
    trace = run(Agent(server.model(provider, name), [lookup]), "Go")
    assert json.loads(results(trace)[0].content) == dict.fromkeys(names, "v") | {
        "inner": {"a b": "v"}
    }
    assert all(re.fullmatch(r"[A-Za-z_]\w{0,63}", key, re.ASCII) for key in received[0])
    assert [call[2] for call in calls_in(server.body[HISTORY[provider]])] == received
    assert "城市" in json.dumps(server.body["tools"], ensure_ascii=False)


class Seat(BaseModel):
    row: int = Field(ge=1)
    side: str = "aisle"
    meal: str | None = "fish"


@tool(strict=True)
def book(seats: list[Seat], nights: int = 2) -> str:
    """Book seats."""
    return f"{seats[0].side} {seats[0].meal} {nights}"


def test_a_strict_tool_is_declared_so_and_keeps_its_defaults(server, provider):
    arguments = {"seats": [{"row": 1, "meal": None}]}
    if provider.startswith("openai"):  # where every parameter must be given
        arguments = {"seats": [{"row": 1, "side": None, "meal": None}], "nights": None}
    server.will(reply(provider, calls=[("a", "book", arguments)]), reply(provider, "Done"))
    assert results(run(Agent(server.model(provider), [book]), "Go"))[0].content == "aisle None 2"
    [(declaration, schema)] = declared(server.body)
    validate(arguments, schema)
    if provider == "gemini":
        assert server.body["toolConfig"] == {"functionCallingConfig": {"mode": "VALIDATED"}}
        return
    assert declaration["strict"] is True
    for node in walk(schema):
        assert not node.keys() & {"minimum", "default"}
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert (node["required"] == list(node["properties"])) == (provider != "anthropic")


def test_a_schema_that_cannot_be_strict_is_sent_as_it_is(server, provider):
    schema = having(counts={"type": "object", "additionalProperties": NUMBER})
    [(declaration, changed)] = sent(server, provider, ToolSpec("f", "", schema, strict=True))
    assert changed == schema and not declaration.get("strict")


@pytest.mark.parametrize(("optional", "strict"), [(0, 20), (5, 4)])
def test_anthropic_gets_no_more_strict_tools_than_it_takes(server, optional, strict):
    schema = {"type": "object", "properties": {f"p{n}": TEXT for n in range(optional)}}
    specs = [ToolSpec(f"f{n}", "", schema, strict=True) for n in range(25)]
    flags = [found.get("strict", False) for found, _ in sent(server, "anthropic", *specs)]
    assert flags == [True] * strict + [False] * (25 - strict)


def test_fields_about_tools_are_sent_only_with_tools(server, provider):
    extra = {
        "anthropic": {"tool_choice": {"disable_parallel_tool_use": True}},
        "gemini": {"toolConfig": {"functionCallingConfig": {"mode": "AUTO"}}},
    }.get(provider, {"parallel_tool_calls": False})
    model = server.model(provider, extra=extra)
    server.will(*[reply(provider, "Hi")] * 2)
    called = Message("assistant", calls=(Call("f", id="a"),))
    history = [*HELLO.messages, called, Message("tool", "1", call_id="a")]
    model(Think(messages=history))
    assert not server.body.keys() & extra.keys()
    model(Think(messages=history, tools=[ToolSpec("f")]))
    assert server.body.keys() >= extra.keys()
    assert provider != "anthropic" or server.body["tool_choice"]["type"] == "auto"
