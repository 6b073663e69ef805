"""Traces, their files, and `diff`."""

import json
import os
import pickle
from dataclasses import dataclass
from itertools import takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    Delta,
    FagentError,
    Finish,
    FormatError,
    Image,
    Observe,
    Opaque,
    SetData,
    Trace,
    Unfinished,
    Usage,
    UsageError,
    advance,
    begin,
    diff,
    from_json,
    load,
    run,
    save,
    sent,
    start,
    step,
    to_json,
)
from fagent.core.decisions import Rewrite
from fagent.core.freezing import EMPTY
from fagent.core.history import in_common
from tests.kit import Counting, Note, act, add, agent_of, contents

TRACE = run(agent_of(act("add", a=1, b=2), "北京 3"), "q")


@pytest.fixture
def path(tmp_path):
    save(TRACE, path := tmp_path / "trace.jsonl")
    return path


def test_a_slice_is_a_trace_and_forks():
    long = run(Agent(Counting(60), [add], max_steps=None), "q")
    for k in (0, 31, 32, 33, 64, len(long)):
        assert long[:k].state == long.states[k] == Trace(long.decisions[:k]).state
    fork = long[:40].then(Finish("early"))
    assert (fork.answer, long.answer, len(fork.states)) == ("early", "60 turns", 42)
    assert pickle.loads(pickle.dumps(long[5:40])) == long[5:40]
    assert len(repr(long)) < 100


def test_only_a_finished_run_has_an_answer():
    with pytest.raises(Unfinished, match="acting"):
        _ = TRACE[:3].answer


def test_edit_gives_a_what_if():
    what_if = TRACE.edit(3, Observe("call_0_0", "99"))
    assert len(what_if) == 4 and contents(what_if) == ["99"] and contents(TRACE) == ["3"]


def test_advance_takes_one_decision():
    agent = agent_of(act("add", a=1, b=2), "北京 3")
    trace, sizes = begin(agent, "q"), []
    for _ in range(4):
        sizes.append(len(trace := advance(agent, trace)))
    assert sizes == [3, 4, 5, 5] and trace == TRACE


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"  \n\n"),
        bytes.rstrip,
    ],
)
def test_editors_change_nothing(path, resave):
    path.write_bytes(resave(path.read_bytes()))
    assert load(path) == TRACE


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: data[:-9], "line 6: it is cut short"),
        (lambda data: b"".join(data.splitlines(True)[:-1]), "line 5: the file is cut short"),
        (lambda data: data.replace(b'"version": 2', b'"version": 3'), "line 1: format 3 is newer"),
        (
            lambda data: data.replace(b'"Observe"', b'"os.system"'),
            "line 5.*'os.system' is not registered",
        ),
        (lambda data: data.replace(b'"content": "3"', b'"content": 3'), "line 5.*expected str"),
        (lambda data: data.replace(b"call_0_0", b"other"), "line 5.*no open call"),
        (lambda data: data.decode().encode("utf-16"), "line 1.*UTF-8"),
        (lambda data: data + b"[" * 100_000, "line 7.*nested"),
        (lambda data: b"", "line 1: this is not a trace"),
    ],
)
def test_damage_is_named_with_its_line(path, damage, said):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FormatError, match=f"trace.jsonl, {said}"):
        load(path)


def test_an_unknown_decision_can_be_looked_at_but_not_run_on(path):
    save(TRACE.then(Note("n")), path)
    path.write_text(path.read_text().replace('"Note"', '"Gone"'))
    trace = load(path, strict=False)
    assert trace.answer == "北京 3" and to_json(trace[-1])["type"] == "Gone"
    with pytest.raises(FormatError, match="Gone"):
        run(agent_of(), "more", after=trace)


def test_so_can_one_that_rides_on_a_result_or_steers_the_run(path):
    @dataclass(frozen=True)
    class Again:
        pass

    step.register(Again, lambda state, again: state.set("status", "thinking"))
    ridden = TRACE.edit(3, Observe("call_0_0", "3", decisions=[Note("n")])).then(Finish("a"))
    save(ridden.then(Again()).then(Finish("b")), path)
    path.write_text(path.read_text().replace('"Note"', '"Gone"').replace('"Again"', '"Lost"'))
    trace = load(path, strict=False)
    assert contents(trace) == ["3"] and to_json(trace[-1]) == {"type": "Finish", "text": "b"}


@pytest.mark.parametrize(
    "value", ["a\x00b", "a\u2028b\x85\r", "\ud800", float("nan"), {"type": "Ask"}]
)
def test_odd_results_come_back_unchanged(path, value):
    def odd():
        return value

    trace = run(agent_of(act("odd"), "ok", tools=[odd]), "q").then(SetData("d", {"type": "Ask"}))
    save(trace, path)
    assert load(path) == trace and load(path).state == trace.state
    assert len(path.read_text().splitlines()) == len(trace) + 1


def test_a_failed_save_leaves_the_old_file(path):
    @dataclass(frozen=True)
    class Socket:
        handle: object

    step.register(Socket, lambda state, decision: state)
    with pytest.raises(FormatError, match="Socket"):
        save(TRACE.then(Socket(object())), path)
    assert load(path) == TRACE and os.listdir(path.parent) == [path.name]


def test_data_that_is_not_json_is_refused_by_name(path):
    with pytest.raises(UsageError, match=r"data\['rows'\]\[0\]"):
        SetData("rows", [object()])
    with pytest.raises(FormatError, match="frame"):
        save(Trace(state=start().transform(["data", "frame"], object())), path)


def test_every_event_has_a_json_form():
    rich = Act(
        [Call("f", "{oops")], "t", usage=Usage(3, 2, 1, 1, 7), opaque=Opaque("p", '{"b":1,"a":2}')
    )
    for event in (*TRACE, rich, Delta("x"), Ask("q", [Image.from_bytes(b"x", "image/png")], "k")):
        assert from_json(json.loads(json.dumps(to_json(event)))) == event


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "name", "a"]), inner)
    ),
    max_leaves=4,
)


def mutated(data, value):
    """JSON with one part, at any depth, replaced by junk."""
    if not (value and isinstance(value, dict | list)) or data.draw(st.integers(0, 5)) == 0:
        return data.draw(JUNK)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = mutated(data, value[key])
    return value


@settings(max_examples=400)
@given(st.data())
def test_a_mangled_file_gives_a_trace_or_our_error(tmp_path_factory, data):
    from fagent.rules import window

    whole = run(Agent(Counting(3), [add], rules=[window(3)]), "q")
    save(
        Trace(whole[3:].decisions, whole.states[3]),
        path := tmp_path_factory.getbasetemp() / "fuzz.jsonl",
    )
    records = mutated(data, [json.loads(line) for line in path.read_text().splitlines()])
    path.write_text("\n".join(map(json.dumps, records if isinstance(records, list) else [records])))
    try:
        trace = load(path)
    except FagentError as error:
        assert "fuzz.jsonl, line" in str(error)
    else:
        assert len([sent(*pair) for pair in zip(trace.states, trace, strict=False)]) == len(trace)


def test_diff_goes_on_past_the_first_change():
    a = run(agent_of(act("add", a=1), act("echo", text="x"), "one"), "q")
    b = run(agent_of(act("boom"), act("add", a=1), act("echo", text="y"), "two"), "q")
    assert [(c.kind, c.what) for c in diff(a, b)] == [
        ("added", "Act(boom)"),
        ("added", "Observe(boom)"),
        ("changed", "Act(echo).calls[0].arguments"),
        ("changed", "Observe(echo).content"),
        ("changed", "Finish.text"),
    ]
    assert not diff(a, a) and "answer changed" in repr(diff(a.state, b.state))


def test_diff_gives_usage_once():
    def costing(tokens):
        return Trace([Ask("q"), Finish("a", usage=Usage(tokens))] * 3)

    assert [(c.before, c.after) for c in diff(costing(1), costing(2))] == [("input 3", "input 6")]


def test_diff_tells_apart_what_python_calls_equal():
    assert diff(Trace([SetData("n", 1)]), Trace([SetData("n", True)]))


def test_diff_ignores_the_order_of_results():
    head = [Ask("q"), Act([Call("f", id="a"), Call("g", id="b")])]
    results = [Observe("a", "1"), Observe("b", "2")]
    assert not diff(Trace(head + results), Trace(head + results[::-1]))


@given(
    st.integers(0, 2200), st.integers(0, 70), st.integers(0, 1100), st.none() | st.integers(0, 3300)
)
def test_what_two_histories_have_in_common(size, a_more, b_more, changed):
    base = EMPTY.extend(object() for _ in range(size))
    a, b = base.extend([None] * a_more), base.extend([None] * b_more)
    if changed is not None and changed < len(b):
        b = b.set(changed, "other")
    expected = len(list(takewhile(lambda pair: pair[0] is pair[1], zip(a, b, strict=False))))
    assert in_common(a, b) == in_common(b, a) == in_common(list(a), b) == expected


@pytest.mark.parametrize("change", [{"messages": (range(10**18),)}, {"tools": ("absent",)}])
def test_a_request_that_does_not_fit_its_state_is_named(change):
    with pytest.raises(FormatError, match="does not have"):
        sent(TRACE.states[2], Finish("a", request=Rewrite(**change)))
