"""`replay`: today's agent against a trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fagent.core import decisions as d
from fagent.core.calls import held
from fagent.core.effects import branches
from fagent.core.errors import FormatError, UsageError
from fagent.core.messages import Call, canonical
from fagent.core.state import RUNNING
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.loop import interceptors
from fagent.loop.agent import Agent
from fagent.loop.jobs import Job
from fagent.loop.run import run
from fagent.testing.authors import author_of
from fagent.testing.divergence import Divergence
from fagent.testing.lockstep import FIX, in_lockstep
from fagent.testing.recordings.files import Recording
from fagent.testing.recordings.masks import Masks, Vary
from fagent.testing.recordings.options import Advice, Live
from fagent.testing.recordings.pasts import Pasts
from fagent.testing.recordings.player import Player
from fagent.testing.recordings.traces import lane_of
from fagent.trace import T, Trace

_SUPPLY = (
    "If a tool changes nothing, mark it: @tool(read_only=True).\n"
    "To go on, give the call's result: replay(trace, agent, live='model', "
    "after=error.trace.then(Observe(error.call.id, '...')))"
)


def replay(
    trace: Trace[Any],
    agent: Agent[T],
    live: Live = None,
    start: int = 0,
    *,
    vary: Vary = (),
    after: Trace[Any] | None = None,
) -> Trace[T]:
    """Run today's agent against a trace, from decision `start` on, or raise `Divergence`.

    `live` is what runs for real: "tools", a list of tools, or "model". A live model may take its
    own way: it is asked the recorded questions, and a call gets the result that it had after the
    same writes. `after` is such a replay so far, to go on from. `vary` has patterns for text that
    may differ.

    >>> from fagent import Finish
    >>> agent = Agent(lambda think: Finish("4"))
    >>> trace = run(agent, "2 + 2?")
    >>> replay(trace, agent) == trace
    True
    """
    __tracebackhide__ = True
    if not (isinstance(trace, Trace) and isinstance(agent, Agent)):
        raise UsageError("replay takes a Trace and then an Agent. To read a file, use load(path).")
    if not -len(trace) <= start <= len(trace) or (after is not None and live != "model"):
        raise UsageError(f'start= is at most {len(trace)}, and after= needs live="model".')
    if name := trace.state.unknown:
        raise FormatError(f"The decision type {clip(name)!r} is not registered: import its module.")
    start = len(trace[:start].whole)
    trace = trace.whole
    now = (trace[:start] if after is None else after.whole).typed(agent.output)
    player = _player(trace, start, live, vary)
    with _through(player):
        if live == "model":
            return _with_live_model(trace, now, agent, start if after is None else None)
        return in_lockstep(trace, now, agent, player.masks)


def _player(trace: Trace[Any], start: int, live: Live, vary: Vary) -> Player:
    pasts = Pasts()
    lane = lane_of(trace, pasts)
    advice = Advice(_SUPPLY if live == "model" else FIX)
    masks = Masks(vary=vary, for_file=False)
    player = Player(Recording([lane]), "replay", live, masks, advice, pasts)
    player.matcher.spent.update(exchange for exchange in lane if exchange.index < start)
    player.matcher.used.update(player.matcher.spent)
    return player


@contextmanager
def _through(player: Player) -> Iterator[None]:
    """What the player lets through still meets the recording of the test that we are in."""
    outer = interceptors.current_recorder()

    async def both(job: Job, emit: interceptors.Emit | None, proceed: interceptors.Proceed) -> Any:
        if outer is not None:
            proceed = interceptors.intercept(outer, job, proceed)
        return await player(job, emit, proceed)

    token = interceptors.recorder.set(both)
    try:
        yield
    finally:
        interceptors.recorder.reset(token)


def _with_live_model(
    trace: Trace[Any], now: Trace[T], agent: Agent[T], start: int | None
) -> Trace[T]:
    """Ask the recorded questions from `start` on, or from the first that `now` has not had."""
    __tracebackhide__ = True
    verdicts = _verdicts(trace)
    inputs = _inputs(trace)
    if start is None:
        asked = sum(isinstance(decision, d.Ask) for decision in now)
        done = [index for index, decision in inputs if isinstance(decision, d.Ask)][:asked]
        start = done[-1] + 1 if done else 0
    try:
        if now.status != "idle":
            now = _settled(agent, now, verdicts)
        for index, decision in inputs:
            if index < start or now.status == "waiting":
                continue
            if isinstance(decision, d.Ask | d.Steer):
                now = _settled(agent, run(agent, decision, after=now), verdicts)
            else:
                now = now.then(decision)
    except Divergence as error:
        error.index = len(error.trace)
        raise
    return now


def _verdicts(trace: Trace[Any]) -> dict[Call, d.Decision]:
    """What a person said to each call that was held."""
    verdicts: dict[Call, d.Decision] = {}
    for state, decision in zip(trace.states, trace, strict=False):
        if isinstance(decision, d.Approve | d.Deny | d.Observe):
            for call, _ in held(state):
                if call.id == decision.call_id:
                    verdicts[canonical(call)] = decision
    return verdicts


def _inputs(trace: Trace[Any]) -> list[tuple[int, d.Decision]]:
    """The user's messages, and whatever was stepped by hand between them, each with its index.

    A new model has no place at which it was steered, so it gets such a message after its answer.
    """
    inputs = []
    for index, (state, decision) in enumerate(zip(trace.states, trace, strict=False)):
        is_by_hand = not branches(state) and author_of(state, decision) == "unknown"
        is_data = is_by_hand and not isinstance(decision, d.Child | d.Unknown)
        if is_data or isinstance(decision, d.Ask | d.Steer):
            inputs.append((index, decision))
    return inputs


def _settled(agent: Agent[T], now: Trace[T], verdicts: dict[Call, d.Decision]) -> Trace[T]:
    """Run on, answering held calls as the person did who was asked the same."""
    if now.status in RUNNING:
        now = run(agent, after=now)
    while known := [call for call, _ in held(now.state) if canonical(call) in verdicts]:
        now = run(agent, evolve(verdicts[canonical(known[0])], call_id=known[0].id), after=now)
    return now
