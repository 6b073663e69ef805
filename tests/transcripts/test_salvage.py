"""A field of the wrong type costs that field, and not the file."""

import json

import pytest

from fagent.transcripts import LogWarning
from tests.transcripts.logs import (
    OPENAI,
    answer,
    assistant,
    call,
    calls,
    notes,
    said,
    use,
    used,
    user,
)

ATIF = [{"step_id": 1, "source": "user", "message": "q"}, {"source": "agent", "message": "a"}]
GEMINI = [{"role": "user", "parts": [{"text": "q"}]}, {"role": "model", "parts": [{"text": "a"}]}]
SHAREGPT = [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]
TALK = [user("q"), assistant("a")]
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "q"}]}],
    "gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text", "content": "a"}]}],
}
SPAN = {"traceId": "t", "spanId": "1", "name": "chat", "attributes": CHAT}


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ([user("q"), [7], assistant("a")], "messages[1]: a message should be an object"),
        ([user("q"), None, assistant("a")], "messages[1]: a message should be an object"),
        ([user("q"), assistant("a", tool_calls=7)], "messages[1]: 'tool_calls' should be a list"),
        ({"messages": TALK, "tools": 7}, "'tools' should be a list"),
        ({"messages": TALK, "model": {"name": "m"}}, "'model' should be text"),
        ({"messages": TALK, "system": 7}, "system: 'content'"),
        ({"input": [*TALK, 7]}, "input[2]: an item should be an object"),
        ({"steps": [ATIF[0], 7, ATIF[1]]}, "steps[1]: a step should be an object"),
        ({"steps": [ATIF[0], ATIF[1] | {"metrics": []}]}, "'metrics' should be an object"),
        ({"steps": ATIF, "agent": "mine"}, "'agent' should be an object"),
        ({"contents": [GEMINI[0], 7, GEMINI[1]]}, "contents[1]: a content should be an object"),
        ({"conversations": [*SHAREGPT, []]}, "conversations[2]: a message should be an object"),
        ({"simulations": [{"messages": TALK, "reward_info": 1}]}, "'reward_info' should be"),
        ({"spans": [7, SPAN]}, "a span should be an object"),
        (SPAN | {"attributes": CHAT | {"gen_ai.tool.definitions": [7]}}, "a tool should be an"),
    ],
)
def test_the_rest_is_read_and_a_note_gives_the_cause(one_run, log, cause):
    trace = one_run(log)
    assert said(trace) == [("user", "q"), ("assistant", "a")]
    [note] = notes(trace)
    assert cause in note


def test_a_result_that_is_a_number_still_answers_its_call(one_run):
    trace = one_run([user("q"), calls(call("a")), answer("a", 7.5), assistant("a")])
    assert said(trace)[2] == ("tool", "7.5")


@pytest.mark.parametrize(
    "data",
    [{"rows": ["x" * 300], "last": None}, [{"type": "flight", "id": 1}] * 30, [1, 2], {}],
    ids=["object", "typed rows", "numbers", "empty"],
)
def test_a_result_that_is_the_tools_own_data_is_kept_whole(one_run, data):
    for turn in (
        [calls(call("a")), answer("a", data)],
        [assistant([use("a")]), user([used("a", data)])],
    ):
        assert json.loads(said(one_run([user("q"), *turn]))[2][1]) == data


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"steps": 7, "schema_version": "ATIF-v1.4"}, "'steps' should be a list"),
        *((value, "line 2: it is no run") for value in (None, [7], {"messages": 7}, user("q"))),
    ],
)
def test_a_run_that_cannot_be_read_keeps_its_place_among_the_others(opened, odd, cause):
    with pytest.warns(LogWarning, match=f"nothing could be read of 1 of its runs .*{cause}"):
        before, broken, after = opened("\n".join(map(json.dumps, [OPENAI, odd, OPENAI])))
    assert before == after and cause in notes(broken)[0]


def test_a_note_does_not_keep_a_runs_configuration(one_run):
    trace = one_run({"steps": ATIF, "agent": ["x" * 100, {"api_key": "k-123456789"}]})
    assert "k-123456789" not in notes(trace)[0]
