import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fagent import (
    Act,
    Agent,
    Call,
    Chat,
    Finish,
    Journal,
    Observe,
    UsageError,
    memory,
    replay,
    run,
    tool,
)
from tests.kit import act, agent_of, contents


async def parrot(think):
    await asyncio.sleep(0.001)
    if think.messages[-1].content == "fail":
        raise RuntimeError("down")
    return Finish(think.messages[-1].content.upper())


async def test_tasks_are_served_in_order_and_a_cancelled_one_frees_its_place():
    chat = Chat(Agent(parrot))
    tasks = [asyncio.create_task(chat.aask(word)) for word in "abcdef"]
    await asyncio.sleep(0)
    tasks.pop(2).cancel()
    assert [trace.answer for trace in await asyncio.gather(*tasks)] == list("ABDEF")
    assert [m.content for m in chat.state["messages"]] == list("aAbBdDeEfF")


def test_threads_are_served_one_at_a_time(journal):
    chat = Chat(Agent(parrot), journal=journal, id="a")
    with ThreadPoolExecutor(8) as pool:
        assert [trace.answer for trace in pool.map(chat.ask, "abcdefgh")] == list("ABCDEFGH")
    assert [m.role for m in chat.state["messages"]] == ["user", "assistant"] * 8


def test_reading_never_waits():
    began, released = threading.Event(), threading.Event()
    chat = Chat(Agent(lambda think: began.set() or Finish(str(released.wait(20)))))
    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(chat.ask, "q")
        assert began.wait(20) and chat.state["status"] == "thinking"
        released.set()
    assert turn.result().answer == "True"


def test_a_chat_outlives_a_failure_and_a_restart(journal, place):
    chat = Chat(Agent(parrot), journal=journal, id="a")
    with pytest.raises(RuntimeError):
        chat.ask("fail")
    assert list(chat.stream("a"))[-1] == Finish("A")
    with Journal(place) as later:
        back = Chat(Agent(parrot), journal=later, id="a")
        assert back.trace == chat.trace and contents(back.ask("b"), "assistant") == ["A", "B"]


FACTS = [
    "用户住在北京，喜欢喝绿茶",
    "The customer's orders ship to Zürich",
    "猫的名字叫小白",
    "NUL\x00 kept",
]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("北京", 0),
        ("他喜欢什么茶", 0),
        ("猫", 2),
        ("order shipping", 1),
        ("zurich", 1),
        ('" OR * NEAR( nul', 3),
        ("上海", None),
        ("?!", None),
    ],
)
def test_recall(journal, query, found):
    tools = memory(journal, lambda deps: deps)
    run(agent_of(*(act("remember", fact=f) for f in FACTS * 2), "ok", tools=tools, deps="u1"), "q")
    asking = agent_of(act("recall", query=query), "ok", tools=tools, deps="u1")
    nothing = ["Nothing is remembered about that."]
    assert contents(run(asking, "q")) == (nothing if found is None else [f"- {FACTS[found]}"])
    assert contents(run(asking.replace(deps="u2"), "q")) == nothing
    journal.forget("u1")
    assert contents(run(asking, "q")) == nothing


@pytest.mark.postgres
def test_recall_finds_the_same_on_both_databases(postgres_url):
    facts = ["Will is her son", "He is dying to ski", "The skies are generous", "General news"]
    facts += ["She owns 1e5 shares at v2.10", "It can be done", "Their new general died"]
    queries = ["Will", "die", "sky", "generally", "news", "can", "own", "1e5", "10", "is the new"]
    script = [act("remember", fact=fact) for fact in facts]
    script += [act("recall", query=query) for query in queries]
    found = []
    for place in (":memory:", postgres_url):
        with Journal(place) as journal:
            agent = agent_of(*script, "ok", tools=memory(journal, "u", limit=3), max_steps=None)
            found.append(contents(run(agent, "q"))[len(facts) :])
    assert found[0] == found[1] and found[0][0] == "- Will is her son"


def test_the_model_cannot_choose_the_namespace_and_replay_needs_no_database(tmp_path):
    script = (
        act("remember", fact="likes tea"),
        act("recall", query="tea", namespace="x"),
        act("recall", query="tea"),
        "ok",
    )
    trace = run(agent_of(*script, tools=memory(tmp_path / "a.db", "u1")), "q")
    assert "Invalid arguments" in contents(trace)[1] and contents(trace)[2] == "- likes tea"
    assert replay(trace, agent_of(tools=memory(tmp_path / "b.db", "u1"))) == trace
    assert not (tmp_path / "b.db").exists()


def test_with_no_journal_a_retry_still_repeats_no_tool():
    paid = []

    def pay():
        paid.append(1)
        raise KeyboardInterrupt

    chat = Chat(agent_of(act("pay"), "ok", tools=[pay]))
    with pytest.raises(KeyboardInterrupt):
        chat.ask("q")
    assert chat.ask("q").status == "waiting" and paid == [1]
    assert chat.ask(Observe("call_0_0", "it went out")).answer == "ok"


async def test_waiting_for_your_own_turn_is_refused():
    chat = Chat(Agent(parrot))
    with chat.stream("a") as events, pytest.raises(UsageError, match="close it"):
        next(events)
        chat.ask("b")
    async with chat.astream("c") as events:
        await anext(events)
        with pytest.raises(UsageError):
            await chat.aask("d")
    assert chat.ask("e").answer == "E"


def test_a_tool_cannot_wait_for_its_own_chat():
    again = tool(lambda: chat.ask("inner").answer, name="again")
    chat = Chat(agent_of(Act([Call("again")] * 2), "ok", tools=[again]))
    assert ["wait for ever" in text for text in contents(chat.ask("q"))] == [True, True]
