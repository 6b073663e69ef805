"""What the author wrote reaches the model."""

import json
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict, Unpack

import pytest
from pydantic import BaseModel, Field, SecretStr

from fagent import Context, UsageError
from tests.kit import agent_of
from tests.tools.test_tools import result


def spec_of(function):
    [spec] = agent_of(tools=[function]).config.tools
    return spec


@pytest.mark.parametrize(
    ("parameters", "rest"),
    [
        (
            "Args:\n    booking (int): Its number:\n        four digits.\n    context: Ours.",
            "Returns:\n    booking: The refund.\n\nNote:\n    Fees apply.\n\nIMPORTANT: ask.",
        ),
        ("Args:\nbooking: Its number:\n  four digits.", "Ask first."),
        (
            "Parameters\n----------\nbooking : int\n    Its number:\n    four digits.",
            "Returns\n-------\nbooking\n    The refund.",
        ),
        (
            ":param int booking: Its number:\n    four digits.\n:type booking: int",
            ":returns: The refund.\n:raises LookupError: It is gone.",
        ),
        ("@param booking: Its number:\n    four digits.", "@return: The refund."),
    ],
)
def test_only_the_parameters_entries_leave_the_description(parameters, rest):
    def cancel(booking: int, context: Context): ...

    cancel.__doc__ = f"Cancel.\n\n{parameters}\n\n{rest}"
    spec = spec_of(cancel)
    assert spec.description == f"Cancel.\n\n{rest}"
    assert spec.schema["properties"]["booking"]["description"] == "Its number:\nfour digits."


def test_an_entry_for_no_parameter_stays_under_its_title():
    def find(query: dict):
        """Find.

        Args:
            query: What for.
            query.limit: At most 9.
        """

    assert spec_of(find).description == "Find.\n\nArgs:\n    query.limit: At most 9."


class Guest(BaseModel):
    name: Annotated[str, "As in the passport."]
    limit: float = math.inf
    key: SecretStr = SecretStr("k")


@dataclass
class Room:
    floor: Annotated[int, "From 0."]


def test_notes_in_annotated_are_descriptions_at_any_depth():
    def book(
        guest: Guest,
        room: Room,
        city: Annotated[str, "In English.", Field(description="A city.")],
        nights: Annotated[int, "At most 9."] | None = None,
    ):
        """Book.

        Args:
            city: Not a village.
        """

    schema = spec_of(book).schema
    assert schema["properties"]["city"]["description"] == "A city.\nIn English.\nNot a village."
    assert schema["properties"]["nights"]["description"] == "At most 9."
    assert schema["$defs"]["Guest"]["properties"]["name"]["description"] == "As in the passport."
    assert schema["$defs"]["Room"]["properties"]["floor"]["description"] == "From 0."


def test_a_default_that_json_cannot_hold_is_applied_and_not_shown():
    def search(
        guest: Guest | None = None,
        most: float = math.inf,
        span: tuple[float, float] = (0, math.inf),
        least: float = Field(-math.inf, le=math.inf),
    ):
        return str((most, span, least))

    assert json.dumps(spec_of(search).schema).count('"default"') == 1
    assert result(search).content == "(inf, (0, inf), -inf)"


class Query(TypedDict):
    city: Annotated[str, "Where."]
    near: NotRequired[list["Query"]]


def test_typed_variadic_parameters_are_offered():
    def total(start: int, scale: int = 1, *numbers: int, context: Context):
        return start + scale * sum(numbers)

    def search(**query: Unpack[Query]):
        return query

    assert result(total, {"start": 1, "numbers": [2, "3"]}).content == "6"
    assert result(total, {"start": 1}).content == "1"
    assert spec_of(search).schema["required"] == ["city"]
    query = {"city": "Oslo", "near": [{"city": "Ski"}]}
    assert json.loads(result(search, query).content) == query


def test_a_tool_whose_parameters_cannot_be_known_is_refused():
    def wrapper(*args, **kwargs): ...
    def label(**labels: str): ...
    def lenient(city: str, **ignored): ...

    for function in (wrapper, label):
        with pytest.raises(UsageError, match=r"functools\.wraps"):
            spec_of(function)
    assert list(spec_of(lenient).schema["properties"]) == ["city"]


def test_an_iterable_is_validated_before_the_tool_runs():
    def total(numbers: Iterable[int]):
        return sum(numbers)

    assert result(total, {"numbers": ["1", 2]}).content == "3"
    assert result(total, {"numbers": ["x"]}).content.startswith("Invalid arguments")


@pytest.mark.parametrize(
    "hint",
    [
        "Context[Db]",
        "Context[db.Pool[Row] | None]",
        "Optional[Context[Db]]",
        "fagent.Context[Db]",
        "Context['Db']",
    ],
)
@pytest.mark.parametrize("imports", ["", "import fagent; from fagent import Context"])
@pytest.mark.parametrize("future", ["from __future__ import annotations", ""])
def test_types_that_are_imported_only_for_type_checking_do_not_matter(hint, imports, future):
    returns = "Rows"
    if not future and sys.version_info < (3, 14):  # which is the first to read them lazily
        hint, returns = repr(hint), repr(returns)
    scope = {}
    source = f"def count(n: int, context: {hint}) -> {returns}: return context.deps * n"
    exec(f"{future}\nfrom typing import Optional\n{imports}\n{source}", scope)
    assert result(scope["count"], {"n": 2}, deps=3).content == "6"
