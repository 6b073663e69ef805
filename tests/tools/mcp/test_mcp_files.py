import json
import pickle
import sys
import traceback

import pytest

from fagent import Call, FormatError, ToolError, run
from fagent.tools import mcp_servers
from tests.tools.mcp.helpers import HERE, TOKEN, calling, offered, result

OLD = {"command": sys.executable, "args": [str(HERE / "old_server.py"), "plain"]}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        if isinstance(content, dict):
            content = json.dumps({"mcpServers": content}).encode()
        (tmp_path / "mcp.json").write_bytes(content)
        return mcp_servers(tmp_path / "mcp.json", **options)

    return read


def test_each_entry_that_is_switched_on_is_a_server(read):
    servers = read(
        {
            "one": {**OLD, "disabledTools": ["grow"], "autoApprove": [], "env": {"PORT": 80}},
            "two": {**OLD, "type": "stdio", "prefix": "two_", "includeTools": ["grow"]},
            "off": {"type": "sse", "disabled": True},
        },
        timeout=30,
    )
    assert [(server.name, server.timeout) for server in servers] == [("one", 30), ("two", 30)]
    assert offered(run(calling(servers, Call("pid")), "go").state) == ["pid", "two_grow"]


@pytest.mark.parametrize("hosted", ["http"], indirect=True)
def test_variables_are_read_when_the_server_starts(read, hosted, monkeypatch):
    url = f"http://127.0.0.1:${{TEST_PORT:-{hosted.port}}}/mcp"
    entry = {"type": "http", "url": url, "headers": {"Authorization": "Bearer ${env:TEST_KEY}"}}
    [server] = read({"web": entry})
    with pytest.raises(ToolError, match=r"'web' did not start: .*'TEST_KEY' is not set"):
        result(server, "cities")
    monkeypatch.setenv("TEST_KEY", TOKEN)
    with server:
        assert result(server, "reveal").content == "[Authorization] None"
        assert TOKEN.encode() not in pickle.dumps(server)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("key", ["mcpServers", "servers"])
def test_files_as_editors_save_them(read, encoding, key):
    text = json.dumps({key: {"天气": OLD}}, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert [server.name for server in read(text.encode(encoding))] == ["天气"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not plain JSON"),
        (b'{\n// note\n"mcpServers": {}}', "comments.*line 2"),
        (b"[" * 100_000, "not plain JSON"),
        (b'{"mcpServers": {"caf\xe9": {}}}', "not UTF-8"),
        (b"[]", "should look like"),
        (b'{"mcpServers": {"a": {}, "a": {}}}', "'a' comes twice"),
        ({"a": TOKEN}, "server 'a': it should be an object"),
        ({"a": {"comand": "x"}}, "server 'a': Give a command"),
        ({"a": {"command": "x", "args": TOKEN}}, "server 'a': args: .*list"),
        ({"a": {"command": "x", "env": {"KEY": [TOKEN]}}}, "server 'a': env.KEY"),
        ({"a": {"command": "x", "disabled": "perhaps"}}, "disabled"),
        ({"a": {"command": "x", "envFile": ".env"}}, "envFile"),
        ({"a": {"type": "sse", "url": "http://127.0.0.1:0"}}, "'sse' is not supported"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_the_cause_and_without_its_values(read, content, cause):
    with pytest.raises(FormatError, match=rf"mcp\.json.*{cause}") as caught:
        read(content)
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
