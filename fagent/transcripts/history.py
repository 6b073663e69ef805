"""From a trace to the messages and tools that an export holds."""

from collections.abc import Iterator
from typing import Any

from fagent.core.decisions import Compact, Decision, Reply, SetData
from fagent.core.errors import UsageError
from fagent.core.messages import Message, ToolSpec
from fagent.core.requests import sent
from fagent.core.state import State
from fagent.trace import Trace
from fagent.transcripts.entries import Said
from fagent.transcripts.fields import Untrusted
from fagent.transcripts.folding import LABELS, PROMPT_GAP, label_name


def steps_of(trace: Trace[Any], caller: str) -> Iterator[tuple[State, Decision, State]]:
    """Each decision of the whole run, between the states before and after it."""
    if not isinstance(trace, Trace):
        raise UsageError(f"{caller} takes a Trace, not a {type(trace).__name__}.")
    states = iter(trace.whole.states)
    before = next(states)
    for decision, after in zip(trace.whole, states, strict=True):
        yield before, decision, after
        before = after


def prompt_sent(state: State, reply: Reply) -> str:
    """The system prompt behind a reply, which a rule may have chosen."""
    chosen = None if reply.request is None else reply.request.system
    return str(state["setup"].speaker.system) if chosen is None else chosen


def tools_sent(state: State, reply: Reply) -> tuple[ToolSpec, ...]:
    """The tools that were on offer for a reply, which a rule may have chosen."""
    if reply.request is None or reply.request.tools is None:
        return tuple(state["setup"].tools)
    return tuple(sent(state, reply).tools)


def compaction_in(decision: Decision) -> Compact | None:
    """The `Compact` that a decision is, or that a tool returned with it."""
    candidates = (decision, *getattr(decision, "decisions", ()))
    return next((found for found in candidates if type(found) is Compact), None)


def as_said(message: Message, labels: str = "{}") -> Said:
    """A message of a state as an entry."""
    return Said(
        message.role,
        message.content,
        message.calls,
        message.call_id or "",
        message.name,
        message.error,
        message.images,
        message.files,
        message.opaque,
        labels=labels,
    )


class History:
    """The conversation at the end of a trace, and every tool that the model was offered in it.

    Each system prompt stands where it came in. One that no request carried is left out, unless
    it is the last. `format_name` says whose labels to give back.
    """

    def __init__(self, trace: Trace[Any], format_name: str, caller: str) -> None:
        self._format_name = format_name
        self._prompts: dict[int, list[Said]] = {}  # by their position among the messages
        self._labels: dict[int, str] = {}
        self._unsent: list[int] = []  # the positions of prompts that no reply has followed yet
        self._prompt: str | None = None
        self.tools: dict[str, ToolSpec] = {}
        for before, decision, after in steps_of(trace, caller):
            if self._prompt is None:
                self._place(0, before["setup"].speaker.system)
            self._follow(before, decision, after)
        self._state = trace.state
        if self._prompt is None:
            self._place(0, self._state["setup"].speaker.system)
        self.tools = self.tools or {tool.name: tool for tool in self._state["setup"].tools}

    def messages(self) -> Iterator[Said]:
        """The messages, with the results that a reply still in progress has so far."""
        results = [slot.result for slot in self._state.open_calls]
        for at, message in enumerate([*self._state["messages"], *results, None]):
            yield from self._prompts.get(at, ())
            if message is not None:
                yield as_said(message, self._labels.get(at, "{}"))

    def _place(self, position: int, prompt: str) -> None:
        self._prompt = prompt
        self._prompts[position] = [Said("system", prompt)] if prompt else []
        self._unsent.append(position)

    def _follow(self, before: State, decision: Decision, after: State) -> None:
        size = len(after["messages"])
        end = size + len(after.open_calls)
        configured = after["setup"].speaker.system
        is_reconfigured = configured != before["setup"].speaker.system
        if isinstance(decision, Reply):
            self._replied(before, decision)
        elif compaction_in(decision):
            self._prompts = {}
            self._labels = {}
            self._unsent = []
            self._place(0, configured if is_reconfigured else self._prompt or "")
        elif size < len(before["messages"]):  # a question was withdrawn
            self._withdraw(size)
        elif is_reconfigured:
            self._place(end, configured)
        elif type(decision) is SetData and decision.key == LABELS:
            self._label(decision.value, end, configured)

    def _replied(self, state: State, reply: Reply) -> None:
        if not reply.ruled:  # or else nothing was sent
            self.tools.update((tool.name, tool) for tool in tools_sent(state, reply))
            prompt = prompt_sent(state, reply)
            if prompt != self._prompt:
                position = min(self._unsent, default=len(state["messages"]))
                for unsent in self._unsent:
                    self._prompts.pop(unsent, None)
                self._place(position, prompt)
            self._unsent = []

    def _withdraw(self, size: int) -> None:
        self._labels = {at: label for at, label in self._labels.items() if at < size}
        if any(at > size for at in self._prompts):
            self._prompts = {at: group for at, group in self._prompts.items() if at <= size}
            self._unsent = [at for at in self._unsent if at <= size]
            self._place(size, self._prompt or "")

    def _label(self, label: Untrusted, end: int, prompt: str) -> None:
        is_own = label["format"] == label_name(self._format_name)
        if "system" not in label:
            if is_own:
                self._labels[label["at"]] = label["labels"]
            return
        self._prompts[end] = []
        start = 0
        for role, length, labels in label["system"]:
            content = prompt[start : start + length]
            self._prompts[end].append(Said(role, content, labels=labels if is_own else "{}"))
            start += length + len(PROMPT_GAP)
