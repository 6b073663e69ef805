"""What each rule does."""

from dataclasses import dataclass, replace

import pytest

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Compact,
    Delta,
    Deny,
    Finish,
    InvalidDecision,
    Invoke,
    Opaque,
    Result,
    SetData,
    State,
    Think,
    Trace,
    Usage,
    UsageError,
    effects,
    held,
    load,
    perform,
    replay,
    run,
    save,
    sent,
    start,
    step,
    stream,
    to_json,
)
from fagent import rules as r
from fagent.loop.jobs import Scope
from fagent.loop.plan import plan
from fagent.models import connect, scripted
from tests.kit import Counting, act, add, agent_of, by_hand, contents, refund


def spending(think):
    reply = act("add", a=think.turn) if think.tools and think.turn < 5 else Finish("so far")
    return replace(reply, usage=Usage(8, 2, cost=10**9))


@pytest.mark.parametrize("limit", [{"tokens": 20}, {"calls": 2}, {"dollars": 2}])
def test_a_budget_halts_and_can_be_lifted(limit):
    agent = Agent(spending, [add], rules=[r.budget(**limit)])
    halted = run(agent, "q")
    assert (halted.status, halted.usage.tokens) == ("halted", 20)
    assert "budget" in halted.state["reason"]
    assert run(agent.replace(rules=[r.budget(calls=9)]), after=halted).answer == "so far"


def test_a_budget_can_wrap_up():
    trace = run(Agent(spending, [add], rules=[r.budget(calls=2, wrap_up=True)]), "q")
    assert (trace.answer, trace.state["steps"]) == ("so far", 3) and "budget" in trace[-1].reason


def test_money_that_cannot_be_counted_halts():
    agent = agent_of(replace(act("add", a=1), usage=Usage(1, 1)), "x", rules=[r.budget(dollars=5)])
    assert "price is unknown" in run(agent, "q").state["reason"]


@pytest.mark.parametrize("rule", [r.window(1), r.window(4), r.window(tokens=45)])
def test_a_window_keeps_the_question_and_whole_turns(rule):
    agent = Agent(Counting(9), [add], rules=[rule])
    trace = run(agent, "second", after=run(agent, "first"))
    messages = sent(trace.states[-2], trace[-1]).messages
    assert [m.role for m in messages] == ["user", *["assistant", "tool"] * (len(messages) // 2)]
    assert (messages[0].content, messages[-1].content) == ("second", "9") and len(messages) <= 7
    assert len(trace.state["messages"]) == 40


def test_compaction_is_a_decision_and_replays_with_no_model():
    asked = []
    rule = r.compact(6, model=lambda think: asked.append(think) or Finish("the gist"))
    agent = Agent(Counting(6), [add], rules=[rule])
    trace = run(agent, "q")
    summaries = [d for d in trace if isinstance(d, Compact)]
    assert contents(trace, "user") == ["Summary of the conversation so far:\nthe gist", "q"]
    assert replay(trace, agent) == trace and len(asked) == len(summaries) > 0


REFUNDS = Act([Call("refund", {"order": n}, f"r{n}") for n in range(3)] + [Call("add", {"a": 1})])


def test_each_held_call_is_answered_on_its_own(go):
    agent = agent_of(REFUNDS, "ok", rules=[r.approval(refund)])
    trace = go(agent, "q")
    assert trace.status == "waiting" and [call.id for call, _ in held(trace.state)] == [
        "r0",
        "r1",
        "r2",
    ]
    assert trace.state["open_calls"][3].result.content == "1"
    for verdict in (Approve("r2", {"order": 9}), Deny("r1", "too much"), Approve("r0")):
        trace = go(agent, verdict, after=trace)
        with pytest.raises(InvalidDecision):
            go(agent, Approve(verdict.call_id), after=trace)
    first, second, third, _ = contents(trace)
    assert first == "refunded 0" and "too much" in second and third.endswith("refunded 9")


def test_an_approval_does_not_reach_a_later_call_with_the_same_id():
    again = Act([Call("refund", {"order": 1}, "same")])
    agent = agent_of(again, again, "ok", rules=[r.approval("refund")])
    trace = run(agent, Approve("same"), after=run(agent, "q"))
    with pytest.raises(InvalidDecision):
        run(agent, Approve("same"), after=trace)


def test_a_hand_written_loop_cannot_get_round_approval():
    agent = agent_of(act("refund", order=1), "ok", rules=[r.approval("refund")])
    state = by_hand(agent, "q").state
    assert state["status"] == "waiting"
    with pytest.raises(UsageError, match="held"):
        perform(Invoke(held(state)[0].call), state, agent)
    assert type(perform(Invoke(Call("refund", {"order": 2}, "x")), state, agent)).__name__ == "Hold"


def test_a_misspelt_tool_and_a_failing_predicate_let_nothing_through():
    with pytest.raises(UsageError, match="refnud"):
        agent_of(rules=[r.approval("refnud")])
    agent = agent_of(
        act("refund", order=1), rules=[r.approval(when=lambda call: call.args["sum"] > 5)]
    )
    assert run(agent, "q").status == "waiting"


def test_a_repeated_call_is_caught():
    same = [Act([Call("add", text)]) for text in ('{"a": 1, "b": 2}', '{"b":2,"a":1}', '{"a": 3}')]
    results = contents(run(agent_of(*same, "ok", rules=[r.no_repeats()]), "q"))
    assert results[0] == results[2] == "3" and results[1].startswith("Not run")


def test_choosing_the_model_and_the_tools():
    other = scripted([None, Finish("from the other")])
    rule = r.choose(tools=lambda s: ["add"], model=lambda s: other if s["turn"] else "")
    trace = run(agent_of(act("refund", order=1), rules=[rule]), "q")
    assert trace.answer == "from the other" and "The tools are: add." in contents(trace)[0]


def test_no_model_ever_sees_a_refused_question():
    agent = Agent(
        lambda think: Finish(repr(list(think.messages))),
        rules=[r.guard_input(lambda t: "no" * ("bad" in t))],
    )
    refused = run(agent, "bad")
    assert refused.status == "halted" and "bad" not in run(agent, "good", after=refused).answer


def test_a_refused_answer_is_neither_streamed_nor_kept():
    def model(think):
        yield (text := "fine" if think.turn else "leak")
        yield Finish(text)

    events = stream(Agent(model, rules=[r.guard_answer(lambda t: "no" * ("leak" in t))]), "q")
    seen = list(events)
    assert events.trace.answer == "fine" and "leak" not in str([to_json(e) for e in seen])
    assert not any(isinstance(event, Delta) for event in seen)


def test_rules_compose_as_functions():
    state = step(start(agent_of()), Ask("q"))
    guarded = r.guard_answer(lambda text: None)(state, Think(messages=state["messages"]))
    assert r.choose(system=lambda s: "x")(state, guarded).effect.system == "x"
    chained = Agent(spending, [add], rules=[r.chain(r.window(3), r.budget(calls=3))])
    assert run(chained, "q").state["steps"] == 3


def test_a_rule_that_parts_a_call_from_its_result_or_never_gives_way_is_stopped():
    def cuts(state, effect):
        return (
            replace(effect, messages=effect.messages[-1:]) if isinstance(effect, Think) else effect
        )

    with pytest.raises(UsageError, match="parted"):
        run(Agent(Counting(1), [add], rules=[cuts]), "q")
    with pytest.raises(UsageError, match="no progress"):
        run(agent_of(rules=[lambda state, effect: SetData("k", 1)]), "q")


def cell():
    @dataclass(frozen=True)
    class Mood:
        value: int

    @step.register
    def _(state: State, mood: Mood):
        return state.set("mood", mood.value)

    return Mood


def test_a_cell_can_be_run_again_but_two_types_cannot_share_a_name(tmp_path):
    old, new = cell(), cell()
    save(Trace([old(1), new(2)]), tmp_path / "t.jsonl")
    assert load(tmp_path / "t.jsonl").state["mood"] == 2
    with pytest.raises(UsageError, match="both be stored as 'Mood'"):
        step.register(type("Mood", (), {}), lambda state, decision: state)


def test_a_model_that_a_rule_names_keeps_the_address_and_brings_its_own_settings():
    own = connect("openai-chat:a", base_url="http://127.0.0.1:1/v1", api_key="k", temperature=1)

    def planned(model):
        agent = Agent(own, rules=[r.choose(model=lambda state: model)], settings={"max_tokens": 5})
        state = step(start(agent), Ask("q"))
        return plan(effects(state)[0], state, agent, Scope())

    assert planned("openai-chat:b").target.connection is own.connection
    other = planned(connect("anthropic:c", reasoning_effort="low"))
    assert other.request.settings == {"max_tokens": 5, "reasoning_effort": "low"}


def test_a_question_whose_turn_stopped_before_the_guard_is_still_checked():
    agent = agent_of("ok", rules=[r.guard_input(lambda text: "no" * (text == "bad"))])
    refused = run(agent, "fine", after=Trace([Ask("earlier"), Ask("bad")]))
    assert contents(run(agent, "fine", after=refused), "user") == ["earlier", "fine"]


def test_a_summary_is_made_of_what_the_other_rules_let_through():
    def redacts(state, effect):
        if not isinstance(effect, Think):
            return effect
        return replace(
            effect,
            messages=[replace(m, content=m.content.replace("4111", "*")) for m in effect.messages],
        )

    def private(think):
        seen.append(think)
        return Counting(6)(think) if think.tools else Finish("gist")

    seen, rules = (
        [],
        [r.compact(4), redacts, r.choose(model=lambda s: private), r.budget(calls=6, wrap_up=True)],
    )
    trace = run(agent_of(rules=rules), "card 4111")
    assert any(isinstance(d, Compact) for d in trace) and "budget" in trace[-1].reason
    assert {bool(think.system) for think in seen} == {True, False}  # summaries and replies
    assert "4111" not in repr([list(think.messages) for think in seen])


def test_a_model_that_reports_no_usage_cannot_outrun_a_budget():
    trace = run(Agent(Counting(9), [add], rules=[r.budget(tokens=10**6)]), "q")
    assert trace.state["steps"] == 1 and "no usage" in trace.state["reason"]


@pytest.mark.parametrize(
    "reply",
    [
        Finish('["\\u5bc6\\u7801"]'),
        replace(act("add", a=1), raw="FINAL_ANSWER: 密码"),
        replace(act("add", a=1), text="密码", opaque=Opaque("p", '"密码"')),
        act("ends", answer=0),
        act("ends", answer=1),
    ],
)
def test_no_way_round_the_guard_or_the_output_type(reply):
    def ends(answer: int):
        return Result("", [Finish(['["密码"]', "not a list"][answer])])

    guard = r.guard_answer(lambda text: "no" * ("密码" in text))
    trace = run(agent_of(reply, "[]", tools=[add, ends], rules=[guard], output=list[str]), "q")
    assert trace.answer == [] and "密码" not in str([to_json(d) for d in trace])


def test_reasoning_that_the_guard_objects_to_is_not_kept():
    guard = r.guard_answer(lambda text: "no" if "hunter2" in text else None)
    replies = (
        Act([Call("add", {"a": 1})], reasoning="It is hunter2."),
        Finish("ok", reasoning="Hm."),
    )
    trace = run(agent_of(*replies, rules=[guard]), "q")
    assert [trace[2].reasoning, trace[-1].reasoning] == ["", "Hm."]
