"""A model at the other end of a connection. Each way to call it drives one `Exchange`."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

from fagent.core.decisions import Reply
from fagent.core.effects import Think
from fagent.core.values import Json, plain
from fagent.models.providers.connection import Connection
from fagent.models.providers.requests import Target, checked_settings
from fagent.models.settings import merged_settings

if TYPE_CHECKING:
    from fagent.models.providers.exchange import Exchange
    from fagent.models.providers.replies import Piece


@dataclass(frozen=True, repr=False)
class Remote:
    """A model that a provider serves. `fagent.models.base` says what its attributes are for."""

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

    # A user's client works in one way only. The drivers do without a method that is None.

    def __call__(self, think: Think) -> Any:
        if self.connection.supports(asynchronous=False):
            return list(self._events(think, stream=False))[-1]
        return self._acall(think)

    @property
    def acall(self) -> Any:
        return self._acall if self.connection.supports(asynchronous=True) else None

    @property
    def stream(self) -> Any:
        return self._texts if self.connection.supports(asynchronous=False) else None

    @property
    def astream(self) -> Any:
        return self._atexts if self.connection.supports(asynchronous=True) else None

    @property
    def stream_events(self) -> Any:
        return self._events if self.connection.supports(asynchronous=False) else None

    @property
    def astream_events(self) -> Any:
        return self._aevents if self.connection.supports(asynchronous=True) else None

    async def _acall(self, think: Think) -> Reply:
        return cast(Reply, [piece async for piece in self._aevents(think, stream=False)][-1])

    def _texts(self, think: Think) -> Iterator[str | Reply]:
        with closing(self._events(think)) as pieces:
            yield from (piece for piece in pieces if isinstance(piece, str | Reply))

    async def _atexts(self, think: Think) -> AsyncIterator[str | Reply]:
        async with aclosing(self._aevents(think)) as pieces:
            async for piece in pieces:
                if isinstance(piece, str | Reply):
                    yield piece

    def _events(self, think: Think, stream: bool = True) -> Generator["Piece | Reply", None, None]:
        from fagent.models.providers import failures, transport

        with failures.explained(self.model_name, self.connection):
            client = self.connection.client()
        exchange = self._exchange(think, client, stream)
        while exchange.decision is None:
            events = transport.events(self.connection, client, self.name, exchange.request, stream)
            try:
                with closing(events):
                    for event in events:
                        yield from exchange.add_event(event)
                yield from exchange.end_reply()
            except Exception as error:
                time.sleep(exchange.wait_after(error))
        yield exchange.decision

    async def _aevents(
        self, think: Think, stream: bool = True
    ) -> AsyncGenerator["Piece | Reply", None]:
        import asyncio

        from fagent.models.providers import failures, transport

        with failures.explained(self.model_name, self.connection):
            client = await self.connection.aclient()
        exchange = self._exchange(think, client, stream)
        while exchange.decision is None:
            events = transport.aevents(self.connection, client, self.name, exchange.request, stream)
            try:
                async with aclosing(events):
                    async for event in events:
                        for piece in exchange.add_event(event):
                            yield piece
                for piece in exchange.end_reply():
                    yield piece
            except Exception as error:
                await asyncio.sleep(exchange.wait_after(error))
        yield exchange.decision

    def _exchange(self, think: Think, client: object, stream: bool) -> "Exchange":
        # Imported at the first call, so that making an agent stays quick.
        from fagent.models.providers.exchange import Exchange

        target = Target(self.connection.provider, self.name, self.connection.address(client))
        # A model made of other models, such as a fallback, hands on none of their own settings.
        settings = checked_settings(merged_settings(plain(self.settings), plain(think.settings)))
        return Exchange(think, settings, target, self.connection, stream)
