"""`verify` finds planted faults, and checks fagent's own rules and their combinations."""

from itertools import combinations

import pytest

from fagent import (
    Act,
    Agent,
    Approve,
    Call,
    Deny,
    Handoff,
    Invoke,
    Observe,
    Result,
    SetData,
    UsageError,
    ran,
    replay,
    rules,
    spent,
    tool,
)
from fagent.core.decisions import innermost
from fagent.patterns import as_tool, handoff
from fagent.testing import Counterexample, check_laws, verify


def never(*arguments):
    raise AssertionError("verify ran a model or a tool")


def refund(amount: int) -> str:
    never()


@tool(read_only=True)
def look() -> str:
    never()


SIXTY = (Call("refund", {"amount": 60}), "Refunded.")
AS_TEXT = (Call("refund", {"amount": "60"}), "Refunded.")
LOOK = (Call("look"), "Seen.")


def refunded(state):
    return sum(c.args["amount"] for c, failed in ran(state) if c.name == "refund" and not failed)


def within_100(state):
    return refunded(state) <= 100


def capped_by(total):
    def rule(state, effect):
        is_refund = isinstance(effect, Invoke) and effect.call.name == "refund"
        if is_refund and total(state) + effect.call.args["amount"] > 100:
            return Deny(effect.call.id, "over the cap")
        return effect

    return rule


def since_the_question(state):
    results = list(state.messages)[state.question_index :]
    return 60 * sum(message.name == "refund" and not message.error for message in results)


def kinds(trace):
    return " ".join(type(innermost(decision)[1]).__name__ for decision in trace[1:])


def counterexample(*arguments, **options):
    with pytest.raises(Counterexample) as caught:
        verify(*arguments, **options)
    assert isinstance(caught.value, AssertionError)
    check_laws(caught.value.trace)
    return caught.value.trace


def test_a_counterexample_says_what_happened():
    with pytest.raises(Counterexample, match=r'2  Act: refund {"amount": 60}, refund'):
        verify(Agent(never, [refund]), within_100, [SIXTY])


def test_a_sound_cap_holds():
    agent = Agent(never, [refund, look], rules=[capped_by(refunded)])
    assert verify(agent, within_100, [SIXTY, AS_TEXT, LOOK], replies=2) > 1000


def test_the_states_are_counted_and_equal_ones_are_merged():
    # The question; an answer; one call, then 2 results; two calls, then 2 + 2 states with one
    # result, and 4 with both, which two orders each lead to.
    assert verify(Agent(never, [look]), lambda state: True, [LOOK], replies=1) == 1 + 1 + 3 + 9


def test_a_cap_that_forgets_earlier_questions_leaks():
    agent = Agent(never, [refund], rules=[capped_by(since_the_question)])
    trace = counterexample(agent, within_100, [SIXTY])
    assert kinds(trace) == "Ask Act Observe Finish Ask Act Observe"
    assert refunded(replay(trace, agent).state) == 120


def test_calls_that_start_together_are_judged_before_any_finishes():
    agent = Agent(never, [refund], rules=[capped_by(refunded)], parallel=True)
    assert kinds(counterexample(agent, within_100, [SIXTY])) == "Ask Act Observe Observe"


def test_each_verdict_and_each_failure_is_tried():
    agent = Agent(never, [refund], rules=[rules.approval(refund)])
    assert isinstance(counterexample(agent, lambda s: not ran(s), [SIXTY])[-2], Approve)

    def no_result_begins(words):
        return lambda state: not any(m.content.startswith(words) for m in state.messages)

    assert isinstance(counterexample(agent, no_result_begins("Denied"), [SIXTY])[-1], Deny)
    assert counterexample(agent, no_result_begins("It failed"), [SIXTY])[-1].error


def test_each_order_of_arrival_is_tried():
    def second_is_never_first(state):
        return [open.result is None for open in state.open_calls] != [True, False]

    assert verify(Agent(never, [refund]), second_is_never_first, [SIXTY], replies=1)
    assert counterexample(Agent(never, [look]), second_is_never_first, [LOOK], replies=1)


def test_a_result_may_have_decisions():
    log_in = (Call("look"), Result("Welcome.", [SetData("user", 1)]))
    trace = counterexample(Agent(never, [look]), lambda state: not state.data, [log_in])
    assert isinstance(trace[-1], Observe) and isinstance(trace[-2], Act)


def test_each_result_of_a_call_and_a_typed_answer_are_tried():
    def is_clean(state):
        return all(message.content != "Fraud." for message in state.messages)

    assert counterexample(Agent(never, [look]), is_clean, [(Call("look"), "Fraud."), LOOK])
    assert counterexample(Agent(never, output=int), lambda state: state.status != "done", [])


@pytest.mark.parametrize("way", [as_tool, handoff])
def test_a_call_that_only_another_agent_can_make_is_reached(way):
    agent = Agent(never, [way(Agent(never, [refund], name="mate"))])
    assert refunded(counterexample(agent, within_100, [SIXTY]).state) == 120


def test_a_search_that_could_find_nothing_is_refused():
    async def never_awaited(state):
        return False

    for call in (Call("refnud", {"amount": 60}), Call("refund", {"amout": 60})):
        with pytest.raises(UsageError, match="None of the calls could run"):
            verify(Agent(never, [refund]), within_100, [(call, "Refunded.")])
    with pytest.raises(UsageError, match="async"):
        verify(Agent(never), never_awaited, [])


def test_too_many_states_and_bad_arguments_are_refused():
    agent = Agent(never, [refund])
    with pytest.raises(UsageError, match="more than 50 states"):
        verify(agent, lambda state: True, [SIXTY], max_states=50)
    with pytest.raises(UsageError, match="a Call and its result"):
        verify(agent, lambda state: True, [SIXTY[0]])


# fagent's own rules: each promise holds whichever other rule stands beside it.

MATE = Agent(never, [refund], name="mate")
SHAPES = {
    "alone": ([refund, look], [SIXTY, LOOK], 2),
    "sub-agent": ([as_tool(MATE)], [(Call("mate", {"task": "t"}), ""), SIXTY], 3),
    "handoff": (
        [refund, handoff(MATE)],
        [(Call("transfer_to_mate"), Result("Done.", [Handoff("mate")])), SIXTY],
        2,
    ),
}


def unapproved_refunds(state):
    """A refund that can run, or is running, has been approved or is about to be held."""
    for open in state.open_calls:
        if open.child is not None:
            yield from unapproved_refunds(open.child)
        elif open.call.name == "refund" and open.ran and not open.holds:
            yield open


PROMISES = {
    "cap": (capped_by(refunded), within_100),
    "approval": (rules.approval("refund"), lambda state: not any(unapproved_refunds(state))),
    "calls": (rules.budget(calls=2), lambda state: spent(state)[0] <= 2),
    "tool_calls": (rules.budget(tool_calls=1), lambda state: len(ran(state)) <= 1),
    "no_repeats": (rules.no_repeats(), None),
    "window": (rules.window(2), None),
    "compact": (rules.compact(3), None),
    "guard": (rules.guard_answer(lambda text: "no"), lambda state: state.answer is None),
}
PAIRS = [pair for pair in combinations(PROMISES, 2) if any(PROMISES[name][1] for name in pair)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("names", PAIRS, ids="+".join)
def test_the_built_in_rules_keep_their_promises(shape, names):
    tools, calls, replies = SHAPES[shape]
    properties = [PROMISES[name][1] for name in names if PROMISES[name][1]]
    agent = Agent(never, tools, rules=[PROMISES[name][0] for name in names])
    assert verify(agent, lambda s: all(p(s) for p in properties), calls, replies=replies) > 10


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", [name for name in PROMISES if PROMISES[name][1]])
def test_each_promise_fails_without_its_rule(shape, name):
    tools, calls, _ = SHAPES[shape]
    assert counterexample(Agent(never, tools), PROMISES[name][1], calls)
