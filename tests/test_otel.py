import json

import pytest
from opentelemetry import trace as otel
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from fagent import Act, Agent, Call, Finish, Usage, replay, run, stream
from fagent.otel import instrument
from tests.kit import agent_of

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
    ours = {span.name: span for span in reversed(spans()[:-1])}
    assert ours.keys() == {"chat scripted", "execute_tool echo", "execute_tool boom"}
    assert ours["chat scripted"].attributes["gen_ai.usage.input_tokens"] == 7
    assert ours["execute_tool boom"].attributes["error.type"] == "tool_error"
    assert {span.parent.span_id for span in ours.values()} == {request.get_span_context().span_id}
    assert not any(word in span.to_json() for span in spans() for word in ("private", "it broke"))


def test_content_on_request(traced):
    provider, spans = traced
    instrument(provider, content=True)
    run(AGENT, "q")
    messages = json.loads(spans()[-1].attributes["gen_ai.input.messages"])
    assert messages[1]["parts"][0]["arguments"] == {"text": "private"}


def test_a_replay_emits_none(traced):
    trace = run(AGENT, "q")
    assert replay(trace, AGENT) == trace and len(traced[1]()) == 4


def test_the_reader_of_a_stream_is_outside_the_models_span(traced):
    def model(think):
        yield "a"
        yield Finish(str(otel.get_current_span().is_recording()))

    events = stream(Agent(model), "q")
    assert not any(otel.get_current_span().is_recording() for _ in events)
    assert events.trace.answer == "True"
