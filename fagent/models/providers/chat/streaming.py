"""Putting a stream from Chat Completions together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.core.messages import Call
from fagent.core.values import json_text
from fagent.models.providers.chat.reading import reasoning_in, text_in, thinking_in
from fagent.models.providers.replies import DONE, Piece, broken_off
from fagent.models.providers.requests import Record


@dataclass
class _Forming:
    """A call, as far as it has arrived."""

    place: int
    id: str | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: object = None

    def is_followed_by_another(self, name: str | None, arguments: str) -> bool:
        """With no id to part them, a call ends at a new name, or at an object after a whole one."""
        if self.id:
            return False
        if name and self.name not in ("", name):
            return True
        if not (arguments.startswith("{") and self.pieces):
            return False
        so_far = "".join(self.pieces)
        only_holds_the_place = so_far.strip() == "{}" and not name
        return so_far.endswith("}") and Call("", so_far).readable and not only_holds_the_place

    def as_record(self) -> Record:
        function = {"name": self.name, "arguments": "".join(self.pieces)}
        return {"id": self.id, "function": function, "extra_content": self.extra_content}


class Assembler:
    """Keeps the events of one stream."""

    def __init__(self) -> None:
        self._events: list[Record] = []
        self._calls: list[_Forming] = []
        # By index and id. Under the id None is the latest call at that index.
        self._known: dict[tuple[object, object], _Forming] = {}

    def add(self, event: Record) -> Iterator[Piece]:
        self._events.append(event)
        delta = _choice(event).get("delta") or {}
        if reasoning := reasoning_in(delta):
            yield ReasoningDelta(reasoning)
        yield text_in(delta.get("content"))
        for piece in delta.get("tool_calls") or ():
            yield self._add_to_call(piece)

    def _add_to_call(self, piece: Record) -> ArgumentsDelta:
        """Servers leave out, repeat and reuse both ids and indices."""
        index = piece.get("index")
        id = piece.get("id") or None
        function = piece.get("function") or {}
        name = function.get("name")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json_text(arguments)
        call = self._known.get((index, id)) or (None if name else self._continued(index, id))
        if call is None or call.is_followed_by_another(name, arguments):
            inherited = call.name if call and not name else ""
            call = _Forming(len(self._calls), name=inherited)
            self._calls.append(call)
        if name and name != call.name:
            call.name += name
        if arguments:
            call.pieces.append(arguments)
        call.id = id or call.id
        call.extra_content = piece.get("extra_content") or call.extra_content
        self._known[index, id] = call
        self._known[index, None] = call
        return ArgumentsDelta(call.place, call.name, arguments)

    def _continued(self, index: object, id: object) -> _Forming | None:
        """The call that a piece with no name, and with an unknown index or id, belongs to."""
        latest = self._known.get((index, None))
        if latest and not latest.id:  # its id comes late
            return latest
        if self._calls and index is None and not id:
            return self._calls[-1]
        return None

    def reply(self) -> Record:
        choices = [_choice(event) for event in self._events]
        choice = _latest(choices)
        if not choice.get("finish_reason"):
            arguments_may_be_missing = self._calls and not self._calls[-1].pieces
            if DONE not in self._events or arguments_may_be_missing:
                raise broken_off()
        message = _message([choice.get("delta") or {} for choice in choices])
        message["tool_calls"] = [call.as_record() for call in self._calls]
        # Groq puts its usage under a key of its own.
        reply = _latest(event | (event.get("x_groq") or {}) for event in self._events)
        return reply | {"choices": [choice | {"message": message}]}


def _choice(event: Record) -> Record:
    for choice in event.get("choices") or ():
        if not choice.get("index"):
            return choice  # type: ignore[no-any-return]
    return {}


def _message(deltas: list[Record]) -> Record:
    message = _joined(deltas, ("reasoning_content", "reasoning", "refusal"))
    contents = [delta.get("content") for delta in deltas]
    message["content"] = [
        {"thinking": "".join(map(thinking_in, contents))},
        {"type": "text", "text": "".join(map(text_in, contents))},
    ]
    for key in ("annotations", "reasoning_details", "executed_tools"):
        if key in message:
            message[key] = [item for delta in deltas for item in delta.get(key) or ()]
    message["reasoning_details"] = [
        _joined(list(pieces), ("text", "summary"))
        for _, pieces in groupby(message.get("reasoning_details", ()), _identity_of_detail)
    ]
    # Groq announces each of its own tools, and then sends it again with its output.
    message["executed_tools"] = [
        tool for tool in message.get("executed_tools", ()) if "output" in tool
    ]
    return message


def _identity_of_detail(detail: Record) -> tuple[object, ...]:
    return detail.get("type"), detail.get("index"), detail.get("data")


def _latest(pieces: Iterable[Record]) -> Record:
    """The last value that each key was given."""
    return {key: value for piece in pieces for key, value in piece.items() if value or value == 0}


def _joined(pieces: list[Record], growing: tuple[str, ...]) -> Record:
    """As `_latest`, but the texts under the `growing` keys are joined."""
    whole = _latest(pieces)
    for key in growing:
        if key in whole:
            whole[key] = "".join(piece.get(key) or "" for piece in pieces)
    return whole
