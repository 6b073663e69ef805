"""How a call of `run` begins: which decisions come before the first effect."""

from typing import Any

from pyrsistent import PMap

from fagent.core.decisions import Ask, Configure, Decision, Resume
from fagent.core.errors import FormatError, UsageError
from fagent.core.state import INITIAL, State
from fagent.core.step import fold, is_decision
from fagent.core.text import clip
from fagent.core.transitions import why_stuck
from fagent.loop.agent import Agent
from fagent.trace import Trace


def as_trace(after: "Trace[Any] | State | None") -> Trace[Any]:
    if isinstance(after, Trace):
        return after
    if after is not None and not isinstance(after, PMap):
        raise UsageError(f"after= takes a Trace or a State, not a {type(after).__name__}.")
    return _EMPTY if after is None else Trace(state=after)


_EMPTY: Trace[Any] = Trace(state=INITIAL)


def as_decision(prompt: str | Decision | None) -> Decision | None:
    if prompt is None or is_decision(prompt):
        return prompt
    if not isinstance(prompt, str):
        raise UsageError(f"A prompt is text or a decision, not {clip(repr(prompt))}.")
    return Ask(prompt)


def answered(trace: Trace[Any], prompt: Decision | None) -> Trace[Any] | None:
    """For a key from an earlier turn, the trace as that turn ended."""
    if type(prompt) is not Ask or prompt.key not in trace.state["asked_keys"]:
        return None
    whole = trace.whole
    end = len(whole)
    for index in reversed(range(len(whole))):
        if type(ask := whole[index]) is Ask:
            if ask.key == prompt.key:
                return None if end == len(whole) else whole[:end]
            end = index - (index > 0 and type(whole[index - 1]) is Configure)
    return None


def opening(state: State, agent: Agent[Any], prompt: Decision | None, resumes: bool) -> list[Any]:
    """The decisions that set a run going. If one would be refused, none is taken."""
    if state["unknown"]:
        raise FormatError(
            f"The run holds a decision of type {clip(state['unknown'])!r}, which is not "
            "registered. Import the module that registers it, and load the run again."
        )
    decisions = [] if state["setup"].agent == agent.config else [agent.config]
    if prompt is not None and not repeats(state, prompt, resumes):
        if decisions:
            fold(state, [*decisions, prompt])
        return [*decisions, prompt]
    return decisions if why_stuck(fold(state, decisions)) else [*decisions, Resume()]


def repeats(state: State, prompt: Decision, resumes: bool) -> bool:
    """Whether this is a retried request, or the same script run again after a crash."""
    if type(prompt) is not Ask:
        return False
    if prompt.key is not None:
        return prompt.key in state["asked_keys"]
    if (
        not resumes
        or state["status"] == "done"
        or state["question_index"] >= len(state["messages"])
    ):
        return False
    asked = state["messages"][state["question_index"]]
    return bool((asked.content, asked.images) == (prompt.content, prompt.images))
