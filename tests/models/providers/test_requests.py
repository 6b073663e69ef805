"""What is sent: histories that each API accepts, settings and images."""

import json
import re
from itertools import pairwise

import pytest

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Finish,
    Image,
    Message,
    Nudge,
    Observe,
    Think,
    UsageError,
    fold,
    held,
    load,
    rules,
    run,
    save,
    start,
    tool,
)
from fagent.models import connect
from tests.models.providers.replies import HISTORY, SIGNATURE, reply
from tests.models.providers.server import PROVIDERS, Answer
from tests.models.providers.test_recordings import calls_in, results_in, walk

PICTURE = Image.from_bytes(b"picture", "image/png")


def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}"


def calling(provider, id="a1", signed=True):
    return reply(provider, "Looking.", [(id, "weather", {"city": "Oslo"})], signed=signed)


def assert_acceptable(provider, body):
    """The rules that the providers enforce on a history."""
    turns = body[HISTORY[provider]]
    calls, results = list(calls_in(turns)), list(results_in(turns))
    assert [id for id, _, _ in calls] == [id for id, _ in results]
    for id, name, arguments in calls:
        assert provider == "gemini" or re.fullmatch(r"[\w-]{1,40}", id, re.ASCII)
        assert re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) and type(arguments) is dict
    roles = [turn.get("role") for turn in turns if turn.get("role") != "system"]
    assert roles[0] == "user" and roles[-1] not in ("assistant", "model")
    assert all(node["text"].strip() for node in walk(turns) if "text" in node)
    assert all(
        turn.get("content") or turn.get("parts") or turn.get("tool_calls")
        for turn in turns
        if turn.get("role") not in (None, "tool")
    )
    if provider == "anthropic":
        assert all(one != other for one, other in pairwise(roles))
    if provider == "gemini":  # results stand alone, and otherwise the speakers take turns
        kinds = [
            (turn["role"], *{"functionResponse" in p for p in turn["parts"]}) for turn in turns
        ]
        assert all(len(kind) == 2 for kind in kinds)
        assert all(one != other for one, other in pairwise(kinds))


def test_an_awkward_history_becomes_an_acceptable_one(server, provider):
    calls = [Call("math.add", '{"a": "unclosed', "functions.add:0"), Call("9 天", "[1]", "x" * 90)]
    decisions = [Nudge(), Finish("I speak first."), Ask(""), Act(calls, " ")]
    decisions += [Observe(calls[0].id, "", True), Observe(calls[1].id, "bad \udc80 byte")]
    decisions += [Finish(""), Ask("More"), Finish("Done."), Nudge(), Finish("Also."), Nudge()]
    agent = Agent(server.model(provider))
    server.will(reply(provider, "Fine"))
    assert run(agent, after=fold(start(agent), decisions)).answer == "Fine"
    assert_acceptable(provider, server.body)
    assert b"bad ? byte" in server.seen[-1].raw


def test_names_are_mapped_and_back_with_no_clash(server, provider):
    names = ["a.b", "a_b", "a b", "x" * 100, "x" * 101]
    tools = [tool(name=name)(lambda: "done") for name in names]

    def call_each(seen):
        offered = re.findall(r'"name": "([^"]+)"', json.dumps(seen.body["tools"]))
        return reply(provider, calls=[(f"c{at}", name, {}) for at, name in enumerate(offered)])

    server.will(call_each, reply(provider, "Fine"))
    messages = run(Agent(server.model(provider), tools), "Go").state["messages"]
    assert [(m.name, m.content) for m in messages[2:-1]] == [(name, "done") for name in names]
    assert_acceptable(provider, server.body)


def test_each_request_begins_with_the_one_before(server, provider):
    server.will(
        calling(provider), calling(provider, "b2"), *[reply(provider, "Wet", signed=True)] * 2
    )
    agent = Agent(server.model(provider), [weather], "Be brief.")
    run(agent, "Again?", after=run(agent, "Weather?"))
    bodies, key = [seen.body for seen in server.seen], HISTORY[provider]
    for before, after in pairwise(bodies):
        assert json.dumps(after | {key: after[key][: len(before[key])]}) == json.dumps(before)
    assert provider != "anthropic" or bodies[0]["cache_control"] == {"type": "ephemeral"}


def test_signatures_survive_approval_saving_and_a_fork(server, provider, tmp_path):
    agent = Agent(server.model(provider), [weather], rules=[rules.approval(weather)])
    server.will(calling(provider, id=""), *[reply(provider, "Wet")] * 2)
    save(run(agent, "Weather?"), tmp_path / "run.jsonl")
    waiting = load(tmp_path / "run.jsonl")
    done = run(agent, Approve(held(waiting.state)[0].call.id), after=waiting)
    run(agent.replace(system="Be thorough."), after=done[:-1])
    for seen in server.seen[1:]:
        assert seen.raw.count(SIGNATURE.encode()) == 1
        assert_acceptable(provider, seen.body)


@pytest.mark.parametrize("second", PROVIDERS)
def test_a_trace_goes_on_elsewhere_without_its_signatures(server, provider, second):
    server.will(
        calling(provider, "functions.weather:0"), reply(provider, "Wet"), reply(second, "Yes")
    )
    trace = run(Agent(server.model(provider), [weather]), "Weather?")
    name = "other" if second == provider else "test"
    assert run(Agent(server.model(second, name), [weather]), after=trace[:-1]).answer == "Yes"
    assert SIGNATURE.encode() not in server.seen[-1].raw
    assert_acceptable(second, server.body)
    if second == "gemini":
        assert server.body["contents"][1]["parts"][1]["thoughtSignature"].startswith("c2tpcF90")


def test_mistral_and_deepseek_get_what_they_insist_on(server):
    history = [Message("user", "Go"), Message("assistant", calls=(Call("f", id="call_0_0"),))]
    think = Think(messages=[*history, Message("tool", "1", call_id="call_0_0"), history[0]])
    server.will(*[reply("openai-chat", "Hi")] * 2)
    server.model("openai-chat", "mistral-small")(think)
    _, called, result, filler, _ = server.body["messages"]
    assert re.fullmatch("[a-zA-Z0-9]{9}", result["tool_call_id"]) and filler["role"] == "assistant"
    assert called["tool_calls"][0]["id"] == result["tool_call_id"]
    server.model("openai-chat", "deepseek-chat")(think)
    assert server.body["messages"][1]["reasoning_content"] == ""


def test_interleaved_blocks_keep_their_order(server):
    whole = calling("anthropic")
    whole["content"] += [
        {"type": "redacted_thinking", "data": "x"},
        *calling("anthropic", "b2")["content"],
    ]
    server.will(whole, reply("anthropic", "Wet"))
    run(Agent(server.model("anthropic"), [weather]), "Weather?")
    assert server.body["messages"][1]["content"] == whole["content"]


def test_a_result_that_is_set_aside_is_sent_as_its_stub(server, provider):
    def weather(city: str = "") -> str:
        return "rain " * 5000

    server.will(calling(provider, "c1"), reply(provider, "Wet"))
    tools = [weather, rules.read_result]
    run(Agent(server.model(provider), tools, rules=[rules.set_aside()]), "Weather?")
    assert_acceptable(provider, server.body)
    assert b"Set aside: 25,000" in server.seen[-1].raw and len(server.seen[-1].raw) < 4000


SHORTENING = {
    "window": rules.window(messages=4),
    "compact": rules.compact(messages=4, model=lambda think: Finish("It rains.")),
    "a changing prompt": rules.choose(system=lambda state: f"Turn {state['turn']}"),
}


@pytest.mark.parametrize("rule", SHORTENING.values(), ids=SHORTENING)
def test_a_shortened_history_is_acceptable(server, provider, rule):
    server.will(*(calling(provider, f"c{n}") for n in range(5)), reply(provider, "Wet"))
    assert run(Agent(server.model(provider), [weather], rules=[rule]), "Weather?").answer == "Wet"
    for seen in server.seen:
        assert_acceptable(provider, seen.body)


@pytest.mark.parametrize("rule", SHORTENING.values(), ids=SHORTENING)
@pytest.mark.parametrize("efforts", [(None, None), ("low", "low"), (2000, None), (2000, "none")])
def test_anthropic_never_meets_thinking_that_is_bound_to_another_history(server, rule, efforts):
    prefixes = {}

    def strict(seen):
        body, id = seen.body, f"c{len(server.seen)}"
        dropping = "binding" in seen.headers.get("anthropic-beta", "") and b"drop_block" in seen.raw
        for at, turn in enumerate(body["messages"]):
            if turn["content"][0]["type"] == "thinking" and not dropping:
                prefix = body.get("system"), body["messages"][:at]
                if prefixes[turn["content"][-1]["id"]] != prefix:
                    return Answer({"error": {"message": "Invalid signature"}}, 400)
        prefixes[id] = body.get("system"), body["messages"]
        return calling(
            "anthropic",
            id,
            body.get("thinking", {}).get("type") not in ("disabled",)
            and (efforts[0] is None or "thinking" in body),
        )

    server.will(*[strict] * 6)
    first, second = (server.model("anthropic", reasoning_effort=effort) for effort in efforts)
    agent = Agent(first, [weather], max_steps=3, rules=[rule])
    trace = run(agent.replace(model=second, max_steps=6), after=run(agent, "Weather?"))
    assert trace.state["turn"] == 6
    assert efforts[0] != 2000 or b"adaptive" not in b"".join(seen.raw for seen in server.seen)


def test_images_and_failures_reach_the_model(server, provider):
    def photograph() -> Image:
        return PICTURE

    calls = [("a", "photograph", {}), ("b", "missing", {})]
    server.will(reply(provider, calls=calls), reply(provider, "A cat"))
    question = Ask("Alike?", [PICTURE, Image(url="https://example.com/cat.png")])
    run(Agent(server.model(provider), [photograph]), question)
    raw, last = server.seen[-1].raw.decode(), server.body[HISTORY[provider]][-1]
    assert raw.count(PICTURE.data) == 2 and "example.com/cat.png" in raw
    assert_acceptable(provider, server.body)
    if provider == "anthropic":
        assert [block["is_error"] for block in last["content"]] == [False, True]
    elif provider == "gemini":
        assert "error" in last["parts"][1]["functionResponse"]["response"]
    elif provider == "openai-chat":
        assert [m["role"] for m in server.body["messages"][2:]] == ["tool", "tool", "user"]


SENT = {
    "openai": {
        "temperature": 0,
        "max_output_tokens": 99,
        "reasoning": {"effort": "low"},
        "tool_choice": {"type": "function", "name": "weather"},
    },
    "openai-chat": {
        "temperature": 0,
        "max_tokens": 99,
        "reasoning_effort": "low",
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
    },
    "anthropic": {
        "temperature": 0,
        "max_tokens": 99,
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low"},
        "tool_choice": {"type": "tool", "name": "weather"},
    },
    "gemini": {
        "generationConfig": {
            "temperature": 0,
            "maxOutputTokens": 99,
            "thinkingConfig": {"thinkingLevel": "LOW"},
        },
        "toolConfig": {
            "functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["weather"]}
        },
    },
}


def test_settings_enter_the_trace_and_are_sent_only_when_set(server, provider):
    settings = {
        "temperature": 0,
        "max_tokens": 99,
        "reasoning_effort": "low",
        "tool_choice": "weather",
    }
    server.will(*[reply(provider, "Hi")] * 2)
    trace = run(Agent(server.model(provider, **settings, extra={"seed": 1}), [weather]), "Hi")
    assert trace.decisions[0].settings == settings | {"extra": {"seed": 1}}
    assert server.body == server.body | SENT[provider] | {"seed": 1}
    assert provider != "anthropic" or server.seen[-1].headers["anthropic-version"] == "2023-06-01"
    run(Agent(server.model(provider), [weather]), "Hi")
    sent = {name for name in SENT[provider] if server.body.get(name, {}) != {}}
    assert sent == ({"max_tokens"} if provider == "anthropic" else set())


def test_a_rule_changes_the_settings_and_the_model(server):
    model = server.model("openai", temperature=1, extra={"include": ["a"], "store": None})
    chosen = rules.choose(
        settings=lambda _: {"temperature": None, "max_tokens": 5},
        model=lambda _: model.sibling("openai:big"),
    )
    server.will(reply("openai", "Hi"))
    run(Agent(model, rules=[chosen]), "Hi")
    assert (server.body["model"], server.body["max_output_tokens"]) == ("big", 5)
    assert server.body["include"] == ["reasoning.encrypted_content", "a"]
    assert not server.body.keys() & {"temperature", "store"}


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"top_p": 1}, "extra="),
        ({"temperature": "0"}, "cannot be a str"),
        ({"base_url": "localhost:8080"}, "http://"),
        ({"timeout": 0}, "above zero"),
        ({"client": object()}, "SDK's own"),
        ({"client": object(), "api_key": "x"}, "client itself"),
    ],
)
def test_a_bad_option_is_refused_at_once(options, fix):
    with pytest.raises(UsageError, match=fix):
        connect("openai:test", **options)


def test_a_result_with_no_call_is_the_programs_fault(server):
    with pytest.raises(UsageError, match="each result follows its call"):
        server.model("openai")(Think(messages=[Message("tool", "1", call_id="lost")]))
