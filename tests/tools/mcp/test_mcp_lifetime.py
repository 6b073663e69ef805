"""Starting, stopping, and servers that misbehave."""

import gc
import logging
import os
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from fagent import Approve, Call, InvalidDecision, Listed, ToolError, UsageError, arun, rules, run
from fagent.tools import MCP
from tests.tools.mcp.helpers import (
    HERE,
    TOKEN,
    alive,
    calling,
    eventually,
    offered,
    old,
    result,
    results,
)


def python(code):
    start = "import os, sys\nfrom tests.tools.mcp.helpers import *\n"
    done = subprocess.run(
        [sys.executable, "-c", start + code], cwd=HERE.parents[2], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_nothing_is_started_or_imported_until_it_is_needed():
    code = "with MCP('no-such-program') as server: calling([server])\n"
    assert python(code + "print('mcp' in sys.modules)") == ["False"]


def test_a_missing_sdk_names_the_extra():
    code = "sys.modules['mcp'] = None\ntry: result(old(), 'pid')\n"
    assert '".[mcp]"' in python(code + "except ImportError as error: print(error)")


@pytest.mark.parametrize("quirk", ["plain", "stubborn"])
def test_leaving_with_stops_the_server_and_the_next_use_starts_it(quirk):
    with old(quirk) as server:
        pid = result(server, "pid").content
        assert result(server, "pid").content == pid
    assert not alive(pid)
    with server:
        assert alive(result(server, "pid").content)


async def test_leaving_async_with_stops_the_server():
    async with old() as server:
        [pid] = results(await arun(calling([server], Call("pid")), "go"))
    assert not alive(pid.content)


def test_a_server_stops_when_its_object_is_collected():
    pid = result(old(), "pid").content
    gc.collect()
    assert eventually(lambda: not alive(pid))


def test_a_server_stops_when_python_exits():
    [pid] = python("server = old('stubborn')\nprint(result(server, 'pid').content)")
    assert not alive(pid)


def test_a_forked_process_starts_its_own_server_and_leaves_its_parents_alone():
    before, child, after = python(
        "import warnings; warnings.simplefilter('ignore', DeprecationWarning)\n"
        "server = old()\n"
        "show = lambda: print(result(server, 'pid').content, flush=True)\n"
        "show()\n"
        "if os.fork(): os.wait()\n"
        "show()"
    )
    assert before == after != child


def test_starting_and_stopping_leaks_no_files():
    def cycle():
        with old() as server:
            result(server, "pid")
        with pytest.raises(ToolError):
            result(MCP("no-such-program"), "pid")
        return len(os.listdir("/dev/fd"))

    first, *_ = [cycle() for _ in range(8)]
    assert eventually(lambda: len(os.listdir("/dev/fd")) <= first)


@pytest.mark.parametrize("fresh", ["stdio", "http"], indirect=True)
def test_closing_ends_a_call_in_flight(fresh):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(result, fresh.mcp, "wait", {"seconds": 500})
        assert eventually(lambda: fresh.noted("wait"))
        fresh.mcp.close()
        assert "may or may not have taken effect" in waiting.result(30).content
    assert fresh.noted("start") == 1


def test_a_server_that_ended_while_a_call_was_held_is_started_again():
    with old() as server:
        pid = result(server, "pid").content
        agent = calling([server], Call("pid", id="a"), rules=[rules.approval("pid")])
        waiting = run(agent, "go")
        connection = server._connection()
        os.kill(int(pid), signal.SIGKILL)
        assert eventually(lambda: not connection.usable)
        [approved] = results(run(agent, Approve("a"), after=waiting))
    assert not approved.error
    assert approved.content != pid


def test_a_call_to_a_server_that_cannot_start_is_known_not_to_have_run():
    agent = calling([old()], Call("pid", id="a"), rules=[rules.approval("pid")])
    moved = agent.replace(tools=[MCP("no-such-program")])
    [failed] = results(run(moved, Approve("a"), after=run(agent, "go")))
    assert failed.content.endswith("The call did not run.")


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        (MCP("no-such-program", name="tools"), "'tools' did not start: .*no-such-program"),
        (old(cwd="no-such-folder"), "did not start: .*no-such-folder"),
        (old("silent", start_timeout=0.5), "no answer in 0.5 seconds"),
        (old("circle"), "go round in a circle"),
        (old("crash", env={"API_KEY": TOKEN}), r"stderr ends:\n\\x1b\[2Jbad key \[API_KEY\]"),
        (MCP(url=f"ftp://{TOKEN}"), "should begin with http"),
        (MCP(url="http://127.0.0.1:0", headers={"Key": f"{TOKEN}\nx"}), "'Key' should be one line"),
    ],
)
def test_a_server_that_cannot_be_listed_stops_the_run_with_the_cause(server, cause, caplog, capfd):
    caplog.set_level(logging.INFO)
    with server, pytest.raises(ToolError, match=cause) as caught:
        run(calling([server]), "go")
    shown = "".join([*traceback.format_exception(caught.value), caplog.text, *capfd.readouterr()])
    assert TOKEN not in shown
    assert caught.value.trace.state["messages"][0].content == "go"


def test_noise_on_stdout_and_stderr_does_no_harm():
    assert not result(old("banner"), "pid").error


def test_a_malformed_result_is_an_error_for_the_model():
    assert "may or may not have taken effect" in result(old("garbled"), "pid").content


def test_a_server_with_no_tools_offers_none():
    assert offered(run(calling([old("toolless")]), "go").state) == []


def test_a_change_that_is_announced_but_was_not_promised_is_seen():
    assert "grown" in offered(run(calling([old()], Call("grow")), "go").state)


def test_a_result_is_kept_when_the_listing_after_it_fails():
    grew = result(old("lists-once"), "grow")
    assert (grew.error, grew.decisions, grew.content.isdigit()) == (False, (), True)


def test_an_unchanged_list_is_stored_once():
    agent = calling([old()])
    trace = run(agent, "again", after=run(agent, "go")[:-1])
    assert [d.tools is None for d in trace if isinstance(d, Listed)] == [False, True]


def test_a_secret_in_a_tools_definition_is_masked():
    spec = run(calling([old(env={"API_KEY": TOKEN})]), "go").state["setup"].tools[0]
    assert spec.description == spec.schema["description"] == "[API_KEY]"


def test_the_server_gets_only_the_variables_that_it_is_given(monkeypatch, tmp_path):
    monkeypatch.setenv("API_KEY", TOKEN)
    trace = run(calling([old("cwd", cwd=tmp_path)], Call("pid")), "go")
    assert trace.state["setup"].tools[0].description == ""
    assert results(trace)[0].content == str(tmp_path.resolve())


def test_a_prefix_keeps_two_servers_apart():
    one, two = old(name="one", exclude=["grow"]), old(name="two", prefix="two_", only=["pid"])
    trace = run(calling([one, two], Call("pid"), Call("two_pid"), Call("two_grow")), "go")
    first, second, withheld = results(trace)
    assert offered(trace.state) == ["pid", "two_pid"]
    assert int(first.content) != int(second.content)
    assert "no tool named" in withheld.content
    with pytest.raises(InvalidDecision, match="prefix"):
        run(calling([one, old(name="two")]), "go")


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"command": "a", "url": "http://127.0.0.1:0"},
        {"command": "a", "headers": {"Key": TOKEN}},
        {"command": "a", "args": "b c"},
        {"command": ["a", TOKEN]},
        {"command": "a", "env": {"KEY": TOKEN.encode()}},
        {"command": "a", "timeout": 0},
    ],
)
def test_arguments_that_make_no_sense_are_refused_without_their_values(given):
    with pytest.raises(UsageError) as caught:
        MCP(**given)
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize(
    "server",
    [
        MCP(f"https://me:{TOKEN}@example.com/mcp"),
        MCP(f"https://example.com/mcp?a=1&api_key={TOKEN}"),
        MCP("program", ["--api-key", TOKEN]),
        MCP("program", [f"--token={TOKEN}"]),
        MCP("program", env={"DATABASE": f"postgres://me:{TOKEN}@db/main"}),
        MCP("program", env={"PRIVATE_KEY": f"BEGIN\n{TOKEN}\nEND"}),
    ],
)
def test_a_secret_is_known_wherever_it_is_given(server):
    assert TOKEN not in server._address.masked(f"It was {TOKEN}.")


def test_a_short_value_is_not_masked_in_results():
    address = MCP("program", env={"MAX_TOKENS": "100000"})._address
    assert address.masked("100000 rows") == "100000 rows"


@pytest.mark.parametrize("fresh", ["old-http"], indirect=True)
def test_a_session_is_ended_without_complaint_when_python_exits(fresh):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    given = f"url='http://localhost:{fresh.port}/mcp', headers={headers}"
    assert python(f"server = MCP({given})\nprint(result(server, 'cities').error)") == ["False"]
