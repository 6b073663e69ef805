"""How a stretch of a run begins: which decisions come before its first effect."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fagent.core.decisions import Ask, Configure, Decision, Nudge, Resume
from fagent.core.errors import FormatError, UsageError
from fagent.core.state import INITIAL, State
from fagent.core.step import fold
from fagent.core.stopping import why_it_cannot_resume
from fagent.core.text import clip
from fagent.core.transitions import is_decision
from fagent.loop.agent import Agent
from fagent.loop.runlog import RunLog
from fagent.trace import Trace

# What it means to be asked the words of a question that has no answer yet:
#   "ask"       it is a new question
#   "chat"      the run resumes, unless it was halted: a user may well say "continue" twice
#   "script"    the run resumes, as the same script is being run again
#   "once"      the prompt only ever starts a new run, and a run that has stopped is left alone
Repeat = Literal["ask", "chat", "script", "once"]
_EMPTY: Trace[Any] = Trace()


@dataclass(frozen=True)
class Opening:
    """A prompt, and the run that it is given to. With a journal, that run is in the journal."""

    prompt: Decision | None
    after: Trace[Any] | None = None
    on_repeat: Repeat = "ask"
    only_configures: bool = False  # nothing is asked or resumed, as only steering messages are due

    @property
    def trace(self) -> Trace[Any]:
        """The run before anything is read from a journal."""
        return _EMPTY if self.after is None else self.after

    def answered_in(self, trace: Trace[Any]) -> Trace[Any] | None:
        """If the prompt has the key of an earlier question, the trace as that question ended."""
        prompt = self.prompt
        if type(prompt) is not Ask or prompt.key not in trace.state.asked_keys:
            return None
        whole = trace.whole
        end = len(whole)
        for index in reversed(range(len(whole))):
            decision = whole[index]
            if type(decision) is not Ask:
                continue
            if decision.key == prompt.key:
                return None if end == len(whole) else whole[:end]
            end = index
            if index > 0 and type(whole[index - 1]) is Configure:  # it came with this question
                end = index - 1
        return None

    def decisions(
        self, trace: Trace[Any], agent: Agent[Any], log: RunLog | None = None
    ) -> list[Decision]:
        """The decisions that set the run going. If one would be refused, none is given.

        >>> [type(each).__name__ for each in Opening(Ask("Hi")).decisions(Trace(), Agent(print))]
        ['Configure', 'Ask']
        """
        state = trace.state
        if self.only_configures:
            return configuring(state, agent)
        if self.prompt is None and self.after is None and not len(trace):
            missing = "Nothing to run" if log is None else f"The journal has no run {log.id!r}"
            raise UsageError(f"{missing}: give a prompt, or a trace as after=.")
        if self.on_repeat == "once" and state.status in ("done", "halted"):
            return []
        decisions = configuring(state, agent)
        if self.prompt is not None and not self.is_repeat(state):
            if decisions:
                fold(state, [*decisions, self.prompt])
            return [*decisions, self.prompt]
        state = fold(state, decisions)
        if why_it_cannot_resume(state) is None:
            decisions.append(Resume())
        elif state.status == "thinking" and state.steering:  # they waited for a reply that failed
            decisions.append(Nudge())
        return decisions

    def is_repeat(self, state: State) -> bool:
        """Whether the prompt has been stepped already, by an earlier try of the same request."""
        prompt = self.prompt
        if self.on_repeat == "once":
            return state.status != "idle"
        if type(prompt) is not Ask:
            return False
        if prompt.key is not None:
            return prompt.key in state.asked_keys
        if self.on_repeat == "ask" or state.status == "done":
            return False
        if self.on_repeat == "chat" and state.status == "halted":
            return False
        if state.question_index >= len(state.messages):
            return False
        asked = state.messages[state.question_index]
        same_words = asked.content == prompt.content
        return same_words and asked.images == prompt.images and asked.files == prompt.files


def configuring(state: State, agent: Agent[Any]) -> list[Decision]:
    """The `Configure` that makes a state this agent's, unless it is already.

    >>> configuring(INITIAL, Agent(print, system="Be brief."))[0].system
    'Be brief.'
    """
    if state.unknown:
        raise FormatError(
            f"The run holds a decision of type {clip(state.unknown)!r}, which is not "
            "registered. Import the module that registers it, and load the run again."
        )
    return [] if state.setup.agent.same_as(agent.config) else [agent.config]


def as_trace(after: "Trace[Any] | State | None") -> Trace[Any] | None:
    """What was given as `after=`, as a trace.

    >>> as_trace(INITIAL)
    <Trace of 0 decisions, idle>
    """
    if after is None or isinstance(after, Trace):
        return after
    if not isinstance(after, Mapping) or not all(key in after for key in INITIAL):
        raise UsageError(f"after= takes a Trace or a State, not a {type(after).__name__}.")
    return Trace(state=after)


def as_decision(prompt: str | Decision | None) -> Decision | None:
    """What was given as a prompt, as a decision.

    >>> as_decision("Hi")
    Ask(content='Hi')
    """
    if isinstance(prompt, str):
        return Ask(prompt)
    if prompt is not None and not is_decision(prompt):
        raise UsageError(f"A prompt is text or a decision, not {clip(repr(prompt))}.")
    return prompt
