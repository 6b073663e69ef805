"""`State` is a `PMap` in every way, and `step` is a `singledispatch` function in every way."""

import copy
import pickle
from dataclasses import dataclass, make_dataclass

import pytest
import toolz
from pyrsistent import PMap, PVector, discard, freeze, inc, pmap, thaw

from fagent import (
    Act,
    ArgumentsDelta,
    Ask,
    Call,
    ChildDelta,
    Compact,
    Configure,
    Delta,
    Deny,
    Finish,
    Halt,
    Handoff,
    Hold,
    Message,
    Observe,
    Offer,
    PartialAnswer,
    Progress,
    ReasoningDelta,
    Reject,
    SetData,
    State,
    Trace,
    Usage,
    UsageError,
    fold,
    from_json,
    load,
    run,
    save,
    start,
    step,
    to_json,
)
from fagent.core.history import in_common
from fagent.testing import check_laws
from tests.kit import act, agent_of

STATE = run(agent_of(act("add", a=1), Finish("one", usage=Usage(1200, 34))), "q").state


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.set("steps", 9),
        lambda m: m.set("items", 9).set("set", 1),
        lambda m: m.set("mine", 1).remove("mine").remove("answer"),
        lambda m: m.discard("absent").discard("turn"),
        lambda m: m.update({"steps": 1}, {"mine": 2}),
        lambda m: m.update_with(max, {"steps": 99, "turn": 0}),
        lambda m: m + {"a": 1} | {"b": 2},
        lambda m: m.transform(["steps"], inc, ["data", "a", "b"], 1, ["reason"], discard),
        lambda m: m.evolver().set("a", 1).remove("turn").persistent(),
        lambda m: pickle.loads(pickle.dumps(m.set("mine", 1))),
        copy.deepcopy,
        lambda m: m.copy(),
    ],
)
def test_a_state_does_what_a_pmap_does_and_stays_a_state(change):
    ours, theirs = change(STATE), change(pmap(dict(STATE.items())))
    assert type(ours) is State and isinstance(ours, PMap)
    assert ours == theirs and theirs == ours and not ours != theirs  # noqa: SIM202
    assert dict(ours) == dict(theirs) and len(ours) == len(theirs) and hash(ours) == hash(theirs)
    assert set(ours.keys()) == set(theirs) and all(key in ours for key in theirs)
    assert thaw(ours).keys() == dict(theirs).keys() and freeze(ours).keys() == theirs.keys()


def test_a_state_never_changes():
    for change in (lambda: setattr(STATE, "status", "idle"), lambda: delattr(STATE, "status")):
        with pytest.raises(AttributeError, match="never changes"):
            change()
    with pytest.raises(TypeError):
        STATE["status"] = "idle"
    assert STATE.set("status", STATE.status) is STATE and start() != STATE and STATE != 1
    assert STATE.get("absent") is None and not hasattr(STATE, "absent")
    assert STATE.set("mine", 1).mine == 1


def test_a_state_prints_briefly():
    assert repr(start()) == "<State idle: 0 messages>"
    assert str(STATE) == "<State done: 4 messages, answer 'one', 1,234 tokens>"
    halted = fold(start(), [Ask("q"), SetData("k", [1]), Halt("stop")])
    assert repr(halted) == (
        "<State halted: 1 message, the last Message('user', 'q'), reason 'stop', data {'k': [1]}>"
    )
    assert len(repr(fold(start(), [SetData("k", "x" * 9999), Ask("q" * 9999)]))) < 300
    assert "one" in STATE._repr_html_()


@dataclass(frozen=True)
class Apply:
    name: str


CHANGES = {
    "assoc_in": lambda state: toolz.assoc_in(state, ["data", "cart"], ["tea"]),
    "update_in": lambda state: toolz.update_in(state, ["data", "cart"], lambda _: ("tea",)),
    "merge": lambda state: toolz.merge(state, {"data": {"cart": ["tea"]}, "mine": {"a": [1]}}),
    "append": lambda state: state.transform(["data", "cart"], lambda c: c.append({"a": [1]})),
    "extend": lambda state: state.transform(["data", "cart"], lambda c: c.extend([1, [2]])),
    "set": lambda state: state.transform(["data", "cart"], lambda c: c.set(0, [3]).append(4)),
    "evolve": lambda state: state.transform(["data", "cart", 0], [5], ["data", "s"], {6}),
    "say": lambda state: state.set("messages", state.messages.append(Message("user", "more"))),
    "redact": lambda state: state.set("messages", state.messages.set(0, Message("user", "***"))),
    "list": lambda state: toolz.assoc(state, "messages", list(state.messages)[2:]),
    "part": lambda state: {"data": {}},
    "none": lambda state: None,
    "text": lambda state: state.set("messages", ["text"]),
}


@step.register
def _apply(state: State, decision: Apply):
    return CHANGES[decision.name](state)


@pytest.mark.parametrize("name", ["assoc_in", "update_in", "merge"])
def test_a_transition_may_be_written_with_toolz(name):
    trace = Trace([Ask("q"), Apply(name), Finish("yes")])
    assert type(trace.states[2]) is State and isinstance(trace.state.data["cart"], PVector)
    assert trace.state.data == {"cart": ["tea"]}
    check_laws(trace)


def test_whatever_is_added_to_a_frozen_list_is_frozen():
    names = ["assoc_in", "append", "extend", "set", "evolve"]
    trace = Trace([Ask("q"), *map(Apply, names)])
    assert trace.state.data == {"cart": [[5], {"a": [1]}, 1, [2], 4], "s": {6}}
    check_laws(trace)  # it finds any list, dict or set in a state


def test_a_transition_may_change_the_history():
    before = fold(start(), [Ask("q"), Finish("yes"), Ask("r")])
    for name, shared in (("say", 3), ("redact", 0), ("list", 0)):
        messages = step(before, Apply(name)).messages
        assert [message.at for message in messages] == list(range(len(messages)))
        assert in_common(before.messages, messages) == shared


def test_a_transition_must_return_a_whole_state():
    for name in ("part", "none"):
        with pytest.raises(UsageError, match=r"The step for Apply returned .*, not a state"):
            step(STATE, Apply(name))
    with pytest.raises(TypeError, match="only Messages, not a str"):
        step(STATE, Apply("text"))


def test_step_has_the_attributes_of_singledispatch():
    class Special(Apply):
        pass

    assert step.registry[Apply] is step.dispatch(Special) is _apply
    assert step.dispatch(Ask)(start(), Ask("q")) == step(state=start(), decision=Ask("q"))
    with pytest.raises(UsageError, match="Ask is built in"):
        step.register(Ask, _apply)
    with pytest.raises(UsageError, match="parameter number 2"):
        step.register(lambda state, decision: state)


def test_a_union_registers_each_of_its_members():
    one, other = (make_dataclass(name, [], frozen=True) for name in ("UnionOne", "UnionOther"))
    step.register(one | other)(lambda state, decision: state.set("steps", 7))
    assert step(STATE, one()).steps == step(STATE, other()).steps == 7


EVENTS = [
    Delta("a"),
    ReasoningDelta("a"),
    ArgumentsDelta(0, "f", "{"),
    Progress("c1", "half", 1, 2),
    ChildDelta("c1", "a"),
    PartialAnswer(freeze({"a": [1]})),
]


@pytest.mark.parametrize("ours", [*EVENTS, Halt()], ids=lambda ours: type(ours).__name__)
def test_a_users_decision_may_have_the_name_of_one_of_ours(ours, tmp_path):
    theirs = make_dataclass(type(ours).__name__, [("text", str)], frozen=True)
    step.register(theirs, lambda state, decision: state.set("said", decision.text))
    save(Trace([theirs("hello")]), tmp_path / "t.jsonl")
    assert load(tmp_path / "t.jsonl").state["said"] == "hello"
    assert from_json(to_json(ours)) == ours


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: Deny("a", None), "Deny's reason must be text, not NoneType"),
        (lambda: Hold(7, "why"), "Hold's call_id must be text, not int"),
        (lambda: Halt(withdraw="1"), "Halt's withdraw must be a whole number"),
        (lambda: Reject("no", usage=3), "Reject's usage must be a Usage"),
        (lambda: Finish("yes", seconds="1"), "Finish's seconds must be a number"),
        (lambda: Finish("yes", reason=1), "Finish's reason must be text"),
        (lambda: Compact(None, 1), "Compact's summary"),
        (lambda: Handoff(agent_of()), "Handoff's to must be text, not Agent"),
        (lambda: Offer(add="f"), "Offer's add must be a list, not 'f'"),
        (lambda: Act(Call("f")), "Act's calls must be a list"),
        (lambda: Act(["f"]), "Act's calls must be a Call"),
        (lambda: Configure(max_steps=1.5), "Configure's max_steps"),
        (lambda: Message("system", "x"), "Message's role must be one of"),
        (lambda: SetData(1, 1), "SetData's key"),
        (lambda: Finish(), r"Finish\(\): missing a required argument: 'text'"),
        (lambda: Finish("a", "b"), "too many positional"),
        (lambda: Finish("a", text="b"), "multiple values"),
        (lambda: Finish("a", txet="b"), "unexpected keyword argument 'txet'"),
    ],
)
def test_a_field_that_could_not_be_stored_is_refused_at_the_door(make, why):
    with pytest.raises(TypeError, match=why):
        make()


def test_what_is_accepted_survives_save_and_load(tmp_path):
    first = fold(start(), [Ask("q"), Act([Call("f", id="a")])]).set("data", {"pair": (1, (2,))})
    trace = Trace([Observe("a", "failed", error=1, seconds=1)], first).with_meta(task=[7])
    save(trace, tmp_path / "t.jsonl")
    loaded = load(tmp_path / "t.jsonl")
    assert loaded == trace and loaded.state == trace.state and loaded.meta == {"task": [7]}
    assert loaded[0].error is True and trace.with_meta(task=8) == trace
    assert pickle.loads(pickle.dumps(trace[1:])).meta == trace.meta


def test_traces_with_different_first_states_differ():
    assert Trace([Ask("q")], step(start(), SetData("k", 1))) != Trace([Ask("q")])
