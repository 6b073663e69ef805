"""Functions and other kinds as tools."""

import asyncio
import datetime
import enum
import pickle
import threading
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, partial, singledispatch

import pytest
from pydantic import BaseModel
from toolz import curry

from fagent import (
    Act,
    Call,
    Context,
    Image,
    Offer,
    Result,
    SetData,
    ToolError,
    ToolSpec,
    UsageError,
    run,
    to_json,
    tool,
)
from fagent.tools import describe, invoke, list_tools, to_text
from fagent.tools.functions import functions_of
from tests.kit import act, add, agent_of, boom, contents, echo


def result(function, arguments="{}", **options):
    name = agent_of(tools=[function]).config.tools[0].name
    trace = run(agent_of(Act([Call(name, arguments)]), "ok", tools=[function], **options), "q")
    return trace.state["messages"][2]


class Size(enum.Enum):
    SMALL = "small"


class Address(BaseModel):
    city: str


@dataclass
class Item:
    size: Size


def ship(to: Address, items: list[Item], note: int | str | None = None, *, fast: bool = False):
    """Ship an order.

    Args:
        to: Where it goes.
    """
    return repr((to, items, note, fast))


def test_the_schema_comes_from_the_signature_and_the_docstring():
    (spec,) = agent_of(tools=[ship]).config.tools
    schema = spec.schema
    assert (spec.name, spec.description) == ("ship", "Ship an order.")
    assert list(schema["properties"]) == ["to", "items", "note", "fast"]
    assert schema["required"] == ["to", "items"]
    assert schema["properties"]["to"]["description"] == "Where it goes."


def test_arguments_arrive_as_their_types():
    told = result(ship, {"to": {"city": "Oslo"}, "items": [{"size": "small"}], "note": "7"})
    assert told.content == repr((Address(city="Oslo"), [Item(Size.SMALL)], "7", False))


@pytest.mark.parametrize(
    "arguments", ["", '{"a": ', "[]", "7", "null", '{"a": "x"}', '{"z": 1}', '{"a": NaN}']
)
def test_a_bad_call_never_runs_and_its_neighbour_does(arguments):
    ran = []

    def count(a: float = 0) -> str:
        ran.append(a)
        return "ran"

    trace = run(
        agent_of(Act([Call("count", arguments), Call("count", {"a": 5})]), "ok", tools=[count]), "q"
    )
    assert ran == [5] and [m.error for m in trace.state["messages"][2:4]] == [True, False]


def test_equal_and_empty_ids_all_run():
    calls = [Call("add", {"a": n}, id) for n, id in enumerate(["x", "x", "", ""])]
    assert contents(run(agent_of(Act(calls), Act(calls), "ok"), "q")) == list("01230123")


def test_failures_become_results_that_a_model_can_act_on():
    def polite():
        raise ToolError("Try a city.")

    assert "The tools are: add, echo" in contents(run(agent_of(act("nope"), "ok"), "q"))[0]
    assert result(boom).content == "RuntimeError: it broke"
    assert (result(polite).content, result(polite).error) == ("Try a city.", True)


def test_timeouts(go):
    released = threading.Event()

    def hang():
        released.wait(30)

    async def ahang():
        await asyncio.sleep(30)

    tools = [tool(hang, timeout=0.02), tool(ahang, timeout=0.02)]
    trace = go(agent_of(act("hang"), act("ahang"), "ok", tools=tools), "q")
    released.set()
    assert ["timed out" in text for text in contents(trace)] == [True, True]


def lookup(user: str, query: str, context: Context) -> str:
    return f"{user} {query} {context.deps} {context.call.name} {context.state['turn']}"


def test_the_model_sets_neither_the_context_nor_what_a_partial_bound():
    bound = partial(lookup, user="me")
    assert list(agent_of(tools=[bound]).config.tools[0].schema["properties"]) == ["query"]
    assert result(bound, {"query": "q"}, deps="db").content == "me q db lookup 1"
    assert result(bound, {"query": "q", "user": "root"}).error
    assert result(bound, {"query": "q", "context": {}}).error


def test_deps_never_reach_a_trace():
    agent = agent_of(act("add", a=1), "ok", deps="hunter2")
    assert "hunter2" not in str([to_json(d) for d in run(agent, "q")]) + repr(agent)


def test_methods_are_tools():
    class Till:
        rate = 3

        @tool(idempotent=True)
        def price(self, n: int) -> int:
            return n * self.rate

    assert result(Till().price, {"n": 2}).content == "6" and Till().price(1) == 3


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(UsageError, match="'add'"):
        agent_of(tools=[add, tool(echo, name="add")])


def test_results_become_text_by_a_singledispatch():
    class Money:
        pass

    to_text.register(Money, lambda money: "$5")
    value = {"paid": Money(), "on": datetime.date(2020, 1, 2), "to": Address(city="北京")}
    assert to_text(value) == '{"paid": "$5", "on": "2020-01-02", "to": {"city": "北京"}}'


def test_a_long_result_keeps_its_head_and_its_tail():
    head, mark, tail = result(echo, {"text": f"BEGUN{'x' * 59_989}FAILED"}).content.splitlines()
    assert (head[:5], tail[-6:], len(head + tail)) == ("BEGUN", "FAILED", 50_000)
    assert mark == "[Cut here: 50,000 of 60,000 characters shown.]"


def test_no_repr_shows_what_a_tool_was_given():
    bound = tool(partial(lookup, user="hunter2"))
    assert repr(bound) == "<Tool lookup>"
    assert "hunter2" not in repr(list(functions_of(bound.kind)))


def test_a_tool_can_show_an_image():
    image = Image.from_bytes(b"png", "image/png")
    assert result(tool(lambda: image, name="shot")).images == (image,)


def test_a_tool_changes_data_and_the_tools_on_offer():
    def log_in() -> Result:
        return Result("welcome", decisions=[SetData("user", "u1"), Offer(add=["add"])])

    tools = [log_in, tool(add, hidden=True)]
    trace = run(agent_of(act("add", a=1), act("log_in"), act("add", a=1), "ok", tools=tools), "q")
    assert "no tool named 'add'" in contents(trace)[0] and contents(trace)[2] == "1"
    assert trace.state["data"] == {"user": "u1"}


def test_a_singledispatch_function_is_a_set_of_tools():
    @dataclass
    class Move:
        """Walk."""

        steps: int

    @dataclass
    class Stop:
        pass

    @singledispatch
    def robot(command):
        raise NotImplementedError

    robot.register(Move, lambda move: f"moved {move.steps}")
    robot.register(Stop, lambda stop: "stopped")
    trace = run(agent_of(act("Move", steps=2), act("Stop"), "ok", tools=[robot]), "q")
    assert contents(trace) == ["moved 2", "stopped"] and trace[0].tools[0].description == "Walk."


def test_a_kind_and_a_source_of_your_own(go):
    @dataclass
    class Constant:
        value: str

    @dataclass
    class Shelf:
        name: str
        books: list

    describe.register(Constant, lambda kind: ToolSpec("constant"))
    invoke.register(Constant, lambda kind, context: kind.value)
    list_tools.register(Shelf, lambda shelf: [ToolSpec(book) for book in shelf.books])
    invoke.register(Shelf, lambda shelf, context: f"read {context.call.name}")
    shelf = Shelf("shelf", ["odes"])
    agent = agent_of(
        act("constant"), act("odes"), "a", act("sagas"), "b", tools=[Constant("c"), shelf]
    )
    first = go(agent, "q")
    shelf.books.append("sagas")
    assert contents(go(agent, "q", after=first)) == ["c", "read odes", "read sagas"]


@tool(timeout=5)
def decorated() -> str:
    return "here"


def test_agents_pickle():
    agent = agent_of(act("decorated"), "ok", tools=[decorated])
    assert run(pickle.loads(pickle.dumps(agent)), "q") == run(agent, "q")


@pytest.mark.parametrize(
    "bound",
    [
        lru_cache(partial(lookup, user="me", context=None)),
        curry(lookup, user="me"),
        partial(tool(lookup, timeout=5), user="me"),
    ],
)
def test_a_bound_argument_stays_bound_under_any_wrapper(bound):
    (spec,) = agent_of(tools=[bound]).config.tools
    assert (spec.name, list(spec.schema["properties"])) == ("lookup", ["query"])


def test_decimals_keep_their_digits_and_a_default_of_none_may_be_given():
    def pay(amount: Decimal, note: str = None):  # noqa: RUF013
        return f"{amount} {note}"

    assert (
        result(pay, '{"amount": 12345678901234567.89, "note": null}').content
        == "12345678901234567.89 None"
    )
