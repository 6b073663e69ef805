"""Letting the rules judge a job. A rule judges a call as it will really run (law 13)."""

import os
from collections.abc import Iterator

from fagent.core.decisions import Decision, Deny, Doubt, Halt, Hold, Observe, address
from fagent.core.effects import Effect, Invoke, Then
from fagent.core.messages import Call
from fagent.core.rules import Rule, apply_rule
from fagent.core.state import State
from fagent.core.transitions import is_decision
from fagent.core.values import evolve
from fagent.loop.jobs import Job
from fagent.loop.members import sub_agent_configs


def resolve_call(job: Job, call: Call) -> None:
    """Find the tool that a call names, and validate its arguments, or note why it cannot run."""
    allowed = None if job.open is None else job.open.allowed
    entry = job.speaker.table.select(call.name, job.state.setup, allowed)
    job.target = entry
    job.written = call
    try:
        job.validated = entry.validate(entry.kind, call, entry.spec)
        job.problem = None
    except Exception as error:  # a validator is the user's code, and may raise anything
        job.validated = None
        job.problem = error


def resolve_key_and_doubt(job: Job, call: Call) -> None:
    """Find out whether an open call would repeat one that is in doubt. If so, it takes that key."""
    assert job.open is not None
    doubt = job.doubt = job.doubt or job.open.doubt or _retried_doubt(job, call)
    job.key = job.open.key or (doubt.key if doubt else "")
    if not job.key:
        job.key = f"{job.scope.run or os.urandom(8).hex()}:{address(job.scope.path, call.id)}"


def _retried_doubt(job: Job, call: Call) -> Doubt | None:
    doubts = job.top.doubts
    if not doubts:
        return None
    retried = [doubt for doubt in doubts if _is_retry(job, call, doubt)]
    return min(retried, key=lambda doubt: doubt.call.arguments, default=None)


def _is_retry(job: Job, call: Call, doubt: Doubt) -> bool:
    if doubt.rewritten is not None and _asks_the_same(job, call, doubt.rewritten):
        return True
    return not doubt.effect and _asks_the_same(job, call, doubt.call)


def _asks_the_same(job: Job, call: Call, earlier: Call) -> bool:
    """Whether the tool would get the same arguments. A model may write 50 once, and then "50"."""
    if earlier.name != call.name or job.validated is None:
        return False
    if earlier.args_or(None) == call.args_or(call.arguments):
        return True
    try:
        earlier = job.target.validate(job.target.kind, earlier, job.target.spec).call
    except Exception:
        return False
    return bool(earlier.args_or(None) == job.validated.call.args_or(call.arguments))


def judge(job: Job, rules: tuple[Rule, ...]) -> Decision | None:
    """Apply the rules to `job.effect`. Gives the decision that one made in its place, if any.

    A rule with `stands_in = True` takes the world's place, as `recorded_tools` does. So it comes
    after every other rule, and it gets each effect of a sub-agent too.
    """
    effect = _without_thens(job, job.effect)
    if job.open is not None and type(effect) is Invoke:
        effect = _as_rules_see_it(job, effect)
    judges = [pair for pair in _rules_with_states(job, rules) if not _stands_in(pair[0])]
    decision = _apply_in_turn(job, effect, judges)
    if decision is not None:
        return decision

    inherited = [rule for parent in reversed(job.scope.parents) for rule in parent.rules]
    stand_ins = [(rule, job.view) for rule in (*rules, *inherited) if _stands_in(rule)]
    if not stand_ins:
        return None
    effect = job.effect
    if type(effect) is Invoke:
        top = job.scope.parents[0].agent if job.scope.parents else job.agent
        effect = evolve(effect, written=job.written, sub_agents=sub_agent_configs(top))
    return _apply_in_turn(job, effect, stand_ins)


def _stands_in(rule: Rule) -> bool:
    return getattr(rule, "stands_in", False) is True


def _apply_in_turn(job: Job, effect: Effect, rules: list[tuple[Rule, State]]) -> Decision | None:
    earlier: list[tuple[Rule, State]] = []
    rules_before_rewrite: list[tuple[Rule, State]] = []
    for rule, state in rules:
        outcome = apply_rule(rule, state, effect)
        if outcome is not effect:
            outcome = _without_thens(job, outcome)
            if is_decision(outcome):
                job.effect = effect
                return outcome
            if type(outcome) is Invoke and outcome.call != getattr(effect, "call", None):
                resolve_call(job, outcome.call)
                outcome = _as_rewritten(job, effect, outcome)
                rules_before_rewrite = earlier.copy()
            effect = outcome
        earlier.append((rule, state))
    job.effect = effect
    return _refusal_on_second_look(effect, rules_before_rewrite)


def _refusal_on_second_look(effect: Effect, rules: list[tuple[Rule, State]]) -> Decision | None:
    """A rule that rewrites a call must not get it past a rule that judged it before that."""
    for rule, state in rules:
        if type(effect) is not Invoke:
            break
        outcome = apply_rule(rule, state, effect)
        while type(outcome) is Then:
            outcome = outcome.effect
        if isinstance(outcome, Hold | Deny | Halt) or (type(outcome) is Observe and outcome.error):
            return outcome
        if type(outcome) is Invoke:
            effect = evolve(effect, approvals_used=outcome.approvals_used)
    return None


def _as_rules_see_it(job: Job, effect: Invoke) -> Invoke:
    assert job.open is not None
    return evolve(
        effect,
        call=_call_to_run(job),
        interrupted=job.doubt is not None and not job.target.idempotent,
        approvals=job.open.approvals,
        deps=job.deps,
        key=job.key,
    )


def _as_rewritten(job: Job, before: Effect, rewritten: Invoke) -> Invoke:
    """The rewritten call may be the retry of a call in doubt, though the model's own was not."""
    rewritten = evolve(rewritten, call=_call_to_run(job))
    if job.open is None or job.written is None:
        return rewritten
    resolve_key_and_doubt(job, evolve(job.written, id=job.open.call.id))
    repeat = type(before) is Invoke and before.repeat
    seen = _as_rules_see_it(job, rewritten)
    return evolve(seen, repeat=repeat, interrupted=seen.interrupted and not repeat)


def _call_to_run(job: Job) -> Call:
    """Rules see a call that is invalid or unknown as it was written."""
    assert job.written is not None
    return job.written if job.validated is None else job.validated.call


def _without_thens(job: Job, outcome: Effect | Decision) -> Effect | Decision:
    """What is inside any `Then`s. Their functions are kept on the job, for `conclude`."""
    while type(outcome) is Then:
        job.thens = (outcome.function, *job.thens)
        outcome = outcome.effect
    return outcome


def _rules_with_states(job: Job, rules: tuple[Rule, ...]) -> Iterator[tuple[Rule, State]]:
    """A sub-agent's calls pass its parents' rules first, so that it cannot get round them.

    Such a rule sees the sub-agent's state. Its `data` has the parents' keys too.
    """
    if job.open is not None:
        parents = job.scope.parents
        for depth, parent in enumerate(parents):
            if parent.rules:
                data = parent.data
                for lower in parents[depth + 1 :]:
                    data = data.update(lower.data)
                state = evolve(job.view, data=data.update(job.view.data))
                for rule in parent.rules:
                    yield rule, state
    for rule in rules:
        yield rule, job.view
