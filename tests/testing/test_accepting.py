"""`accept` keeps the replies at no cost, where they still make sense."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from fagent import Agent, Divergence, Finish, Think, run, tool
from fagent.patterns import as_tool
from fagent.rules import approval, compact, window
from fagent.testing import recording
from fagent.testing.recordings import files
from tests.durable import stored
from tests.kit import Counting, act, add, agent_of, contents, echo
from tests.testing.test_changes import CHANGES, shouting


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.jsonl"


@dataclass
class Spy:
    turns: int = 3
    asked: int = 0
    model_name = "spy"

    def __call__(self, think):
        self.asked += 1
        return Counting(self.turns)(think)


def talk(agent, second="two"):
    return run(agent, second, after=run(agent, "one"))


@pytest.mark.parametrize("change", sorted(CHANGES.keys() - {"output"}))
def test_a_change_is_accepted_and_unverified_until_healed(path, change):
    agent = Agent(spy := Spy(), [add, echo], "Be brief.", settings={"temperature": 1})
    with recording(path, "record"):
        first = talk(agent)
    changed = agent.replace(**CHANGES[change][0])
    with pytest.raises(Divergence, match='mode="accept"'), recording(path):
        talk(changed)
    for mode in ("accept", "replay", "accept"):
        with recording(path, mode):
            assert talk(changed).state.messages == first.state.messages
    assert spy.asked == 8 and files.read(path).unverified
    if change != "model":
        with recording(path, "heal"):
            talk(changed)
        assert spy.asked == 16 and not files.read(path).unverified


def needs_more(a: int, b: int, c: int) -> int: ...


def reminding(state, effect):
    if not isinstance(effect, Think):
        return effect
    return replace(
        effect, messages=[*effect.messages, replace(state.messages[0], content="!", at=-1)]
    )


@pytest.mark.parametrize("rules", [(), [shouting], [reminding], [window(3)]])
@pytest.mark.parametrize(
    ("changes", "second", "why"),
    [
        ({}, "another", "question"),
        ({"tools": [echo]}, "two", "calls add, which is gone"),
        ({"tools": [tool(needs_more, name="add")]}, "two", "no longer valid"),
        ({"output": int}, "two", "model call 5"),
        ({"max_steps": 1}, "two", "model call 2"),
    ],
)
def test_it_refuses_where_the_replies_make_no_sense(path, rules, changes, second, why):
    agent = Agent(Spy(), [add, echo], rules=rules)
    with recording(path, "record"):
        talk(agent)
    before = path.read_bytes()
    with pytest.raises(Divergence, match=why), recording(path, "accept"):
        talk(agent.replace(system="New.", **changes), second)
    assert path.read_bytes() == before


def test_a_call_that_is_now_held_is_refused(path):
    with recording(path, "record"):
        run(Agent(Spy(), [add]), "q")
    with pytest.raises(Divergence, match="unused"), recording(path, "accept"):
        run(Agent(Spy(), [add], rules=[approval(add)]), "q")


def test_sub_agents_and_summaries_keep_their_own_replies(path):
    def work(mark):
        helper = agent_of("helped", system=f"Help{mark}", name="helper")
        summarise = compact(4, model=lambda think: Finish("gist"), prompt=f"Sum up{mark}")
        calls = [act("helper", task="q"), act("add", a=1), act("add", a=2), "ok"]
        tools = [as_tool(helper), add]
        return run(agent_of(*calls, tools=tools, system=f"Lead{mark}", rules=[summarise]), "q")

    with recording(path, "record"):
        first = work(".")
    for mode in ("accept", "replay"):
        with recording(path, mode):
            assert work("!").state.messages == first.state.messages


def report() -> str:
    return "".join(f"{number:03} " for number in range(100))


def reporter(max_chars):
    return agent_of(act("report"), "ok", tools=[tool(report, max_chars=max_chars)])


@pytest.mark.parametrize(("old", "new"), [(1000, 100), (200, 100), (100, 200), (100, 1000)])
@pytest.mark.parametrize("mode", ["accept", "heal"])
def test_a_changed_max_chars_is_noticed_and_mended_if_the_text_is_known(path, old, new, mode):
    with recording(path, "record"):
        run(reporter(old), "q")
    with pytest.raises(Divergence, match="max_chars"), recording(path):
        run(reporter(new), "q")
    if new > old:
        with pytest.raises(Divergence, match=r"max_chars|no longer holds"), recording(path, mode):
            run(reporter(new), "q")
        return
    expected = contents(run(reporter(new), "q"))
    for each in (mode, "replay"):
        with recording(path, each):
            assert contents(run(reporter(new), "q")) == expected


def documented(a: int, b: int = 0) -> int:
    """Add two numbers.

    Returns:
        Their sum.
    """
    return a + b


@pytest.mark.parametrize("live", [None, "tools"])
def test_an_upgrade_of_format_1(path, live):
    """The release made this file. It had a shorter description, a sliding window and no tails."""
    shutil.copy(Path(__file__).with_name("format-1-upgrade.jsonl"), path)
    calls = [act("add", a=number) for number in range(10)]
    tools = [tool(documented, name="add"), tool(report, max_chars=100)]
    agent = agent_of(act("report"), *calls, "ok", tools=tools, rules=[window(12)], max_steps=None)
    with pytest.raises(Divergence), recording(path, live=live):
        run(agent, "q")
    for mode in ("accept", "replay", "heal", "replay"):
        with recording(path, mode, live=live):
            assert run(agent, "q").answer == "ok"
    assert '"version": 2' in path.read_text()


@pytest.mark.parametrize("mode", ["accept", "heal"])
def test_format_1_with_holds_sub_agents_and_a_summary(path, mode, monkeypatch):
    shutil.copy(Path(stored.__file__).with_name("format-1") / "recording.jsonl", path)
    expected = stored.conversation().state.messages
    monkeypatch.setattr(stored, "AGENT", stored.AGENT.replace(system="Be kind."))
    for each in (mode, "replay"):
        with recording(path, each):
            assert stored.conversation().state.messages == expected
