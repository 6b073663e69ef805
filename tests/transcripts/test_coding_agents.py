"""Claude Code, Codex, SWE-agent and mini-swe-agent."""

import json

import pytest

from fagent import Act, Compact, Halt, Observe
from fagent.transcripts import read
from tests.transcripts.logs import (
    THINKING,
    answer,
    assistant,
    call,
    calls,
    kinds,
    notes,
    of_type,
    said,
    text,
    use,
    used,
    user,
)


def asked(content, **more):
    return {"type": "user", "sessionId": "s", "message": user(content), **more}


def replied(id, *blocks, written=1, **more):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": written}
    message = assistant(list(blocks), id=id, model="claude", usage=usage)
    return {"type": "assistant", "sessionId": "s", "message": message, **more}


def test_a_claude_reply_is_joined_across_lines_and_results(one_run):
    trace = one_run(
        {"type": "summary", "summary": "A title", "leafUuid": "x"},
        asked("q", uuid="1", timestamp="2026-01-01T00:00:00Z"),
        asked("q", uuid="1"),
        replied("m", THINKING),
        replied("m", use("a")),
        asked([used("a", "A")]),
        replied("m", use("b"), written=9, timestamp="2026-01-01T00:00:02Z"),
        asked([used("b", "B", is_error=True)], timestamp="2026-01-01T00:00:05Z"),
    )
    assert kinds(trace) == "Configure Ask Act Observe Observe"
    assert (trace.usage.input, trace.usage.cached, trace.usage.output) == (15, 5, 9)
    assert (trace[2].reasoning, trace[2].seconds) == ("Two cities.", 2)
    assert (trace[4].error, trace[4].seconds) == (True, 3)
    assert (trace.meta["summary"], trace.meta["sessionId"]) == ("A title", "s")


def test_what_only_looks_like_a_claude_users_text_is_no_question(one_run):
    trace = one_run(
        asked("<command-name>/model</command-name>"),
        asked("<local-command-stdout>Set.</local-command-stdout>"),
        asked("q"),
        replied("e", text("API Error: 529"), isApiErrorMessage=True),
        replied("m", text("a")),
        {"type": "system", "subtype": "compact_boundary", "sessionId": "s"},
        asked("Earlier.", isCompactSummary=True),
        asked("r"),
        asked([text("[Request interrupted by user]")]),
        {"type": "brand-new", "sessionId": "s", "content": "Something."},
    )
    assert [d.reason for d in of_type(Halt, trace)] == [
        "API Error: 529",
        "Request interrupted by user",
    ]
    assert [d.summary for d in of_type(Compact, trace)] == ["Earlier."]
    assert [words for _, words in said(trace)[1:]] == ["q", "r"]
    assert len(notes(trace)) == 3 and "Something." in notes(trace)[2]


def test_a_message_queued_during_the_work_steers_it(one_run):
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Hurry."}}
    trace = one_run(asked("q"), replied("m", use("a")), queued, asked([used("a", "A")]))
    assert (kinds(trace), said(trace)[-1]) == (
        "Configure Ask Act Observe Steer",
        ("user", "Hurry."),
    )


def test_a_claude_sub_agent_is_found_in_the_sessions_folder_and_nowhere_else(tmp_path):
    def session(agent):
        result = asked([used("t", "done")], toolUseResult={"agentId": agent})
        lines = [asked("q"), replied("m", use("t")), result]
        (tmp_path / "logs/s.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return read(tmp_path / "logs/s.jsonl")[0]

    inside = [asked("look", isSidechain=True), replied("n", text("seen"), isSidechain=True)]
    (tmp_path / "logs/s/subagents").mkdir(parents=True)
    (tmp_path / "logs/agent-up").mkdir()
    for path in ("logs/s/subagents/agent-a1.jsonl", "secret.jsonl"):
        (tmp_path / path).write_text("\n".join(map(json.dumps, inside)))
    assert session("a1").child("t").answer == "seen"
    assert len(read(tmp_path / "logs")) == 1
    escaping = session("up/../../secret")
    assert "Child" not in kinds(escaping) and "missing" in notes(escaping)[0]


def test_claudes_printed_stream_has_sub_agents_and_totals(one_run):
    trace = one_run(
        {"type": "system", "subtype": "init", "session_id": "s"},
        replied("m", use("t")),
        asked("look", parent_tool_use_id="t"),
        replied("n", text("seen"), parent_tool_use_id="t"),
        asked([used("t", "seen")]),
        {"type": "result", "total_cost_usd": 0.5},
    )
    assert (trace.child("t").answer, trace.meta["total_cost_usd"]) == ("seen", 0.5)


def test_a_line_that_cannot_be_read_does_not_cost_the_session(one_run):
    claude = one_run(asked("q"), asked(7), replied("m", text("a")))
    codex = one_run(message("user", "q"), item("message"), message("assistant", "a"))
    for trace in (claude, codex):
        assert trace.answer == "a"
        assert notes(trace)[0].startswith("a line that could not be read (line 2: ")


def item(type, **fields):
    return {"type": "response_item", "payload": {"type": type, **fields}}


def event(type, **fields):
    return {"type": "event_msg", "payload": {"type": type, **fields}}


def message(role, words):
    return item("message", role=role, content=[{"type": "input_text", "text": words}])


def spent(total):
    return event("token_count", info={"total_token_usage": {"input_tokens": total}})


def test_codex_tells_each_text_and_each_count_once(one_run):
    trace = one_run(
        {"type": "session_meta", "payload": {"id": "s", "base_instructions": {"text": "Base."}}},
        message("user", "<environment_context>old</environment_context>"),
        message("user", "q"),
        event("user_message", message="q"),
        item("web_search_call", action={"query": "x"}),
        item("local_shell_call", call_id="a", action={"command": ["ls"]}),
        spent(10),
        item("function_call_output", call_id="a", output=[{"type": "input_text", "text": "A"}]),
        spent(10),
        event("agent_message", message="a"),
        message("assistant", "a"),
        spent(25),
        {"type": "compacted", "payload": {"message": "Earlier."}},
        message("user", "<environment_context>new</environment_context>"),
        event("user_message", message="only an event"),
        event("turn_aborted", reason="interrupted"),
    )
    assert kinds(trace) == "Configure Ask Act Observe Finish Compact Configure Ask Halt"
    assert (trace[2].calls[0].name, trace[2].hosted[0].name) == ("local_shell", "web_search")
    assert (trace[2].usage.input, trace[4].usage.input, trace.meta["id"]) == (10, 15, "s")
    assert trace[6].system == "Base.\n\n<environment_context>new</environment_context>"


def test_a_codex_count_that_comes_before_its_reply_is_that_replys(one_run):
    called = [
        item("function_call", call_id="a", name="f"),
        item("function_call_output", call_id="a"),
    ]
    trace = one_run(message("user", "q"), spent(10), *called, spent(25), message("assistant", "a"))
    assert (trace[1].usage.input, trace[3].usage.input) == (10, 15)


def test_the_earliest_codex_sessions_have_no_envelopes(one_run):
    start = {"id": "s", "timestamp": "2025-08-01T00:00:00Z", "instructions": None}
    items = [message("user", "q")["payload"], message("assistant", "a")["payload"]]
    assert said(one_run(start, {"record_type": "state"}, *items)) == [
        ("user", "q"),
        ("assistant", "a"),
    ]


def test_swe_agents_demonstration_is_not_its_conversation(one_run):
    history = [
        user("Like this.", is_demo=True),
        user("q"),
        assistant("Look.\n```\nls\n```", action="ls\n"),
        user("a.py"),
        calls(call("a")),
        {"role": "tool", "content": "A", "tool_call_ids": ["a"]},
    ]
    steps = [{"execution_time": 1.5}, {"execution_time": 2}]
    config = json.dumps({"agent": {"model": {"name": "m", "key": "secret"}}})
    trace = one_run({"history": history, "trajectory": steps, "replay_config": config})
    assert of_type(Act, trace)[0].calls[0].args == {"command": "ls"}
    assert [(d.content, d.seconds) for d in of_type(Observe, trace)] == [("a.py", 1.5), ("A", 2)]
    assert "Like this." in notes(trace)[0] and said(trace)[0] == ("user", "q")
    assert trace[0].model == "m" and "secret" not in repr(trace.meta)


def test_mini_swe_agent_is_read_in_each_of_its_shapes(one_run):
    function = {"type": "function_call", "call_id": "b", "name": "bash", "arguments": "{}"}
    messages = [
        user("q"),
        assistant("```bash\nls\n```"),
        user("<returncode>0</returncode>"),
        calls(call("a")) | {"extra": {"cost": 0.5}},
        answer("a", "A", extra={"returncode": 0}),
        {"object": "response", "output": [function], "usage": {"input_tokens": 3}},
        {"type": "function_call_output", "call_id": "b", "output": "B"},
        {"role": "exit", "content": "", "extra": {"exit_status": "Submitted"}},
    ]
    trace = one_run({"messages": messages, "info": {"exit_status": "Submitted"}})
    assert kinds(trace) == "Ask Act Observe Act Observe Act Observe SetData"
    assert (trace[3].usage.dollars, trace[5].usage.input) == (0.5, 3)
    assert trace.meta["exit_status"] == "Submitted"


@pytest.mark.parametrize("by_event", [False, True])
def test_a_codex_sub_agent_is_read_from_the_session_beside_its_parents(tmp_path, by_event):
    def spawn(call_id, thread):
        yield item("function_call", call_id=call_id, name="spawn_agent", arguments="{}")
        if by_event:
            yield event("collab_agent_spawn_end", call_id=call_id, new_thread_id=thread)
        output = {"task_name": "look"} if by_event else {"agent_id": thread}
        yield item("function_call_output", call_id=call_id, output=json.dumps(output))

    def write(name, question, *work):
        lines = [message("user", question), *work, message("assistant", f"Did {question}.")]
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))

    (tmp_path / "day").mkdir()
    write("day/rollout-2-top.jsonl", "all", *spawn("a", "child"), *spawn("b", "outside"))
    write("day/rollout-3-child.jsonl", "half", *spawn("c", "top"), spent(7))
    write("rollout-3-outside.jsonl", "other work")
    [trace] = read(tmp_path / "day")
    assert (trace.answer, trace.child("a").answer) == ("Did all.", "Did half.")
    assert trace.usage.tokens == 7
    assert notes(trace) == ["a sub-agent whose file is missing, or was read already: outside"]
