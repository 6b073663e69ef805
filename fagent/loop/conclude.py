"""`conclude`: from what the world answered to the decision that is stepped. All of this is pure."""

from typing import Any, TypeVar

from fagent.core.decisions import (
    Act,
    Ask,
    Compact,
    Decision,
    Deny,
    Doubt,
    Finish,
    Halt,
    Hold,
    Interrupt,
    Listed,
    Observe,
    Reject,
    Reply,
    SetData,
    addressed,
)
from fagent.core.effects import Think
from fagent.core.errors import FormatError, InvalidDecision, UsageError
from fagent.core.messages import canonical
from fagent.core.step import step
from fagent.core.text import clip
from fagent.core.transitions import is_decision
from fagent.core.values import evolve
from fagent.core.verdicts import next_hold_id
from fagent.core.views import later_results_seen
from fagent.loop.clashes import without_clashes
from fagent.loop.jobs import Concluded, Job
from fagent.trace import Trace

D = TypeVar("D", bound=Decision)

_SAYS_WHO_DECIDED = (Reply, Observe, Halt)  # these have the remarks `ruled` and `altered`


def conclude(job: Job, result: Decision | Concluded) -> Decision:
    """The decision to step, given what the world answered to a job.

    >>> from fagent import Agent, begin, effects
    >>> from fagent.loop.plan import Scope, plan
    >>> agent = Agent(print)
    >>> state = begin(agent, "Hi").state
    >>> conclude(plan(effects(state)[0], state, agent, Scope()), Finish(""))
    Reject(reason='Your reply was empty. Call a tool, or give the answer.')
    """
    if isinstance(result, Concluded):
        answer = decision = result.decision
    else:
        answer = decision = _checked(job, result)
        if job.thens:
            decision = _through_thens(job, answer)
            if type(answer) is Observe and type(decision) is not Observe:
                decision = _in_place_of_result(job, answer, decision)
            if isinstance(decision, Reply | Observe) and decision.altered:
                decision = evolve(decision, thens=len(job.thens))  # `replay` sees if one has gone
    if job.request is not None and isinstance(decision, Reply | Observe):
        decision = evolve(decision, request=job.request)
    if type(decision) is Observe and job.open is not None:
        decision = _with_facts_of_call(job, decision, answer)
    return addressed(job.scope.path, decision) if job.scope.path else decision


def decided_by_rule(job: Job, decision: Decision) -> Decision:
    """The decision to step, given that a rule made `decision` in the job's place.

    >>> from fagent import Agent, Halt, run
    >>> run(Agent(print, rules=[lambda state, effect: Halt("closed")]), "Hi")[-1].ruled
    True
    """
    if isinstance(decision, _SAYS_WHO_DECIDED):
        decision = evolve(decision, ruled=True)
    if type(decision) is Observe and decision.ran:  # the rule stands in for the tool
        decision = without_clashes(job, decision, job.state)
    decision = _through_thens(job, decision)
    if type(decision) is Observe and job.open is not None:
        if decision.ran and job.written != job.open.call:
            decision = evolve(decision, request=job.written)
        decision = _with_facts_of_call(job, decision, decision)
    return addressed(job.scope.path, decision)


def _checked(job: Job, result: Decision) -> Decision:
    if type(job.effect) is Think and isinstance(result, Reply):
        return _usable_reply(job, job.effect, result)
    if type(result) is Observe and result.decisions:
        return without_clashes(job, _without_invalid_decisions(job, result), job.state)
    if type(result) is Listed:
        return _as_listed_today(job, result)
    return result


def _in_place_of_result(job: Job, result: Observe, decision: Decision) -> Decision:
    """A rule has put another decision in the place of a tool's result. The tool has still run."""
    open = job.open
    if open is None or job.read_only:
        return decision
    if type(decision) is Deny:
        text = f"The tool ran, but its result was withheld. {decision.reason}".strip()
        return Observe(result.call_id, text, result.error, seconds=result.seconds, altered=True)
    if type(decision) is Hold:  # to approve it is to run it again
        hold_id = next_hold_id(job.state, open.call.id, open.holds)
        return evolve(decision, call_id=hold_id, interrupted=True)
    return Interrupt(open.call.id, key=job.key, then=decision)


def _with_facts_of_call(job: Job, observe: Observe, answer: Decision) -> Observe:
    """The result, with what `step` must know of how its call ran (laws 11 to 13).

    `answer` is the result before any rule changed it, as a rule cannot undo what the tool did.
    """
    assert job.open is not None
    facts: dict[str, Any] = {}
    if len(job.state.open_calls) > 1:
        facts["after"] = later_results_seen(job.state, job.open)
    if job.validated is not None and job.validated.call is not job.written:
        facts["validated"] = job.validated.call.arguments
    if job.doubt is not None:
        facts["settles"] = job.doubt
    if type(answer) is Observe:
        if answer.ran is not observe.ran:
            facts["ran"] = answer.ran
        if answer.doubt is not None:
            doubt = Doubt(canonical(job.open.call), key=job.key, rewritten=observe.request)
            facts["doubt"] = None if job.target.read_only else doubt
    return evolve(observe, **facts) if facts else observe


# Replies


def _usable_reply(job: Job, think: Think, reply: Reply) -> Reply:
    """The reply, or a `Reject` that tells the model what was wrong with it."""
    if type(reply) is Act and not reply.calls:
        return _instead(reply, Reject("Your reply called no tool and gave no answer.", reply.text))
    if type(reply) is not Finish:
        return reply
    if not reply.text.strip():
        return _instead(reply, Reject("Your reply was empty. Call a tool, or give the answer."))
    if think.output is None or job.agent.output is None or job.consults:
        return reply
    from fagent.tools.schemas import output_of  # pydantic is slow to import

    try:
        return evolve(reply, text=output_of(job.agent.output).check(reply.text))
    except ValueError as error:
        why = f"Your answer does not fit its JSON Schema: {error}. Answer again, with JSON alone."
        reject = Reject(why, reply.text, opaque=reply.opaque, raw=reply.raw)
        return _instead(reply, evolve(reject, reasoning=reply.reasoning, hosted=reply.hosted))


# Results


def _without_invalid_decisions(job: Job, result: Observe) -> Observe:
    """The tool has run, so its result is kept even if its decisions make no sense."""
    if all(type(decision) is SetData for decision in result.decisions):
        return result
    try:
        if job.open is not None:
            step(evolve(job.view, **_only_open_call(job)), result)
        for decision in result.decisions:
            if isinstance(decision, Finish) and job.agent.output is not None:
                _ = Trace([Ask(""), decision], output=job.agent.output).answer
    except (InvalidDecision, FormatError) as error:
        content = f"{result.content}\n[The tool ran, but its decisions were refused: {error}]"
        return evolve(result, content=content, error=True, decisions=())
    return result


def _only_open_call(job: Job) -> dict[str, Any]:
    """With no other call open, stepping the result applies its decisions at once."""
    assert job.open is not None
    positions = job.state.call_positions.insert(job.open.call.id, 0)
    return {"open_calls": (job.open,), "call_positions": positions}


def _as_listed_today(job: Job, listed: Listed) -> Listed:
    """The list with the marks that the whole source was given. If nothing changed, it is short."""
    if listed.tools is None:
        return listed
    if job.target.read_only:
        listed = evolve(listed, read_only=tuple(spec.name for spec in listed.tools))
    for known in job.state.setup.listed:
        same_marks = (known.read_only, known.idempotent) == (listed.read_only, listed.idempotent)
        if known == listed and same_marks:
            return Listed(listed.source)
    return listed


# The functions of `Then`


def _through_thens(job: Job, decision: Decision) -> Decision:
    for function in job.thens:
        if isinstance(decision, Halt | Hold | Deny):
            break
        changed = _instead(decision, function(decision))
        if isinstance(changed, _SAYS_WHO_DECIDED) and changed != decision:
            changed = evolve(changed, altered=True)
        if type(changed) is Deny:
            changed = evolve(changed, ruled=True)
        decision = changed
    return decision


def _instead(old: Decision, new: D) -> D:
    """`new` in the place of `old`. It keeps what `old` cost, and who made it."""
    if not is_decision(new):
        raise UsageError(f"A Then function returned {clip(repr(new))}, which is not a decision.")
    if new is old or not isinstance(new, Reply | Observe | Halt | Compact):
        return new
    kept = {}
    for name in ("usage", "seconds", "model", "ruled", "altered"):
        if hasattr(old, name) and hasattr(new, name) and not getattr(new, name):
            kept[name] = getattr(old, name)
    return evolve(new, **kept)
