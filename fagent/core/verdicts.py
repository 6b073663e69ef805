"""The transitions for calls that wait for a person, and for calls in doubt (laws 12 and 13).

A call is *in doubt* if it began and nobody knows how it ended. `state.doubts` keeps each such call
until a person approves a new try or supplies the result. `Deny` and a new question leave it there,
so that the model's own retry of the call is held too.
"""

from fagent.core import calls
from fagent.core.decisions import Approve, Deny, Doubt, Hold, Interrupt
from fagent.core.messages import Call, canonical
from fagent.core.state import RUNNING, HeldEffect, OpenCall, State, open_call
from fagent.core.step import step, step_in_sub_agent, unfinished_call, with_open_call
from fagent.core.transitions import refuse
from fagent.core.values import evolve


@step.register
def _interrupt(state: State, interrupt: Interrupt) -> State:
    if "/" in interrupt.call_id:
        return step_in_sub_agent(state, interrupt)
    if interrupt.effect is not None:
        doubt = Doubt(interrupt.effect, key=interrupt.key, effect=True)
        return evolve(state, doubts=state.doubts | {doubt})
    open = unfinished_call(state, interrupt, interrupt.call_id)
    doubt = Doubt(canonical(open.call), key=open.key or interrupt.key)
    if all(other.doubt != doubt for other in state.open_calls):  # a twin has a key of its own
        for earlier in state.doubts:
            if earlier == doubt and earlier.key:  # this was a retry, which had the first try's key
                doubt = earlier
    state = evolve(state, doubts=state.doubts | {doubt})
    state = with_open_call(state, open, evolve(open, began=True, doubt=doubt, key=doubt.key))
    return state if interrupt.then is None else step(state, interrupt.then)


@step.register
def _hold(state: State, hold: Hold) -> State:
    if "/" in hold.call_id:
        return step_in_sub_agent(state, hold)
    if hold.doubt is not None and hold.doubt.effect:
        return _hold_effect(state, hold, hold.doubt)
    open = unfinished_call(state, hold, hold.call_id)
    if open.held is not None:
        refuse(state, hold, "that call is held already")
    held = evolve(
        open,
        held=hold.reason,
        hold_id=hold.call_id,
        holds=open.holds + 1,
        interrupted=hold.interrupted,
    )
    if hold.interrupted:
        # If the hold has no `doubt`, it is the held call itself that began.
        doubt = hold.doubt or open.doubt or Doubt(canonical(open.call))
        held = evolve(held, doubt=doubt, key=doubt.key, began=open.began or hold.doubt is None)
        state = evolve(state, doubts=state.doubts | {doubt})
    return with_open_call(state, open, held)


@step.register
def _approve(state: State, approve: Approve) -> State:
    if "/" in approve.call_id:
        return step_in_sub_agent(state, approve)
    if state.held_effect is not None and state.held_effect.hold_id == approve.call_id:
        return _approve_effect(state, approve, state.held_effect)
    open = _held_call(state, approve)
    approved = evolve(open, held=None, hold_id="", interrupted=False)
    if approve.arguments is not None:
        call = Call(open.call.name, approve.arguments, open.call.id)
        if not call.readable:
            refuse(state, approve, "the new arguments are not a JSON object")
        approved = evolve(approved, call=call, edited=True)
        if call.args != open.call.args_or(None):  # earlier verdicts were about other arguments
            approved = evolve(approved, approvals=())
    if open.interrupted:
        state = evolve(state, doubts=state.doubts - {open.doubt})
        approved = evolve(approved, doubt=None)
    else:
        approved = evolve(approved, approvals=(*approved.approvals, open.held))
    return with_open_call(state, open, approved)


@step.register
def _deny(state: State, deny: Deny) -> State:
    if "/" in deny.call_id:
        return step_in_sub_agent(state, deny)
    ending = f": {deny.reason}" if deny.reason else "."
    if state.held_effect is not None and state.held_effect.hold_id == deny.call_id:
        name = state.held_effect.doubt.call.name
        reason = f"{name} was interrupted with an unknown outcome, and not done again{ending}"
        return evolve(state, status="halted", reason=reason, held_effect=None)
    open = unfinished_call(state, deny, deny.call_id) if deny.ruled else _held_call(state, deny)
    if open.doubt is not None:
        why = f"Interrupted with an unknown outcome, and not run again{ending}"
        # It stays in doubt even if the same call, beside it, has been approved.
        state = evolve(state, doubts=state.doubts | {open.doubt})
    else:
        why = f"Denied, so it did not run{ending}"
    return with_open_call(state, open, calls.failed(open, why))


def _held_call(state: State, verdict: Approve | Deny) -> OpenCall:
    open = unfinished_call(state, verdict, verdict.call_id)
    if open.held is None:
        refuse(state, verdict, "that call is not held; held(state) lists those that are")
    if open.hold_id != verdict.call_id:
        refuse(
            state, verdict, f"it answers an earlier hold; the call is now held as {open.hold_id}"
        )
    return open


def next_hold_id(state: State, name: str, earlier_holds: int) -> str:
    """The id for a new hold. No earlier hold had it, so a verdict that comes twice is refused.

    >>> from fagent import start
    >>> next_hold_id(start(), "c1", 0), next_hold_id(start(), "c1", 1)
    ('c1', 'c1~2')
    """
    if earlier_holds == 0:
        return name
    hold_id = f"{name}~{earlier_holds + 1}"
    while hold_id in state.call_positions:  # a model may have given a call this very id
        hold_id += "_"
    return hold_id


# An effect of the user's own has no open call, so the state itself keeps its hold.


def _hold_effect(state: State, hold: Hold, doubt: Doubt) -> State:
    if state.status not in RUNNING or open_call(state, hold.call_id) is not None:
        refuse(state, hold, "an effect is held while the run goes on, under an id of its own")
    return evolve(
        state,
        status="waiting",
        held_effect=HeldEffect(hold.call_id, hold.reason, doubt),
        effect_holds=state.effect_holds + 1,
        doubts=state.doubts | {doubt},
    )


def _approve_effect(state: State, approve: Approve, effect: HeldEffect) -> State:
    if approve.arguments is not None:
        refuse(state, approve, "a rule makes that effect, so it cannot be given other arguments")
    state = evolve(state, held_effect=None, doubts=state.doubts - {effect.doubt})
    if state.status == "halted":
        return state
    return evolve(state, status=calls.status_of(state.open_calls) or "thinking")
