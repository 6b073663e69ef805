"""`compact`: its own requests fit, nothing is passed over, and it always ends."""

import re

import pytest

from fagent import (
    Agent,
    Ask,
    Compact,
    ContextFull,
    Finish,
    Message,
    Reject,
    Steer,
    Trace,
    effects,
    replay,
    run,
)
from fagent.models import connect
from fagent.patterns import as_tool, fallback
from fagent.rules import compact, estimate_tokens, read_result, set_aside
from fagent.testing import recording
from tests.kit import Counting, act, add, agent_of, contents
from tests.rules.test_windows import turns


class Small:
    """A model with a small context. Its summaries and answers list the facts that it was sent."""

    def __init__(self, context, replies=()):
        self.context = context
        self.replies = replies
        self.sizes = []
        self.refused = 0

    def __call__(self, think):
        size = sum(map(estimate_tokens, [Message("user", think.system), *think.messages]))
        if size > self.context:
            self.refused += 1
            raise ContextFull(f"{size} tokens")
        self.sizes.append(size)
        if not think.system.startswith("Summarise") and think.turn < len(self.replies):
            return self.replies[think.turn]
        text = " ".join(message.content for message in think.messages)
        return Finish(" ".join(re.findall(r"fact\d+", text)) or "nothing")


def long_chat(questions=30):
    pairs = [(Ask(f"fact{n} " + "word " * 200), Finish("word " * 200)) for n in range(questions)]
    return Trace([decision for pair in pairs for decision in pair])


FACTS = " ".join(f"fact{n}" for n in range(30))


def summaries(trace):
    return [decision for decision in trace if isinstance(decision, Compact)]


@pytest.mark.parametrize("limit", [{"tokens": 3000}, {"messages": 8}], ids=str)
def test_a_history_far_over_the_context_is_rescued_in_steps(go, limit):
    model = Small(3000)
    agent = Agent(model, rules=[compact(**limit)])
    trace = go(agent, "And now?", after=long_chat())
    assert (trace.answer, model.refused) == (FACTS, 0)
    assert 5 < len(summaries(trace)) < 10
    assert replay(trace, agent, start=60) == trace


@pytest.mark.parametrize("limit", [{"tokens": 10**6}, {"tokens": 9000}, {"messages": 500}], ids=str)
def test_a_limit_that_is_too_high_for_the_model_is_found_out(go, limit, tmp_path):
    model = Small(2000)
    agent = Agent(model, rules=[compact(**limit)])
    with recording(tmp_path / "r.jsonl", "record"):
        trace = go(agent, "And now?", after=long_chat())
    assert trace.answer == FACTS and model.refused > 0

    model.context = 0  # so it must not be asked
    assert replay(trace, agent, start=60) == trace
    with recording(tmp_path / "r.jsonl"):
        assert go(agent, "And now?", after=long_chat()) == trace


def test_a_fallback_whose_models_are_all_too_small_is_rescued():
    agent = Agent(fallback(Small(1000), Small(3000)), rules=[compact(500)])
    assert run(agent, "And now?", after=long_chat()).answer == FACTS


def dump() -> str:
    return "fact1 " + "word " * 9000 + "fact2"


def test_one_result_that_fills_the_context_is_summarised_by_its_ends():
    model = Small(2000, [act("dump")])
    trace = run(Agent(model, [dump], rules=[compact(tokens=1800)]), "q")
    assert trace.answer == "fact1 fact2" and max(model.sizes) <= 1800


def test_a_sub_agent_is_rescued_too():
    helper = Agent(Small(2000, [act("dump")]), [dump], rules=[compact(40)], name="helper")
    agent = agent_of(act("helper", task="t"), "ok", tools=[as_tool(helper)])
    trace = run(agent, "q")
    assert contents(trace) == ["fact1 fact2"] and replay(trace, agent) == trace


@pytest.mark.parametrize("context", [0, 400])
def test_what_no_summary_can_mend_is_an_error_and_not_a_loop(context):
    model = Small(context)
    with pytest.raises(ContextFull) as caught:
        run(Agent(model, rules=[compact(tokens=3000)]), "word " * 900, after=long_chat(3))
    assert model.refused < 50 and caught.value.trace.status == "thinking"


def test_a_summary_that_is_too_long_itself_does_not_loop():
    rule = compact(tokens=500, model=lambda think: Finish("word " * 2000))
    trace = run(Agent(Counting(4), [add], rules=[rule]), "word " * 280)
    assert trace.answer == "4 turns" and 0 < len(summaries(trace)) <= 4


def test_an_unusable_summary_halts_the_run_with_the_cause():
    rule = compact(4, model=lambda think: Reject("It was cut off."))
    trace = run(Agent(Counting(4), [add], rules=[rule]), "q")
    assert trace.state.reason.endswith("compact the history with: It was cut off.")


def test_steering_stays_word_for_word_and_is_not_summarised_for_ever():
    steered = Trace([Ask("q"), Steer("one"), Steer("two"), Steer("three"), *turns(5)])
    trace = run(Agent(Small(3000), rules=[compact(4)]), after=steered)
    assert contents(trace, "user")[1:] == ["q", "one", "two", "three"]
    assert trace.state.steer_indices == (2, 3, 4)


def test_a_steer_that_came_during_a_refused_request_is_in_the_retry():
    steered = Trace([*long_chat(3), Ask("q"), Steer("fact99", late=True), Compact("fact0", 6)])
    assert Small(2000)(effects(steered.state)[0]).text == "fact0 fact99"


@pytest.mark.weights
def test_a_real_model_whose_context_is_full_is_rescued():
    model = connect("local", context=512)
    asks = [Ask("My name is Ingrid."), *(Ask(f"Is step {n} done?") for n in range(26))]
    pairs = [(ask, Finish("Yes.")) for ask in asks]
    history = Trace([decision for pair in pairs for decision in pair])
    with pytest.raises(ContextFull):
        run(Agent(model), "What is my name?", after=history)
    rule = compact(tokens=50_000, prompt="Say in one sentence what the user's name is.")
    trace = run(Agent(model, rules=[rule]), "What is my name?", after=history)
    assert trace.status == "done" and summaries(trace)


def test_the_system_prompt_counts():
    def compacts(system):
        agent = Agent(Small(9000), system=system, rules=[compact(tokens=3000)])
        return bool(summaries(run(agent, "q", after=long_chat(3))))

    assert not compacts("") and compacts("word " * 900)


def test_a_result_that_is_set_aside_counts_as_its_stub():
    model = Small(3000, [act("dump"), act("dump")])
    rules = [set_aside(), compact(tokens=3000)]
    trace = run(Agent(model, [dump, read_result], rules=rules), "q")
    assert trace.status == "done" and not summaries(trace)
