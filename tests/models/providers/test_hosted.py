"""Tools that the provider runs: what is declared, what is recorded, and what it costs."""

import json

import pytest

from fagent import Agent, Ask, File, Message, Think, UsageError, load, run, save, stream, tool
from fagent.tools import code_execution, hosted_tool, web_fetch, web_search
from tests.models.providers.replies import HELLO, HISTORY, answer, reply
from tests.models.providers.server import Answer, ask
from tests.models.providers.test_failures import FOUND, SEARCH
from tests.models.providers.test_recordings import FILES, WIRE, model_for, text_in, walk, whole
from tests.models.providers.test_replies import decided
from tests.models.providers.test_requests import weather

OSLO = {"type": "approximate", "city": "Oslo"}


@pytest.mark.parametrize(
    ("provider", "hosted", "fields"),
    [
        (
            "anthropic",
            web_search(blocked_domains=["a.example"], max_uses=2, location={"city": "Oslo"}),
            {"blocked_domains": ["a.example"], "max_uses": 2, "user_location": OSLO},
        ),
        ("anthropic", tool(web_fetch, name="other"), {"type": "web_fetch_20250910"}),
        ("openai", web_search(allowed_domains=["a.example"]), {"allowed_domains": ["a.example"]}),
        ("openai", web_search(max_uses=2), {"max_tool_calls": 2}),
        ("openai", code_execution, {"type": "code_interpreter"}),
        ("openai-chat", web_search, {"web_search_options": {}}),
        ("gemini", web_search(), {"googleSearch": {}}),
        ("gemini", web_fetch, {"includeServerSideToolInvocations": True}),
        ("gemini", hosted_tool("maps", {"gemini": {"googleMaps": {}}}), {"googleMaps": {}}),
    ],
)
def test_a_hosted_tool_is_declared_beside_functions(server, provider, hosted, fields):
    server.will(reply(provider, "Hi"))
    run(Agent(server.model(provider, "test-search"), [weather, hosted]), "Hi")
    assert any(node | fields == node for node in walk([server.body, server.body["tools"]]))
    assert b'"weather"' in server.seen[-1].raw and b'"kind"' not in server.seen[-1].raw


@pytest.mark.parametrize(
    ("provider", "hosted", "cause"),
    [
        ("ollama", web_search, "cannot run the hosted tool 'web_search'"),
        ("openai-chat", web_search, "cannot run"),
        ("openai", hosted_tool("maps", {"gemini": {"googleMaps": {}}}), "cannot run"),
        ("gemini", web_search(allowed_domains=["a.example"]), "has no allowed_domains"),
        ("openai", web_search(blocked_domains=["a.example"]), "has no blocked_domains"),
    ],
)
def test_what_a_provider_cannot_do_is_refused_before_any_request(server, provider, hosted, cause):
    with pytest.raises(UsageError, match=cause):
        run(Agent(server.model(provider), [hosted]), "Hi")
    assert not server.seen


@pytest.mark.parametrize(
    "options",
    [
        {"allowed_domains": "a.example"},
        {"allowed_domains": []},
        {"max_uses": 0},
        {"location": "Oslo"},
    ],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(UsageError):
        web_search(**options)


def searched(provider, before, after):
    first, whole = reply(provider, before), reply(provider, after)
    if provider == "anthropic":
        whole["content"][:0] = [*first["content"], SEARCH, FOUND]
    elif provider == "openai":
        search = {"type": "web_search_call", "action": {"type": "search", "query": "q"}}
        whole["output"][:0] = [*first["output"], search]
    else:
        parts = [{"text": before}, {"executableCode": {"code": "q"}}]
        parts += [{"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "42"}}]
        whole["candidates"][0]["content"]["parts"][:0] = parts
    return whole


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_the_text_before_a_search_is_no_part_of_the_answer(server, provider):
    whole = searched(provider, "I'll look.", "It is 42.")
    decision = decided(server, provider, whole)
    assert (decision.text, decision.raw) == ("It is 42.", "I'll look.\n\nIt is 42.")
    assert ['"q"' in call.arguments for call in decision.hosted] == [True]
    server.will(answer(provider, whole, "stream"), whole)
    model = server.model(provider)
    assert ask(model, HELLO, "stream")[0] == decision.raw
    model(
        Think(
            messages=[*HELLO.messages, Message("assistant", decision.text, opaque=decision.opaque)]
        )
    )
    history = json.dumps(server.body[HISTORY[provider]])
    assert history.index("I'll look.") < history.index('"q"') < history.index("It is 42.")
    assert decided(server, provider, searched(provider, "It is 42.", "")).text == "It is 42."


def test_text_that_cites_a_source_stays_though_another_search_follows(server):
    whole = searched("anthropic", "Oslo is wet.", "Lima is dry.")
    for block in (whole["content"][0], whole["content"][-1]):
        block["citations"] = [{"url": "u", "title": "t", "cited_text": "c", "encrypted_index": "e"}]
    decision = decided(server, "anthropic", whole)
    assert decision.text == "Oslo is wet.\n\nLima is dry."
    assert [decision.text[c.start : c.end] for c in decision.citations] == decision.text.split(
        "\n\n"
    )


@pytest.mark.parametrize("provider", ["openai", "openai-chat", "gemini"])
def test_a_citation_points_to_its_words(server, provider):
    whole = reply(provider, "22°C. 好. It rains.")
    source = {"url": "u", "title": "t", "start_index": 9, "end_index": 18}
    if provider == "openai":
        whole["output"][0]["content"][0]["annotations"] = [{"type": "url_citation", **source}]
    elif provider == "openai-chat":
        whole["choices"][0]["message"]["annotations"] = [{"url_citation": source}]
    else:
        support = {"segment": {"startIndex": 12, "endIndex": 21}, "groundingChunkIndices": [0]}
        whole["candidates"][0]["groundingMetadata"] = {
            "groundingChunks": [{"web": {"uri": "u", "title": "t"}}],
            "groundingSupports": [support],
        }
    for way in ("call", "stream"):
        server.will(answer(provider, whole, way))
        decision = ask(server.model(provider), HELLO, way)[1]
        found = [(c.url, c.title, decision.text[c.start : c.end]) for c in decision.citations]
        assert found == [("u", "t", "It rains.")]


def test_a_search_that_waits_behind_a_call_is_called_off_by_the_users_words(server):
    whole = reply("anthropic", calls=[("a", "weather", {"city": "Oslo"})])
    whole["content"].insert(0, SEARCH)
    server.will(whole, *[reply("anthropic", "Wet")] * 2)
    agent = Agent(server.model("anthropic"), [weather, web_search], max_steps=1)
    stopped = run(agent, "Weather?")
    run(agent.replace(max_steps=2), after=stopped)
    run(agent, "Never mind.", after=stopped)
    assert [b"server_tool_use" in seen.raw for seen in server.seen[1:]] == [True, False]


SEARCHES = [
    {"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")
]
GROUNDED = {"groundingMetadata": {"webSearchQueries": ["a", "b"]}}


@pytest.mark.parametrize(
    ("provider", "name", "change", "dollars"),
    [
        (
            "anthropic",
            "claude-haiku-4-5",
            lambda whole: whole["usage"].update(server_tool_use={"web_search_requests": 3}),
            0.03,
        ),
        ("openai", "gpt-5", lambda whole: whole["output"].extend(SEARCHES), 0.01),
        ("gemini", "gemini-2.5-pro", lambda whole: whole["candidates"][0].update(GROUNDED), 0.035),
        (
            "gemini",
            "gemini-3.6-flash",
            lambda whole: whole["candidates"][0].update(GROUNDED),
            0.028,
        ),
    ],
)
def test_searches_are_in_the_price(server, provider, name, change, dollars):
    whole = reply(provider, "Hi", model=name)
    plain = decided(server, provider, whole).usage.dollars
    change(whole)
    assert decided(server, provider, whole).usage.dollars - plain == pytest.approx(dollars)


def test_fast_mode_is_in_the_price(server):
    whole = reply("anthropic", "Hi", model="claude-opus-5")
    plain = decided(server, "anthropic", whole).usage.cost
    whole["usage"]["speed"] = "fast"
    assert decided(server, "anthropic", whole).usage.cost == 2 * plain


@pytest.mark.parametrize("provider", ["openai", "openai-chat", "anthropic"])
@pytest.mark.parametrize(
    ("reported", "dollars"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0}, 0),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.1),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        ({"cost": "free"}, None),
    ],
)
def test_a_hosts_own_cost_is_taken(server, provider, reported, dollars):
    whole = reply(provider, "Hi")
    whole["usage"] |= reported
    server.will(whole)
    assert server.model(provider)(HELLO).usage.dollars == dollars


def cassettes(word):
    for provider, name in FILES.items():
        path = WIRE.parent / "hosted" / f"{name}.jsonl"
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            cassette = json.loads(line)
            title = cassette["source"].rpartition("/")[2]
            if word in title:
                yield pytest.param(provider, cassette["exchanges"], id=title)


def secrets_in(value):
    """What a provider encrypted, and wants back."""
    keys = ("signature", "encrypted_content", "encrypted_index")
    return sorted(node[key] for node in walk(value) for key in keys if node.get(key))


@pytest.mark.shared
@pytest.mark.parametrize(("provider", "exchanges"), list(cassettes("search")))
def test_recorded_searches_and_citations_reach_the_trace(server, provider, exchanges, tmp_path):
    agent = Agent(model_for(server, provider, exchanges[0]), [web_search])
    trace = None
    given = []
    for exchange in exchanges:
        server.will(Answer(exchange["response"]))
        if exchange["stream"]:
            list(events := stream(agent, "Search.", after=trace))
            trace = events.trace
        else:
            trace = run(agent, "Search.", after=trace)
        save(trace, tmp_path / "run.jsonl")
        decision = load(tmp_path / "run.jsonl").decisions[-1]
        assert secrets_in(server.body) == given
        nodes = list(walk(recorded := whole(provider, exchange)))
        given = sorted(given + secrets_in(recorded))
        assert trace.answer and text_in(provider, exchange).endswith(trace.answer)
        assert "Let me search" not in trace.answer
        queries = [q for n in nodes for q in n.get("webSearchQueries", [n.get("query")]) if q]
        assert all(any(q in call.arguments for call in decision.hosted) for q in queries)
        assert {call.name for call in decision.hosted} == ({"web_search"} if queries else set())
        cited = [n["text"] for n in nodes for _ in n.get("citations") or ()]
        cited += [n["segment"]["text"] for n in nodes for _ in n.get("groundingChunkIndices", ())]
        assert [trace.answer[c.start : c.end] for c in decision.citations] == cited
        assert all(citation.url.startswith("http") for citation in decision.citations)


@pytest.mark.shared
@pytest.mark.parametrize(("provider", "exchanges"), list(cassettes("document")))
def test_a_document_is_sent_as_the_recorded_one_was(server, provider, exchanges):
    [exchange] = exchanges
    [message] = exchange["request"][HISTORY[provider]]
    recorded = (message.get("content") or message["parts"])[1]
    [content] = [n[key] for n in walk(recorded) for key in ("data", "file_data") if key in n]
    if content.startswith("Dummy"):
        file = File.from_bytes(content.encode(), "text/plain")
    else:
        name = "filename.pdf" if provider.startswith("openai") else ""
        file = File(content.rpartition(",")[2], "application/pdf", name)
    server.will(Answer(exchange["response"]))
    trace = run(Agent(model_for(server, provider, exchange)), Ask("What?", files=[file]))
    [sent] = server.body[HISTORY[provider]]
    assert (sent.get("content") or sent["parts"])[1] == recorded
    assert "dummy" in trace.answer.lower()
