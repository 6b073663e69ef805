"""`replay`: today's agent against a trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from fagent.core.calls import held
from fagent.core.decisions import (
    Approve,
    Ask,
    Child,
    Compact,
    Configure,
    Decision,
    Deny,
    Finish,
    Halt,
    Hold,
    Interrupt,
    Listed,
    Nudge,
    Observe,
    Reply,
    Resume,
    Steer,
    Unknown,
    addressed,
    innermost,
)
from fagent.core.effects import Invoke, ListTools, Think, branches, route_of
from fagent.core.errors import FormatError, InvalidDecision, UsageError
from fagent.core.messages import canonical
from fagent.core.state import RUNNING, State, open_call, within
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.loop import interceptors, world
from fagent.loop.agent import Agent
from fagent.loop.conclude import conclude
from fagent.loop.jobs import Job, Scope
from fagent.loop.perform import MOST_REFUSALS, plan_for_full_context
from fagent.loop.plan import plan
from fagent.loop.run import run
from fagent.loop.waiting import BLOCKING, block
from fagent.render.diff import Change
from fagent.testing.divergence import Divergence
from fagent.testing.recordings.exchanges import bare, lane_of
from fagent.testing.recordings.masks import Masks, Vary
from fagent.testing.recordings.player import Live, Player
from fagent.trace import T, Trace

_SCOPE = Scope("replay")
_FIX = "To accept the change, run the agent again and save the new trace."
_SUPPLY = (
    "To go on, give its result: replay(trace, agent, live='model', "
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
    own way: it is asked the recorded questions, and its calls get the recorded results. `after` is
    such a replay so far, to go on from. `vary` has patterns for text that may differ.
    """
    __tracebackhide__ = True
    if not (isinstance(trace, Trace) and isinstance(agent, Agent)):
        raise UsageError("replay takes a Trace and then an Agent. To read a file, use load(path).")
    if not -len(trace) <= start <= len(trace) or (after is not None and live != "model"):
        raise UsageError(f'start= is at most {len(trace)}, and after= needs live="model".')
    if name := trace.state.unknown:
        raise FormatError(f"The decision type {clip(name)!r} is not registered: import its module.")
    start, trace = len(trace[:start].whole), trace.whole
    fix = _SUPPLY if live == "model" else _FIX
    player = Player([lane := lane_of(trace)], Masks((), vary, environment=False), live, False, fix)
    for exchange in lane:
        if exchange.index < start:
            player.matcher.take(exchange.asked)
    now = (trace[:start] if after is None else after.whole).typed(agent.output)
    with _through(player):
        if live == "model":
            return _free(trace, now, agent, start if after is None else None)
        return _lockstep(trace, now, agent, player)


@contextmanager
def _through(player: Player) -> Iterator[None]:
    """What the player lets through still meets the recording of the test that we are in."""
    outer = interceptors.current_recorder()

    async def door(job: Job, emit: Any, go: interceptors.Proceed) -> Any:
        return await player(job, emit, interceptors.intercept(outer, job, go) if outer else go)

    token = interceptors.recorder.set(door)
    try:
        yield
    finally:
        interceptors.recorder.reset(token)


# The recorded model: one decision at a time, in the recorded order.


def _lockstep(trace: Trace[Any], now: Trace[T], agent: Agent[T], player: Player) -> Trace[T]:
    __tracebackhide__ = True
    index = len(now)
    try:
        for recorded in trace[len(now) :]:
            if now.state["setup"].agent != agent.config and _needs_agent(now.state, recorded):
                now = now.then(agent.config)
            if type(recorded) is not Configure:
                now = _matched(recorded, now, agent, player)
            index += 1
        if trace.status not in RUNNING and now.status != trace.status:
            change = Change("changed", "status", _standing(trace), _standing(now))
            raise Divergence(index, "the run ends differently", [change])
    except BaseException as error:
        if isinstance(error, Divergence):
            error.index, error.fix = index, _FIX
        error.__dict__["trace"] = now
        raise
    return now


def _needs_agent(state: State, recorded: Decision) -> bool:
    return type(recorded) is Configure or state["status"] != "idle" or type(recorded) is Ask


def _standing(trace: Trace[Any]) -> str:
    return f"{trace.status} ({trace.state['reason']})" if trace.state["reason"] else trace.status


def _matched(recorded: Decision, now: Trace[T], agent: Agent[T], player: Player) -> Trace[T]:
    """The trace with today's counterpart of a recorded decision."""
    __tracebackhide__ = True
    path, inner = innermost(recorded)
    if type(inner) is Resume and now.status != "halted":
        return now
    today: Any = None if _by_a_person(now.state, path, inner) else _planned(now, agent, path, inner)
    if type(inner) is Configure:  # a sub-agent's: it may have been changed in mid-run
        return now.then(today) if type(innermost(today)[1]) is Configure else now
    if type(today) is Job:
        today = _done(today, inner)
    decided = innermost(today)[1]
    if type(decided) is Observe and type(inner) is Observe:  # it is replayed in the recorded order
        today = addressed(path, evolve(decided, after=inner.after))
    if today is None or not (_is_answer(inner) or path or type(decided) is type(inner)):
        today = recorded  # it was stepped by hand
    elif decided is not inner and (changes := player.matcher.changes(bare(inner), bare(decided))):
        raise Divergence(0, "the rules decide otherwise", changes)
    try:
        return now.then(today)
    except InvalidDecision:
        what = f"{clip(repr(inner))} is recorded, but the run is now {clip(_standing(now), 200)}"
        raise Divergence(0, what) from None


def _planned(now: Trace[T], agent: Agent[T], path: tuple[str, ...], recorded: Decision) -> Any:
    """What today's agent makes of the effect that a decision answered. None if it has no such."""
    route = path
    if isinstance(recorded, Observe | Hold | Deny):
        open = open_call(within(now.state, path), recorded.call_id)
        route = (*path, recorded.call_id if open is None else open.call.id)
    todo = [e for e in branches(now.state) if route_of(e)[: len(route)] == route]
    plans = [plan(effect, now.state, agent, _SCOPE) for effect in todo]
    if todo and isinstance(recorded, Observe) and recorded.ruled:
        # Format 1 has no `Interrupt`, so this may be how `on_interrupted` settled a crash.
        crashed = now.then(Interrupt("/".join(route))).state
        plans += [plan(effect, crashed, agent, _SCOPE) for effect in todo]
    if isinstance(recorded, Compact):  # perhaps the provider said that it was too long
        plans = [_compacting(job, recorded) if isinstance(job, Job) else job for job in plans]
    if not plans or not isinstance(recorded, Reply | Observe) or recorded.ruled:
        alike = (p for p in plans if type(innermost(p)[1]) is type(recorded))
        return next(alike, plans[0] if plans else None)
    # Work that ran alongside other work passed the rules when it began, some decisions ago.
    today, back = plans[0], len(now)
    while type(today) is not Job and agent.parallel is not False and (back := back - 1) >= 0:
        if todo[0] not in branches(state := now.states[back]):
            break
        today = plan(todo[0], state, agent, _SCOPE)
    return today if type(today) is Job else plans[0]


def _compacting(job: Job, recorded: Compact) -> Job | Decision:
    """The job, or what the rules do after its refusal: the first that summarises the same part."""
    rescues = (plan_for_full_context(job, refusals) for refusals in range(1, MOST_REFUSALS + 1))
    for tried in chain([job], rescues):
        decision: Any = tried
        if isinstance(tried, Job) and tried.consults:
            decision = conclude(tried, Finish(recorded.summary))
        if tried is not None and getattr(innermost(decision)[1], "upto", None) == recorded.upto:
            return tried
    return plan_for_full_context(job) or job


def _done(job: Job, recorded: Decision) -> Decision | None:
    __tracebackhide__ = True
    if getattr(recorded, "ruled", False) is True or (type(recorded) is Hold and not job.thens):
        raise Divergence(0, f"no rule decides {clip(repr(recorded), 120)} any more")
    if not (_is_answer(recorded) or job.thens or _is_users(job)):
        return None
    try:
        return conclude(job, block(world.execute(job, BLOCKING)))  # type: ignore[arg-type]
    except Divergence:
        if _is_answer(recorded):
            raise
        return None


def _by_a_person(state: State, path: tuple[str, ...], decision: Decision) -> bool:
    if isinstance(decision, Observe):
        slot = open_call(within(state, path), decision.call_id)
        return slot is None or slot.held is not None
    if isinstance(decision, Hold):
        return decision.interrupted
    if isinstance(decision, Halt):
        return not (decision.ruled or decision.altered)
    if isinstance(decision, Deny):
        return not decision.ruled
    return isinstance(decision, Approve | Resume | Nudge | Steer | Interrupt) or (
        type(decision) is Ask and not path
    )


def _is_answer(decision: Decision) -> bool:
    return isinstance(decision, Reply | Observe | Listed | Compact | Hold | Halt | Deny)


def _is_users(job: Job) -> bool:
    return not isinstance(job.effect, Think | Invoke | ListTools)


# A live model: the recorded questions, and whatever comes of them.


def _free(trace: Trace[Any], now: Trace[T], agent: Agent[T], start: int | None) -> Trace[T]:
    __tracebackhide__ = True
    verdicts, inputs = dict[Any, Decision](), []
    for index, (state, decision) in enumerate(zip(trace.states, trace, strict=False)):
        if isinstance(decision, Approve | Deny | Observe):
            verdicts |= {canonical(c): decision for c, _ in held(state) if c.id == decision.call_id}
        elif type(decision) is Ask or (not branches(state) and _is_data(decision)):
            inputs.append((index, decision))
    if start is None:
        asked = sum(type(decision) is Ask for decision in now)
        starts = [-1, *(index for index, decision in inputs if type(decision) is Ask)]
        start = starts[min(asked, len(starts) - 1)] + 1
    try:
        now = _settled(agent, now, verdicts) if now.status != "idle" else now
        for decision in (decision for index, decision in inputs if index >= start):
            if now.status == "waiting":
                break
            now = (
                _settled(agent, run(agent, decision, after=now), verdicts)
                if type(decision) is Ask
                else now.then(decision)
            )
    except Divergence as error:
        error.index = len(error.trace)
        raise
    return now


def _is_data(decision: Decision) -> bool:
    return not isinstance(decision, Configure | Resume | Halt | Child | Unknown | Compact | Nudge)


def _settled(agent: Agent[T], now: Trace[T], verdicts: dict[Any, Any]) -> Trace[T]:
    """Run on, answering held calls as the person did who was asked the same."""
    now = run(agent, after=now) if now.status in RUNNING else now
    while known := [call for call, _ in held(now.state) if canonical(call) in verdicts]:
        now = run(agent, evolve(verdicts[canonical(known[0])], call_id=known[0].id), after=now)
    return now
