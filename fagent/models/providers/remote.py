"""A model at the other end of a connection. Its four ways to call share one `_Exchange`."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from fagent.core.decisions import Reply
from fagent.core.effects import Think
from fagent.core.errors import UsageError
from fagent.core.text import clip
from fagent.core.values import Json, plain, require_text
from fagent.models.providers import anthropic, chat, gemini, responses
from fagent.models.providers.clients import Connection, address_of, events_of, send, text_of
from fagent.models.providers.failures import failure
from fagent.models.providers.replies import Failed, Reading, decision_of
from fagent.models.providers.requests import Record, Request, Target, checked


class Wire(Protocol):
    """One API, as pure functions."""

    def request(self, think: Think, settings: Record, target: Target, stream: bool) -> Request: ...

    def read(self, reply: Record) -> Reading: ...

    def said(self, event: Record) -> str:
        """The text that an event of a stream adds."""

    def assemble(self, events: list[Record]) -> Record:
        """The reply that the same call would have got unstreamed."""


WIRES: dict[str, Wire] = {
    "openai": responses,
    "openai-chat": chat,
    "ollama": chat,
    "anthropic": anthropic,
    "gemini": gemini,
}


@dataclass(frozen=True, repr=False)
class Remote:
    name: str
    settings: Json
    connection: Connection

    @property
    def model_name(self) -> str:
        return f"{self.connection.provider}:{self.name}"

    def __repr__(self) -> str:
        return f"<Model {self.model_name!r}>"

    def sibling(self, model: str) -> Self | None:
        """The model "provider:name" on this connection, or None if that is another provider's."""
        provider, _, name = model.partition(":")
        return replace(self, name=name) if name and provider == self.connection.provider else None

    # A user's client works one way only. The drivers do without what is None.

    def __call__(self, think: Think) -> Any:
        return self._call(think) if self.connection.can(False) else self._acall(think)

    @property
    def acall(self) -> Any:
        return self._acall if self.connection.can(True) else None

    @property
    def stream(self) -> Any:
        return self._stream if self.connection.can(False) else None

    @property
    def astream(self) -> Any:
        return self._astream if self.connection.can(True) else None

    def _call(self, think: Think) -> Reply:
        try:
            exchange, response = self._begin(think, self.connection.client(), False, False)
            return exchange.decide(_parsed(response))
        except Exception as error:
            return failure(error, self.model_name, self.connection)

    async def _acall(self, think: Think) -> Reply:
        try:
            exchange, response = self._begin(think, await self.connection.aclient(), False, True)
            return exchange.decide(_parsed(await response))
        except Exception as error:
            return failure(error, self.model_name, self.connection)

    def _stream(self, think: Think) -> Iterator[str | Reply]:
        try:
            exchange, opened = self._begin(think, self.connection.client(), True, False)
            with closing(opened):
                yield from filter(None, map(exchange.hear, events_of(opened)))
            ending = exchange.end()
        except Exception as error:
            ending = [failure(error, self.model_name, self.connection)]
        yield from ending

    async def _astream(self, think: Think) -> AsyncIterator[str | Reply]:
        try:
            exchange, opening = self._begin(think, await self.connection.aclient(), True, True)
            opened = await opening
            try:
                async for event in events_of(opened):
                    if text := exchange.hear(event):
                        yield text
            finally:
                await (getattr(opened, "aclose", None) or opened.close)()
            ending = exchange.end()
        except Exception as error:
            ending = [failure(error, self.model_name, self.connection)]
        for piece in ending:
            yield piece

    def _begin(
        self, think: Think, client: Any, stream: bool, waits: bool
    ) -> tuple["_Exchange", Any]:
        connection, wire = self.connection, WIRES[self.connection.provider]
        target = Target(connection.provider, self.name, address_of(connection, client))
        # A model made of other models, such as a fallback, hands on none of their own settings.
        settings = checked(plain(self.settings) | plain(think.settings))
        try:
            request = wire.request(think, settings, target, stream)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(
                f"No request to {self.model_name} can be made of this Think ({clip(repr(error))}). "
                "Check its schemas and settings, and that each result follows its call."
            ) from error
        sent = send(connection, client, self.name, request, stream, waits)
        return _Exchange(wire, think, request, target), sent


@dataclass
class _Exchange:
    wire: Wire
    think: Think
    request: Request
    target: Target
    events: list[Record] = field(default_factory=list)
    held: str | None = ""  # the last of the text that may be a <think> block; None once past it
    thinking: bool = False

    def decide(self, reply: Record) -> Reply:
        reading = self.wire.read(_sound(reply))
        return decision_of(reading, self.think, self.request, self.target)

    def hear(self, received: Any) -> str:
        """Keep an event, and give the text that it adds to the reply."""
        if text_of(received) == "":  # it only keeps the connection open
            return ""
        self.events.append(_sound(_parsed(received)))
        text = self.wire.said(self.events[-1])
        require_text("An event", "text", text)
        return text if self.held is None or self.wire is not chat else self._aloud(self.held + text)

    def _aloud(self, text: str) -> str:
        if not self.thinking and text.lstrip().startswith("<think>"):
            self.thinking = True
        if self.thinking:
            _, closed, after = text.partition("</think>")
            self.held, text = closed or text[-8:], after.lstrip()
        elif "<think>".startswith(text.lstrip()):
            self.held, text = text, ""
        self.held = None if text else self.held
        return text

    def end(self) -> list[str | Reply]:
        decision = self.decide(self.wire.assemble(self.events))
        return [self.held, decision] if self.held and not self.thinking else [decision]


def _parsed(received: Any) -> Any:
    text = text_of(received)
    if not isinstance(text, str):
        return text
    return chat.DONE if text.startswith("[DONE]") else json.loads(text)


def _sound(reply: Record) -> Record:
    if reply.get("error"):
        raise Failed(reply)
    return reply
