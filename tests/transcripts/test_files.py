import json

import pytest

from fagent import FormatError
from fagent.transcripts import files, from_anthropic, from_openai, read
from tests.transcripts.logs import ANTHROPIC, OPENAI, assistant, user


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def lines(values):
    return "".join(dumps(value) + "\n" for value in values)


@pytest.fixture
def opened(tmp_path):
    def opened(content):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / "log")

    return opened


@pytest.mark.parametrize(("log", "parse"), [(OPENAI, from_openai), (ANTHROPIC, from_anthropic)])
@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n \r\n")]
)
def test_every_layout_gives_the_same_runs(opened, log, parse, saved):
    messages = log["messages"]
    whole, bare = parse(**log), parse(messages)
    for content, expected in [
        (dumps(messages), [bare]),
        (dumps(messages, indent=2), [bare]),
        (lines(messages), [bare]),
        (lines(messages[:1]), [parse(messages[:1])]),
        (dumps(log | {"score": 1}, indent=2), [whole]),
        (lines([log]), [whole]),
        (lines([log, messages, log]), [whole, bare, whole]),
        (dumps([log, messages], indent=2), [whole, bare]),
    ]:
        assert opened(saved(content)) == expected


def test_each_run_of_a_file_has_its_own_format(opened):
    assert opened(lines([OPENAI, ANTHROPIC])) == [from_openai(**OPENAI)] * 2


def test_only_a_newline_ends_a_line(opened):
    [trace] = opened(lines([user("q"), assistant("a\u2028b\x85c")]))
    assert trace.answer == "a\u2028b\x85c"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", " is empty"),
        (lines([user("q"), user("r")])[:-5], ", line 2: it is cut short"),
        (dumps([user("q")], indent=2)[:-3], ": it is cut short.*line 5"),
        (dumps([user("é")]).encode("latin-1"), ": it is not UTF-8"),
        (dumps([user("q")]).encode("utf-16"), ": it is not UTF-8"),
        ("[" * 100_000, ": it is nested too deeply"),
        (lines([user("q"), {"role": "robot"}]), ", line 2: .*'robot'"),
        (lines([OPENAI, {"messages": [user(7)]}]), r", line 2: messages\[0\]: 'content'"),
        (lines([OPENAI, user("q")]), ", line 2: expected a run"),
        (dumps([{"id": 1}, OPENAI]), ", item 0: expected a run"),
        (dumps({"contents": []}), r": expected a run.*\['contents'\]"),
        (dumps({"messages": None}), ": 'messages' should be a list"),
        (dumps(OPENAI | {"choices": [{}]}), ": 'choices' would be lost"),
        (dumps(OPENAI | {"tools": OPENAI["tools"] * 2}), ": tools: .*'weather'"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(opened, content, cause):
    with pytest.raises(FormatError, match=f"log{cause}"):
        opened(content)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "log", "wb") as file:
        file.truncate(files.MAX_SIZE + 1)
    with pytest.raises(FormatError, match="over 512 MB"):
        read(tmp_path / "log")
