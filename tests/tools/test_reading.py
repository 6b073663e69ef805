import os
import pickle
import re
import sqlite3
import subprocess
import sys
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
    assert read(".git/config") == "in .git/config"
    with pytest.raises(ToolError, match="an env file"):
        read(".env")
    assert file_reader(root, dot_files=True, secrets=True)(".env") == "in .env"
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


def test_the_built_in_tools_are_read_only_and_work_after_pickling(root):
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
    assert all(tool.read_only for tool in tools)


@pytest.mark.parametrize(
    "name",
    [
        *("id_rsa", "ID_ED25519", "tls/server.key", "prod.env", "prod.env.bak", "app.env.local"),
        *("env.production", "app.env_prod"),
        *("credentials", "credentials.json", "gcp-credentials.json", "client_secret_1.json"),
        *("secrets.yaml", "token.json", "terraform.tfstate", "shop.sqlite3", "runs.db-wal"),
    ],
)
def test_secrets_and_databases_are_refused_by_each_of_their_names(tmp_path, name):
    (tmp_path / "tls").mkdir()
    (tmp_path / name).write_text("hunter2")
    (tmp_path / "soft.txt").symlink_to(name)
    (tmp_path / "hard.txt").hardlink_to(tmp_path / name)
    for path in (name, "soft.txt", "hard.txt"):
        with pytest.raises(ToolError, match="is private"):
            file_reader(tmp_path)(path)


@pytest.mark.parametrize(
    "name", ["id_rsa.pub", "prod.env.example", "credentials.py", "secrets.md", "environment.yml"]
)
def test_files_that_only_speak_of_secrets_are_read(tmp_path, name):
    text = 'if line == "-----BEGIN PRIVATE KEY-----":'
    (tmp_path / name).write_text(text)
    (tmp_path / "hard.txt").hardlink_to(tmp_path / name)
    assert file_reader(tmp_path)(name) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\\n"])
def test_a_private_key_is_known_by_its_content(tmp_path, encoding, line_end):
    text = f'{{"key": "-----BEGIN EC PRIVATE KEY-----{line_end}{"M" * 64}'
    (tmp_path / "notes").write_text(text, encoding)
    with pytest.raises(ToolError, match="private key"):
        file_reader(tmp_path)("notes", 50, encoding)


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_a_database_in_use_keeps_its_locks_under_any_name(tmp_path, suffix):
    (tmp_path / "root").mkdir()
    database = sqlite3.connect(tmp_path / "store", isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); BEGIN IMMEDIATE")
    (tmp_path / "root/notes.txt").hardlink_to(tmp_path / f"store{suffix}")
    descriptors = len(os.listdir("/dev/fd"))
    with pytest.raises(ToolError, match="a database"):
        file_reader(tmp_path / "root", secrets=True)("notes.txt", encoding="latin-1")
    assert len(os.listdir("/dev/fd")) <= descriptors
    rival = "import sqlite3; sqlite3.connect('store', timeout=0).execute('BEGIN IMMEDIATE')"
    ended = subprocess.run([sys.executable, "-c", rival], cwd=tmp_path, capture_output=True)
    assert b"locked" in ended.stderr and (tmp_path / "store-wal").exists()
    database.close()


def test_a_closed_database_is_known_by_its_content(tmp_path):
    database = sqlite3.connect(tmp_path / "store")
    database.execute("CREATE TABLE t (x)")
    database.close()
    for _ in range(2):
        with pytest.raises(ToolError, match="a database"):
            file_reader(tmp_path)("store", encoding="latin-1")
