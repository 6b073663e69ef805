"""Streams: the loop's coroutine, paused at each event."""

from collections.abc import AsyncGenerator, Coroutine, Generator
from contextlib import suppress
from types import coroutine
from typing import Any, Generic, NamedTuple, Self

from fagent.loop.drive import Drive
from fagent.trace import T, Trace


class _Paused(NamedTuple):
    event: Any


class _Closed(BaseException):
    """Thrown into the loop when its reader leaves. Unlike `GeneratorExit`, cleanup may await."""


@coroutine
def emit(event: Any) -> Generator[Any, None, None]:
    yield _Paused(event)


@coroutine
def _until_paused(
    work: Coroutine[Any, Any, Any], error: BaseException | None = None
) -> Generator[Any, Any, _Paused | None]:
    """Run to the next event or the end, handing all other suspensions to the event loop."""
    value = None
    while True:
        try:
            suspended = work.send(value) if error is None else work.throw(error)
        except StopIteration:
            return None
        if type(suspended) is _Paused:
            return suspended
        try:
            value, error = (yield suspended), None
        except BaseException as thrown:
            error = thrown


def _events(drive: Drive) -> Generator[Any, None, None]:
    work = drive.to_end()
    while True:
        try:
            paused = work.send(None)
        except StopIteration:
            return
        try:
            yield paused.event
        except GeneratorExit:
            with suppress(_Closed):
                work.throw(_Closed())
            raise


async def _async_events(drive: Drive) -> AsyncGenerator[Any, None]:
    work = drive.to_end()
    while paused := await _until_paused(work):
        try:
            yield paused.event
        except BaseException:
            with suppress(_Closed):
                await _until_paused(work, _Closed())
            raise


class _Events(Generic[T]):
    _drive: Drive

    @property
    def trace(self) -> Trace[T]:
        """The run so far."""
        return self._drive.outcome


class Stream(_Events[T]):
    """An iterator of decisions and `Delta`s. Leaving it early: use `with`, or `close`."""

    def __init__(self, drive: Drive) -> None:
        self._drive, self._events = drive, _events(drive)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._events)

    def close(self) -> None:
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncStream(_Events[T]):
    """As `Stream`, for `async for`."""

    def __init__(self, drive: Drive) -> None:
        self._drive, self._events = drive, _async_events(drive)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        return await anext(self._events)

    async def aclose(self) -> None:
        await self._events.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
