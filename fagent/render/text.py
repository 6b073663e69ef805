"""Plain text for a terminal, with every control code spelled out.

`width` cuts each text to one line of that many characters. With None, all of it is shown.
"""

from collections.abc import Iterator
from typing import Any

from fagent.core.decisions import Decision
from fagent.core.state import State
from fagent.core.step import step
from fagent.core.text import clip, printable
from fagent.render.json_layout import unescaped
from fagent.render.parts import Part, message_parts, meta_parts, row_parts
from fagent.render.steps import Row, first_index, row_of, rows_of
from fagent.render.summaries import cost_text, facts, state_headline, trace_headline
from fagent.trace import Trace


def step_text(index: int, state_before: State, decision: Decision, width: int | None = 120) -> str:
    """A line or a few for one decision.

    >>> from fagent import Ask, start
    >>> step_text(0, start(), Ask("Hello"))
    '   0  user      Hello'
    """
    row = row_of(index, state_before, decision, step(state_before, decision))
    return "\n".join(_row_lines(row, width))


def trace_text(trace: Trace[Any], width: int | None = 120) -> str:
    """Every decision in the order in which it was taken, then its meta and how it ends.

    >>> from fagent import Ask, Finish
    >>> print(trace_text(Trace([Ask("2 + 2?"), Finish("4")])))
       0  user      2 + 2?
       1  answer    4
    done · 2 decisions
    """
    lines = [line for row in rows_of(trace, first_index(trace)) for line in _row_lines(row, width)]
    lines += [_line(" " * 6, part, width) for part in meta_parts(trace.meta)]
    return "\n".join([*lines, trace_headline(trace)])


def state_text(state: State, width: int | None = None) -> str:
    """What a state waits for, its setup, its data and its messages.

    >>> from fagent import Ask
    >>> print(state_text(Trace([Ask("2 + 2?")]).state))
    thinking · 1 message
    waits for the model
       0  user      2 + 2?
    """
    lines = [state_headline(state)]
    lines += [_line("", Part(name, text), width) for name, text in facts(state)]
    for at, message in enumerate(state.messages):
        lines += _numbered(at, "", message_parts(message), width)
    return "\n".join(lines)


def _row_lines(row: Row, width: int | None) -> list[str]:
    agents = "".join(f"{clip(name, 30)} │ " for name in row.agents)
    lines = list(_numbered(row.at, agents, row_parts(row), width))
    if cost := cost_text(row.usage, row.seconds):
        lines[0] += f"  ({cost})"
    return lines


def _numbered(at: int, agents: str, parts: list[Part], width: int | None) -> Iterator[str]:
    """A line for each part. Only the first has the number."""
    number = f"{at:>4}  "
    for part in parts:
        yield _line(number + agents, part, width)
        number = " " * len(number)


def _line(margin: str, part: Part, width: int | None) -> str:
    head = f"{margin}{clip(part.label, 60):<9} "
    text = part._replace(text=unescaped(part.text)).named_text
    if width:
        return head + clip(text, width)
    # Later lines are indented, so that no text can pass for a step.
    return head + ("\n" + " " * len(head)).join(printable(text).splitlines())
