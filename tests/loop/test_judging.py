"""Law 13: a rule judges what will run."""

import logging
from dataclasses import replace
from enum import Enum
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fagent import (
    Act,
    Approve,
    Call,
    Context,
    Deny,
    Hold,
    InvalidDecision,
    Invoke,
    Observe,
    ToolSpec,
    UsageError,
    held,
    ran,
    replay,
    run,
    to_json,
)
from fagent.patterns import as_tool
from fagent.rules import approval, chain, no_repeats
from fagent.testing import check_laws
from fagent.tools import invoke, list_tools
from tests.kit import act, agent_of, contents


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


def pay(amount: int, dry_run: bool = True, speed: Speed = Speed.SLOW) -> dict:
    return {"amount": amount, "dry_run": dry_run, "speed": speed.value}


def paying(rules, **arguments):
    return agent_of(act("pay", **arguments), "ok", tools=[pay], rules=rules)


def reasons_given(agent, *edits):
    """Approve each hold in turn, the first ones with these arguments."""
    trace, reasons, edits = run(agent, "q"), [], list(edits)
    while held(trace.state):
        ((call, reason),) = held(trace.state)
        assert quote(call.id) == call.id
        verdict = Approve(call.id, edits.pop(0) if edits else None)
        reasons.append(reason)
        trace = run(agent, verdict, after=trace)
        with pytest.raises(InvalidDecision):
            run(agent, verdict, after=trace)
    assert trace.answer == "ok" and replay(trace, agent).state == trace.state
    check_laws(trace)
    return reasons


@given(
    st.fixed_dictionaries(
        {"amount": st.sampled_from([7, "7", 7.0, " 7 ", -1, "0"])},
        optional={
            "dry_run": st.sampled_from([True, False, "false", "yes", 0, 1, None]),
            "speed": st.sampled_from(["slow", "fast"]),
        },
    )
)
def test_13_the_tool_gets_the_very_values_that_were_judged(arguments):
    judged = []

    def rule(state, effect):
        if isinstance(effect, Invoke):
            judged.append(effect.call)
        return effect

    trace = run(paying([rule], **arguments), "q")
    (call,) = judged
    got = Call("pay", contents(trace)[0]).args
    assert call.args == got and [call.args["dry_run"]] == [got["dry_run"] is True]
    assert type(call.args["dry_run"]) is bool
    assert ran(trace.state) == ((call, False),)
    assert trace.state.messages[1].calls[0].args == arguments


def over(limit, **options):
    return approval(pay, when=lambda call: call.args["amount"] > limit, **options)


CLERK, MANAGER = approval(pay, reason="clerk"), over(1000, reason="manager")


@pytest.mark.parametrize(
    "rules",
    [
        [CLERK, MANAGER],
        [chain(CLERK, MANAGER)],
        [lambda state, effect: MANAGER(state, CLERK(state, effect))],
    ],
)
def test_each_rule_holds_by_itself_and_an_edit_is_judged(rules):
    assert reasons_given(paying(rules, amount=10)) == ["clerk"]
    assert reasons_given(paying(rules, amount="5000")) == ["clerk", "manager"]
    assert reasons_given(paying(rules, amount=10), {"amount": 5000}) == ["clerk", "manager"]
    assert reasons_given(paying(rules, amount=5000), {"amount": 10}) == ["clerk"]


def test_an_edit_voids_the_approvals_of_the_old_arguments():
    agent = paying([MANAGER, CLERK], amount=2000)
    assert reasons_given(agent, None, {"amount": 9999}) == ["manager", "clerk", "manager"]
    assert reasons_given(agent, None, {"amount": 2000}) == ["manager", "clerk"]


@pytest.mark.parametrize("refuse", [Deny, lambda id, why: Observe(id, why, error=True)])
def test_a_sub_agents_rewrite_gets_past_no_refusal_of_its_parent(refuse):
    def cap(state, effect):
        too_much = isinstance(effect, Invoke) and effect.call.args.get("amount", 0) > 100
        return refuse(effect.call.id, "no") if too_much else effect

    helper = as_tool(paying([rewriting(amount=6000)], amount=60), "helper")
    trace = run(agent_of(act("helper", task="t"), "ok", tools=[helper], rules=[cap]), "q")
    assert trace.answer == "ok" and not ran(trace.state)


def test_no_repeats_judges_the_arguments_that_a_person_gave():
    twice = Act([Call("pay", {"amount": 1}, id) for id in "ab"])
    agent = agent_of(twice, "ok", tools=[pay], rules=[CLERK, no_repeats()])
    trace = run(agent, Approve("a"), after=run(agent, "q"))
    assert len(ran(run(agent, Approve("b", {"amount": 2}), after=trace).state)) == 2
    assert len(ran(run(agent, Approve("b"), after=trace).state)) == 1


def test_two_rules_with_one_reason_are_two_holds():
    def own(state, effect):
        return Hold(effect.call.id, "needs approval") if isinstance(effect, Invoke) else effect

    assert len(reasons_given(paying([over(1), own, over(2)], amount=10))) == 3


def test_a_rule_that_an_agent_shares_with_its_sub_agent_holds_once():
    helper = as_tool(paying([CLERK], amount=1), "helper")
    boss = agent_of(act("helper", task="t"), "ok", tools=[helper], rules=[CLERK])
    trace = run(boss, Approve("call_0_0/call_0_0"), after=run(boss, "q"))
    assert trace.answer == "ok"


def rewriting(**changes):
    def rule(state, effect):
        if not isinstance(effect, Invoke):
            return effect
        return Invoke(Call("pay", effect.call.args | changes, effect.call.id))

    return rule


@pytest.mark.parametrize("order", [list, lambda rules: rules[::-1]])
@pytest.mark.parametrize("written", [10, "ten"])
def test_a_rewritten_call_is_validated_and_gets_past_no_approval(order, written):
    agent = paying(order([rewriting(amount="5000"), MANAGER]), amount=written)
    if written == "ten" and agent.rules[0] is MANAGER:  # the check fails, and so then does the call
        assert "Invalid arguments" in contents(run(agent, "q"))[0]
    else:
        assert reasons_given(agent) == ["manager"]


def test_a_repaired_name_gets_past_no_approval():
    agent = agent_of(act("Pay", amount=1), "ok", tools=[pay], rules=[CLERK, rewriting()])
    assert reasons_given(agent) == ["clerk"]


@pytest.mark.parametrize("call", [Call("pay", {"amount": "x"}), Call("pay", "{"), Call("nope")])
def test_a_hold_on_a_call_that_cannot_run_becomes_its_failure(call):
    seen = []
    rule = approval(when=lambda call: not seen.append(call))
    trace = run(agent_of(Act([call]), "ok", tools=[pay], rules=[rule]), "q")
    assert seen == [replace(call, id="call_0_0")] and trace[3].error and not ran(trace.state)
    assert trace.state == run(agent_of(Act([call]), "ok", tools=[pay]), "q").state


def test_a_rule_may_deny_or_answer_a_call():
    for answer, text in ((Deny, "Denied, so it did not run: no"), (Observe, "no")):

        def rule(state, effect, answer=answer):
            return answer(effect.call.id, "no") if isinstance(effect, Invoke) else effect

        trace = run(agent := paying([rule], amount=1), "q")
        assert contents(trace) == [text] and not ran(trace.state)
        assert replay(trace, agent) == trace
        check_laws(trace)


def test_a_verdict_says_who_gave_it():
    assert (
        to_json(Approve("a", by="clerk"))["by"] == to_json(Deny("a", by="clerk"))["by"] == "clerk"
    )


def test_a_predicate_may_take_the_context():
    def is_large(call, context: Context):
        return context.deps[call.args["amount"]] > 100

    rules = [approval(pay, when=is_large), approval(pay, when=lambda call, never=False: never)]
    statuses = [run(paying(rules, amount=n).replace(deps=[5, 500]), "q").status for n in (0, 1)]
    assert statuses == ["done", "waiting"]


class Files:
    name = "files"


list_tools.register(Files, lambda source: [ToolSpec("delete")])
invoke.register(Files, lambda source, context: "deleted")


@pytest.mark.parametrize("nested", [False, True])
def test_a_name_that_no_source_has_is_an_error(nested):
    def agent_for(name):
        agent = agent_of(act("delete"), "ok", tools=[Files()], name="helper")
        if nested:
            agent = agent_of(act("helper", task="t"), "ok", tools=[as_tool(agent)])
        return agent.replace(rules=[approval(name)])

    assert run(agent_for("delete"), "q").status == "waiting"
    with pytest.raises(UsageError, match=r"names the tools \['remove'\].*'delete'"):
        run(agent_for("remove"), "q")


def test_a_secret_in_an_exception_reaches_no_model_trace_or_log(monkeypatch, caplog):
    monkeypatch.setenv("SHOP_API_KEY", secret := "q8Zr1LmX0pW4vTn7")

    def fetch() -> str:
        raise RuntimeError(f"401 for key {secret}")

    def check(call):
        raise RuntimeError(secret)

    with caplog.at_level(logging.INFO):
        trace = run(agent_of(act("fetch"), "ok", tools=[fetch]), "q")
    checked = run(paying([approval(pay, when=check)], amount=1), "q")
    assert "401 for key" in contents(trace)[0] and "401 for key" in caplog.text
    assert secret not in str([*map(to_json, [*trace, *checked])]) + caplog.text
