"""Typed answers."""

from typing import NotRequired, TypedDict

import pytest

from fagent import run
from fagent.tools.schemas import Output
from tests.kit import agent_of


class City(TypedDict):
    name: str
    twins: NotRequired[list["City"] | None]


OSLO = '{"name": "Oslo"}'


def test_a_typed_dict_is_an_output_type():
    reply = '[{"name": "Oslo", "twins": [{"name": "Ski"}]}]'
    trace = run(agent_of('[{"twins": []}]', reply, output=list[City]), "q")
    assert trace.answer == [{"name": "Oslo", "twins": [{"name": "Ski"}]}]


@pytest.mark.parametrize(
    "template",
    [
        "```json\n@\n```",
        "```json\r\n@",
        "@\n```",
        "```@```",
        "Here it is: @. Anything else?",
        "As [1] and [the atlas](x) say, in the form {name}:\n```\n@\n```\nSo: @",
    ],
)
def test_one_answer_is_found_in_what_surrounds_it(template):
    assert Output(City).check(template.replace("@", OSLO)) == OSLO


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (f'Either {OSLO} or {{"name": "Ski"}}', "several"),
        (f'{OSLO} No, wait: {{"name": 7}}', "several"),
        (f'{{"name": "Ski", "twins": [{OSLO}, ', "Invalid JSON"),
        (f'{{"name": Ski, "twins": [{OSLO}]}}', "Invalid JSON"),
        (f'Here: {{"city": {OSLO}}}', "name: Field required"),
        ("I do not know.", "Invalid JSON"),
    ],
)
def test_an_answer_with_no_one_reading_is_refused(reply, why):
    with pytest.raises(ValueError, match=why):
        Output(City).check(reply)


def test_a_number_counts_only_on_a_line_of_its_own():
    assert Output(int).check("In 2 steps:\n```json\n42\n```") == "42"
    with pytest.raises(ValueError, match="Invalid JSON"):
        Output(int).check("I could not open file 42")
