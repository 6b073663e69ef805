"""What a rule is, and how one is applied. `fagent.rules` has the rules that come with fagent."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from fagent.core.decisions import Decision, Hold
from fagent.core.effects import Effect, Invoke, Then
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.core.transitions import is_decision
from fagent.core.values import evolve

Rule: TypeAlias = Callable[[State, Effect], Effect | Decision]


def apply_rule(rule: Rule, state: State, effect: Effect | Decision) -> Effect | Decision:
    """Apply a rule to what the rule before it returned. A decision stands, and is not judged again.

    >>> from fagent import Call, start
    >>> hold_it = lambda state, effect: Hold(effect.call.id, "too much")
    >>> apply_rule(hold_it, start(), Invoke(Call("pay", id="c1")))
    Hold(call_id='c1', reason='too much')
    >>> apply_rule(hold_it, start(), Invoke(Call("pay", id="c1"), approvals=("too much",))).call.id
    'c1'
    """
    if type(effect) is Then:
        return Then(apply_rule(rule, state, effect.effect), effect.function)
    if is_decision(effect):
        return effect
    outcome = rule(state, effect)
    if outcome is None:
        name = getattr(rule, "__qualname__", type(rule).__qualname__)
        raise UsageError(f"The rule {name} returned None. To let an effect pass, return it.")
    if type(effect) is Invoke and outcome is not effect:
        return _honouring_approvals(rule, effect, outcome)
    return outcome


def _honouring_approvals(
    rule: Rule, given: Invoke, outcome: Effect | Decision
) -> Effect | Decision:
    """A rule is pure, so it holds an approved call again. Each approval lifts one rule's hold."""
    if type(outcome) is Then:
        return Then(_honouring_approvals(rule, given, outcome.effect), outcome.function)
    if type(outcome) is Invoke and outcome.approvals is not given.approvals:
        return evolve(outcome, approvals=given.approvals, approvals_used=given.approvals_used)
    if type(outcome) is not Hold:
        return outcome
    users = [user for user, reason in given.approvals_used if reason == outcome.reason]
    if any(user is rule for user in users):  # an agent and its sub-agent may have the same rule
        return given
    if len(users) < given.approvals.count(outcome.reason):
        return evolve(given, approvals_used=(*given.approvals_used, (rule, outcome.reason)))
    return outcome


@dataclass(frozen=True)
class Chain:
    """Several rules as one."""

    rules: tuple[Rule, ...]

    def __call__(self, state: State, effect: Effect) -> Effect | Decision:
        outcome: Effect | Decision = effect
        for rule in self.rules:
            outcome = apply_rule(rule, state, outcome)
        return outcome


def in_order(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    """The rules as they apply: chains are opened up, and a rule marked `last` follows the others.

    >>> len(in_order([Chain((print, print)), print]))
    3
    """
    single: list[Rule] = []
    for rule in rules:
        single += in_order(rule.rules) if isinstance(rule, Chain) else [rule]
    return tuple(sorted(single, key=lambda rule: getattr(rule, "last", False) is True))
