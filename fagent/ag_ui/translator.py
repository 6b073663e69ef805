"""From a run's decisions and events to AG-UI's events, for one request. It does no I/O."""

import json
from collections.abc import Iterable
from typing import Any

from ag_ui import core as ui

from fagent.ag_ui.forming import Events, FormingReply
from fagent.ag_ui.front_end_tools import RUNS_IN_FRONT_END
from fagent.ag_ui.requests import new_user_messages, verdict_schema
from fagent.ag_ui.transcript import Path, added_by, call_id, messages, next_reply_id, sendable
from fagent.core.calls import held
from fagent.core.decisions import Approve, Decision, Deny, Reject, innermost
from fagent.core.events import (
    ArgumentsDelta,
    ChildDelta,
    Delta,
    Event,
    PartialAnswer,
    Progress,
    ReasoningDelta,
)
from fagent.core.state import Held, open_call, within
from fagent.core.values import plain
from fagent.secrets import masked
from fagent.trace import Trace


class Translator:
    """It keeps its own copy of the run, as far as the front end has been told of it.

    Call `start`, then `catch_up`, then `translate` for each item, and last `finish` or `fail`.
    """

    def __init__(self, request: ui.RunAgentInput) -> None:
        self.trace: Trace[Any] = Trace()
        self.has_begun = False
        self._request = request
        self._usage_before = self.trace.usage
        self._messages: list[ui.Message] = []
        self._unasked: list[ui.UserMessage] = []  # the front end shows them, and the run lacks them
        self._forming: dict[str, FormingReply] = {}
        self._sub_agents: dict[str, None] = {}  # those at work, a parent before its own

    def start(self) -> Events:
        """Open the protocol's run."""
        yield ui.RunStartedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            protocol_version=ui.PROTOCOL_VERSION,
        )

    def catch_up(self, trace: Trace[Any]) -> Events:
        """The events for each decision of a trace that the front end has not been told of."""
        trace = trace.whole
        if not self.has_begun:
            yield from self._begin_from(self._without_own_verdicts(trace))
        for position in range(len(self.trace), len(trace)):
            yield from self._decision(trace[position])

    def _without_own_verdicts(self, trace: Trace[Any]) -> Trace[Any]:
        """`run_arguments` steps verdicts before the stream starts, and they too need events."""
        answered = {entry.interrupt_id for entry in self._request.resume or ()}
        while len(trace):
            last = trace[-1]
            if not (isinstance(last, Approve | Deny) and last.call_id in answered):
                break
            trace = trace[:-1]
        return trace

    def _begin_from(self, trace: Trace[Any]) -> Events:
        """A front end that shows anything other than the run so far is sent the conversation."""
        self.has_begun = True
        self.trace = trace
        self._usage_before = trace.usage
        self._messages = messages(trace)
        self._unasked = new_user_messages(self._request, trace.state)
        if _outline(self._request.messages) != _outline([*self._messages, *self._unasked]):
            yield self._snapshot()

    def translate(self, item: Decision | Event) -> Events:
        """The events for one item of a stream."""
        if isinstance(item, Delta):
            yield from self._next_reply(()).text(sendable(item.text))
        elif isinstance(item, ReasoningDelta):
            yield from self._next_reply(()).reasoning(sendable(item.text))
        elif isinstance(item, ArgumentsDelta):
            reply = self._next_reply(())
            yield from reply.arguments(item.index, sendable(item.name), sendable(item.text))
        elif isinstance(item, ChildDelta):
            yield from self._child_text(item)
        elif isinstance(item, Progress):
            yield from self._progress(item)
        elif isinstance(item, PartialAnswer):
            yield ui.ActivitySnapshotEvent(
                message_id=f"{next_reply_id(self.trace.state, ())}/answer",
                activity_type="answer",
                content={"value": plain(item.value)},
            )
        else:
            yield from self._decision(item)

    def take_back_new_messages(self) -> None:
        """Leave the request's new messages out of each snapshot from now on."""
        self._unasked = []

    def finish(self) -> Events:
        """Close the protocol's run, in the way that the run's status calls for."""
        state = self.trace.state
        if state.status == "halted" and state.reason != "cancelled":
            yield from self.fail("halted", masked(state.reason or "halted"))
            return
        waiting = held(state)
        interrupts = [self._interrupt(each) for each in waiting if each.reason != RUNS_IN_FRONT_END]
        outcome: ui.RunFinishedOutcome
        if interrupts:
            outcome = ui.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif state.status == "halted":
            outcome = ui.RunFinishedCancelledOutcome()
        else:
            pending = [id for call, _ in waiting if (id := call_id(state, [call.id]))]
            outcome = ui.RunFinishedSuccessOutcome(pending_tool_call_ids=pending or None)
        self.take_back_new_messages()
        yield from self._close_all(interrupts)
        yield ui.RunFinishedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            outcome=outcome,
            result=self._result(),
            usage=self._usage(),
        )

    def fail(self, code: str, message: str) -> Events:
        """Close the protocol's run with an error."""
        if self.has_begun:
            yield from self._close_all([])
        yield ui.RunErrorEvent(code=code, message=sendable(message), usage=self._usage())

    # Pieces

    def _next_reply(self, path: Path) -> FormingReply:
        state = self.trace.state
        return self._reply(next_reply_id(state, path), call_id(state, path))

    def _reply(self, id: str, sub_agent: str | None) -> FormingReply:
        if id not in self._forming:
            self._forming[id] = FormingReply(id, sub_agent, self._request.run_id)
        return self._forming[id]

    def _child_text(self, delta: ChildDelta) -> Events:
        path = delta.call_id.split("/")
        if call_id(self.trace.state, path) is not None:
            yield from self._start_sub_agents(path)
            yield from self._next_reply(path).text(sendable(delta.text))

    def _progress(self, progress: Progress) -> Events:
        path = progress.call_id.split("/")
        id = call_id(self.trace.state, path)
        if id is None:  # a tool that has timed out may still report
            return
        yield from self._start_sub_agents(path[:-1])
        yield ui.ActivitySnapshotEvent(
            message_id=f"{id}/progress",
            activity_type="progress",
            content={
                "toolCallId": id,
                "message": sendable(progress.message),
                "done": progress.done,
                "total": progress.total,
            },
            subagent_run_id=call_id(self.trace.state, path[:-1]),
        )

    # Decisions

    def _decision(self, decision: Decision) -> Events:
        path, inner = innermost(decision)
        yield from self._start_sub_agents(path)
        before = self.trace
        self.trace = before.then(decision)
        is_wrong = False  # whether the front end now shows what is no part of the conversation
        if isinstance(inner, Reject):
            rejected = self._forming.pop(next_reply_id(before.state, path), None)
            if rejected is not None:
                is_wrong = True
                yield from rejected.close()
        for message in added_by(decision, len(before), before.state, self.trace.state):
            self._messages.append(message)
            if isinstance(message, ui.AssistantMessage):
                reply = self._reply(message.id, message.subagent_run_id)
                del self._forming[message.id]
                yield from reply.rest_of(message)
                yield from reply.close()
                is_wrong = is_wrong or not reply.matches(message)
            elif isinstance(message, ui.ToolMessage):
                yield from self._tool_result(message)
            elif isinstance(message, ui.UserMessage):
                yield from self._user_message(message)
        # A snapshot would remove the replies that are forming. The one at the end mends all.
        if is_wrong and not self._forming:
            yield self._snapshot()

    def _user_message(self, message: ui.UserMessage) -> Events:
        is_shown = any(each.id == message.id for each in self._unasked)
        is_shown_under_another_id = bool(self._unasked) and not is_shown
        self._unasked = []
        if is_shown:
            return
        if is_shown_under_another_id or not isinstance(message.content, str):
            yield self._snapshot()
            return
        yield ui.TextMessageStartEvent(message_id=message.id, role="user")
        if message.content:
            yield ui.TextMessageContentEvent(message_id=message.id, delta=message.content)
        yield ui.TextMessageEndEvent(message_id=message.id)

    def _tool_result(self, message: ui.ToolMessage) -> Events:
        id = message.tool_call_id
        if id in self._sub_agents:
            yield from self._close_replies(under=f"{id}/")
            del self._sub_agents[id]
            if message.error is None:
                yield ui.SubagentFinishedEvent(subagent_run_id=id)
            else:
                yield ui.SubagentErrorEvent(subagent_run_id=id, message=message.error)
        yield ui.ToolCallResultEvent(
            message_id=message.id,
            tool_call_id=id,
            content=message.content,
            role="tool",
            subagent_run_id=message.subagent_run_id,
        )

    def _start_sub_agents(self, path: Path) -> Events:
        """Announce each sub-agent on a path that this response has not announced yet."""
        state = self.trace.state
        for depth, own_id in enumerate(path):
            id = call_id(state, path[: depth + 1])
            open = open_call(within(state, path[:depth]), own_id)
            if id is None or open is None or open.result is not None or id in self._sub_agents:
                continue
            self._sub_agents[id] = None
            yield ui.SubagentStartedEvent(
                subagent_run_id=id,
                name=open.call.name,
                parent_tool_call_id=id,
                parent_subagent_run_id=call_id(state, path[:depth]),
            )

    # Ending

    def _close_replies(self, under: str = "") -> Events:
        for id in [id for id in self._forming if id.startswith(under)]:
            yield from self._forming.pop(id).close()

    def _close_all(self, interrupts: list[ui.Interrupt]) -> Events:
        yield from self._close_replies()
        for id in reversed(self._sub_agents):
            if interrupts:
                own = [each.id for each in interrupts if each.subagent_run_id == id]
                suspended = ui.SubagentFinishedSuspendedOutcome(interrupt_ids=own)
                yield ui.SubagentFinishedEvent(subagent_run_id=id, outcome=suspended)
            else:
                yield ui.SubagentErrorEvent(subagent_run_id=id, message="The run stopped.")
        self._sub_agents.clear()
        yield self._snapshot()

    def _snapshot(self) -> ui.MessagesSnapshotEvent:
        return ui.MessagesSnapshotEvent(messages=[*self._messages, *self._unasked])

    def _interrupt(self, waiting: Held) -> ui.Interrupt:
        call, reason = waiting
        path = call.id.split("/")
        id = call_id(self.trace.state, path)  # None if what waits is an effect of the user's own
        return ui.Interrupt(
            id=call.id,
            reason="confirmation" if id is None else "tool_call",
            message=sendable(reason),
            tool_call_id=id,
            subagent_run_id=call_id(self.trace.state, path[:-1]),
            response_schema=verdict_schema(editable=id is not None),
            # These are the arguments that would run. A person may have edited the model's.
            metadata={"name": sendable(call.name), "arguments": sendable(call.arguments)},
        )

    def _result(self) -> Any:
        state = self.trace.state
        if state.answer is None:
            return None
        answer = sendable(state.answer)
        if not state.setup.speaker.output:
            return answer
        try:
            return json.loads(answer)
        except ValueError:  # a rule or a tool gave the answer
            return answer

    def _usage(self) -> list[ui.TokenUsage] | None:
        now = self.trace.usage
        before = self._usage_before
        if now.tokens <= before.tokens:
            return None
        spent = ui.TokenUsage(
            input_tokens=now.input - before.input,
            output_tokens=now.output - before.output,
            total_tokens=now.tokens - before.tokens,
            cached_input_tokens=now.cached - before.cached,
            reasoning_tokens=now.reasoning - before.reasoning,
        )
        return [spent]


def _outline(shown: Iterable[ui.Message]) -> dict[str, object]:
    """Enough of a conversation to tell whether two copies agree."""
    outline: dict[str, object] = {}
    for message in shown:
        if isinstance(message, ui.AssistantMessage):
            calls = [call.function.arguments for call in message.tool_calls or ()]
            outline[message.id] = (message.content or "", calls)
        elif isinstance(message, ui.UserMessage | ui.ToolMessage):
            outline[message.id] = message.content
    return outline
