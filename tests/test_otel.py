import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace as otel
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from fagent import (
    Act,
    Agent,
    Approve,
    Call,
    Chat,
    Finish,
    Journal,
    ModelError,
    Usage,
    arun,
    astream,
    held,
    replay,
    run,
    stream,
)
from fagent.otel import instrument
from fagent.patterns import as_tool
from fagent.rules import approval
from tests.kit import act, agent_of, by_hand, refund

AGENT = agent_of(
    Act([Call("echo", {"text": "private"}), Call("boom")], usage=Usage(7, 3)), "private"
)


@pytest.fixture
def traced():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    stop = instrument(provider)
    yield provider, exporter.get_finished_spans
    stop()


def test_spans_follow_the_conventions_and_hold_no_content(go, traced):
    provider, spans = traced
    with provider.get_tracer("app").start_as_current_span("request") as request:
        go(AGENT, "private")
    ours = {span.name: span for span in reversed(spans()[:-2])}
    assert ours.keys() == {"chat scripted", "execute_tool echo", "execute_tool boom"}
    assert ours["chat scripted"].attributes["gen_ai.usage.input_tokens"] == 7
    assert ours["execute_tool boom"].attributes["error.type"] == "tool_error"
    agent = spans()[-2]
    assert (agent.name, agent.kind) == ("invoke_agent agent", otel.SpanKind.INTERNAL)
    assert agent.attributes["gen_ai.usage.input_tokens"] == 7
    assert agent.parent.span_id == request.get_span_context().span_id
    assert {span.parent.span_id for span in ours.values()} == {agent.context.span_id}
    assert not any(word in span.to_json() for span in spans() for word in ("private", "it broke"))


def test_content_on_request(traced):
    provider, spans = traced
    instrument(provider, content=True)
    run(AGENT, "q")
    messages = json.loads(spans()[-2].attributes["gen_ai.input.messages"])
    assert messages[1]["parts"][0]["arguments"] == {"text": "private"}


def test_a_replay_emits_none(traced):
    trace = run(AGENT, "q")
    assert replay(trace, AGENT) == trace and len(traced[1]()) == 5


def test_the_reader_of_a_stream_is_outside_the_models_span(traced):
    def model(think):
        yield "a"
        yield Finish(str(otel.get_current_span().is_recording()))

    events = stream(Agent(model), "q")
    assert not any(otel.get_current_span().is_recording() for _ in events)
    assert events.trace.answer == "True"


def lineage(spans):
    """Each span as its name after those of its ancestors, sorted."""
    by_id = {span.context.span_id: span for span in spans}

    def line(span):
        return f"{line(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(line(span).replace("invoke_agent ", "") for span in spans)


def test_sub_agents_that_overlap_each_have_a_span_in_the_one_trace(go, traced):
    inner = agent_of(act("add", a=1), Finish("1", usage=Usage(2, 1)), name="inner")
    middle = agent_of(act("inner", task="t"), "1", tools=[as_tool(inner)], name="middle")
    calls = [Call("middle", {"task": "t"}, "m"), Call("inner", {"task": "t"}, "i")]
    go(agent_of(Act(calls), "ok", tools=[as_tool(middle), as_tool(inner)], name="top"), "q")
    spans = traced[1]()
    assert len({span.context.trace_id for span in spans}) == 1
    assert [line for line in lineage(spans) if "chat" not in line] == [
        "top",
        "top > inner",
        "top > inner > execute_tool add",
        "top > middle",
        "top > middle > inner",
        "top > middle > inner > execute_tool add",
    ]
    [found] = [span for span in spans if span.name == "invoke_agent middle"]
    assert found.attributes["gen_ai.tool.call.id"] == "m"
    assert found.attributes["gen_ai.usage.input_tokens"] == 2
    assert found.attributes["fagent.status"] == "done"
    assert found.end_time <= spans[-2].start_time  # it ended before the top agent's last reply


def test_a_hold_ends_the_spans_and_the_journals_id_ties_the_traces_together(traced):
    clerk = agent_of(act("refund", order=1), "paid", name="clerk", rules=[approval(refund)])
    agent = agent_of(act("clerk", task="t"), "ok", tools=[as_tool(clerk)], name="top")
    with Journal(":memory:") as journal:
        waiting = run(agent, "q", journal=journal, id="ticket")
        run(agent, Approve(held(waiting.state)[0].call.id), journal=journal, id="ticket")
    spans = traced[1]()
    statuses = [span.attributes["fagent.status"] for span in spans if "invoke" in span.name]
    assert statuses == ["waiting", "waiting", "done", "done"]
    assert {span.attributes["gen_ai.conversation.id"] for span in spans} == {"ticket"}
    assert "top > clerk > execute_tool refund" in lineage(spans)
    assert all(span.status.is_ok for span in spans)


def test_a_run_inside_a_tool_is_under_that_tools_span(go, traced):
    def ask() -> str:
        return run(agent_of("hi", name="other"), "q").answer

    go(agent_of(act("ask"), "ok", tools=[ask], name="top"), "q")
    assert "top > execute_tool ask > other > chat scripted" in lineage(traced[1]())


async def test_runs_at_once_have_a_trace_each(traced):
    await asyncio.gather(*(arun(AGENT, "q") for _ in range(3)))
    ids = [span.context.trace_id for span in traced[1]()]
    assert [ids.count(id) for id in set(ids)] == [5, 5, 5]


def test_an_error_and_a_halt_fail_the_agents_span_and_a_cancel_does_not(traced):
    def broken(think):
        raise ModelError("private")

    def cancel() -> None:
        chat.cancel()

    with pytest.raises(ModelError):
        run(Agent(broken), "q")
    run(agent_of(act("add", a=1), max_steps=1), "q")
    chat = Chat(agent_of(act("cancel"), tools=[cancel]))
    chat.ask("q")
    agents = [span for span in traced[1]() if span.name == "invoke_agent agent"]
    assert [span.attributes.get("error.type") for span in agents] == ["ModelError", "halted", None]
    assert agents[2].attributes["fagent.status"] == "halted"
    assert not any("private" in span.to_json() for span in traced[1]())


def test_secrets_are_masked_in_content(traced, monkeypatch):
    secret = 'opal"3141-vault'
    monkeypatch.setenv("SHOP_API_KEY", secret)
    instrument(traced[0], content=True)

    def model(think):
        if think.turn == 2:
            raise ModelError(f"bad key {secret}")
        return Finish(secret) if think.turn else act("echo", text=secret)

    agent = Agent(model, AGENT.tools, system=secret)
    with pytest.raises(ModelError):
        run(agent, "postgresql://app:hunter2@db/shop", after=run(agent, secret))
    text = "".join(span.to_json() for span in traced[1]())
    assert "[hidden]" in text and "3141" not in text and "hunter2" not in text


def talkative(think):
    yield "a"
    yield "b"
    yield Finish("ab") if think.turn else act("add", a=1)


def test_a_reader_may_change_threads_and_leave_early(traced, caplog):
    events = stream(Agent(talkative, AGENT.tools, name="top"), "q")

    def read():
        next(events)
        return otel.get_current_span().is_recording()

    for _ in range(7):
        with ThreadPoolExecutor(1) as pool:
            assert not pool.submit(read).result()
    events.close()
    assert len(lineage(traced[1]())) == 4 and not caplog.records
    assert all(span.status.is_ok for span in traced[1]())


async def test_an_async_reader_stays_in_its_own_span(traced):
    with traced[0].get_tracer("app").start_as_current_span("request") as request:
        async for _ in astream(Agent(talkative, AGENT.tools), "q", include="all"):
            assert otel.get_current_span() is request


def test_a_hand_written_loop_has_spans_for_its_calls_only(traced):
    by_hand(agent_of("hi"), "q")
    assert lineage(traced[1]()) == ["chat scripted"]
