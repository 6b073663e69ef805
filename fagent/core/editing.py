"""The transitions that change the user's data, or put a summary in the history."""

from itertools import islice

from pyrsistent import pmap

from fagent.core.decisions import Compact, SetData, Unknown
from fagent.core.history import as_history, steers_after
from fagent.core.messages import Message
from fagent.core.state import State
from fagent.core.step import step, with_steering_delivered
from fagent.core.transitions import refuse
from fagent.core.values import evolve


@step.register
def _set_data(state: State, decision: SetData) -> State:
    return evolve(state, data=state.data.set(decision.key, decision.value))


@step.register
def _compact(state: State, compact: Compact) -> State:
    messages = state.messages
    upto = compact.upto
    if state.open_calls or not 0 < upto <= len(messages):
        refuse(state, compact, f"it needs 0 < upto <= {len(messages)} and no open calls")
    if upto < len(messages) and messages[upto].role == "tool":
        refuse(state, compact, "it would part a call from its result")

    summary = Message("user", f"Summary of the conversation so far:\n{compact.summary}", note=True)
    # The current question stays word for word, and so does what the user added to it.
    kept = [
        messages[index]
        for index in range(state.question_index, upto)
        if index == state.question_index or messages[index].steering
    ]
    history = as_history([summary, *kept, *islice(messages, upto, None)])
    question_index = max(state.question_index - upto, 0) + 1
    state = evolve(
        state,
        messages=history,
        question_index=question_index,
        steer_indices=steers_after(history, question_index),
        edits=pmap(),
        usage=state.usage + compact.usage,
        side_model_calls=state.side_model_calls + 1,
    )
    # Any message that still waits for a reply came during a request that was refused as too long.
    return with_steering_delivered(state)


@step.register
def _unknown(state: State, unknown: Unknown) -> State:
    return evolve(state, unknown=state.unknown or unknown.name)
