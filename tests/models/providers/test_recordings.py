"""Real providers' recorded traffic, served through the real SDKs."""

import base64
import json
from itertools import pairwise
from pathlib import Path

import pytest

from fagent import (
    Act,
    Agent,
    Ask,
    ContextFull,
    Finish,
    Message,
    ModelError,
    Observe,
    Reject,
    Think,
    effects,
    fold,
    from_json,
    start,
    step,
    to_json,
)
from tests.models.providers.server import Answer, ask

pytestmark = pytest.mark.shared
WIRE = Path(__file__).resolve().parents[4] / "shared/data/wire"
FILES = {
    "openai-chat": "openai_chat",
    "openai": "openai_responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
}
HELLO = Think(messages=[Message("user", "Hello")])


def cassettes():
    for provider, name in FILES.items():
        if WIRE.is_dir():
            for number, line in enumerate((WIRE / f"{name}.jsonl").read_bytes().splitlines()):
                cassette = json.loads(line)
                yield pytest.param(provider, cassette, id=f"{name}-{number}")


def walk(value):
    """Every object in some JSON, outside tools' arguments and results."""
    if isinstance(value, dict):
        yield value
        value = [v for k, v in value.items() if k not in ("args", "tools")]
    for item in value if isinstance(value, list) else ():
        yield from walk(item)


def events(exchange):
    if not exchange["stream"]:
        return [exchange["response"]]
    lines = [line[5:] for line in exchange["response"].split("\n") if line.startswith("data:")]
    return [json.loads(line) for line in lines if line.strip() != "[DONE]"]


def whole(provider, exchange):
    """The reply, put together by the SDK's own code where it has any."""
    found = events(exchange)
    if not exchange["stream"] or provider == "gemini":
        return found
    if provider == "openai":
        done = [e["item"] for e in found if e["type"] == "response.output_item.done"]
        return [found[-1]["response"] | {"output": done}]
    if provider == "anthropic":
        from anthropic.lib.streaming._messages import accumulate_event

        message, buffers = None, {}
        for event in (e for e in found if e["type"] != "ping"):
            message = accumulate_event(event=event, current_snapshot=message, json_bufs=buffers)
        return [message.to_dict()]
    deltas = [choice.get("delta", {}) for e in found for choice in e.get("choices", [])]
    calls = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or []):
        call = calls.setdefault(piece["index"], {**piece, "function": {**piece["function"]}})
        if call is not calls.get(("seen", piece["index"])):
            call["function"]["arguments"], calls["seen", piece["index"]] = "", call
        call["function"]["arguments"] += piece["function"].get("arguments") or ""
    message = {"tool_calls": [call for key, call in calls.items() if type(key) is int]}
    return [{"choices": [{"message": message}]}]


def calls_in(value):
    """Each call as (id, name, arguments), in any of the four formats."""
    for node in walk(value):
        if "functionCall" in node:
            call = node["functionCall"]
            yield call.get("id", ""), call["name"], call.get("args", {})
        elif node.get("type") == "tool_use":
            yield node["id"], node["name"], node["input"]
        elif node.get("type") == "function_call":
            yield node["call_id"], node["name"], json.loads(node["arguments"] or "{}")
        for call in node.get("tool_calls") or ():
            function = call["function"]
            yield call["id"], function["name"], json.loads(function.get("arguments") or "{}") or {}


def flat(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content if isinstance(content, str) else json.dumps(content)


def results_in(value):
    """Each result as (id, text)."""
    for node in walk(value):
        if "functionResponse" in node:
            result = node["functionResponse"]
            inside = result["response"]
            yield (
                result.get("id", ""),
                flat(inside["output"] if [*inside] == ["output"] else inside),
            )
        elif node.get("type") == "tool_result":
            yield node["tool_use_id"], flat(node["content"])
        elif node.get("type") == "function_call_output":
            yield node["call_id"], flat(node["output"])
        elif node.get("role") == "tool":
            yield node["tool_call_id"], flat(node["content"])


def signatures_in(value):
    for node in walk(value):
        if (signed := node.get("thoughtSignature")) and not signed.startswith(
            "c2tpcF90"
        ):  # "skip_t"
            yield base64.urlsafe_b64decode(signed), node.get("functionCall", {}).get("name")
        if node.get("type") == "redacted_thinking":
            yield node["data"]
        yield from filter(None, (node.get(key) for key in ("signature", "encrypted_content")))


def thoughts_in(request):
    said = [m for m in request.get("messages", ()) if m["role"] == "assistant"]
    return [m.get("reasoning_content") or m.get("reasoning") for m in said]


def text_in(provider, exchange):
    if provider == "gemini":
        parts = [
            p for e in events(exchange) for p in e["candidates"][0]["content"].get("parts", [])
        ]
        return "".join(part.get("text", "") for part in parts if not part.get("thought"))
    if provider == "openai-chat":
        choices = [choice for event in events(exchange) for choice in event["choices"]]
        pieces = [(c.get("message") or c["delta"]).get("content") or "" for c in choices]
        return "".join(map(flat, pieces)).split("</think>\n")[-1]
    reply = whole(provider, exchange)[0]
    texts = (
        n for n in walk(reply.get("output", reply)) if n.get("type") in ("text", "output_text")
    )
    return "".join(node["text"] for node in texts)


def tokens_in(exchange):
    """The provider's own total, or Anthropic's four counts."""
    counts = {
        k: v for node in walk(events(exchange)) for k, v in node.items() if type(v) is int and v
    }
    four = ("input", "output", "cache_read_input", "cache_creation_input")
    total = counts.get("total_tokens") or counts.get("totalTokenCount")
    return total or sum(counts.get(f"{name}_tokens", 0) for name in four)


def fix_for(exchange):
    """What the error must advise, or None if the exchange is no error."""
    text, status = json.dumps(exchange["response"]), exchange["status"]
    if "tool_use_failed" in text:
        return None
    if status == 200:
        if any(event.get("error") for event in events(exchange)):
            return "Token limit reached"
        return "check base_url" if "pathname" in text else None
    if status == 400 and "API key" not in text:
        full = "<MASSIVE_TEXT>" in json.dumps(exchange["request"])
        return "rules.window" if full else "Check the settings"
    return {400: "api_key=", 401: "api_key=", 404: "model's name", 429: "quota"}[status]


def model_for(server, provider, exchange):
    versions = [event.get("modelVersion") for event in events(exchange)]
    return server.model(provider, exchange["request"].get("model") or versions[0] or "gemini")


def served(server, model, exchange, think, asynchronous=False):
    server.will(Answer(exchange["response"], exchange["status"]))
    return ask(model, think, "a" * asynchronous + ("stream" if exchange["stream"] else "call"))


@pytest.mark.parametrize(("provider", "cassette"), list(cassettes()))
def test_each_exchange_gives_the_right_decision_or_error(server, provider, cassette):
    model = model_for(server, provider, cassette["exchanges"][0])
    for exchange in cassette["exchanges"]:
        if fix := fix_for(exchange):
            for asynchronous in (False, True):
                with pytest.raises(ModelError, match=fix) as caught:
                    served(server, model, exchange, HELLO, asynchronous)
                assert isinstance(caught.value, ContextFull) == (fix == "rules.window")
                if exchange["status"] != 200:
                    assert caught.value.status == exchange["status"]
                    assert caught.value.retryable == (fix == "quota")
            continue
        streamed, decision = served(server, model, exchange, HELLO)
        assert served(server, model, exchange, HELLO, True) == (streamed, decision)
        if "tool_use_failed" in json.dumps(exchange["response"]):
            assert isinstance(decision, Reject)
            continue
        assert decision.usage.tokens == tokens_in(exchange)
        assert decision.usage.cached <= decision.usage.input
        ends = [n.get("finish_reason") or n.get("finishReason") for n in walk(events(exchange))]
        if "length" in ends or "MAX_TOKENS" in ends:
            assert isinstance(decision, Reject) and "cut off" in decision.reason
            continue
        calls, text = list(calls_in(whole(provider, exchange))), text_in(provider, exchange)
        assert type(decision) is (Act if calls else Finish if text.strip() else Reject)
        assert [(c.id, c.name, c.args) for c in getattr(decision, "calls", ())] == calls
        assert decision.text == text
        assert streamed == (text if exchange["stream"] else "")


def follows(provider, exchange, following):
    """Whether the next request was accepted, and ends with this reply's calls and their results."""
    if fix_for(exchange) or exchange["status"] != 200 or following["status"] != 200:
        return False
    made = [call[1:] for call in calls_in(whole(provider, exchange))]
    before, after = (list(calls_in(e["request"])) for e in (exchange, following))
    grown = len(json.dumps(following["request"])) > len(json.dumps(exchange["request"]))
    return grown and [call[1:] for call in after] == [call[1:] for call in before] + made


@pytest.mark.parametrize(("provider", "cassette"), list(cassettes()))
def test_the_next_request_carries_what_the_accepted_one_did(server, provider, cassette):
    exchanges = cassette["exchanges"]
    model = model_for(server, provider, exchanges[0])
    state = opening = step(start(Agent(model, max_steps=None)), Ask("Hello"))
    given = []  # the signatures in the replies so far
    for exchange, following in pairwise(exchanges):
        if not follows(provider, exchange, following):
            state, given = opening, []
            continue
        _, reply = served(server, model, exchange, effects(state)[0])
        state = step(state, from_json(to_json(reply)))
        accepted = following["request"]
        if isinstance(reply, Act):
            results = list(results_in(accepted))[-len(reply.calls) :]
            calls = [effect.call for effect in effects(state)]
            pairs = zip(calls, results, strict=True)
            state = fold(state, [Observe(call.id, text) for call, (_, text) in pairs])
        elif isinstance(reply, Finish):
            state = step(state, Ask("And then?"))
        server.will(Answer({}, 400))
        with pytest.raises(ModelError):
            model(effects(state)[0])
        ours = server.body
        calls, results = list(calls_in(ours)), list(results_in(ours))
        their_calls, their_results = (
            found[len(found) - len(calls) :]
            for found in (list(calls_in(accepted)), list(results_in(accepted)))
        )
        assert [call[1:] for call in calls] == [call[1:] for call in their_calls]
        assert [text for _, text in results] == [text for _, text in their_results]
        assert [call[0] for call in calls] == [id for id, _ in results]
        ids = [call[0] for call in calls_in(whole(provider, exchange))]
        if all(ids) and not set(ids) & {call[0] for call in calls[: len(calls) - len(ids)]}:
            assert [call[0] for call in calls[len(calls) - len(ids) :]] == ids
        # Some of the recorded clients drop reasoning. We return all that came, and all they did.
        given += signatures_in(whole(provider, exchange)) if not isinstance(reply, Reject) else ()
        assert list(signatures_in(ours)) == given
        earlier = set(signatures_in(exchange["request"]))
        assert set(signatures_in(accepted)) - earlier <= set(given)
        if isinstance(reply, Reject):
            continue
        if len(thoughts_in(accepted)) > len(thoughts_in(exchange["request"])):
            assert thoughts_in(accepted)[-1] in (None, thoughts_in(ours)[-1])
