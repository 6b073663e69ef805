"""The transitions that stop a run or set it going again, and the one for an unusable reply."""

from itertools import islice

from pyrsistent import pmap

from fagent.core import calls
from fagent.core.decisions import Halt, Nudge, Reject, Resume
from fagent.core.history import as_history, steers_after, with_new_message
from fagent.core.state import State
from fagent.core.step import (
    after_reply,
    halted_if_out_of_steps,
    step,
    thinking_afresh,
    why_out_of_steps,
    with_steering_delivered,
)
from fagent.core.text import clip
from fagent.core.transitions import refuse
from fagent.core.values import evolve


@step.register
def _reject(state: State, reject: Reject) -> State:
    messages = state.messages
    if reject.text.strip():  # providers refuse an empty message
        messages = with_new_message(
            messages, role="assistant", content=reject.text, opaque=reject.opaque
        )
    messages = with_new_message(messages, role="user", content=reject.reason, note=True, error=True)

    first, end = state.reject_streak
    if end != state.turn:  # a usable reply has come since the last unusable one
        first = state.turn
    in_a_row = state.turn + 1 - first
    state = after_reply(state, reject, messages=messages, reject_streak=(first, state.turn + 1))
    state = with_steering_delivered(state)

    if reject.final:
        return evolve(state, status="halted", reason=clip(reject.reason, 500))
    most = state.setup.speaker.max_retries
    if most is not None and in_a_row > most:
        reason = f"{in_a_row} unusable replies in a row; the last: {clip(reject.reason, 200)}"
        return evolve(state, status="halted", reason=reason)
    return halted_if_out_of_steps(state)


@step.register
def _nudge(state: State, nudge: Nudge) -> State:
    if state.status == "thinking" and state.steering:  # the reply that they waited for never came
        return with_steering_delivered(state)
    if state.status not in ("idle", "done"):
        refuse(state, nudge, "the question has no answer yet")
    return thinking_afresh(state)


@step.register
def _halt(state: State, halt: Halt) -> State:
    if state.status not in ("thinking", "acting", "waiting"):
        refuse(state, halt, "there is nothing to halt")
    if halt.steers:
        state = _without_steers(state, halt)
    if halt.withdraw:
        state = _without_question(state, halt)
    state = evolve(state, status="halted", reason=halt.reason, usage=state.usage + halt.usage)
    return state if state.open_calls else with_steering_delivered(state)


def _without_steers(state: State, halt: Halt) -> State:
    messages = state.messages
    for index in halt.steers:
        if not (state.question_index < index < len(messages) and messages[index].steering):
            refuse(state, halt, f"message {index} does not steer the current question")
    kept = as_history(message for message in messages if message.at not in halt.steers)
    steer_indices = steers_after(kept, state.question_index)
    return evolve(state, messages=kept, steer_indices=steer_indices, edits=pmap())


def _without_question(state: State, halt: Halt) -> State:
    first = state.question_index + 1 - halt.withdraw
    earlier = range(first, state.question_index)
    if not 0 <= first <= state.question_index or any(
        state.messages[index].role != "user" for index in earlier
    ):
        refuse(state, halt, "only unanswered questions can go with the current one")
    closed_calls = state.closed_calls
    for entry in calls.ran(state)[len(closed_calls) :]:  # what has run cannot be taken back
        closed_calls = closed_calls.push_front(entry)
    return evolve(
        state,
        messages=as_history(islice(state.messages, first)),
        question_index=first,
        steer_indices=(),
        edits=pmap(),
        open_calls=(),
        closed_calls=closed_calls,
        thinking_children=0,
    )


@step.register
def _resume(state: State, resume: Resume) -> State:
    obstacle = why_it_cannot_resume(state)
    if obstacle is not None:
        refuse(state, resume, obstacle)
    if state.held_effect is not None:
        status = "waiting"
    else:
        status = calls.status_of(state.open_calls) or "thinking"
    return evolve(state, status=status, reason=None, reject_streak=(0, 0))


def why_it_cannot_resume(state: State) -> str | None:
    """Why a `Resume` would be refused, or None.

    >>> from fagent import start
    >>> why_it_cannot_resume(start())
    'only a halted run resumes'
    """
    if state.status != "halted":
        return "only a halted run resumes"
    if state.question_index >= len(state.messages):
        return "its question was withdrawn; Ask another"
    out_of_steps = why_out_of_steps(state)
    if out_of_steps is not None and not state.open_calls:
        return f"it {out_of_steps}; run it on with agent.replace(max_steps=...)"
    return None
