"""Reasoning and arguments: on the decision, in the stream, and never in the answer."""

import asyncio
import json

import pytest

from fagent import Agent, Call, Message, Think, ToolSpec, run
from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.models.providers.functions import wire_name
from tests.models.providers.replies import HELLO, chunk, events, reply, sse
from tests.models.providers.server import ask
from tests.models.providers.test_replies import decided, piece, streamed_calls

THOUGHT = "Let me see."


def reasoned(provider, text="", calls=()):
    whole = reply(provider, text, calls, signed=True)
    if provider == "openai":
        whole["output"][0]["summary"] = [{"type": "summary_text", "text": THOUGHT}]
    elif provider == "openai-chat":
        whole["choices"][0]["message"]["reasoning_content"] = THOUGHT
    elif provider == "gemini":
        whole["candidates"][0]["content"]["parts"].insert(0, {"text": THOUGHT, "thought": True})
    return whole


def test_reasoning_is_readable_on_the_decision(server, provider):
    decision = decided(server, provider, reasoned(provider, "42"))
    assert (decision.text, decision.reasoning) == ("42", THOUGHT)


def test_reasoning_is_asked_for_only_when_it_is_to_be_shown(server):
    for provider, field in [
        ("openai", b"summary"),
        ("anthropic", b"summarized"),
        ("gemini", b"includeT"),
    ]:
        for shown in (True, None):
            server.will(reply(provider, "Hi"))
            server.model(provider, show_reasoning=shown)(HELLO)
            assert (field in server.seen[-1].raw) == bool(shown)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_stream_has_the_reasoning_and_each_calls_arguments(server, provider, asynchronous):
    calls = [("a", wire_name("sky.look"), {"city": "Oslo"}), ("b", "now", {})]
    server.will(sse(events(provider, reasoned(provider, "Looking.", calls))))
    model = server.model(provider)
    think = Think(messages=HELLO.messages, tools=[ToolSpec("sky.look"), ToolSpec("now")])

    async def gathered():
        return [piece async for piece in model.astream_events(think)]

    *pieces, act = asyncio.run(gathered()) if asynchronous else model.stream_events(think)
    assert "".join(p.text for p in pieces if isinstance(p, ReasoningDelta)) == THOUGHT
    assert "".join(p for p in pieces if isinstance(p, str)) == "Looking."
    assert [call.name for call in act.calls] == ["sky.look", "now"]
    for index, call in enumerate(act.calls):
        own = [p for p in pieces if isinstance(p, ArgumentsDelta) and p.index == index]
        assert {p.name for p in own} == {call.name}
        assert "".join(p.text for p in own) == call.arguments


OSLO = '{"city": "Oslo"}'


@pytest.mark.parametrize("ids", [{"id": "a"}, {}])
def test_a_leading_empty_object_only_holds_the_place(server, ids):
    pieces = [piece("{}", "f", index=0, **ids), piece(OSLO[:5], index=0), piece(OSLO[5:], index=0)]
    assert streamed_calls(server, pieces) == [("f", OSLO)]
    assert streamed_calls(server, pieces[:2]) == [("f", OSLO[:5])]
    server.will(sse(chunk(tool_calls=[piece]) for piece in pieces) + "data: [DONE]\n\n")
    *deltas, _ = server.model("ollama").stream_events(HELLO)
    assert "".join(delta.text for delta in deltas) == OSLO


@pytest.mark.parametrize("provider", ["openai", "openai-chat", "anthropic"])
@pytest.mark.parametrize(
    "written", [json.dumps(OSLO), json.dumps(json.dumps(OSLO)), "{}" + OSLO, OSLO + "{}", OSLO * 2]
)
def test_arguments_with_one_reading_are_mended(server, provider, written):
    def with_arguments(text):
        whole = json.dumps(reply(provider, calls=[("a", "f", "HERE")]))
        whole = whole.replace(json.dumps('"HERE"'), '"HERE"').replace('"HERE"', json.dumps(text))
        return json.loads(whole)

    assert decided(server, provider, with_arguments(written)).calls == (Call("f", OSLO, "a"),)
    for unclear in (json.dumps(OSLO[:-1]), OSLO + '{"city": "Lima"}', "{}" + OSLO[:-1]):
        assert not decided(server, provider, with_arguments(unclear)).calls[0].readable


def said(server, provider, text, name="test", think=HELLO, **settings):
    """The streamed text and the decision, however the stream is cut."""
    model = server.model(provider, name, **settings)
    whole = reply(provider, text)
    server.will(whole, *(sse(events(provider, whole, size)) for size in (1, 4, 500)))
    decision = model(think)
    streams = [ask(model, think, "stream") for _ in range(3)]
    assert streams == [(streams[0][0], decision)] * 3
    return streams[0][0], decision


@pytest.mark.parametrize("provider", ["openai", "openai-chat", "anthropic"])
@pytest.mark.parametrize(
    "text",
    [
        "<think>one</think>\n<think>PRIVATE</think>Hello </think>.",
        "\n<think>They ask of `</think>`. PRIVATE</think>\n\nHello </think>.",
        '<think>PRIVATE "quote"</think>Hello </think>.',
    ],
)
def test_blocks_of_reasoning_are_neither_streamed_nor_answered(server, provider, text):
    streamed, decision = said(server, provider, text)
    assert streamed == decision.text == "Hello </think>." and "PRIVATE" in decision.reasoning


@pytest.mark.parametrize(
    "text",
    [
        "End the block with </think> and go on.",
        "The tag `</think>` ends it.",
        'It is "</think>", as in the template.',
        "The closing tag is:\n</think>\nIt ends the block.",
        "```\nplan\n</think>\n```\nThat is the form.",
        '{"tag": "a</think>b"}',
        "Write <think>plan</think> first.",
        "Write\n<think>\nplan\n</think>\nand then answer.",
        "It ends in\n</think>",
    ],
)
def test_an_answer_that_holds_the_tag_loses_nothing(server, text):
    streamed, decision = said(server, "openai-chat", text)
    assert streamed == decision.text == text and not decision.reasoning


def test_a_tag_that_the_user_spoke_of_or_that_follows_parsed_reasoning_is_kept(server):
    text = "Like so.\n</think>\nDone."
    asked = Think(messages=[Message("user", "Show me </think> on a line of its own.")])
    assert said(server, "openai-chat", text, think=asked)[1].text == text
    assert decided(server, "openai-chat", reasoned("openai-chat", text)).text == text
    assert said(server, "openai-chat", text, starts_thinking=False)[1].text == text


@pytest.mark.parametrize("how", [{"name": "DeepSeek-R1-Distill"}, {"starts_thinking": True}])
def test_a_block_that_the_template_opened_is_not_streamed(server, how):
    for text in ("PRIVATE plan </think> Hello.", "<think>PRIVATE plan</think>Hello.", "Hello."):
        streamed, decision = said(server, "openai-chat", text, **how)
        assert streamed == decision.text == "Hello."
    server.will(sse(events("openai-chat", reply("openai-chat", "PRIVATE pl", stop="length"))))
    streamed, decision = ask(server.model("openai-chat", **how), HELLO, "stream")
    assert (streamed, decision.text, decision.reasoning) == ("", "", "PRIVATE pl")


def test_a_server_that_parses_reasoning_is_streamed_at_once(server):
    server.will(sse(events("openai-chat", reasoned("openai-chat", "Hello there"))))
    assert list(server.model("openai-chat", "qwq").stream(HELLO))[:2] == ["Hel", "lo "]


def test_one_reply_shows_that_a_models_template_opens_the_block(server):
    server.will(reply("openai-chat", "PRIVATE plan.</think>Hello."))
    trace = run(Agent(server.model("openai-chat")), "Hi")
    assert trace.answer == "Hello."
    think = Think(messages=[*trace.state["messages"], Message("user", "More")])
    assert said(server, "openai-chat", "PRIVATE again.</think>Yes.", think=think)[0] == "Yes."


def test_a_streamed_compaction_goes_back_whole_and_is_paid_for(server):
    whole = reply("anthropic", "Hi")
    whole["content"].insert(0, {"type": "compaction", "content": None})
    whole["usage"]["iterations"] = [
        {"type": "compaction", "input_tokens": 1000, "output_tokens": 50},
        {"type": "message", "input_tokens": 55, "output_tokens": 30},
    ]
    every = list(events("anthropic", whole))
    summary = {"content": "SUMMARY", "encrypted_content": "ZW5j"}
    delta = {"type": "compaction_delta", **summary}
    every.insert(2, {"type": "content_block_delta", "index": 0, "delta": delta})
    server.will(sse(every), reply("anthropic", "Yes"))
    model = server.model("anthropic")
    _, decision = ask(model, HELLO, "stream")
    model(Think(messages=[*HELLO.messages, Message("assistant", "Hi", opaque=decision.opaque)]))
    assert server.body["messages"][1]["content"][0] == {"type": "compaction", **summary}
    assert decision.usage.tokens == 1180


def test_a_first_piece_that_closes_a_block_is_not_streamed(server):
    pieces = [chunk(content=text) for text in ("PRIVATE plan.</think>", "Hello.")]
    server.will(sse(pieces) + "data: [DONE]\n\n")
    streamed, decision = ask(server.model("openai-chat"), HELLO, "stream")
    assert streamed == decision.text == "Hello."
