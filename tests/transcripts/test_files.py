"""Files and folders, however they were saved."""

import gzip
import io
import json
import os
import re
import tracemalloc
import zipfile

import pytest

from fagent import Ask, Finish, FormatError, Observe, Trace, UsageError, save
from fagent.transcripts import LogWarning, archives, files, from_anthropic, from_openai, read
from tests.transcripts.logs import (
    ANTHROPIC,
    OPENAI,
    answer,
    assistant,
    call,
    calls,
    of_type,
    said,
    use,
    used,
    user,
)

TALK = [user("q"), assistant("a")]


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def lines(values):
    return "".join(dumps(value) + "\n" for value in values)


@pytest.mark.parametrize(("log", "parse"), [(OPENAI, from_openai), (ANTHROPIC, from_anthropic)])
@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n \r\n"),
        lambda text: text.replace("\n", "\n\ufeff" if text.startswith('{"') else "\r"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: archives.zstandard().compress(text.encode()),
    ],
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
        (dumps(log, indent=2) + dumps(log, indent=2), [whole, whole]),
        (lines([messages, log]), [bare, whole]),
        (dumps([log, messages], indent=2), [whole, bare]),
    ]:
        assert opened(saved(content)) == expected


def test_each_run_of_a_file_has_its_own_format(opened):
    assert opened(lines([OPENAI, ANTHROPIC])) == [from_openai(**OPENAI)] * 2


def test_only_a_newline_ends_a_line(opened):
    [trace] = opened(lines([user("q"), assistant("a\u2028b\x85c")]))
    assert trace.answer == "a\u2028b\x85c"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, value in members.items():
            archive.writestr(name, dumps(value))
    return content.getvalue()


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 64])
def test_where_a_chunk_ends_makes_no_difference(opened, monkeypatch, chunk):
    run = OPENAI | {"values": [True, None, -1.5e10, "\U0001f600 \\"]}
    monkeypatch.setattr(files, "_CHUNK", chunk)
    for content in (json.dumps([run] * 3, indent=1), lines([run] * 3)):
        traces = opened(content)
        assert traces == [from_openai(**OPENAI)] * 3
        assert list(traces[2].meta["values"]) == run["values"]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_file_cut_anywhere_in_its_last_value_opens_up_to_there_and_says_so(opened, indent):
    whole = "".join(dumps(message, indent=indent) + "\n" for message in TALK).encode()
    last = dumps(user("北京\n", n=[1.5, True]), indent=indent).encode()
    for length in range(1, len(last)):
        with pytest.warns(LogWarning, match=r"log: line \d+ is cut short"):
            [trace] = opened(whole + last[:length])
        assert trace == from_openai(TALK)
        assert "cut short" in trace.meta["fagent.transcripts"]["warning"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "it is empty"),
        (dumps([user("q")], indent=2)[:-3], "line 5: it is cut short"),
        (dumps(TALK)[:-1], "line 1: it is cut short"),
        (dumps(TALK).replace("},", "}"), "line 1: a comma is missing"),
        (lines(TALK) + '{"role":\n' + lines(TALK), "line 3: it is cut short, and more lines"),
        (lines(TALK) + "{'role': 'user'}\n", "line 3: it is not valid JSON"),
        (lines(TALK) + '{"role": "user",}', "line 3: it is not valid JSON"),
        (dumps(TALK)[:-1] + ",]", "line 1: a comma follows the last item"),
        (dumps(OPENAI, indent=1)[:-2], r"line \d+: it is cut short"),
        ('{"messages" []}', "line 1: a colon is missing"),
        ("{messages: []}", "line 1: .*a key needs double quotes"),
        (lines(TALK) + "=======\n", "line 3: it is a merge conflict"),
        (dumps([user("é")]).encode("latin-1"), "line 1: it is not UTF-8"),
        ("[" * 100_000, "line 1: it is nested too deeply"),
        (dumps({"steps": 7, "schema_version": "ATIF-v1.4"}), "'steps' should be a list, but is 7"),
        (dumps([{"talk": TALK}]), r"expected a run.*\['talk'\].*fagent reads Claude Code, "),
        ("role,content\n", "line 1: it is not JSON.*'role,content'.*fagent reads"),
        (b"\x89PNG\xff\x00", "line 1: it is not JSON.*fagent reads"),
        (zipped({"a.json": TALK}), "it is a zip archive, but no Inspect log.*fagent reads"),
        (zipped({"header.json": {}})[:-9], "it is a zip archive that is damaged or cut short"),
        (zipped({"header.json": {}}), "it holds no runs"),
        (zipped({"header.json": {}}, zipfile.ZIP_BZIP2), "header.json: .*neither Deflate nor"),
        (gzip.compress(dumps(TALK).encode())[:-9], "it is compressed, and damaged or cut short"),
    ],
    ids=lambda value: ascii(value)[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(opened, content, cause):
    with pytest.raises(FormatError, match=f"log: {cause}"):
        opened(content)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "log", "wb") as file:
        file.truncate(archives.MAX_SIZE + 1)
    with pytest.raises(FormatError, match="over 512 MB"):
        read(tmp_path / "log")


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        lambda b: archives.zstandard().compress(b),
        lambda b: zipped({"header.json": b.decode()}),
    ],
)
def test_an_archive_that_unpacks_past_the_limit_is_refused(opened, monkeypatch, pack):
    monkeypatch.setattr(archives, "MAX_SIZE", 2**20)
    with pytest.raises(FormatError, match="unpacks to over 1 MB"):
        opened(pack(b" " * 2**21))


def test_a_role_is_read_in_any_case(one_run):
    assert one_run({"role": "User ", "content": "q"}, assistant("a")) == from_openai(TALK)


def test_the_runs_in_one_object_are_not_all_in_memory_at_once(opened):
    sample = {"messages": TALK, "events": [{"event": "info", "data": "x" * 100_000}]}
    log = {"eval": {"task": "t"}, "plan": {}, "samples": [sample] * 100, "reductions": []}
    content = dumps(log).encode()
    tracemalloc.start()
    try:
        assert opened(content) == [from_openai(TALK)] * 100
        assert tracemalloc.get_traced_memory()[1] < len(content) / 3
    finally:
        tracemalloc.stop()
    assert opened(dumps(dict(reversed(log.items())))) == [from_openai(TALK)] * 100


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.write(lines(TALK))
    assert read(f"/dev/fd/{reading}") == [from_openai(TALK)]
    os.close(reading)


def test_a_folder_gives_its_runs_in_order_and_names_what_it_skipped(tmp_path):
    folder = tmp_path / "logs"
    (folder / "b").mkdir(parents=True)
    (folder / "b/2.json").write_text(dumps([user("second")]))
    (folder / "a.json").write_text(dumps([user("first")]))
    (folder / ".hidden.json").write_text(dumps([user("hidden")]))
    (folder / "notes.txt").write_text("Hello.")
    save(Trace([Ask("third"), Finish("a")]), folder / "b/3.jsonl")
    (tmp_path / "outside.json").write_text(dumps([user("outside")]))
    (folder / "link.json").symlink_to(tmp_path / "outside.json")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    with pytest.warns(
        LogWarning, match="(?s)skipped 4 of its files.*notes.txt: line 1: it is not JSON"
    ):
        traces = read(folder)
    assert [said(trace)[0][1] for trace in traces] == ["first", "second", "third"]
    assert traces[1].meta["fagent.transcripts"]["file"] == "b/2.json"


def test_a_folder_with_no_log_is_refused(tmp_path):
    with pytest.raises(FormatError, match=r"holds no log\. fagent reads"):
        read(tmp_path)


def test_a_runs_other_keys_go_to_meta(one_run):
    trace = one_run({"messages": TALK, "id": 7, "score": float("nan"), "llm": {"api_key": "k"}})
    assert (trace.meta["id"], trace.meta["score"], trace.meta["llm"]) == (7, "NaN", {})


def test_errors_judges_only_the_results_that_have_no_mark(one_run):
    def failed(*messages):
        trace = one_run(*messages, errors=re.compile("^Error").search)
        return [result.error for result in of_type(Observe, trace)]

    unmarked = [calls(call("a"), call("b")), answer("a", "Error: no"), answer("b", "No Error")]
    assert failed(user("q"), *unmarked) == [True, False]
    marked = user([used("a", "Error: a heading"), used("b", "no", is_error=True)])
    assert failed(user("q"), assistant([use("a"), use("b")]), marked) == [False, True]
    with pytest.raises(UsageError, match="takes a function"):
        one_run(TALK, errors="^Error")
