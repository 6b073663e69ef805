"""`window`: its limit, what it always sends, and how much a provider can cache."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    Configure,
    File,
    Finish,
    Image,
    Message,
    Observe,
    Reject,
    Steer,
    Think,
    ToolSpec,
    Trace,
    UsageError,
    effects,
    load,
    run,
    save,
    sent,
)
from fagent.core.requests import require_pairs
from fagent.rules import estimate_tokens, window
from tests.kit import Counting, add


def turn(number, calls=1, size=10):
    ids = [f"c{number}_{position}" for position in range(calls)]
    act = Act([Call("add", {"a": number}, id) for id in ids])
    return [act, *(Observe(id, f"{id} " + "x" * size) for id in ids)]


def turns(count, first=0):
    return [decision for number in range(first, first + count) for decision in turn(number)]


def unruly_run(seed):
    """Questions, steering, unusable replies, and turns of any width and size."""
    chance = random.Random(seed)
    decisions = [Configure(system="Be brief. " * 10), Ask("first")]
    for number in range(120):
        roll = chance.random()
        if roll < 0.1:
            decisions += [Finish(f"answer {number}"), Ask(f"question {number}")]
        elif roll < 0.15:
            decisions.append(Steer(f"steer {number}"))
        elif roll < 0.2:
            decisions.append(Reject("no", f"text {number}"))
        else:
            decisions += turn(number, chance.choice([1, 1, 1, 2, 5]), chance.randrange(300))
    return Trace(decisions)


def requests(rule, trace):
    thinking = (state for state in trace.states if state.status == "thinking")
    return [(state, rule(state, effects(state)[0])) for state in thinking]


def size_of(think):
    return sum(map(estimate_tokens, [Message("user", think.system), *think.messages]))


def billed(rule, trace):
    """Input tokens, where those that the request before began with cost a tenth."""
    total = 0
    before = []
    for _, think in requests(rule, trace):
        cached = True
        for index, message in enumerate(think.messages):
            cached = cached and index < len(before) and before[index] == message
            total += estimate_tokens(message) * (0.1 if cached else 1)
        before = think.messages
    return total


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "limits",
    [
        {"messages": 1},
        {"messages": 7},
        {"messages": 24},
        {"messages": 24, "step": 24},
        {"tokens": 900},
        {"tokens": 900, "step": 100},
        {"messages": 20, "tokens": 800, "step": 5},
    ],
    ids=str,
)
def test_a_window_keeps_its_limit_and_sends_what_it_must(seed, limits):
    for state, think in requests(window(**limits), unruly_run(seed)):
        history = list(state.messages)
        messages = list(think.messages)
        require_pairs(messages)
        assert messages[0].role == "user"
        current = history[state.question_index :]
        latest = [message for message in current if not message.steering]
        start = max(index for index, message in enumerate(latest) if message.role != "tool")
        steers = [message for message in current if message.steering]
        required = {message.at for message in [current[0], *steers, *latest[start:]]}
        indices = [message.at for message in messages]
        assert required <= set(indices) and indices == sorted(set(indices))
        if set(indices) != required:
            assert len(messages) <= limits.get("messages", len(messages))
            assert size_of(think) <= limits.get("tokens", size_of(think))


@pytest.mark.parametrize("seed", range(4))
def test_a_step_never_empties_more_of_the_window_than_its_size(seed):
    trace = unruly_run(seed)
    stepping = requests(window(24, step=8), trace)
    sliding = requests(window(24, step=1), trace)
    for (_, stepped), (_, slid) in zip(stepping, sliding, strict=True):
        assert min(len(slid.messages), 16) <= len(stepped.messages) <= len(slid.messages)


def test_the_cut_moves_a_whole_step_at_a_time():
    trace = Trace([Ask("q"), *turns(200)])
    starts = [think.messages[1].at for _, think in requests(window(40), trace)[1:]]
    assert sorted(set(starts)) == [1, *range(19, 380, 20)]
    assert all(earlier <= later for earlier, later in pairwise(starts))


@pytest.mark.parametrize("limit", [{"messages": 40}, {"tokens": 500}], ids=str)
def test_the_bill_is_at_most_a_quarter_of_a_sliding_windows(limit):
    trace = Trace([Ask("q"), *turns(200)])
    assert billed(window(**limit), trace) <= billed(window(**limit, step=1), trace) / 4


def test_a_small_window_slides():
    trace = Trace([Ask("q"), *turns(20)])
    assert {len(think.messages) for _, think in requests(window(9), trace)[4:]} == {9}


def test_a_steer_stays_until_the_next_question(tmp_path):
    steered = Trace([Ask("q"), *turns(3), Steer("use pnpm"), *turns(30, first=3)])
    save(Trace(state=steered.state), tmp_path / "state.jsonl")
    for trace in (steered, load(tmp_path / "state.jsonl")):
        think = requests(window(6), trace)[-1][1]
        assert [message.content for message in think.messages[:2]] == ["q", "use pnpm"]
        assert len(think.messages) == 6
    later = Trace([*steered, Finish("ok"), Ask("next"), *turns(3, first=40)])
    assert "use pnpm" not in repr(requests(window(6), later)[-1][1].messages)


def test_the_question_and_its_steers_are_found_after_another_rule_has_moved_them():
    state = Trace([Ask("q"), *turns(3), Steer("use pnpm"), *turns(9, first=3)]).state
    moved = Think(messages=[Message("user", "An example.", note=True), *state.messages])
    assert [m.content for m in window(4)(state, moved).messages[:2]] == ["q", "use pnpm"]


@pytest.mark.parametrize(
    "part",
    [{"system": "word " * 180}, {"tools": [ToolSpec("f", "word " * 170)]}, {"output": "1" * 900}],
    ids=["system", "tools", "output"],
)
def test_a_limit_in_tokens_is_for_the_whole_request(part):
    state = Trace([Ask("q"), *turns(40)]).state
    think = replace(effects(state)[0], **part)
    messages = window(tokens=500, step=1)(state, think).messages
    assert 160 < sum(map(estimate_tokens, messages)) <= 200


def test_images_and_files_count():
    def tokens(**attached):
        return estimate_tokens(Message("user", **attached)) - estimate_tokens(Message("user"))

    assert tokens(images=[Image(url="https://example.com/a.png")]) == 1000
    assert tokens(files=[File.from_bytes(b"x" * 3000, "text/plain")]) == 1000
    assert tokens(files=[File.from_bytes(b"x" * 100_000, "application/pdf")]) == 6000
    assert tokens(files=[File.from_url("https://example.com/a.pdf")]) == 2000


def test_a_turn_counts_no_more_messages_in_a_long_run_than_in_a_short_one():
    def counted(length):
        seen = []
        state = Trace([Ask("q"), Steer("s"), *turns(length)]).state
        window(tokens=300, count=lambda message: seen.append(1) or 10)(state, effects(state)[0])
        return len(seen)

    assert counted(1000) == counted(50)


def test_the_trace_knows_what_was_sent():
    seen = []

    def model(think):
        seen.append(tuple(think.messages))
        return Counting(30)(think)

    trace = run(Agent(model, [add], max_steps=None, rules=[window(12)]), "q")
    replies = [
        pair for pair in zip(trace.states, trace, strict=False) if pair[0].status == "thinking"
    ]
    assert [tuple(sent(*pair).messages) for pair in replies] == seen


@pytest.mark.parametrize("step", [0, 41, 0.5])
def test_a_step_that_makes_no_sense_is_refused(step):
    with pytest.raises(UsageError, match="messages from 1 to 40"):
        window(40, step=step)
