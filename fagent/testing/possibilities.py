"""What the world could answer, for `verify`: each reply of any model, and each result of a call."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from fagent.core.decisions import (
    Act,
    Decision,
    Finish,
    Handoff,
    Listed,
    Observe,
)
from fagent.core.effects import Invoke, ListTools, Think
from fagent.core.errors import ToolError, UsageError
from fagent.core.messages import Call, ToolSpec, Usage
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.loop.agent import Agent
from fagent.loop.jobs import Job
from fagent.tools.kinds import Result, SubAgent
from fagent.tools.results import observed

_USAGE = Usage(1, 1, cost=0)  # so that a budget in tokens or dollars has something to count
_ANSWER = Finish("An answer.", usage=_USAGE)
_FAILURE = Observe("", "It failed.", error=True)


class Possibilities:
    """The answers that an agent's jobs can get, given pairs of a call and its result."""

    def __init__(self, agent: Agent[Any], calls: Sequence[tuple[Call, object]]) -> None:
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

    def answers(self, job: Job) -> list[Decision]:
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
