"""Taking a job to the world: calling a model, a tool, a source of tools, or a user's function."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

from fagent.core.decisions import Decision, Doubt, Listed, Observe, Reply
from fagent.core.dispatch import Registry
from fagent.core.effects import Invoke, ListTools, Think
from fagent.core.errors import ModelError, OutcomeUnknown, ToolError, UsageError
from fagent.core.events import ArgumentsDelta, Delta, ReasoningDelta
from fagent.core.text import clip
from fagent.core.transitions import is_decision
from fagent.core.values import evolve, make
from fagent.loop.interceptors import Emit, Proceed, current_recorder, intercept, observers
from fagent.loop.jobs import Job
from fagent.loop.logger import log_failure
from fagent.loop.waiting import ASYNC, Waiter
from fagent.models.base import Model, name_of, optional
from fagent.tools.kinds import Context, Result, is_async, list_tools, listed_of
from fagent.tools.results import observed


def execute(job: Job, waiter: Waiter, emit: Emit | None = None) -> Awaitable[Any]:
    """What the world answers to a job, or what a recording answers in its place."""
    do = _BUILT_IN.get(type(job.effect), _do_users_effect)
    recorder = current_recorder()
    if recorder is None and not observers:
        return do(job, waiter, emit)
    job.waiter = waiter
    proceed: Proceed = partial(do, job, waiter)
    for observer in observers:
        proceed = intercept(observer, job, proceed)
    if recorder is not None:
        proceed = intercept(recorder, job, proceed)
    return proceed(emit)


def _require_decision(value: Any, source: Callable[..., Any]) -> Decision:
    if not is_decision(value):
        raise ModelError(
            f"{name_of(source)} gave {clip(repr(value))}, which is not a decision. Return "
            "Finish(text) or Act(calls), or wrap a text model in text_protocol."
        )
    decision: Decision = value
    return decision


# Models


async def ask_model(model: Model, think: Think) -> Decision:
    """Call a model of any kind. This is for a model that is made of other models.

    >>> import asyncio
    >>> from fagent import Finish
    >>> asyncio.run(ask_model(lambda think: Finish("Hello."), Think()))
    Finish(text='Hello.')
    """
    return await _reply(model, think, ASYNC, None)


async def _think(job: Job, waiter: Waiter, emit: Emit | None) -> Decision:
    began = perf_counter()
    reply = await _reply(job.target, job.effect, waiter, emit)  # type: ignore[arg-type]
    return evolve(reply, seconds=perf_counter() - began) if isinstance(reply, Reply) else reply


async def _reply(model: Model, think: Think, waiter: Waiter, emit: Emit | None) -> Decision:
    function = model
    if waiter.is_async or emit is not None:
        function = _best_way_to_call(model, waiter.is_async, streams=emit is not None)
    blocks = waiter.is_async and not is_async(function)
    reply = await waiter.call(partial(function, think), blocks)
    if isinstance(reply, Reply):
        return reply
    if hasattr(reply, "__next__") or hasattr(reply, "__anext__"):
        reply = await _read_stream(reply, waiter, emit)
    return _require_decision(reply, model)


def _best_way_to_call(model: Model, awaits: bool, streams: bool) -> Model:
    """Of the methods that `models/base.py` lists, the one that suits the caller best."""
    blocking_streams = ["stream_events", "stream"] if streams else []
    async_streams = ["astream_events", "astream"] if streams else []
    if awaits:
        names = [*async_streams, *blocking_streams, "acall"]
    else:
        names = [*blocking_streams, *async_streams]
    for name in names:
        method: Model | None = optional(model, name)
        if method is not None:
            return method
    return model


async def _read_stream(pieces: Any, waiter: Waiter, emit: Emit | None) -> Any:
    """Pass pieces on until the decision comes. Gives None if the stream ends without one."""
    blocks = not hasattr(pieces, "__anext__")
    read = partial(next if blocks else anext, pieces, None)
    try:
        while True:
            piece = await waiter.call(read, blocks)
            if isinstance(piece, str):
                piece = Delta(piece)
            if not isinstance(piece, Delta | ReasoningDelta | ArgumentsDelta):
                return piece
            if emit is not None and (piece.text or type(piece) is ArgumentsDelta):
                await emit(piece)
    finally:
        # It may be running still, on a thread that a cancelled caller left behind.
        with suppress(AttributeError, RuntimeError, ValueError):
            await waiter.call(pieces.close if blocks else pieces.aclose, blocks=False)


# Tools


async def _invoke(job: Job, waiter: Waiter, emit: Emit | None) -> Observe:
    if job.validated is None:
        assert job.problem is not None
        return evolve(_failure(job, job.problem), ran=False, doubt=None)
    call = job.validated.call
    context = make(
        Context,
        state=job.view if getattr(job.target.kind, "takes_context", True) else job.state,
        call=call,
        deps=job.deps,
        key=job.key,
        validated=job.validated.values,
        on_progress=job.on_progress,
        is_cancelled=job.is_cancelled,
    )
    timeout = job.target.options.timeout
    job.began = True
    began = perf_counter()
    try:
        result: Observe = await waiter.call(
            partial(_run_tool, job, context), not job.target.is_async, timeout
        )
    except TimeoutError:
        job.abandoned = True
        text = f"{call.name} timed out after {timeout:g} seconds. It may still take effect."
        result = Observe(call.id, text, error=True, doubt=Doubt(call))
    result.__dict__["seconds"] = perf_counter() - began  # nobody else has seen the result yet
    return result


def _run_tool(job: Job, context: Context[Any]) -> Observe | Awaitable[Observe]:
    try:
        value = job.target.invoke(job.target.kind, context)
        if hasattr(value, "__await__") or hasattr(value, "__anext__"):
            return _finish_async_tool(job, context, value)
        return observed(context.call.id, value, job.target.options.max_chars)
    except Exception as error:
        return _failure(job, error)


async def _finish_async_tool(job: Job, context: Context[Any], work: Any) -> Observe:
    try:
        value = await work if hasattr(work, "__await__") else [item async for item in work]
        return observed(context.call.id, value, job.target.options.max_chars)
    except Exception as error:
        return _failure(job, error)


def _failure(job: Job, error: Exception) -> Observe:
    """A tool's exception, as a result that the model can act on and that holds no secret."""
    from fagent.secrets import masked

    call = job.written
    assert call is not None
    text = str(error)
    if not isinstance(error, ToolError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
        log_failure(call.name, error)
    result = observed(call.id, Result(masked(text), error=True), job.target.options.max_chars)
    return evolve(result, doubt=Doubt(call)) if _may_have_taken_effect(error) else result


_LOST_ANSWER = (
    OutcomeUnknown,
    TimeoutError,
    ConnectionResetError,
    ConnectionAbortedError,
    BrokenPipeError,
)
# The same in subprocess, http.client, httpx, requests, urllib3 and aiohttp. They go by name, so
# that none of those need be imported.
_LOST_ANSWER_NAMES = {
    "TimeoutExpired",
    "IncompleteRead",
    "ReadTimeout",
    "ReadError",
    "RemoteProtocolError",
    "ReadTimeoutError",
    "ServerDisconnectedError",
}


def _may_have_taken_effect(error: object, depth: int = 0) -> bool:
    """Whether an error, or one that caused it, says that a request went out and no answer came."""
    if not isinstance(error, BaseException) or depth > 6:  # causes can form a circle
        return False
    if isinstance(error, _LOST_ANSWER) or type(error).__name__ in _LOST_ANSWER_NAMES:
        return True
    if isinstance(error, ToolError):  # the tool's author has said what happened
        return False
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    causes = (error.__cause__ or error.__context__, *error.args, *grouped)
    return any(_may_have_taken_effect(cause, depth + 1) for cause in causes)


async def _list(job: Job, waiter: Waiter, emit: Emit | None) -> Listed:
    source = job.target.kind
    blocks = not is_async(list_tools.dispatch(type(source)))
    items = await waiter.call(partial(list_tools, source), blocks)
    return listed_of(job.effect.source, items)  # type: ignore[attr-defined]


# Users' own effects


def _refuse_unregistered(effect: object, state: object, agent: object) -> Decision:
    raise UsageError(
        f"{type(effect).__name__} is neither an effect nor a decision. Register it with "
        "@perform.register or @step.register."
    )


def _refuse_built_in(kind: type) -> None:
    if kind.__module__.startswith("fagent.core."):
        raise UsageError(f"{kind.__name__} is built in. To change what it does, write a rule.")


users_effects = Registry(_refuse_unregistered, position=0, on_register=_refuse_built_in)


async def _do_users_effect(job: Job, waiter: Waiter, emit: Emit | None) -> Decision:
    function = users_effects.find(type(job.effect))
    job.began = True
    try:
        work = partial(function, job.effect, job.view, job.agent)
        decision = await waiter.call(work, not is_async(function))
    except Exception as error:
        job.began = _may_have_taken_effect(error)
        raise
    return _require_decision(decision, function)


_BUILT_IN: dict[type, Callable[[Job, Waiter, Emit | None], Awaitable[Decision]]] = {
    Think: _think,
    Invoke: _invoke,
    ListTools: _list,
}
