"""Law 12: a call in doubt is not repeated unasked."""

import asyncio
import pickle
import subprocess
import threading
import urllib.error
from contextlib import suppress
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fagent import (
    Act,
    Agent,
    Approve,
    Call,
    Context,
    Deny,
    Finish,
    Halt,
    Hold,
    Interrupt,
    InvalidDecision,
    Invoke,
    Journal,
    Observe,
    OutcomeUnknown,
    SetData,
    Then,
    Think,
    ToolError,
    Trace,
    advance,
    arun,
    begin,
    held,
    load,
    perform,
    replay,
    run,
    save,
    tool,
)
from fagent.patterns import as_tool
from fagent.rules import approval, on_interrupted
from fagent.testing import check_laws
from tests.kit import act, agent_of, by_hand, contents


class Bank:
    """`charge` fails in each of the given ways, and then works."""

    def __init__(self, *failures):
        self.failures = list(failures)
        self.keys = []

    def charge(self, amount: int, context: Context, currency: str = "EUR") -> str:
        self.keys.append(context.key)
        if self.failures:
            raise self.failures.pop(0)
        return "charged"


def persistent(think):
    """A model that tries until the charge works, and writes it differently each time."""
    last = think.messages[-1]
    if (last.role == "tool" and not last.error) or think.turn % 4 == 3:
        return Finish("over")
    spellings = [{"amount": 50}, {"amount": "50"}, {"currency": "EUR", "amount": 50.0}]
    return Act([Call("charge", spellings[think.turn % 3])])


def cut_short(agent, prompt=None, **options):
    try:
        return run(agent, prompt, **options)
    except KeyboardInterrupt as error:
        return error.trace


def through_a_file(trace, path):
    save(trace, path)
    return load(path)


CARRIERS = {
    "trace": lambda trace, path: trace,
    "state": lambda trace, path: Trace(state=trace.state),
    "pickle": lambda trace, path: pickle.loads(pickle.dumps(trace)),
    "file": through_a_file,
    "file of a state": lambda trace, path: through_a_file(Trace(state=trace.state), path),
}
MOVES = ["resume", "question", "approve", "deny", "stale"]


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(MOVES), st.sampled_from(list(CARRIERS))), max_size=8),
    st.lists(st.sampled_from([KeyboardInterrupt, OutcomeUnknown, TimeoutError]), min_size=9),
    st.booleans(),
)
def test_12_each_try_after_the_first_takes_one_approval(tmp_path_factory, moves, failures, nested):
    path = tmp_path_factory.getbasetemp() / "law12.jsonl"
    bank = Bank(*failures)
    agent = Agent(persistent, [bank.charge], name="clerk")
    if nested:

        def boss(think):
            return Finish("over") if think.messages[-1].role == "tool" else act("clerk", task="t")

        agent = Agent(boss, [as_tool(agent)])
    trace, approvals = cut_short(agent, "Pay."), []
    for move, carrier in moves:
        trace = CARRIERS[carrier](trace, path)
        ids = [call.id for call, _ in held(trace.state)]
        if move == "stale" and approvals:
            with pytest.raises(InvalidDecision):
                run(agent, approvals[-1], after=trace)
        elif move == "approve" and ids:
            approvals.append(Approve(ids[0]))
            trace = cut_short(agent, approvals[-1], after=trace)
        elif move == "deny" and ids:
            trace = cut_short(agent, Deny(ids[0]), after=trace)
        else:
            trace = cut_short(
                agent, "Well?" if move == "question" and not ids else None, after=trace
            )
        assert len(bank.keys) == 1 + len(approvals) and len(set(bank.keys)) == 1
    check_laws(trace)


def test_a_run_that_is_not_cut_short_gains_no_decision_and_each_run_has_its_own_keys():
    bank = Bank(ValueError("declined"), ConnectionRefusedError())
    agent = Agent(persistent, [bank.charge])
    kinds = [type(decision).__name__ for decision in run(agent, "Pay.")]
    assert kinds == ["Configure", "Ask", *["Act", "Observe"] * 3, "Finish"]
    run(agent, "Pay.")
    assert len(set(bank.keys)) == 4


def test_a_timeout_is_an_error_and_only_the_retry_is_held(go):
    release, cancelled = threading.Event(), []

    @tool(timeout=0.05)
    def charge(amount: int, context: Context, currency: str = "EUR") -> str:
        cancelled.append(lambda: context.cancelled)
        return release.wait(20) and "charged"

    agent = Agent(persistent, [charge])
    try:
        trace = go(agent, "Pay.")
        assert "timed out" in contents(trace)[0] and [check() for check in cancelled] == [True]
        assert [call.id for call, _ in held(trace.state)] == ["call_1_0"]
        assert by_hand(agent, "Pay.").state == trace.state == replay(trace, agent).state
    finally:
        release.set()
    assert go(agent, Approve("call_1_0"), after=trace).answer == "over"


def test_another_call_of_the_same_tool_is_not_held():
    bank = Bank(OutcomeUnknown("lost"))
    calls = act("charge", amount=50), act("charge", amount=51)
    assert run(agent_of(*calls, "ok", tools=[bank.charge]), "q").answer == "ok"


def test_the_cause_of_an_error_counts_unless_the_tool_says_what_happened():
    def failing(kind):
        error = kind("no answer")
        error.__cause__ = ConnectionResetError()
        return run(Agent(persistent, [Bank(error).charge]), "Pay.").status

    assert (failing(RuntimeError), failing(ToolError)) == ("waiting", "done")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OutcomeUnknown])
def test_an_idempotent_call_runs_again_unasked_with_the_same_key(failure):
    bank = Bank(failure())
    agent = Agent(persistent, [tool(bank.charge, idempotent=True)])
    trace = run(agent, after=cut_short(agent, "Pay."))
    assert trace.answer == "over" and bank.keys == [bank.keys[0]] * 2 and not trace.state.doubts


def test_a_read_is_never_in_doubt():
    agent = Agent(persistent, [tool(Bank(KeyboardInterrupt()).charge, read_only=True)])
    assert isinstance(cut_short(agent, "Pay.")[-1], Act)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OutcomeUnknown])
@pytest.mark.parametrize(
    ("verdict", "tries", "ends"), [(True, 2, True), ("ok", 1, True), (False, 1, False)]
)
def test_on_interrupted_settles_a_call_and_its_retry(failure, verdict, tries, ends):
    bank = Bank(failure())
    agent = Agent(persistent, [bank.charge], rules=[on_interrupted(lambda call: verdict)])
    trace = run(agent, after=cut_short(agent, "Pay."))
    assert trace.answer == "over" and bank.keys == [bank.keys[0]] * tries
    assert (not trace.state.doubts) == ends
    assert replay(trace, agent).state == trace.state


def test_a_supplied_result_ends_the_doubt():
    bank = Bank(KeyboardInterrupt())
    agent = Agent(persistent, [bank.charge])
    waiting = run(agent, after=cut_short(agent, "Pay."))
    trace = run(agent, Observe(held(waiting.state)[0].call.id, "charged"), after=waiting)
    assert run(agent, "Again.", after=trace).status == "done" and len(set(bank.keys)) == 2


def test_an_approved_call_that_was_cut_short_needs_one_more_verdict():
    bank = Bank(KeyboardInterrupt())
    agent = Agent(persistent, [bank.charge], rules=[approval("charge")])
    trace = run(agent, after=cut_short(agent, Approve("call_0_0"), after=run(agent, "Pay.")))
    assert [call.id for call, _ in held(trace.state)] == ["call_0_0~2"]
    assert run(agent, Approve("call_0_0~2"), after=trace).answer == "over" and len(bank.keys) == 2


@pytest.mark.parametrize(
    "error",
    [
        ExceptionGroup("in a task group", [ValueError(), TimeoutError()]),
        subprocess.TimeoutExpired("deploy", 5),
        urllib.error.URLError(TimeoutError()),
    ],
)
def test_a_timeout_counts_however_it_is_wrapped(error):
    assert run(Agent(persistent, [Bank(error).charge]), "Pay.").status == "waiting"


@pytest.mark.parametrize("retry", [50, 60, 70])
def test_a_retry_is_known_by_what_a_rule_makes_of_it(retry):
    def at_most_50(state, effect):
        if isinstance(effect, Invoke) and effect.call.args["amount"] > 50:
            return Invoke(Call("charge", {"amount": 50}, effect.call.id))
        return effect

    bank = Bank(TimeoutError())
    calls = act("charge", amount=60), act("charge", amount=retry)
    assert held(run(agent_of(*calls, tools=[bank.charge], rules=[at_most_50]), "q").state)
    assert len(bank.keys) == 1


def test_twin_calls_keep_their_own_keys_and_their_own_doubts():
    bank = Bank()
    twins = Act([Call("charge", {"amount": 5}, id) for id in "ab"])
    agent = agent_of(twins, act("charge", amount=5), tools=[bank.charge])
    trace = advance(agent, begin(agent, "q"))
    trace = run(agent, after=trace.then(Interrupt("a", key="A")).then(Interrupt("b", key="B")))
    trace = run(agent, Approve("a"), after=trace)
    assert held(run(agent, Deny("b"), after=trace).state)
    run(agent.replace(max_steps=1), Approve("b"), after=trace)
    assert bank.keys == ["A", "B"]


def test_one_sub_agent_can_settle_the_doubt_of_another():
    bank = Bank(TimeoutError())
    clerk = agent_of(act("charge", amount=5), "done", tools=[tool(bank.charge, idempotent=True)])
    trace = run(agent_of(*[act("agent", task="t")] * 3, "ok", tools=[as_tool(clerk)]), "q")
    assert bank.keys[0] == bank.keys[1] != bank.keys[2] and not trace.state.doubts


@pytest.mark.parametrize(
    ("instead", "status"),
    [
        (lambda result: Halt("odd"), "halted"),
        (lambda result: SetData("result", result.content), "waiting"),
        (lambda result: Hold(result.call_id, "look at this"), "waiting"),
        (lambda result: Deny(result.call_id, "it is private"), "done"),
    ],
)
def test_a_rule_that_replaces_a_result_does_not_make_the_tool_run_again(instead, status):
    def rule(state, effect):
        return Then(effect, instead) if isinstance(effect, Invoke) else effect

    bank = Bank()
    agent = agent_of(act("charge", amount=5), "ok", tools=[bank.charge], rules=[rule])
    trace = run(agent, "q")
    assert trace.status == status and "charged" not in contents(trace)
    assert replay(trace, agent).state == trace.state
    run(agent, after=run(agent, after=trace))
    assert len(bank.keys) == 1
    check_laws(trace)


def test_advance_leaves_its_doubt_in_the_error():
    agent = Agent(persistent, [Bank(KeyboardInterrupt()).charge])
    with pytest.raises(KeyboardInterrupt) as caught:
        advance(agent, advance(agent, begin(agent, "Pay.")))
    assert advance(agent, caught.value.trace).status == "waiting"


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("calls", [1, 2])
async def test_a_cancelled_task_leaves_its_running_writes_in_doubt(stored, calls, monkeypatch):
    monkeypatch.setattr("fagent.loop.loop.GRACE", 0.05)
    began = asyncio.Semaphore(0)

    async def stuck() -> str:
        began.release()
        await asyncio.Event().wait()

    agent = agent_of(Act([Call("stuck")] * calls), tools=[stuck], parallel=True)
    with Journal(":memory:") as journal:
        where = {"journal": journal, "id": "a"} if stored else {}
        task = asyncio.create_task(arun(agent, "q", **where))
        for _ in range(calls):
            await began.acquire()
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as caught:
            await task
        trace = caught.value.trace
        assert [type(decision) for decision in trace[3:]] == [Interrupt] * calls
        assert len(held((await arun(agent, **where or {"after": trace})).state)) == calls


@dataclass(frozen=True)
class Notify:
    to: str


@dataclass(frozen=True)
class Peek(Notify):
    read_only = True


@dataclass
class Outbox:
    failures: list
    sent: list = field(default_factory=list)


@perform.register
def _notify(effect: Notify, state, agent):
    agent.deps.sent.append(effect)
    if agent.deps.failures:
        raise agent.deps.failures.pop()
    return SetData("sent", True)


def notifying(failure, kind=Notify, rules=()):
    def rule(state, effect):
        return kind("ops") if isinstance(effect, Think) and not state.data else effect

    agent = agent_of("ok", rules=[rule, *rules], deps=Outbox([failure]))
    with pytest.raises(type(failure)) as caught:
        run(agent, "q")
    return agent, run(agent, after=Trace(state=caught.value.trace.state))


def test_a_users_own_effect_is_held_as_a_call_named_for_its_class():
    agent, waiting = notifying(KeyboardInterrupt())
    ((call, _),) = held(waiting.state)
    assert (call.name, call.args, len(agent.deps.sent)) == ("Notify", {"to": "ops"}, 1)
    denied = run(agent, Deny(call.id), after=waiting)
    assert denied.status == "halted" and len(agent.deps.sent) == 1
    again = run(agent, "Well?", after=denied)
    with suppress(InvalidDecision):
        run(agent, Approve(call.id), after=again)
    assert again.status == "waiting" and len(agent.deps.sent) == 1
    assert run(agent, Approve(held(again.state)[0].call.id), after=again).answer == "ok"
    assert len(agent.deps.sent) == 2
    check_laws(again)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ((KeyboardInterrupt(), Peek), "done"),
        ((ValueError("refused"),), "done"),
        ((TimeoutError(),), "waiting"),
        ((KeyboardInterrupt(), Notify, [on_interrupted(lambda call: True)]), "done"),
        ((KeyboardInterrupt(), Notify, [on_interrupted(lambda call: False)]), "halted"),
    ],
)
def test_when_a_users_own_effect_is_done_again(arguments, status):
    assert notifying(*arguments)[1].status == status
