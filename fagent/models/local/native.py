"""A model's own tool calling, through the chat template in its file."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TypeAlias

from fagent.core.decisions import Act, Finish, Reject, Reply
from fagent.core.effects import Think
from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.core.messages import Call
from fagent.core.values import evolve
from fagent.models.local.server import Chunk, Record
from fagent.models.providers import chat
from fagent.models.providers.requests import Target
from fagent.models.text.markers import may_open_reasoning, split_reasoning
from fagent.models.text.prompt import text_of

Event: TypeAlias = str | ReasoningDelta | ArgumentsDelta | Reply

CUT_OFF = "Your reply was cut off, as it was too long. Give a shorter one."
_EMPTY = "Your reply was empty. Call a tool, or give the answer."


def request(think: Think) -> Record:
    """The messages and tools of a Chat Completions request.

    >>> from fagent import Message
    >>> request(Think(messages=[Message("user", "Hello")]))
    {'messages': [{'role': 'user', 'content': 'Hello'}]}
    """
    messages = [evolve(m, content=text_of(m), images=()) for m in think.messages]
    settings = {"native_output": False}  # so the answer's schema is told in the system prompt
    target = Target("local", "local", "")
    body = chat.request(replace(think, messages=messages), settings, target, False).body
    return {key: body[key] for key in ("messages", "tools") if key in body}


def read(chunks: Generator[Chunk, None, None], think: Think) -> Generator[Event, None, None]:
    """A reply's pieces as they arrive, and then the decision.

    The model is stopped as it begins a second call. A small model guesses that call's arguments,
    when they should come from the first call's result.
    """
    reader = _Reader(think)
    with closing(chunks):
        for chunk in chunks:
            yield from reader.add(chunk)
            if any(piece.index > 0 for piece in chunk.calls):
                break
    yield from reader.end()


def _real_names(think: Think) -> dict[str, str]:
    """Each tool's name, by its name in the request. The API does not allow every name."""
    declared = request(Think(tools=think.tools)).get("tools", [])
    pairs = zip(declared, think.tools, strict=True)
    return {declaration["function"]["name"]: tool.name for declaration, tool in pairs}


class _Reader:
    """A reply as it arrives."""

    def __init__(self, think: Think) -> None:
        self.tool_names = _real_names(think)
        self.text = ""
        self.shown = ""
        self.reasoning = ""
        self.name = ""
        self.arguments = ""
        self.latest = Chunk()

    def add(self, chunk: Chunk) -> Iterator[Event]:
        """Take a chunk, and give what can now be shown."""
        self.latest = chunk
        if chunk.reasoning:
            self.reasoning += chunk.reasoning
            yield ReasoningDelta(chunk.reasoning)
        self.text += chunk.text
        # llama.cpp leaves reasoning in the text when the template does not say how it is marked.
        if chunk.text and not may_open_reasoning(self.text):
            yield from self._show(split_reasoning(self.text)[1])
        for piece in chunk.calls:
            if piece.index == 0:
                self.name = self.name or self.tool_names.get(piece.name, piece.name)
                self.arguments += piece.text
                yield ArgumentsDelta(0, self.name, piece.text)

    def _show(self, text: str) -> Iterator[str]:
        """The part of the text that has not been shown yet."""
        if text != self.shown and text.startswith(self.shown):
            yield text[len(self.shown) :]
            self.shown = text

    def end(self) -> Iterator[Event]:
        """The last of the text, and the decision."""
        inline_reasoning, text = split_reasoning(self.text)
        yield from self._show(text)
        reasoning = self.reasoning.strip() or inline_reasoning
        yield evolve(self._decision(text), usage=self.latest.usage, reasoning=reasoning)

    def _decision(self, text: str) -> Reply:
        if self.latest.cut_off:
            return Reject(CUT_OFF, text)
        if self.name:
            return Act([Call(self.name, self.arguments or "{}")], text)
        return Finish(text) if text else Reject(_EMPTY)
