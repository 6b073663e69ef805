import asyncio
import json
import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from jsonschema import Draft202012Validator

from fagent import Approve, Call, UsageError, arun, held, run, tool
from fagent.rules import approval
from fagent.tools import describe, schema_tool
from tests.kit import act, agent_of, contents
from tests.tools.mcp.helpers import calling, result, results

ORDER = {
    "type": "object",
    "properties": {
        "from": {"type": "string", "maxLength": 5},
        "count": {"type": "integer", "default": 1},
        "price": {"type": "number", "multipleOf": 0.01},
        "parts": {"type": "array", "items": {"$ref": "#"}},
    },
    "required": ["from"],
    "additionalProperties": False,
}
order = schema_tool(repr, "shop.order", ORDER, "Place an order.")


def test_the_model_sees_the_schema_as_it_was_written():
    [spec] = calling([order]).config.tools
    assert (spec.name, spec.description) == ("shop.order", "Place an order.")
    assert spec.parameters == json.dumps(ORDER)


@pytest.mark.parametrize(
    "arguments",
    [
        {"from": "北京"},
        {"count": 2.0, "from": "a"},
        {"from": "a", "price": 19.99, "count": 10**30},
        {"from": "a", "parts": [{"from": "b", "parts": []}]},
    ],
)
def test_valid_arguments_reach_the_handler_unchanged(arguments):
    assert result(order, "shop.order", arguments).content == repr(arguments)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({}, "'from' is a required property"),
        ({"from": "a", "count": "2"}, "count: '2' is not of type 'integer'"),
        ({"from": "a", "count": True}, "count: True is not of type 'integer'"),
        ({"from": "a", "price": 0.015}, "price: 0.015 is not a multiple of 0.01"),
        ({"from": "a", "to": "b"}, "'to' was unexpected"),
        ({"from": "a" * 10**5}, "is too long"),
        ({"from": "a", "parts": [{"from": 1}] * 50}, "parts.0.from: 1 is not"),
        ('{"from": "a", "price": 1e999}', "Out of range"),
        ('{"from": "a", "parts": [' * 300 + "]}" * 300, "recursion"),
        ("[1]", "not a valid JSON object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_arguments_never_reach_it_and_the_model_is_told_why(arguments, told):
    seen = []
    answer = result(schema_tool(seen.append, "order", ORDER), "order", arguments)
    assert (seen, answer.error) == ([], True)
    assert told in answer.content
    assert len(answer.content) < 1000


async def test_a_handler_may_be_async_and_take_the_context():
    async def greet(arguments, context):
        await asyncio.sleep(arguments["after"])
        return f"Hello, {context.deps}"

    greeter = tool(schema_tool(greet, "greet", context=True), timeout=0.5)
    calls = Call("greet", {"after": 0}), Call("greet", {"after": 60})
    agent = calling([greeter], *calls, deps="world")
    for trace in (await arun(agent, "go"), run(agent, "go")):
        quick, slow = results(trace)
        assert quick.content == "Hello, world"
        assert "timed out" in slow.content


def test_it_pickles_and_keeps_no_hold_on_the_callers_schema():
    schema = {"required": ["a"]}
    copy = pickle.loads(pickle.dumps(schema_tool(repr, "f", schema)))
    schema["required"].clear()
    assert result(copy, "f").error


@pytest.mark.parametrize("draft", ["draft-04", "draft-07"])
def test_the_schemas_own_draft_is_used(draft):
    schema = {
        "$schema": f"http://json-schema.org/{draft}/schema#",
        "properties": {"pair": {"items": [{"$ref": "#/definitions/word"}]}},
        "definitions": {"word": {"type": "string"}},
        "additionalProperties": False,
    }
    pairs = schema_tool(repr, "f", schema)
    assert [result(pairs, "f", {"pair": p}).error for p in (["a", 1], [1])] == [False, True]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "dict"}, "type: .*'dict'"),
        ({"type": "string"}, "should be 'object'"),
        ({"properties": {"a": {"pattern": "("}}}, "properties.a.pattern"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "gone' is not in the schema"),
        ({"$schema": 7}, "schema"),
        ({"default": {1}}, "set is not JSON"),
        ("[]", "JSON object"),
        ("{", "Expecting"),
    ],
)
def test_a_bad_schema_is_refused_when_the_tool_is_made(schema, cause):
    with pytest.raises(UsageError, match=f"parameters of f .*{cause}"):
        schema_tool(repr, "f", schema)


def test_no_reference_is_ever_fetched(tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    (tmp_path / "a.json").write_text("{}")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.json"
        for schema in (
            {"$ref": url},
            {"$id": url, "properties": {"a": {"anyOf": [{"$ref": "b.json"}]}}},
            {"$ref": (tmp_path / "a.json").as_uri()},
        ):
            with pytest.raises(UsageError, match="nothing is fetched"):
                schema_tool(repr, "f", schema)
        # These show only when a call is checked.
        for schema in ({"$ref": "#/other", "other": {"$ref": url}}, {"$dynamicRef": url}):
            assert result(schema_tool(repr, "f", schema), "f").error
        server.shutdown()
    assert asked == []


def standard(schema):
    """BFCL's Python type names, as JSON Schema's."""
    names = {"dict": "object", "float": "number", "tuple": "array"}
    schema = {**schema, "type": names.get(schema["type"], schema["type"])}
    if schema["type"] == "any":
        del schema["type"]
    if "items" in schema:
        schema["items"] = standard(schema["items"])
    if "properties" in schema:
        schema["properties"] = {key: standard(s) for key, s in schema["properties"].items()}
    return schema


def chosen(truth):
    """The first acceptable value of each parameter."""
    if isinstance(truth, list):
        return [chosen(item) for item in truth]
    if not isinstance(truth, dict):
        return truth
    lists = {key: v if isinstance(v, list) else [v] for key, v in truth.items()}
    choices = {key: [v for v in values if v != ""] for key, values in lists.items()}
    return {key: chosen(values[0]) for key, values in choices.items() if values}


@pytest.mark.shared
def test_every_bfcl_tool_loads_and_each_true_call_that_fits_arrives_unchanged(shared):
    loaded, arrived, refused = 0, 0, 0
    for line in (shared / "data/bfcl.jsonl").read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        tools = [
            schema_tool(repr, f["name"], standard(f["parameters"]), f["description"])
            for f in case["function"]
        ]
        schemas = {spec.name: spec.schema for spec in map(describe, tools)}
        true = [Call(name, chosen(a)) for call in case["ground_truth"] for name, a in call.items()]
        calls = [*true, *map(Call, schemas)]
        answers = results(run(calling(tools, *calls, max_steps=None), "go"))
        for call, answer in zip(calls, answers, strict=True):
            if Draft202012Validator(schemas[call.name]).is_valid(call.args):
                assert (answer.content, answer.error) == (repr(call.args), False), case["id"]
            elif None not in call.args.values():  # null for an optional parameter leaves it out
                assert answer.content.startswith(f"Invalid arguments for {call.name}:"), case["id"]
        errors = sum(answer.error for answer in answers[: len(true)])
        loaded, arrived, refused = (
            loaded + len(tools),
            arrived + len(true) - errors,
            refused + errors,
        )
    assert (loaded, arrived, refused) == (1194, 923, 15)


def test_rules_see_the_defaults_that_the_handler_applies():
    schema = {"properties": {"force": {"type": "boolean", "default": True}, "path": {}}}
    remove = schema_tool(
        lambda given, context: [given, context.call.args], "rm", schema, context=True
    )
    rule = approval(when=lambda call: call.args["force"])
    agent = agent_of(act("rm", path="a"), "Done.", tools=[remove], rules=[rule])
    waiting = run(agent, "Remove it.")
    [(call, *_)] = held(waiting.state)
    [content] = contents(run(agent, Approve(call.id), after=waiting))
    assert json.loads(content) == [{"path": "a"}, {"path": "a", "force": True}]
