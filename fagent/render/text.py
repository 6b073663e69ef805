"""Plain text for a terminal, with every control code spelled out.

`width` cuts each text to one line of that many characters. With None, all of it is shown.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fagent.core.decisions import Decision
from fagent.core.state import State
from fagent.core.step import step
from fagent.core.text import clip, printable
from fagent.render.moments import (
    Moment,
    call_text,
    cost_text,
    facts,
    message_words,
    moment,
    moments,
)

if TYPE_CHECKING:
    from fagent.trace import Trace


def step_text(index: int, state_before: State, decision: Decision, width: int | None = 120) -> str:
    """A line or a few for one decision.

    >>> from fagent import Ask, start
    >>> step_text(0, start(), Ask("Hello"))
    '   0  user      Hello'
    """
    after = step(state_before, decision)
    return "\n".join(_lines(moment(index, state_before, decision, after), width))


def trace_text(trace: "Trace[Any]", width: int | None = 120) -> str:
    """Every decision, and then how the run stands."""
    lines = [line for each, _ in moments(trace) for line in _lines(each, width)]
    return "\n".join([*lines, headline(trace.state, len(trace), "decision")])


def state_text(state: State, width: int | None = None) -> str:
    """What a state waits for, its setup, its data and its messages."""
    lines = [headline(state, len(state["messages"]), "message")]
    lines += [_line("", name, text, width) for name, text in facts(state)]
    for at, message in enumerate(state["messages"]):
        who, text, _ = message_words(message)
        lines.append(_line(f"{at:>4}  ", who, "(error) " * message.error + text, width))
    return "\n".join(lines)


def headline(state: State, count: int, unit: str) -> str:
    status = state["status"] + (f" ({state['reason']})" if state["reason"] else "")
    parts = (status, f"{count:,} {unit}{'s' * (count != 1)}", cost_text(state["usage"]))
    return " · ".join(clip(part, 200) for part in parts if part)


def _lines(moment: Moment, width: int | None) -> Iterator[str]:
    index, indent = f"{moment.at:>4}  ", "│ " * len(moment.path)
    margin, blank = index + indent, " " * len(index) + indent
    text = moment.text
    if moment.call and moment.tone != "held":
        text = f"{moment.call.name}: {text}"
    said = [(moment.who, text)] if text or not moment.calls else []
    said += [("call", call_text(call)) for call in moment.calls]
    said += [("", note) for note in moment.notes] + [("halted", moment.halt)] * bool(moment.halt)
    cost = cost_text(moment.usage, moment.seconds)
    yield _line(margin, *said[0], width) + f"  ({cost})" * bool(cost)
    yield from (_line(blank, who, text, width) for who, text in said[1:])


def _line(margin: str, who: str, text: str, width: int | None) -> str:
    head = f"{margin}{clip(who, 60):<9} "
    # Later lines are indented, so that no text can pass for a step.
    body = (
        clip(text, width) if width else ("\n" + " " * len(head)).join(printable(text).splitlines())
    )
    return head + body
