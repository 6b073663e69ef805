"""From lanes to the lines of a file, which are made to be reviewed and merged as code is.

A prompt or a tool is written once, in short lines. An exchange's line holds only what the lines
before it do not, and as a rule no count or position, so that a change elsewhere leaves it alone.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from fagent.core.effects import Think
from fagent.core.events import Delta
from fagent.core.history import in_common
from fagent.core.messages import Message, ToolSpec, canonical
from fagent.core.values import json_text
from fagent.store.codec import codec, to_json
from fagent.testing.recordings.exchanges import Exchange, Failure, Lane
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.pages import ALL, NOTES, REQUESTS, SETUP, Page
from fagent.testing.recordings.pasts import Past, calls_of

Record: TypeAlias = dict[str, Any]
SameWrites: TypeAlias = Callable[[Past | None, Past | None], bool]

_WIDTH = 64  # git shows three lines on each side of a change
_AFTER_SENTENCE_OR_PROPERTY = re.compile(r"(?<=[.!?;] )|(?<=[。！？])|(?<=\}, )")
_UP_TO_WIDTH = re.compile(rf".{{1,{_WIDTH}}}(?:\Z|(?<= ))|.{{1,{_WIDTH}}}", re.DOTALL)


def pieces_of(text: str) -> Iterator[str]:
    r"""A text in short pieces, whose ends an edit elsewhere in the text does not move.

    A line's end is a piece of its own. It stands between the lines, so git merges edits to both.

    >>> list(pieces_of("Be brief.\nBe kind."))
    ['Be brief.', '\n', 'Be kind.']
    """
    for line in re.split(r"(\n+)", text):
        parts = [line] if len(line) <= _WIDTH else _AFTER_SENTENCE_OR_PROPERTY.split(line)
        for part in parts:
            yield from _UP_TO_WIDTH.findall(part)


class Writer:
    """Makes the lines that follow a recording's header."""

    def __init__(self, masks: Masks, same_writes: SameWrites) -> None:
        self._masks = masks
        self._same_writes = same_writes
        self._systems: dict[str, int] = {}  # each prompt, and its number
        self._tools: dict[ToolSpec, str] = {}  # each tool, and what `Setup` lines call it

    def lines(self, lanes: Sequence[Lane]) -> list[Record | str]:
        """The prompts, the tools, and then the exchanges, with no secret in any."""
        exchanges = self._masks.hidden(list(self._lanes(lanes)))
        return [*self._definitions(), *exchanges]

    def _definitions(self) -> Iterator[Record | str]:
        hidden = self._masks.hidden
        for system in self._systems:
            yield {"type": "System"}
            yield from pieces_of(hidden(system))
        for spec, label in self._tools.items():
            record = {"type": "Tool", **codec(ToolSpec).encode(spec)}
            del record["description"], record["parameters"]
            if label != spec.name:
                record["label"] = label
            yield hidden(record)
            yield from pieces_of(hidden(spec.description))
            yield {"type": "Parameters"}
            yield from pieces_of(hidden(spec.parameters))

    def _lanes(self, lanes: Sequence[Lane]) -> Iterator[Record]:
        page = Page()
        for lane in filter(None, lanes):
            page.begin_lane()
            yield {"type": "Run", "case": list(lane[0].case)} if lane[0].case else {"type": "Run"}
            for exchange in lane:
                yield from self._exchange(exchange, page)
                page.add(exchange)
        yield {"type": "End"}

    def _exchange(self, exchange: Exchange, page: Page) -> Iterator[Record]:
        asked = exchange.asked
        kind = type(asked).__name__
        if isinstance(asked, Think):
            if setup := self._changed_setup(page.think, asked):
                yield {"type": "Setup", **setup}
            request = _request(asked, page)
        else:
            request = codec(REQUESTS[kind]).encode(asked) | self._past(exchange, page)
        yield {"type": kind, **request, **_outcome(exchange), **_notes(exchange)}
        if any(exchange.inner):
            yield {"type": "Inner"}
            yield from self._lanes(exchange.inner)

    def _changed_setup(self, old: Think, new: Think) -> Record:
        changed: Record = {}
        for name, hint in SETUP.items():
            if getattr(old, name) is not getattr(new, name):
                before, after = (codec(hint).encode(getattr(think, name)) for think in (old, new))
                if json_text(before) != json_text(after):  # 1 and True are equal, but differ
                    changed[name] = after
        if new.system != old.system:
            changed["system"] = self._systems.setdefault(new.system, len(self._systems) + 1)
        if new.tools is not old.tools and tuple(new.tools) != tuple(old.tools):
            changed["tools"] = [self._label(spec) for spec in new.tools]
        return changed

    def _label(self, spec: ToolSpec) -> str:
        if spec not in self._tools:
            namesakes = sum(other.name == spec.name for other in self._tools)
            self._tools[spec] = f"{spec.name} #{namesakes + 1}" if namesakes else spec.name
        return self._tools[spec]

    def _past(self, exchange: Exchange, page: Page) -> Record:
        """The call's past, if the lane's own calls do not give it, as after a sub-agent's write."""
        if self._same_writes(exchange.past, page.past):
            return {}
        expected = [canonical(call) for call in calls_of(page.past)]
        actual = [canonical(call) for call in calls_of(exchange.past)]
        kept = 0
        while kept < min(len(expected), len(actual)) and expected[kept] == actual[kept]:
            kept += 1
        page.past = exchange.past
        return {"past": [kept, *([call.name, call.arguments] for call in actual[kept:])]}


def _request(think: Think, page: Page) -> Record:
    record: Record = {}
    if think.turn != page.next_turn:
        record["turn"] = think.turn
    pieces = [_stored_piece(piece, page) for piece in _as_ranges(think.messages, page)]
    if pieces != [ALL]:
        record["messages"] = pieces
    return record


def _stored_piece(piece: range | Message, page: Page) -> Any:
    return ALL if piece == range(len(page)) else codec(range | Message).encode(piece)


def _as_ranges(messages: Sequence[Message], page: Page) -> list[range | Message]:
    """The messages as ranges of the page, and as themselves where the page lacks them."""
    shared = in_common(page.think.messages, messages)
    places = {page[index]: index for index in range(shared, len(page))}
    pieces: list[range | Message] = [range(shared)] if shared else []
    for index in range(shared, len(messages)):
        message = messages[index]
        last = pieces[-1] if pieces else None
        if isinstance(last, range) and last.stop < len(page) and page[last.stop] == message:
            pieces[-1] = range(last.start, last.stop + 1)
        elif message in places:
            pieces.append(range(places[message], places[message] + 1))
        else:
            pieces.append(message)
    return pieces


def _outcome(exchange: Exchange) -> Record:
    if isinstance(exchange.answer, Failure):
        outcome = {"failure": codec(Failure).encode(exchange.answer)}
    else:
        outcome = {"answer": to_json(exchange.answer)}
        outcome["answer"].pop("seconds", None)  # it would change each line on each recording
    if exchange.events is not None:
        outcome["deltas"] = [
            event.text if isinstance(event, Delta) else to_json(event) for event in exchange.events
        ]
    return outcome


def _notes(exchange: Exchange) -> Record:
    notes = {name: getattr(exchange, name) for name in NOTES}
    notes["sources"] = dict(exchange.sources)
    return {name: value for name, value in notes.items() if value}
