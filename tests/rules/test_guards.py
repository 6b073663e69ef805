"""`guard_input` and steering."""

import pytest

from fagent import Act, Agent, Approve, Ask, Call, Chat, Finish, Reject, Steer, Trace, replay, run
from fagent.patterns import handoff
from fagent.rules import approval, guard_input
from tests.kit import act, agent_of, contents, refund
from tests.rules.test_windows import turns


def objects(text):
    return "it is bad" if "bad" in text else None


def parrot(think):
    return Finish(" ".join(m.content for m in think.messages if m.role == "user" and not m.note))


GUARDED = Agent(parrot, rules=[guard_input(objects)])


@pytest.mark.parametrize(
    "before",
    [
        [Steer("bad 1"), Steer("good"), Steer("bad 2")],
        [*turns(2), Steer("good"), Steer("bad")],
        [Steer("bad", late=True), Steer("good", late=True), *turns(1)],
        [Steer("bad", late=True), Steer("good", late=True), Reject("no", "text")],
    ],
    ids=["before any reply", "after results", "during a reply", "during an unusable reply"],
)
def test_a_refused_steer_is_taken_back_and_the_work_can_go_on(before):
    refused = run(GUARDED, after=Trace([Ask("q"), *before]))
    assert refused.state.reason == "the message was refused: it is bad"
    assert run(GUARDED, after=refused).answer == "q good"


def test_a_steer_that_became_a_question_or_was_left_behind_is_checked():
    became = Trace([Ask("q"), Steer("bad", late=True), Finish("ok")])
    assert run(GUARDED, after=became).state.reason == "the question was refused: it is bad"
    left = run(GUARDED, "next", after=Trace([Ask("q"), *turns(1), Steer("bad")]))
    assert run(GUARDED, "again", after=left).answer == "q again"


def test_a_steer_that_came_while_a_call_was_held_is_checked():
    pay = Act([Call("refund", {"order": 1}, "r")])
    agent = agent_of(pay, "ok", rules=[guard_input(objects), approval(refund)])
    chat = Chat(agent)
    chat.ask("q")
    chat.steer("bad")
    trace = chat.ask(Approve("r"))
    assert (trace.status, contents(trace, "user")) == ("halted", ["q"])
    assert contents(trace) == ["refunded 1"] and replay(trace, agent) == trace


def test_each_message_is_checked_once():
    checked = []
    replies = [act("add", a=number) for number in range(5)]
    agent = agent_of(*replies, "ok", rules=[guard_input(checked.append)])
    run(agent, after=Trace([Ask("q"), Steer("s")]))
    assert checked == ["q", "s"]


def test_a_teammates_guard_checks_what_steered_the_agent_before_it():
    agent = agent_of(act("transfer_to_mate"), tools=[handoff(GUARDED.replace(name="mate"))])
    refused = run(agent, after=Trace([Ask("q"), Steer("bad")]))
    assert refused.status == "halted" and run(agent, after=refused).answer == "q"
