"""`run` and its siblings."""

import asyncio
import logging
import threading
from contextvars import ContextVar

import pytest
from pydantic import BaseModel

from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    Configure,
    Delta,
    Finish,
    ModelError,
    State,
    Unfinished,
    UsageError,
    arun,
    astream,
    effects,
    load,
    perform,
    run,
    save,
    start,
    step,
    stream,
    tool,
)
from tests.kit import Counting, act, add, agent_of, contents


def test_the_tutorial_agent():
    asked = []

    def weather(city: str) -> str:
        asked.append(city)
        return f"{city} 晴，气温 20℃"

    def model(think):
        last = think.messages[-1]
        if last.role == "tool":
            return Finish(last.content)
        return act("weather", city=last.content[:2]) if "天气" in last.content else Finish("不客气")

    agent = Agent(model, [weather])
    first = run(agent, "北京今天天气怎么样？")
    second = run(agent, "谢谢", after=first)
    assert (first.answer, asked) == ("北京 晴，气温 20℃", ["北京"])
    assert second.state["messages"][:4] == first.state["messages"] and second.answer == "不客气"


def test_the_three_line_loop():
    agent = agent_of(act("add", a=1, b=2), "3")
    state = step(start(agent), Ask("q"))
    while todo := effects(state):
        state = step(state, perform(todo[0], state, agent))
    assert state == run(agent, "q").state and isinstance(state, State)


def test_max_steps_halts_and_a_higher_limit_goes_on(go):
    agent = Agent(Counting(5), [add], max_steps=2)
    halted = go(agent, "q")
    assert (halted.status, contents(halted)) == ("halted", ["1", "2"])
    with pytest.raises(Unfinished, match="max_steps=2"):
        _ = halted.answer
    assert go(agent, after=halted) == halted
    assert go(agent.replace(max_steps=6), after=halted).answer == "5 turns"


def test_a_changed_agent_enters_the_trace_once():
    agent = agent_of("a", "b", "c")
    trace = run(agent, "2", after=run(agent, "1"))
    trace = run(agent.replace(system="new"), "3", after=trace.state)
    assert [type(d) for d in trace] == [Configure, Ask, Finish] and trace[0].system == "new"


def test_calls_of_one_reply_run_at_once_if_the_agent_says_so(go):
    both = threading.Barrier(2, timeout=20)

    def meet() -> str:
        both.wait()
        return "met"

    async def ameet() -> str:
        return await asyncio.to_thread(meet)

    agent = agent_of(Act([Call("meet"), Call("ameet")]), "ok", tools=[meet, ameet], parallel=True)
    assert contents(go(agent, "q")) == ["met", "met"]


def test_or_one_by_one(go):
    events = []

    async def slow(n: int) -> int:
        events.append(n)
        await asyncio.sleep(0.01)
        events.append(n)
        return n

    go(
        agent_of(
            Act([Call("slow", {"n": n}) for n in range(3)]), "ok", tools=[slow], parallel=False
        ),
        "q",
    )
    assert events == [0, 0, 1, 1, 2, 2]


async def test_run_works_inside_an_event_loop_with_async_parts():
    async def model(think):
        await asyncio.sleep(0)
        return Finish(think.messages[-1].content) if think.turn else act("nested")

    async def nested() -> str:
        async def inner(think):
            return Finish("deep")

        return run(Agent(inner), "q").answer

    assert run(Agent(model, [nested]), "q").answer == "deep"


async def test_a_blocking_tool_leaves_the_loop_free():
    released = threading.Event()

    def wait() -> bool:
        return released.wait(20)

    asyncio.get_running_loop().call_later(0.05, released.set)
    assert contents(await arun(agent_of(act("wait"), "ok", tools=[wait]), "q")) == ["true"]


def test_tools_see_the_callers_context_variables(go):
    user = ContextVar("user")
    user.set("u1")
    who = tool(lambda: user.get(), name="who")
    assert contents(go(agent_of(Act([Call("who")] * 2), "ok", tools=[who]), "q")) == ["u1", "u1"]


def talker(think):
    yield "Hel"
    yield "lo"
    yield Finish("Hello")


async def atalker(think):
    for piece in talker(think):
        yield piece


@pytest.mark.parametrize("model", [talker, atalker])
async def test_streams_give_text_as_it_arrives(model):
    expected = [Ask("q"), Delta("Hel"), Delta("lo"), Finish("Hello")]
    assert list(stream(Agent(model), "q"))[1:] == expected
    assert [event async for event in astream(Agent(model), "q")][1:] == expected
    assert run(Agent(model), "q").answer == "Hello"


def test_a_stream_that_breaks_steps_nothing(go):
    def broken(think):
        yield "half"

    with pytest.raises(ModelError) as caught:
        go(Agent(broken), "q")
    assert caught.value.trace[-1] == Ask("q")


def test_a_stream_can_be_left_and_gone_on_from():
    agent = Agent(Counting(3), [add])
    with stream(agent, "q") as events:
        for _ in range(4):
            next(events)
    assert len(events.trace) == 4 and run(agent, after=events.trace) == run(agent, "q")


async def test_cancelling_keeps_the_trace_and_the_next_question_closes_the_call():
    began = asyncio.Event()

    async def forever() -> None:
        began.set()
        await asyncio.Event().wait()

    agent = agent_of(act("forever"), "next", tools=[forever])
    events = astream(agent, "q")
    task = asyncio.ensure_future(asyncio.wait_for(drained(events), 60))
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    trace = await arun(agent, "never mind", after=events.trace)
    assert trace.answer == "next" and "Interrupted" in contents(trace)[0]


async def drained(events):
    return [event async for event in events]


@pytest.mark.parametrize("reply", [Finish(""), Finish(" \n"), Act([])])
def test_an_empty_reply_is_tried_again_within_a_bound(reply):
    assert run(agent_of(reply, "ok"), "q").answer == "ok"
    trace = run(Agent(lambda think: reply, max_retries=2), "q")
    assert (trace.status, trace.state["steps"], contents(trace, "assistant")) == ("halted", 3, [])


class City(BaseModel):
    name: str
    people: int


def test_structured_output(go, tmp_path):
    agent = agent_of(
        "Oslo", '{"name": "Oslo"}', '```json\n{"name": "Oslo", "people": 7}\n```', output=City
    )
    trace = go(agent, "q")
    save(trace, tmp_path / "t.jsonl")
    assert trace.answer == City(name="Oslo", people=7) == load(tmp_path / "t.jsonl", City).answer
    assert "people: Field required" in contents(trace, "user")[2]


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: run(agent_of()), "give a prompt"),
        (lambda: run("local", "q"), "is an Agent"),
        (lambda: run(agent_of(), ["q"]), "text or a decision"),
        (lambda: run(agent_of(), "q", id="x"), "go together"),
        (lambda: run(agent_of(), "q", after=[]), "Trace or a State"),
        (lambda: run(agent_of(rules=[lambda state, effect: None]), "q"), "returned None"),
        (lambda: Agent("gpt-4o"), "provider:name"),
        (lambda: Agent(Counting(1), add), r"tools=\[f\]"),
        (lambda: agent_of().replace(prompt="x"), "It takes"),
    ],
)
def test_mistakes_name_their_fix(mistake, said):
    with pytest.raises(UsageError, match=said):
        mistake()


def test_a_model_that_returns_text_is_told_of_the_text_protocol():
    with pytest.raises(ModelError, match="text_protocol"):
        run(Agent(lambda think: "hello"), "q")


def test_each_step_is_logged_without_its_content(caplog):
    with caplog.at_level(logging.INFO, "fagent"):
        trace = run(agent_of(act("echo", text="private"), act("boom"), "private"), "private")
    assert len([r for r in caplog.records if hasattr(r, "fagent_step")]) == len(trace)
    assert "Observe echo (" in caplog.text and 'raise RuntimeError("it broke")' in caplog.text
    assert "private" not in caplog.text
