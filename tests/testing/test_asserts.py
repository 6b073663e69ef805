"""`writes` gives what a run did to the world, however the model got there."""

from fagent import Act, Approve, Call, Deny, run, tool
from fagent.patterns import as_tool
from fagent.rules import approval
from fagent.testing import calls, writes
from tests.kit import act, add, agent_of, boom, echo, refund

TOOLS = [tool(echo, read_only=True), add, boom, refund]


def test_two_ways_to_the_same_writes():
    direct = run(agent_of(act("add", a=1, b=0), "ok", tools=TOOLS), "q")
    detours = [act("echo", text="x"), act("boom"), act("nope"), act("add"), act("add", a="1")]
    winding = run(agent_of(*detours, "ok", tools=TOOLS), "q")
    assert calls(direct) != calls(winding)
    assert writes(direct) == writes(winding) == [("add", {"a": 1, "b": 0})]


def test_a_write_counts_as_it_ran():
    both = Act([Call("refund", {"order": 1}, "a"), Call("refund", {"order": 2}, "b")])
    agent = agent_of(both, "ok", rules=[approval("refund")])
    waiting = run(agent, "q")
    done = run(agent, Deny("b"), after=run(agent, Approve("a", {"order": 5}), after=waiting))
    assert (writes(waiting), writes(done)) == ([], [("refund", {"order": 5})])


def test_sub_agents_count_with_their_own_marks_and_a_slice_has_its_own():
    helper = agent_of(act("echo", text="x"), act("refund", order=1), "ok", tools=TOOLS, name="h")
    agent = agent_of(act("h", task="t"), act("add", a=2), "ok", tools=[as_tool(helper), add])
    trace = run(agent, "q")
    assert [name for name, _ in writes(trace)] == ["refund", "add"]
    assert writes(trace, "refund") == writes(trace, read_only=[add]) == [("refund", {"order": 1})]
    assert writes(trace[-3:]) == [("add", {"a": 2, "b": 0})]
