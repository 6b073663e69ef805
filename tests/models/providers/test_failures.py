"""Replies that stop early: what is continued, what is retried, and what is neither."""

import asyncio
import time

import pytest

from fagent import Agent, Ask, ContextFull, Finish, Message, ModelError, Reject, Think, Trace, run
from fagent.models import connect
from fagent.models.providers.exchange import MAX_PARTS
from fagent.patterns import fallback
from fagent.rules import compact
from tests.models.providers.replies import HELLO, answer, events, reply, sse
from tests.models.providers.server import KEY, WAYS, Answer, ask
from tests.models.providers.test_clients import own_client

SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"url": "u"}]}


@pytest.fixture
def waits(monkeypatch):
    """The waits between tries, which take no time."""
    asked = []
    sleep = asyncio.sleep

    async def briefly(seconds):
        asked.extend(filter(None, [seconds]))
        await sleep(0)

    monkeypatch.setattr(time, "sleep", asked.append)
    monkeypatch.setattr(asyncio, "sleep", briefly)
    return asked


@pytest.mark.parametrize(
    ("provider", "stop"),
    [
        ("openai", "content_filter"),
        ("openai-chat", "content_filter"),
        ("anthropic", "refusal"),
        ("gemini", "SAFETY"),
        ("gemini", "PROHIBITED_CONTENT"),
    ],
)
def test_a_refusal_is_paid_for_once(server, provider, stop):
    server.will(reply(provider, "No", stop=stop))
    trace = run(Agent(server.model(provider)), "Hi")
    assert trace.status == "halted" and "refusal" in trace.state["reason"]
    assert len(server.seen) == 1 and trace.usage.tokens == 130


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("provider", "stop"),
    [("anthropic", "model_context_window_exceeded"), ("openai-chat", "model_length")],
)
def test_a_reply_that_fills_the_context_raises_at_once(server, provider, stop, way):
    server.will(answer(provider, reply(provider, "The", stop=stop), way))
    with pytest.raises(ContextFull, match=r"rules\.compact") as caught:
        ask(server.model(provider, max_retries=2), HELLO, way)
    assert len(server.seen) == 1 and not caught.value.retryable
    assert caught.value.usage.tokens == 130


@pytest.mark.parametrize(
    ("status", "message", "kind", "retryable"),
    [
        (400, "Input is too long for requested model.", ContextFull, False),
        (400, "Please reduce the length of the messages or completion.", ContextFull, False),
        (400, "total number of tokens in the prompt cannot exceed 4081", ContextFull, False),
        (400, "This model's maximum prompt length is 131072", ContextFull, False),
        (400, "input length and `max_tokens` exceed context limit", ContextFull, False),
        (400, "The prompt is longer than the maximum model length of 4096", ContextFull, False),
        (400, "Invalid value for search_context_size", ModelError, False),
        (400, "Unknown parameter: timeout", ModelError, False),
        (401, "No", ModelError, False),
        (429, "Too many tokens, please wait", ModelError, True),
        (429, "insufficient_quota", ModelError, False),
        (503, "Busy", ModelError, True),
    ],
)
def test_an_error_has_its_status_and_says_if_a_retry_may_help(
    server, provider, status, message, kind, retryable
):
    server.will(Answer({"error": {"message": message}}, status))
    with pytest.raises(ModelError) as caught:
        server.model(provider)(HELLO)
    error = caught.value
    assert (type(error), error.status, error.retryable) == (kind, status, retryable)


def overloaded(provider, after):
    error = {
        "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}},
        "openai": {"type": "error", "code": "server_error", "message": "Busy"},
    }.get(provider, {"error": {"code": 503, "message": "Busy"}})
    return sse([*after, error])


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_an_overloaded_stream_is_retried_until_it_has_shown_text(server, provider, way, waits):
    model = server.model(provider, max_retries=2)
    every = list(events(provider, reply(provider, "Hello")))
    silent = overloaded(provider, [] if provider == "gemini" else every[:1])
    server.will(silent, silent, sse(every))
    assert ask(model, HELLO, way)[0] == "Hello" and waits == [0.5, 1]
    for script in ([silent] * 3, [overloaded(provider, every[:-1])]):
        server.seen.clear()
        server.will(*script)
        with pytest.raises(ModelError, match="Busy") as caught:
            ask(model, HELLO, way)
        assert caught.value.retryable and caught.value.status >= 500
        assert len(server.seen) == len(script)


def test_retries_do_not_multiply(server, provider, waits):
    server.will(*[Answer({"error": {"message": "Busy"}}, 503)] * 9)
    with pytest.raises(ModelError):
        server.model(provider, max_retries=2)(HELLO)
    assert len(server.seen) == 3


@pytest.mark.parametrize("way", WAYS)
def test_gemini_is_given_the_delay_that_it_asks_for(server, way, waits):
    def limited(delay):
        details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
        return Answer({"error": {"code": 429, "message": "Quota", "details": details}}, 429)

    model = server.model("gemini", max_retries=2)
    server.will(limited("12.5s"), answer("gemini", reply("gemini", "Hi"), way), limited("3600s"))
    assert ask(model, HELLO, way)[1].text == "Hi"
    with pytest.raises(ModelError, match="quota"):
        ask(model, HELLO, way)
    assert waits == [12.5]


def paused(*blocks):
    return reply("anthropic", stop="pause_turn") | {"content": list(blocks)}


@pytest.mark.parametrize("way", WAYS)
def test_a_paused_reply_goes_back_as_it_came_and_is_one_decision(server, way):
    said = {"type": "text", "text": "Searching."}
    script = [paused(said, SEARCH), paused(FOUND), reply("anthropic", "42")]
    server.will(*(answer("anthropic", part, way) for part in script))
    streamed, decision = ask(server.model("anthropic"), HELLO, way)
    assert server.body["messages"][1:] == [{"role": "assistant", "content": [said, SEARCH, FOUND]}]
    assert (decision.text, decision.usage.tokens) == ("42", 390)
    assert [(c.arguments, c.result) for c in decision.hosted] == [
        ('{"query": "q"}', '[{"url": "u"}]')
    ]
    assert streamed == ("Searching.\n\n42" if "stream" in way else "")


def test_a_reply_that_pauses_without_end_halts_the_run(server):
    server.will(*[paused(SEARCH, FOUND)] * (MAX_PARTS + 1))
    trace = run(Agent(server.model("anthropic")), "Hi")
    assert trace.status == "halted" and trace.usage.tokens == 130 * MAX_PARTS


def test_a_paused_reply_with_a_call_runs_nothing(server):
    server.will(reply("anthropic", calls=[("a", "f", {})], stop="pause_turn"))
    assert isinstance(server.model("anthropic")(HELLO), Reject)


@pytest.mark.parametrize("way", WAYS)
def test_gemini_is_continued_by_its_token(server, way):
    first = reply("gemini", "One, ", stop="CONTINUATION")
    first["candidates"][0]["continuationToken"] = "dG9r"
    server.will(answer("gemini", first, way), answer("gemini", reply("gemini", "two."), way))
    streamed, decision = ask(server.model("gemini"), HELLO, way)
    assert server.body == server.seen[0].body | {"continuationToken": "dG9r"}
    assert (decision.text, decision.usage.tokens) == ("One, two.", 260)
    assert streamed == ("One, two." if "stream" in way else "")


@pytest.mark.parametrize("way", ["call", "stream"])
@pytest.mark.parametrize(
    ("prompt", "read", "is_cut"),
    [
        ("the quick brown fox " * 2000, 2050, True),
        ("the quick brown fox " * 2000, 8011, False),
        ("天气很好" * 3000, 2050, True),
        ("considerable " * 4200, 4096, True),
        ("=" * 40_000 + " " * 40_000, 1500, False),
        ("the quick brown fox " * 2000, 0, False),
    ],
    ids=["cut", "whole", "Chinese", "cut to fit", "few tokens", "not counted"],
)
def test_a_prompt_that_ollama_cut_is_noticed(server, prompt, read, is_cut, way):
    whole = reply("ollama", "Hi") | {"usage": {"prompt_tokens": read, "completion_tokens": 1}}
    server.will(answer("ollama", whole, way))
    think = Think(messages=[Message("user", prompt)])
    if is_cut:
        with pytest.raises(ContextFull, match="OLLAMA_CONTEXT_LENGTH"):
            ask(server.model("ollama"), think, way)
    else:
        assert ask(server.model("ollama"), think, way)[1].text == "Hi"


@pytest.mark.parametrize(
    ("provider", "kind"), [("gemini", "Gemini"), ("anthropic", "AnthropicVertex")]
)
def test_the_key_of_a_users_own_client_is_hidden(server, provider, kind, monkeypatch):
    monkeypatch.setattr("tests.models.providers.test_clients.KEY", "plain-words-only")
    server.will(Answer({"error": {"message": "Bad key plain-words-only"}}, 401))
    with pytest.raises(ModelError, match=r"Bad key \[hidden\]"):
        connect(f"{provider}:test", client=own_client(kind, server.url))(HELLO)


@pytest.mark.parametrize("temperature", [0, None])
def test_claude_on_vertex_has_its_version_in_the_body(server, temperature):
    from anthropic import AnthropicVertex

    client = AnthropicVertex(base_url=server.url, access_token=KEY, region="r", project_id="p")
    server.will(*[reply("anthropic", "Hi")] * 2)
    client.messages.create(model="test", max_tokens=1, messages=[])
    usual = server.body["anthropic_version"]
    connect("anthropic:test", client=client, temperature=temperature)(HELLO)
    assert server.body["anthropic_version"] == (
        usual if temperature is None else "vertex-2023-10-16"
    )


@pytest.mark.parametrize("name", ["anthropic-beta", "Anthropic-Beta"])
def test_our_beta_joins_the_users(server, name):
    server.will(*[reply("anthropic", "Hi", signed=True)] * 2)
    agent = Agent(server.model("anthropic", headers={name: "mine-1, mine-2"}))
    run(agent.replace(system="Changed."), "Again", after=run(agent, "Hi"))
    betas = server.seen[-1].headers["anthropic-beta"].split(",")
    assert betas == ["mine-1", "mine-2", "thinking-binding-controls-2026-08-01"]


@pytest.mark.parametrize("way", WAYS)
def test_an_error_in_a_continuation_tells_what_was_paid(server, way):
    refusal = Answer({"error": {"message": "No."}}, 400)
    server.will(*[answer("anthropic", paused(SEARCH, FOUND), way)] * 2, refusal, refusal)
    for paid in (260, None):
        with pytest.raises(ModelError) as caught:
            ask(server.model("anthropic"), HELLO, way)
        assert getattr(caught.value.usage, "tokens", None) == paid


def filled():
    return reply("anthropic", "The", stop="model_context_window_exceeded")


def test_a_reply_that_filled_the_context_counts_in_the_run_that_compacts(server):
    server.will(filled(), reply("anthropic", "A summary."), reply("anthropic", "42"))
    before = Trace([Ask("word " * 500), Finish("word " * 500)] * 4)
    trace = run(Agent(server.model("anthropic"), rules=[compact(100)]), "Hi", after=before)
    assert (trace.answer, trace.usage.tokens) == ("42", 390)


def test_it_counts_in_the_reply_of_a_fallback_too(server):
    server.will(filled(), reply("anthropic", "42"), filled(), filled())
    agent = Agent(fallback(server.model("anthropic"), server.model("anthropic", "larger")))
    assert run(agent, "Hi").usage.tokens == 260
    with pytest.raises(ContextFull) as caught:
        run(agent, "Hi")
    assert caught.value.usage.tokens == 260
