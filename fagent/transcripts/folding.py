"""From a log's entries to a trace, and back.

What a log says and a state has no place for (a speaker's name, a time, the `developer` role, where
one system message ends and the next begins) follows its decision as `SetData(KEY, ...)`.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from typing import Any

from fagent.core.decisions import Act, Ask, Compact, Configure, Finish, Nudge, Observe, SetData
from fagent.core.errors import FormatError, UsageError
from fagent.core.text import clip
from fagent.core.values import make
from fagent.trace import Trace
from fagent.transcripts.entries import Entry, Format, located, record, sequence, text

KEY = "fagent.transcripts"
MAX_CALLS = 2_000  # in one message: each result is stepped past all the others
_GAP = "\n\n"  # between system messages in a row
_NO_RESULT = "Interrupted: the log has no result for this call."
_OF_MESSAGE = [field.name for field in fields(Entry) if field.name != "labels"]


def numbered(messages: Any) -> Iterator[tuple[str, Any]]:
    return ((f"messages[{at}]", m) for at, m in enumerate(sequence(messages, "'messages'")))


def trace_of(form: Format, messages: Iterable[tuple[str, Any]], **request: Any) -> Trace[str]:
    """The trace of messages, each with its place, and of a request's system, tools and model."""
    request = record(request, "the request")
    specs = []
    for at, tool in enumerate(sequence(request.get("tools", ()), "'tools'")):
        with located(f"tools[{at}]"):
            specs.append(form.spec(record(tool, "a tool")))
    log = _Log(form, Configure(text(request, "model", ""), tools=tuple(specs)))
    with located("tools"):
        Trace([log.config])
    if request.get("system"):
        log.read("system", {"role": "system", "content": request["system"]})
    for place, message in messages:
        log.read(place, message)
    log.configure()
    return log.trace


class _Log:
    """A trace in the making."""

    def __init__(self, form: Format, config: Configure) -> None:
        self.form, self.config = form, config
        self.trace: Trace[str] = Trace()
        self.system: list[Entry] = []  # system messages in a row, not stepped yet
        self.due: dict[str, list[int]] = {}  # open calls by their id in the log, which may repeat

    def read(self, place: str, message: Any) -> None:
        with located(place):
            for entry in self.form.entries(record(message, "a message")):
                if entry.role in ("system", "developer"):
                    self.system.append(entry)
                elif entry.role == "tool":
                    self._result(entry)
                else:
                    self.configure()
                    self._speech(entry)

    def configure(self) -> None:
        group, self.system = self.system, []
        if not group and len(self.trace):
            return
        prompt = _GAP.join(entry.content for entry in group)
        before, config = self.trace.state["setup"].agent, replace(self.config, system=prompt)
        if config != before:
            self._step(config)
        if group and (prompt == before.system or group != _as_system(prompt)):
            self._note(system=[[e.role, len(e.content), e.labels] for e in group])

    def _speech(self, entry: Entry) -> None:
        if len(entry.calls) > MAX_CALLS:
            raise FormatError(f"it has over {MAX_CALLS:,} calls; spread them over several turns")
        if entry.role == "user":
            self._step(Ask(entry.content, entry.images))
        else:
            for slot in self.trace.state["open_calls"]:
                if slot.result is None:
                    self._step(Observe(slot.call.id, _NO_RESULT, error=True))
            if self.trace.status != "thinking":
                self._step(Nudge())
            if entry.calls:
                self._step(Act(entry.calls, entry.content, opaque=entry.opaque))
            else:
                self._step(Finish(entry.content, opaque=entry.opaque))
        self.due = {}
        for at, call in enumerate(entry.calls):
            self.due.setdefault(call.id, []).append(at)
        if entry.labels != "{}":
            self._note(at=len(self.trace.state["messages"]) - 1, labels=entry.labels)

    def _result(self, entry: Entry) -> None:
        state, due = self.trace.state, self.due.get(entry.call_id or "")
        if not due:
            raise FormatError(
                f"the result for {clip(entry.call_id or '')!r} answers no open call. Each call has "
                "one result, between its own message and the next user or assistant message"
            )
        at = next((at for at in due if state["open_calls"][at].call.name == entry.name), due[0])
        due.remove(at)
        call = state["open_calls"][at].call
        self._step(Observe(call.id, entry.content, entry.error, images=entry.images))
        labels = entry.labels
        if entry.name not in ("", call.name):
            labels = json.dumps({**json.loads(labels), "name": entry.name})
        if labels != "{}":
            self._note(at=len(state["messages"]) + at, labels=labels)

    def _note(self, **note: Any) -> None:
        self._step(SetData(KEY, {"format": self.form.name, **note}))

    def _step(self, decision: Any) -> None:
        self.trace = self.trace.then(decision)


def _as_system(prompt: str) -> list[Entry]:
    return [Entry("system", prompt)] if prompt else []


def entries_of(form: Format, trace: Trace[Any]) -> Iterator[Entry]:
    """The history as it stands at the end of a trace, with each system prompt where it came in."""
    if not isinstance(trace, Trace):
        raise UsageError(f"to_{form.name} takes a Trace, not a {type(trace).__name__}.")
    prompts, labels = _beside_messages(form, trace.whole)
    messages = [
        *trace.state["messages"],
        *(slot.result for slot in trace.state["open_calls"]),
        None,
    ]
    for at, message in enumerate(messages):
        yield from prompts.get(at, ())
        if message is not None:
            said = {name: getattr(message, name) for name in _OF_MESSAGE}
            yield make(Entry, **said, labels=labels.get(at, "{}"))


def _beside_messages(
    form: Format, trace: Trace[Any]
) -> tuple[dict[int, list[Entry]], dict[int, str]]:
    """The system messages and the labels, by position in the history."""
    prompts: dict[int, list[Entry]] = {}
    labels: dict[int, str] = {}
    prompt, size = "", 0
    for decision, state in zip([None, *trace], trace.states, strict=True):
        was, prompt = prompt, state["setup"].speaker.system
        had, size = size, len(state["messages"])
        riders = getattr(decision, "decisions", ())
        if decision is None or any(type(d) is Compact for d in (decision, *riders)):
            prompts, labels = {0: _as_system(prompt)}, {}
        elif size < had:  # a turn was withdrawn
            prompts = {at: group for at, group in prompts.items() if at <= size}
            labels = {at: label for at, label in labels.items() if at < size}
        elif prompt != was:
            prompts[size + len(state["open_calls"])] = _as_system(prompt)
        elif type(decision) is SetData and decision.key == KEY:
            note, own = decision.value, decision.value["format"] == form.name
            if "system" in note:
                prompts[size + len(state["open_calls"])] = list(_split(prompt, note["system"], own))
            elif own:
                labels[note["at"]] = note["labels"]
    return prompts, labels


def _split(prompt: str, pieces: Any, labelled: bool) -> Iterator[Entry]:
    start = 0
    for role, length, labels in pieces:
        yield Entry(role, prompt[start : start + length], labels=labels if labelled else "{}")
        start += length + len(_GAP)
