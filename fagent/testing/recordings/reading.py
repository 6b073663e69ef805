"""From the lines of a file to lanes. It is the inverse of `writing.py`, and reads format 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyrsistent import PVector

from fagent.core.effects import Think
from fagent.core.events import Delta
from fagent.core.freezing import EMPTY
from fagent.core.history import History, with_message
from fagent.core.messages import Call, Message, ToolSpec
from fagent.core.values import evolve
from fagent.store.codec import codec, from_json, leniently
from fagent.testing.recordings.exchanges import Exchange, Failure, Lane
from fagent.testing.recordings.pages import ALL, NOTES, REQUESTS, SETUP, Page
from fagent.testing.recordings.pasts import calls_of, extended
from fagent.testing.recordings.writing import Record

_text: Callable[[Any], str] = codec(str).decode


@dataclass
class _Level:
    """The lanes that are being read: the test's own, or those inside one exchange."""

    lanes: list[Lane]
    page: Page = field(default_factory=Page)
    case: tuple[str, ...] = ()


@dataclass
class _Tool:
    """A tool whose texts may not have been read to their ends."""

    record: Record
    description: list[str]
    parameters: list[str]


class Reader:
    """Is given a recording's lines after its header, in order. Damage raises one of `DAMAGE`."""

    def __init__(self) -> None:
        self.lanes: list[Lane] = []
        self.unverified = False
        self._levels = [_Level(self.lanes)]
        self._systems: list[list[str]] = []
        self._tools: dict[str, _Tool] = {}
        self._pieces: list[str] | None = None  # the text that a line of text adds to

    @property
    def has_ended(self) -> bool:
        """Whether the last line of the recording has been read."""
        return not self._levels

    def take(self, line: Any) -> None:
        """Read one line."""
        if isinstance(line, str):
            self._pieces.append(line)  # type: ignore[union-attr]
            return
        self._pieces = None
        record = dict(line.items())
        kind = record.pop("type")
        if kind in ("System", "Tool", "Parameters"):
            self._begin_text(kind, record)
        elif kind == "Unverified":
            self.unverified = True
        elif kind == "End":
            self._levels.pop()
        else:
            self._take_in_lane(kind, record, self._levels[-1])

    def _begin_text(self, kind: str, record: Record) -> None:
        if kind == "System":
            self._pieces = []
            self._systems.append(self._pieces)
        elif kind == "Tool":
            label = record.pop("label", record["name"])
            tool = _Tool(record, [record.get("description", "")], [record.get("parameters", "")])
            self._tools[label] = tool
            self._pieces = tool.description
        else:
            self._pieces = next(reversed(self._tools.values()), _Tool({}, [], [])).parameters

    def _take_in_lane(self, kind: str, record: Record, level: _Level) -> None:
        if kind == "Run":
            level.lanes.append([])
            level.page.begin_lane()
            level.case = codec(tuple[str, ...]).decode(record.get("case", []))
        elif kind == "Setup":
            level.page.think = self._with_setup(level.page.think, record)
        elif kind == "Inner":
            self._levels.append(_Level(level.lanes[-1][-1].inner))
        else:
            nested = record.pop("inner", ())  # format 1 has these inside the line
            exchange = _exchange(kind, record, level)
            level.lanes[-1].append(exchange)
            level.page.add(exchange)
            if nested:
                for line in ({"type": "Inner"}, *nested, {"type": "End"}):
                    self.take(line)

    def _with_setup(self, think: Think, record: Record) -> Think:
        changes: dict[str, Any] = {}
        for name, data in record.items():
            if name == "tools":
                changes[name] = tuple(_spec(self._tools[label]) for label in data)
            elif name == "system":  # format 1 has the text, and not its number
                changes[name] = data if isinstance(data, str) else "".join(self._systems[data - 1])
            else:
                changes[name] = codec(SETUP[name]).decode(data)
        return evolve(think, **changes)


def _spec(tool: _Tool) -> ToolSpec:
    texts = {"description": "".join(tool.description), "parameters": "".join(tool.parameters)}
    spec: ToolSpec = codec(ToolSpec).decode(tool.record | texts)
    return spec


def _exchange(kind: str, record: Record, level: _Level) -> Exchange:
    page = level.page
    fields = _outcome(record)
    for name, hint in NOTES.items():
        if name in record:
            fields[name] = codec(hint).decode(record.pop(name))
    sources = {name: _text(digest) for name, digest in record.pop("sources", {}).items()}
    fields.update(sources=sources, case=level.case)
    if kind == "Think":
        pieces = [_piece(data, page) for data in record.get("messages", [ALL])]
        turn = codec(int).decode(record.get("turn", page.next_turn))
        think = evolve(page.think, messages=_joined(pieces, page), turn=turn)
        new_messages = [piece for piece in pieces if isinstance(piece, Message)]
        return Exchange(think, new_messages=new_messages, **fields)
    if "past" in record:
        kept, *added = record.pop("past")
        calls = [Call(name, _text(arguments)) for name, arguments in added]
        page.past = extended(None, [*calls_of(page.past)[:kept], *calls])
    return Exchange(codec(REQUESTS[kind]).decode(record), past=page.past, **fields)


def _outcome(record: Record) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if "failure" in record:
        fields["answer"] = codec(Failure).decode(record.pop("failure"))
        if not fields["answer"].kinds:
            raise ValueError("its failure names no class")
    else:
        fields["answer"] = leniently(record.pop("answer"))
    if "deltas" in record:
        fields["events"] = tuple(
            Delta(data) if isinstance(data, str) else from_json(data)
            for data in record.pop("deltas")
        )
    return fields


def _piece(data: Any, page: Page) -> range | Message:
    if data == ALL:
        return range(len(page))
    piece: range | Message = codec(range | Message).decode(data)
    return piece


def _joined(pieces: Sequence[range | Message], page: Page) -> Sequence[Message]:
    """The messages that the pieces stand for. They share the page's, so memory stays linear."""
    if sum(len(piece) for piece in pieces if isinstance(piece, range)) > len(page) + len(pieces):
        raise ValueError("its ranges hold more messages than there are")
    earlier: Any = page.think.messages
    messages = EMPTY
    for piece in pieces:
        if isinstance(piece, Message):
            messages = _followed_by(messages, [piece])
        elif not messages and piece.start == 0 and piece.stop >= len(earlier):
            messages = _followed_by(earlier, [page[index] for index in piece[len(earlier) :]])
        else:
            messages = messages.extend([page[index] for index in piece])
    return messages


def _followed_by(messages: "PVector[Message]", new: list[Message]) -> "PVector[Message]":
    """The messages, and then the new ones.

    `extend` would turn a `History` into a plain vector, which `in_common` must read in full.
    """
    if messages and not isinstance(messages, History):
        return messages.extend(new)
    for message in new:
        messages = with_message(messages, message)
    return messages
