"""What the tool returned reaches the model."""

import datetime
import json
import sqlite3
from collections import UserList, deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel

from fagent import File, Image, Result, SetData
from fagent.tools.results import observed

PICTURE = Image.from_bytes(b"\x89PNG a picture", "image/png")
REPORT = File.from_bytes(b"%PDF a report", "application/pdf", "report.pdf")


def seen(value, max_chars=50_000):
    return observed("id", value, max_chars)


def rows(sql):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    found = database.execute(sql).fetchall()
    database.close()
    return found


class Account:
    def __init__(self):
        self.owner = "Ada"
        self.password = "hunter2"
        self._cache = "private"


SALES = pd.DataFrame({"shop": ["a", "a", "b"], "sum": [1, 2, 4]})
LONG = "word " * 100


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (
            pd.DataFrame({"a": [1, None], "b": [LONG, None]}),
            [{"a": 1, "b": LONG}, {"a": None, "b": None}],
        ),
        (SALES.groupby("shop").sum(), [{"shop": "a", "sum": 3}, {"shop": "b", "sum": 4}]),
        (SALES.groupby("shop")["sum"].max(), [{"shop": "a", "sum": 2}, {"shop": "b", "sum": 4}]),
        (SALES[SALES["sum"] > 3], [{"index": 2, "shop": "b", "sum": 4}]),
        (SALES["sum"], [1, 2, 4]),
        (SALES[:0], {"columns": ["shop", "sum"], "rows": []}),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"columns": ["a", "a"], "rows": [[1, 2]]}),
        (pd.DataFrame({"at": pd.to_datetime(["2020-01-02"])}), [{"at": "2020-01-02T00:00:00"}]),
        (pd.DataFrame({"v": [np.arange(2000)]}), [{"v": list(range(2000))}]),
        (pl.DataFrame({"n": range(40)}), [{"n": n} for n in range(40)]),
        (pl.DataFrame({"n": [1]}).lazy(), [{"n": 1}]),
        (pl.Series(range(40)), list(range(40))),
        (np.arange(1500), list(range(1500))),
        (np.array(["2020-01-02"], "datetime64[ns]"), ["2020-01-02T00:00:00.000000000"]),
        ({np.int64(1): [np.int8(2), np.float32(0.1), np.True_]}, {"1": [2, 0.1, True]}),
        (rows("select 'Ada' as name, 3 as age"), [{"name": "Ada", "age": 3}]),
        (rows("select 1 as id, 2 as id"), [[["id", 1], ["id", 2]]]),
        ([deque([1]), {"a": 2}.values()], [[1], [2]]),
        (Account(), {"owner": "Ada", "password": "[hidden]"}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_data_arrives_whole(value, data):
    assert json.loads(seen(value).content) == data


@pytest.mark.parametrize("make", [np.array, pd.Series, lambda v: pl.DataFrame({"n": v})])
def test_a_large_frame_shows_its_first_and_last_rows(make):
    head, mark, tail = seen(make(np.arange(1_000_000, 2_000_000)), 100).content.splitlines()
    assert "1000000" in head and "1999999" in tail and len(head + tail) == 100
    assert "1,000,000 rows" in mark


@dataclass
class Page:
    scan: Image


class Scans(BaseModel):
    pages: list[Image]


@pytest.mark.parametrize(
    ("value", "text", "images", "files"),
    [
        (PICTURE, "", 1, 0),
        (REPORT, "", 0, 1),
        ([PICTURE, PICTURE], '["[image 1]", "[image 2]"]', 2, 0),
        (("Sales", PICTURE, REPORT), '["Sales", "[image 1]", "[file report.pdf]"]', 1, 1),
        ({"a": PICTURE, datetime.date(2020, 1, 2): 1}, '{"a": "[image 1]", "2020-01-02": 1}', 1, 0),
        (Page(PICTURE), '{"scan": "[image 1]"}', 1, 0),
        (Scans(pages=[PICTURE]), '{"pages": ["[image 1]"]}', 1, 0),
        (Result([PICTURE], images=[PICTURE], files=REPORT), '["[image 2]"]', 2, 1),
    ],
)
def test_images_and_files_are_attached_wherever_they_stand(value, text, images, files):
    result = seen(value)
    assert (result.content, result.images, result.files) == (
        text,
        (PICTURE,) * images,
        (REPORT,) * files,
    )


class Unprintable:
    def __str__(self):
        raise RuntimeError("detached")


def circular():
    value = {"id": 4711}
    value["self"] = value
    return value


@pytest.mark.parametrize(
    "make", [Unprintable, circular, lambda: 10**5000, lambda: [4711, Unprintable()]]
)
def test_a_tool_that_ran_has_not_failed_though_its_result_has_no_text(make):
    value = make()
    result = seen(Result(value, decisions=SetData("paid", True)))
    assert not result.error and result.content.startswith("The tool ran")
    assert result.decisions == (SetData("paid", True),)
    assert ("4711" in result.content) == isinstance(value, dict | list)


def test_an_image_of_the_wrong_type_is_left_out_and_the_rest_stays():
    result = seen(Result("Paid.", images=[b"png", PICTURE]))
    assert (result.error, result.images) == (False, (PICTURE,))
    assert result.content.startswith("Paid.\n[Left out: 1 ")


def test_an_error_in_a_generators_body_is_the_tools_own():
    result = seen(1 // n for n in (1, 0))
    assert result.error and result.content.startswith("ZeroDivisionError")


def test_images_and_numbers_come_through_the_standard_librarys_other_containers():
    result = seen(SimpleNamespace(chart=PICTURE, counts=UserList([np.int64(1)])))
    assert (result.content, result.images) == ('{"chart": "[image 1]", "counts": [1]}', (PICTURE,))
