import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fagent import Act, Finish, Reject, Think
from fagent.models import text_protocol
from fagent.models.text import TEMPLATE, parse
from fagent.models.text.parser import REMINDER

CALL = 'ACTION: find | {"q": "tea"}'


def outcome(reply):
    match parse(reply):
        case Act([call]):
            return call.name, call.args
        case Finish(text):
            return text


@pytest.mark.shared
def test_the_shared_cases_hold(shared):
    lines = (shared / "cases" / "text-protocol.jsonl").read_text(encoding="utf-8").splitlines()
    assert lines
    for case in map(json.loads, lines):
        call = case["call"] and (case["call"]["name"], case["call"]["arguments"])
        assert outcome(case["reply"]) == (call or case["answer"]), case["name"]


@pytest.mark.parametrize(
    "reply",
    [
        'action:find|{"q":"tea"}',
        '**ACTION**: `find` | {"q": "tea"}',
        '**Action: find | {"q": "tea"}**',
        '### __ACTION:__ **find** | `{"q": "tea"}`',
        '1. Action : "find" {"q": "tea"}',
        'ACTION:\nfind |\n{"q": "tea"}',
        'ACTION: find({"q": "tea"})',
        'Thought: hm\nAction: find\nAction Input: {"q": "tea"}',
        '**Action:** find\n**Arguments:** {"q": "tea"}',
        'ACTION: find\n```json\n{"q": "tea"}\n```',
        'I take this action: find | {"q": "tea"}',
        "ACTION：find｜｛“q”：“tea”，｝",
        "ACTION: find | {q: 'tea'}",
        f"\ufeff{CALL}",
        f"我需要查询{CALL}",
        f"```{CALL}```",
        f"~~~text\n{CALL}\n~~~",
        f"{CALL} and then FINAL_ANSWER: 3",
        f"The best action: wait. Before my final answer: check.\n{CALL}",
        f"TRANSACTION: 7\n{CALL}",
        f'I must not write "FINAL_ANSWER: no" or ``FINAL_ANSWER: `x` `` yet. {CALL}',
        f"<THINKING>FINAL_ANSWER: no</THINKING><think>ACTION: x</think>{CALL}",
        f"ACTION: draft | {{}}\n</think>\n\n{CALL}",
        f"Maybe. FINAL_ANSWER: no</think>{CALL}",
        f"{CALL}\nRESULT: 3\n<think>good</think>\nFINAL_ANSWER: 3",
    ],
)
def test_ways_to_write_one_call(reply):
    assert outcome(reply) == ("find", {"q": "tea"})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{'a': True, 'b': None, 'c': [1, -2.5e3,],}", {"a": True, "b": None, "c": [1, -2500]}),
        ('{"a": false, "b": {"c": ",}",},}', {"a": False, "b": {"c": ",}"}}),
        (r"""{'a': 'it\'s "so"\n', "b": "it's"}""", {"a": 'it\'s "so"\n', "b": "it's"}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
        ('{"a": "<think>x</think> True"}', {"a": "<think>x</think> True"}),
        ('{"a": "</think> ACTION: other"}', {"a": "</think> ACTION: other"}),
        ('{"a": "</think>FINAL_ANSWER: no"}', {"a": "</think>FINAL_ANSWER: no"}),
    ],
)
def test_arguments_keep_their_meaning(written, meant):
    assert outcome(f"ACTION: a.b-c | {written}") == ("a.b-c", meant)


@pytest.mark.parametrize(
    "reply",
    [
        "ACTION: now()",
        "ACTION: now.",
        "**ACTION: now**",
        "```\nACTION: now\n```",
        'ACTION: now\nRESULT: {"hour": 3}',
    ],
)
def test_a_call_may_have_no_arguments(reply):
    assert outcome(reply) == ("now", {})


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("**FINAL_ANSWER: 42**", "42"),
        ("**Final Answer:** it is **42**", "it is **42**"),
        ("FINAL_ANSWER:**42**", "**42**"),
        ("I know now. final answer：42", "42"),
        ("```\nFINAL_ANSWER: 42\n```", "42"),
        ("FINAL_ANSWER:\n```py\nx = 1\n```", "```py\nx = 1\n```"),
        ("FINAL_ANSWER: a\r\nb\r\n", "a\nb"),
        ("Action: N/A\nFinal Answer: 42", "42"),
        (
            "FINAL_ANSWER: Close <think> with\n</think>\nlike so",
            "Close <think> with\n</think>\nlike so",
        ),
        ("FINAL_ANSWER: End with </think>", "End with </think>"),
    ],
)
def test_ways_to_write_an_answer(reply, answer):
    assert outcome(reply) == answer


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("ACTION: find |", "one JSON object"),
        ("ACTION: find | tea", "one JSON object"),
        ("ACTION: find\nq: tea", "one JSON object"),
        ("ACTION: find | null", "one JSON object"),
        ('ACTION: find(q="tea")', "one JSON object"),
        ('ACTION: find\n["tea"]', "one JSON object"),
        ("ACTION: find\nAction Input: tea", "one JSON object"),
        ("ACTION: find some tea\nFINAL_ANSWER: found", "one JSON object"),
        ('ACTION: find | {"q": "tea"', "cut off"),
        ('ACTION: find | {"q": 1 2}', "not valid"),
        ('ACTION: find | {"q": NaN}', "not valid"),
        ('ACTION: find | {"q": tea}', "not valid"),
        ('ACTION: find | {"q": {"a": 1}}, "limit": 2}', "not valid"),
        ("ACTION: find | " + '{"q":' * 5000 + "1" + "}" * 5000, "not valid"),
        ("ACTION:", "names no tool"),
        ("ACTION: n/a", "named no tool"),
        ("ACTION: None | {}", "named no tool"),
        (f"`{CALL}`", "named no tool"),
        ("I cannot give a final answer: it is too hard.", "named no tool"),
        ('{"a": 1}', "named no tool"),
        (f"<think>{CALL}", "was empty"),
        ("**FINAL_ANSWER:** \n", "was empty"),
        (TEMPLATE, "names no tool"),
        (REMINDER, "names no tool"),
    ],
    ids=lambda text: text[:40],
)
def test_an_unusable_reply_is_told_why(reply, why):
    decision = parse(reply)
    assert isinstance(decision, Reject)
    assert why in decision.reason
    assert decision.raw == reply


@pytest.mark.parametrize("between", ["\n", "\n```text\n", "\n- ", "\n<think>ACTION: x</think>\n"])
def test_the_thought_is_kept_without_what_dresses_the_marker(between):
    assert parse(f"Look it up.{between}{CALL}\nRESULT: 3").text == "Look it up."


def test_what_follows_a_bad_action_is_dropped_too():
    for gap in "\n ":
        assert "hits" not in parse(f"ACTION: find | tea{gap}Observation: 3 hits").text


PARTS = st.sampled_from(
    [
        *"{}[]\"'`*_|:：,\\ \n\r.a茶“”\0\ud800\ufeff",
        *("ACTION:", "Action: f", " f | ", "FINAL_ANSWER:", "**Final answer", "**", "```", "None"),
        *("<think>", "</think>", '{"q": ', "1}", "\r\n"),
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.lists(PARTS).map("".join),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@settings(max_examples=500)
@given(st.lists(PARTS | st.text(max_size=3), max_size=15).map("".join))
def test_any_reply_gives_a_sound_decision(reply):
    decision = parse(reply)
    assert decision.raw == reply
    match decision:
        case Act([call]):
            assert call.name in reply and call.readable
        case Finish(text):
            assert text.strip() and text in reply.replace("\r\n", "\n")
        case _:
            assert decision.reason.endswith(REMINDER)


@given(st.dictionaries(st.text(), JSON, max_size=3), st.sampled_from([None, 2]), st.lists(PARTS))
def test_any_arguments_survive_but_never_when_cut(arguments, indent, rest):
    written = json.dumps(arguments, ensure_ascii=False, indent=indent)
    invented = "".join(rest).replace("</think>", "")
    assert parse(f"ACTION: f | {written}\nRESULT: {invented}").calls[0].arguments == written
    assert all(outcome(f"ACTION: f | {written[:end]}") is None for end in range(len(written)))


@settings(max_examples=500)
@given(st.lists(PARTS, max_size=12).map("".join), st.integers(1, 4), st.booleans())
@example("Hm.\n```\n**FINAL_ANSWER: a\r\n\r\nb**\n```", 1, False)
@example("<think>FINAL_ANSWER: no</think>Use `FINAL_ANSWER: x`. ACTION: f", 1, False)
def test_a_stream_adds_up_to_the_text_of_the_same_decision(reply, size, answers):
    reply = "FINAL_ANSWER:" * answers + reply.replace(
        "</think>", "<think></think>", "<think>" not in reply
    )
    pieces = (reply[at : at + size] for at in range(0, len(reply), size))
    *shown, decision = text_protocol(lambda messages: pieces)(Think())
    assert (decision, decision.raw) == (parse(reply), reply)
    if not isinstance(decision, Reject):
        assert "".join(shown) == decision.text


@pytest.mark.parametrize(
    "after",
    [
        "\nTool Input: {}",
        "\n参数：{}",
        " with arguments {}",
        "\n<args>{}</args>",
        "\n- dry: true",
        "\nUsing:\n{}",
    ],
)
def test_arguments_are_read_or_refused_and_never_dropped(after):
    decision = parse("ACTION: cleanup" + after.replace("{}", '{"dry": true}'))
    assert isinstance(decision, Reject) or decision.calls[0].args == {"dry": True}


@pytest.mark.parametrize(
    "before",
    ["[THINK]ACTION: draft | {}[/THINK]", "Before giving the FINAL_ANSWER: I must search."],
)
def test_a_draft_or_a_mention_does_not_decide(before):
    assert parse(before + "\nACTION: search | {}").calls[0].name == "search"
