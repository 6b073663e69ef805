"""Transport: keys, errors, timeouts, event loops and users' own clients."""

import asyncio
import gc
import logging
import pickle
import subprocess
import sys
import traceback
from contextlib import closing

import pytest

from fagent import Agent, MissingExtra, ModelError, arun, astream, run, save, stream
from fagent.models import connect
from tests.models.providers.replies import HELLO, answer, reply
from tests.models.providers.server import KEY, WAYS, Answer, Server, ask

VARIABLES = {
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "openai-chat": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
}


def test_connecting_loads_no_sdk():
    code = (
        "import sys, fagent\n"
        "for p in 'openai openai-chat ollama anthropic gemini'.split(): fagent.Agent(p + ':x')\n"
        "assert not {'openai', 'anthropic', 'google.genai', 'httpx2', 'pydantic'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_sdk_names_its_extra(server, provider, monkeypatch):
    for package in ("openai", "anthropic", "google.genai"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(MissingExtra, match=rf"\[{provider.removesuffix('-chat')}\]") as caught:
        run(Agent(server.model(provider)), "Hi")
    assert caught.value.trace.state["messages"][0].content == "Hi"


def test_the_sdks_own_variables_work_and_a_missing_key_is_named(server, provider, monkeypatch):
    key, address = VARIABLES[provider]
    monkeypatch.setenv(address, server.url)
    with pytest.raises(ModelError, match=f"or set {key}"):
        connect(f"{provider}:test")(HELLO)
    monkeypatch.setenv(key, KEY)
    server.will(reply(provider, "Hi"))
    connect(f"{provider}:test")(HELLO)
    assert KEY in str(server.seen[-1].headers)


@pytest.mark.parametrize("provider", [*VARIABLES, "ollama"])
@pytest.mark.parametrize("key", [None, "", KEY])
def test_nothing_from_the_environment_goes_to_another_address(server, provider, key, monkeypatch):
    names = "OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_ORG_ID OPENAI_PROJECT_ID ANTHROPIC_API_KEY"
    names += " ANTHROPIC_AUTH_TOKEN GEMINI_API_KEY GOOGLE_API_KEY OLLAMA_API_KEY"
    for name in names.split():
        monkeypatch.setenv(name, "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "authorization: ambient\nX-Api-Key: ambient\nX-Gate: ambient")
    server.will(reply(provider, "Hi"))
    server.model(provider, api_key=key, headers={"X-Mine": "yes"})(HELLO)
    seen = server.seen[-1]
    assert "ambient" not in str(seen) and seen.headers["x-mine"] == "yes"
    assert (KEY in str(seen.headers)) == bool(key)


def test_ollama_is_found_by_its_own_variable(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.url.removeprefix("http://"))
    server.will(reply("ollama", "Hi"))
    assert connect("ollama:qwen3:8b")(HELLO).text == "Hi"
    assert (server.seen[0].path, server.body["model"]) == ("/v1/chat/completions", "qwen3:8b")


@pytest.mark.parametrize("way", WAYS)
def test_a_key_that_the_server_echoes_is_shown_nowhere(server, provider, way, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    model = server.model(provider, api_key=f"{KEY}\n")
    server.will(*[Answer({"error": {"code": 401, "message": f"Bad key {KEY}\x1b[2J"}}, 401)] * 2)
    with pytest.raises(ModelError, match=r"\(401\): Bad key \[hidden\].*api_key=") as caught:
        ask(model, HELLO, way)
    shown = "".join(traceback.format_exception(caught.value))
    with pytest.raises(ModelError) as caught:
        run(agent := Agent(model), "Hi")
    save(caught.value.trace, tmp_path / "run.jsonl")
    shown += (
        f"{agent!r} {model!r} {vars(model)} {caplog.text}" + (tmp_path / "run.jsonl").read_text()
    )
    assert KEY not in shown and "\x1b" not in shown


@pytest.mark.parametrize("way", WAYS)
def test_a_silent_server_times_out(server, provider, way):
    server.will(Answer({}, stall=True))
    with pytest.raises(ModelError, match="timeout="):
        ask(server.model(provider, timeout=0.05), HELLO, way)


def test_a_server_that_has_stopped_is_named(provider):
    with Server() as server:
        model = server.model(provider)
    with pytest.raises(ModelError, match="that the server is running"):
        model(HELLO)


@pytest.mark.parametrize("body", [b"<html>Welcome</html>", b"", [], {"hello": 1}])
@pytest.mark.parametrize("way", ["call", "stream"])
def test_a_page_that_is_no_reply_is_an_error(server, provider, body, way):
    server.will(Answer(body))
    with pytest.raises(ModelError, match="check base_url" if way == "call" else "failed"):
        ask(server.model(provider), HELLO, way)


def test_a_passing_fault_is_retried(server, provider):
    server.will(Answer({"error": {"message": "Busy"}}, 503), reply(provider, "Hi"))
    assert server.model(provider, max_retries=None)(HELLO).text == "Hi"


@pytest.mark.filterwarnings("error")
def test_one_model_serves_loop_after_loop_and_pickles(server, provider, caplog):
    model = server.model(provider, temperature=0)
    for way in ("acall", "astream", "call", "acall"):
        server.will(answer(provider, reply(provider, "Hi"), way))
        assert ask(model, HELLO, way)[1].text == "Hi"
    server.will(reply(provider, "Hi"))
    copy = pickle.loads(pickle.dumps(model))
    assert copy == model and copy(HELLO).text == "Hi"
    gc.collect()
    assert not caplog.records


def test_a_loop_that_is_merely_closed_leaves_no_client_behind(server, provider, caplog):
    model = server.model(provider)
    for _ in range(3):
        server.will(reply(provider, "Hi"))
        with closing(asyncio.new_event_loop()) as loop:
            assert loop.run_until_complete(model.acall(HELLO)).text == "Hi"
        gc.collect()
    assert len(model.connection._made) == 1 and not caplog.records


def own_client(kind, url):
    import anthropic
    import openai
    from google import genai

    if kind == "Gemini":
        return genai.Client(api_key=KEY, http_options={"base_url": url})
    if kind == "Vertex":
        return genai.Client(vertexai=True, api_key=KEY, http_options={"base_url": url})
    if kind == "AzureOpenAI":
        return openai.AzureOpenAI(azure_endpoint=url, api_key=KEY, api_version="1")
    if kind == "AnthropicVertex":
        return anthropic.AnthropicVertex(base_url=url, access_token=KEY, region="r", project_id="p")
    return getattr(anthropic if "Anthropic" in kind else openai, kind)(base_url=url, api_key=KEY)


@pytest.mark.parametrize(
    ("provider", "kind", "path"),
    [
        ("openai", "OpenAI", "/responses"),
        ("openai", "AsyncOpenAI", "/responses"),
        ("openai-chat", "AzureOpenAI", "/deployments/test/chat/completions"),
        ("anthropic", "AsyncAnthropic", "/v1/messages"),
        ("anthropic", "AnthropicVertex", "/publishers/anthropic/models/test:"),
        ("gemini", "Gemini", "/models/test:"),
        ("gemini", "Vertex", "/publishers/google/models/test:"),
    ],
)
@pytest.mark.parametrize("way", WAYS)
def test_a_users_own_client_serves_every_driver(server, provider, kind, path, way):
    agent = Agent(connect(f"{provider}:test", client=own_client(kind, server.url)))
    server.will(answer(provider, reply(provider, "Hi"), way))

    async def last_event():
        return [event async for event in astream(agent, "Hi")][-1]

    drivers = {
        "call": lambda: run(agent, "Hi").decisions[-1],
        "acall": lambda: asyncio.run(arun(agent, "Hi")).decisions[-1],
        "stream": lambda: list(stream(agent, "Hi"))[-1],
        "astream": lambda: asyncio.run(last_event()),
    }
    assert drivers[way]().text == "Hi"
    assert path in server.seen[-1].path
