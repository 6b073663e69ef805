"""OpenAI's and Anthropic's messages, in and out."""

import json

import pytest

from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    Citation,
    Compact,
    Configure,
    File,
    Finish,
    FormatError,
    Halt,
    HostedCall,
    Observe,
    Opaque,
    Trace,
    UsageError,
    fold,
    load,
    run,
    save,
)
from fagent.models import scripted
from fagent.transcripts import from_anthropic, from_openai, read, to_anthropic, to_openai
from tests.transcripts.logs import (
    ANTHROPIC,
    OPENAI,
    SCHEMA,
    THINKING,
    answer,
    assistant,
    call,
    calls,
    kinds,
    notes,
    said,
    text,
    use,
    used,
    user,
)


def test_both_formats_give_the_same_trace_and_each_converts_to_the_other():
    trace = from_openai(**OPENAI)
    assert trace == from_anthropic(**ANTHROPIC)
    assert [type(d) for d in trace] == [Configure, Ask, Act, Observe, Observe, Finish]
    assert (trace[0].model, trace[0].system, trace[0].tools[0].schema) == (
        "a-model",
        "Be brief.",
        SCHEMA,
    )
    assert to_openai(trace) == OPENAI["messages"]
    assert to_anthropic(trace) == {key: ANTHROPIC[key] for key in ("system", "tools", "messages")}


SYSTEM, DEVELOPER = {"role": "system", "content": "A"}, {"role": "developer", "content": "B"}


@pytest.mark.parametrize(
    ("log", "status"),
    [
        ([], "idle"),
        ([SYSTEM], "idle"),
        ([DEVELOPER, user("q")], "thinking"),
        ([SYSTEM, DEVELOPER, {**SYSTEM, "content": "", "name": "n"}, user("q")], "thinking"),
        ([SYSTEM, user("q"), assistant("a"), SYSTEM, user("r"), DEVELOPER], "thinking"),
        ([assistant("Welcome."), assistant(""), user(""), user("Hello?")], "thinking"),
        ([user("q", name="first", at=0), assistant("a", weight=0)], "done"),
        ([user("q"), calls(call("a"))], "acting"),
        ([user("q"), calls(call("a"), call("b")), answer("a", "1"), SYSTEM], "acting"),
        ([user("q"), calls(call("a", arguments='{ "cut')), answer("a", "1", ms=3)], "thinking"),
        ([user("q"), calls(call("a", arguments="")), answer("a", "1", name="other")], "thinking"),
        ([user("q"), assistant("a", reasoning_content="Hm.")], "done"),
        ([user("q"), calls(call("a") | {"extra_content": {"sig": "x"}}, call("b"))], "acting"),
        ([user("\ud83d\x00\u2028")], "thinking"),
    ],
)
def test_an_openai_log_comes_back_as_it_was(log, status, tmp_path):
    save(from_openai(log), tmp_path / "trace")
    trace = load(tmp_path / "trace")
    assert (to_openai(trace), trace.status) == (log, status)


@pytest.mark.parametrize(
    "log",
    [
        {"messages": []},
        {"system": "B", "messages": [user("q"), SYSTEM, assistant("a")]},
        {"messages": [user("q"), assistant([THINKING, use("a")], id="msg_1")]},
        {
            "messages": [
                user("q"),
                assistant([use("a")]),
                user([used("a", "no", is_error=True), text("Why?")]),
            ]
        },
        {
            "messages": [
                user([{"type": "image", "source": {"type": "url", "url": "https://example.com/a"}}])
            ]
        },
        {
            "messages": [
                user("q"),
                assistant([use("a")]),
                user([used("a", ANTHROPIC["messages"][0]["content"])]),
            ]
        },
    ],
)
def test_an_anthropic_log_comes_back_as_it_was(log, tmp_path):
    save(from_anthropic(**log), tmp_path / "trace")
    assert to_anthropic(load(tmp_path / "trace")) == log


def test_reasoning_and_labels_go_back_only_to_their_own_format():
    plain = [user("q"), assistant("a")]
    assert to_openai(from_anthropic([user("q"), assistant([THINKING, text("a")], id="m")])) == plain
    theirs = from_openai([user("q", name="n"), assistant("a", reasoning="Hm.")])
    assert to_anthropic(theirs) == {"messages": plain}


def test_the_reasoning_of_a_live_reply_is_exported_without_the_adapters_own_marks():
    def replied(provider, kept):
        return Trace([Ask("q"), Finish("a", opaque=Opaque(provider, json.dumps(kept)))])

    trace = replied("anthropic@host", [["bound", 1, None], THINKING, ["text", {}, None]])
    assert to_anthropic(trace)["messages"][1] == assistant([THINKING, text("a")])
    trace = replied("openai-chat@host", {"reasoning": "Hm.", "thinking": "<think></think>"})
    assert to_openai(trace)[1] == assistant("a", reasoning="Hm.")


@pytest.mark.parametrize("parse", [from_openai, from_anthropic])
def test_parts_are_joined_and_null_is_empty(parse):
    trace = parse(
        [
            user([text("One."), text("Two "), "three."]),
            assistant(None),
            assistant([text("A."), text("B.")]),
        ]
    )
    assert said(trace) == [("user", "One.\nTwo three."), ("assistant", ""), ("assistant", "A.\nB.")]


def test_a_refusal_is_text():
    assert from_openai([user("q"), assistant(None, refusal="No.")]).answer == "No."


@pytest.mark.parametrize("id", ["a", "", "x/y"])
def test_results_find_their_calls_when_ids_are_reused(id):
    turn = [calls(call(id, "f"), call(id, "g")), answer(id, "G", name="g"), answer(id, "F")]
    messages = from_openai([user("q"), *turn, *turn]).state["messages"]
    names = {made.id: made.name for message in messages for made in message.calls}
    pairs = [(names[m.call_id], m.content) for m in messages if m.role == "tool"]
    assert (len(names), pairs) == (4, [("f", "F"), ("g", "G")] * 2)


@pytest.mark.parametrize("following", [user("Stop."), assistant("Never mind.")])
def test_a_call_that_the_log_passes_over_is_closed_with_an_error(following):
    _, _, closed, last = from_openai([user("q"), calls(call("a")), following]).state["messages"]
    assert (closed.call_id, closed.error, last.content) == ("a", True, following["content"])


def test_the_sdks_objects_are_read_like_dicts():
    from anthropic.types import TextBlock, ToolUseBlock
    from openai.types.chat import ChatCompletionMessage

    reply = ChatCompletionMessage(**calls(call("a"), content="Looking."))
    blocks = [TextBlock(**text("Looking.")), ToolUseBlock(**use("a"))]
    expected = Trace([Ask("q"), Act([Call("weather", "{}", "a")], "Looking.")])
    assert from_openai([user("q"), reply]) == expected
    assert from_anthropic([user("q"), assistant(blocks)]) == expected


def test_a_log_that_stops_mid_turn_can_be_run_on():
    def weather(city: str = "here") -> str:
        return f"sun in {city}"

    agent = Agent(lambda think: Finish(think.messages[-1].content), [weather])
    assert run(agent, after=from_openai(OPENAI["messages"][:4])).answer == "sun in here"


def test_a_long_log_meets_no_limit_on_steps():
    turns = [message for n in range(300) for message in (calls(call("a")), answer("a", str(n)))]
    trace = from_openai([user("q"), *turns, assistant("done")])
    assert (trace.answer, trace.state["turn"]) == ("done", 301)


def test_a_run_exports_its_history_as_it_stands():
    agent = Agent(scripted([Finish("a"), Finish("b")]), system="A")
    trace = run(agent.replace(system="B"), "r", after=run(agent, "q"))
    b = {"role": "system", "content": "B"}
    whole = [SYSTEM, user("q"), assistant("a"), b, user("r"), assistant("b")]
    assert to_openai(trace) == to_openai(trace[3:]) == whole
    assert to_openai(trace.then(Ask("s")).then(Halt(withdraw=True))) == whole
    system, summary, *rest = to_openai(trace.then(Compact("Earlier.", 2)))
    assert (system, summary["content"][-8:], rest) == (b, "Earlier.", whole[-2:])


@pytest.mark.parametrize(
    ("parse", "message", "cause"),
    [
        (from_openai, assistant([use("a")]), "Use from_anthropic"),
        (from_openai, user(7), "'content'.* is 7"),
        (from_openai, {"content": "q"}, "'role' should be text, but is missing"),
        (from_openai, "q", "should be an object"),
        (from_anthropic, calls(call("a")), "Use from_openai"),
    ],
)
def test_a_misshapen_message_is_refused_by_name_and_place(parse, message, cause):
    with pytest.raises(FormatError, match=rf"^messages\[1\]: .*{cause}"):
        parse([user("q"), message])


@pytest.mark.parametrize(
    ("parse", "message", "shown"),
    [
        (from_openai, user([{"type": "input_audio"}]), "[Not imported: input_audio]"),
        (from_openai, user([{"type": "new", "a": 1}]), '[Not imported: new {"a": 1}]'),
        (from_openai, assistant(None, audio={"id": "a"}), '[Not imported: audio {"id": "a"}]'),
        (from_openai, {"role": "user", "parts": ["q"]}, '[Not imported: parts ["q"]]'),
        (
            from_openai,
            answer("a", "1"),
            "[A result of a, which answers no open call in the log]\n1",
        ),
        (
            from_anthropic,
            user([{"type": "image", "source": {"type": "file"}}]),
            '[Not imported: image {"type": "file"}]',
        ),
    ],
)
def test_what_a_trace_cannot_hold_leaves_a_placeholder(parse, message, shown):
    assert said(parse([user("q"), message]))[1][1] == shown


def test_a_message_of_an_unknown_role_is_shown_and_not_sent():
    trace = from_openai([user("q"), assistant("a"), {"role": "judge", "content": "Good."}])
    assert (trace.answer, len(said(trace))) == ("a", 2)
    assert "'judge'" in notes(trace)[0] and "Good." in notes(trace)[0]


def test_a_late_result_joins_its_call():
    log = [user("q"), calls(call("a")), user("Hurry."), calls(call("b"))]
    trace = from_openai([*log, answer("b", "B"), answer("a", "A")])
    assert [text for _, text in said(trace)] == ["q", "", "A", "Hurry.", "", "B"]


def test_the_older_function_call_and_custom_tools_are_calls():
    old = assistant(None, function_call={"name": "f", "arguments": "{}"})
    custom = calls({"id": "c", "type": "custom", "custom": {"name": "sh", "input": "ls"}})
    trace = from_openai([user("q"), old, {"role": "function", "name": "f", "content": "1"}, custom])
    assert kinds(trace) == "Ask Act Observe Act"
    assert trace[-1].calls == (Call("sh", {"input": "ls"}, "c"),)


def test_documents_come_back_as_they_were():
    source = {"type": "base64", "media_type": "application/pdf", "data": "aGk="}
    log = [user([text("Read."), {"type": "document", "source": source, "title": "a.pdf"}])]
    trace = from_anthropic(log)
    assert trace[0].files == (File("aGk=", "application/pdf", "a.pdf"),)
    assert to_anthropic(from_openai(to_openai(trace))) == {"messages": log}


def test_hosted_calls_citations_and_reasoning_are_on_the_reply():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"q": "x"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    quoted = text("rain") | {"citations": [{"url": "https://example.com", "cited_text": "wet"}]}
    blocks = [THINKING, search, found, text("Expect "), quoted, text(".")]
    reply = from_anthropic([user("q"), assistant(blocks)])[1]
    assert (reply.text, reply.reasoning) == ("Expect rain.", "Two cities.")
    assert reply.hosted == (HostedCall("web_search", '{"q": "x"}', "[]"),)
    assert reply.citations == (Citation("https://example.com", "", "wet", 7, 11),)


def test_a_response_beside_the_request_is_its_reply(one_run):
    usage = {"prompt_tokens": 5, "completion_tokens": 2}
    response = {"choices": [{"message": assistant("a")}], "usage": usage}
    for beside in (response, {"response": response}):
        trace = one_run({"messages": [user("q")], "system_prompt": "S", **beside})
        assert (trace[0].system, trace.answer, trace.usage.tokens) == ("S", "a", 7)


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(FormatError, match="'a' to weather are not a JSON object"):
        to_anthropic(from_openai([user("q"), calls(call("a", arguments="{"))]))
    with pytest.raises(UsageError, match="takes a Trace"):
        to_openai([user("q")])


def essence(message):
    made = [c["function"] for c in message.get("tool_calls") or ()]
    return message["role"], message["content"] or "", [(f["name"], f["arguments"]) for f in made]


@pytest.mark.shared
def test_a_hundred_real_runs_import_save_load_refold_and_export(shared, tmp_path):
    path = shared / "data/trajectories.jsonl"
    logs = [json.loads(line)["messages"] for line in path.read_bytes().splitlines()]
    assert len(logs) == 100
    for log, imported in zip(logs, read(path), strict=True):
        save(from_openai(log), tmp_path / "trace")
        trace = load(tmp_path / "trace")
        middle = len(trace) // 2
        assert trace == imported
        assert fold(trace.states[middle], trace.decisions[middle:]) == imported.state
        assert list(map(essence, to_openai(trace))) == list(map(essence, log))
        assert said(from_anthropic(**to_anthropic(trace))) == said(trace)
