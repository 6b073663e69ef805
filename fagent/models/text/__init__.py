"""The text protocol: tool calls for any model that completes text."""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from fagent.core.decisions import Act, Decision, Finish
from fagent.core.effects import Think
from fagent.core.errors import ModelError, UsageError
from fagent.core.messages import NO_USAGE, Usage
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.models.base import Model, name_of
from fagent.models.text.parser import first_marker, parse
from fagent.models.text.prompt import EXAMPLES, TEMPLATE, Examples, Prompt, Turns

__all__ = ["EXAMPLES", "TEMPLATE", "parse", "text_protocol"]


def text_protocol(
    complete: Callable[[Turns], Any], *, template: str = TEMPLATE, examples: Examples = EXAMPLES
) -> Model:
    """A model from `complete(messages) -> str`, sync or async.

    To stream, `complete` yields pieces of text instead, and may yield a `Usage` among them.

    >>> text_protocol(lambda messages: "FINAL_ANSWER: 42")(Think())
    Finish(text='42')
    """
    if not callable(complete):
        raise UsageError(f"text_protocol takes a function of messages, not {clip(repr(complete))}.")
    return _TextModel(complete, Prompt(template, examples))


@dataclass(frozen=True)
class _TextModel:
    complete: Callable[[Turns], Any]
    prompt: Prompt

    @property
    def model_name(self) -> str:
        return name_of(self.complete)

    def __call__(self, think: Think) -> Any:
        return decided(self.complete(self.prompt(think)), think)

    @property
    def acall(self) -> Callable[[Think], Awaitable[Any]] | None:
        """An async `complete` needs no thread."""
        return self._acall if inspect.iscoroutinefunction(self.complete) else None

    async def _acall(self, think: Think) -> Any:
        return await self(think)


def decided(reply: Any, think: Think) -> Any:
    """The decision in a reply, in the reply's own form: plain, awaitable or streamed."""
    if isinstance(reply, str):
        return parse(reply, bare_json=think.output is not None)
    if inspect.isawaitable(reply):
        return _awaited(reply, think)
    if isinstance(reply, Iterator):
        return _streamed(reply, _Reading(think))
    if isinstance(reply, AsyncIterator):
        return _astreamed(reply, _Reading(think))
    raise _not_text(reply)


def _not_text(value: Any) -> ModelError:
    return ModelError(f"text_protocol's function gave {clip(repr(value))}. It must give text.")


async def _awaited(reply: Awaitable[Any], think: Think) -> Any:
    return decided(await reply, think)


def _streamed(pieces: Iterator[Any], reading: "_Reading") -> Iterator[Any]:
    try:
        yield from filter(None, map(reading.add, pieces))
    finally:
        if hasattr(pieces, "close"):
            pieces.close()
    yield from reading.end()


async def _astreamed(pieces: AsyncIterator[Any], reading: "_Reading") -> AsyncIterator[Any]:
    try:
        async for piece in pieces:
            if text := reading.add(piece):
                yield text
    finally:
        if hasattr(pieces, "aclose"):
            await pieces.aclose()
    for event in reading.end():
        yield event


class _Reading:
    """A reply as it arrives. What is shown of it adds up to the decision's text, with no marker.

    So an answer shows as it is written, and a thought once it proves to lead to an action.
    """

    def __init__(self, think: Think) -> None:
        self.think, self.usage = think, NO_USAGE
        self.pieces: list[str] = []
        self.shown: list[str] = []
        self.held: list[str] | None = None  # once the answer has begun: its end, not yet shown
        self.size = self.searched = 0

    def add(self, piece: str | Usage | None) -> str:
        """Take a piece, and return the text that can now be shown."""
        if isinstance(piece, Usage):
            self.usage += piece
        elif isinstance(piece, str):
            self.pieces.append(piece)
            self.size += len(piece)
            return self._search() if self.held is None else self._show(piece, self.held)
        elif piece is not None:  # SDKs end their streams with None for text
            raise _not_text(piece)
        return ""

    def _search(self) -> str:
        if self.size < self.searched * 1.1:  # ever more rarely, to stay linear
            return ""
        text, self.searched = "".join(self.pieces).removeprefix("\ufeff"), self.size
        marker = first_marker(text)
        if isinstance(marker, str) or marker.is_action or not text[marker.end :].strip("*_"):
            return ""
        self.held = []
        return self._show(text[marker.end :], self.held)

    def _show(self, piece: str, held: list[str]) -> str:
        # Spaces, emphasis and fences at the end may turn out to be no part of the answer.
        sure = len(re.sub(r"[\s*_`]", " ", piece).rstrip())
        if not sure:
            held.append(piece)
            return ""
        text = ("".join(held) + piece[:sure]).replace("\r\n", "\n")
        held[:] = [piece[sure:]]
        self.shown.append(text if self.shown else text.lstrip())
        return self.shown[-1]

    def end(self) -> Iterator[str | Decision]:
        decision, shown = decided("".join(self.pieces), self.think), "".join(self.shown)
        usable = isinstance(decision, Act | Finish)
        if usable and decision.text.startswith(shown) and decision.text != shown:
            yield decision.text[len(shown) :]
        yield evolve(decision, usage=self.usage)
