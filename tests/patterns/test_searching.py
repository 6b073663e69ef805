"""`tool_search`."""

import json
import pickle
from dataclasses import dataclass
from pathlib import Path

import pytest

from fagent import (
    Act,
    Agent,
    Call,
    Finish,
    Offer,
    Result,
    ToolSpec,
    UsageError,
    run,
    sent,
    tool,
)
from fagent.patterns import handoff, tool_search
from fagent.rules import read_result, set_aside
from fagent.testing import check_agent
from fagent.tools import invoke, list_tools
from tests.kit import act, add, agent_of, contents, echo, refund

BFCL = Path(__file__).parents[3] / "shared" / "data" / "bfcl.jsonl"


@dataclass(frozen=True)
class Server:
    """A source of tools, as an MCP server is."""

    specs: tuple
    name: str = "server"


@list_tools.register
def _list(source: Server):
    return source.specs


@invoke.register
def _invoke(source: Server, context):
    return f"ran {context.call.name}"


MANY = Server(
    (
        *(ToolSpec(f"report_{n}", f"Get report number {n}.") for n in range(497)),
        ToolSpec("bookFlight", "Reserve a seat."),
        ToolSpec("weather", "查询城市的天气"),
        ToolSpec("convert", "", {"properties": {"to": {"enum": ["kelvin"]}, "any": True}}),
    )
)


def search(query):
    return act("search_tools", query=query)


def offered(trace):
    """The names of the tools in the last request."""
    return [spec.name for spec in sent(trace.states[-2], trace[-1]).tools]


def test_of_500_tools_only_those_that_were_found_are_sent_and_can_be_called():
    replies = act("bookFlight"), search("booking flights"), act("bookFlight"), "ok"
    agent = tool_search(agent_of(*replies, tools=[MANY, add, echo]), always=[add])
    trace = check_agent(agent, "q")
    assert offered(trace) == ["add", "search_tools", "bookFlight"]
    early, found, late = contents(trace)
    assert early.endswith("The tools are: add, search_tools.")
    assert (found, late) == ("You can now call: bookFlight.", "ran bookFlight")
    assert trace.state.setup.is_read_only("search_tools")
    assert run(pickle.loads(pickle.dumps(agent)), "q") == trace


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("report_321", "report_321"),
        ("the report with number 77", "report_77"),
        ("reserving seats", "bookFlight"),
        ("北京天气", "weather"),
        ("kelvin", "convert"),
        ('"seat" AND (NOT* -x:', "bookFlight"),
        ("zebra", None),
        ("?!", None),
    ],
)
def test_what_a_query_finds_first(query, first):
    trace = run(tool_search(agent_of(search(query), "ok", tools=[MANY])), "q")
    assert offered(trace)[1:2] == ([first] if first else [])
    assert first or "None of the 500 tools" in contents(trace)[0]


def test_the_searches_of_one_reply_add_up_and_the_oldest_finds_go(go):
    queries = "report_1", "report_2", "report_3", "report_2", "report_4"
    searches = Act([Call("search_tools", {"query": query}) for query in queries])
    agent = tool_search(agent_of(searches, "ok", tools=[MANY], parallel=True), limit=1, most=3)
    assert offered(go(agent, "q")) == ["search_tools", "report_2", "report_3", "report_4"]


def test_a_hidden_tool_is_not_found_and_one_that_is_offered_needs_no_search():
    def log_in() -> Result:
        return Result("welcome", [Offer(add=["refund"])])

    tools = [tool(refund, hidden=True), log_in]
    agent = agent_of(search("refund"), act("log_in"), "ok", tools=tools)
    trace = run(tool_search(agent, always=["log_in"]), "q")
    assert contents(trace)[0].startswith("None of") and "refund" in offered(trace)


def test_results_that_are_set_aside_can_still_be_read():
    agent = agent_of("ok", tools=[add, read_result], rules=[set_aside()])
    assert offered(run(tool_search(agent), "q")) == ["read_result", "search_tools"]


def test_a_teammate_is_offered_all_its_own_tools():
    transfer = handoff(Agent(lambda think: Finish("ok"), [add, echo], name="mate"))
    agent = tool_search(agent_of(act("transfer_to_mate"), tools=[transfer]), always=[transfer])
    assert offered(run(agent, "q")) == ["add", "echo"]


def test_a_misspelt_name_is_refused():
    with pytest.raises(UsageError, match="refnud"):
        tool_search(agent_of(), always=["refnud"])


def bfcl_recall(cases):
    """The share of these cases whose tool is found, by the question as it stands, among 500."""
    specs = {}
    asked = []
    for case in cases:
        for function in case["function"]:
            if len(specs) < 500 or function["name"] in specs:
                specs.setdefault(function["name"], ToolSpec(**function))
        (wanted,) = case["ground_truth"][0]
        if wanted in specs and len(case["ground_truth"]) == 1:
            asked.append((case["question"][0][-1]["content"], wanted))
    server = Server(tuple(specs.values()))
    found = [
        wanted in offered(run(tool_search(agent_of(search(query), "ok", tools=[server])), "q"))
        for query, wanted in asked
    ]
    return sum(found), len(found), server


@pytest.mark.shared
def test_real_questions_find_their_tools():
    cases = [json.loads(line) for line in BFCL.read_text(encoding="utf-8").splitlines()]
    found, asked, _ = bfcl_recall(cases[::4])
    assert asked > 80 and found / asked > 0.85
