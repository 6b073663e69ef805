"""The ten laws, each under a badly behaved model. Law 9's cost in time is a benchmark."""

import itertools
import json
import os
import pickle
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Compact,
    Configure,
    Context,
    Deny,
    Finish,
    Halt,
    Hold,
    InvalidDecision,
    Journal,
    Nudge,
    Observe,
    Offer,
    Reject,
    Result,
    Resume,
    SetData,
    Think,
    Trace,
    Usage,
    effects,
    fold,
    held,
    load,
    run,
    save,
    scan,
    sent,
    start,
    step,
    to_json,
)
from fagent.core.requests import require_pairs
from fagent.rules import choose, window
from fagent.testing import check_laws
from fagent.testing.strategies import unruly_models
from tests.kit import DRIVERS, Counting, Note, act, add, agent_of, by_hand, contents

BASE = agent_of(max_steps=4)
agents = unruly_models(BASE).map(lambda model: BASE.replace(model=model))
ids = st.sampled_from(["a", "b", "", "call_0_0", "call_0_1", "call_1_0"])
anything = st.one_of(
    st.builds(Ask, st.just("q")),
    st.builds(Act, st.lists(st.builds(Call, st.just("f"), st.just("{}"), ids), max_size=3)),
    st.builds(Observe, ids, st.text(max_size=3)),
    st.builds(Observe, ids, st.just("r"), decisions=st.just([SetData("k", 1.0), Note("n")])),
    st.builds(Hold, ids, st.just("why")),
    st.builds(Approve, ids),
    st.builds(Deny, ids),
    st.builds(Halt, withdraw=st.integers(-1, 3)),
    st.builds(Compact, st.just("s"), st.integers(0, 4)),
    st.builds(Configure, max_steps=st.integers(1, 3)),
    st.sampled_from([Finish("a"), Reject("no", "t"), Resume(), Nudge(), Offer(), Note("x")]),
)


def accepted(decisions):
    trace = Trace()
    for decision in decisions:
        with suppress(InvalidDecision):
            trace = trace.then(decision)
    return trace


def twice(agent, go=run, **options):
    first = go(agent, "one", **options)
    return go(agent, "two", **(options or {"after": first}))


@settings(max_examples=30)
@given(agents)
def test_1_every_driver_gives_the_same_state(agent):
    states = [twice(agent, go).state for go in (*DRIVERS.values(), by_hand)]
    with Journal(":memory:") as journal:
        states.append(twice(agent, journal=journal, id="x").state)
    assert all(state == states[0] for state in states)


def test_1_no_hash_seed_shows():
    code = """if True:
        from fagent import *; from tests.kit import *
        def data() -> Result:
            return Result({"s": {"x", "y", "z"}}, decisions=[SetData("k", dict.fromkeys("abcdef"))])
        agent = agent_of(act("data"), "ok", tools=[data], settings=dict.fromkeys("uvwxyz", 1))
        print([{**to_json(d), "seconds": 0} for d in run(agent, "q")])"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(outputs) == 1


@given(agents)
def test_2_any_state_refolds_to_the_last(agent):
    trace = twice(agent)
    assert list(scan(start(), trace.decisions)) == list(trace.states)
    for k in range(len(trace) + 1):
        assert fold(trace.states[k], trace.decisions[k:]) == trace.state == trace[k:].state


def test_3_nothing_that_was_handed_out_changes_a_state():
    mine = {"list": [1]}

    def meddle(items: list[int], context: Context) -> Result:
        items.append(9)
        context.call.args["items"].append(9)
        with pytest.raises(TypeError):
            context.state["data"]["x"] = 1
        return Result("ok", decisions=[SetData("kept", mine), Note("n")])

    trace = run(agent_of(act("meddle", items=[1]), "done", tools=[meddle]), "q")
    mine["list"].append(2)
    trace.state["data"]["notes"].append("changed?")
    assert contents(trace) == ["ok"]
    assert trace.state["data"] == {"kept": {"list": [1]}, "notes": ["n"]}
    assert trace.state["messages"][1].calls[0].args == {"items": [1]}
    with pytest.raises(AttributeError):
        trace.state = start()


@given(agents, st.integers(1, 5))
def test_4_a_trace_shows_what_the_model_saw(agent, size):
    seen = []
    rules = [window(size), choose(system=lambda state: f"turn {state['turn']}")]
    spy = agent.replace(model=lambda think: seen.append(think) or agent.model(think), rules=rules)
    trace = pickle.loads(pickle.dumps(twice(spy)))
    replies = [
        (s, d)
        for s, d in zip(trace.states, trace, strict=False)
        if isinstance(d, Act | Finish | Reject)
    ]
    assert [as_sent(sent(*reply)) for reply in replies] == [as_sent(think) for think in seen]


def as_sent(think):
    return think.system, list(think.messages), think.tools, think.model, think.turn


@given(st.lists(ids, min_size=1, max_size=4))
def test_5_results_commute(given_ids):
    state = fold(start(), [Ask("q"), Act([Call("f", "{}", id) for id in given_ids])])
    results = [
        Observe(e.call.id, str(n), decisions=[SetData("last", n)])
        for n, e in enumerate(effects(state))
    ]
    ends = [fold(state, order) for order in itertools.permutations(results)]
    assert all(end == ends[0] for end in ends)
    assert [m.content for m in ends[0]["messages"][2:]] == [str(n) for n in range(len(given_ids))]
    assert ends[0]["data"]["last"] == len(given_ids) - 1


def test_5_usage_is_whole_numbers():
    with pytest.raises(TypeError, match="whole numbers"):
        Usage(1, cost=0.1)


@settings(max_examples=300)
@given(st.lists(anything, min_size=10, max_size=60))
def test_6_every_request_pairs_calls_with_results(decisions):
    for state in accepted(decisions).states:
        for think in (effect for effect in effects(state) if isinstance(effect, Think)):
            require_pairs(think.messages)
            made = [call.id for message in think.messages for call in message.calls]
            assert all(made) and len(set(made)) == len(made)


def test_6_an_ask_closes_open_calls_but_not_held_ones():
    state = fold(start(), [Ask("q"), Act([Call("refund", id="a")])])
    assert step(state, Ask("stop"))["messages"][2].error
    waiting = step(state, Hold("a", "why"))
    assert effects(waiting) == () and held(waiting) == ((Call("refund", id="a"), "why"),)
    with pytest.raises(InvalidDecision, match=r"refund \(a\)"):
        step(waiting, Ask("stop"))


@given(st.lists(anything, min_size=10, max_size=60), st.integers(0, 20), st.integers(0, 40))
def test_7_any_slice_loads_as_saved(tmp_path_factory, decisions, a, b):
    trace, path = accepted(decisions), tmp_path_factory.getbasetemp() / "law7.jsonl"
    for part in (trace[a:b], Trace(trace[a:].decisions, trace[:a].state)):
        save(part, path)
        assert load(path) == part and load(path).state == part.state
    check_laws(trace)


@given(st.lists(anything, max_size=20), anything)
def test_8_a_refusal_names_the_decision_and_the_state(decisions, decision):
    state = accepted(decisions).state
    try:
        after = step(state, decision)
    except InvalidDecision as error:
        assert type(decision).__name__ in str(error) and state["status"] in str(error)
    else:
        assert after != state or isinstance(decision, Configure | Offer | Compact)


@pytest.mark.parametrize(
    "decision", [Finish("a"), Observe("a", ""), Resume(), Halt(), "text", None]
)
def test_8_nonsense_is_never_ignored(decision):
    with pytest.raises(InvalidDecision, match="idle"):
        step(start(), decision)


@pytest.mark.parametrize("rules", [(), [window(5)]])
def test_9_stored_size_is_linear(rules):
    def size(turns):
        trace = run(Agent(Counting(turns), [add], max_steps=None, rules=rules), "q")
        return sum(len(json.dumps({**to_json(d), "seconds": 0})) for d in trace)

    assert size(400) < 2.1 * size(200)


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("where", ["model", "rule"])
def test_10_an_error_carries_the_trace(go, kind, where):
    def model(think):
        if think.turn and where == "model":
            raise kind
        return act("add", a=1)

    def rule(state, effect):
        if state["status"] == "thinking" and state["turn"] and where == "rule":
            raise kind
        return effect

    with pytest.raises(kind) as caught:
        go(Agent(model, [add], rules=[rule]), "q")
    assert contents(caught.value.trace) == ["1"]
