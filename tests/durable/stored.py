"""The run behind the files in format-1/, which every later release must open. Never remake them."""

from fagent import (
    Act,
    Agent,
    Approve,
    Ask,
    Call,
    Deny,
    Finish,
    Image,
    Offer,
    Opaque,
    Result,
    SetData,
    Usage,
    run,
)
from fagent.patterns import as_tool, handoff
from fagent.rules import approval, compact, window
from tests.kit import Note, act, add, agent_of, refund


def log_in() -> Result:
    return Result("welcome", [SetData("user", {"id": 1.5}), Offer(remove=["log_in"]), Note("n")])


def gist(think):
    return Finish("the gist", usage=Usage(9, 1))


_CALLS = [
    Call("refund", {"order": 1}, "r1"),
    Call("refund", {"order": 2}, "r2"),
    Call("add", "{oops"),
]
AGENT: Agent = agent_of(
    Act(_CALLS, "北京", usage=Usage(10, 5, 2, 1, 700), opaque=Opaque("p", '{"b":1,"a":2}')),
    Finish(""),
    Act([Call("log_in"), Call("helper", {"task": "t"})]),
    act("transfer_to_mate"),
    tools=[
        *(add, refund, log_in),
        as_tool(agent_of(act("add", a=1), "helped", tools=[add], name="helper")),
        handoff(agent_of(*[None] * 4, "from mate", tools=[], name="mate")),
    ],
    system="Be brief.",
    settings={"temperature": 0},
    rules=[approval("refund"), compact(8, model=gist), window(5)],
    max_steps=2,
)


def conversation(**stored):
    trace = None
    question = Ask("q", [Image.from_bytes(b"png", "image/png")], key="k")
    for prompt in (question, Approve("r1", {"order": 3}), Deny("r2", "no"), None):
        agent = AGENT if prompt else AGENT.replace(max_steps=9)
        trace = run(agent, prompt, **stored or {"after": trace})
    return trace
