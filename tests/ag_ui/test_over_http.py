"""A real server, and the protocol's own client, which refuses events that are out of order."""

import json
import socket
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
import uvicorn
from ag_ui.core import RunAgentInput
from ag_ui.encoder import EventEncoder
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

from fagent import (
    Act,
    Agent,
    ArgumentsDelta,
    Call,
    Context,
    Finish,
    Journal,
    ModelError,
    ReasoningDelta,
    Reject,
    Usage,
    ag_ui,
)
from fagent.patterns import as_tool
from fagent.rules import approval
from tests.kit import act, add, agent_of, contents, refund

pytestmark = pytest.mark.node


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    app = FastAPI()
    agents = {}
    journal = Journal(tmp_path_factory.mktemp("ag_ui") / "runs.db")

    @app.post("/")
    async def chat(request: RunAgentInput):
        agent = ag_ui.with_front_end_tools(agents[request.thread_id], request)
        events = ag_ui.respond(agent, request, journal=journal, id=request.thread_id)
        lines = (EventEncoder().encode(event) async for event in events)
        return StreamingResponse(lines, media_type="text/event-stream")

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    command = ["node", Path(__file__).with_name("client.cjs")]
    try:
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        ) as node:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            yield SimpleNamespace(agents=agents, journal=journal, node=node, url=url)
    finally:
        server.should_exit = True
        thread.join()
        journal.close()


class Page:
    """One browser tab."""

    def __init__(self, site, agent=None, thread=None):
        self.site = site
        self.name = uuid4().hex
        self.thread = thread or self.name
        site.agents.setdefault(self.thread, agent)

    def reloaded(self):
        return Page(self.site, thread=self.thread)

    @property
    def trace(self):
        return self.site.journal.load(self.thread)

    def send(self, text=None, **options):
        if text is not None:
            options["add"] = [{"id": uuid4().hex, "role": "user", "content": text}]
        order = {"page": self.name, "url": self.site.url, "thread": self.thread, **options}
        print(json.dumps(order), file=self.site.node.stdin, flush=True)
        got = SimpleNamespace(**json.loads(self.site.node.stdout.readline()))
        if "leaveAt" not in options:
            assert (got.failure, got.warnings) == (None, [])
        got.types = [event["type"] for event in got.events]
        got.last = got.events[-1]
        return got


def shown(messages):
    return [
        (m["role"], m.get("content") or "", *(c["function"]["arguments"] for c in calls))
        for m in messages
        for calls in [m.get("toolCalls", [])]
    ]


def of_type(got, kind):
    return [event for event in got.events if event["type"] == kind]


def answer(interrupt, **payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def count(to: int, context: Context) -> str:
    """Count."""
    context.progress("counting", 1, to)
    return "counted"


def test_reasoning_arguments_progress_and_text_come_as_they_form(site):
    def model(think):
        if think.turn == 0:
            yield from [ReasoningDelta("Let me "), ReasoningDelta("count."), "One ", "moment."]
            yield from [ArgumentsDelta(0, "count", '{"to"'), ArgumentsDelta(0, "count", ": 2}")]
            yield Act([Call("count", {"to": 2}, "x")], "One moment.", usage=Usage(5, 2))
        else:
            yield from ["两", "个\n\ndata: x"]
            yield Finish("两个\n\ndata: x", usage=Usage(7, 1))

    page = Page(site, Agent(model, [count]))
    got = page.send("Count.")
    assert [event["delta"] for event in of_type(got, "TOOL_CALL_ARGS")] == ['{"to"', ": 2}"]
    progress = {"toolCallId": "fagent:reply-0/call-0", "message": "counting", "done": 1, "total": 2}
    assert shown(got.messages) == [
        ("user", "Count."),
        ("reasoning", "Let me count."),
        ("assistant", "One moment.", '{"to": 2}'),
        ("activity", progress),
        ("tool", "counted"),
        ("assistant", "两个\n\ndata: x"),
    ]
    assert shown(got.streamed) == shown(got.messages)
    assert got.last["usage"][0]["inputTokens"] == 12
    again = page.send("Again.")
    assert again.types.count("MESSAGES_SNAPSHOT") == 1  # the page was in step from the start
    assert again.last["usage"][0]["inputTokens"] == 7
    assert contents(page.trace, "user") == ["Count.", "Again."]


def test_several_held_calls_are_approved_edited_denied_and_cancelled_at_once(site):
    calls = [Call("refund", {"order": order}) for order in range(4)]
    page = Page(site, agent_of(Act(calls), "Done.", rules=[approval(refund)], parallel=True))
    first, second, third, fourth = page.send("Refund.").interrupts
    assert (first["reason"], first["toolCallId"]) == ("tool_call", "fagent:reply-0/call-0")
    assert len(page.reloaded().send().interrupts) == 4
    resume = [
        answer(first, approved=False, reason="No."),
        {"interruptId": second["id"], "status": "cancelled"},
        answer(third, approved=True),
        answer(fourth, approved=True, editedArgs={"order": 9}),
    ]
    got = page.send(resume=resume)
    assert "TOOL_CALL_START" not in got.types and got.types.count("TOOL_CALL_RESULT") == 4
    results = contents(page.trace)
    assert [text.splitlines()[-1] for text in results] == [
        "Denied, so it did not run: No.",
        "Denied, so it did not run.",
        "refunded 2",
        "refunded 9",
    ]
    assert {m["content"] for m in got.streamed if m["role"] == "tool"} == set(results)
    before = page.trace
    assert page.send(resume=resume).last["result"] == "Done." and page.trace == before


def test_a_call_that_is_held_two_sub_agents_down(site):
    def clerk_model(think):
        yield "Pa"
        yield Finish("Paid.") if think.turn else Act([Call("refund", {"order": 1})], "Paying.")

    clerk = Agent(clerk_model, [refund], name="clerk", rules=[approval(refund)])
    desk = agent_of(act("clerk", task="pay"), "It is paid.", tools=[as_tool(clerk)], name="desk")
    page = Page(site, agent_of(act("desk", task="go"), "Done.", tools=[as_tool(desk)]))
    got = page.send("Refund.")
    [interrupt] = got.interrupts
    outer, inner = of_type(got, "SUBAGENT_STARTED")
    assert (outer["name"], inner["name"]) == ("desk", "clerk")
    assert inner["parentSubagentRunId"] == outer["subagentRunId"]
    assert interrupt["subagentRunId"] == inner["subagentRunId"]
    assert interrupt["toolCallId"] == of_type(got, "TOOL_CALL_START")[-1]["toolCallId"]
    assert [event["delta"] for event in of_type(got, "TEXT_MESSAGE_CONTENT")] == ["Pa", "ying."]
    outcomes = [event["outcome"]["interruptIds"] for event in of_type(got, "SUBAGENT_FINISHED")]
    assert outcomes == [[interrupt["id"]], []]

    got = page.send(resume=[answer(interrupt, approved=True)])
    assert got.last["result"] == "Done." and got.types.count("SUBAGENT_FINISHED") == 2
    assert shown(got.streamed) == shown(got.messages)
    assert sorted(shown(page.reloaded().send().messages)) == sorted(shown(got.messages))


def test_sub_agents_that_overlap_and_one_that_fails(site):
    both_began = threading.Barrier(2, timeout=20)

    def model(think):
        yield "Hal"
        both_began.wait()
        task = think.messages[0].content
        yield Finish("Half.") if task == "good" else Reject("refused", "Hal", final=True)

    calls = [Call("agent", {"task": task}) for task in ("good", "bad")]
    got = Page(site, agent_of(Act(calls), "Done.", tools=[as_tool(Agent(model))])).send("Go.")
    assert got.types.count("SUBAGENT_FINISHED") == got.types.count("SUBAGENT_ERROR") == 1
    said = [m.get("content") for m in got.messages if "subagentRunId" in m]
    assert said == ["Half."]


def test_what_was_streamed_and_then_rejected_or_repaired_is_taken_back(site):
    def model(think):
        yield ["Wrong", ArgumentsDelta(0, "add", "{a: 1"), "Right"][think.turn]
        yield [Reject("unusable", "Wrong"), act("add", a=1), Finish("Right")][think.turn]

    got = Page(site, Agent(model, [add])).send("Go.")
    expected = [("user", "Go."), ("assistant", "", '{"a": 1}'), ("tool", "1")]
    assert shown(got.streamed) == shown(got.messages) == [*expected, ("assistant", "Right")]


def test_a_failed_run_tells_nothing_of_the_server_and_goes_on_when_asked_again(site, caplog):
    failures = [ModelError("db.internal said no")]

    def model(think):
        yield "Hel"
        if failures:
            raise failures.pop()
        yield Finish("Hello.")

    page = Page(site, Agent(model))
    got = page.send("Hi.")
    assert (got.last["code"], shown(got.messages)) == ("failed", [("user", "Hi.")])
    assert "db.internal" not in json.dumps(got.events) and "db.internal" in caplog.text
    assert shown(page.send().messages) == [("user", "Hi."), ("assistant", "Hello.")]


def test_a_halt_is_an_error_and_coming_back_does_not_resume_it(site):
    page = Page(site, agent_of(act("add", a=1), "Done.", max_steps=1))
    got = page.send("Go.")
    assert (got.last["code"], got.last["message"]) == ("halted", "reached max_steps=1")
    assert page.reloaded().send().last == {k: v for k, v in got.last.items() if k != "usage"}
    assert page.send("Go on.").last["result"] == "Done."


@pytest.mark.parametrize("reloads", [False, True])
def test_the_run_outlives_its_client_which_can_come_back(site, reloads):
    may_end = threading.Event()
    began = []

    def slow(context: Context) -> str:
        began.append(True)
        context.progress("working")
        assert may_end.wait(30)
        return "finished"

    page = Page(site, agent_of(act("slow"), "Done.", tools=[slow]))
    assert "RUN_FINISHED" not in page.send("Go.", leaveAt="ACTIVITY_SNAPSHOT").types
    if not reloads:
        assert page.reloaded().send("Me too.").last["code"] == "busy"
    threading.Timer(1.3 if reloads else 0.3, may_end.set).start()  # the longer outlasts a check
    got = (page.reloaded() if reloads else page).send()
    assert [each for each in shown(got.messages) if each[0] != "activity"] == [
        ("user", "Go."),
        ("assistant", "", "{}"),
        ("tool", "finished"),
        ("assistant", "Done."),
    ]
    assert began == [True]


def test_the_run_ends_with_no_client_at_all(site):
    has_left = threading.Event()

    def model(think):
        yield "Hel"
        assert has_left.wait(30)
        yield Finish("Hello.")

    page = Page(site, Agent(model))
    page.send("Hi.", leaveAt="TEXT_MESSAGE_CONTENT")
    time.sleep(0.1)  # for the server to see that the connection has closed
    has_left.set()
    assert list(site.journal.follow(page.thread, timeout=20))[-1] == Finish("Hello.")
    assert shown(page.send().messages) == [("user", "Hi."), ("assistant", "Hello.")]


def test_a_message_that_comes_with_an_approval_steers(site):
    page = Page(site, agent_of(act("refund", order=1), "Done.", rules=[approval(refund)]))
    [interrupt] = page.send("Refund.").interrupts
    got = page.send("And be brief.", resume=[answer(interrupt, approved=True)])
    assert (contents(page.trace), got.last["result"]) == (["refunded 1"], "Done.")
    assert [each[1] for each in shown(got.messages)].count("And be brief.") == 1
    assert page.trace.state.messages[-2].steering


def test_the_front_ends_own_tool(site):
    tools = [{"name": "locate", "description": "Where the user is.", "parameters": {}}]
    page = Page(site, agent_of(act("locate"), "In Oslo."))
    got = page.send("Where am I?", tools=tools)
    [id] = got.last["outcome"]["pendingToolCallIds"]
    result = {"id": "r", "role": "tool", "toolCallId": id, "content": "Oslo"}
    got = page.send(add=[result], tools=tools)
    assert shown(got.messages)[2:] == [("tool", "Oslo"), ("assistant", "In Oslo.")]
    assert contents(page.trace) == ["Oslo"]


def test_attachments_a_typed_answer_and_text_that_is_not_unicode(site):
    def names() -> str:
        return "caf\udce9"

    page = Page(site, agent_of(act("names"), "[1, 2]", tools=[names], output=list[int]))
    image = {"type": "image", "source": {"type": "data", "value": "cG5n", "mimeType": "image/png"}}
    content = [{"type": "text", "text": "See."}, image]
    got = page.send(content)
    assert page.trace.state.messages[0].images[0].data == "cG5n"
    assert (got.last["result"], got.messages[0]["content"]) == ([1, 2], content)


def test_a_refused_message_does_not_block_the_page(site):
    page = Page(site, agent_of(act("refund", order=1), "Done.", rules=[approval(refund)]))
    audio = {"type": "audio", "source": {"type": "data", "value": "", "mimeType": "audio/wav"}}
    assert page.send([audio]).last["code"] == "bad_request"
    assert page.send("Refund.").interrupts
    other = page.reloaded()
    assert other.send("Well?").last["code"] == "bad_request"
    assert other.send().interrupts
