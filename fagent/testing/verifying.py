"""`verify`: trying an agent's rules against every model, within bounds.

It is a breadth-first search over runs. It takes the loop's own path from an effect to a decision,
but in place of asking a model or running a tool, it branches on each thing that they could answer.
"""

import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, product
from typing import Any, NamedTuple

from fagent.core.calls import held
from fagent.core.decisions import (
    Act,
    Approve,
    Ask,
    Decision,
    Deny,
    Finish,
    Handoff,
    Listed,
    Observe,
)
from fagent.core.effects import Invoke, ListTools, Think
from fagent.core.errors import FagentError, ToolError, UsageError
from fagent.core.messages import Call, ToolSpec, Usage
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
from fagent.tools.kinds import Result, SubAgent, is_async
from fagent.tools.results import observed
from fagent.trace import Trace

_QUESTION = Ask("A question.")
_USAGE = Usage(1, 1, cost=0)  # so that a budget in tokens or dollars has something to count
_ANSWER = Finish("An answer.", usage=_USAGE)
_FAILURE = Observe("", "It failed.", error=True)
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
    search = _Search(agent, calls, replies)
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

    def __init__(
        self, agent: Agent[Any], calls: Sequence[tuple[Call, object]], replies: int
    ) -> None:
        if not isinstance(agent, Agent) or replies < 1:
            raise UsageError("verify takes an Agent, a property, calls, and replies >= 1.")
        self._agent = agent
        self._results: dict[tuple[str, str], list[object]] = {}
        for pair in calls:
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and type(pair[0]) is Call):
                raise UsageError(f"Each of calls is a Call and its result, not {clip(repr(pair))}.")
            self._results.setdefault((pair[0].name, pair[0].arguments), []).append(pair[1])
        self._calls = [Call(name, arguments) for name, arguments in self._results]
        _require_a_valid_call(agent, self._calls)
        for call in _ways_to_other_agents(agent, self._calls):
            self._calls.append(call)
            self._results[call.name, call.arguments] = ["Done."]
        self._known = {name for member in agent.members() for name in member.table.tools}
        self._replies: dict[str, list[Decision]] = {}  # by the speaker's tools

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
        for number, answer in enumerate(self._answers(job)):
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

    def _answers(self, job: Job) -> list[Decision]:
        """Each thing that the world could answer to a job."""
        effect = job.effect
        if type(effect) is Think:
            return [_ANSWER] if job.consults else self._replies_of(job.speaker)
        if type(effect) is ListTools:
            return [self._listed(job, effect.source)]
        if type(effect) is not Invoke or job.open is None:
            raise UsageError(
                f"A rule made the effect {clip(repr(effect))}, and verify cannot know what it "
                "would give. Add a later rule that answers it with a decision."
            )
        call = job.open.call
        if job.problem is not None:
            return [Observe(call.id, str(job.problem), error=True, ran=False)]
        answers: list[Decision] = []
        for result in self._results[call.name, call.arguments]:
            mate = _handed_to(self._agent, call.name)
            if mate is not None and not isinstance(result, Result):
                result = Result(result, [Handoff(mate)])
            answers.append(observed(call.id, result, job.target.options.max_chars))
        return [*answers, evolve(_FAILURE, call_id=call.id)]

    def _replies_of(self, speaker: Agent[Any]) -> list[Decision]:
        """A call to a tool that only another agent has would just fail, so it is left out."""
        tools = speaker.table.tools
        key = " ".join(tools)
        if key not in self._replies:
            calls = [c for c in self._calls if c.name in tools or c.name not in self._known]
            groups = [*product(calls, repeat=1), *product(calls, repeat=2)]
            self._replies[key] = [_ANSWER, *(Act(group, usage=_USAGE) for group in groups)]
        return self._replies[key]

    def _listed(self, job: Job, source: str) -> Listed:
        """No source is asked. An agent's first source is taken to have each tool that it lacks."""
        if source != job.state.setup.speaker.sources[0]:
            return Listed(source, [])
        named = {call.name for call in self._calls}
        named.update(name for member in self._agent.members() for name in member.unchecked_names)
        return Listed(source, [ToolSpec(name) for name in sorted(named - self._known)])


def _handed_to(agent: Agent[Any], tool_name: str) -> str | None:
    """The agent that a tool of `patterns.handoff` hands over to."""
    name = tool_name.removeprefix("transfer_to_")
    known = any(member.name == name for member in agent.members())
    return name if known and name != tool_name else None


def _ways_to_other_agents(agent: Agent[Any], calls: list[Call]) -> list[Call]:
    """If a call is for another agent, and no call leads to any, a call to each that it can."""
    ways = {}
    for member in agent.members():
        for name, entry in member.table.tools.items():
            if isinstance(entry.kind, SubAgent):
                ways[name] = Call(name, {"task": "A task."})
            elif _handed_to(agent, name) is not None:
                ways[name] = Call(name)
    if all(call.name in agent.table.tools for call in calls) or any(c.name in ways for c in calls):
        return []
    return list(ways.values())


def _require_a_valid_call(agent: Agent[Any], calls: list[Call]) -> None:
    """With a misspelt name or argument in each call, any property would seem to hold."""
    problem = "no agent has such a tool"
    for member in agent.members():
        if member.table.sources:
            return
        for call in calls:
            entry = member.table.tools.get(call.name)
            if entry is None:
                continue
            try:
                entry.validate(entry.kind, call, entry.spec)
                return
            except ToolError as error:
                problem = str(error)
    if calls:
        raise UsageError(f"None of the calls could run, so there is nothing to check: {problem}.")


def _describe(trace: Trace[Any]) -> str:
    steps = [f"{index:>3}  {clip(repr(step), 200)}" for index, step in enumerate(trace) if index]
    return "The property does not hold after this run, which is `.trace`:\n" + "\n".join(steps)
