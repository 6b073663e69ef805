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
        (b"", "not JSON"),
        (b'{\n"mcpServers" {}}', "not JSON: line 2"),
        (b"// a note\n" * 30_000, "up to 256 kB"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"mcpServers": {"caf\xe9": {}}}', "not UTF-8"),
        (b"[]", "should look like"),
        (b'{"mcpServers": {"a": {}, "a": {}}}', "'a' comes twice"),
        ({"a": TOKEN}, "server 'a': it should be an object"),
        ({"a": {"comand": "x"}}, "server 'a': Give a command"),
        ({"a": {"command": "x", "args": TOKEN}}, "server 'a': args: .*list"),
        ({"a": {"command": "x", "env": {"KEY": [TOKEN]}}}, "server 'a': env.KEY"),
        ({"a": {"command": "x", "disabled": "perhaps"}}, "disabled"),
        ({"a": {"type": "ws", "url": "http://127.0.0.1:0"}}, "'ws' is not supported"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_the_cause_and_without_its_values(read, content, cause):
    with pytest.raises(FormatError, match=rf"mcp\.json.*{cause}") as caught:
        read(content)
    assert TOKEN not in "".join(traceback.format_exception(caught.value))


def test_a_file_as_vs_code_writes_it(tmp_path):
    (tmp_path / ".vscode").mkdir()
    (tmp_path / ".env").write_text(f'\ufeff# a note\r\nexport API_KEY="{TOKEN}"\r\n', "utf-8")
    (tmp_path / "server.py").write_bytes((HERE / "old_server.py").read_bytes())
    (tmp_path / ".vscode/mcp.json").write_text("""{
        // see https://example.com/
        "inputs": [{"id": "quirk", "default": "cwd"}, {"id": "python"},],
        "servers": {"own": { /* ours */
            "command": "${input:python}",
            "args": ["${workspaceFolder}${/}server.py", "${input:quirk}",],
            "envFile": "${workspaceFolder}/.env",
            "env": {"DEBUG": true, "UNSET": null},
        },},
    }""")
    [server] = mcp_servers(tmp_path / ".vscode/mcp.json", inputs={"python": sys.executable})
    with server:
        trace = run(calling([server], Call("pid")), "go")
    assert trace.state["messages"][2].content == str(tmp_path.resolve())
    assert trace.state["setup"].tools[0].description == "[API_KEY]"
    with pytest.raises(ToolError, match=r"inputs=\{'python'"):
        run(calling(mcp_servers(tmp_path / ".vscode/mcp.json")), "go")


def test_one_unusable_server_does_not_lose_the_rest(read, caplog):
    entries = {
        "odd": {"type": "ws", "url": "ws://127.0.0.1:0"},
        "absent": {"command": "no-such-program"},
        "keyless": {**OLD, "env": {"KEY": "${NO_SUCH_VARIABLE}"}},
        "good": OLD,
    }
    with pytest.warns(UserWarning, match="'odd'.*left out"):
        servers = read(entries)
    assert offered(run(calling(servers), "go").state) == ["pid", "grow"]
    assert "no-such-program" in caplog.text and "NO_SUCH_VARIABLE" in caplog.text
