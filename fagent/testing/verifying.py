"""`verify`: trying an agent's rules against every model, within bounds.

It is a breadth-first search over runs. It takes the loop's own path from an effect to a decision,
but in place of asking a model or running a tool, it branches on each thing that they could answer.
"""

import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from fagent.core.calls import held
from fagent.core.decisions import (
    Act,
    Approve,
    Ask,
    Configure,
    Decision,
    Deny,
    Finish,
    innermost,
)
from fagent.core.effects import Think
from fagent.core.errors import FagentError, UsageError
from fagent.core.messages import Call
from fagent.core.state import State
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.loop.agent import Agent
from fagent.loop.clashes import without_clashes
from fagent.loop.conclude import conclude
from fagent.loop.jobs import Job, Scope
from fagent.loop.order import Agenda, Work, ready
from fagent.loop.plan import plan
from fagent.loop.run import begin
from fagent.testing.possibilities import Possibilities
from fagent.tools.kinds import is_async
from fagent.trace import Trace

_QUESTION = Ask("A question.")
_SCOPE = Scope("verify")


class Counterexample(FagentError, AssertionError):
    """A run in which a property does not hold. `.trace` is a shortest such run."""


def verify(
    agent: Agent[Any],
    holds: Callable[[State], object],
    calls: Sequence[tuple[Call, object]],
    *,
    replies: int = 3,
    max_states: int = 200_000,
) -> int:
    """Check that `holds(state)` is true in every run that any model could make of these calls.

    `calls` has pairs: a call that a model might make, and its result, as text or a `Result`. Each
    reply is an answer, one of those calls, or any two. Each held call is approved and denied, each
    call succeeds and fails, and results come in each order. No model or tool runs.

    It returns the number of states that it checked, or raises `Counterexample`.

    >>> from fagent import ran
    >>> from fagent.rules import no_repeats
    >>> def refund(order: int) -> str: ...
    >>> agent = Agent("local", [refund], rules=[no_repeats()])
    >>> calls = [(Call("refund", {"order": 7}), "Refunded.")]
    >>> try:
    ...     verify(agent, lambda state: len(ran(state)) <= 1, calls)
    ... except Counterexample as found:
    ...     print(*[type(decision).__name__ for decision in found.trace])
    Configure Ask Act Observe Finish Ask Act Observe
    """
    if is_async(holds):
        raise UsageError("verify's property is a plain function of a state, not an async one.")
    if not isinstance(agent, Agent) or replies < 1:
        raise UsageError("verify takes an Agent, a property, calls, and replies >= 1.")
    search = _Search(agent, Possibilities(agent, calls))
    first = _Node(begin(agent, _QUESTION), None, (), replies, False, frozenset())
    # The search keeps many states alive and makes no cycles, so collecting would only slow it down.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _check_all(first, holds, search, max_states)
    finally:
        if was_collecting:
            gc.enable()


def _check_all(
    first: "_Node", holds: Callable[[State], object], search: "_Search", max_states: int
) -> int:
    level = [first]
    checked = 0
    while level:  # the runs of a level are equally long, so the first fault found is a shortest
        following: dict[frozenset[Hashable], list[_Node]] = {}
        for node in level:
            checked += 1
            if checked > max_states:
                raise UsageError(
                    f"There are more than {max_states:,} states to check. Give fewer calls, fewer "
                    "replies=, or a larger max_states=."
                )
            for new in _checked_and_extended(node, holds, search):
                alike = following.setdefault(new.choices, [])
                if not any(_is_same(new, other) for other in alike):
                    alike.append(new)
        level = list(chain.from_iterable(following.values()))
    return checked


def _checked_and_extended(
    node: "_Node", holds: Callable[[State], object], search: "_Search"
) -> list["_Node"]:
    try:
        if not holds(node.trace.state):
            raise Counterexample(_describe(node.trace))
        return list(search.after(node))
    except Exception as error:  # the property or a rule may raise too
        error.__dict__["trace"] = node.trace
        raise


class _Node(NamedTuple):
    """A run so far, and what is under way in it."""

    trace: Trace[Any]
    agenda: Agenda | None  # None if no more than one effect is under way
    running: tuple[tuple[Job, Work | None], ...]
    replies_left: int
    replied: bool  # whether a model has replied since the last question
    # What was chosen on the way, in no order. Only runs with the same choices can meet again.
    choices: frozenset[Hashable]


def _is_same(one: _Node, other: _Node) -> bool:
    """Whether the same things can happen after both, as when two results came in either order."""
    if one.trace.state != other.trace.state:
        return False
    if one.agenda is None or other.agenda is None:
        return one.agenda is other.agenda
    same_jobs = _as_judged(one.running) == _as_judged(other.running)
    return same_jobs and one.agenda.pending() == other.agenda.pending()


def _as_judged(running: tuple[tuple[Job, Work | None], ...]) -> dict[Hashable, object]:
    """A job's result depends on the state that it was judged in only through the rules."""
    return {_place_of(job): (job.effect, job.thens and job.view) for job, _ in running}


def _place_of(job: Job) -> Hashable:
    return job.scope.path, job.state.turn, job.open and job.open.call.id


class _Search:
    """Which nodes follow a node. Each of them has one more decision."""

    def __init__(self, agent: Agent[Any], possibilities: Possibilities) -> None:
        self._agent = agent
        self._possibilities = possibilities

    def after(self, node: _Node) -> Iterator[_Node]:
        state = node.trace.state
        agenda = node.agenda
        running = node.running
        if agenda is None:
            effects = ready(state)
            if not effects:
                yield from self._after_a_person(node)
                return
            if len(effects) == 1:
                planned = plan(effects[0], state, self._agent, _SCOPE)
                if isinstance(planned, Job):
                    yield from self._after_a_job(node, planned, None, None, ())
                else:
                    yield self._stepped(node, planned, None, None, ())
                return
            agenda = Agenda(state, effects)
        else:
            agenda = agenda.copy()

        # As in the loop, all that is due is judged before any result comes.
        while work := agenda.next(state):
            planned = plan(work.effect, state, self._agent, _SCOPE)
            if not isinstance(planned, Job):
                yield self._stepped(node, planned, agenda, work, running)
                return
            running = (*running, (planned, work))
        if not running:
            yield from self.after(node._replace(agenda=None))
        for index, (job, its_work) in enumerate(running):
            others = running[:index] + running[index + 1 :]
            yield from self._after_a_job(node, job, agenda, its_work, others)

    def _after_a_person(self, node: _Node) -> Iterator[_Node]:
        decisions: list[Decision] = []
        for call, _ in held(node.trace.state):
            decisions += [Approve(call.id), Deny(call.id)]
        if not decisions and node.replies_left and node.replied:
            decisions = [_QUESTION]
        for decision in decisions:
            replied = node.replied and decision is not _QUESTION
            choice = (node.trace.state.turn, repr(decision))
            choices = node.choices | {choice}
            yield _Node(node.trace.then(decision), None, (), node.replies_left, replied, choices)

    def _after_a_job(
        self,
        node: _Node,
        job: Job,
        agenda: Agenda | None,
        work: Work | None,
        others: tuple[tuple[Job, Work | None], ...],
    ) -> Iterator[_Node]:
        if type(job.effect) is Think and not job.consults:
            if not node.replies_left:
                return
            node = node._replace(replies_left=node.replies_left - 1, replied=True)
            if job.effect.output is not None:  # take the answer to fit its type
                job = evolve(job, effect=evolve(job.effect, output=None))
        place = _place_of(job)
        for number, answer in enumerate(self._possibilities.answers(job)):
            decision = without_clashes(job, conclude(job, answer), node.trace.state)
            own_agenda = None if agenda is None else agenda.copy()
            yield self._stepped(node, decision, own_agenda, work, others, (place, number))

    def _stepped(
        self,
        node: _Node,
        decision: Decision,
        agenda: Agenda | None,
        work: Work | None,
        running: tuple[tuple[Job, Work | None], ...],
        choice: Hashable = None,
    ) -> _Node:
        trace = node.trace.then(decision)
        if agenda is not None and work is not None:
            agenda.done(work, trace.state)
            if not running and not agenda.pending():
                agenda = None
        choices = node.choices if choice is None else node.choices | {choice}
        return _Node(trace, agenda, running, node.replies_left, node.replied, choices)


def _describe(trace: Trace[Any]) -> str:
    steps = [f"{index:>3}  {_in_short(step)}" for index, step in enumerate(trace) if index]
    return "The property does not hold after this run, which is `.trace`:\n" + "\n".join(steps)


def _in_short(step: Decision) -> str:
    path, decision = innermost(step)
    text = clip(repr(decision), 200)
    if isinstance(decision, Act):
        text = "Act: " + ", ".join(clip(f"{call.name} {call.arguments}") for call in decision.calls)
    elif isinstance(decision, Finish):
        text = "Finish"
    elif isinstance(decision, Configure):
        text = "Configure"
    return f"in {'/'.join(path)}: {text}" if path else text
