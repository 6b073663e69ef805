"""Law 11: writes are ordered, and a call sees what the calls before it did."""

import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fagent import (
    Act,
    Agent,
    Approve,
    Call,
    Child,
    Context,
    Deny,
    Finish,
    Invoke,
    Journal,
    Offer,
    Result,
    SetData,
    advance,
    begin,
    effects,
    held,
    ran,
    replay,
    run,
    sent,
    spent,
    stream,
    tool,
)
from fagent.models import scripted
from fagent.patterns import as_tool, handoff
from fagent.rules import approval, budget
from fagent.testing import check_laws, results
from tests.kit import DRIVERS, act, agent_of, by_hand, contents, refund


class Shop:
    """Tools that note when they start and end, and which results they could see."""

    def __init__(self):
        self.events = []
        self.saw = {}
        self.tools = [self.write, tool(self.read, read_only=True)]

    def read(self, n: int, context: Context) -> str:
        self.events.append(("start", n))
        self.saw[n] = [int(m.content) for m in context.state.messages if m.role == "tool"]
        time.sleep(0.001)
        self.events.append(("end", n))
        return str(n)

    def write(self, n: int, context: Context) -> Result:
        cart = [*context.state.data.get("cart", ()), n]
        return Result(self.read(n, context), [SetData("cart", cart)])


def reply_of(names):
    return Act([Call(name, {"n": n}) for n, name in enumerate(names)])


def journalled(agent, prompt):
    with Journal(":memory:") as journal:
        return run(agent, prompt, journal=journal, id="a")


NAMES = st.lists(st.sampled_from(["read", "write"]), min_size=1, max_size=6)


@settings(max_examples=60)
@given(
    NAMES, st.sampled_from([*DRIVERS.values(), by_hand, journalled]), st.sampled_from([None, False])
)
def test_11_a_write_overlaps_nothing_and_each_call_sees_the_earlier_stages(names, go, parallel):
    shop = Shop()
    trace = go(agent_of(reply_of(names), "ok", tools=shop.tools, parallel=parallel), "q")
    writes = [n for n, name in enumerate(names) if name == "write"]
    assert list(trace.state.data.get("cart", ())) == writes
    for n, name in enumerate(names):
        first_of_stage = n
        while parallel is None and name == "read" and names[:first_of_stage][-1:] == ["read"]:
            first_of_stage -= 1
        assert shop.saw[n] == list(range(first_of_stage))
        started = shop.events.index(("start", n))
        assert all(shop.events.index(("end", m)) < started for m in range(first_of_stage))
    assert [call.args["n"] for call, _ in ran(trace.state)] == list(range(len(names)))
    assert all(state.view_of is None for state in trace.states)
    check_laws(trace)


@settings(max_examples=40)
@given(st.lists(st.booleans(), min_size=2, max_size=5), st.randoms())
def test_11_a_held_write_counts_after_the_results_that_it_saw(is_held, random):
    shop = Shop()
    rule = approval(when=lambda call: is_held[call.args["n"]])
    agent = agent_of(reply_of(["write"] * len(is_held)), "ok", tools=shop.tools, rules=[rule])
    trace = run(agent, "q")
    assert [n for n in range(len(is_held)) if n not in shop.saw] == [
        call.args["n"] for call, _ in held(trace.state)
    ]
    while waiting := held(trace.state):
        trace = run(agent, Approve(random.choice(waiting).call.id), after=trace)
    order = [n for event, n in shop.events if event == "start"]
    assert list(trace.state.data["cart"]) == order == [c.args["n"] for c, _ in ran(trace.state)]
    assert contents(trace) == [str(n) for n in range(len(is_held))]
    assert replay(trace, agent).state == trace.state
    check_laws(trace)


def test_effects_lists_every_call_that_can_run():
    agent = agent_of(reply_of(["write", "write", "read"]), tools=Shop().tools)
    state = advance(agent, begin(agent, "q")).state
    assert [effect.call.args["n"] for effect in effects(state)] == [0, 1, 2]


def test_reads_and_sub_agents_that_stand_together_run_at_once(go):
    all_three = threading.Barrier(3, timeout=20)

    def thinks(think):
        all_three.wait()
        return Finish("thought")

    look = tool(lambda: all_three.wait() >= 0, name="look", read_only=True)
    reply = Act([Call("look"), Call("helper", {"task": "t"}), Call("look")])
    agent = agent_of(reply, "ok", tools=[look, as_tool(Agent(thinks, name="helper"))])
    assert contents(go(agent, "q")) == ["true", "thought", "true"]


def cap(state, effect):
    if isinstance(effect, Invoke) and effect.call.name == "pay":
        paid = sum(call.args["amount"] for call, failed in ran(state) if not failed)
        if paid + effect.call.args["amount"] > 100:
            return Deny(effect.call.id, "over the cap")
    return effect


@pytest.mark.parametrize("whose_rule", ["parent", "child"])
def test_sub_agents_write_one_at_a_time_and_their_rules_see_the_whole_run(go, whose_rule):
    busy, paid = threading.Lock(), []

    def pay(amount: int) -> str:
        assert busy.acquire(blocking=False), "two writes overlapped"
        time.sleep(0.005)
        paid.append(amount)
        busy.release()
        return "paid"

    rules = {"parent": [], "child": [], whose_rule: [cap]}
    clerk = agent_of(act("pay", amount="30"), "done", tools=[pay], rules=rules["child"])
    reply = Act([Call("clerk", {"task": "t"})] * 5)
    boss = agent_of(reply, "ok", tools=[as_tool(clerk, "clerk")], rules=rules["parent"])
    trace = go(boss, "q")
    assert paid == [30, 30, 30]
    assert [(call.args, failed) for call, failed in ran(trace.state)] == [
        ({"amount": 30}, False)
    ] * 3


def test_a_parallel_sub_agents_writes_overlap_each_other_and_no_others(go):
    pair, running = threading.Barrier(2, timeout=20), []

    def write() -> str:
        running.append(1)
        pair.wait()
        overlapping = len(running)
        pair.wait()
        running.pop()
        return str(overlapping)

    clerk = agent_of(Act([Call("write")] * 2), "done", tools=[write], parallel=True)
    trace = go(agent_of(Act([Call("agent", {"task": "t"})] * 3), "ok", tools=[as_tool(clerk)]), "q")
    assert [contents(trace.child(f"call_0_{n}")) for n in range(3)] == [["2", "2"]] * 3


def test_a_change_that_would_be_lost_is_reported(go):
    trace = go(agent_of(reply_of(["write"] * 2), "ok", tools=Shop().tools, parallel=True), "q")
    kept, lost = sorted(results(trace), key=lambda result: result.error)
    assert trace.state.data["cart"] == [int(kept.content)] and not kept.error
    assert lost.error and "its change to 'cart' was not kept" in lost.content


@pytest.mark.parametrize("parallel", [None, True])
def test_of_two_handoffs_the_first_takes_effect_and_says_so(go, parallel):
    mates = [handoff(agent_of(None, name, name=name)) for name in ("sales", "billing")]
    reply = Act([Call("transfer_to_sales"), Call("transfer_to_billing")])
    trace = go(agent_of(reply, tools=mates, parallel=parallel), "q")
    assert trace.answer == "sales" and [result.error for result in results(trace)] == [False, True]


def test_a_handoff_beside_an_offer_loses_no_result(go):
    log_in = tool(lambda: Result("in", [Offer(add=["refund"])]), name="log_in")
    tools = [handoff(agent_of(None, "ok", tools=[], name="m")), log_in, tool(refund, hidden=True)]
    agent = agent_of(Act([Call("transfer_to_m"), Call("log_in")]), tools=tools)
    trace = go(agent, "q")
    assert contents(trace) == ["m has taken over.", "in"] and trace.answer == "ok"
    assert trace.state == by_hand(agent, "q").state


@pytest.mark.parametrize("limit", [1, 3, 7, 12])
def test_a_budget_counts_the_calls_in_flight(go, limit):
    made = []

    def worker(think):
        made.append(think)
        return Finish("done") if think.turn else act("refund", order=1)

    reply = Act([Call("worker", {"task": "t"})] * 8)
    tools = [as_tool(Agent(worker, [refund], name="worker"))]
    agent = agent_of(reply, "ok", tools=tools, rules=[budget(calls=limit)])
    trace = go(agent, "q")
    assert trace.status == "halted" and 1 + len(made) == spent(trace.state)[0] == limit
    assert replay(trace, agent).state == trace.state
    assert run(agent.replace(rules=[budget(calls=18)]), after=trace).answer == "ok"


def test_a_held_call_inside_a_sub_agent_blocks_no_sibling(go):
    clerk = agent_of(act("refund", order=1), "done", name="clerk")
    reply = Act([Call("clerk", {"task": "t"}, "a"), Call("add", {"a": 1}, "b")])
    agent = agent_of(reply, "ok", rules=[approval(refund)])
    agent = agent.replace(tools=[*agent.tools, as_tool(clerk)])
    waiting = go(agent, "q")
    assert [call.id for call, _ in held(waiting.state)] == ["a/call_0_0"]
    done = go(agent, Approve("a/call_0_0"), after=waiting)
    assert [call.id for call, _ in ran(done.state)] == ["b", "a/call_0_0"]


def test_sent_gives_a_sub_agents_own_request():
    seen = []
    child = Agent(lambda think: seen.append(think) or Finish("4"), system="child's", name="child")
    trace = run(agent_of(act("child", task="t"), "ok", tools=[as_tool(child)]), "q")
    index = trace.decisions.index(Child("call_0_0", Finish("4")))
    assert [sent(trace.states[index], trace[index])] == seen


def test_advance_settles_on_a_halted_run():
    agent = Agent(scripted([act("f"), Finish("ok")]), rules=[budget(calls=1)])
    halted = run(agent, "q")
    assert halted.status == "halted" and advance(agent, halted) == halted


def test_a_streamed_act_has_the_ids_that_later_events_use():
    agent = agent_of(Act([Call("refund", {"order": 1}, "a")] * 2), rules=[approval(refund)])
    events = stream(agent, "q")
    _, _, reply, *holds = events
    assert (
        [call.id for call in reply.calls] == [hold.call_id for hold in holds] == ["a", "call_0_1"]
    )
    assert [call.id for call in events.trace[2].calls] == ["a", "a"]
