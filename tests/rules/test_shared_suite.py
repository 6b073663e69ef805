"""Every rule and pattern, alone and together: the laws, sync and async, recorded and saved."""

import asyncio
from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fagent import (
    Agent,
    Approve,
    Deny,
    Finish,
    Invoke,
    ModelError,
    Result,
    Run,
    SetData,
    State,
    Then,
    Think,
    adrive,
    drive,
    held,
    perform,
    replay,
    run,
)
from fagent import patterns as p
from fagent import rules as r
from fagent.testing import check_agent, check_laws, recording
from fagent.testing.strategies import unruly_models
from tests.kit import Note, act, add, agent_of, echo, refund


@dataclass(frozen=True)
class Lookup:
    topic: str


@perform.register
def _lookup(effect: Lookup, state: State, agent: Agent):
    return Note(f"about {effect.topic}")


def looks_up(state, effect):
    return Lookup("x") if isinstance(effect, Think) and "notes" not in state["data"] else effect


def counts(state, effect):
    due = isinstance(effect, Think) and state["data"].get("turn") != state["turn"]
    return SetData("turn", state["turn"]) if due else effect


def signs(state, effect):
    def signed(reply):
        return replace(reply, text=reply.text + "!") if isinstance(reply, Finish) else reply

    return Then(effect, signed) if isinstance(effect, Think) else effect


def caps(state, effect):
    if isinstance(effect, Invoke) and effect.call.name == "add":
        return replace(effect, call=replace(effect.call, arguments='{"a": 1}'))
    return effect


def summariser(think):
    return Finish(f"{len(think.messages[0].content)} characters")


RULES = {
    "tokens": r.budget(tokens=90),
    "dollars": r.budget(dollars=1e-6),
    "wrap_up": r.budget(calls=2, wrap_up=True),
    "tool_calls": r.budget(tool_calls=3),
    "window": r.window(messages=3),
    "window_tokens": r.window(tokens=40),
    "window_step": r.window(messages=6, step=3),
    "compact_tokens": r.compact(tokens=260, model=summariser),
    "compact": r.compact(messages=5, model=summariser),
    "approval": r.approval("refund"),
    "approval_when": r.approval(when=lambda call: call.args["a"] > 0),
    "no_repeats": r.no_repeats(),
    "choose": r.choose(
        system=lambda s: str(s["turn"]), tools=lambda s: ["add", "helper"][s["turn"] % 2 :]
    ),
    "guard_input": r.guard_input(lambda text: "no" if text == "two" else None),
    "guard_answer": r.guard_answer(lambda text: "too short" if len(text) < 3 else None),
    "on_interrupted": r.on_interrupted(lambda call: False),
    "chain": r.chain(r.compact(messages=5, model=summariser), r.approval("refund"), r.window(9)),
    "own_effect": looks_up,
    "own_decision": counts,
    "own_then": signs,
    "own_rewrite": caps,
}


def jot(text: str) -> Result:
    return Result("noted", decisions=[Note(text)])


def down(think):
    raise ModelError("down")


HELPER = Agent(
    lambda think: Finish("helped") if think.turn > 1 else act("refund", order=think.turn),
    [refund],
    name="helper",
)
MATE = Agent(
    lambda think: Finish("mate here") if think.turn % 2 else act("echo", text="m"),
    [echo],
    name="mate",
)
PLAIN = agent_of(tools=[add, refund, jot], max_steps=4)
SHAPES = {
    "plain": PLAIN,
    "as_tool": PLAIN.replace(tools=[add, refund, p.as_tool(HELPER)]),
    "handoff": PLAIN.replace(tools=[add, refund, p.handoff(MATE)]),
    "output": PLAIN.replace(output=int),
}


def conversation(agent):
    """Two questions, with held calls approved and denied in turn."""
    prompts, trace = [], None
    for question in ("one", "two"):
        prompts.append(question)
        trace = run(agent, question, after=trace)
        while trace.status == "waiting":
            prompts.append((Approve, Deny)[len(prompts) % 3 == 0](held(trace.state)[-1].call.id))
            trace = run(agent, prompts[-1], after=trace)
    return prompts, trace


def check(agent, folder):
    with recording(folder / "r.jsonl", "record"):
        prompts, trace = conversation(agent)
    with recording(folder / "r.jsonl"):
        assert conversation(agent)[1].state == trace.state
    assert check_agent(agent, *prompts).state == trace.state
    assert replay(trace, agent, live="tools").state == trace.state


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=15)
@given(st.data())
def test_each_rule(tmp_path, rule, data):
    check(PLAIN.replace(model=data.draw(unruly_models(PLAIN)), rules=[RULES[rule]]), tmp_path)


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=50)
@given(st.data())
def test_combinations(tmp_path, shape, data):
    names = data.draw(st.lists(st.sampled_from(list(RULES)), max_size=4, unique=True))
    model = data.draw(unruly_models(SHAPES[shape]))
    model = p.fallback(down, model) if data.draw(st.booleans()) else model
    check(SHAPES[shape].replace(model=model, rules=[RULES[name] for name in names]), tmp_path)


def own_pattern(agent):
    first, second = yield [Run(agent, "one"), Run(agent, "two")]
    return first if second.status == "waiting" else (yield Run(agent, "three", after=second))


PATTERNS = {
    "plan": lambda agent: p.plan_and_execute(
        agent_of('["a", "b"]', "junk", '["c"]', '["d"]'), agent, "task"
    ),
    "revise": lambda agent: p.revise(agent, Agent(summariser), "task", rounds=2),
    "best_of": lambda agent: p.best_of(agent, "task", 3, len),
    "own": own_pattern,
}


@pytest.mark.parametrize("pattern", PATTERNS)
@settings(max_examples=20)
@given(st.data())
def test_each_pattern(tmp_path, pattern, data):
    names = data.draw(st.lists(st.sampled_from(list(RULES)), max_size=2, unique=True))
    agent = PLAIN.replace(model=data.draw(unruly_models(PLAIN)), rules=[RULES[n] for n in names])
    with recording(tmp_path / "r.jsonl", "record"):
        trace = drive(PATTERNS[pattern](agent))
    with recording(tmp_path / "r.jsonl"):
        assert asyncio.run(adrive(PATTERNS[pattern](agent))).state == trace.state
    assert asyncio.run(adrive(PATTERNS[pattern](agent))).state == trace.state
    assert replay(trace, agent).state == trace.state
    check_laws(trace)
