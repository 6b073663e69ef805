"""`recording`, without pytest's help."""

import asyncio
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fagent import (
    Act,
    Agent,
    Call,
    Chat,
    Divergence,
    FagentError,
    Finish,
    FormatError,
    State,
    Think,
    UsageError,
    arun,
    replay,
    run,
    save,
    step,
    stream,
    tool,
)
from fagent.core.history import History, in_common
from fagent.rules import window
from fagent.testing import check_laws, recording
from fagent.testing.recordings import files as recordings
from fagent.testing.recordings import traces
from tests.core.test_trace import mutated
from tests.kit import Counting, act, add, agent_of, by_hand, contents


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.jsonl"


def twice(path, work, **options):
    with recording(path, "record", **options):
        first = work()
    with recording(path, **options):
        return first, work()


def roller():
    """An agent whose tool never gives the same result twice."""
    numbers = itertools.count()
    roll = tool(lambda: next(numbers), name="roll")
    return agent_of(Act([Call("roll")] * 3), act("roll"), "ok", tools=[roll])


def test_equal_calls_get_their_own_results(path, go):
    agent = roller()
    first, again = twice(path, lambda: [go(agent, "q").state, by_hand(agent, "q").state])
    assert first == again and first[0] != first[1]


@pytest.mark.parametrize("drive", [run, by_hand])
def test_runs_in_threads_match_in_any_order(path, drive):
    agent = roller()
    agents = [agent.replace(system=str(n)) for n in range(6)]
    with recording(path, "record"), ThreadPoolExecutor(6) as pool:
        first = list(pool.map(lambda one: drive(one, "q"), agents))
    with recording(path), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda one: drive(one, "q"), agents[::-1])) == first[::-1]


def test_a_swallowed_divergence_still_fails(path):
    twice(path, lambda: run(agent_of("a"), "q"))
    with pytest.raises(Divergence, match="question"), recording(path):
        run(agent_of("a"), "q")
        with suppress(Exception):
            run(agent_of("a"), "question")


def test_a_missing_recording_says_how_to_make_it(path):
    with pytest.raises(Divergence, match='mode="record"'), recording(path):
        pytest.fail("the block ran")


class Overloaded(ConnectionError):
    def __init__(self, *, status):
        self.status = status

    def __str__(self):
        return f"status {self.status}"


def test_failures_replay_as_failures(path):
    tries = []

    def flaky(think):
        if len(tries) % 2 == 0 and think.turn:
            tries.append(1)
            raise Overloaded(status=529)
        return Finish("ok") if think.turn else act("boom")

    def work():
        with pytest.raises(Overloaded, match="status 529") as caught:
            run(agent := agent_of().replace(model=flaky), "q")
        return run(agent, after=caught.value.trace)

    first, again = twice(path, work)
    assert first == again and again.state["messages"][2].error and tries == [1]


def test_streams_and_timeouts_replay(path):
    async def model(think):
        yield "a"
        await asyncio.sleep(think.system == "slow" and 60)
        yield "b"
        yield Finish("ab")

    def work():
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(arun(Agent(model, system="slow"), "q"), 0.2))
        with stream(Agent(model), "left") as events:
            return [next(events) for _ in range(3)], list(stream(Agent(model), "q"))

    first, again = twice(path, work)
    assert first == again and len(first[1]) == 5


@dataclass
class Counted:
    """Counts what really runs. The second question is where a change comes."""

    thinks: int = 0
    calls: int = 0

    def talk(self, second="two"):
        def model(think):
            self.thinks += 1
            return Counting(2)(think)

        @tool(read_only=True)
        def add(a: int, b: int) -> int:
            self.calls += 1
            return a + b

        chat = Chat(Agent(model, [add]))
        return [chat.ask(question) for question in ("one", second) if question]


def test_healing_pays_only_for_what_comes_after_the_change(path):
    with recording(path, "heal"):
        Counted().talk()
    stamp = path.stat().st_ino, path.stat().st_mtime_ns
    with recording(path, "heal"):
        (same := Counted()).talk()
    assert same == Counted(0, 0) and (path.stat().st_ino, path.stat().st_mtime_ns) == stamp
    with recording(path, "heal"):
        (changed := Counted()).talk("other")
    with recording(path):
        changed.talk("other")
    assert changed == Counted(3, 0)
    with recording(path, "heal"):
        changed.talk(None)
    assert changed == Counted(3, 0) and "other" not in path.read_text()


@pytest.mark.parametrize("kind", [AssertionError, KeyboardInterrupt])
def test_a_failed_recording_leaves_the_old_file(path, kind):
    twice(path, Counted().talk)
    before = path.read_bytes()
    with pytest.raises(kind), recording(path, "record"):
        Counted().talk("other")
        raise kind
    assert path.read_bytes() == before


def test_other_files_are_never_overwritten(path):
    save(run(agent_of("a"), "q"), path)
    with pytest.raises(Divergence, match="remove the saved trace"), recording(path, "record"):
        run(agent_of("a"), "other")
    path.write_text("my notes")
    with pytest.raises(UsageError, match="not a recording"), recording(path, "record"):
        pytest.fail("the block ran")


def test_a_run_inside_a_tool(path):
    asked = []

    def expert() -> str:
        return run(Agent(lambda think: asked.append(1) or Finish("inner")), "q").answer

    agent = agent_of(act("expert"), "ok", "more", tools=[expert])
    twice(path, lambda: run(agent, "q"))
    with recording(path, "heal"):
        run(agent, "again", after=run(agent, "q"))
    with recording(path, live="tools"):
        assert contents(run(agent, "again", after=run(agent, "q"))) == ["inner"]
    assert asked == [1]


def test_a_live_model_never_reaches_a_real_tool(path):
    twice(path, lambda: run(agent_of(act("add", a=1), "old"), "q"))
    unsafe = [tool(lambda a: pytest.fail("it ran"), name="add")]
    with recording(path, live="model"):
        assert contents(run(agent_of(act("add", a=1), "new", tools=unsafe), "other")) == ["1"]
    with pytest.raises(Divergence, match='"a": 2'), recording(path, live="model"):
        run(agent_of(act("add", a=2), "new", tools=unsafe), "q")


def test_replay_with_a_live_model_is_itself_recorded(path):
    trace, numbers = run(agent_of("old"), "q"), itertools.count()
    agent = Agent(lambda think: Finish(str(next(numbers))))
    assert [t.answer for t in twice(path, lambda: replay(trace, agent, live="model"))] == ["0", "0"]


@pytest.mark.parametrize("name", ["SHOP_API_KEY", "github_token", "DB_PASSWORD", "named"])
def test_secrets_are_masked_and_may_differ(path, monkeypatch, name):
    def model(think):
        key = think.system.split()[1]
        yield from (key[:6], key[6:])
        yield Finish(key) if think.turn else act("echo", text=key)

    def work(secret):
        monkeypatch.setenv(name, secret)  # after the recording was opened
        events = stream(agent_of(system=f"key {secret}").replace(model=model), "q")
        return list(events)[-1].text

    options = {
        "secrets": ["named"]
        * (name == "named" and monkeypatch.setenv(name, "unset so far") is None)
    }
    with recording(path, "record", **options):
        work('first"sécret/value')
    assert "first" not in path.read_text() and "value" not in path.read_text()
    with recording(path, live="tools", **options):
        assert work('other"sécret/thing') == 'other"sécret/thing'


def test_a_password_in_a_url_is_masked(path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://app:correct-horse-battery@db/shop")
    twice(path, lambda: run(agent_of(act("echo", text="correct-horse-battery"), "ok"), "q"))
    assert "horse" not in path.read_text()


def test_parts_that_vary(path):
    rows = itertools.count(41)
    agent = agent_of(act("insert"), "ok", tools=[tool(lambda: f"row {next(rows)}", name="insert")])
    with recording(path, "record"):
        run(agent.replace(system="It is 2020-01-01."), "q")
    with recording(path, live="tools", vary=[r"\d{4}-\d\d-\d\d", r"row \d+"]):
        assert contents(run(agent.replace(system="It is 2031-12-31."), "q")) == ["row 42"]


@pytest.mark.parametrize("rules", [(), [window(7)]])
def test_a_recording_is_linear_and_opens_as_a_trace(path, rules):
    def size(turns):
        agent = Agent(Counting(turns), [add], max_steps=None, rules=rules)
        trace, _ = twice(path, lambda: run(agent, "2", after=run(agent, "1")))
        (lane,) = recordings.read(path).lanes
        assert traces.trace_of(lane).state["messages"] == trace.state["messages"]
        return path.stat().st_size

    assert size(200) < 2.1 * size(100)


def test_a_recorded_request_is_compared_with_the_last_without_reading_its_history(path):
    twice(path, lambda: run(Agent(Counting(5), [add]), "q"))
    (lane,) = recordings.read(path).lanes
    histories = [each.asked.messages for each in lane if isinstance(each.asked, Think)]
    assert {type(history) for history in histories} == {History}
    assert [in_common(*pair) for pair in itertools.pairwise(histories)] == [1, 3, 5, 7, 9]


def test_recording_again_gives_the_same_bytes(path):
    agent = agent_of(Act([Call("add", {"a": n}) for n in range(9)]), "once only")
    texts = {twice(path, lambda: run(agent, "q")) and path.read_text() for _ in range(5)}
    assert len(texts) == 1 and texts.pop().count("once only") == 1


def test_editors_change_nothing_and_damage_is_named(path):
    twice(path, Counted().talk)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    with recording(path):
        Counted().talk()
    path.write_bytes(path.read_bytes().replace(b'"Call"', b'"Cal"'))
    with pytest.raises(FormatError, match=r"r.jsonl, line \d+"), recording(path):
        pytest.fail("the block ran")


@settings(max_examples=300)
@given(st.data())
def test_a_mangled_recording_gives_traces_or_our_error(path, data):
    if not (good := path.with_name("good")).exists():
        twice(good, Counted().talk)
    records = mutated(data, [json.loads(line) for line in good.read_text().splitlines()])
    path.write_text("\n".join(map(json.dumps, records if isinstance(records, list) else [records])))
    try:
        assert all(len(traces.trace_of(lane)) >= 0 for lane in recordings.read(path).lanes)
    except FagentError as error:
        assert os.fspath(path) in str(error)


def test_the_laws_catch_an_impure_step():
    @dataclass(frozen=True)
    class Tick:
        pass

    clock = itertools.count()

    @step.register
    def _(state: State, tick: Tick):
        return state.set("time", next(clock))

    with pytest.raises(AssertionError, match="not pure"):
        check_laws(run(agent_of("a"), "q").then(Tick()))


@pytest.mark.parametrize(
    "shown",
    [
        repr,
        json.dumps,
        lambda s: json.dumps(json.dumps(s)),
        lambda s: {"k": [repr(s)]},
        lambda s: "x" * 185 + s,
    ],
)
def test_a_secret_is_masked_when_escaped_or_cut(path, monkeypatch, shown):
    monkeypatch.setenv("API_KEY", secret := "opening-words'\"\\é\nclosing")
    leak = tool(lambda text: shown(text), name="leak", max_chars=200)
    agent = agent_of(Act([Call("leak", json.dumps({"text": secret}))]), "ok", tools=[leak])
    twice(path, lambda: run(agent, "q"))
    assert "opening" not in path.read_text() and "closing" not in path.read_text()


@pytest.mark.parametrize("stand_in", ["o", ""])
def test_a_secret_may_be_a_short_stand_in_on_replay(path, monkeypatch, stand_in):
    for mode, secret in (("record", "a-long-real-secret"), ("replay", stand_in)):
        with recording(path, mode):
            monkeypatch.setenv("API_KEY", secret)
            assert run(agent_of("ok", system=f"token {secret}."), "q").answer == "ok"


def test_healing_with_a_live_model_runs_no_tool_and_a_misspelt_one_is_refused(path):
    twice(path, lambda: run(agent_of(act("add", a=1), "ok"), "q"))
    with pytest.raises(Divergence, match='mode="record"'), recording(path, "heal", live="model"):
        run(agent_of(act("add", a=2), "ok"), "q")
    with pytest.raises(UsageError, match="refnud"), recording(path, live=["refnud"]):
        pytest.fail("the block ran")
