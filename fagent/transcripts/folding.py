"""From a log's entries to a trace. Every format ends here."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fagent.core.decisions import (
    Act,
    Ask,
    Child,
    Compact,
    Configure,
    Decision,
    Finish,
    Halt,
    Nudge,
    Observe,
    Resume,
    SetData,
    Steer,
)
from fagent.core.messages import Call
from fagent.trace import Trace
from fagent.transcripts.entries import Entry, Note, Run, Said, Setup, Stop, SubAgent, Summary
from fagent.transcripts.fields import Untrusted, as_text
from fagent.transcripts.pairing import Turn, in_turns, sub_agent_note
from fagent.transcripts.pieces import placeholder

# `SetData` under this key holds what only an export to the same format needs: a message's other
# keys, the `developer` role, and where one system message ends and the next begins.
LABELS = "fagent.transcripts"
NOT_IMPORTED = "fagent.not_imported"  # `SetData` under this key shows a `Note`
PROMPT_GAP = "\n\n"  # between system messages in a row
MAX_SUB_AGENT_DEPTH = 12
_MAX_META_DEPTH = 50
_NO_RESULT = "Interrupted: the log has no result for this call."

IsError = Callable[[str], object]


def trace_of(run: Run, format_name: str, errors: IsError | None = None) -> Trace[str]:
    """The trace of a run. `errors` judges the results that the log does not mark."""
    trace = _Folder(format_name, errors, depth=0).fold(run.entries)
    return trace.with_meta(**_storable(run.meta, 0)) if run.meta else trace


def label_name(format_name: str) -> str:
    """How stored labels name their format: "openai" for "OpenAI Chat Completions"."""
    return format_name.split()[0].lower()


def _storable(value: Untrusted, depth: int) -> Untrusted:
    """The value as `meta` takes it: with no NaN, which Python writes into logs, and no API key."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, Mapping | list) and depth > _MAX_META_DEPTH:
        return placeholder("a value that is nested too deeply")
    if isinstance(value, Mapping):
        return {key: _storable(item, depth + 1) for key, item in value.items() if key != "api_key"}
    if isinstance(value, list):
        return [_storable(item, depth + 1) for item in value]
    return value


class _Folder:
    """A trace in the making."""

    def __init__(self, format_name: str, errors: IsError | None, depth: int) -> None:
        self.format_name = format_name
        self.errors = errors
        self.depth = depth
        self.trace: Trace[str] = Trace()
        # A `Configure` waits for the next message, so that changes in a row become one decision.
        self.configured = Configure()
        self.wanted = self.configured
        self.system_messages: list[Said] = []

    def fold(self, entries: Sequence[Entry]) -> Trace[str]:
        paired = in_turns(entries)
        turns = [at for at, entry in enumerate(paired) if isinstance(entry, Turn)]
        models = (entry.reply.model for entry in paired if isinstance(entry, Turn))
        self._set_up(Setup(model=next(filter(None, models), None)))
        for at, entry in enumerate(paired):
            after_last_reply = bool(turns) and at > turns[-1]
            self._add(entry, after_last_reply)
        self._configure()
        return self.trace

    def _add(self, entry: Entry | Turn, after_last_reply: bool) -> None:
        match entry:
            case Turn():
                self._turn(entry)
            case Said(role="system" | "developer"):
                self.system_messages.append(entry)
            case Said(role="notice") if after_last_reply and self.trace.status == "done":
                # No reply follows, and as a message it would take the answer from the run.
                self._note(Note("a notice after the answer", entry.content))
            case Said():
                self._ask(entry)
            case Setup():
                self._set_up(entry)
            case Summary():
                self._compact(entry)
            case Stop():
                self._halt(entry)
            case Note():
                self._note(entry)

    def _step(self, decision: Decision) -> None:
        self.trace = self.trace.then(decision)

    def _set_up(self, setup: Setup) -> None:
        changes = {key: value for key, value in setup._asdict().items() if value is not None}
        if setup.tools is not None:
            changes["tools"] = tuple({tool.name: tool for tool in setup.tools}.values())
        if any(getattr(self.wanted, key) != value for key, value in changes.items()):
            self.wanted = replace(self.wanted, **changes)

    def _configure(self) -> None:
        group = self.system_messages
        if not group and self.wanted is self.configured:
            return
        self.system_messages = []
        prompt = PROMPT_GAP.join(message.content for message in group)
        repeats = prompt == self.configured.system
        if group:
            self._set_up(Setup(system=prompt))
        if self.wanted != self.configured:
            self._step(self.wanted)
        self.configured = self.wanted
        if group and (repeats or group != [Said("system", prompt)]):
            self._label(system=[[m.role, len(m.content), m.labels] for m in group])

    def _ask(self, message: Said) -> None:
        self._configure()
        is_text = not (message.images or message.files)
        if message.role == "notice" and is_text and self.trace.status == "thinking":
            self._step(Steer(message.content))  # the question that is being worked on stays
        else:
            self._step(Ask(message.content, message.images, files=message.files))
        self._label_last_message(message)

    def _turn(self, turn: Turn) -> None:
        reply = turn.reply
        self._configure()
        self._close_open_calls()
        if self.trace.status == "halted":
            self._step(Resume())
        elif self.trace.status != "thinking":
            self._step(Nudge())
        remarks: dict[str, Untrusted] = {
            "usage": reply.usage,
            "opaque": reply.opaque,
            "reasoning": reply.reasoning,
            "hosted": reply.hosted,
            "citations": reply.citations,
            "model": reply.model,
            "seconds": reply.seconds,
        }
        if reply.calls:
            self._step(Act(reply.calls, reply.content, **remarks))
        else:
            self._step(Finish(reply.content, **remarks))
        self._label_last_message(reply)
        self._outcomes(turn)

    def _outcomes(self, turn: Turn) -> None:
        # The state's calls have unique ids, which the log's may not.
        calls = [slot.call for slot in self.trace.state.open_calls]
        first_result = len(self.trace.state["messages"])
        for position, outcome in turn.outcomes:
            if isinstance(outcome, SubAgent):
                self._sub_agent(calls[position], outcome)
            else:
                self._result(calls[position], outcome, first_result + position)

    def _result(self, call: Call, result: Said, index: int) -> None:
        failed = result.error
        if failed is None:
            failed = self.errors is not None and bool(self.errors(result.content))
        observe = Observe(
            call.id,
            result.content,
            failed,
            images=result.images,
            files=result.files,
            seconds=result.seconds,
        )
        self._step(observe)
        labels = result.labels
        if result.name not in ("", call.name):
            labels = json.dumps({**json.loads(labels), "name": result.name})
        if labels != "{}":
            self._label(at=index, labels=labels)

    def _sub_agent(self, call: Call, sub_agent: SubAgent) -> None:
        if self.depth == MAX_SUB_AGENT_DEPTH:
            self._note(sub_agent_note("a sub-agent that is nested too deeply", sub_agent))
            return
        folder = _Folder(self.format_name, self.errors, self.depth + 1)
        for decision in folder.fold(sub_agent.entries):
            self._step(Child(call.id, decision))

    def _close_open_calls(self) -> None:
        for slot in self.trace.state.open_calls:
            if slot.result is None:
                self._step(Observe(slot.call.id, _NO_RESULT, error=True))

    def _compact(self, summary: Summary) -> None:
        self._close_open_calls()
        size = len(self.trace.state["messages"])
        if size:
            self._step(Compact(summary.text, size))
        else:  # the log begins where another left off
            self._ask(Said("notice", summary.text))

    def _halt(self, stop: Stop) -> None:
        if self.trace.status in ("thinking", "acting"):
            self._step(Halt(stop.reason))
        else:
            self._note(Note("a stop between turns", stop.reason))

    def _note(self, note: Note) -> None:
        content = as_text(note.content)
        self._configure()
        self._step(SetData(NOT_IMPORTED, f"{note.what}: {content}" if content else note.what))

    def _label_last_message(self, message: Said) -> None:
        if message.labels != "{}":
            self._label(at=len(self.trace.state["messages"]) - 1, labels=message.labels)

    def _label(self, **label: Untrusted) -> None:
        self._step(SetData(LABELS, {"format": label_name(self.format_name), **label}))
