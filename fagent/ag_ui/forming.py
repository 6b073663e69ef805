"""A reply that is being sent to a front end, piece by piece."""

from collections.abc import Iterator
from typing import NamedTuple

from ag_ui import core as ui

from fagent.ag_ui.transcript import call_id_in

Events = Iterator[ui.BaseEvent]


class _SentCall(NamedTuple):
    name: str
    pieces: list[str]


class FormingReply:
    """What has been sent of one reply. It opens each part once, and `close` ends them all."""

    def __init__(self, id: str, sub_agent: str | None, run_id: str) -> None:
        self._id = id
        self._sub_agent = sub_agent
        self._run_id = run_id
        self._text: list[str] = []
        self._calls: dict[int, _SentCall] = {}
        self._reasoning_id: str | None = None  # while reasoning is being sent
        self._reasonings = 0

    def reasoning(self, piece: str) -> Events:
        """Send a piece of the reasoning."""
        if self._reasoning_id is None:
            # No snapshot corrects reasoning, so a second try must not add to the first.
            self._reasoning_id = f"{self._id}/reasoning-{self._reasonings}-{self._run_id}"
            self._reasonings += 1
            yield ui.ReasoningStartEvent(message_id=self._reasoning_id)
            yield ui.ReasoningMessageStartEvent(message_id=self._reasoning_id, role="reasoning")
        yield ui.ReasoningMessageContentEvent(message_id=self._reasoning_id, delta=piece)

    def text(self, piece: str) -> Events:
        """Send a piece of the text."""
        if not piece:
            return
        yield from self._end_reasoning()
        if not self._text:
            yield ui.TextMessageStartEvent(
                message_id=self._id, role="assistant", subagent_run_id=self._sub_agent
            )
        self._text.append(piece)
        yield ui.TextMessageContentEvent(
            message_id=self._id, delta=piece, subagent_run_id=self._sub_agent
        )

    def arguments(self, index: int, name: str, piece: str) -> Events:
        """Send a piece of a call's arguments."""
        yield from self._end_reasoning()
        id = call_id_in(self._id, index)
        if index not in self._calls:
            self._calls[index] = _SentCall(name, [])
            yield ui.ToolCallStartEvent(
                tool_call_id=id,
                tool_call_name=name,
                parent_message_id=self._id,
                subagent_run_id=self._sub_agent,
            )
        if piece:
            self._calls[index].pieces.append(piece)
            yield ui.ToolCallArgsEvent(
                tool_call_id=id, delta=piece, subagent_run_id=self._sub_agent
            )

    def rest_of(self, reply: ui.AssistantMessage) -> Events:
        """Send what the whole reply has beyond the pieces so far."""
        yield from self.text(_rest(reply.content or "", self._text))
        for index, call in enumerate(reply.tool_calls or ()):
            sent = self._calls[index].pieces if index in self._calls else []
            rest = _rest(call.function.arguments, sent)
            yield from self.arguments(index, call.function.name, rest)

    def matches(self, reply: ui.AssistantMessage) -> bool:
        """Whether the pieces add up to the reply. They may not, if it was repaired or retried."""
        sent = {index: (call.name, "".join(call.pieces)) for index, call in self._calls.items()}
        calls = [(call.function.name, call.function.arguments) for call in reply.tool_calls or ()]
        return "".join(self._text) == (reply.content or "") and sent == dict(enumerate(calls))

    def close(self) -> Events:
        """End each part that was opened."""
        yield from self._end_reasoning()
        if self._text:
            yield ui.TextMessageEndEvent(message_id=self._id, subagent_run_id=self._sub_agent)
        for index in self._calls:
            yield ui.ToolCallEndEvent(
                tool_call_id=call_id_in(self._id, index), subagent_run_id=self._sub_agent
            )

    def _end_reasoning(self) -> Events:
        if self._reasoning_id is not None:
            yield ui.ReasoningMessageEndEvent(message_id=self._reasoning_id)
            yield ui.ReasoningEndEvent(message_id=self._reasoning_id)
            self._reasoning_id = None


def _rest(whole: str, pieces: list[str]) -> str:
    sent = "".join(pieces)
    return whole[len(sent) :] if whole.startswith(sent) else ""
