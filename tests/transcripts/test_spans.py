"""OpenTelemetry's spans, by the GenAI conventions and by OpenInference."""

import json

import pytest

from fagent import Act, Agent, Call, Finish, FormatError, Observe, ToolError, Usage, run
from fagent.models import scripted
from fagent.patterns import as_tool
from tests.transcripts.logs import answer, assistant, call, calls, kinds, notes, of_type, said, user


def span(id, attributes, parent="root", trace="t", **more):
    times = {"startTimeUnixNano": str((1_800_000_000 + id) * 10**9)}
    return {
        "traceId": trace,
        "spanId": id,
        "parentSpanId": parent,
        "name": "s",
        **times,
        "attributes": attributes,
    } | more


def chat(id, inputs, output, **more):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(inputs),
        "gen_ai.output.messages": json.dumps([output] if output else []),
    }
    return span(id, attributes, **more)


def tool(id, name, result, **more):
    attributes = {"operation.name": "execute_tool", "tool.name": name, "tool.call.result": result}
    return span(id, {f"gen_ai.{key}": value for key, value in attributes.items()}, **more)


def texts(trace):
    return [words for _, words in said(trace)]


def test_spans_in_any_order_make_a_run_for_each_trace_that_has_an_agent(opened):
    asked = calls(call("", "f"), call("", "g"))
    spans = [
        chat(9, [user("later")], assistant("b"), trace="u"),
        span(1, {"http.method": "GET"}, trace="v"),
        tool(3, "f", "F", status={"code": "STATUS_CODE_ERROR"}),
        chat(4, [user("inner")], assistant("G"), parent=2),
        tool(2, "g", "G"),
        chat(1, [user("q")], asked),
    ]
    first, second = opened(json.dumps(spans + spans[:1]))
    assert (texts(first), texts(second)) == (["q", "", "F", "G"], ["later", "b"])
    assert [result.error for result in of_type(Observe, first)] == [True, False]
    assert first.child(first[1].calls[1].id).answer == "G"


def test_a_failed_request_and_its_retry_ask_once(one_run):
    failed = chat(1, [user("q")], None, status={"code": 2, "message": "Overloaded."})
    trace = one_run(failed, chat(2, [user("q")], assistant("a")))
    assert (kinds(trace), trace[1].reason) == ("Ask Halt Resume Finish", "Overloaded.")


def test_a_trimmed_history_and_a_span_inside_its_twin_repeat_nothing(one_run):
    trace = one_run(
        chat(1, [user("q")], assistant("a")),
        chat(2, [user("q")], assistant("a"), parent=1),
        chat(3, [assistant("a"), user("r")], assistant("b")),
        chat(4, [user("apart")], assistant("c")),
    )
    assert (texts(trace), len(notes(trace))) == (["q", "a", "r", "b", "apart", "c"], 1)


def test_a_model_call_inside_a_tool_with_no_span_is_a_sub_agent(one_run):
    trace = one_run(
        chat(1, [user("q")], calls(call("a"))),
        chat(2, [user("inner")], assistant("seen")),
        chat(3, [user("q"), calls(call("a")), answer("a", "seen")], assistant("done")),
    )
    assert (texts(trace), trace.child("a").answer) == (["q", "", "seen", "done"], "seen")


def test_an_agents_span_between_two_model_calls_is_a_sub_agent(one_run):
    def agent(id, name, **more):
        return span(
            id, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}, **more
        )

    trace = one_run(
        agent(1, "boss"),
        chat(2, [user("q")], calls(call("a", "ask_helper")), parent=1),
        agent(3, "helper", parent=1),
        chat(4, [user("inner")], assistant("seen"), parent=3),
        chat(5, [], assistant("done"), parent=1),
    )
    assert (texts(trace), trace.child("a").answer) == (["q", "", "seen", "done"], "seen")


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flat(f"{prefix}.{key}", item).items()}


TALK = [(user if n % 2 == 0 else assistant)(str(n)) for n in range(12)]
NESTED = {
    "input_messages": [{"message": message} for message in TALK[:-1]],
    "output_messages": [{"message": TALK[-1]}],
}
OPERATION = {"gen_ai.request.model": "m"}
EVENTS = [{"name": f"gen_ai.{m['role']}.message", "attributes": m} for m in TALK[:-1]]
EVENTS += [{"name": "gen_ai.choice", "attributes": {"message": json.dumps(TALK[-1])}}]
NUMBERED = OPERATION | flat("gen_ai", {"prompt": TALK[:-1], "completion": TALK[-1:]})
TAGS = [{"key": key, "value": value} for key, value in NUMBERED.items()]


@pytest.mark.parametrize(
    "saved",
    [
        span(1, dict(sorted(flat("llm", NESTED).items())) | {"openinference.span.kind": "LLM"}),
        span(1, {"llm": NESTED}, span_kind="LLM"),
        span(1, NUMBERED),
        span(1, OPERATION, events=EVENTS),
        {
            "data": [
                {"spans": [{"traceID": "t", "spanID": "1", "operationName": "s", "tags": TAGS}]}
            ]
        },
    ],
    ids=["OpenInference", "Phoenix", "numbered", "events", "Jaeger"],
)
def test_each_dialect_gives_the_same_messages(one_run, saved):
    assert said(one_run(saved)) == [(message["role"], message["content"]) for message in TALK]


def test_spans_of_no_agent_are_refused_as_such(one_run):
    with pytest.raises(FormatError, match="has spans, but none of a model or a tool"):
        one_run(span(1, {"http.method": "GET"}))


@pytest.mark.parametrize("content", [True, False])
def test_fagents_own_spans_are_read(opened, content):
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from fagent.otel import instrument

    def weather(city: str) -> str:
        if city == "Atlantis":
            raise ToolError("No such city.")
        return "rain"

    helper = Agent(
        scripted([Act([Call("weather", {"city": "Lima"})]), Finish("wet")]),
        [weather],
        name="helper",
    )
    replies = [
        Act([Call("weather", {"city": city}) for city in ("Oslo", "Atlantis")], usage=Usage(5, 2)),
        Act([Call("helper", {"task": "Lima?"}, "h")]),
        Finish("Rain."),
    ]
    agent = Agent(scripted(replies), [weather, as_tool(helper)], system="Be brief.")
    provider = sdk.TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    stop = instrument(provider, content=content)
    try:
        with provider.get_tracer("test").start_as_current_span("request"):
            original = run(agent, "q")
    finally:
        stop()
    [trace] = opened("\n".join(found.to_json() for found in exporter.get_finished_spans()))

    def outline(run):
        return [(m.role, m.error, [c.name for c in m.calls]) for m in run.state["messages"]]

    assert (outline(trace), trace.usage.tokens) == (outline(original), original.usage.tokens)
    assert outline(trace.child(of_type(Act, trace)[1].calls[0].id)) == outline(original.child("h"))
    if content:
        assert (said(trace), trace.state["setup"].speaker.system) == (said(original), "Be brief.")
    else:
        assert trace.answer == "[The log does not record this content.]"
