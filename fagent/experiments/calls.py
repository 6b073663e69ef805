"""What the experiments that ask a model share: a limit on calls, and a seal on the world."""

import threading
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fagent import (
    Agent,
    Consult,
    Decision,
    Effect,
    Halt,
    Invoke,
    Reply,
    Rule,
    State,
    Then,
    Think,
    Trace,
    Usage,
    UsageError,
    apply_rule,
    innermost,
    is_decision,
)
from fagent.experiments.recorded import sub_agent_step, without_own_writes


@dataclass(eq=False)
class Allowance:
    """The model calls that an experiment may still make. Threads can share it."""

    most: int
    used: int = 0
    ran_out: bool = False  # a call has been refused
    _mutex: threading.Lock = field(default_factory=threading.Lock)

    def take(self) -> bool:
        """Count one call, if one is left."""
        with self._mutex:
            if self.used >= self.most:
                self.ran_out = True
                return False
            self.used += 1
            return True


def require_within(max_calls: int, calls: int, fix: str) -> None:
    """Refuse an experiment that could need more model calls than it may make.

    >>> require_within(2000, 100, "fewer samples")
    """
    if calls > max_calls:
        raise UsageError(
            f"This could take {calls:,} model calls, and max_calls is {max_calls:,}. "
            f"Give a higher max_calls, or {fix}."
        )


def require_samples(samples: int) -> None:
    """Refuse a number of samples that cannot be taken.

    >>> require_samples(3)
    """
    if not isinstance(samples, int) or samples < 1:
        raise UsageError(f"samples must be a whole number of 1 or more, not {samples!r}.")


def sealed(agent: Agent[Any], tools: Rule, allowance: Allowance) -> Agent[Any]:
    """The agent, with `tools` in the place of the world, and a limit on its model calls.

    >>> from fagent import run
    >>> run(sealed(Agent(print), lambda state, effect: effect, Allowance(0)), "Hi").state.reason
    'the experiment reached max_calls=0'
    """
    if not isinstance(agent, Agent):
        raise UsageError(f"The experiment takes an Agent, not a {type(agent).__name__}.")
    return agent.replace(rules=[*agent.rules, _Seal(tools, allowance)])


@dataclass(frozen=True)
class _Seal:
    answer: Rule
    allowance: Allowance

    stands_in: ClassVar[bool] = True  # it applies after all other rules, in sub-agents too

    def __call__(self, state: State, effect: Effect) -> Effect | Decision:
        outcome = inner = apply_rule(self.answer, state, effect)
        while isinstance(inner, Then):
            inner = inner.effect
        if is_decision(inner):
            return outcome
        if isinstance(inner, Think | Consult) and not self.allowance.take():
            return Halt(f"the experiment reached max_calls={self.allowance.most}")
        allowed = (
            sub_agent_step(state, inner) if isinstance(inner, Invoke) else without_own_writes(inner)
        )
        return outcome if allowed is inner else allowed


def model_replies(trace: Trace[Any]) -> list[int]:
    """The index of each reply that a model gave, those of sub-agents included.

    >>> from fagent import Ask, Finish
    >>> model_replies(Trace([Ask("Hi"), Finish("Hello.")]))
    [1]
    """
    decisions = (innermost(decision)[1] for decision in trace)
    return [
        index
        for index, decision in enumerate(decisions)
        if isinstance(decision, Reply) and not decision.ruled
    ]


def usage_of(trace: Trace[Any]) -> Usage:
    """What a trace's own decisions cost. For a slice, that leaves out what came before it.

    >>> from fagent import Ask, Finish
    >>> usage_of(Trace([Ask("Hi"), Finish("Hello.", usage=Usage(5, 1))])[2:]).tokens
    0
    """
    usages = (getattr(innermost(decision)[1], "usage", None) for decision in trace)
    return sum((usage for usage in usages if isinstance(usage, Usage)), Usage())
