"""From a model's text to a decision.

The first marker decides, unless it is quoted or in a reasoning block. After `FINAL_ANSWER:`, all
is the answer. After `ACTION:` comes one call, and the rest is dropped: the model invented it.
"""

import re

from fagent.core.decisions import Act, Finish, Reject
from fagent.core.values import evolve, make, parse_json
from fagent.models.text.calls import read_call
from fagent.models.text.markers import Marker, Scan, lone_closing_tag, scan

REMINDER = (
    ' Reply with ACTION: <tool name> | {"<argument>": <value>} to use a tool, or with '
    "FINAL_ANSWER: <your answer> to answer."
)
_END_OF_ACTION = re.compile(r"\n|(?:observation|result|final[ _]answer)\**[:：]", re.IGNORECASE)


def parse(reply: str, *, bare_json: bool = False) -> Act | Finish | Reject:
    r"""What a reply decides. With `bare_json`, JSON with no marker is an answer too.

    >>> parse('Look it up.\nACTION: search | {"q": "tea"}\nRESULT: 3 hits').calls[0].args
    {'q': 'tea'}
    >>> parse("**Final answer:** 42")
    Finish(text='42')
    """
    text = reply.replace("\r\n", "\n").removeprefix("\ufeff")
    scanned = scan(text)
    decision = _decision(text, scanned, bare_json)
    reasoning = scanned.reasoning
    closing = lone_closing_tag(text)
    if closing and not _is_in_arguments(closing[0], decision):
        reasoning = text[: closing.start()].strip()
        rest = text[closing.end() :]
        decision = _decision(rest, scan(rest), bare_json)
    return evolve(decision, raw=reply, reasoning=reasoning)


def _is_in_arguments(tag: str, decision: Act | Finish | Reject) -> bool:
    return isinstance(decision, Act) and tag in decision.calls[0].arguments


def _decision(text: str, scanned: Scan, bare_json: bool) -> Act | Finish | Reject:
    said, _, marker = scanned
    if marker and marker.is_action:
        return _action(text, said, marker)
    if marker:
        return _answer(text, said, marker)
    if bare_json and _is_json(said):
        return make(Finish, text=said)
    fault = "named no tool and gave no answer" if said else "was empty"
    return Reject(f"Your reply {fault}.{REMINDER}", said)


def _action(text: str, thought: str, marker: Marker) -> Act | Reject:
    try:
        return make(Act, calls=(read_call(text, marker.end),), text=thought)
    except ValueError as error:
        action = _END_OF_ACTION.split(text[marker.end :].strip(), maxsplit=1)[0]
        said = f"{thought}\nACTION: {action}".strip()
        return Reject(f"Your action did not run: {error}.{REMINDER}", said)


def _answer(text: str, thought: str, marker: Marker) -> Finish | Reject:
    answer = text[marker.end :].strip()
    for closer in marker.closers:
        if answer.count(closer) % 2:  # the odd one closes what opened before the marker
            answer = answer.removesuffix(closer).rstrip()
    if answer in ("", "<your answer>"):
        return Reject(f"Your answer was empty.{REMINDER}", thought)
    return make(Finish, text=answer)


def _is_json(text: str) -> bool:
    try:
        parse_json(text.strip("`").removeprefix("json"))
    except ValueError:
        return False
    return True
