"""What each pattern does."""

import ast
import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from fagent import (
    Act,
    Agent,
    Approve,
    Call,
    Child,
    Context,
    Finish,
    Invoke,
    ModelError,
    Observe,
    Run,
    SetData,
    Trace,
    Usage,
    drive,
    held,
    patterns,
    replay,
    run,
    tool,
)
from fagent.core.decisions import innermost
from fagent.patterns import as_tool, best_of, fallback, handoff, plan_and_execute, revise
from fagent.rules import approval, budget, guard_input
from tests.kit import act, add, agent_of, contents


def test_patterns_stand_on_the_public_api_alone():
    files = Path(patterns.__file__).parent.glob("[a-z]*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    own = {module for module in modules if module.startswith("fagent")}
    assert own == {"fagent", "fagent.models", "fagent.tools"}


def family(ran, **options):
    def refund(order: int, context: Context) -> str:
        ran.append((order, context.deps))
        return "sent"

    steps = [
        replace(act(name, order=n), usage=Usage(5, 1)) for n, name in enumerate(["look", "refund"])
    ]
    tools = [refund, tool(refund, name="look")]
    clerk = agent_of(*steps, "handled", tools=tools, name="clerk")
    return agent_of(
        Act([Call("clerk", {"task": "t"}, "c")]), "ok", tools=[as_tool(clerk)], deps="db", **options
    )


def test_a_sub_agent_is_nested_and_counted(go):
    trace = go(family(ran := []), "q")
    assert (contents(trace), trace.child("c").answer) == (["handled"], "handled")
    assert trace.usage.tokens == 12 and ran == [(0, "db"), (1, "db")]


def test_a_call_held_inside_resumes_there(go):
    agent = family(ran := [], rules=[approval("refund")])
    waiting = go(agent, "q")
    ((call, _),) = held(waiting.state)
    assert call.id == "c/call_1_0" and len(ran) == 1
    assert go(agent, Approve(call.id), after=waiting).answer == "ok" and len(ran) == 2


def test_a_fork_inside_resumes_there():
    agent = family(ran := [])
    trace = run(agent, "q")
    at = next(
        k
        for k, d in enumerate(trace)
        if isinstance(d, Child) and isinstance(innermost(d)[1], Observe)
    )
    assert run(agent, after=trace[: at + 1]) == trace and [order for order, _ in ran] == [0, 1, 1]


@pytest.mark.parametrize("calls", range(1, 8))
def test_sub_agents_that_race_for_a_budget_replay(go, calls):
    agent = family([], rules=[budget(calls=calls)])
    agent = agent.replace(model=agent_of(Act([Call("clerk", {"task": "t"})] * 2), "ok").model)
    trace = go(agent, "q")
    assert trace.status == "halted" and replay(trace, agent).state == trace.state


def test_depth_is_bounded():
    def model(think):
        return Finish(think.messages[-1].content) if think.turn else act("me", task="again")

    agent = Agent(model, [as_tool(lambda: agent, "me", max_depth=3)])
    assert "only 3 deep" in run(agent, "q").answer


def test_a_handoff_keeps_the_history_and_outlasts_the_turn():
    billing = Agent(
        lambda think: Finish(f"{think.system}: {len(think.messages)}"),
        [add],
        "billing",
        name="billing",
    )
    desk = agent_of(act("transfer_to_billing"), tools=[handoff(billing)])
    trace = run(desk, "q")
    assert (trace.answer, run(desk, "more", after=trace).answer) == ("billing: 3", "billing: 5")


def test_a_plan_is_kept_in_state_and_made_again_on_failure():
    def work(think):
        asked = [m.content for m in think.messages if m.role == "user"][-1]
        return act("add", a=1) if asked.endswith("stuck") else Finish("did it")

    planner = agent_of('["a", "stuck", "b"]', '["c"]')
    trace = drive(plan_and_execute(planner, Agent(work, [add], max_steps=2), "task"))
    assert trace.answer == "did it" and trace.state["data"] == {"plan": [], "done": ["a", "c"]}


@pytest.mark.parametrize(("rounds", "outcome"), [(1, ("v2", False)), (3, ("v2", True))])
def test_revising(rounds, outcome):
    critic = Agent(
        lambda think: Finish("APPROVED." if "v2" in think.messages[0].content else "Not APPROVED")
    )
    trace = drive(revise(agent_of("v1", "v2"), critic, "task", rounds=rounds))
    assert (trace.answer, trace.state["data"]["approved"]) == outcome


def test_best_of_shares_the_past():
    numbers = itertools.count()
    agent = Agent(lambda think: Finish(str(next(numbers))))
    past = run(agent, "before")
    best = drive(best_of(agent, "q", 4, lambda trace: int(trace.answer), after=past))
    assert best.answer == "4" and best[: len(past)] == past


def test_fallback(go):
    down = agent_of().model
    assert go(Agent(fallback(down, agent_of("second").model)), "q").answer == "second"
    with pytest.raises(ModelError, match="Every model failed"):
        go(Agent(fallback(down, down)), "q")


def test_a_runs_error_is_raised_inside_the_pattern():
    def retrying():
        try:
            yield Run(agent_of(), "q")
        except ModelError as error:
            return (yield Run(agent_of("ok"), after=error.trace))

    assert drive(retrying()).answer == "ok"


def test_a_second_handoff_sheds_no_rules_and_the_first_agent_sets_the_limit():
    last = agent_of(None, None, act("refund", order=1), name="c", max_steps=1)
    middle = agent_of(
        None, act("transfer_to_c"), tools=[handoff(last)], name="b", rules=[approval("refund")]
    )
    first = agent_of(act("transfer_to_b"), tools=[handoff(middle)], max_steps=2)
    assert (halted := run(first, "q")).status == "halted"
    assert run(first.replace(max_steps=9), after=halted).status == "waiting"


def test_a_parents_rule_sees_its_data_in_a_sub_agents_call():
    def frozen(state, effect):
        stop = (
            isinstance(effect, Invoke)
            and effect.call.name == "refund"
            and state["data"].get("frozen")
        )
        return Observe(effect.call.id, "frozen") if stop else effect

    trace = run(family(ran := [], rules=[frozen]), "q", after=Trace([SetData("frozen", True)]))
    assert contents(trace.child("c")) == ["sent", "frozen"] and len(ran) == 1


def test_a_teammates_guard_sees_the_question():
    mate = agent_of(name="mate", rules=[guard_input(lambda text: "no")])
    assert (
        "refused"
        in run(agent_of(act("transfer_to_mate"), tools=[handoff(mate)]), "q").state["reason"]
    )
