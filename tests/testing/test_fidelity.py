"""What a run can meet replays as it was recorded, and no change passes unseen."""

import asyncio
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from fagent import (
    Act,
    Agent,
    Approve,
    ArgumentsDelta,
    Ask,
    Call,
    Chat,
    Context,
    ContextFull,
    Delta,
    Deny,
    Divergence,
    File,
    Finish,
    Halt,
    Hold,
    Interrupt,
    Invoke,
    ModelError,
    Observe,
    Progress,
    ReasoningDelta,
    Then,
    Trace,
    arun,
    ran,
    replay,
    run,
    run_many,
    stream,
    tool,
)
from fagent.loop import loop
from fagent.patterns import as_tool
from fagent.rules import compact, guard_answer
from fagent.testing import as_case, check_laws, recording
from tests.kit import act, add, agent_of, contents, refund
from tests.testing.test_recordings import twice


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.jsonl"


def test_files_reasoning_and_every_kind_of_event(path):
    pdf = File.from_bytes(b"%PDF", "application/pdf", "a.pdf")
    done = []

    def model(think):
        done.append("model")
        yield ReasoningDelta("Hm.")
        yield "Looking."
        yield ArgumentsDelta(0, "fetch", "{}")
        yield Finish("ok") if think.turn else Act([Call("fetch")], "Looking.", reasoning="Hm.")

    def fetch(context: Context) -> File:
        done.append("tool")
        context.progress("half", 1, 2)
        return pdf

    def work():
        return list(stream(Agent(model, [fetch]), Ask("q", files=[pdf]), include="all"))

    first, again = twice(path, work)
    assert first == again and len(done) == 3 and Progress("call_0_0", "half", 1, 2) in again
    assert next(event for event in again if isinstance(event, Act)).reasoning == "Hm."


@pytest.mark.parametrize("how", ["steer", "heeded cancel", "unheeded cancel"])
def test_a_run_that_is_steered_or_cancelled_while_a_tool_works(path, how, monkeypatch):
    monkeypatch.setattr(loop, "GRACE", 1.5 if how == "heeded cancel" else 0.05)
    runs = []
    release = threading.Event()

    def work():
        def slow(context: Context) -> str:
            runs.append(1)
            context.progress("begun")
            while not (context.cancelled if how == "heeded cancel" else release.is_set()):
                time.sleep(0.002)
            return "stopped"

        chat = Chat(agent_of(act("slow"), "ok", tools=[slow]))
        for event in chat.stream("q", include=[Progress]):
            if isinstance(event, Progress) and how == "steer":
                time.sleep(0.05)  # a replay that did not wait would have ended by now
                chat.steer("Use pnpm.")
                release.set()
            elif isinstance(event, Progress):
                chat.cancel()
        return chat.trace

    try:
        first, again = twice(path, work)
    finally:
        release.set()
    assert first == again and runs == [1] and replay(first, agent_of(tools=[slow])) == first
    assert (Interrupt("call_0_0") in again.decisions) == (how == "unheeded cancel")
    assert again.status == ("done" if how == "steer" else "halted")


def slow() -> str: ...


def test_a_run_that_is_cancelled_while_the_model_replies(path):
    release = threading.Event()

    def model(think):
        if len(think.messages) == 1:
            yield "Let me"
            release.wait(10)
        yield Finish("ok")

    def work():
        chat = Chat(Agent(model))
        for event in chat.stream("q"):
            if isinstance(event, Delta):
                chat.cancel()
        return chat.ask("again")

    try:
        first, again = twice(path, work)
    finally:
        release.set()
    assert first == again and Halt("cancelled") in again.decisions


@pytest.mark.parametrize("how", ["timeout", "interrupt"])
def test_a_call_in_doubt_is_held_again(path, how):
    runs = []

    def charge() -> str:
        runs.append(1)
        if len(runs) == 1:
            raise KeyboardInterrupt if how == "interrupt" else TimeoutError
        return "charged"

    calls = [act("charge")] if how == "interrupt" else [act("charge"), act("charge")]
    agent = agent_of(*calls, "ok", tools=[charge])

    def work():
        try:
            waiting = run(agent, "q")
        except KeyboardInterrupt as error:
            waiting = run(agent, after=error.trace)
        return run(agent, Approve(waiting[-1].call_id), after=waiting)

    first, again = twice(path, work)
    assert first == again and again.answer == "ok" and len(runs) == 2
    check_laws(again)
    with recording(path, "heal"):
        agent = agent.replace(system="Changed.")
        assert work().answer == "ok" and len(runs) == 2


def test_a_full_context_is_compacted_again(path):
    def model(think):
        if think.system:
            return Finish("gist")
        if len(think.messages) > 6:
            raise ContextFull("too long", status=400)
        return act("add", a=think.turn) if think.turn < 4 else Finish("ok")

    agent = Agent(model, [add], rules=[compact(100)])
    first, again = twice(path, lambda: run(agent, "q"))
    assert first == again == replay(first, agent) and "gist" in again.state.messages[0].content


def test_a_model_error_keeps_its_status(path):
    def model(think):
        raise ModelError("busy", status=529, retryable=True)

    def work():
        with pytest.raises(ModelError) as caught:
            run(Agent(model), "q")
        return caught.value.status, caught.value.retryable

    assert twice(path, work) == ((529, True), (529, True))


def in_a_batch(agent):
    return run_many(agent, ["q"] * 6)


def in_a_pool(agent):
    with ThreadPoolExecutor(6) as pool:
        return list(
            pool.map(lambda _: time.sleep(random.random() / 500) or run(agent, "q"), "123456")
        )


def in_tasks(agent):
    async def gathered():
        return await asyncio.gather(*[arun(agent, "q") for _ in range(6)])

    return asyncio.run(gathered())


def in_to_thread(agent):
    def work():
        time.sleep(random.random() / 500)
        return run(agent, "q")

    async def gathered():
        return await asyncio.gather(*[asyncio.to_thread(work) for _ in range(6)])

    return asyncio.run(gathered())


def on_threads(agent):
    traces = [None] * 6

    def work(number):
        time.sleep(random.random() / 500)
        with as_case(number):
            traces[number] = run(agent, "q")

    threads = [threading.Thread(target=work, args=[number]) for number in range(6)]
    for method in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            method(thread)
    return traces


@pytest.mark.parametrize("at_once", [in_a_batch, in_a_pool, in_tasks, in_to_thread, on_threads])
def test_equal_requests_at_once_keep_their_answers(path, at_once):
    numbers = itertools.count()

    def pick(think):
        time.sleep(random.random() / 500)
        return Finish(str(next(numbers)))

    def lead(think):
        return pick(think) if think.turn else Act([Call("picker", {"task": "t"})] * 3)

    agent = Agent(lead, [as_tool(Agent(pick, name="picker"))])

    def work():
        return [(t.answer, contents(t)) for t in at_once(agent)]

    first, _ = twice(path, work)
    for mode in ["replay"] * 10 + ["accept", "replay"]:
        agent = agent.replace(system="Changed.") if mode == "accept" else agent
        with recording(path, mode):
            assert work() == first


def says_inner(think):
    return Finish("inner")


PROMPTS = {}


def in_a_closure(prompt):
    return lambda: run(Agent(says_inner, system=prompt), "q").answer


def in_an_agent(prompt):
    inner = Agent(says_inner, system=prompt)
    return lambda: run(inner, "q").answer


def in_a_template(prompt):
    PROMPTS["expert"] = prompt + " You serve {who}."
    return lambda: run(Agent(says_inner, system=PROMPTS["expert"].format(who="Ann")), "q").answer


def in_the_code(prompt):
    scope = dict(globals())
    exec(f"def expert(): return run(Agent(says_inner, system={prompt!r}), 'q').answer", scope)
    return scope["expert"]


@pytest.mark.parametrize("make", [in_a_closure, in_an_agent, in_a_template, in_the_code])
def test_a_changed_prompt_in_a_run_inside_a_tool(path, make):
    def work(prompt, read_only=False):
        expert = tool(make(prompt), name="expert", read_only=read_only)
        return run(agent_of(act("expert"), "ok", tools=[expert]), "q")

    twice(path, lambda: work("Be brief."))
    with pytest.raises(Divergence, match="the run inside the call expert"), recording(path):
        work("Be brief. Be kind.")
    for mode in ("accept", "replay"):
        with recording(path, mode):
            work("Be brief. Be kind.")
    with pytest.raises(Divergence, match="not run again"), recording(path, "heal"):
        work("Be brief. Be kind.")
    with recording(path, "heal"):
        work("Be brief. Be kind.", read_only=True)
    assert "Be kind." in path.read_text() and "nverified" not in path.read_text()


KEY = "Zq81-vT4mXe02LbRw7Yc93KdPa56HnUf"


@pytest.mark.parametrize("at", [4, 5, 16, 27])
def test_a_key_that_is_split_across_two_results(path, monkeypatch, at):
    def page(number: int) -> str:
        return [f"key={KEY[:at]}", f"{KEY[at:]} and more"][number]

    agent = agent_of(act("page", number=0), act("page", number=1), "ok", tools=[page])
    monkeypatch.setenv("SHOP_KEY", KEY)
    first, again = twice(path, lambda: run(agent, "q"))
    assert first == again and KEY[:4] not in path.read_text() and KEY[-4:] not in path.read_text()
    for other in ("", "x", KEY[::-1]):
        monkeypatch.setenv("SHOP_KEY", other)
        with recording(path):
            run(agent, "q")


@pytest.mark.parametrize("password", ["x7!q", "tool", "Call"])
def test_a_short_password(path, monkeypatch, password):
    monkeypatch.setenv("DB_PASSWORD", password)
    agent = agent_of(act("echo", text=f"as {password}."), "ok")
    first, again = twice(path, lambda: run(agent, "q"))
    assert first == again and f"as {password}" not in path.read_text()


def test_a_default_password_ties_no_recording_to_its_machine(path, monkeypatch):
    for mode, password in (("record", "postgres"), ("replay", "another")):
        monkeypatch.setenv("DB_PASSWORD", password)
        with recording(path, mode):
            assert run(agent_of("ok", system="You know postgres."), "q").answer == "ok"


def test_a_password_in_a_url_comes_back_if_the_test_has_it(path):
    url = "redis://app:hunter2@cache"
    first, again = twice(path, lambda: run(agent_of(act("echo", text=url), "ok"), f"Try {url}"))
    assert first == again and "hunter2" not in path.read_text()


def test_a_key_with_no_name_is_known_by_its_shape(path):
    def work(key):
        return run(agent_of(act("echo", text=key), "ok"), f"Try {key}")

    first, again = twice(path, lambda: work("sk-" + "a1" * 15))
    assert first == again and "a1a1" not in path.read_text()
    with recording(path):
        work("sk-" + "b2" * 15)


def redact(state, effect):
    if not isinstance(effect, Invoke):
        return effect
    return Then(effect, lambda result: replace(result, content="***"))


@pytest.mark.parametrize("kept", [0, 1])
def test_replay_notices_either_of_two_rules_going(kept):
    rules = [redact, guard_answer(lambda text: "rude" if text == "no" else None)]
    agent = agent_of(act("add", a=1), "no", "ok", rules=rules)
    trace = run(agent, "q")
    assert replay(trace, agent) == trace
    with pytest.raises(Divergence, match="one of them is gone"):
        replay(trace, agent.replace(rules=[rules[kept]]))


def at_most(refunds):
    def rule(state, effect):
        is_refund = isinstance(effect, Invoke) and effect.call.name == "refund"
        return Deny(effect.call.id) if is_refund and len(ran(state)) >= refunds else effect

    return rule


@pytest.mark.parametrize("where", ["one reply", "two sub-agents"])
def test_replay_notices_a_tightened_rule_unless_the_trace_had_no_order(where):
    agent = agent_of(Act([Call("refund", {"order": n}) for n in (1, 2)]), "ok")
    if where == "two sub-agents":
        helper = agent_of(act("refund", order=1), "ok", tools=[refund], name="helper")
        agent = agent_of(Act([Call("helper", {"task": "t"})] * 2), "ok", tools=[as_tool(helper)])
    trace = run(agent.replace(rules=[at_most(2)]), "q")
    tighter = agent.replace(rules=[at_most(1)])
    with pytest.raises(Divergence):
        replay(trace, tighter)
    if where == "one reply":
        released = Trace([trace[0].without_marks(), *trace[1:]])
        assert replay(released, tighter) == trace


TWO = Act([Call("refund", {"order": 1}, "a"), Call("refund", {"order": 2}, "b")])


@pytest.mark.parametrize(
    ("steps", "law"),
    [
        ([Observe("b", "2"), Observe("a", "1")], "writes are not in order"),
        ([Interrupt("a"), Observe("a", "1")], "ran again unasked"),
        ([Hold("a", "first"), Approve("a"), Hold("a", "second")], "two holds have the id"),
    ],
)
def test_check_laws_finds_a_loop_that_breaks_laws_11_to_13(steps, law):
    with pytest.raises(AssertionError, match=law):
        check_laws(Trace([agent_of().config, Ask("q"), TWO, *steps]))
