"""The messages of LangChain, pydantic-ai, the Responses API and Gemini, and ShareGPT's rows."""

import json

from fagent import Act, HostedCall, Image, Observe
from tests.transcripts.logs import PNG, SCHEMA, call, kinds, notes, of_type, said, text, use, user


def test_langchain_gives_each_call_once_wherever_it_is_repeated(one_run):
    reply = {
        "type": "AIMessageChunk",
        "content": [text("Looking."), use("a")],
        "tool_calls": [{"name": "weather", "args": {}, "id": "a"}],
        "invalid_tool_calls": [{"name": "weather", "args": "{cut", "id": "b"}],
        "usage_metadata": {"input_tokens": 5, "input_token_details": {"cache_read": 2}},
    }
    older = {
        "type": "ai",
        "data": {"content": "", "additional_kwargs": {"tool_calls": [call("c")]}},
    }
    image = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
    results = [
        {"type": "tool", "content": [{"n": 1}], "tool_call_id": "a", "artifact": "big"},
        {"type": "tool", "content": "no", "tool_call_id": "b", "status": "error"},
    ]
    messages = [{"type": "human", "content": ["q", image]}, reply, *results, older]
    trace = one_run({"messages": messages, "thread": 7})
    assert [c.id for act in of_type(Act, trace) for c in act.calls] == ["a", "b", "c"]
    assert [(d.content, d.error) for d in of_type(Observe, trace)] == [
        ('[{"n": 1}]', False),
        ("no", True),
    ]
    assert (trace[0].images, trace.usage.cached) == ((Image("aGk=", "image/png"),), 2)
    assert trace.meta["thread"] == 7 and "big" in notes(trace)[0]


def request(*parts, **more):
    return {"kind": "request", "parts": list(parts), **more}


def response(*parts):
    return {"kind": "response", "parts": list(parts)}


def part(kind, content=None, **more):
    return {"part_kind": kind, "content": content, **more}


def test_pydantic_ais_retries_prompts_and_files(one_run):
    image = {"kind": "binary", "data": "-_8=", "media_type": "image/png"}
    sound = {"kind": "audio-url", "url": "https://example.com/a.mp3"}
    named = {"tool_name": "f", "tool_call_id": "a"}
    trace = one_run(
        request(
            part("system-prompt", "S"), part("user-prompt", ["q", image, sound]), instructions="I"
        ),
        response(part("tool-call", args='{"x": 1}', **named)),
        request(part("retry-prompt", [{"msg": "bad"}], **named), instructions="I"),
        response(part("builtin-tool-call", **named), part("builtin-tool-return", "R", **named)),
        request(part("retry-prompt", "Answer in JSON.", tool_call_id="x")),
        response(part("compaction", "Earlier."), part("text", "{}")),
    )
    assert kinds(trace) == "Configure Ask Act Observe Finish Ask Compact Finish"
    assert (trace[0].system, trace[1].images) == ("S\n\nI", (Image("+/8=", "image/png"),))
    assert trace[1].content == "q\n[Not imported: audio https://example.com/a.mp3]"
    assert (trace[3].error, trace[4].hosted) == (True, (HostedCall("f", "{}", "R"),))


def test_a_responses_request_with_its_response(one_run):
    cite = {"type": "url_citation", "url": "https://example.com", "start_index": 0, "end_index": 4}
    words = {"type": "output_text", "text": "Rain.", "annotations": [cite]}
    screenshot = {"type": "computer_screenshot", "image_url": "data:image/png;base64,aGk="}
    trace = one_run(
        {
            "instructions": "S",
            "tools": [
                {"type": "function", "name": "f", "parameters": SCHEMA},
                {"type": "web_search"},
            ],
            "input": [
                user("q"),
                {
                    "type": "computer_call",
                    "id": "other",
                    "call_id": "a",
                    "action": {"type": "look"},
                },
                {"type": "computer_call_output", "call_id": "a", "output": screenshot},
                {"type": "item_reference", "id": "msg_0"},
            ],
            "output": [
                {"type": "mcp_call", "id": "m", "name": "g", "arguments": "{}", "error": "no"},
                {"type": "message", "role": "assistant", "content": [words]},
            ],
            "usage": {"input_tokens": 5, "output_tokens": 2},
        }
    )
    assert [(tool.name, tool.hosted) for tool in trace[0].tools] == [
        ("f", False),
        ("web_search", True),
    ]
    assert trace[3].images == (Image("aGk=", "image/png"),) and "msg_0" in notes(trace)[0]
    assert (trace.answer, trace.usage.tokens, trace[-1].citations[0].end) == ("Rain.", 7, 4)
    assert trace[-1].hosted == (HostedCall("g", "{}", "no", error=True),)


def test_a_history_from_geminis_sdk_with_a_streamed_reply(one_run):
    from google.genai import types

    def model(*parts):
        return types.Content(role="model", parts=list(parts))

    asks = [types.Part.from_function_call(name=name, args={"camelCase": 1}) for name in "fg"]
    results = [
        types.Part.from_function_response(name="g", response={"error": "no"}),
        types.Part.from_function_response(name="f", response={"camelCase": 2}),
    ]
    picture = types.Part.from_bytes(data=b"\xfb\xff", mime_type="image/png")
    history = [
        types.UserContent(["q", picture]),
        model(*asks),
        types.UserContent(results),
        model(types.Part(text="Ra")),
        model(types.Part(text="in.")),
    ]
    for by_alias in (False, True):
        trace = one_run([content.model_dump(mode="json", by_alias=by_alias) for content in history])
        assert [words for _, words in said(trace)] == ["q", "", '{"camelCase": 2}', "no", "Rain."]
        assert trace[0].images == (Image.from_bytes(b"\xfb\xff", "image/png"),)
        assert (trace[1].calls[0].args, trace[2].error) == ({"camelCase": 1}, True)


def test_geminis_own_schemas_become_json_schema(one_run):
    declared = {
        "name": "f",
        "parameters": {"type": "OBJECT", "properties": {"type": {"type": "STRING"}}},
    }
    tools = [{"functionDeclarations": [declared]}, {"googleSearch": {}}]
    trace = one_run({"contents": [{"parts": [{"text": "q"}]}], "tools": tools})
    assert trace[0].tools[0].schema == {
        "type": "object",
        "properties": {"type": {"type": "string"}},
    }
    assert trace[0].tools[1].hosted


def test_an_empty_sharegpt_row_is_an_empty_run(one_run):
    trace = one_run({"id": "a", "conversations": []})
    assert (len(trace), trace.meta["id"]) == (0, "a")


def test_sharegpts_parallel_calls_tags_and_images(one_run, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    function = {"name": "f", "arguments": {"x": 1}}
    turns = [
        ("human", "<image>q"),
        ("function_call", json.dumps([function, function])),
        ("observation", '["A", "B"]'),
        ("gpt", f"<think>Hm.</think>\nAgain.<tool_call>{json.dumps(function)}</tool_call>"),
        ("tool", "<tool_response>\nC\n</tool_response>"),
        ("function_call", "not JSON"),
    ]
    conversation = [{"from": speaker, "value": value} for speaker, value in turns]
    trace = one_run({"conversations": conversation, "images": ["a.png"], "tools": "", "id": 3})
    assert [words for _, words in said(trace)] == [
        "<image>q",
        "",
        "A",
        "B",
        "Again.",
        "C",
        "not JSON",
    ]
    assert (trace[0].images, trace[4].reasoning) == ((Image.from_bytes(PNG, "image/png"),), "Hm.")
    assert trace.meta["id"] == 3
