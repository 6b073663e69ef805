"""What the built-in rules are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from fagent.core.decisions import Decision
from fagent.core.effects import Effect, Then
from fagent.core.messages import Call
from fagent.core.rules import Chain, Rule, apply_rule, in_order
from fagent.core.state import State


@dataclass(frozen=True)
class On:
    """A rule for some kinds of effect. It takes what any rule returns, so rules nest as calls."""

    kinds: type | tuple[type, ...]
    function: Callable[[State, Any], Effect | Decision]
    tools: frozenset[str] = frozenset()  # `Agent` checks that it has them
    last: bool = False  # it applies after the others, wherever it is listed
    # Asked about an effect of the user's own that is in doubt. True lets it be done again.
    settle_effect: Callable[[Call], Decision | Literal[True] | None] | None = None

    def __call__(self, state: State, effect: Effect) -> Effect | Decision:
        if type(effect) is Then:
            return apply_rule(self, state, effect)
        if isinstance(effect, self.kinds):
            return apply_rule(self.function, state, effect)
        return effect


def chain(*rules: Rule) -> Rule:
    """One rule that applies several, in order, until one of them answers.

    >>> from fagent.rules import budget, window
    >>> house_rules = chain(budget(calls=10), window(messages=40))
    """
    return Chain(in_order(rules))
