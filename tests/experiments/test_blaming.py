from functools import cache

import pytest

from fagent import Act, Agent, Approve, Call, Finish, ModelError, Usage, UsageError, held, run
from fagent.experiments import blame, recorded_tools
from fagent.patterns import as_tool
from fagent.rules import approval
from fagent.testing import recording
from tests.experiments.kit import SENT, Dice, emails_first, script

MOVES = []


def move(way: str) -> str:
    MOVES.append(way)
    return f"went {way}"


def walker(dice, risks, **options):
    """It makes a move for each risk, which is its chance of going wrong there. Then it answers."""

    def model(think):
        if think.turn < len(risks):
            way = "wrong" if dice(risks[think.turn]) else "right"
            return Act([Call("move", {"way": way})], usage=Usage(1))
        dice(0)
        lost = any("wrong" in message.content for message in think.messages)
        return Finish("lost" if lost else "home", usage=Usage(1))

    return Agent(model, [move], **options)


def only_at(step, risk, steps=8):
    return [risk if each == step else 0 for each in range(steps)]


@cache
def walk(wrong_at=None, steps=8):
    return run(walker(Dice(0), only_at(wrong_at, 1, steps)), "Go home.")


def home(trace):
    return trace.answer == "home"


ANY_MOVE = recorded_tools([], otherwise=lambda call: f"went {call.args['way']}")


def blamed(agent, trace, passes=home, tools=ANY_MOVE, **options):
    MOVES.clear()
    result = blame(agent, trace, passes, tools=tools, **{"concurrency": 1, **options})
    assert MOVES == []
    return result


def test_it_finds_the_planted_step_in_a_third_of_the_calls_that_trying_each_takes():
    found = calls = 0
    for seed in range(16):
        step = seed % 8
        result = blamed(walker(dice := Dice(seed), only_at(step, 0.3)), walk(step))
        assert result.index in (2 + 2 * step, None)
        assert result.usage.input == result.calls == dice.throws
        found += result.index is not None
        calls += result.calls
    assert found >= 15 and calls / 16 < 1296 / 3


def test_it_finds_the_fall_after_a_hard_step_that_went_well():
    risks = [0.9, 0, 0, 0, 0, 0.1, 0, 0]
    assert [blamed(walker(Dice(seed), risks), walk(5)).index for seed in range(3)] == [12] * 3


@pytest.mark.parametrize("chance", [0.2, 0.5])
def test_with_no_true_fall_it_names_a_reply_at_most_1_time_in_20(chance):
    dice = Dice(0)
    agent = walker(dice, [0, 0])
    results = [blamed(agent, walk(None, 2), lambda trace: dice(chance)) for _ in range(40)]
    assert sum(result.index is not None for result in results) <= 2


def test_a_run_that_could_never_pass():
    result = blamed(walker(Dice(0), only_at(3, 1)), walk(3))
    assert result.index is None and "No rerun passed" in repr(result)


def test_misses_are_left_out_and_reported_and_other_trials_cure_them():
    agent = walker(Dice(0), only_at(3, 0.2))
    alone = blamed(agent, walk(3), tools=None)
    assert alone.index is None and "Misses" in alone.note and '"right"' in repr(alone)
    assert alone.rates[0].misses > 0 and alone.rates[0].rate in (0, None)
    result = blamed(agent, walk(3), tools=recorded_tools([walk(3), walk()]))
    assert result.index == 8 and result.at(result.rows()[0]) == walk(3)[:2]
    assert "trace[8]" in repr(result) and "<polyline" in result._repr_html_()


def test_later_questions_are_asked_word_for_word():
    def model(think):
        texts = [message.content for message in think.messages]
        return Finish(texts[1] if texts[-1] == "Say it again." else "4")

    trace = run(Agent(lambda think: Finish("5")), "2 + 2?")
    trace = run(Agent(model), "Say it again.", after=trace)
    result = blamed(Agent(model), trace, lambda t: t.state.turn == 2 and t.answer == "4")
    assert result.index == 2


def test_a_recorded_verdict_is_given_again_and_any_other_hold_fails():
    def agent(dice, risk):
        return walker(dice, [0, risk], rules=[approval(move, when=lambda call: not MOVES)])

    MOVES.clear()
    waiting = run(agent(Dice(0), 1), "Go home.")
    trace = run(agent(Dice(0), 1), Approve(held(waiting.state)[0].call.id), after=waiting)
    first_only = approval(move, when=lambda call, context: context.state.turn == 1)
    result = blamed(walker(Dice(0), [0, 0], rules=[first_only]), trace)
    assert result.index == 6 and result.rates[0].rate == 1
    assert blamed(agent(Dice(0), 0), trace).rates[0].rate == 0


def test_a_sub_agents_reply_can_be_to_blame():
    def boss(risks):
        def model(think):
            return Finish(think.messages[-1].content) if think.turn else delegate(think)

        delegate = script(Call("walker", {"task": "Go home."}))
        return Agent(model, [as_tool(walker(Dice(0), risks, name="walker"))])

    trace = run(boss([0, 1, 0]), "Go")
    index = blamed(boss([0, 0.1, 0]), trace).index
    assert trace[index].decision.calls[0].args == {"way": "wrong"}


def test_a_slice_is_searched_alone():
    assert blamed(walker(Dice(0), only_at(5, 0)), walk(5)[10:]).index == 2


def test_an_effect_of_the_users_own_does_not_write_whatever_answers_the_calls():
    SENT.clear()
    agent = walker(Dice(0), [0] * 8, rules=[emails_first])
    result = blamed(agent, walk(3), tools=lambda state, effect: effect)
    assert "Email" in result.note and SENT == []


def test_the_limit_on_calls():
    with pytest.raises(UsageError, match="max_calls is 500"):
        blamed(walker(dice := Dice(0), [0] * 8), walk(3), max_calls=500)
    assert dice.throws == 0
    result = blamed(walker(dice, [0] * 60, max_steps=None), walk(0, 1), max_calls=200)
    assert dice.throws == 200 and result.index is None and "max_calls" in result.note


def test_a_model_that_cannot_be_reached_is_an_error():
    def model(think):
        raise ModelError("wrong key")

    with pytest.raises(ModelError):
        blamed(Agent(model), walk(3))


def test_it_can_be_recorded(tmp_path):
    results = []
    trace = walk(1, 3)
    for mode in ("record", "replay"):
        with recording(tmp_path / "blame.jsonl", mode):
            results.append(blamed(walker(dice := Dice(0), [0, 0.2, 0]), trace, concurrency=4))
    assert results[0].rates == results[1].rates and results[1].calls > 0 and dice.throws == 0
