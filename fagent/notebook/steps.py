"""A trace's rows as the steps that the explorer draws. `explorer/data.js` describes each field.

A step holds only what changed, so the size is linear in the run.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from fagent.core import decisions as d
from fagent.core.history import in_common
from fagent.core.messages import Message
from fagent.core.requests import sent
from fagent.core.state import INITIAL, State
from fagent.core.values import evolve, json_text
from fagent.notebook.changes import applied_decisions, state_changes
from fagent.render.parts import Part, message_parts, row_parts, setup_parts, tool_parts
from fagent.render.steps import Row
from fagent.render.summaries import awaited, cost_text
from fagent.render.words import changed_words

T = TypeVar("T", bound=Hashable)
Fields = dict[str, Any]

_REWRITABLE = ("system", "messages", "tools", "model", "settings", "output")


class Numbered(Generic[T]):
    """Distinct values, numbered in the order in which they were first seen."""

    def __init__(self) -> None:
        self.values: dict[T, int] = {}

    def number(self, value: T) -> int:
        return self.values.setdefault(value, len(self.values))


@dataclass
class Shared:
    """What the page holds once, however many runs have it. Steps refer to it by number."""

    parts: Numbered[Part] = field(default_factory=Numbered)
    setups: Numbered[tuple[int, ...]] = field(default_factory=Numbered)


class StepWriter:
    """Writes the steps of one trace, in order."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        # A search visits each text at the step that first brings it in. These have been brought.
        self._shown: set[str] = {""}
        self._opened: set[tuple[str, ...]] = {()}  # the agents whose history the page has, by path
        self._plain_setups: dict[tuple[str, ...], tuple[object, int]] = {}  # the latest, by path

    def start(self, state: State) -> Fields:
        """The step that stands for the first state."""
        setup = state.setup
        parts = setup_parts(evolve(setup.speaker, tools=setup.tools))
        parts += [part for message in state.messages for part in message_parts(message)]
        return {
            "label": "start",
            "tone": "aside",
            "parts": self._show(parts),
            "changes": state_changes(INITIAL, state),
            "waits": awaited(state),
            "added": [self._message(message) for message in state.messages],
            "allEdits": self._edits(sorted(state.edits.items())),
        }

    def step(self, row: Row) -> Fields:
        """The step of a row. Fields that are empty are left out."""
        parts = _parts(row)
        label, tone = _heading(row, parts)
        fields: Fields = {
            "kind": row.kind,
            "label": label,
            "tone": tone,
            "parts": self._show(parts),
            "changes": state_changes(row.before, row.after, applied_decisions(row)),
            "waits": awaited(row.state),
        }
        if row.path:
            fields.update(path=row.path, agents=row.agents)
        if row.failed:
            fields["failed"] = True
        if usage := row.usage:
            fields.update(cost=cost_text(usage), tokens=usage.input)
        if row.path not in self._opened:
            fields["opening"] = self._opening(row.before)
            self._opened.add(row.path)
        if isinstance(row.decision, d.Reply) and not row.decision.ruled:
            self._add_request(fields, row)
        self._add_history(fields, row)
        return fields

    def _numbers(self, parts: Iterable[Part]) -> list[int]:
        return [self._shared.parts.number(part) for part in parts]

    def _show(self, parts: list[Part]) -> list[int]:
        self._shown.update([part.text for part in parts])
        return self._numbers(parts)

    def _show_if_new(self, fields: Fields, key: str, parts: Iterable[Part]) -> None:
        if new := [part for part in parts if part.text not in self._shown]:
            fields.setdefault(key, []).extend(self._show(new))

    def _message(self, message: Message, parts: list[Part] | None = None) -> tuple[int, list[int]]:
        return _size(message), self._numbers(parts or message_parts(message))

    def _edits(self, edits: Iterable[tuple[int, Message]]) -> list[Any]:
        return [(at, self._message(message)) for at, message in edits]

    def _opening(self, state: State) -> Fields:
        """The history of a sub-agent at its first step. In a slice, it may have one already."""
        messages = [self._message(message) for message in state.messages]
        return {"messages": messages, "edits": self._edits(sorted(state.edits.items()))}

    def _add_history(self, fields: Fields, row: Row) -> None:
        old, new = row.before.messages, row.after.messages
        if old is not new:
            kept = in_common(old, new)
            if kept < len(old):
                fields["dropped"] = len(old) - kept
            fields["added"] = []
            for at in range(kept, len(new)):
                parts = message_parts(new[at])
                fields["added"].append(self._message(new[at], parts))
                self._show_if_new(fields, "newInHistory", parts)
        rewritten = isinstance(getattr(row.decision, "request", None), d.Rewrite)
        if not rewritten and row.before.edits is not row.after.edits:
            fields["allEdits"] = self._edits(sorted(row.after.edits.items()))

    def _add_request(self, fields: Fields, row: Row) -> None:
        """What the model was sent. Its messages stay ranges of the history, as they are stored."""
        request: Fields = {"setup": self._setup(fields, row)}
        fields["request"] = request
        rewrite: d.Rewrite | None = row.decision.request
        if rewrite is None:
            return
        request["ruled"] = [name for name in _REWRITABLE if getattr(rewrite, name) is not None]
        if rewrite.messages is None:
            return
        request["edits"] = self._edits(rewrite.edits)
        request["pieces"] = [
            self._message(it) if isinstance(it, Message) else {"from": it.start, "to": it.stop}
            for it in rewrite.messages
        ]
        for piece in (*rewrite.messages, *(message for _, message in rewrite.edits)):
            if isinstance(piece, Message):
                self._show_if_new(fields, "newInRequest", message_parts(piece))

    def _setup(self, fields: Fields, row: Row) -> int:
        """The number of what a request holds beside its messages."""
        reply, setup = row.decision, row.before.setup
        known_setup, known_number = self._plain_setups.get(row.path, (None, 0))
        if reply.request is None and setup is known_setup:
            return known_number
        if reply.request is not None:  # to rebuild the messages would cost more as they grow
            reply = evolve(reply, request=evolve(reply.request, messages=None))
        think = sent(row.before, reply)
        if think.system != setup.speaker.system and think.system not in self._shown:
            words = changed_words(setup.speaker.system, think.system)
            fields["changes"].append(("system, in this request", words))
        parts = setup_parts(think)
        self._show_if_new(fields, "newInRequest", parts)
        number = self._shared.setups.number(tuple(self._numbers(parts)))
        if reply.request is None:
            self._plain_setups[row.path] = (setup, number)
        return number


def _parts(row: Row) -> list[Part]:
    """As `row_parts`, and in full where that gives a summary."""
    decision = row.decision
    parts = row_parts(row)
    if isinstance(decision, d.Reply):
        if decision.raw and decision.raw != getattr(decision, "text", ""):
            parts.append(Part("as written", decision.raw))
    elif isinstance(decision, d.Configure):
        team = ", ".join(member.name for member in decision.team)
        facts = {"name": decision.name, "team": team, "max_steps": decision.max_steps}
        known = [Part(label, str(value)) for label, value in facts.items() if value]
        parts[:1] = [*setup_parts(decision), *known]
    elif isinstance(decision, d.Listed):
        parts += tool_parts(decision.tools or ())
    elif isinstance(decision, d.SetData):
        parts[0] = Part("data", json_text(decision.value), name=decision.key)
    return parts


def _heading(row: Row, parts: list[Part]) -> tuple[str, str]:
    """The label and the tone of a step's line in the list."""
    if isinstance(row.decision, d.Configure):
        return "setup", "aside"
    if isinstance(row.decision, d.Reply):  # its reasoning and its hosted calls come first
        for part in parts:
            if part.label in ("model", "call", "answer", "rejected"):
                return part.label, part.tone
    return parts[0].label, parts[0].tone


def _size(message: Message) -> int:
    """The characters of a message's text, and of a line for each of its calls."""
    lines = [len(call.name) + 1 + len(call.arguments) for call in message.calls]
    if message.content:
        lines.append(len(message.content))
    return sum(lines) + max(len(lines) - 1, 0)
