"""The small parts of the core, each pinned by itself: stages, views, requests, values, traces."""

from dataclasses import replace

import pytest
from pyrsistent import pmap

from fagent import (
    Act,
    Approve,
    Ask,
    Call,
    Child,
    Configure,
    Deny,
    File,
    Finish,
    Halt,
    Handoff,
    Hold,
    Image,
    Interrupt,
    InvalidDecision,
    Invoke,
    Listed,
    Message,
    Observe,
    Reject,
    SetData,
    Steer,
    Then,
    Think,
    ToolSpec,
    Trace,
    Unfinished,
    Usage,
    UsageError,
    apply_rule,
    effects,
    fold,
    held,
    ran,
    scan,
    sent,
    start,
    step,
    within,
)
from fagent.core.calls import start_together
from fagent.core.decisions import Doubt, Unknown
from fagent.core.effects import branches, request, route_of
from fagent.core.history import in_common
from fagent.core.requests import require_pairs, rewrite
from fagent.core.rules import Chain, in_order
from fagent.core.state import open_call
from fagent.core.values import frozen, json_text
from fagent.core.verdicts import next_hold_id
from fagent.core.views import later_results_seen, view_for
from fagent.loop.order import ready

MARKED = Configure(read_only=["r"], sub_agents=["s"], alone=["a"], sources=["x"])
LISTED = Listed("x", [ToolSpec("l"), ToolSpec("m")], read_only=["l"])


def replied(names, *after, config=MARKED):
    calls = [Call(name, id=str(number)) for number, name in enumerate(names)]
    return fold(start(), [config, LISTED, Ask("q"), Act(calls), *after])


def stages(state):
    return [open.stage for open in state.open_calls]


@pytest.mark.parametrize(
    ("parallel", "expected"),
    [(None, [0, 0, 0, 1, 2, 3, 4, 5]), (True, [0] * 6 + [1, 2]), (False, list(range(8)))],
)
def test_which_calls_share_a_stage(parallel, expected):
    config = replace(MARKED, parallel=parallel, read_only=["r", "a"])
    assert stages(replied("rslmwrar", config=config)) == expected
    assert stages(step(replied("rslmwrar"), config)) == expected  # the marks are today's


def test_a_call_that_was_held_starts_alone():
    def starting(*after):
        return [effect.call.id for effect in ready(replied("rrr", *after))]

    assert starting() == ["0", "1", "2"]
    assert starting(Hold("0", "why")) == starting(Observe("0", "")) == ["1", "2"]
    assert starting(Hold("0", "why"), Approve("0")) == ["0"]
    assert starting(Hold("1", "why"), Approve("1")) == ["0", "2"]


def seen_by(state, position):
    view = view_for(state, state.open_calls[position], state, ())
    results = [message.call_id for message in view.messages if message.role == "tool"]
    return results, view.data.get("last")


def result(id, **more):
    return Observe(id, "", decisions=[SetData("last", id)], **more)


def test_a_view_has_the_results_of_other_stages():
    state = replied("wrrw", result("0"), result("1"))
    assert seen_by(state, 2) == (["0"], "0") and seen_by(state, 3) == (["0", "1"], "1")
    assert [call.id for call, _ in ran(view_for(state, state.open_calls[2], state, ()))] == ["0"]
    assert seen_by(replied("rr", result("1")), 0) == ([], None)
    assert seen_by(replied("ww", Observe("0", "")), 1) == (["0"], None)
    assert seen_by(replied("www", result("1"), result("0", after=["1"])), 2) == (["0", "1"], "0")


@pytest.mark.parametrize("closing", [Observe("1", ""), Deny("1")])
def test_a_call_that_was_held_sees_and_is_seen_by_its_old_stage(closing):
    assert seen_by(replied("rr", Hold("1", "why"), closing), 0)[0] == ["1"]
    state = replied("rr", Hold("0", "why"), result("1"), Approve("0"))
    assert seen_by(state, 0) == (["1"], "1")
    assert later_results_seen(state, state.open_calls[0]) == ("1",)


def test_a_result_that_a_rule_refused_in_the_same_stage_is_not_seen():
    state = replied("wrr", Observe("0", ""), Deny("1", ruled=True))
    assert seen_by(state, 2)[0] == ["0"]
    assert later_results_seen(state, state.open_calls[2]) == ()


def test_a_view_passes_over_what_its_results_cannot_do_yet():
    odd = Observe("0", "", decisions=[Handoff("nobody"), Finish("yes"), SetData("last", 1)])
    state = replied("ww", odd)
    view = view_for(state, state.open_calls[1], state, ())
    assert (view.data, view.status) == ({"last": 1}, "acting")
    assert Trace(state=view).state is state  # a view is never the start of a trace


def test_a_sub_agents_view_knows_the_whole_run():
    state = replied("ws", Observe("0", ""), Child("1", Ask("task")))
    assert ran(view_for(within(state, ["1"]), None, state, ("1",))) == ran(state) != ()
    assert within(state, ["0"]) is within(state, ["9"]) is start()


def test_branches_go_into_sub_agents():
    inside = [Child("0", Ask("t")), Child("0", Act([Call("f", id="a"), Call("f", id="b")]))]
    state = replied("sww", *inside, Hold("1", "why"))
    assert [route_of(effect) for effect in branches(state)] == [("0", "a"), ("0", "b"), ("2",)]
    assert branches(step(state, Halt())) == []


def test_holds_get_new_ids_and_keep_the_doubt_straight():
    state = fold(start(), [Ask("q"), Act([Call("f", id="a"), Call("f", id="a~2")])])
    assert [next_hold_id(state, "a", count) for count in range(3)] == ["a", "a~2_", "a~3"]
    retry = Hold("a", "why", True, doubt=Doubt(Call("f"), key="k"))
    assert not ran(fold(state, [retry, Deny("a")]))  # the retry itself never began
    assert ran(fold(state, [Hold("a", "why", True), Deny("a")]))
    again = fold(state, [Interrupt("a", key="k"), Hold("a", "why", True), Approve("a")])
    assert again.open_calls[0].key == "k"
    assert fold(again, [Hold("a~3", "more"), Approve("a~3")]).open_calls[0].approvals == ("more",)
    with pytest.raises(InvalidDecision, match="earlier hold"):
        fold(again, [Hold("a~3", "more"), Approve("a~3"), Observe("a~3", "")])


def test_a_denied_effect_is_held_again_under_a_new_id():
    hold = Hold("Notify", "why", True, doubt=Doubt(Call("Notify"), effect=True))
    denied = fold(start(), [Ask("q"), hold, Deny("Notify")])
    assert (denied.effect_holds, denied.held_effect) == (1, None)
    assert not held(step(denied, Ask("r")))


def test_an_unknown_decision_is_remembered_through_a_sub_agents_steps():
    assert replied("s", Unknown("Jot", "{}"), Child("0", Ask("t"))).unknown == "Jot"


def test_a_new_configuration_lists_its_sources_again():
    assert step(fold(start(), [MARKED, LISTED]), MARKED).setup.stale == ("x",)


# Requests

SPECS = [ToolSpec("f"), ToolSpec("g")]
CONFIG = Configure("m", "s", SPECS, settings={"seed": 1}, output="{}")
TALK = fold(start(), [CONFIG, Ask("a"), Finish("b"), Ask("c"), Finish("d"), Ask("e")])
A, B, C, D, E = TALK.messages
NEW = Message("user", "new")


def test_a_state_gives_its_own_request():
    think = Think("s", TALK.messages, tuple(SPECS), "m", pmap({"seed": 1}), "{}", turn=2)
    assert effects(TALK) == (think,) and sent(TALK, Halt()) == think
    copied = replace(think, messages=list(TALK.messages), tools=list(SPECS), settings={"seed": 1})
    assert rewrite(TALK, copied) is None


@pytest.mark.parametrize(
    ("change", "stored"),
    [
        ({"system": "", "model": "n"}, {"system": "", "model": "n"}),
        ({"output": None}, {"output": ""}),
        ({"output": "[]", "settings": pmap()}, {"output": "[]", "settings": {}}),
        ({"tools": (SPECS[1], ToolSpec("f", "new"))}, {"tools": ("g", ToolSpec("f", "new"))}),
        ({"messages": (A, B, D, E)}, {"messages": (range(2), range(3, 5))}),
        ({"messages": (A, NEW, B, B, A)}, {"messages": (range(1), NEW, range(1, 2), B, A)}),
        ({"messages": (replace(A), replace(A, at=5))}, {"messages": (range(1), A)}),
        (
            {"messages": (A, replace(B, content="x"), C, D, E)},
            {"messages": (range(5),), "edits": ((1, replace(B, content="x")),)},
        ),
    ],
)
def test_a_request_is_stored_as_its_changes_and_comes_back(change, stored):
    think = replace(request(TALK), **change)
    assert vars(rewrite(TALK, think)) == ({"edits": ()} if "messages" in stored else {}) | stored
    assert sent(TALK, Finish("f", request=rewrite(TALK, think))) == think


def test_an_edit_is_stored_once_and_can_be_undone():
    edited = replace(request(TALK), messages=(A, replace(B, content="x"), C, D, E))
    state = step(TALK, Reject("no", request=rewrite(TALK, edited)))
    for second, edits in ((edited.messages[1], 0), (B, 1)):
        think = replace(request(state), messages=(A, second, *state.messages[2:]))
        assert len(rewrite(state, think).edits) == edits
        assert sent(state, Finish("f", request=rewrite(state, think))) == think


def test_a_call_and_its_result_are_never_parted():
    asks, answer = Message("assistant", calls=[Call("f", id="a")]), Message("tool", call_id="a")
    require_pairs([A, asks, answer, A])
    for messages in ([asks], [answer], [asks, A, answer], [asks, replace(answer, call_id="b")]):
        with pytest.raises(UsageError, match="parted the call 'a'"):
            rewrite(TALK, replace(request(TALK), messages=messages))


def test_a_reply_may_call_only_the_tools_that_it_was_sent():
    narrowed = rewrite(TALK, replace(request(TALK), tools=(SPECS[1], ToolSpec("h"))))
    assert step(TALK, Act([Call("f")], request=narrowed)).open_calls[0].allowed == ("g", "h")
    prompted = rewrite(TALK, replace(request(TALK), system="t"))
    assert step(TALK, Act([Call("f")], request=prompted)).open_calls[0].allowed is None


def test_what_histories_share():
    fork = TALK.messages.append(NEW)
    assert in_common(TALK.messages, fork) == in_common(fork, TALK.messages.append(NEW)) == 5
    assert in_common(fork, [NEW, B, C, D, E]) == 0 and in_common(fork, [A, B]) == 2


# Rules

PAY = Invoke(Call("pay", id="a"), approvals=("why",))


def holding(reason):
    return lambda state, effect: Hold("a", reason)


def test_how_a_rule_is_applied():
    first, other = holding("why"), holding("why")
    assert apply_rule(first, TALK, Halt()) == Halt()
    assert apply_rule(holding("else"), TALK, Then(PAY, repr)) == Then(Hold("a", "else"), repr)
    passed = apply_rule(lambda state, effect: Then(Hold("a", "why"), repr), TALK, PAY).effect
    assert passed == PAY and apply_rule(first, TALK, passed) == Hold("a", "why")
    assert Chain((first, first))(TALK, PAY) == PAY
    assert Chain((first, lambda state, effect: Invoke(effect.call), other))(TALK, PAY) != PAY
    assert Chain((lambda state, effect: Invoke(effect.call), first))(TALK, PAY) == PAY
    assert Chain((first, holding("else")))(TALK, replace(PAY, approvals=("why", "else"))) == PAY
    assert apply_rule(first, TALK, Think()) == Hold("a", "why")
    with pytest.raises(UsageError, match="returned None"):
        apply_rule(lambda state, effect: None, TALK, PAY)


def test_a_rule_that_is_marked_last_goes_last():
    last, plain = holding("last"), holding("plain")
    last.last = True
    assert in_order([Chain((last, plain)), repr]) == (plain, repr, last)


# Values


def test_usage_adds_up_and_an_unknown_price_stays_unknown():
    assert Usage(1, 2, 3, 4, 5) + Usage(10, 20, 30, 40, 50) == Usage(11, 22, 33, 44, 55)
    assert (Usage(1, cost=5) + Usage(1)).cost is (Usage(1) + Usage(1, cost=5)).cost is None
    assert Usage(1, cost=5) + Usage() == Usage() + Usage(1, cost=5) == Usage(1, cost=5)
    assert all(Usage(**{name: 1}) for name in vars(Usage())) and not Usage(cost=0)
    for wrong in (lambda: Usage(cost=0.5), lambda: Call(1), lambda: Call("f", id=1)):
        with pytest.raises(TypeError):
            wrong()
    for wrong in (lambda: ToolSpec(1), lambda: ToolSpec("f", None)):
        with pytest.raises(TypeError):
            wrong()


def test_images_and_files_as_urls():
    inline, far = "data:text/csv;base64,YQ==", "https://example.com/a;base64,b"
    assert Image.from_url(inline) == Image("YQ==", "text/csv")
    assert File.from_url(inline) == File("YQ==", "text/csv")
    assert File.from_url(far) == File(media_type="application/pdf", url=far)
    for url in (inline, far, "data:,a"):
        assert Image.from_url(url).as_url() == File.from_url(url).as_url() == url


def test_only_json_is_frozen():
    def nested(depth, wrap):
        return [] if depth == 0 else wrap(nested(depth - 1, wrap))

    assert json_text(frozen({"b": (None, 1.5), "a": True}, "x")) == '{"a": true, "b": [null, 1.5]}'
    for wrap in (lambda inner: [inner], lambda inner: {"a": inner}):
        frozen(nested(100, wrap), "x")
        with pytest.raises(UsageError, match="nested more than 100"):
            frozen(nested(101, wrap), "x")
    for wrong in (float("nan"), {1: 2}, {"a"}, b"a"):
        with pytest.raises(UsageError, match="x is not JSON"):
            frozen(wrong, "x")


def test_a_value_prints_without_its_defaults_and_remarks():
    assert repr(Observe("a", "b", seconds=1)) == "Observe(call_id='a', content='b')"
    assert repr(Message("tool", "b", error=True)) == "Message('tool', 'b', error=True)"


# Traces

MANY = [SetData("n", number) for number in range(70)]


@pytest.mark.parametrize("span", [slice(None), slice(3, 64), slice(33, 65), slice(40, 10)])
def test_any_slice_has_its_own_decisions_and_states(span):
    trace = Trace(MANY)[span]
    first = span.indices(70)[0]
    states = list(scan(fold(start(), MANY[:first]), MANY[span]))
    assert list(trace) == [trace[k] for k in range(len(trace))] == MANY[span]
    assert list(trace.states) == [trace.states[k] for k in range(len(trace) + 1)] == states
    assert trace.states[::-2] == states[::-2] and trace.states[1:-1] == states[1:-1]
    assert trace.states != [*states, states[0]] and trace.states != 1 and trace != 1
    assert trace.state == trace.states[-1] == states[-1]
    assert list(trace.whole.then(MANY[0])) == [*MANY[: first + len(trace)], MANY[0]]
    assert trace != trace.then(MANY[0])


def test_what_a_trace_refuses():
    trace = Trace(MANY[:2])
    assert trace[-2] == MANY[0]
    for index in (2, -3):
        with pytest.raises(IndexError):
            trace.__getitem__(index)
    with pytest.raises(UsageError):
        trace.__getitem__(slice(None, None, 2))
    with pytest.raises(UsageError):
        trace.child("a")


def test_a_trace_says_how_it_stands():
    done = Trace([Ask("q"), Finish("4", usage=Usage(1200))])
    assert repr(done) == "<Trace of 2 decisions, 1,200 tokens, done: '4'>"
    assert (done.answer, done.typed(int).answer, done.typed(int).typed(str).answer) == ("4", 4, "4")
    waiting = Trace([Ask("q"), Act([Call("f", id="a")]), Hold("a", "why")])
    assert repr(waiting) == "<Trace of 3 decisions, waiting for Approve or Deny of f (a: why)>"
    with pytest.raises(Unfinished, match=r"halted \(stop\)"):
        _ = waiting.then(Halt("stop")).answer


def test_a_sub_agents_trace_has_only_its_own_decisions():
    calls = [Call("s", id="a"), Call("s", id="b")]
    inside = [Ask("t"), Act(calls), Hold("a", "why"), Child("b", Ask("deeper"))]
    steps = [Child("a", decision) for decision in inside]
    trace = Trace([Ask("q"), Act(calls), Child("b", Ask("other")), *steps, Approve("a/a")])
    assert list(trace.child("a")) == [*inside, Approve("a")]
    assert list(trace.child("a/b")) == [Ask("deeper")]


def test_the_state_knows_where_the_current_questions_steers_are():
    state = fold(start(), [Ask("q"), Steer("s"), Finish("a"), Ask("r"), Steer("t"), Steer("u")])
    assert state.steer_indices == (4, 5) and step(state, Ask("v")).steer_indices == ()


@pytest.mark.parametrize("attached", [{"images": (Image(url="i"),)}, {"files": (File(url="f"),)}])
def test_a_result_may_have_only_images_or_only_files(attached):
    message = replied("w", Observe("0", "", **attached)).messages[-1]
    assert {name: getattr(message, name) for name in attached} == attached


def keys(state):
    return [open.key for open in state.open_calls]


def test_a_retry_that_is_cut_short_keeps_the_key_of_the_first_try():
    first = replied("w", Interrupt("0", key="first"), Hold("0", "?", interrupted=True), Deny("0"))
    retried = fold(first, [Act([Call("w", id="retry")]), Interrupt("retry", key="second")])
    assert keys(retried) == ["first"]
    other = fold(first, [Act([Call("v", id="other")]), Interrupt("other", key="second")])
    assert keys(other) == ["second"]


def test_a_doubt_with_no_key_takes_the_key_of_the_retry():
    first = replied("w", Hold("0", "?", interrupted=True), Deny("0"))
    retried = fold(first, [Act([Call("w", id="retry")]), Interrupt("retry", key="second")])
    assert keys(retried) == ["second"]


def test_the_hold_of_a_retry_gives_it_the_doubt_and_the_key_of_the_first_try():
    doubt = Doubt(Call("first"), key="k")
    [open] = replied("w", Hold("0", "?", interrupted=True, doubt=doubt)).open_calls
    assert (open.doubt, open.key, open.began, open.holds) == (doubt, "k", False, 1)


def test_an_approved_call_is_in_doubt_no_longer():
    state = replied("w", Interrupt("0", key="k"), Hold("0", "?", interrupted=True), Approve("0"))
    [open] = state.open_calls
    assert (open.doubt, open.interrupted, open.key) == (None, False, "k")
    assert not state.doubts


def test_calls_of_different_stages_do_not_start_together():
    one, two, write = replied("rrw").open_calls
    assert start_together(one, two)
    assert not start_together(one, write)


def test_the_id_of_an_earlier_replys_call_names_no_open_call():
    results = [Observe("0", "a"), Observe("1", "b")]
    state = replied("ww", *results, Act([Call("w", id="2"), Call("w", id="3")]))
    assert open_call(state, "1") is None
    assert open_call(state, "3").call.id == "3"
