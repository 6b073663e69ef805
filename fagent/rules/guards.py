"""Guards on what the user says, and on what the model answers."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from fagent.core.decisions import Act, Decision, Finish, Halt, Observe, Reject
from fagent.core.effects import Effect, Invoke, Then, Think
from fagent.core.rules import Rule
from fagent.core.state import State
from fagent.core.values import evolve, json_text, parse_json
from fagent.rules.base import On

Check: TypeAlias = Callable[[str], str | None]  # gives the objection to a text, or None


def guard_input(check: Check) -> Rule:
    """Halt on a question or a `Steer` that `check` objects to. No model sees it, then or later.

    After a `Steer` is refused, the work that it was meant for can be resumed.

    >>> from fagent import Agent, run
    >>> rule = guard_input(lambda text: "it has a password" if "hunter2" in text else None)
    >>> run(Agent(print, rules=[rule]), "Log in with hunter2.").state.reason
    'the question was refused: it has a password'
    """
    return On(Think, partial(_guard_input, check))


def _guard_input(check: Check, state: State, think: Think) -> Think | Halt:
    messages = state.messages
    for index in _unchecked_questions(state):
        objection = check(messages[index].content)
        if objection:
            withdraw = state.question_index + 1 - index
            return Halt(f"the question was refused: {objection}", withdraw=withdraw)

    objections = {index: check(messages[index].content) for index in _unchecked_steers(state)}
    refused = [index for index, objection in objections.items() if objection]
    if refused:
        return Halt(f"the message was refused: {objections[refused[0]]}", steers=refused)
    return think


# A check may be slow, so it is not given what the model has replied to already. After a handoff
# there is no telling whose guard that passed, so then it is given all of the current question.


def _unchecked_questions(state: State) -> range:
    messages = state.messages
    if state.question_index >= len(messages) or (state.steps and not state.setup.via):
        return range(0)
    first = state.question_index
    # The work on an earlier question may have stopped before any model was asked.
    while first and messages[first - 1].role == "user" and not messages[first - 1].note:
        first -= 1
    return range(first, state.question_index + 1)


def _unchecked_steers(state: State) -> list[int]:
    if not state.steer_indices or state.setup.via:
        return list(state.steer_indices)
    first = len(state.messages)
    while first > state.question_index and state.messages[first - 1].role == "user":
        first -= 1
    return [index for index in state.steer_indices if index >= first]


def guard_answer(check: Check) -> Rule:
    """Send an answer that `check` objects to back to the model. It is not kept or streamed.

    >>> from fagent import Agent, run
    >>> from fagent.models import scripted
    >>> rule = guard_answer(lambda text: "it has a password" if "hunter2" in text else None)
    >>> run(Agent(scripted([Finish("hunter2"), Finish("I cannot say.")]), rules=[rule]), "?").answer
    'I cannot say.'
    """
    return On((Think, Invoke), partial(_guard_answer, check))


def _guard_answer(check: Check, state: State, effect: Effect) -> Then:
    return Then(effect, partial(_checked, check))


def _checked(check: Check, decision: Decision) -> Decision:
    if isinstance(decision, Observe):
        return _checked_result(check, decision)
    if isinstance(decision, Act | Finish | Reject):
        return _checked_reply(check, decision)
    return decision


def _checked_result(check: Check, result: Observe) -> Observe:
    """A tool can give the answer in the model's place."""
    for decision in result.decisions:
        objection = _objection(check, decision.text) if isinstance(decision, Finish) else None
        if objection:
            why = f"The tool's answer was refused: {objection}"
            return Observe(result.call_id, why, error=True)
    return result


def _checked_reply(check: Check, reply: Act | Finish | Reject) -> Decision:
    """The user also reads the text beside a reply's calls, its reasoning, and its raw form."""
    objection = _objection(check, reply.text) if reply.text else None
    if objection:
        if isinstance(reply, Finish) or reply.opaque:  # a signed reply cannot be altered
            return Reject(f"Your answer was refused: {objection}")
        reply = evolve(reply, text="", raw="", citations=())
    if reply.raw and _objection(check, reply.raw):
        reply = evolve(reply, raw="")
    if reply.reasoning and _objection(check, reply.reasoning):
        reply = evolve(reply, reasoning="")
    return reply


def _objection(check: Check, text: str) -> str | None:
    """JSON is also checked as it will be read, because an escape could hide a word."""
    objection = check(text)
    if objection or "\\" not in text:
        return objection
    try:
        unescaped = json_text(parse_json(text))
    except ValueError:
        return None
    return check(unescaped) if unescaped != text else None
