"""One thing changes: `replay`, a recording and a saved trace each catch it and name it."""

from dataclasses import replace

import pytest

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Divergence,
    Finish,
    Observe,
    SetData,
    Think,
    Trace,
    load,
    replay,
    run,
    save,
    tool,
)
from fagent.rules import approval, budget, choose, guard_answer, window
from fagent.testing import calls, first_step, recording, results
from tests.kit import Counting, Note, act, add, agent_of, contents, echo

AGENT = Agent(Counting(3), [add, echo], "Be brief.", settings={"temperature": 1})
TRACE = run(AGENT, "How much?")


def wider(a: float, b: int = 0) -> int:
    """Add two numbers."""


def off_by_one(a: int, b: int = 0) -> int:
    """Add two numbers."""
    return a + b + (a == 1)


def shouting(state, effect):
    if not isinstance(effect, Think):
        return effect
    return replace(
        effect, messages=[replace(m, content=m.content.upper()) for m in effect.messages]
    )


CHANGES = {
    "system": ({"system": "Be thorough."}, "system changed"),
    "schema": ({"tools": [tool(wider, name="add"), echo]}, "tools[add].parameters changed"),
    "description": ({"tools": [tool(add, description="Sum."), echo]}, "tools[add].description"),
    "tool gone": ({"tools": [add]}, "tools[echo] removed"),
    "tool order": ({"tools": [echo, add]}, "the order of tools"),
    "model": ({"model": lambda think: 1 / 0}, "model changed"),
    "setting": ({"settings": {"temperature": 0}}, "settings.temperature changed"),
    "1 and True": ({"settings": {"temperature": True}}, "settings.temperature changed"),
    "output": ({"output": int}, "output changed"),
    "window": ({"rules": [window(3)]}, "reply(add) removed"),
    "rewritten": ({"rules": [shouting]}, "question.content changed"),
    "chosen": ({"rules": [choose(system=lambda state: "x")]}, "system changed"),
}


def replayed(agent, tmp_path, live=None):
    replay(TRACE, agent, live)


def recorded(agent, tmp_path, live=None, prompt="How much?"):
    with recording(tmp_path / "r.jsonl", "record"):
        run(AGENT, "How much?")
    with recording(tmp_path / "r.jsonl", live=live):
        run(agent, prompt)


def saved(agent, tmp_path, live=None, prompt="How much?"):
    save(TRACE, tmp_path / "t.jsonl")
    with recording(tmp_path / "t.jsonl", live=live):
        run(agent, prompt)


ways = pytest.mark.parametrize("way", [replayed, recorded, saved])


@ways
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_caught_and_named(way, change, tmp_path):
    changes, named = CHANGES[change]
    way(AGENT, tmp_path)
    with pytest.raises(Divergence) as caught:
        way(AGENT.replace(**changes), tmp_path)
    assert named in str(caught.value) and "To accept" in str(caught.value)
    assert caught.value.index == (6 if change == "window" else 2)


@pytest.mark.parametrize("way", [recorded, saved])
def test_a_changed_question(way, tmp_path):
    with pytest.raises(
        Divergence, match=r"question.content changed:\n  - How much\?\n  \+ How many"
    ):
        way(AGENT, tmp_path, prompt="How many?")


@ways
@pytest.mark.parametrize("change", [{"max_steps": 2}, {"rules": [budget(calls=2)]}])
def test_an_exchange_left_unused(way, change, tmp_path):
    with pytest.raises(Divergence, match=r"unused|max_steps|budget") as caught:
        way(AGENT.replace(**change), tmp_path)
    assert caught.value.index == 6


@ways
@pytest.mark.parametrize("live", ["tools", ["add"], [add]])
def test_live_tools_name_the_first_changed_result(way, live, tmp_path):
    changed = AGENT.replace(tools=[tool(off_by_one, name="add"), echo])
    way(changed, tmp_path, live=["echo"])
    with pytest.raises(
        Divergence, match=r'add {"a": 1, "b": 1} has changed(?s:.*)- 2\n  \+ 3'
    ) as caught:
        way(changed, tmp_path, live=live)
    assert caught.value.index == 5


def test_a_report_stays_short():
    words = [f"word{n}" for n in range(10_000)]
    trace = run(AGENT.replace(system=" ".join(words)), "q")
    words[5000] = "other"
    with pytest.raises(Divergence, match=r"word4999 other word5001") as caught:
        replay(trace, AGENT.replace(system=" ".join(words)))
    assert len(str(caught.value)) < 500 and "other" in caught.value._repr_html_()


@pytest.mark.parametrize(
    "rule", [approval("add"), budget(calls=1), guard_answer(lambda text: "no")]
)
def test_a_rule_added_or_taken_away(rule):
    ruled = AGENT.replace(rules=[rule], max_retries=0)
    for trace, agent in ((TRACE, ruled), (run(ruled, "q"), AGENT)):
        with pytest.raises(Divergence):
            replay(trace, agent)


def test_a_run_that_would_now_go_on():
    with pytest.raises(Divergence, match="ends differently"):
        replay(run(AGENT.replace(max_steps=1), "q"), AGENT)


def test_what_people_decided_is_taken_from_the_trace():
    agent = agent_of(
        act("refund", order=1), act("refund", order=2), "ok", rules=[approval("refund")]
    )
    trace = run(agent, "q", after=Trace([SetData("user", 1)]))
    trace = run(agent, Approve("call_0_0", {"order": 5}), after=trace)
    trace = run(agent, after=trace.then(Observe("call_1_0", "by hand")).then(Note("n")))
    assert replay(trace, agent) == trace == replay(trace, agent, "tools", start=3)
    assert replay(trace[:5], agent) == trace[:5]


def test_the_order_of_results_does_not_count():
    agent = agent_of(Act([Call("add", {"a": 1}), Call("add", {"a": 2})]), "ok")
    a, b, c, first, second, last = run(agent, "q")
    assert replay(Trace([a, b, c, second, first, last]), agent, "tools").answer == "ok"


def test_a_log_from_elsewhere_replays():
    log = Trace([Ask("q"), Act([Call("add", '{"a":1}', "x")]), Observe("x", "1"), Finish("one")])
    assert replay(log, agent_of(), "tools").answer == "one"


def test_a_live_model_gets_recorded_results_and_later_questions(tmp_path):
    def real(a: int, b: int = 0):
        pytest.fail("a real tool ran")

    save(run(AGENT, "And then?", after=TRACE), tmp_path / "t.jsonl")
    bad = load(tmp_path / "t.jsonl")
    script = [
        None,
        Act([Call("add", '{"b":1,"a":2}'), Call("nope")]),
        "new",
        act("add", a=7),
        "newer",
    ]
    new = agent_of(*script, tools=[tool(real, name="add", read_only=True)], system="Changed.")
    with pytest.raises(Divergence, match="not in the recording") as caught:
        replay(bad, new, live="model", start=4)
    so_far, call = caught.value.trace, caught.value.call
    assert so_far[:4] == bad[:4] and call.args == {"a": 7}
    done = replay(bad, new, live="model", after=so_far.then(Observe(call.id, "supplied")))
    assert done.answer == "newer" and contents(done, "user") == ["How much?", "And then?"]
    assert [r.content for r in results(done, "add")] == ["1", "3", "supplied"]


def test_a_live_model_meets_the_same_verdicts():
    agent = agent_of(act("refund", order=1), "ok", rules=[approval("refund")])
    trace = run(agent, Approve("call_0_0"), after=run(agent, "q"))
    new = agent.replace(model=agent_of(Act([Call("refund", {"order": 1}, "z")]), "new").model)
    assert replay(trace, new, live="model").answer == "new"


def test_helpers_for_asserts():
    assert calls(TRACE) == [("add", {"a": n, "b": 1}) for n in range(3)] and not calls(
        TRACE, "echo"
    )
    assert first_step(TRACE, lambda state: state["turn"] == 2) == 5
    assert first_step(TRACE, lambda state: state["turn"] == 9) is None
