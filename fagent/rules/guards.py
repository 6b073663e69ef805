"""Guards on the question and on the answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fagent.core.decisions import Act, Decision, Finish, Halt, Observe, Reject
from fagent.core.effects import Effect, Invoke, Then, Think
from fagent.core.rules import Rule
from fagent.core.state import State
from fagent.core.values import evolve, json_text, parse_json
from fagent.rules.base import On

Check = Callable[[str], str | None]  # gives the objection to a text, or None


def guard_input(check: Check) -> Rule:
    """Halt on a question that `check` objects to. No model sees it, then or later."""
    return On(Think, partial(_guard_input, check))


def _guard_input(check: Check, state: State, think: Think) -> Any:
    messages, question = state["messages"], state.question_index
    if question >= len(messages) or (state["steps"] and not state["setup"].via):
        return think
    first = question  # a turn may have stopped before its question was checked
    while first and messages[first - 1].role == "user" and not messages[first - 1].note:
        first -= 1
    for at in range(first, question + 1):
        if objection := check(messages[at].content):
            return Halt(f"the question was refused: {objection}", withdraw=question + 1 - at)
    return think


def guard_answer(check: Check) -> Rule:
    """Send an answer that `check` objects to back to the model. It is not kept or streamed."""
    return On((Think, Invoke), partial(_guard_answer, check))


def _guard_answer(check: Check, state: State, effect: Effect) -> Then:
    return Then(effect, partial(_checked, partial(_objection, check)))


def _objection(check: Check, text: str) -> str | None:
    """JSON is checked as it will be read, too: an escape could hide a word."""
    try:
        read = json_text(parse_json(text)) if "\\" in text else text
    except ValueError:
        read = text
    return check(text) or (check(read) if read != text else None)


def _checked(check: Check, reply: Decision) -> Decision:
    if isinstance(reply, Observe):  # a tool may end the turn
        answers = (check(rider.text) for rider in reply.decisions if isinstance(rider, Finish))
        if objection := next(filter(None, answers), None):
            return Observe(reply.call_id, f"The tool's answer was refused: {objection}", True)
    if not isinstance(reply, Act | Finish | Reject):
        return reply
    if objection := reply.text and check(reply.text):
        if isinstance(reply, Finish) or reply.opaque:  # a signed reply cannot be altered
            return Reject(f"Your answer was refused: {objection}")
        return evolve(reply, text="", raw="")
    return evolve(reply, raw="") if reply.raw and check(reply.raw) else reply
