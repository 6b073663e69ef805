"""`typing.TypedDict` works wherever it stands, on Python 3.11 too."""

from dataclasses import dataclass, field
from typing import Annotated, Generic, NotRequired, TypedDict, TypeVar

import pytest
from pydantic import TypeAdapter

from fagent import Agent, Finish, run
from tests.tools.mcp.helpers import result

T = TypeVar("T")


class Place(TypedDict):
    city: str
    floor: NotRequired[int]


class Page(TypedDict, Generic[T]):
    items: list[T]


@dataclass(frozen=True)
class Trip:
    """A journey."""

    to: Annotated[Place, "Where it ends."]
    stops: list[Place] = field(default_factory=list)
    back: "Trip | None" = None


@dataclass
class Walk:
    """A plain dataclass."""


@dataclass
class Tagged(Generic[T]):
    value: T
    place: Place


OSLO = {"city": "Oslo"}


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        (Page[int], '{"items": ["1"]}', {"items": [1]}),
        (Page[Place] | None, '{"items": [{"city": "Oslo"}]}', {"items": [OSLO]}),
        (Page, '{"items": ["1"]}', {"items": ["1"]}),
        (Trip, '{"to": {"city": "Oslo", "floor": "2"}}', Trip(OSLO | {"floor": 2})),
        (
            list[Trip],
            '[{"to": {"city": "Oslo"}, "back": {"to": {"city": "Oslo"}}}]',
            [Trip(OSLO, back=Trip(OSLO))],
        ),
        (Tagged[int], '{"value": "1", "place": {"city": "Oslo"}}', Tagged(1, OSLO)),
    ],
)
def test_it_is_a_parameter_and_an_output(kind, written, value):
    def take(given: kind):
        return given == value

    assert result(take, "take", f'{{"given": {written}}}').content == "true"
    assert run(Agent(lambda think: Finish(written), output=kind), "Go.").answer == value


def test_the_model_sees_what_the_author_wrote_and_is_held_to_it():
    def book(trip: Trip): ...

    [spec] = Agent(print, [book]).config.tools
    assert "Where it ends." in spec.parameters
    # Older pydantic leaves out the docstring of every plain dataclass.
    shows_docstrings = "description" in TypeAdapter(Walk).json_schema()
    assert ("A journey." in spec.parameters) == shows_docstrings
    assert "trip.to.city: Field required" in result(book, "book", {"trip": {"to": {}}}).content
