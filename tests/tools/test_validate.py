"""A rule judges what will run: `validate` for each kind of tool."""

import datetime
import enum
import json
import math
from dataclasses import dataclass, field
from decimal import Decimal
from functools import singledispatch
from typing import Annotated, Any, TypedDict

import pytest
from pydantic import BaseModel, Field, SecretStr, computed_field, field_serializer

from fagent import Call, Context, ToolError, ToolSpec
from fagent.tools import MCP, invoke, schema_tool, validate
from fagent.tools.functions import functions_of


def kind_of(function):
    return next(iter(functions_of(function)))


def judged(function, arguments):
    """The arguments that a rule sees. Validating those again must change nothing."""
    kind = kind_of(function)
    call = validate(kind, Call("f", arguments, "id")).call
    assert call.id == "id" and validate(kind, call).call is call
    return call.arguments


def pay(account: int, amount: float = 1.5, tags: list[str] = (), note: str | None = "none"):
    return account, amount, tags, note


def test_a_call_that_needs_no_change_is_the_same_object():
    call = Call("pay", '{"note":null,  "tags":["a"], "amount":5, "account":7}')
    assert validate(kind_of(pay), call).call is call


@pytest.mark.parametrize(
    "arguments",
    [
        {"account": 1},
        {"account": "1"},
        {"account": 1.0},
        {"account": True},
        {"account": 1, "amount": None, "tags": None},
        {"account": 1, "tags": "[]"},
        json.dumps(json.dumps({"account": 1})),
    ],
)
def test_every_spelling_is_judged_as_one_call(arguments):
    assert judged(pay, arguments) == '{"account": 1, "amount": 1.5, "tags": [], "note": "none"}'


@pytest.mark.parametrize(
    "arguments",
    [
        '{"account": 1, "note": "cut of',
        '"{\\"account\\": 1"',
        {"account": None},
        {"account": 1, "tags": '["a", "b'},
        {"account": 1, "tags": "a"},
        {"account": 1, "other": None},
        '{"account": 1, "note": "\ud800"}',
    ],
)
def test_what_was_cut_off_or_has_no_one_reading_is_refused(arguments):
    with pytest.raises(ToolError, match="Invalid arguments for f"):
        judged(pay, arguments)


def test_text_stays_text_where_text_is_allowed():
    def note(body: str | list[str], extra: Any, sizes: list[int]): ...

    written = {"body": '["a"]', "extra": "{}", "sizes": "[1]"}
    assert json.loads(judged(note, written)) == {**written, "sizes": [1]}


class Colour(enum.Enum):
    RED = "red"


class Line(BaseModel):
    sku: int = Field(validation_alias="SKU", serialization_alias="shown")
    price: Decimal = Field(exclude=True)
    colour: Colour = Colour.RED
    token: SecretStr = SecretStr("the author's")

    @field_serializer("sku")
    def hide(self, sku):
        return "?"

    @computed_field
    def total(self) -> int:
        return 0


def test_nested_values_are_shown_as_the_tool_gets_them_under_the_models_names():
    def order(lines: list[Line], day: Annotated[datetime.date, Field(alias="on")]): ...

    written = {"lines": ['{"SKU": "7", "price": "19.90", "colour": null}'], "on": "2020-01-02"}
    assert json.loads(judged(order, written)) == {
        "lines": [{"SKU": 7, "price": 19.9, "colour": "red"}],
        "on": "2020-01-02",
    }


def test_only_the_models_own_secrets_are_shown_and_odd_defaults_are_left_out():
    def log_in(pin: SecretStr, key: SecretStr = SecretStr("k"), wait: float = math.inf):  # noqa: B008
        ...

    assert judged(log_in, {"pin": "1234"}) == '{"pin": "1234"}'


def test_the_tool_gets_the_very_values_that_were_judged():
    numbers = iter(range(9))

    def ticket(number: int = Field(default_factory=lambda: next(numbers))):
        return number

    kind = kind_of(ticket)
    call, values = validate(kind, Call("ticket"))
    assert (
        invoke(kind, Context(None, Call("ticket"), None, validated=values)) == call.args["number"]
    )
    assert invoke(kind, Context(None, Call("ticket"), None)) == call.args["number"] + 1


def test_a_singledispatch_tool():
    @dataclass
    class Move:
        steps: int
        speed: int = 3
        route: list[str] = field(default_factory=list)

    robot = singledispatch(lambda command: None)
    robot.register(Move, lambda move: move)
    assert json.loads(judged(robot, {"steps": "2"})) == {"steps": 2, "speed": 3, "route": []}


SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "where": {"$ref": "#/$defs/Where"},
        "force": {"type": "boolean", "default": True},
        "note": {"type": "string", "default": None},
    },
    "required": ["id"],
    "$defs": {"Where": {"type": "object", "properties": {"depth": {"default": 2}}}},
}


def test_a_schema_tool_is_judged_on_what_its_handler_gets_and_on_its_defaults():
    call, values = validate(
        schema_tool(print, "f", SCHEMA), Call("f", {"id": 7, "where": "{}", "note": None})
    )
    assert values == {"id": 7, "where": {}}
    assert call.args == {"id": 7, "where": {"depth": 2}, "force": True}


@pytest.mark.parametrize("id", [7, 7.0, "7"])
def test_what_a_server_would_convert_or_fill_in_is_done_first(id):
    server, spec = MCP("never-started"), ToolSpec("f", "", SCHEMA)
    call, values = validate(server, Call("f", {"id": id, "where": "{}", "note": None}), spec)
    assert call.arguments == '{"id": 7, "where": {"depth": 2}, "force": true}'
    assert values == call.args and validate(server, call, spec).call is call
    with pytest.raises(ToolError, match="force"):
        validate(server, Call("f", {"id": id, "force": "yes"}), spec)


class Letter(TypedDict):
    sender: Annotated[int, Field(alias="from")]


@dataclass
class Parcel:
    receiver: Annotated[int, Field(alias="to")]


def test_aliases_in_typed_dicts_and_plain_dataclasses_stay():
    def post(letters: list[Letter], parcel: Parcel): ...

    written = {"letters": [{"from": "1"}], "parcel": {"to": "2"}}
    assert judged(post, written) == '{"letters": [{"from": 1}], "parcel": {"to": 2}}'


def test_a_default_that_is_a_key_or_no_data_reaches_only_the_tool():
    unset = object()

    def fetch(api_key: str = "k-0123456789", db: str = "redis://:pass@cache", since: Any = unset):
        return api_key, db, since

    kind = kind_of(fetch)
    assert judged(fetch, {}) == "{}" and "default" not in kind.signature.spec.parameters
    assert invoke(kind, Context(None, Call("f"), None)) == fetch()
