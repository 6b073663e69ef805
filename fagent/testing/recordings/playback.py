"""Giving a recorded answer as it was first given, and capturing a real one so that it can be."""

import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

from toolz import groupby

from fagent.core.decisions import Act, Decision, Observe, Reply, Unknown
from fagent.core.effects import Invoke
from fagent.core.events import ArgumentsDelta, Delta, Event, Progress, ReasoningDelta
from fagent.core.values import evolve
from fagent.loop.interceptors import Emit, Proceed, current_case
from fagent.loop.jobs import Job
from fagent.loop.waiting import BLOCKING
from fagent.store.codec import from_json, to_json
from fagent.testing.recordings.exchanges import Exchange, Failure
from fagent.testing.recordings.failures import error_of, failure_of, was_cut_short
from fagent.testing.recordings.masks import Masks

PATIENCE = 30.0  # the seconds that a replay waits to be steered or cancelled, as the recording was


class NotCutShort(Exception):
    """The recording has no answer, as its run did not wait for one, and today's run does."""


# Playing back


def answer_for(job: Job, recorded: Exchange, masks: Masks) -> Any:
    """A recorded answer, with today's secrets and the id of today's call."""
    answer = recorded.answer
    if isinstance(answer, Failure):
        return masks.revealed(answer)
    parts = (answer, *answer.decisions) if isinstance(answer, Observe) else (answer,)
    is_unread = any(isinstance(part, Unknown) for part in parts)  # it may be registered by now
    if is_unread or masks.for_file:
        stored = to_json(answer)
        revealed = masks.revealed(stored)
        if is_unread or revealed != stored:
            answer = from_json(revealed)
    if isinstance(answer, Observe) and isinstance(job.effect, Invoke):
        return evolve(answer, call_id=job.effect.call.id)
    return answer


async def play_back(job: Job, exchange: Exchange, emit: Emit | None, masks: Masks) -> Decision:
    """Stream the exchange's events, wait for what happened meanwhile, and then answer or raise."""
    __tracebackhide__ = True
    answer = exchange.answer
    job.began = exchange.took_effect and exchange.reached_tool
    if emit is not None or job.on_progress is not None:
        events = _whole_events(answer) if exchange.events is None else exchange.events
        for event in events:
            await _send(masks.revealed(event), job, emit)
    if exchange.steers:
        await _wait_until(lambda: _steers(job) >= exchange.steers or job.is_cancelled(), job)
    if exchange.cancelled:
        await _wait_until(job.is_cancelled, job)
    if not isinstance(answer, Failure):
        decision: Decision = answer
        return decision
    if not was_cut_short(answer):
        raise error_of(answer)
    if await _wait_until(lambda: job.abandoned, job):
        raise TimeoutError("The run has been cut short.")  # which nobody waits to hear
    raise NotCutShort


def _whole_events(answer: object) -> Iterator[Event]:
    """For a stream that reads a reply which was recorded without one."""
    if not isinstance(answer, Reply):
        return
    if answer.reasoning:
        yield ReasoningDelta(answer.reasoning)
    if text := getattr(answer, "text", ""):
        yield Delta(text)
    for index, call in enumerate(answer.calls if isinstance(answer, Act) else ()):
        yield ArgumentsDelta(index, call.name, call.arguments)


async def _send(event: Event, job: Job, emit: Emit | None) -> None:
    if not isinstance(event, Progress):
        if emit is not None:
            await emit(event)
    elif job.on_progress is not None:
        job.on_progress(event.message, event.done, event.total)


def _steers(job: Job) -> int:
    controls = job.scope.controls
    return 0 if controls is None else controls.steered + len(controls.steers)


async def _wait_until(condition: Callable[[], bool], job: Job) -> bool:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        await (job.waiter or BLOCKING).call(partial(time.sleep, 0.002))
    return True


# Capturing


async def capture(
    job: Job,
    now: Exchange,
    emit: Emit | None,
    proceed: Proceed,
    parent: ContextVar[Exchange | None],
    inner_case: tuple[str, ...],
) -> Decision:
    """Do a job for real, and note in `now` how it went. Runs inside it find `now` in `parent`."""
    outer = parent.get()
    outer_case = current_case.get()
    steers = _steers(job)
    report = job.on_progress

    async def noting_emit(event: Event) -> None:
        assert emit is not None
        events.append(event)
        parent.set(outer)  # the stream's reader runs in this context, until it asks for more
        await emit(event)
        parent.set(now)

    def noting_progress(message: str, done: float | None, total: float | None) -> None:
        events.append(Progress("", str(message), _number(done), _number(total)))
        if report is not None:
            report(message, done, total)

    events: list[Event] = []
    now.events = events  # a job that never ends has still streamed these
    parent.set(now)
    if isinstance(job.effect, Invoke):
        job.on_progress = noting_progress
        current_case.set((*inner_case, job.effect.call.id))
    try:
        decision: Decision = await proceed(None if emit is None else noting_emit)
        now.answer = decision
    except BaseException as error:
        now.answer = failure_of(error, job.began)
        raise
    finally:
        parent.set(outer)
        current_case.set(outer_case)
        now.events = events if events or emit is not None else None
        now.steers = _steers(job) if _steers(job) > steers else 0
        timed_out = getattr(now.answer, "doubt", None) is not None
        now.cancelled = job.is_cancelled() and not timed_out
    return decision


def _number(value: float | None) -> float | None:
    return value if value is None or type(value) is int else float(value)


def without_split_secrets(events: list[Event], masks: Masks) -> list[Event]:
    """A secret that lies across pieces would escape its mask, so such pieces are joined.

    >>> without_split_secrets([Delta("PIN 47"), Delta("11")], Masks(["4711"]))
    [Delta(text='PIN 4711')]
    """
    kinds = groupby(lambda event: (type(event), getattr(event, "index", 0)), events)
    for pieces in kinds.values():
        whole = "".join(getattr(piece, "text", "") for piece in pieces)
        if masks.hidden(whole) != whole:
            later = {id(piece) for piece in pieces[1:]}
            joined = evolve(pieces[0], text=whole)
            events = [joined if e is pieces[0] else e for e in events if id(e) not in later]
    return events
