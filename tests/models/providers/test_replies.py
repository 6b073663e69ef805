"""From replies to decisions, the cases that the recordings lack among them."""

from dataclasses import replace

import pytest

from fagent import Act, Agent, Call, Delta, Finish, ModelError, Reject, Usage, run, stream
from tests.models.providers.replies import HELLO, answer, chunk, events, reply, sse
from tests.models.providers.server import WAYS, Answer, ask

CALLS = [("a1", "weather", {"city": "Oslo"}), ("b2", "weather", {"city": "Lima"})]
STOPS = {
    "openai": ["max_output_tokens", "content_filter"],
    "openai-chat": ["length", "content_filter", "error", "insufficient_system_resource"],
    "anthropic": ["max_tokens", "refusal", "schema_enforcement_failed", "not_yet_invented"],
    "gemini": [
        *("MAX_TOKENS", "SAFETY", "RECITATION", "CONTINUATION"),
        *("MALFORMED_FUNCTION_CALL", "MISSING_THOUGHT_SIGNATURE"),
    ],
}


def decided(server, provider, whole):
    """The decision, which is the same whichever way the model is called."""
    model = server.model(provider)
    server.will(*(answer(provider, whole, way) for way in WAYS))
    first, *others = (ask(model, HELLO, way)[1] for way in WAYS)
    assert others == [first] * 3
    return first


def test_parallel_calls_and_usage_mean_the_same_everywhere(server, provider):
    act = decided(server, provider, reply(provider, "I will\u2028look. 好", CALLS, signed=True))
    assert act.calls == tuple(Call(name, args, id) for id, name, args in CALLS)
    assert (act.text, act.model) == ("I will\u2028look. 好", "test")
    assert act.usage == Usage(input=100, output=30, cached=40, reasoning=10, cost=None)


@pytest.mark.parametrize(("provider", "stop"), [(p, s) for p in STOPS for s in STOPS[p]])
@pytest.mark.parametrize("calls", [(), CALLS])
def test_a_reply_that_was_stopped_is_no_answer_and_runs_nothing(server, provider, stop, calls):
    decision = decided(server, provider, reply(provider, "The answer is", calls, stop))
    assert isinstance(decision, Reject)
    assert decision.usage.tokens == 130


@pytest.mark.parametrize("how", [{}, {"text": " \n"}, {"calls": [("a", "", {})]}])
def test_an_empty_reply_or_a_nameless_call_is_rejected(server, provider, how):
    assert isinstance(decided(server, provider, reply(provider, **how)), Reject)


def test_a_response_that_fills_its_limit_is_cut_off_whatever_its_status(server):
    server.will(*[reply("openai", "The answer is")] * 2)
    kinds = [type(server.model("openai", max_tokens=limit)(HELLO)) for limit in (30, 31)]
    assert kinds == [Reject, Finish]


def test_refusals_are_rejected(server):
    chat, responses = reply("openai-chat"), reply("openai", "x")
    chat["choices"][0]["message"]["refusal"] = "I cannot."
    responses["output"][0]["content"] = [{"type": "refusal", "refusal": "I cannot."}]
    for provider, whole in (("openai-chat", chat), ("openai", responses)):
        decision = decided(server, provider, whole)
        assert "refusal" in decision.reason and decision.text == "I cannot."


def test_a_blocked_prompt_is_rejected(server):
    blocked = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
    server.will(blocked, sse([blocked]))
    for way in ("call", "stream"):
        assert "PROHIBITED_CONTENT" in ask(server.model("gemini"), HELLO, way)[1].reason


def test_commentary_is_no_part_of_the_answer(server):
    whole = reply("openai", "42")
    aside = reply("openai", "Adding up.")["output"][0] | {"phase": "commentary"}
    whole["output"] = [aside, whole["output"][0] | {"phase": "final_answer"}]
    server.will(whole, whole)
    agent = Agent(server.model("openai"))
    assert run(agent, "Again", after=run(agent, "Sum?")).answer == "42"
    assert [item.get("phase") for item in server.body["input"][1:3]] == [
        "commentary",
        "final_answer",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [("<think>a</b></think>\n\nHi <think>", "Hi <think>"), ("<thin", "<thin"), ("<think>hm", "")],
)
def test_inline_reasoning_is_neither_streamed_nor_answered(server, text, said):
    decision = decided(server, "openai-chat", reply("openai-chat", text))
    assert (type(decision), decision.text) == (Finish if said else Reject, said)
    server.will(answer("openai-chat", reply("openai-chat", text), "stream"))
    assert ask(server.model("openai-chat"), HELLO, "stream")[0] == said


def piece(arguments, name=None, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


ODD_DELTAS = {
    "no index": [piece('{"x"', "f", id="a"), piece(": 1}"), piece('{"x": 2}', "g", id="b")],
    "every index 0": [
        piece('{"x": 1}', "f", id="a", index=0),
        piece('{"x": 2}', "g", id="b", index=0),
    ],
    "no ids": [
        piece('{"x": 1}', "f", index=0),
        piece('{"x":', "g", index=0),
        piece(" 2}", index=0),
    ],
    "equal ids": [piece('{"x": 1}', "f", id="a", index=0), piece('{"x": 2}', "g", id="a", index=1)],
    "objects": [piece({"x": 1}, "f", id="a"), piece({"x": 2}, "g", id="b")],
    "a late id": [
        piece("", "f", index=0),
        piece('{"x": 1}', id="a", index=0),
        piece({"x": 2}, "g", index=1),
    ],
    "interleaved, with names repeated": [
        piece('{"x"', "f", id="a", index=0),
        piece('{"x"', "g", id="b", index=0),
        piece(": 1}", "f", id="a", index=0),
        piece(": 2}", "g", id="b", index=0),
    ],
}


def streamed_calls(server, pieces):
    server.will(sse(chunk(tool_calls=[piece]) for piece in pieces) + ": wait\n\ndata: [DONE]\n\n")
    return [(c.name, c.arguments) for c in ask(server.model("ollama"), HELLO, "stream")[1].calls]


@pytest.mark.parametrize("pieces", ODD_DELTAS.values(), ids=ODD_DELTAS)
def test_streamed_calls_are_never_glued_together(server, pieces):
    assert streamed_calls(server, pieces) == [("f", '{"x": 1}'), ("g", '{"x": 2}')]


def test_calls_with_one_name_and_no_id_part_where_an_object_ends(server):
    pieces = [piece(text, "f") for text in ('{"x": "}', '{"}', '{"x": ', "{}", "}")]
    assert streamed_calls(server, pieces) == [("f", '{"x": "}{"}'), ("f", '{"x": {}}')]


def test_arguments_may_be_an_object_or_absent(server):
    whole = reply("openai-chat", calls=CALLS)
    first, second = (c["function"] for c in whole["choices"][0]["message"]["tool_calls"])
    first["arguments"] = {"city": "Oslo"}
    del second["arguments"]
    server.will(whole)
    assert [c.args for c in server.model("openai-chat")(HELLO).calls] == [{"city": "Oslo"}, {}]


@pytest.mark.parametrize("way", ["stream", "astream"])
@pytest.mark.parametrize("missing", [0, 10], ids=["closed", "dropped"])
def test_a_stream_that_breaks_anywhere_is_an_error(server, provider, way, missing):
    model, every = server.model(provider), [*events(provider, reply(provider, "Hi", CALLS), 9)]
    for count in range(len(every)):
        server.will(Answer(sse(every[:count]), missing=missing))
        with pytest.raises(ModelError, match=r"Try again|Check the network"):
            ask(model, HELLO, way)


def test_a_broken_stream_steps_nothing_and_the_run_goes_on(server, provider):
    agent, every = (
        Agent(server.model(provider)),
        [*events(provider, reply(provider, "Hello there"))],
    )
    server.will(sse(every[:-1]), reply(provider, "Hello"))
    seen = []
    with pytest.raises(ModelError) as caught:
        seen.extend(stream(agent, "Hi"))
    assert "".join(event.text for event in seen if type(event) is Delta) == "Hello there"
    assert not any(isinstance(d, Act | Finish | Reject) for d in caught.value.trace.decisions)
    assert run(agent, after=caught.value.trace).answer == "Hello"


def test_an_error_inside_a_stream_is_raised(server, provider):
    error = {"error": {"code": 503, "message": "Overloaded"}}
    error = {
        "anthropic": {"type": "error", **error},
        "openai": {"type": "error", "message": "Overloaded"},
    }.get(provider, error)
    server.will(sse([next(events(provider, reply(provider, "Hi"))), error]))
    with pytest.raises(ModelError, match=r"Overloaded\. Try again"):
        ask(server.model(provider), HELLO, "stream")


@pytest.mark.parametrize(
    ("provider", "name", "cost"),
    [
        ("openai", "gpt-4o", 60 * 2500 + 40 * 1250 + 30 * 10_000),
        ("openai-chat", "gpt-4o", 60 * 2500 + 40 * 1250 + 30 * 10_000),
        ("anthropic", "claude-haiku-4-5", 55 * 1000 + 40 * 100 + 5 * 1250 + 30 * 5000),
        ("gemini", "gemini-2.5-flash", 60 * 300 + 40 * 30 + 30 * 2500),
        ("openai-chat", "gpt-oss-120b", None),
        ("ollama", "gpt-4o", None),
    ],
)
def test_cost_follows_the_price_list_or_is_absent(server, provider, name, cost):
    server.will(reply(provider, "Hi", model=name))
    assert replace(server.model(provider, name)(HELLO).usage, reasoning=0) == Usage(
        100, 30, 40, 0, cost
    )


def test_a_call_whose_arguments_may_be_missing_is_a_broken_stream(server):
    with pytest.raises(ModelError, match="stream ended"):
        streamed_calls(server, [piece("", "cleanup", id="a")])


def test_reasoning_that_is_only_closed_is_no_part_of_the_answer(server):
    assert decided(server, "openai-chat", reply("openai-chat", "Hm.\n</think>\n\n42")).text == "42"
