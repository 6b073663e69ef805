"""The impure half of `perform`: calling models, tools and users' own effects."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, singledispatch
from time import perf_counter
from typing import Any, TypeAlias

from fagent.core.decisions import Decision, Listed, Observe, Reply
from fagent.core.effects import Invoke, ListTools, Think
from fagent.core.errors import ModelError, ToolError, UsageError
from fagent.core.events import ArgumentsDelta, Delta, ReasoningDelta
from fagent.core.step import is_decision
from fagent.core.text import clip, printable
from fagent.core.values import evolve, make
from fagent.loop.logs import logger
from fagent.loop.plan import Job, deps_of
from fagent.loop.waiting import ASYNC, Waiter
from fagent.models.base import Model, name_of, optional
from fagent.tools.kinds import Context, Result, invoke, is_async, list_tools
from fagent.tools.results import observed
from fagent.tools.table import Entry

Emit: TypeAlias = Callable[[Any], Awaitable[None]]
Go: TypeAlias = Callable[[Emit | None], Awaitable[Decision]]
# Stands between a job and the world: it awaits `go`, or answers in its place.
Door: TypeAlias = Callable[[Job, Emit | None, Go], Awaitable[Decision]]

recorder: ContextVar[Door | None] = ContextVar("recorder", default=None)
recorders: list[Door] = []  # for threads, which do not inherit their starter's context
observers: list[Door] = []  # inside the recorder, so they see only what really runs


def current_recorder() -> Door | None:
    return recorder.get() or (recorders[-1] if recorders else None)


def execute(job: Job, waiter: Waiter, emit: Emit | None = None) -> Awaitable[Decision]:
    """What the world answers to a job."""
    door, do = current_recorder(), _doers.dispatch(type(job.effect))
    if not (door or observers):
        return do(job, waiter, emit)  # type: ignore[no-any-return]
    go: Go = partial(do, job, waiter)
    for around in (*observers, door) if door else observers:
        go = partial(through, around, job, go)
    return go(emit)


def through(door: Door, job: Job, go: Go, emit: Emit | None) -> Awaitable[Decision]:
    return door(job, emit, go)


async def _unregistered(job: Job, waiter: Waiter, emit: Emit | None) -> Decision:
    kind = type(job.effect).__name__
    raise UsageError(
        f"{kind} is neither an effect nor a decision. Register it with @perform.register or "
        "@step.register."
    )


_doers: Any = singledispatch(_unregistered)  # on the type of the job's effect


def define_effect(kind: type, function: Callable[..., Any]) -> None:
    if kind.__module__.startswith("fagent.core."):
        raise UsageError(f"{kind.__name__} is built in. To change what it does, write a rule.")

    async def do(job: Job, waiter: Waiter, emit: Emit | None) -> Decision:
        work = partial(function, job.effect, job.state, job.agent)
        return _decided(await waiter.call(work, not is_async(function)), function)

    _doers.register(kind, do)


def _decided(value: Any, source: Callable[..., Any]) -> Decision:
    if not is_decision(value):
        raise ModelError(
            f"{name_of(source)} gave {clip(repr(value))}, which is not a decision. Return "
            "Finish(text) or Act(calls), or wrap a text model in text_protocol."
        )
    return value


# Models

_PIECES = (str, Delta, ReasoningDelta, ArgumentsDelta)


async def _think(job: Job, waiter: Waiter, emit: Emit | None) -> Decision:
    began = perf_counter()
    reply = await _reply(job.target, job.effect, waiter, emit)
    return evolve(reply, seconds=perf_counter() - began) if isinstance(reply, Reply) else reply


async def ask_model(model: Model, think: Think) -> Decision:
    """Call a model of any kind, for a model that is made of other models."""
    return await _reply(model, think, ASYNC, None)


async def _reply(model: Model, think: Think, waiter: Waiter, emit: Emit | None) -> Decision:
    function = model
    if waiter.is_async or emit:
        blocking, awaited = ("stream_events", "stream"), ("astream_events", "astream")
        streams = awaited + blocking if waiter.is_async else blocking + awaited
        names = (streams if emit else ()) + (("acall",) if waiter.is_async else ())
        function = next(filter(None, (optional(model, name) for name in names)), model)
    reply = await waiter.call(partial(function, think), waiter.is_async and not is_async(function))
    if isinstance(reply, Reply):
        return reply
    if hasattr(reply, "__next__") or hasattr(reply, "__anext__"):
        reply = await _streamed(reply, waiter, emit)
    return _decided(reply, model)


async def _streamed(pieces: Any, waiter: Waiter, emit: Emit | None) -> Any:
    """Pass text on until the decision comes. None if the stream ends without one."""
    blocks = not hasattr(pieces, "__anext__")
    following = partial(next if blocks else anext, pieces, None)
    try:
        while isinstance(piece := await waiter.call(following, blocks), _PIECES):
            delta = Delta(piece) if isinstance(piece, str) else piece
            if emit and type(delta) is Delta and delta.text:
                await emit(delta)
        return piece
    finally:
        # It may be running still, on the thread that a cancelled caller left behind.
        with suppress(AttributeError, RuntimeError, ValueError):
            await waiter.call(pieces.close if blocks else pieces.aclose, blocks=False)


# Tools


async def _invoke(job: Job, waiter: Waiter, emit: Emit | None) -> Observe:
    call, entry, scope = job.effect.call, job.target, job.scope
    key = f"{scope.run or os.urandom(8).hex()}:{scope.address(call.id)}"
    context = make(Context, state=job.state, call=call, deps=deps_of(job), key=key)
    began, timeout = perf_counter(), entry.options.timeout
    try:
        result = await waiter.call(partial(_run, entry, context), not entry.is_async, timeout)
    except TimeoutError:
        text = f"{call.name} timed out after {timeout:g} seconds. It may still take effect."
        result = Observe(call.id, text, error=True)
    result.__dict__["seconds"] = perf_counter() - began
    return result  # type: ignore[no-any-return]


def _run(entry: Entry, context: Context[Any]) -> Observe | Awaitable[Observe]:
    try:
        if not entry.checks_arguments and not context.call.readable:
            raise ToolError(f"The arguments for {context.call.name} are not a valid JSON object.")
        value = invoke(entry.kind, context)
        if hasattr(value, "__await__") or hasattr(value, "__anext__"):
            return _finish(value, entry, context)
        return observed(context.call.id, value, entry.options.max_chars)
    except Exception as error:
        return _failure(error, entry, context)


async def _finish(work: Any, entry: Entry, context: Context[Any]) -> Observe:
    try:
        value = await work if hasattr(work, "__await__") else [item async for item in work]
        return observed(context.call.id, value, entry.options.max_chars)
    except Exception as error:
        return _failure(error, entry, context)


def _failure(error: Exception, entry: Entry, context: Context[Any]) -> Observe:
    text = str(error)
    if not isinstance(error, ToolError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
        logger().warning("The tool %s raised", printable(context.call.name), exc_info=error)
    return observed(context.call.id, Result(text, error=True), entry.options.max_chars)


async def _list(job: Job, waiter: Waiter, emit: Emit | None) -> Listed:
    source = job.target.kind
    blocks = not is_async(list_tools.dispatch(type(source)))
    return Listed(job.effect.source, await waiter.call(partial(list_tools, source), blocks))


_doers.register(Think, _think)
_doers.register(Invoke, _invoke)
_doers.register(ListTools, _list)
