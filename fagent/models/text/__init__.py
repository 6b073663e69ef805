"""The text protocol: tool calls for any model that completes text.

`prompt` writes a request as chat messages, `parser` reads a reply, and `streaming` shows one as it
arrives.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from fagent.core.decisions import Decision
from fagent.core.effects import Think
from fagent.core.errors import ModelError, UsageError
from fagent.core.messages import NO_USAGE, Usage
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.models.base import Model, name_of
from fagent.models.text.entries import ChatMessages
from fagent.models.text.instructions import EXAMPLES, TEMPLATE, Examples
from fagent.models.text.parser import parse
from fagent.models.text.prompt import Prompt
from fagent.models.text.streaming import ReplyReader

__all__ = ["EXAMPLES", "TEMPLATE", "parse", "text_protocol"]


def text_protocol(
    complete: Callable[[ChatMessages], Any],
    *,
    template: str = TEMPLATE,
    examples: Examples = EXAMPLES,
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
    complete: Callable[[ChatMessages], Any]
    prompt: Prompt

    @property
    def model_name(self) -> str:
        return name_of(self.complete)

    def __call__(self, think: Think) -> Any:
        return _read(self.complete(self.prompt(think)), think)

    @property
    def acall(self) -> Callable[[Think], Awaitable[Any]] | None:
        """An async `complete` needs no thread."""
        return self._acall if inspect.iscoroutinefunction(self.complete) else None

    async def _acall(self, think: Think) -> Any:
        return await self(think)


def _read(reply: Any, think: Think) -> Any:
    """The decision in a reply, in the reply's own form: plain, awaitable or streamed."""
    if isinstance(reply, str):
        return parse(reply, bare_json=think.output is not None)
    if inspect.isawaitable(reply):
        return _read_awaited(reply, think)
    if isinstance(reply, Iterator):
        return _read_stream(reply, _Stream(ReplyReader(think)))
    if isinstance(reply, AsyncIterator):
        return _read_async_stream(reply, _Stream(ReplyReader(think)))
    raise _not_text(reply)


def _not_text(value: object) -> ModelError:
    return ModelError(f"text_protocol's function gave {clip(repr(value))}. It must give text.")


@dataclass
class _Stream:
    """What a streaming `complete` has yielded so far."""

    reader: ReplyReader
    usage: Usage = NO_USAGE

    def add(self, piece: object) -> str:
        if isinstance(piece, str):
            return self.reader.add(piece)
        if isinstance(piece, Usage):
            self.usage += piece
        elif piece is not None:  # SDKs end their streams with None for text
            raise _not_text(piece)
        return ""

    def end(self) -> Iterator[str | Decision]:
        rest, decision = self.reader.end()
        if rest:
            yield rest
        yield evolve(decision, usage=self.usage)


async def _read_awaited(reply: Awaitable[Any], think: Think) -> Any:
    return _read(await reply, think)


def _read_stream(pieces: Iterator[Any], stream: _Stream) -> Iterator[Any]:
    try:
        for piece in pieces:
            if text := stream.add(piece):
                yield text
    finally:
        if hasattr(pieces, "close"):
            pieces.close()
    yield from stream.end()


async def _read_async_stream(pieces: AsyncIterator[Any], stream: _Stream) -> AsyncIterator[Any]:
    try:
        async for piece in pieces:
            if text := stream.add(piece):
                yield text
    finally:
        if hasattr(pieces, "aclose"):
            await pieces.aclose()
    for event in stream.end():
        yield event
