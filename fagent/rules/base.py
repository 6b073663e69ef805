"""What the built-in rules are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from fagent.core.decisions import Decision
from fagent.core.effects import Effect, Rule, Then, is_last, through
from fagent.core.state import State


@dataclass(frozen=True)
class On:
    """A rule for some kinds of effect. It takes what any rule returns, so rules nest as calls."""

    kinds: type | tuple[type, ...]
    function: Rule
    tools: frozenset[str] = frozenset()  # `Agent` checks that it has them
    last: bool = False  # it applies after the others, wherever it is listed

    def __call__(self, state: State, effect: Effect) -> Effect | Decision:
        if type(effect) is Then:
            return through(self, state, effect)
        return self.function(state, effect) if isinstance(effect, self.kinds) else effect


def chain(*rules: Rule) -> Rule:
    """One rule that applies several, in order, until one answers."""
    tools = frozenset(name for rule in rules for name in getattr(rule, "tools", ()))
    return On(object, partial(_chain, sorted(rules, key=is_last)), tools, any(map(is_last, rules)))


def _chain(rules: Sequence[Rule], state: State, effect: Effect) -> Effect | Decision:
    for rule in rules:
        effect = through(rule, state, effect)
    return effect
