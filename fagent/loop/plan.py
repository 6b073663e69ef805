"""`plan`: from an effect to a job for the world, or to a decision that needs nothing from it.

All of this is pure.
"""

import re
from functools import lru_cache
from typing import Any

from fagent.core.decisions import Ask, Child, Decision, Deny, Doubt, Hold, addressed
from fagent.core.effects import Consult, Effect, Invoke, ListTools, Then, Think, effects
from fagent.core.errors import UsageError
from fagent.core.messages import Call, canonical
from fagent.core.requests import rewrite
from fagent.core.rules import Rule
from fagent.core.state import State, open_call
from fagent.core.text import clip
from fagent.core.values import evolve, frozen
from fagent.core.verdicts import next_hold_id
from fagent.loop.agent import Agent, check_listed_names
from fagent.loop.conclude import decided_by_rule
from fagent.loop.jobs import Job, Parent, Scope
from fagent.loop.judging import judge, resolve_call, resolve_key_and_doubt
from fagent.models.base import name_of, optional
from fagent.models.connect import connect
from fagent.models.settings import chosen_settings, merged_settings
from fagent.tools.kinds import SubAgent
from fagent.tools.results import observed, to_text

_IN_DOUBT = (
    "it began and its result never came, so it may have taken effect. Approve to run it again, "
    "Observe to supply its result, or Deny to fail it"
)
_RETRY_IN_DOUBT = (
    "the same call began earlier and its result never came, so it may have taken effect. Approve "
    "to run it again, Observe to supply its result, or Deny to fail it"
)
_EFFECT_IN_DOUBT = (
    "it began and its result never came, so it may have taken effect. Approve to do it again, or "
    "Deny to halt the run"
)


def plan(effect: Effect, state: State, agent: Agent[Any], scope: Scope) -> Job | Decision:
    """The job that an effect comes to, or the decision that the rules make in its place.

    >>> from fagent import begin
    >>> agent = Agent(print)
    >>> state = begin(agent, "Hi").state
    >>> plan(effects(state)[0], state, agent, Scope()).target is print
    True
    """
    speaker = agent.speaker(state) if agent.team else agent
    job = Job(effect, state, agent, speaker, scope)
    if type(effect) is Invoke:
        _prepare_call(job, effect)
    elif state.setup.listed and not state.setup.stale:
        above = [(parent.agent, parent.state) for parent in scope.parents]
        check_listed_names([*above, (agent, state)])

    rules = agent.rules_in_force(state) if agent.team else tuple(agent.rules)
    if rules or scope.parents or type(effect) is Then:
        decision = judge(job, rules)
        # There is no point in asking a person about a call that cannot run: it simply fails.
        if decision is not None and not (type(decision) is Hold and job.problem is not None):
            return decided_by_rule(job, _fitted_to_call(job, decision))

    judged = job.effect
    if type(judged) is Think:
        job.target = job.speaker.connected
        return job if judged is effect else _plan_changed_request(job, judged)
    if type(judged) is Invoke:
        return _plan_call(job, judged, rules)
    return _plan_other_effect(job, rules)


# Calls


def _prepare_call(job: Job, effect: Invoke) -> None:
    call = effect.call
    open = job.open = open_call(job.state, call.id)
    resolve_call(job, call)
    if open is None:
        return
    if not open.runnable or (call is not open.call and call != open.call):
        raise UsageError(
            f"The call {clip(call.id)!r} is held, closed or altered, so it cannot run. "
            "Perform what effects(state) gives for the current state."
        )
    resolve_key_and_doubt(job, call)
    if open.child is not None and effect.inner is None:
        job.effect = evolve(effect, inner=next(iter(effects(open.child)), None))


def _fitted_to_call(job: Job, decision: Decision) -> Decision:
    """A rule names the call by its own id. Its hold needs an id that no earlier hold had."""
    open = job.open
    if open is not None and type(decision) is Hold and decision.call_id == open.call.id:
        return evolve(decision, call_id=next_hold_id(job.state, open.call.id, open.holds))
    if type(decision) is Deny:
        return evolve(decision, ruled=True)
    return decision


def _plan_call(job: Job, effect: Invoke, rules: tuple[Rule, ...]) -> Job | Decision:
    entry = job.target
    open = job.open
    if type(entry.kind) is SubAgent:
        return _plan_sub_agent(job, effect, rules)
    if job.problem is None:
        job.read_only = entry.read_only
        job.idempotent = entry.idempotent
    if open is None:  # a rule made this call, so it is treated as the user's own effect is
        return _unless_in_doubt(job, canonical(effect.call), rules)
    if job.written is not open.call and job.written != open.call:
        job.request = job.written
    if job.doubt is not None and not job.idempotent and not effect.repeat:
        hold_id = next_hold_id(job.state, open.call.id, open.holds)
        reason = _IN_DOUBT if open.began else _RETRY_IN_DOUBT
        return addressed(job.scope.path, Hold(hold_id, reason, interrupted=True, doubt=job.doubt))
    return job


def _plan_sub_agent(job: Job, effect: Invoke, rules: tuple[Rule, ...]) -> Job | Decision:
    """Start a sub-agent, plan its next effect, or make its ending the result of its call."""
    kind: SubAgent = job.target.kind
    agent = kind.agent if isinstance(kind.agent, Agent) else kind.agent()
    call = effect.call
    path = (*job.scope.path, call.id)
    child = None if job.open is None else job.open.child

    def result(text: str, error: bool) -> Decision:
        observe = observed(call.id, text, job.target.options.max_chars)
        return decided_by_rule(job, evolve(observe, error=error))

    if child is None and len(job.scope.path) >= kind.max_depth:
        return result(f"Sub-agents may nest only {kind.max_depth} deep. Do it yourself.", True)
    if child is None and job.problem is not None:
        return result(str(job.problem), True)
    if child is None or not child.setup.agent.same_as(agent.config):
        return addressed(job.scope.path, Child(call.id, agent.config))
    if child.status == "idle":
        return addressed(job.scope.path, Child(call.id, Ask(call.args["task"])))
    if child.status == "done":
        return result(child.answer or "", False)
    if child.status == "halted":
        return result(f"The sub-agent stopped with no answer: {child.reason}", True)

    scope = evolve(
        job.scope,
        path=path,
        parents=(*job.scope.parents, Parent(job.agent, job.state, rules, job.view.data)),
        deps=job.deps,
        guarded=job.scope.guarded or bool(job.thens),
    )
    return plan(effect.inner or effects(child)[0], child, agent, scope)


# Requests

_connected = lru_cache(maxsize=64)(connect)


def _plan_changed_request(job: Job, think: Think) -> Job:
    """A request that rules changed or made. It may name another model, or be given one."""
    own_model = job.speaker.connected
    named: Any = think.model
    if not isinstance(named, str):
        job.target = named
    elif named in ("", job.state.setup.speaker.model):
        job.target = own_model
    else:
        sibling = optional(own_model, "sibling")  # it keeps the provider's address and key
        job.target = (sibling and sibling(named)) or _connected(named)

    if job.target is not own_model:
        # The other model brings its own settings, in place of those of the agent's model.
        inherited = optional(own_model, "settings") or {}
        chosen = chosen_settings(think.settings, inherited, job.speaker.settings)
        settings = merged_settings(optional(job.target, "settings") or {}, chosen)
        think = evolve(think, model=name_of(job.target), settings=frozen(settings, "settings"))
    elif named is own_model:
        think = evolve(think, model=name_of(own_model))
    job.effect = think
    if not job.consults:
        job.request = rewrite(job.state, think)
    return job


# Other effects


def _plan_other_effect(job: Job, rules: tuple[Rule, ...]) -> Job | Decision:
    effect = job.effect
    if type(effect) is Consult:
        job.consults = True
        return _plan_changed_request(job, effect.think)
    if type(effect) is ListTools:
        job.target = job.speaker.table.sources[effect.source]
        return job
    job.read_only = getattr(effect, "read_only", False) is True
    job.idempotent = job.read_only or getattr(effect, "idempotent", False) is True
    return _unless_in_doubt(job, _as_call(effect), rules)


def _as_call(effect: Effect) -> Call:
    """What a person is shown for an effect. It must be the same again in another process."""
    from fagent.secrets import masked

    return Call(type(effect).__name__, re.sub(r" at 0x[0-9a-f]+", "", masked(to_text(effect))))


def _unless_in_doubt(job: Job, as_call: Call, rules: tuple[Rule, ...]) -> Job | Decision:
    """The job for an effect of the user's own, or its hold if it began before (law 12)."""
    job.as_call = as_call
    doubt = Doubt(as_call, effect=True)
    if job.idempotent or doubt not in job.top.doubts:
        return job
    inherited = [rule for parent in job.scope.parents for rule in parent.rules]
    for rule in (*inherited, *rules):
        settle = optional(rule, "settle_effect")  # `rules.on_interrupted` has this
        outcome = settle(as_call) if settle else None
        if outcome is not None:
            return job if outcome is True else decided_by_rule(job, outcome)
    hold_id = next_hold_id(job.state, as_call.name, job.state.effect_holds)
    return addressed(job.scope.path, Hold(hold_id, _EFFECT_IN_DOUBT, interrupted=True, doubt=doubt))
