"""`set_aside` and `read_result`."""

import itertools
import json
import pickle
import re

import pytest

from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    Configure,
    Context,
    Finish,
    Image,
    Observe,
    ToolError,
    ToolSpec,
    Trace,
    UsageError,
    effects,
    run,
    sent,
    to_json,
)
from fagent.patterns import handoff
from fagent.rules import read_result, set_aside, window
from fagent.testing import check_agent
from tests.kit import act, agent_of, contents
from tests.rules.test_windows import requests, turn

LOG = (
    "".join(f"test_{n} {'FAILED 北京' if n == 1234 else 'passed'}\n" for n in range(2000))
    + "1 failed"
)
BUILD = Act([Call("build", id="c1")])
START = [Configure(tools=(ToolSpec("read_result"),)), Ask("q")]


def build() -> str:
    return LOG


def reading(text, images=(), **arguments):
    state = Trace([Ask("q"), BUILD, Observe("c1", text, images=images)]).state
    return read_result(Context(state, Call("read_result"), None), **{"id": "c1", **arguments})


def test_the_model_sees_a_stub_and_can_search_the_whole():
    search = act("read_result", id="c1", search="failed 北")
    agent = agent_of(BUILD, search, "ok", tools=[build, read_result], rules=[set_aside()])
    trace = check_agent(agent, "q")
    stub = sent(trace.states[-2], trace[-1]).messages[2].content
    assert stub.startswith("test_0 ") and stub.endswith("1 failed") and len(stub) < 1200
    assert 'read_result with id="c1"' in stub and "FAILED" not in stub
    assert contents(trace) == [LOG, f"offset {LOG.index('test_1234')}: test_1234 FAILED 北京"]
    assert trace.state.setup.is_read_only("read_result")
    assert run(pickle.loads(pickle.dumps(agent)), "q") == trace


def test_the_pages_add_up_to_the_whole():
    pages = []
    offset = 0
    while offset is not None:
        page, _, more = reading(LOG, offset=offset).value.partition("\n[That was")
        pages.append(page)
        offset = int(re.search(r"offset=(\d+)", more)[1]) if more else None
    assert "".join(pages) == LOG and len(pages) == 6


@pytest.mark.parametrize("separator", ["\n", ", "], ids=["many lines", "one long line"])
def test_a_search_finds_each_match_a_page_at_a_time(separator):
    text = separator.join(f"İ (hit) {n:04} {'.' * (n % 90)}" for n in range(400))
    covered = set()
    offset = 0
    while offset is not None:
        page = reading(text, search="(HIT)", offset=offset).value
        assert len(page) < 7000
        for start, line in re.findall(r"^offset (\d+): (.*)$", page, re.MULTILINE):
            assert text.startswith(line, int(start))
            covered |= {int(start) + hit.start() for hit in re.finditer(r"\(hit\)", line)}
        more = re.search(r"offset=(\d+)", page)
        offset = more and int(more[1])
    assert len(covered) == 400


def test_a_wrong_call_is_told_what_to_do():
    assert reading(LOG, search="absent").value == "No line holds 'absent'."
    with pytest.raises(ToolError, match="Give the id from a stub"):
        reading(LOG, id="c2")
    with pytest.raises(ToolError, match="from 0 to 3"):
        reading("abc", offset=-1)


def test_results_become_old_in_steps_so_that_most_requests_extend_the_last():
    trace = Trace([*START, *(decision for n in range(50) for decision in turn(n, size=1000))])
    sent_messages = [think.messages for _, think in requests(set_aside(older_than=20), trace)]
    pairs = itertools.pairwise(sent_messages)
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairs) == 4
    for messages in sent_messages[20:]:
        assert 10 <= sum(len(message.content) > 1000 for message in messages) <= 20


def test_no_result_is_old_before_the_model_has_seen_it():
    trace = Trace([*START, *turn(0, calls=30, size=1000)])
    think = requests(set_aside(older_than=4), trace)[-1][1]
    assert think.messages == trace.state.messages


def test_an_old_image_is_set_aside_and_can_be_seen_again():
    image = Image(url="https://example.com/a.png")
    trace = Trace([*START, BUILD, Observe("c1", "", images=[image]), *turn(1), *turn(2)])
    stub = requests(set_aside(older_than=2), trace)[-1][1].messages[2]
    assert not stub.images and "1 attached" in stub.content
    assert list(reading("", images=[image]).images) == [image]


def test_pages_and_the_results_of_kept_tools_are_shown_whole():
    replies = BUILD, act("read_result", id="c1"), "ok"
    rule = set_aside(400, keep=[build])
    trace = run(agent_of(*replies, tools=[build, read_result], rules=[rule]), "q")
    assert trace[-1].request is None


def test_the_tool_is_required_and_a_teammate_without_it_sees_the_whole():
    with pytest.raises(UsageError, match="read_result"):
        agent_of(rules=[set_aside()])
    mate = Agent(lambda think: Finish(think.messages[2].content), name="mate")
    tools = [build, read_result, handoff(mate)]
    agent = agent_of(BUILD, act("transfer_to_mate"), tools=tools, rules=[set_aside()])
    assert run(agent, "q").answer == LOG


def test_a_stub_is_stored_once():
    replies = [BUILD, *(act("read_result", id="c1", search=f"no {n}") for n in range(9)), "ok"]
    trace = run(agent_of(*replies, tools=[build, read_result], rules=[set_aside()]), "q")
    assert json.dumps([to_json(decision) for decision in trace]).count("[Set aside") == 1


def test_a_window_counts_stubs_and_none_is_made_for_what_it_drops(monkeypatch):
    made = []
    monkeypatch.setattr("fagent.rules.aside._notice", lambda result: made.append(1) or "[stub]")
    state = Trace([*START, *(d for n in range(500) for d in turn(n, size=9000))]).state
    think = window(tokens=4000, step=1)(state, set_aside()(state, effects(state)[0]))
    assert len(think.messages) == 23 and len(made) < 50
