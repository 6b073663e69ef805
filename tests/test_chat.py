"""Steering, stopping and watching a conversation."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from fagent import (
    Agent,
    Approve,
    ArgumentsDelta,
    Chat,
    ChildDelta,
    Compact,
    Consult,
    Context,
    ContextFull,
    Delta,
    Finish,
    Journal,
    Observe,
    PartialAnswer,
    Progress,
    ReasoningDelta,
    Then,
    Think,
    UsageError,
    astream,
    held,
    replay,
    run,
    sent,
    stream,
    tool,
)
from fagent.patterns import as_tool
from fagent.rules import approval, guard_answer
from fagent.testing import check_laws
from tests.kit import act, agent_of, contents, refund


@pytest.fixture(params=["memory", "journal"])
def where(request):
    with Journal(":memory:") as journal:
        yield {"journal": journal, "id": "chat"} if request.param == "journal" else {}


@pytest.fixture(params=["sync", "async"])
def asking(request):
    """Asks on another thread, and gives a future."""
    with ThreadPoolExecutor(2) as pool:
        if request.param == "sync":
            yield lambda chat, prompt: pool.submit(chat.ask, prompt)
        else:
            yield lambda chat, prompt: pool.submit(asyncio.run, chat.aask(prompt))


class Gate:
    """Holds up its first caller until the test opens it."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self) -> str:
        if not self.reached.is_set():
            self.reached.set()
            assert self.opened.wait(20)
        return "through"


def texts(messages):
    return [message.content or "calls" for message in messages]


def test_a_steer_comes_after_the_open_calls_results(where, asking):
    gate = Gate()
    agent = agent_of(act("gate"), "ok", tools=[tool(gate, name="gate")])
    chat = Chat(agent, **where)
    answer = asking(chat, "q")
    assert gate.reached.wait(20)
    chat.steer("use pnpm")
    gate.opened.set()
    trace = answer.result(20)
    assert texts(sent(trace.states[-2], trace[-1]).messages) == [
        "q",
        "calls",
        "through",
        "use pnpm",
    ]
    assert replay(trace, agent) == trace == Chat(agent, **where or {"after": trace}).trace


@pytest.mark.parametrize("first", [Finish("early"), act("add", a=1)], ids=["answer", "calls"])
def test_a_steer_waits_for_a_reply_that_is_under_way(where, asking, first):
    gate, seen = Gate(), []

    def model(think):
        seen.append(texts(think.messages))
        return gate() and (Finish("ok") if think.turn else first)

    chat = Chat(agent := agent_of().replace(model=model), **where)
    answer = asking(chat, "q")
    assert gate.reached.wait(20)
    chat.steer("use pnpm")
    gate.opened.set()
    trace = answer.result(20)
    assert seen[0] == ["q"] and seen[1][-1] == "use pnpm" and trace.answer == "ok"
    assert trace.state.messages[trace.state.question_index].content == (
        "use pnpm" if isinstance(first, Finish) else "q"
    )
    assert replay(trace, agent) == trace
    check_laws(trace)


def test_a_steer_is_accepted_while_a_call_waits_for_approval(where):
    agent = agent_of(act("refund", order=1), "ok", rules=[approval(refund)])
    chat = Chat(agent, **where)
    chat.ask("q")
    chat.steer("and be polite")
    chat = Chat(agent, **where or {"after": chat.trace})
    assert chat.state.status == "waiting"
    trace = chat.ask(Approve("call_0_0"))
    assert texts(trace.state.messages)[2:] == ["refunded 1", "and be polite", "ok"]


def test_a_steer_does_not_wait_for_a_reply_that_failed(where):
    seen = []

    def model(think):
        seen.append(texts(think.messages))
        if len(seen) == 1:
            chat.steer("do not delete")
            while not chat.state.steering:
                threading.Event().wait(0.001)
            raise ConnectionError
        return Finish("ok")

    chat = Chat(agent := Agent(model), **where)
    with pytest.raises(ConnectionError):
        chat.ask("q")
    assert replay(chat.ask(), agent).answer == "ok" and seen == [["q"], ["q", "do not delete"]]


def test_a_steer_at_the_end_of_a_stream_that_is_left_keeps_its_place(where):
    chat = Chat(agent_of("one", "two"), **where)
    with chat.stream("q") as events:
        next(event for event in events if isinstance(event, Finish))
        chat.steer("late")
    assert texts(chat.ask("next").state.messages) == ["q", "one", "late", "next", "two"]


def test_no_steer_is_ever_lost(where):
    chat = Chat(Agent(lambda think: Finish("ok")), **where)
    with ThreadPoolExecutor(4) as pool:
        for done in [pool.submit(chat.steer if n % 3 else chat.ask, str(n)) for n in range(90)]:
            done.result(20)
    assert sorted(map(int, contents(chat.trace, "user"))) == list(range(90))
    check_laws(chat.trace)


def test_a_streams_reader_can_steer_and_cancel(where):
    chat = Chat(agent_of(act("add", a=1), act("add", a=2), "never"), **where)
    for event in chat.stream("q"):
        if isinstance(event, Observe):
            chat.steer("more") if event.content == "1" else chat.cancel()
    assert texts(chat.state.messages) == ["q", "calls", "1", "more", "calls", "2"]
    assert (chat.state.status, chat.state.reason) == ("halted", "cancelled")


def test_cancel_abandons_the_model_and_the_chat_goes_on(where, asking):
    gate = Gate()
    chat = Chat(Agent(lambda think: gate() and Finish(think.messages[-1].content)), **where)
    chat.cancel()  # there is nothing to cancel, and it is not remembered
    answer = asking(chat, "one")
    assert gate.reached.wait(20)
    chat.cancel()
    assert answer.result(20).state.reason == "cancelled"
    gate.opened.set()
    assert chat.ask("two").answer == "two" and contents(chat.trace, "assistant") == ["two"]


def test_a_tool_that_watches_for_a_cancel_keeps_its_result(where, asking):
    began = threading.Event()

    def build(context: Context) -> str:
        began.set()
        while not context.cancelled:
            threading.Event().wait(0.001)
        return "stopped half-way"

    chat = Chat(agent := agent_of(act("build"), "ok", tools=[build]), **where)
    answer = asking(chat, "q")
    assert began.wait(20)
    chat.cancel()
    trace = answer.result(20)
    assert trace.status == "halted" and contents(trace) == ["stopped half-way"]
    assert replay(trace, agent) == trace and chat.ask().answer == "ok"


def test_a_tool_that_does_not_stop_is_in_doubt(where, asking, monkeypatch):
    monkeypatch.setattr("fagent.loop.loop.GRACE", 0.05)
    gate = Gate()
    chat = Chat(agent_of(act("gate"), act("gate"), tools=[tool(gate, name="gate")]), **where)
    answer = asking(chat, "q")
    assert gate.reached.wait(20)
    chat.cancel()
    assert answer.result(20).status == "halted"
    gate.opened.set()
    assert "may have taken effect" in held(chat.ask("Try again.").state)[0].reason


def test_the_same_words_after_a_halt_are_a_new_question_but_a_script_resumes(where):
    agent = agent_of().replace(model=lambda think: act("add", a=1), max_steps=2)
    chat = Chat(agent, **where)
    assert [chat.ask("continue").state.turn for _ in range(3)] == [2, 4, 6]
    if where:
        assert (
            contents(run(agent.replace(max_steps=3), "continue", **where), "user")
            == ["continue"] * 3
        )


def test_with_parallel_off_a_tool_runs_on_the_callers_thread():
    here = tool(lambda: threading.current_thread().name, name="here")
    trace = Chat(agent_of(act("here"), "ok", tools=[here], parallel=False)).ask("q")
    assert contents(trace) == [threading.current_thread().name]


# Watching


class City(BaseModel):
    name: str


def talkative(think):
    if think.turn == 0:
        yield ReasoningDelta("Hm.")
        yield ArgumentsDelta(0, "helper", '{"task"')
        yield act("helper", task="t")
    else:
        yield from ['{"na', 'me": "Os', 'lo"}']
        yield Finish('{"name": "Oslo"}')


def helpful(think):
    yield "On it."
    yield Finish("Done.") if think.turn else act("build")


def build(context: Context) -> str:
    context.progress("half", 1, 2)
    return "built"


WATCHED = Agent(talkative, [as_tool(Agent(helpful, [build], name="helper"))], output=City)
DELTAS = [Delta('{"na'), Delta('me": "Os'), Delta('lo"}')]


def pieces(events):
    kinds = (Delta, ReasoningDelta, ArgumentsDelta, Progress, ChildDelta, PartialAnswer)
    return [event for event in events if isinstance(event, kinds)]


async def test_other_events_come_only_when_they_are_asked_for():
    expected = [
        ReasoningDelta("Hm."),
        ArgumentsDelta(0, "helper", '{"task"'),
        ChildDelta("call_0_0", "On it."),
        Progress("call_0_0/call_0_0", "half", 1, 2),
        ChildDelta("call_0_0", "On it."),
        *(DELTAS[0], PartialAnswer({})),
        *(DELTAS[1], PartialAnswer({"name": "Os"})),
        *(DELTAS[2], PartialAnswer({"name": "Oslo"})),
    ]
    assert pieces(stream(WATCHED, "q")) == DELTAS
    assert pieces(stream(WATCHED, "q", include=[Progress])) == [expected[3], *DELTAS]
    assert pieces(stream(WATCHED, "q", include="all")) == expected
    assert pieces([event async for event in astream(WATCHED, "q", include="all")]) == expected
    assert pieces([e async for e in Chat(WATCHED).astream("q", include="all")]) == expected
    with pytest.raises(UsageError, match="ReasoningDelta"):
        stream(WATCHED, "q", include=Progress)


def test_progress_arrives_while_the_tool_still_runs():
    gate = Gate()
    slow = tool(lambda context: context.progress("begun") or gate(), name="slow")
    slow.kind.__annotations__["context"] = Context
    for event in stream(agent_of(act("slow"), "ok", tools=[slow]), "q", include=[Progress]):
        if isinstance(event, Progress):
            gate.opened.set()
        if isinstance(event, Observe):
            assert event.content == "through"


def test_under_a_guard_no_words_of_any_model_are_streamed():
    agent = WATCHED.replace(rules=[guard_answer(lambda text: None)])
    assert [type(event) for event in pieces(stream(agent, "q", include="all"))] == [Progress]


def test_a_full_context_gives_the_rules_one_more_say(go):
    def model(think):
        if think.messages and not think.messages[0].note:
            raise ContextFull("too long")
        return Finish("short")

    def rescue(state, effect):
        if isinstance(effect, Think) and effect.context_full:
            return Then(Consult(Think()), lambda reply: Compact(reply.text, 1))
        return effect

    trace = go(agent := Agent(model, rules=[rescue]), "q")
    assert isinstance(trace[2], Compact) and replay(trace, agent).answer == "short"
    with pytest.raises(ContextFull):
        go(Agent(model), "q")
