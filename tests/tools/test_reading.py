import os
import pickle
import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fagent import Act, Agent, Call, Finish, ToolError, UsageError, run
from fagent.models import scripted
from fagent.tools import calculator, file_reader, get_current_time


@pytest.fixture
def root(tmp_path):
    root = tmp_path / ".hidden parent" / "root"
    for name in ("a.txt", "sub/b.txt", ".env", ".git/config", "../secret", "../root2/secret"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"in {name}")
    links = {"out": "../secret", "up": "..", "env": ".env", "git": ".git", "loop": "loop"}
    for name, target in (links | {"same": "a.txt", ".alias": "a.txt"}).items():
        (root / name).symlink_to(target)
    return root


@pytest.mark.parametrize("path", ["a.txt", "./a.txt", "sub/../a.txt", "same", "{root}/a.txt"])
def test_files_under_the_root_are_read(root, path):
    assert file_reader(root)(path.format(root=root)) == "in a.txt"


@pytest.mark.parametrize(
    ("path", "why"),
    [
        *((p, "outside") for p in ("../secret", "../missing", "../root2/secret", "out")),
        *((p, "outside") for p in ("up/secret", "{root}/../secret", "sub/../../secret")),
        *((p, "private") for p in (".env", ".git/config", "env", "git/config", ".alias", ".no")),
        ("loop", "Cannot read"),
        ("loop/../out", "Cannot read|outside"),
        ("loop/../env", "Cannot read|private"),
        ("missing/../out", "outside"),
        ("missing", "No such file"),
        ("a\0", "not a valid path"),
        ("x" * 10_000, "too long"),
    ],
    ids=lambda text: text[:30],
)
def test_other_paths_are_refused(root, path, why):
    with pytest.raises(ToolError, match=why) as caught:
        file_reader(root)(path.format(root=root))
    assert "{root}" in path or str(root) not in str(caught.value)


def test_dot_files_can_be_allowed_but_the_root_still_holds(root):
    read = file_reader(root, dot_files=True)
    assert read(".env") == "in .env"
    with pytest.raises(ToolError, match="outside"):
        read("out")


def test_a_folder_is_listed_without_its_dot_files(root):
    with pytest.raises(ToolError, match=r"holds: a\.txt, env, git, loop, out, same, sub, up\.$"):
        file_reader(root)(".")


def test_a_pipe_is_not_waited_for(root):
    os.mkfifo(root / "pipe")
    with pytest.raises(ToolError, match="not a regular file"):
        file_reader(root)("pipe")


def test_the_root_is_fixed_when_the_tool_is_made(root, monkeypatch):
    monkeypatch.chdir(root)
    read = file_reader(".")
    monkeypatch.chdir(root.parent)
    assert read("a.txt") == "in a.txt"
    with pytest.raises(UsageError, match="must be a folder"):
        file_reader("nowhere")


@given(
    text=st.text("a茶😀\n", max_size=40),
    page=st.integers(1, 12),
    newline=st.sampled_from(["\n", "\r\n"]),
    codecs=st.sampled_from(
        [("utf-8", None), ("utf-8-sig", None), ("utf-16", "utf-16"), ("gb18030", "gb18030")]
    ),
)
def test_pages_add_up_to_the_text(tmp_path, text, page, newline, codecs):
    (tmp_path / "f").write_text(text, codecs[0], newline=newline)
    read, pages = file_reader(tmp_path, page=page), []
    shown = read("f", 0, codecs[1])
    while more := re.fullmatch(r"(.*)\n\[Stopped .* offset=(\d+)\.]", shown, re.DOTALL):
        pages.append(more[1])
        shown = read("f", int(more[2]), codecs[1])
    assert "".join(pages) + shown == text
    assert all(len(part) == page for part in pages)


def test_one_huge_line_is_paged_in_constant_memory(tmp_path):
    (tmp_path / "big").write_text("x" * 20_000_000 + "end")
    read = file_reader(tmp_path)
    tracemalloc.start()
    try:
        assert read("big", 20_000_000) == "end"
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
    with pytest.raises(ToolError, match="has 20000003 characters"):
        read("big", 10**30)


def test_another_encoding_is_an_argument_that_the_error_names(tmp_path):
    (tmp_path / "f").write_text("绿茶", "gbk")
    with pytest.raises(ToolError, match=r"not utf-8 text.*'encoding'"):
        file_reader(tmp_path)("f")
    assert file_reader(tmp_path)("f", encoding="gbk") == "绿茶"
    assert file_reader(tmp_path, encoding="gbk")("f") == "绿茶"
    for wrong in ("klingon", "zlib", "a\0"):
        with pytest.raises(ToolError, match="no text encoding"):
            file_reader(tmp_path)("f", encoding=wrong)


def test_the_built_in_tools_are_idempotent_and_work_after_pickling(root):
    tools = pickle.loads(pickle.dumps([calculator, get_current_time, file_reader(root)]))
    calls = [
        Call("calculator", {"expression": "6*7"}),
        Call("get_current_time", {"timezone": "UTC"}),
        Call("read_file", {"file_path": "a.txt"}),
        Call("read_file", {"file_path": ".env", "dot_files": True}),
    ]
    trace = run(Agent(scripted([Act(calls), Finish("ok")]), tools), "Go")
    product, time, text, refused = trace.state["messages"][2:6]
    assert (product.content, time.content[-3:], text.content) == ("42", "UTC", "in a.txt")
    assert refused.error
    assert all(tool.idempotent for tool in tools)
