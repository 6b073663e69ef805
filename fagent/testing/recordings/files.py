"""Recordings as files: a line for each exchange, which holds only what the lines before it do not.

A request's messages are ranges of the previous request, as extended by the answers since.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fagent.core.decisions import Act, Finish, Observe
from fagent.core.effects import ListTools, Think
from fagent.core.freezing import EMPTY
from fagent.core.history import in_common
from fagent.core.messages import Call, Message, ToolSpec
from fagent.core.text import clip
from fagent.core.values import Json, evolve
from fagent.store import lines
from fagent.store.codec import codec, leniently, to_json
from fagent.store.files import DAMAGE
from fagent.store.lines import PathLike
from fagent.testing.recordings.exchanges import Custom, Exchange, Failure, Lane

_SETUP = {"model": str, "system": str, "settings": Json, "output": str | None}
_PLAIN: dict[str, Any] = {"Call": Call, "ListTools": ListTools, "Custom": Custom}
_PIECES = tuple[range | Message, ...]
_DELTAS = tuple[str, ...]


@dataclass
class _Page:
    """What the lines so far have said."""

    think: Think = field(default_factory=lambda: Think(messages=EMPTY))
    since: list[Message] = field(default_factory=list)
    tools: dict[str, ToolSpec] = field(default_factory=dict)

    def turn_over(self, exchange: Exchange) -> None:
        asked, answer = exchange.asked, exchange.answer
        if isinstance(asked, Think):
            self.think, self.since = asked, []
        if isinstance(answer, Act | Finish):
            # As `step` names them today, but spelled out: stored files depend on it.
            numbered = enumerate(getattr(answer, "calls", ()))
            calls = tuple(
                c if c.id else evolve(c, id=f"call_{self.think.turn}_{n}") for n, c in numbered
            )
            self.since.append(Message("assistant", answer.text, calls, opaque=answer.opaque))
        elif isinstance(answer, Observe) and isinstance(asked, Call):
            images = tuple(answer.images)
            self.since.append(
                Message("tool", answer.content, (), asked.id, asked.name, answer.error, images)
            )

    def __len__(self) -> int:
        return len(self.think.messages) + len(self.since)

    def __getitem__(self, at: int) -> Message:
        earlier = self.think.messages
        return earlier[at] if at < len(earlier) else self.since[at - len(earlier)]


def write(path: PathLike, lanes: Sequence[Lane], masked: Callable[[Any], Any]) -> None:
    records = [masked(record) for record in _records(lanes)]
    lines.write(path, [lines.header("recording", lines=len(records)), *records])


def _records(lanes: Sequence[Lane]) -> Iterator[dict[str, Any]]:
    page = _Page()
    for lane in filter(None, lanes):
        yield {"type": "Run"}
        for exchange in lane:
            asked = exchange.asked
            if isinstance(asked, Think):
                yield from _setup_records(page, asked)
                record = {
                    "turn": asked.turn,
                    "messages": codec(_PIECES).encode(_pieces(page, asked.messages)),
                }
            else:
                record = codec(_PLAIN[type(asked).__name__]).encode(asked)
            yield {"type": type(asked).__name__, **record, **_outcome(exchange)}
            page.turn_over(exchange)


def _setup_records(page: _Page, think: Think) -> Iterator[dict[str, Any]]:
    changed = {}
    for name, hint in _SETUP.items():
        old, new = getattr(page.think, name), getattr(think, name)
        if old is not new and repr(codec(hint).encode(old)) != repr(
            data := codec(hint).encode(new)
        ):
            changed[name] = data
    if think.tools is not page.think.tools and tuple(think.tools) != tuple(page.think.tools):
        changed["tools"] = [spec.name for spec in think.tools]
        for spec in think.tools:
            if page.tools.get(spec.name) != spec:
                page.tools[spec.name] = spec
                yield {"type": "Tool", **codec(ToolSpec).encode(spec)}
    if changed:
        yield {"type": "Setup", **changed}


def _pieces(page: _Page, messages: Sequence[Message]) -> list[Any]:
    stop = in_common(page.think.messages, messages)
    places = {page[at]: at for at in range(stop, len(page))}
    pieces: list[Any] = [range(stop)] if stop else []
    for message in map(messages.__getitem__, range(stop, len(messages))):
        if pieces and type(pieces[-1]) is range and stop < len(page) and page[stop] == message:
            pieces[-1] = range(pieces[-1].start, stop := stop + 1)
        elif (at := places.get(message)) is not None:
            pieces.append(range(at, stop := at + 1))
        else:
            pieces.append(message)
    return pieces


def _outcome(exchange: Exchange) -> dict[str, Any]:
    answer = exchange.answer
    if isinstance(answer, Failure):
        outcome = {"failure": codec(Failure).encode(answer)}
    else:  # timings would change every line each time it is recorded
        outcome = {"answer": {key: v for key, v in to_json(answer).items() if key != "seconds"}}
    if exchange.deltas is not None:
        outcome["deltas"] = list(exchange.deltas)
    more = {"inner": list(_records(exchange.inner)), "optional": exchange.optional}
    return outcome | {key: value for key, value in more.items() if value}


def read(path: PathLike) -> list[Lane]:
    records = lines.read(path)
    number, header = next(records, (1, dict[str, Any]()))
    lines.check_header(path, number, header, "recording")
    page, lanes = _Page(), list[Lane]()
    for number, record in lines.counted(path, records, header.get("lines"), number):  # noqa: B020
        try:
            _take(record, page, lanes)
        except DAMAGE as error:
            cause = f"it is not part of a recording ({clip(repr(error), 200)}); record it again"
            raise lines.damaged(path, number, cause) from None
    return lanes


def _take(record: Any, page: _Page, lanes: list[Lane]) -> None:
    kind = record.pop("type")
    if kind == "Run":
        lanes.append([])
    elif kind == "Tool":
        page.tools[record["name"]] = codec(ToolSpec).decode(record)
    elif kind == "Setup":
        tools = (
            tuple(map(page.tools.__getitem__, record.pop("tools")))
            if "tools" in record
            else page.think.tools
        )
        changed = {name: codec(_SETUP[name]).decode(data) for name, data in record.items()}
        page.think = evolve(page.think, tools=tools, **changed)
    else:
        lanes[-1].append(exchange := _exchange(kind, record, page))
        page.turn_over(exchange)


def _exchange(kind: str, record: Any, page: _Page) -> Exchange:
    failed = "failure" in record
    answer = (
        codec(Failure).decode(record.pop("failure")) if failed else leniently(record.pop("answer"))
    )
    deltas = codec(_DELTAS).decode(record.pop("deltas")) if "deltas" in record else None
    inner_page, inner = _Page(), list[Lane]()
    for nested in record.pop("inner", ()):
        _take(nested, inner_page, inner)
    optional = bool(record.pop("optional", False))
    if kind != "Think":
        return Exchange(codec(_PLAIN[kind]).decode(record), answer, deltas, inner, optional)
    pieces = codec(_PIECES).decode(record["messages"])
    think = evolve(
        page.think, messages=_joined(page, pieces), turn=codec(int).decode(record["turn"])
    )
    news = [piece for piece in pieces if type(piece) is Message]
    return Exchange(think, answer, deltas, inner, optional, news=news)


def _joined(page: _Page, pieces: Sequence[Any]) -> Sequence[Message]:
    messages, earlier = EMPTY, page.think.messages
    if sum(len(piece) for piece in pieces if type(piece) is range) > len(page) + len(pieces):
        raise ValueError("its ranges hold more messages than there are")
    for piece in pieces:
        if type(piece) is Message:
            messages = messages.append(piece)
            continue
        if not messages and piece.start == 0 and piece.stop >= len(earlier):
            messages, piece = earlier, piece[len(earlier) :]  # type: ignore[assignment]
        messages = messages.extend([page[at] for at in piece])
    return messages
