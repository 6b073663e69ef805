"""Law 14: looking back writes nothing, and a recorded result holds only after the same writes."""

import itertools
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fagent import (
    Act,
    Agent,
    Approve,
    Call,
    Divergence,
    Finish,
    FormatError,
    Invoke,
    SetData,
    Think,
    Usage,
    held,
    perform,
    replay,
    run,
    tool,
)
from fagent.patterns import as_tool
from fagent.rules import approval
from fagent.testing import recording
from tests.kit import act, agent_of, contents

IDS = itertools.count()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.jsonl"


@dataclass
class World:
    """Each result shows every write so far, so a result from another world cannot pass for it."""

    written: list = field(default_factory=list)

    def agent(self, *replies, system="", name="agent", **options):
        """A reply is a list of calls: "look", a number to write, or a sub-agent's replies."""

        def look() -> str:
            return f"saw {self.written}"

        def write(n: int) -> str:
            self.written.append(n)
            return f"now {self.written}"

        tools = [tool(look, read_only=True), write]

        def call(step):
            if isinstance(step, list):
                helper = f"helper_{len(tools)}"
                tools.append(as_tool(self.agent(*step, system=system, name=helper)))
                return Call(helper, {"task": helper})
            return Call("look") if step == "look" else Call("write", {"n": step})

        script = [[call(step) for step in reply] for reply in replies]

        def model(think):
            usage = Usage(next(IDS))
            if think.turn >= len(script):
                return Finish(str(contents_of(think)), usage=usage)
            return Act([replace(c, id=f"id{next(IDS)}") for c in script[think.turn]], usage=usage)

        return Agent(model, tools, system, name=name, **options)


def contents_of(think):
    return [message.content for message in think.messages if message.role == "tool"]


def record(path, *replies, **options):
    world = World()
    with recording(path, "record"):
        return run(world.agent(*replies, **options), "q"), world.written


STEP = st.sampled_from(["look", "look", 1, 2])
REPLY = st.lists(STEP, min_size=1, max_size=2)
PLAN = st.lists(REPLY | st.lists(REPLY, max_size=2).map(lambda replies: [replies]), max_size=3)


@st.composite
def plans(draw):
    old = draw(PLAN)
    return old, old[: draw(st.integers(0, len(old)))] + draw(PLAN)


@settings(max_examples=120)
@given(plans(), st.sampled_from(["heal", "accept", "replay", "model", "trace"]))
def test_law_14(path, pair, way):
    old, new = pair
    trace, recorded_writes = record(path, *old)
    truth = run(World().agent(*new), "q").answer
    world = World()
    agent = world.agent(*new, system="Changed.")
    try:
        if way == "trace":
            answer = replay(trace, agent, live="model").answer
        else:
            options = {"live": "model"} if way == "model" else {"mode": way}
            with recording(path, **options):
                answer = run(agent, "q").answer
    except Divergence:
        assert way == "replay" or old != new
    else:
        assert answer == (trace.answer if way == "accept" else truth)
        if way == "heal":
            with recording(path):
                assert run(agent, "q").answer == truth
    assert not set(world.written) & set(recorded_writes)
    assert way == "heal" or not world.written


def test_a_refusal_names_the_skipped_writes_and_both_ways_on(path):
    record(path, [1])
    before = path.read_bytes()
    world = World()
    agent = world.agent([1], ["look"], system="Changed.")
    named = r'skipped: write {"n": 1}(?s:.*)read_only=True(?s:.*)live="tools"'
    with pytest.raises(Divergence, match=named), recording(path, "heal"):
        run(agent, "q")
    assert path.read_bytes() == before and not world.written
    with recording(path, "heal", live="tools"):
        assert contents(run(agent, "q")) == ["now [1]", "saw [1]"]


def test_new_calls_run_while_nothing_has_been_skipped(path):
    record(path, ["look"], [1])
    world = World()
    with recording(path, "heal"):
        trace = run(world.agent(["look"], [2], ["look"], system="Changed."), "q")
    assert contents(trace) == ["saw []", "now [2]", "saw [2]"]


def test_a_recorded_write_is_known_however_it_is_spelt(path):
    record(path, [1], ["look"])
    world = World()
    with recording(path, "heal"):
        trace = run(world.agent(["1"], ["look"], system="Changed."), "q")
    with recording(path):
        assert run(world.agent(system="Changed."), "q") == trace
    assert contents(trace) == ["now [1]", "saw [1]"] and not world.written


@pytest.mark.parametrize(
    ("order", "note", "runs"),
    [
        (7, "LOST  parcel", False),
        (7, "The parcel is lost", False),
        (7, "late", True),
        (8, "lost parcel", True),
    ],
)
def test_a_recorded_write_in_other_words_is_not_run_again(path, order, note, runs):
    paid = []

    def refund(order: int, note: str) -> str:
        paid.append(order)
        return "paid"

    with recording(path, mode="record"):
        run(agent_of(act("refund", order=7, note="lost parcel"), "ok", tools=[refund]), "q")
    reworded = agent_of(act("refund", order=order, note=note), "ok", tools=[refund], system="new")
    refusal = nullcontext() if runs else pytest.raises(Divergence, match="only in its wording")
    with refusal, recording(path, mode="heal"):
        run(reworded, "q")
    assert paid == ([7, order] if runs else [7])


def test_a_reply_that_is_the_same_keeps_its_line(path):
    record(path, ["look", 1], [[[2]]], ["look"], system="Old.")
    before = path.read_text()
    with recording(path, "heal"):
        run(World().agent(["look", 1], [[[2]]], ["look"], system="New."), "q")
    assert path.read_text() == before.replace('"Old."', '"New."')


def test_a_result_from_before_a_held_write_does_not_hold_after_it(path):
    def work(*rules):
        agent = World().agent([1, "look"], rules=rules)
        trace = run(agent, "q")
        return [run(agent, Approve(call.id), after=trace) for call, _ in held(trace.state)]

    for mode in ("record", "replay"):
        with recording(path, mode):
            assert contents(work(approval("write"))[0]) == ["now [1]", "saw []"]
    with pytest.raises(Divergence, match="the writes before it"), recording(path):
        work()


@pytest.mark.parametrize("parallel", [None, True, False])
def test_marks_and_racing_sub_agents_break_no_recording(path, parallel):
    plan = [[1, "look", 2], [[[3], ["look"]], [[4], ["look"]]], ["look"]]
    trace, _ = record(path, *plan, parallel=parallel)
    for _ in range(10):
        with recording(path):
            assert run(World().agent(*plan, parallel=parallel or None), "q").state.answer == (
                trace.answer
            )


@dataclass(frozen=True)
class Page:
    to: str


PAGED = []


@perform.register
def _page(effect: Page, state, agent):
    PAGED.append(effect.to)
    return SetData("paged", True)


def test_an_effect_of_your_own_is_a_write_too(path):
    def page_first(state, effect):
        return Page("ann") if isinstance(effect, Think) and not state.data else effect

    PAGED.clear()
    record(path, rules=[page_first])
    with recording(path, "heal"):
        run(World().agent(system="Changed.", rules=[page_first]), "q")
    with pytest.raises(Divergence, match="skipped: the effect Page"), recording(path, "heal"):
        run(World().agent(["look"], system="Again.", rules=[page_first]), "q")
    assert PAGED == ["ann"]


@pytest.mark.parametrize("base", [False, True])
def test_heal_and_record_mend_conflicts(path, base):
    sides = []
    for system, number in (("Ours.", 1), ("Theirs.", 2)):
        record(path, [number], system=system)
        sides.append(path.read_text().split("\n", 1))
    (header, ours), (_, theirs) = sides
    between = '||||||| base\n"old"\n' if base else ""
    merged = f"{header}\n<<<<<<< HEAD\n{ours}{between}=======\n{theirs}>>>>>>> other\n"
    for mode, written in (("heal", []), ("record", [2])):
        path.write_text(merged, newline="\r\n")
        with pytest.raises(FormatError, match=r"merge conflicts.*heal"), recording(path):
            pytest.fail("the block ran")
        world = World()
        for each in (mode, "replay"):
            with recording(path, each):
                assert contents(run(world.agent([2], system="Both."), "q")) == ["now [2]"]
        assert world.written == written


def test_a_call_that_a_rule_rewrites_matches_with_its_defaults_written_out(path):
    def rewriting(change):
        def rule(state, effect):
            if not isinstance(effect, Invoke):
                return effect
            return replace(effect, call=Call("add", change(effect.call.args), effect.call.id))

        return agent_of(act("add", a=1), "ok", rules=[rule])

    with recording(path, "record"):
        trace = run(rewriting(lambda args: {"a": 5}), "q")
    with recording(path):
        assert contents(run(rewriting(lambda args: args | {"a": 5}), "q")) == ["5"]
    assert replay(trace, rewriting(lambda args: args | {"a": 5})) == trace
    with pytest.raises(Divergence), recording(path):
        run(rewriting(lambda args: {"a": 5, "b": 1}), "q")


def test_a_write_that_was_skipped_inside_a_tool_counts_outside_it(path):
    def work(*more, note=""):
        world = World()

        def delegate(note: str) -> str:
            return run(world.agent([1]), "inner").answer

        tools = [delegate, tool(lambda: str(world.written), name="check", read_only=True)]
        return run(agent_of(act("delegate", note=note), *more, "ok", tools=tools, system=note), "q")

    with recording(path, "record"):
        work()
    with pytest.raises(Divergence, match="skipped: write"), recording(path, "heal"):
        work(act("check"), note="new")
