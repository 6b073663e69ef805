"""The lessons run with no model, and say what their stored outputs say."""

import json

import pytest

from tests.inspecting.lessons import LESSONS, executed

pytestmark = pytest.mark.browser  # they need Jupyter, which comes with the browser's tools

NO_MODEL = 'import sys; sys.modules["xllamacpp"] = None\n'


def plain(cell):
    outputs = cell.get("outputs", ())
    return "".join("".join(each.get("text") or each["data"]["text/plain"]) for each in outputs)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_replays_to_its_stored_outputs(path):
    stored = json.loads(path.read_text("utf-8"))["cells"]
    fresh = executed(path, prelude=NO_MODEL).cells
    assert any(map(plain, stored))
    assert [*map(plain, fresh)] == [*map(plain, stored)], "run python -m tests.inspecting.lessons"
