"""Replaying a trace one decision at a time, in its own order, with today's rules judging each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeGuard

from fagent.core import decisions as d
from fagent.core.effects import Effect, Invoke, ListTools, Think, branches, route_of
from fagent.core.errors import InvalidDecision
from fagent.core.state import RUNNING, State, open_call, within
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.loop import world
from fagent.loop.agent import Agent
from fagent.loop.conclude import conclude
from fagent.loop.jobs import Job, Scope
from fagent.loop.order import ready, waits_for_other_writes
from fagent.loop.perform import MOST_REFUSALS, plan_for_full_context
from fagent.loop.plan import plan
from fagent.loop.waiting import BLOCKING, block
from fagent.render.diff import Change
from fagent.testing import format_one
from fagent.testing.authors import Author, author_of
from fagent.testing.divergence import Divergence
from fagent.testing.recordings.explaining import changes_between
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.traces import bare
from fagent.trace import T, Trace

FIX = "To accept the change, run the agent again and save the new trace."
_SCOPE = Scope("replay")


def in_lockstep(trace: Trace[Any], now: Trace[T], agent: Agent[T], masks: Masks) -> Trace[T]:
    """`now`, with today's counterpart of each later decision of the trace."""
    __tracebackhide__ = True
    index = len(now)
    was_ordered = now.state.setup.agent.ordered
    try:
        for recorded in trace[len(now) :]:
            if now.state.setup.agent != agent.config and _needs_agent(now.state, recorded):
                now = now.then(agent.config)
            if isinstance(recorded, d.Configure):
                was_ordered = recorded.ordered
            else:
                now = _Step(recorded, now, agent, masks, was_ordered).taken()
            index += 1
        if trace.status not in RUNNING and now.status != trace.status:
            change = Change("changed", "status", _standing(trace), _standing(now))
            raise Divergence(index, "the run ends differently", [change])
    except BaseException as error:
        if isinstance(error, Divergence):
            error.index = index
            error.fix = FIX
        error.__dict__["trace"] = now
        raise
    return now


def _needs_agent(state: State, recorded: d.Decision) -> bool:
    return isinstance(recorded, d.Configure | d.Ask) or state.status != "idle"


def _standing(trace: Trace[Any]) -> str:
    return f"{trace.status} ({trace.state.reason})" if trace.state.reason else trace.status


@dataclass
class _Step(Generic[T]):
    """One recorded decision, and the replay before it."""

    recorded: d.Decision
    now: Trace[T]
    agent: Agent[T]
    masks: Masks
    was_ordered: bool  # the recorded run kept law 11

    def __post_init__(self) -> None:
        self.path, self.inner = d.innermost(self.recorded)
        self.author: Author = author_of(self.now.state, self.recorded)

    def taken(self) -> Trace[T]:
        """The replay, with today's counterpart of the decision."""
        __tracebackhide__ = True
        now = self.now
        if isinstance(self.inner, d.Resume) and now.status != "halted":
            return now
        planned = None if self.author == "person" else self._planned()
        if isinstance(self.inner, d.Configure):  # a sub-agent's, which may have changed in mid-run
            return now.then(planned) if _configures(planned) else now
        if not self.was_ordered and _configures(
            planned
        ):  # a sub-agent has marks now, which a first state did not have
            return evolve(self, now=now.then(planned)).taken()
        if self._stands_as_recorded(planned):
            return now.then(self.recorded)
        today = self._done(planned) if isinstance(planned, Job) else planned
        if self._stands_as_recorded(today):
            return now.then(self.recorded)
        try:
            return now.then(self._compared(today))
        except InvalidDecision:
            standing = clip(_standing(now), 200)
            what = f"{clip(repr(self.inner))} is recorded, but the run is now {standing}"
            raise Divergence(0, what) from None

    def _stands_as_recorded(self, today: Job | d.Decision | None) -> bool:
        if self.was_ordered or today is None:
            return False
        return format_one.stands_as_recorded(self.inner, today)

    def _compared(self, today: d.Decision | None) -> d.Decision:
        __tracebackhide__ = True
        inner = self.inner
        if today is None:
            return self.recorded
        path, decided = d.innermost(today)
        if self.author == "unknown" and not self.path and type(decided) is not type(inner):
            return self.recorded  # it was stepped by hand
        if decided is not inner:
            changes = changes_between(bare(inner), bare(decided), self.masks)
            if changes:
                raise Divergence(0, "the rules decide otherwise", changes)
        if not isinstance(decided, d.Observe):
            return today
        # It keeps its recorded place, and its call as a rule then wrote it.
        request = decided.request and inner.request
        return d.addressed(
            path, evolve(decided, after=inner.after, request=request or decided.request)
        )

    # What today's agent makes of the effect that the decision answered

    def _planned(self) -> Job | d.Decision | None:
        state = self.now.state
        route = self.path
        if isinstance(self.inner, d.Observe | d.Hold | d.Deny):
            open = open_call(within(state, route), self.inner.call_id)
            route = (*route, self.inner.call_id if open is None else open.call.id)
        todo = [effect for effect in branches(state) if route_of(effect)[: len(route)] == route]
        if not todo:
            return None
        plans = self._plans(todo, route)
        if self.author == "world" and isinstance(self.inner, d.Reply | d.Observe):
            return plans[0] if isinstance(plans[0], Job) else self._when_begun(todo[0]) or plans[0]
        decisions = [each for each in plans if not isinstance(each, Job)]
        alike = [each for each in decisions if type(d.innermost(each)[1]) is type(self.inner)]
        return (alike or plans)[0]

    def _plans(self, todo: list[Effect], route: tuple[str, ...]) -> list[Job | d.Decision]:
        plans = [plan(effect, self.now.state, self.agent, _SCOPE) for effect in todo]
        if isinstance(self.inner, d.Observe) and self.author == "rule":
            # Format 1 has no `Interrupt`, so this may be how `on_interrupted` settled a crash.
            crashed = self.now.then(d.Interrupt("/".join(route))).state
            plans += [plan(effect, crashed, self.agent, _SCOPE) for effect in todo]
        if isinstance(self.inner, d.Compact):  # perhaps the provider said that it was too long
            plans = [_compacting(job, self.inner) if isinstance(job, Job) else job for job in plans]
        return plans

    def _when_begun(self, effect: Effect) -> Job | None:
        """Work that ran beside other work was judged when it began, some decisions ago."""
        for state in chain([self.now.state], self._earlier_starts(effect)):
            if self.was_ordered:
                job: object = plan(effect, state, self.agent, _SCOPE)
            else:
                job = format_one.job_as_it_ran(effect, state, self.agent, _SCOPE)
            if isinstance(job, Job):
                return job
        return None

    def _earlier_starts(self, effect: Effect) -> Iterator[State]:
        """The earlier states in which the work could have begun, the latest first."""
        if self.agent.parallel is False:
            return
        takes_turns = waits_for_other_writes(self.now.state, effect)
        for index in reversed(range(len(self.now))):
            state = self.now.states[index]
            if effect not in (ready(state) if self.was_ordered else branches(state)):
                return
            if self.was_ordered and takes_turns and _ends_a_write(state, self.now[index]):
                return  # a write is judged only once the write before it has ended
            yield state

    # Doing that, with the recorded world

    def _done(self, job: Job) -> d.Decision | None:
        __tracebackhide__ = True
        if self.author == "rule":
            raise Divergence(0, f"no rule decides {clip(repr(self.inner), 120)} any more")
        is_users = not isinstance(job.effect, Think | Invoke | ListTools)
        if not (self.author == "world" or job.thens or is_users):
            return None
        try:
            return conclude(job, block(world.execute(job, BLOCKING)))  # type: ignore[arg-type]
        except Divergence:
            if self.author == "world":
                raise
            return None


def _configures(planned: Job | d.Decision | None) -> TypeGuard[d.Decision]:
    if isinstance(planned, Job | None):
        return False
    return isinstance(d.innermost(planned)[1], d.Configure)


def _compacting(job: Job, recorded: d.Compact) -> Job | d.Decision:
    """The job, or what the rules do after its refusal: the first that summarises the same part."""
    rescues = (plan_for_full_context(job, refusals) for refusals in range(1, MOST_REFUSALS + 1))
    for tried in chain([job], rescues):
        decision: Any = tried
        if isinstance(tried, Job) and tried.consults:
            decision = conclude(tried, d.Finish(recorded.summary))
        if tried is not None and getattr(d.innermost(decision)[1], "upto", None) == recorded.upto:
            return tried
    return plan_for_full_context(job) or job


def _ends_a_write(state: State, stepped: d.Decision) -> bool:
    path, decision = d.innermost(stepped)
    if not isinstance(decision, d.Observe) or (decision.ruled and not decision.ran):
        return False
    own = within(state, path)
    open = open_call(own, decision.call_id)
    return open is not None and not own.setup.is_read_only(open.call.name)
