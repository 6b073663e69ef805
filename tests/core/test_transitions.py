"""The table of transitions: a state, a decision, and each key that changes, with its new value."""

# ruff: noqa: E501 (a row of the table reads best on few lines)

from dataclasses import replace

import pytest

from fagent import (
    Act,
    Approve,
    Ask,
    Call,
    Child,
    Compact,
    Configure,
    Deny,
    File,
    Finish,
    Halt,
    Handoff,
    Hold,
    Image,
    Interrupt,
    InvalidDecision,
    Listed,
    Nudge,
    Observe,
    Offer,
    Opaque,
    Reject,
    Resume,
    SetData,
    Steer,
    ToolSpec,
    Usage,
    effects,
    fold,
    held,
    ran,
    spent,
    start,
    step,
)
from fagent.core.decisions import Doubt, Rewrite, Unknown
from fagent.core.effects import request


def seen(state):
    """All that a user or the loop can tell of a state, in short."""
    return {
        "messages": [text_of(message) for message in state.messages],
        **{key: state[key] for key in ("status", "answer", "reason", "steps", "turn", "usage")},
        "data": state.data,
        "question": state.question_index,
        "due": [getattr(getattr(e, "call", None), "id", type(e).__name__) for e in effects(state)],
        "held": [(call.id, call.arguments, reason) for call, reason in held(state)],
        "ran": [(call.id, call.arguments, failed) for call, failed in ran(state)],
        "spent": spent(state),
        "doubts": sorted(doubt.call.name for doubt in state.doubts),
        "steering": list(state.steering),
        "speaker": state.setup.speaker.name,
        "tools": [spec.name for spec in state.setup.tools],
        "system": request(state).system,
        "thinking": state.thinking_children,
        "unknown": state.unknown,
    }


def text_of(message):
    flags = [name for name in ("error", "note", "steering") if getattr(message, name)]
    ids = [call.id for call in message.calls] + [message.call_id or ""]
    return " ".join(filter(None, [message.role, *flags, *ids, message.content]))


F, G = Call("f", id="a"), Call("g", id="b")
COST = Usage(3, 2, cost=5)
SPECS = [ToolSpec("f"), ToolSpec("g")]
MATE = Configure(name="mate", system="mate's", tools=[ToolSpec("h")])
TEAM = Configure(name="boss", tools=SPECS, hidden=["g"], team=[MATE])
NOTIFY = Doubt(Call("Notify"), effect=True)

IDLE = []
THINKING = [Ask("q")]
DONE = [*THINKING, Finish("yes", reason="early")]
ONE = [*THINKING, Act([F])]
TWO = [*THINKING, Act([F, G])]
HELD = [*ONE, Hold("a", "why")]
IN_DOUBT = [*ONE, Interrupt("a", key="k")]
HELD_IN_DOUBT = [*IN_DOUBT, Hold("a", "why", True, doubt=Doubt(Call("f"), key="k"))]
HALTED = [*THINKING, Halt("stop")]
SUB = [*ONE, Child("a", Ask("task"))]
SUB_HELD = [*SUB, Child("a", Act([G])), Child("a", Hold("b", "why"))]
EFFECT_HELD = [*THINKING, Hold("Notify", "why", True, doubt=NOTIFY)]
LIMITED = [Configure(max_steps=1), *ONE]

Q, CALL, CALLS = "user q", "assistant a", "assistant a b"
THINKS = {"status": "thinking", "due": ["Think"]}
STOPS = {"status": "halted", "due": []}
REPLY = {"steps": 1, "turn": 1, "spent": (1, 0)}
LEFT = "Interrupted: this call has no result, and may or may not have taken effect."
UNKNOWN = "Interrupted with an unknown outcome, and not run again"
SUMMARY = "user note Summary of the conversation so far:\ns"
A_RAN, B_RAN, A_FAILED = ("a", "{}", False), ("b", "{}", False), ("a", "{}", True)

# fmt: off
TABLE = [
    # Questions
    (IDLE, Ask("q"), THINKS | {"messages": [Q]}),
    (DONE, Ask("r"), THINKS | {"messages": [Q, "assistant yes", "user r"], "question": 2,
                               "answer": None, "reason": None, "steps": 0}),
    (HALTED, Ask("r"), THINKS | {"messages": [Q, "user r"], "question": 1, "reason": None}),
    ([*TWO, Observe("b", "B", decisions=[Finish("no"), SetData("k", 1)])], Ask("r"),
     THINKS | {"messages": [Q, CALLS, f"tool error a {LEFT}", "tool b B", "user r"],
               "question": 4, "steps": 0, "data": {"k": 1}}),
    (IN_DOUBT, Ask("r"), THINKS | {"messages": [Q, CALL, f"tool error a {LEFT}", "user r"],
                                   "question": 3, "steps": 0, "ran": [A_FAILED]}),
    ([*HELD_IN_DOUBT, Approve("a")], Ask("r"),
     THINKS | {"messages": [Q, CALL, f"tool error a {LEFT}", "user r"], "question": 3, "steps": 0,
               "ran": [A_FAILED], "doubts": ["f"]}),
    (SUB, Ask("r"), THINKS | {"messages": [Q, CALL, f"tool error a {LEFT}", "user r"],
                              "question": 3, "steps": 0, "thinking": 0}),
    (DONE, Nudge(), THINKS | {"answer": None, "reason": None, "steps": 0}),
    (IDLE, Nudge(), THINKS),
    # Steering
    (IDLE, Steer("s"), THINKS | {"messages": ["user s"]}),
    (HALTED, Steer("s"), THINKS | {"messages": [Q, "user s"], "question": 1, "reason": None}),
    (THINKING, Steer("s"), {"messages": [Q, "user steering s"]}),
    (THINKING, Steer("s", late=True), {"steering": ["s"]}),
    (HELD, Steer("s"), {"steering": ["s"]}),
    ([*ONE, Steer("s")], Observe("a", "A"),
     THINKS | {"messages": [Q, CALL, "tool a A", "user steering s"], "steering": [], "ran": [A_RAN]}),
    ([*THINKING, Steer("s", late=True), Steer("t", late=True)], Finish("yes"),
     {"messages": [Q, "assistant yes", "user s", "user steering t"], "steering": [], "question": 2,
      "turn": 1, "spent": (1, 0)}),
    ([*ONE, Steer("s")], Observe("a", "A", decisions=[Finish("yes"), Halt()]),
     THINKS | {"messages": [Q, CALL, "tool a A", "assistant yes", "user s"], "steering": [],
               "question": 4, "steps": 0, "turn": 2, "spent": (2, 1), "ran": [A_RAN]}),
    ([*THINKING, Steer("s", late=True)], Reject("no"),
     REPLY | {"messages": [Q, "user error note no", "user steering s"], "steering": []}),
    ([*THINKING, Steer("s", late=True)], Halt(),
     STOPS | {"messages": [Q, "user steering s"], "steering": [], "reason": "halted"}),
    ([*THINKING, Steer("s", late=True)], Ask("r"),
     {"messages": [Q, "user steering s", "user r"], "steering": [], "question": 2}),
    ([*THINKING, Steer("s"), Steer("t")], Halt(steers=[1]),
     STOPS | {"messages": [Q, "user steering t"], "reason": "halted"}),
    # Replies
    (THINKING, Act([F], "t", usage=COST),
     REPLY | {"messages": [Q, "assistant a t"], "status": "acting", "due": ["a"], "usage": COST,
              "spent": (1, 1)}),
    ([*ONE, Observe("a", "A")], Act([F, Call("f"), Call("f", id="x/y"), Call("f", id="call_1_0")]),
     {"messages": [Q, CALL, "tool a A", "assistant call_1_0 call_1_1 call_1_2 call_1_3"],
      "status": "acting", "due": ["call_1_0", "call_1_1", "call_1_2", "call_1_3"], "steps": 2,
      "turn": 2, "spent": (2, 5)}),
    (THINKING, Act([Call("f", id="call_0_1"), Call("f")]),
     REPLY | {"messages": [Q, "assistant call_0_1 call_0_1_"], "status": "acting",
              "due": ["call_0_1", "call_0_1_"], "spent": (1, 2)}),
    (THINKING, Finish("yes", reason="early", usage=COST),
     REPLY | {"messages": [Q, "assistant yes"], "status": "done", "due": [], "answer": "yes",
              "reason": "early", "usage": COST}),
    ([*THINKING, Reject("no", usage=COST)], Finish("yes", usage=Usage(1, 1)),
     {"messages": [Q, "user error note no", "assistant yes"], "status": "done", "due": [],
      "answer": "yes", "usage": Usage(4, 3, cost=None), "steps": 2, "turn": 2, "spent": (2, 0)}),
    (THINKING, Reject("no", "t"), REPLY | {"messages": [Q, "assistant t", "user error note no"]}),
    (THINKING, Reject("no", " ", final=True),
     REPLY | STOPS | {"messages": [Q, "user error note no"], "reason": "no"}),
    ([Configure(max_retries=0), *THINKING], Reject("no"),
     REPLY | STOPS | {"messages": [Q, "user error note no"],
                      "reason": "1 unusable replies in a row; the last: no"}),
    ([Configure(max_steps=1), *THINKING], Reject("no"),
     REPLY | STOPS | {"messages": [Q, "user error note no"], "reason": "reached max_steps=1"}),
    # Results
    (ONE, Observe("a", "A", True), THINKS | {"messages": [Q, CALL, "tool error a A"],
                                             "ran": [A_FAILED]}),
    (ONE, Observe("a", "A", ruled=True), THINKS | {"messages": [Q, CALL, "tool a A"]}),
    (ONE, Observe("a", "A", ran=False), THINKS | {"messages": [Q, CALL, "tool a A"]}),
    (ONE, Observe("a", "A", ruled=True, ran=True, request=replace(F, arguments="{ }")),
     THINKS | {"messages": [Q, CALL, "tool a A"], "ran": [("a", "{ }", False)]}),
    (ONE, Observe("a", "A", validated='{"n": 1}'),
     THINKS | {"messages": [Q, CALL, "tool a A"], "ran": [("a", '{"n": 1}', False)]}),
    (TWO, Observe("b", "B", decisions=[SetData("k", 1)]), {"due": ["a"], "ran": [B_RAN]}),
    ([*TWO, Observe("b", "B", decisions=[SetData("k", "b")])],
     Observe("a", "A", decisions=[SetData("k", "a")]),
     THINKS | {"messages": [Q, CALLS, "tool a A", "tool b B"], "data": {"k": "b"},
               "ran": [A_RAN, B_RAN]}),
    ([*TWO, Observe("b", "B", decisions=[SetData("k", "b")])],
     Observe("a", "A", decisions=[SetData("k", "a")], after=["b"]),
     THINKS | {"messages": [Q, CALLS, "tool a A", "tool b B"], "data": {"k": "a"},
               "ran": [B_RAN, A_RAN]}),
    ([TEAM, *TWO, Observe("a", "A", decisions=[Handoff("mate")])],
     Observe("b", "B", decisions=[Offer(["g"]), SetData("k", 1)]),
     THINKS | {"messages": [Q, CALLS, "tool a A", "tool b B"], "ran": [A_RAN, B_RAN],
               "speaker": "mate", "tools": ["h"], "system": "mate's", "data": {"k": 1}}),
    (LIMITED, Observe("a", "A"), STOPS | {"messages": [Q, CALL, "tool a A"], "ran": [A_RAN],
                                          "reason": "reached max_steps=1"}),
    (LIMITED, Observe("a", "A", decisions=[Finish("yes")]),
     {"messages": [Q, CALL, "tool a A", "assistant yes"], "ran": [A_RAN], "status": "done",
      "due": [], "answer": "yes", "steps": 2, "turn": 2, "spent": (2, 1)}),
    ([*ONE, Halt()], Observe("a", "A"), {"messages": [Q, CALL, "tool a A"], "ran": [A_RAN]}),
    ([*TWO, Halt()], Observe("a", "A"), {"ran": [A_RAN]}),
    # Holds and verdicts
    (ONE, Hold("a", "why"), {"status": "waiting", "due": [], "held": [("a", "{}", "why")]}),
    (TWO, Hold("a", "why"), {"due": ["b"], "held": [("a", "{}", "why")]}),
    (HELD, Approve("a"), {"status": "acting", "due": ["a"], "held": []}),
    (HELD, Deny("a"), THINKS | {"messages": [Q, CALL, "tool error a Denied, so it did not run."],
                                "held": []}),
    (ONE, Deny("a", "no", ruled=True),
     THINKS | {"messages": [Q, CALL, "tool error a Denied, so it did not run: no"]}),
    ([*HELD, Approve("a", {"n": 2})], Hold("a~2", "more"),
     {"status": "waiting", "due": [], "held": [("a~2", '{"n": 2}', "more")]}),
    ([*HELD, Approve("a", {"n": 2})], Observe("a", "A"),
     THINKS | {"messages": [Q, CALL, 'tool a [A person changed the arguments to {"n": 2}]\nA'],
               "ran": [("a", '{"n": 2}', False)]}),
    ([*HELD, Approve("a"), Hold("a~2", "more")], Observe("a~2", "A"),
     THINKS | {"messages": [Q, CALL, "tool a A"], "ran": [A_RAN], "held": []}),
    (HELD, Halt(), {"status": "halted", "reason": "halted", "held": []}),
    ([*HELD, Halt()], Resume(), {"status": "waiting", "reason": None, "held": [("a", "{}", "why")]}),
    # Doubt
    (ONE, Interrupt("a"), {"doubts": ["f"]}),
    (ONE, Hold("a", "why", True),
     {"status": "waiting", "due": [], "held": [("a", "{}", "why")], "doubts": ["f"]}),
    (ONE, Observe("a", "late", True, doubt=Doubt(Call("f"))),
     THINKS | {"messages": [Q, CALL, "tool error a late"], "ran": [A_FAILED], "doubts": ["f"]}),
    (HELD_IN_DOUBT, Approve("a"), {"status": "acting", "due": ["a"], "held": [], "doubts": []}),
    (HELD_IN_DOUBT, Observe("a", "A"), THINKS | {"messages": [Q, CALL, "tool a A"], "held": [],
                                                 "doubts": [], "ran": [A_RAN]}),
    (HELD_IN_DOUBT, Deny("a"), THINKS | {"messages": [Q, CALL, f"tool error a {UNKNOWN}."],
                                         "held": [], "ran": [A_FAILED]}),
    (IN_DOUBT, Observe("a", "no", True, ruled=True),
     THINKS | {"messages": [Q, CALL, "tool error a no"], "ran": [A_FAILED]}),
    ([*TWO, Interrupt("b")], Observe("a", "A", settles=Doubt(Call("g"))),
     {"due": ["b"], "ran": [A_RAN], "doubts": []}),
    (THINKING, Interrupt("Notify", effect=Call("Notify")), {"doubts": ["Notify"]}),
    (THINKING, EFFECT_HELD[-1], {"status": "waiting", "due": [], "doubts": ["Notify"],
                                 "held": [("Notify", "{}", "why")]}),
    (EFFECT_HELD, Approve("Notify"), THINKS | {"held": [], "doubts": []}),
    ([*ONE, EFFECT_HELD[-1]], Approve("Notify"),
     {"status": "acting", "due": ["a"], "held": [], "doubts": []}),
    ([*TWO, EFFECT_HELD[-1]], Observe("a", "A"), {"ran": [A_RAN]}),
    ([*ONE, EFFECT_HELD[-1]], Observe("a", "A"),
     THINKS | {"messages": [Q, CALL, "tool a A"], "ran": [A_RAN], "held": []}),
    ([*EFFECT_HELD, Halt()], Approve("Notify"), {"doubts": []}),
    ([*EFFECT_HELD, Halt()], Resume(),
     {"status": "waiting", "reason": None, "held": [("Notify", "{}", "why")]}),
    ([*EFFECT_HELD, Halt()], Ask("r"), THINKS | {"messages": [Q, "user r"], "question": 1,
                                                 "reason": None}),
    (EFFECT_HELD, Deny("Notify", "no"),
     {"status": "halted", "held": [],
      "reason": "Notify was interrupted with an unknown outcome, and not done again: no"}),
    # Sub-agents
    (ONE, Child("a", Ask("task")), {"thinking": 1}),
    (SUB, Child("a", Act([G], usage=COST)), {"thinking": 0, "usage": COST, "spent": (2, 2)}),
    (SUB_HELD[:-1], SUB_HELD[-1], {"status": "waiting", "due": [], "held": [("a/b", "{}", "why")]}),
    (SUB_HELD[:-1], Hold("a/b", "why"),
     {"status": "waiting", "due": [], "held": [("a/b", "{}", "why")]}),
    (SUB_HELD[:-1], Interrupt("a/b"), {"doubts": ["g"]}),
    (SUB_HELD[:-1], Child("a/b", Ask("deeper")), {"thinking": 1}),
    ([*SUB_HELD[:-1], Interrupt("a/b")], Observe("a/b", "B"),
     {"doubts": [], "thinking": 1, "ran": [("a/b", "{}", False)]}),
    (SUB_HELD, Approve("a/b"), {"status": "acting", "due": ["a"], "held": []}),
    (SUB_HELD, Deny("a/b"), {"status": "acting", "due": ["a"], "held": [], "thinking": 1}),
    ([*SUB_HELD, Observe("a/b", "B")], Observe("a", "A"),
     THINKS | {"messages": [Q, CALL, "tool a A"], "thinking": 0}),
    (SUB, Child("a", Unknown("Jot", "{}")), {"unknown": "Jot"}),
    # Stopping
    (THINKING, Halt("stop", usage=COST), STOPS | {"reason": "stop", "usage": COST}),
    ([*DONE, Ask("r"), Ask("s")], Halt(withdraw=2),
     STOPS | {"messages": [Q, "assistant yes"], "question": 2, "reason": "halted"}),
    ([*TWO, Observe("a", "A"), Child("b", Ask("task"))], Halt(withdraw=1),
     STOPS | {"messages": [], "reason": "halted", "thinking": 0}),
    (HALTED, Resume(), THINKS | {"reason": None}),
    ([*LIMITED, Halt()], Resume(), {"status": "acting", "due": ["a"], "reason": None}),
    # The setup, and data
    (IDLE, TEAM, {"speaker": "boss", "tools": ["f"]}),
    ([*LIMITED, Observe("a", "A")], Configure(max_steps=2), THINKS | {"reason": None}),
    ([*LIMITED, Observe("a", "A")], Configure(max_steps=1), {}),
    (HALTED, Configure(system="s"), {"system": "s"}),
    ([TEAM], Offer(add=["g"]), {"tools": ["f", "g"]}),
    ([TEAM, Offer(add=["g"])], Offer(remove=["f", "g"]), {"tools": []}),
    ([TEAM, Offer(remove=["f"])], Offer(add=["f"]), {"tools": ["f"]}),
    ([TEAM], Handoff("mate"), {"speaker": "mate", "tools": ["h"], "system": "mate's"}),
    ([TEAM, Offer(add=["g"]), Handoff("mate")], Handoff("boss"),
     {"speaker": "boss", "tools": ["f"], "system": ""}),
    ([TEAM, Handoff("mate")], replace(TEAM, team=[replace(MATE, system="new")]), {"system": "new"}),
    ([TEAM, Handoff("mate")], replace(TEAM, team=[]),
     {"speaker": "boss", "tools": ["f"], "system": ""}),
    ([Configure(sources=["x"], system="s"), *THINKING], Listed("x", SPECS, "Use f."),
     {"due": ["Think"], "tools": ["f", "g"], "system": "s\n\nUse f."}),
    ([Configure(sources=["x", "y"]), Listed("y", SPECS[1:], "y's")], Listed("x", SPECS[:1]),
     {"tools": ["f", "g"]}),
    ([Configure(sources=["x"]), Listed("x", SPECS), *THINKING], Listed("x"), {"due": ["Think"]}),
    ([Configure(sources=["x"]), Listed("x", SPECS, "x's")], Configure(), {"tools": [], "system": ""}),
    (IDLE, SetData("k", (1,)), {"data": {"k": [1]}}),
    ([*DONE, Ask("r")], Compact("s", 2, COST),
     {"messages": [SUMMARY, "user r"], "question": 1, "usage": COST, "spent": (2, 0)}),
    ([*DONE, Ask("r")], Compact("s", 1),
     {"messages": [SUMMARY, "assistant yes", "user r"], "spent": (2, 0)}),
    ([*ONE, Steer("t"), Observe("a", "A")], Compact("s", 4),
     {"messages": [SUMMARY, Q, "user steering t"], "question": 1, "spent": (2, 1)}),
    ([Unknown("Jot", "{}")], Unknown("Other", "{}"), {}),
]

REFUSED = [
    (HELD, Ask("r"), r"held calls first: f \(a\)"),
    ([Ask("q", key="k")], Ask("r", key="k"), "asked already"),
    (THINKING, Nudge(), "no answer yet"),
    (THINKING, Act([]), "no calls"),
    (ONE, Finish("yes"), "the model speaks after"),
    (TWO, Observe("c", ""), r"open: a, b\)"),
    (THINKING, Observe("a", ""), r"open: none"),
    ([*TWO, Observe("a", "A")], Observe("a", ""), r"open: b\)"),
    ([*TWO, Observe("a", ""), Observe("b", ""), Act([Call("f", id="c")])], Deny("b"), "open: c"),
    *((TWO, Observe("a", "", decisions=[bad]), "a tool cannot")
      for bad in (Ask("q"), Steer("s"), Act([F]), Reject("no"), F)),
    (ONE, Observe("a", "", decisions=[Offer(["x"])]), "no tools named"),
    (ONE, Approve("a"), "not held"),
    (ONE, Deny("a"), "not held"),
    (HELD, Hold("a", "again"), "held already"),
    (HELD, Approve("a", "[]"), "not a JSON object"),
    (HELD, Child("a", Ask("task")), "is held"),
    *(([*HELD, Approve("a"), Hold("a~2", "more")], stale, "earlier hold")
      for stale in (Approve("a"), Deny("a"), Observe("a~3", ""))),
    (EFFECT_HELD, Approve("Notify", {}), "other arguments"),
    (EFFECT_HELD, Approve("Notify~2"), "no open call"),
    (EFFECT_HELD, Deny("Notify~2"), "no open call"),
    (DONE, EFFECT_HELD[-1], "while the run goes on"),
    (ONE, Hold("a", "why", True, doubt=NOTIFY), "an id of its own"),
    (DONE, Halt(), "nothing to halt"),
    ([*DONE, Ask("r")], Halt(withdraw=2), "unanswered questions"),
    (THINKING, Halt(withdraw=2), "unanswered questions"),
    (THINKING, Halt(withdraw=-1), "unanswered questions"),
    *((ONE, Halt(steers=[index]), "does not steer") for index in (0, 1, 2)),
    (THINKING, Resume(), "only a halted run"),
    ([*THINKING, Halt(withdraw=1)], Resume(), "withdrawn"),
    ([*LIMITED, Observe("a", "A")], Resume(), "max_steps=1"),
    ([TEAM], Handoff("nobody"), r"\['boss', 'mate'\]"),
    ([TEAM], Offer(remove=["x"]), r"\['x'\]"),
    ([TEAM], Listed("x"), "sources of tools"),
    ([Configure(tools=SPECS, sources=["x"])], Listed("x", SPECS), "two tools would be named 'f'"),
    (ONE, Compact("s", 1), "no open calls"),
    (THINKING, Compact("s", 0), "0 < upto <= 1"),
    (THINKING, Compact("s", 2), "0 < upto <= 1"),
    ([*ONE, Observe("a", "A")], Compact("s", 2), "part a call"),
]
# fmt: on


def name_of(value):
    return type(value).__name__ if not isinstance(value, list | dict | str) else ""


@pytest.mark.parametrize(("before", "decision", "changes"), TABLE, ids=name_of)
def test_a_decision_changes_these_keys_and_no_others(before, decision, changes):
    state = fold(start(), before)
    old, new = seen(state), seen(step(state, decision))
    assert {key: new[key] for key in new if new[key] != old[key]} == changes


@pytest.mark.parametrize(("before", "decision", "why"), REFUSED, ids=name_of)
def test_a_senseless_decision_is_refused_with_its_reason(before, decision, why):
    state = fold(start(), before)
    with pytest.raises(InvalidDecision, match=rf"^\w+\(.* while the run is \w+: .*{why}"):
        step(state, decision)


@pytest.mark.parametrize("between", [[Halt(), Resume()], [Ask("r")], [Act([F]), Observe("a", "")]])
def test_only_unusable_replies_in_a_row_count(between):
    state = fold(
        start(), [Configure(max_retries=1), Ask("q"), Reject("no"), *between, Reject("no")]
    )
    assert state.status == "thinking"
    assert step(state, Reject("no")).reason == "2 unusable replies in a row; the last: no"


def test_what_comes_with_a_decision_reaches_its_message():
    image, file, opaque = Image(url="i"), File(url="f"), Opaque("p", "{}")
    decisions = [
        Ask("q", [image], files=[file]),
        Reject("no", "t", opaque=opaque),
        Act([F], opaque=opaque),
        Observe("a", "A", images=[image], files=[file]),
        Finish("yes", opaque=opaque),
    ]
    messages = fold(start(), decisions).messages
    assert [m.opaque for m in messages if m.role == "assistant"] == [opaque] * 3
    assert [(m.images, m.files) for m in (messages[0], messages[4])] == [((image,), (file,))] * 2
    assert [m.at for m in messages] == list(range(6)) and messages[4].name == "f"


@pytest.mark.parametrize("last", [Compact("s", 1), Halt(withdraw=1), Halt(steers=[1])])
def test_edits_are_forgotten_when_the_messages_move(last):
    state = fold(start(), [Ask("q"), Steer("s")])
    edit = (0, replace(state.messages[0], content="x"))
    state = step(state, Reject("no", request=Rewrite(edits=(edit,))))
    assert state.edits == dict([edit]) and step(state, last).edits == {}


def test_the_way_of_handoffs_is_cut_short_by_going_back():
    team = Configure(name="a", team=[Configure(name="b"), Configure(name="c", sources=["x"])])
    state = fold(start(), [team, Handoff("b"), Handoff("c")])
    assert state.setup.via == step(state, team).setup.via == ("b", "c")
    assert state.setup.stale == ("x",)
    assert [step(state, Handoff(to)).setup.via for to in "ab"] == [(), ("b",)]


def test_a_call_keeps_the_key_of_its_first_try():
    state = fold(start(), [*HELD_IN_DOUBT, Approve("a"), Interrupt("a", key="later")])
    assert [doubt.key for doubt in state.doubts] == ["k"] == [state.open_calls[0].key]
    retry = fold(state, [Ask("r"), Act([Call("f", id="b")]), Interrupt("b", key="later")])
    assert retry.open_calls[0].key == "k"
