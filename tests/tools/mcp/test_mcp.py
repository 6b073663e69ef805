"""Against a real server: over stdio, over HTTP, and over HTTP with the older handshake."""

import asyncio
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from fagent import (
    Act,
    Agent,
    Call,
    Chat,
    Finish,
    Image,
    Listed,
    ToolError,
    arun,
    load,
    run,
    save,
    tool,
)
from fagent.models import scripted
from fagent.testing import recording, replay
from tests.tools.mcp.helpers import TOKEN, calling, eventually, offered, result, results

ADD = Call("add", {"a": 2, "b": 3})


def test_an_agent_is_offered_every_page_of_tools_and_calls_one(hosted):
    trace = run(calling([hosted.mcp], ADD), "2 + 3?")
    tools = trace.state["setup"].tools
    assert (len(tools), tools[0].description, tools[-1].name) == (9, "Add two numbers.", "grow")
    assert list(tools[0].schema["properties"]) == ["a", "b"]
    assert [(r.content, r.error, r.decisions) for r in results(trace)] == [("5", False, ())]


async def test_async_and_sync_runs_give_equal_traces(hosted):
    agent = calling([hosted.mcp], ADD)
    assert await arun(agent, "go") == run(agent, "go")


def test_many_threads_and_loops_share_one_server(hosted):
    def add(n):
        agent = calling([hosted.mcp], Call("add", {"a": n, "b": 1}))
        trace = run(agent, "go") if n % 2 else asyncio.run(arun(agent, "go"))
        return int(results(trace)[0].content)

    hosted.mcp.close()
    starts = hosted.noted("start")
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(add, range(24))) == list(range(1, 25))
    assert hosted.noted("start") - starts == (hosted.transport == "stdio")


def test_the_calls_of_one_reply_each_get_their_own_result(hosted):
    calls = [Call("add", {"a": n, "b": 0}) for n in range(20)]
    trace = run(Agent(scripted([Act(calls), Finish("done")]), [hosted.mcp]), "go")
    assert [m.content for m in trace.state["messages"][2:-1]] == [str(n) for n in range(20)]


@pytest.mark.parametrize(
    ("name", "arguments", "content"),
    [
        ("text.repeat", {"words": "北\n", "times": 2}, "北\n北\n"),
        ("text.repeat", {"words": ""}, ""),
        ("text.repeat", {"words": "12"}, "12"),
        ("cities", {}, "北京\nParis"),
        ("rows", {}, '2 rows\n{"rows": [1, 2]}'),
    ],
)
def test_structured_content_is_added_only_where_it_says_more(hosted, name, arguments, content):
    assert result(hosted.mcp, name, arguments).content == content


def test_images_are_shown_and_other_parts_are_named(hosted):
    seen = result(hosted.mcp, "media")
    assert seen.images == (Image("aGk=", "image/png"), Image("R0lG", "image/gif"))
    audio, *others = seen.content.splitlines()
    assert "audio/wav" in audio
    assert others == ["[c](file:///c.txt)", "inside"]


def test_a_result_of_megabytes_arrives(hosted):
    roomy = tool(hosted.mcp, max_chars=10**7)
    assert result(roomy, "text.repeat", {"words": "ab", "times": 10**6}).content == "ab" * 10**6


@pytest.mark.parametrize(
    "arguments",
    ['{"words": 1}', '{"words": "\\ud800"}', '{"words": "a", "times": 1e999}', "[]", '{"words":'],
)
def test_bad_arguments_are_an_error_result_and_the_server_goes_on(hosted, arguments):
    result(hosted.mcp, "cities")
    starts = hosted.noted("start")
    bad, good = results(run(calling([hosted.mcp], Call("text.repeat", arguments), ADD), "go"))
    assert (bad.error, good.content, hosted.noted("start")) == (True, "5", starts)
    assert "text.repeat" in bad.content


def test_a_call_that_times_out_is_cancelled_and_not_repeated(hosted):
    waits, cancels = hosted.noted("wait"), hosted.noted("cancelled")
    with hosted.client(timeout=2) as server:
        slow, quick = results(run(calling([server], Call("wait", {"seconds": 60}), ADD), "go"))
        assert eventually(lambda: hosted.noted("cancelled") == cancels + 1)
    assert slow.error
    assert "no answer in 2 seconds. The call may or may not have taken effect" in slow.content
    assert (quick.content, hosted.noted("wait")) == ("5", waits + 1)


async def test_cancelling_a_run_cancels_its_call(hosted):
    waits, cancels = hosted.noted("wait"), hosted.noted("cancelled")
    task = asyncio.create_task(arun(calling([hosted.mcp], Call("wait", {"seconds": 60})), "go"))
    assert await asyncio.to_thread(eventually, lambda: hosted.noted("wait") > waits)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert eventually(lambda: hosted.noted("cancelled") > cancels)


def test_cancelling_a_sync_chat_cancels_its_call(hosted):
    waits, cancels = hosted.noted("wait"), hosted.noted("cancelled")
    chat = Chat(calling([hosted.mcp], Call("wait", {"seconds": 60})))
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(chat.ask, "go")
        assert eventually(lambda: hosted.noted("wait") > waits)
        chat.cancel()
        assert asking.result(30).status == "halted"
    assert eventually(lambda: hosted.noted("cancelled") > cancels)


def test_secrets_stay_out_of_reprs_results_and_errors(hosted):
    agent = calling([hosted.mcp], Call("reveal"), Call("reveal", {"error": True}))
    trace = run(agent, "go")
    fine, failed = results(trace)
    name = "API_KEY" if hosted.transport == "stdio" else "Authorization"
    assert (fine.content, fine.error) == (f"[{name}] /srv/projects/one", False)
    assert (failed.content, failed.error) == (f"[{name}] [folder]", True)
    assert TOKEN not in repr([hosted.mcp, vars(hosted.mcp), agent.tools, trace.decisions])


def test_a_pickled_agent_gets_a_connection_of_its_own(hosted):
    agent = calling([hosted.mcp], ADD)
    trace, copy = run(agent, "go"), pickle.loads(pickle.dumps(agent))
    starts = hosted.noted("start")
    with copy.tools[0]:
        assert run(copy, "go") == trace
    assert run(agent, "go") == trace
    assert hosted.noted("start") - starts == (hosted.transport == "stdio")


@pytest.mark.parametrize("hosted", ["http"], indirect=True)
def test_a_refused_key_names_the_fix_and_not_the_key(hosted):
    wrong = "wrong-0123456789"
    with pytest.raises(ToolError, match="HTTP 401; check its headers") as caught:
        run(calling([hosted.client(wrong)]), "go")
    assert wrong not in "".join(traceback.format_exception(caught.value))


def test_a_change_of_tools_rides_on_the_result_that_made_it(fresh, tmp_path):
    renamed = tool(fresh.mcp, name="renamed")
    trace = run(calling([renamed], Call("grow"), Call("grown"), Call("grow")), "go")
    grew, new, gone = results(trace)
    [listed] = grew.decisions
    assert (type(listed), listed.source) == (Listed, "renamed")
    assert offered(trace.state)[-2:] == ["die", "grown"]
    assert (new.content, new.decisions) == ("new", ())
    assert "no tool named 'grow'" in gone.content
    save(trace, tmp_path / "trace")
    assert load(tmp_path / "trace").state == trace.state


def test_a_recording_replays_with_no_server_and_no_key(fresh, tmp_path):
    calls = Call("reveal"), Call("media"), Call("grow"), Call("grown")
    with recording(tmp_path / "tape", "record"), fresh.mcp:
        live = run(calling([fresh.mcp], *calls), "go")
    fresh.stop()
    agent = calling([fresh.client("another-key")], *calls)
    with recording(tmp_path / "tape"):
        assert run(agent, "go") == live
    assert replay(live, agent) == live
    assert (results(live)[-1].content, fresh.noted("start")) == ("new", 1)
    assert TOKEN not in (tmp_path / "tape").read_text(encoding="utf-8")


def test_a_call_is_not_repeated_when_the_server_dies(fresh):
    died = result(fresh.mcp, "die")
    assert died.error
    assert "The call may or may not have taken effect" in died.content
    fresh.listen()
    assert result(fresh.mcp, "add", ADD.arguments).content == "5"
    assert (fresh.noted("die"), fresh.noted("start")) == (1, 2)


@pytest.mark.parametrize("fresh", ["http", "old-http"], indirect=True)
def test_a_server_that_was_restarted_is_found_again_and_one_that_is_down_is_named(fresh):
    agent = calling([fresh.mcp], ADD)
    before = run(agent, "go")
    fresh.listen()
    assert run(agent, "go") == before
    fresh.stop()
    with pytest.raises(ToolError, match=r"'mcp' did not start: .*[Cc]onnect") as caught:
        run(agent, "go")
    assert caught.value.trace.status == "thinking"
