"""The pure half of `perform`: from an effect to a job for the world, and from its result back."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from fagent.core.decisions import (
    Act,
    Ask,
    Child,
    Compact,
    Decision,
    Finish,
    Halt,
    Hold,
    Listed,
    Observe,
    Reject,
    Reply,
)  # fmt: skip
from fagent.core.effects import (
    Consult,
    Effect,
    Invoke,
    ListTools,
    Rule,
    Then,
    Think,
    effects,
    is_last,
)
from fagent.core.errors import FormatError, InvalidDecision, UsageError
from fagent.core.requests import rewrite
from fagent.core.state import State, open_call
from fagent.core.step import is_decision, step
from fagent.core.text import clip
from fagent.core.values import evolve, frozen, make
from fagent.loop.agent import Agent
from fagent.models.base import name_of, optional
from fagent.models.connect import connect
from fagent.models.settings import chosen_settings, merged_settings
from fagent.tools.kinds import SubAgent
from fagent.tools.results import observed
from fagent.tools.table import Entry
from fagent.trace import Trace

INTERRUPTED = (
    "it began and its result was never stored, so it may have taken effect. Approve to run it "
    "again, Observe to supply its result, or Deny to fail it"
)
_REMARKED = (Reply, Observe, Halt)


@dataclass(frozen=True, eq=False, repr=False)
class Scope:
    """What an agent inherits from its run, and from the agents above it."""

    run: str = ""  # unique to the run
    began: Set[str] = frozenset()  # the addresses of calls that began and have no stored result
    path: tuple[str, ...] = ()  # the calls that lead to this agent
    rules: tuple[Rule, ...] = ()
    deps: Any = None
    lane: tuple[str, ...] | None = None  # jobs in one lane run one at a time

    def address(self, call_id: str) -> str:
        return "/".join((*self.path, call_id))


@dataclass(eq=False, repr=False)
class Job:
    """An effect that has passed the rules, and the code that it resolves to."""

    effect: Effect
    state: State
    agent: Agent[Any]
    scope: Scope
    thens: tuple[Callable[[Any], Decision], ...] = ()
    target: Any = None  # a model, or an entry of the table of tools
    request: Any = None  # what the rules changed
    aside: bool = False  # a `Consult`

    @property
    def unrepeatable(self) -> str | None:
        """The address of a call that must not run twice unasked."""
        risky = type(self.effect) is Invoke and not self.target.options.idempotent
        return self.scope.address(self.effect.call.id) if risky else None


class Concluded(NamedTuple):
    """An answer from a trace, which has been through its job's `thens` already."""

    decision: Decision


def plan(effect: Effect, state: State, agent: Agent[Any], scope: Scope) -> Job | Decision:
    """The job that an effect comes to, or the decision that needs nothing from the world."""
    given, speaker, slot, rules = effect, agent, None, agent.rules
    if agent.team:  # a handoff sheds nobody's rules
        speaker = agent.speaker(state)
        mates = filter(None, map(agent.team.get, state["setup"].via))
        rules = sorted((*rules, *(rule for mate in mates for rule in mate.rules)), key=is_last)
    if not speaker.parallel and scope.lane is None:
        scope = evolve(scope, lane=scope.path)
    if type(effect) is Invoke:
        slot = open_call(state, effect.call.id)
        effect = _as_it_stands(effect, slot, scope)
        rules = (*scope.rules, *rules) if scope.rules else rules
    thens: tuple[Any, ...] = ()
    if rules or type(effect) is Then:
        effect, thens = _ruled(effect, state, rules, slot is not None and slot.approved)
        if is_decision(effect):
            return _addressed(scope, _followed(_marked(effect), thens))
    job = Job(effect, state, agent, scope, thens)
    if type(effect) is Think:
        job.target = speaker.connected
        return job if effect is given else _redirected(job, speaker)
    if type(effect) is Consult:
        job.effect, job.target, job.aside = effect.think, speaker.connected, True
        return _redirected(job, speaker)
    if type(effect) is ListTools:
        job.target = speaker.table.sources[effect.source]
    if type(effect) is not Invoke:
        return job
    if effect.interrupted:
        return _addressed(scope, Hold(effect.call.id, INTERRUPTED, interrupted=True))
    entry = speaker.table.select(effect.call.name, state["setup"], slot.allowed if slot else None)
    if type(entry.kind) is SubAgent:
        return _delegated(job, entry, slot.child if slot else None, rules)
    rewritten = slot is not None and effect.call is not slot.call and effect.call != slot.call
    job.target, job.request = entry, effect.call if rewritten else None
    return job


def _as_it_stands(effect: Invoke, slot: Any, scope: Scope) -> Invoke:
    if slot is None:
        return effect
    if not slot.runnable or (effect.call is not slot.call and effect.call != slot.call):
        raise UsageError(
            f"The call {clip(effect.call.id)!r} is held, closed or altered, so it cannot run. "
            "Perform what effects(state) gives for the current state."
        )
    if slot.child is not None and effect.inner is None:
        return evolve(effect, inner=next(iter(effects(slot.child)), None))
    if scope.began and scope.address(effect.call.id) in scope.began:
        return evolve(effect, interrupted=True)
    return effect


def _ruled(effect: Effect, state: State, rules: Any, approved: bool) -> tuple[Any, tuple[Any, ...]]:
    """What the rules make of an effect, and the functions that they wrapped it in, inner first."""
    effect, thens = _unwrapped(effect, ())
    for rule in rules:
        outcome = rule(state, effect)
        if outcome is effect:
            continue
        if outcome is None:
            raise UsageError(f"The rule {name_of(rule)} returned None. To pass, return the effect.")
        outcome, thens = _unwrapped(outcome, thens)
        if type(outcome) is Hold and (approved or getattr(effect, "interrupted", False)):
            continue  # a person has answered, or is about to be asked a graver question
        effect = outcome
        if is_decision(effect):
            break
    return effect, thens


def _unwrapped(outcome: Any, thens: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    while type(outcome) is Then:
        outcome, thens = outcome.effect, (outcome.function, *thens)
    return outcome, thens


def _marked(decision: Decision) -> Decision:
    return evolve(decision, ruled=True) if isinstance(decision, _REMARKED) else decision


def _redirected(job: Job, speaker: Agent[Any]) -> Job:
    """A request that rules changed or made, which may be for another model."""
    think, own = job.effect, speaker.connected
    if not isinstance(think.model, str):
        job.target = think.model
    elif think.model not in ("", job.state["setup"].speaker.model):
        sibling = optional(own, "sibling")  # the same provider means the same address and key
        job.target = (sibling and sibling(think.model)) or _connected(think.model)
    if job.target is not own:
        inherited, theirs = (
            frozen(optional(model, "settings") or {}, "settings") for model in (own, job.target)
        )
        chosen = chosen_settings(think.settings, inherited, speaker.settings)
        settings = frozen(merged_settings(theirs, chosen), "settings")
        job.effect = think = evolve(think, model=name_of(job.target), settings=settings)
    elif think.model is own:
        job.effect = think = evolve(think, model=name_of(own))
    job.request = None if job.aside else rewrite(job.state, think)
    return job


def _delegated(job: Job, entry: Entry, child: State | None, rules: Any) -> Job | Decision:
    """A sub-agent's next step. Its parent's rules see its calls, so it cannot get round them."""
    call, scope, kind = job.effect.call, job.scope, entry.kind
    agent = kind.agent if isinstance(kind.agent, Agent) else kind.agent()

    def close(text: str, error: bool) -> Decision:
        result = evolve(observed(call.id, text, entry.options.max_chars), error=error, ruled=True)
        return _addressed(scope, _followed(result, job.thens))

    if child is None:
        if len(scope.path) >= kind.max_depth:
            return close(f"Sub-agents may nest only {kind.max_depth} deep. Do it yourself.", True)
        if not isinstance(call.args_or({}).get("task"), str):
            return close(f'Invalid arguments for {call.name}: give {{"task": "..."}}.', True)
    if child is None or child["setup"].agent != agent.config:
        return _addressed(scope, Child(call.id, agent.config))
    if child["status"] == "idle":
        return _addressed(scope, Child(call.id, Ask(call.args["task"])))
    if child["status"] == "done":
        return close(child["answer"], False)
    if child["status"] == "halted":
        return close(f"The sub-agent stopped with no answer: {child['reason']}", True)
    inherited = tuple(partial(_with_data, job.state["data"], rule) for rule in rules)
    inner = evolve(scope, path=(*scope.path, call.id), rules=inherited, deps=deps_of(job))
    return plan(job.effect.inner, child, agent, inner)


def _with_data(data: Any, rule: Rule, state: State, effect: Effect) -> Any:
    """A parent's rule finds the parent's data in a sub-agent's state, under the sub-agent's own."""
    return rule(state.set("data", data.update(state["data"])) if data else state, effect)


def deps_of(job: Job) -> Any:
    """The speaker's own `deps`, or else the nearest above it."""
    deps = job.agent.speaker(job.state).deps if job.agent.team else None
    deps = job.agent.deps if deps is None else deps
    return job.scope.deps if deps is None else deps


def conclude(job: Job, result: Decision) -> Decision:
    """The decision to step, from what the world answered to a job."""
    thens = job.thens
    if type(result) is Concluded:
        result, thens = result.decision, ()
    elif isinstance(result, Reply) and type(job.effect) is Think:
        result = _usable(job, result)
    elif type(result) is Observe and result.decisions:
        result = _with_sound_riders(job, result)
    elif type(result) is Listed and result in job.state["setup"].listed:
        result = Listed(result.source)
    if thens:
        result = _followed(result, thens)
    if job.request is not None and isinstance(result, Reply | Observe):
        result = evolve(result, request=job.request)
    return _addressed(job.scope, result) if job.scope.path else result


def _usable(job: Job, reply: Reply) -> Decision:
    if type(reply) is Act:
        if reply.calls:
            return reply
        return _instead(reply, Reject("Your reply called no tool and gave no answer.", reply.text))
    if type(reply) is not Finish:
        return reply
    if not reply.text.strip():
        return _instead(reply, Reject("Your reply was empty. Call a tool, or give the answer."))
    if job.effect.output is None or job.agent.output is None or job.aside:
        return reply
    from fagent.tools.schemas import output_of

    try:
        return evolve(reply, text=output_of(job.agent.output).check(reply.text))
    except ValueError as error:
        why = f"Your answer does not fit its JSON Schema: {error}. Answer again, with JSON alone."
        return _instead(reply, Reject(why, reply.text, opaque=reply.opaque, raw=reply.raw))


def _with_sound_riders(job: Job, result: Observe) -> Observe:
    """The tool has run, so its result is kept even if its decisions make no sense."""
    try:
        if open_call(job.state, result.call_id):
            step(job.state, result)
        for rider in result.decisions if job.agent.output is not None else ():
            if isinstance(rider, Finish):
                _ = Trace([Ask(""), rider], output=job.agent.output).answer
    except (InvalidDecision, FormatError) as error:
        content = f"{result.content}\n[The tool ran, but its decisions were refused: {error}]"
        return evolve(result, content=content, error=True, decisions=())
    return result


def _followed(result: Decision, thens: tuple[Any, ...]) -> Decision:
    for function in thens:
        if isinstance(result, Halt | Hold):
            break
        changed = _instead(result, function(result))
        marked = isinstance(changed, _REMARKED) and changed != result
        result = evolve(changed, altered=True) if marked else changed
    return result


def _instead(old: Decision, new: Decision) -> Any:
    """`new` in the place of `old`, keeping what `old` cost."""
    if not is_decision(new):
        raise UsageError(f"A Then function returned {clip(repr(new))}, which is not a decision.")
    if new is old or not isinstance(new, Reply | Observe | Halt | Compact):
        return new
    costs = ("usage", "seconds", "model", "ruled", "altered")
    kept = {n: getattr(old, n) for n in costs if hasattr(old, n) and not getattr(new, n, True)}
    return evolve(new, **kept)


def _addressed(scope: Scope, decision: Decision) -> Decision:
    for call_id in reversed(scope.path):
        decision = make(Child, call_id=call_id, decision=decision)
    return decision


_connected = lru_cache(maxsize=64)(connect)
