"""The agents behind format-1-traces/, whose runs did what laws 11 to 13 now rule out.

Release 0.1.0 wrote those files. Never remake them.
"""

from fagent import Act, Call, tool
from fagent.patterns import as_tool, handoff
from fagent.rules import approval, budget, compact
from tests.durable.stored import gist
from tests.kit import act, agent_of, refund

REFUND = act("refund", order=1)
CLERK = agent_of(REFUND, "done", tools=[refund, as_tool(agent_of(), "deeper")], name="clerk")
MATES = [handoff(agent_of(None, name, name=name)) for name in ("a", "b")]
TWO_HOLDS = [approval(refund, reason="clerk"), approval(refund, reason="manager")]

AGENTS = {
    "two-approvals": agent_of(REFUND, "ok", rules=TWO_HOLDS),
    "held-invalid": agent_of(act("refund", order="x"), "ok", rules=[approval(refund)]),
    "two-handoffs": agent_of(Act([Call("transfer_to_a"), Call("transfer_to_b")]), tools=MATES),
    "retry-after-crash": agent_of(REFUND, REFUND, "ok", tools=[tool(refund)]),
    "calls-in-flight": agent_of(
        Act([Call("clerk", {"task": "t"})] * 4), tools=[as_tool(CLERK)], rules=[budget(calls=2)]
    ),
    "bare-state": agent_of(
        act("clerk", task="t"), "ok", tools=[as_tool(CLERK)], rules=[approval(refund)]
    ),
    "long-summary": agent_of(
        *[Act([Call("add", {"a": 1})] * 4)] * 2, "ok", rules=[compact(6, model=gist)]
    ),
}
