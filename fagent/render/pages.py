"""Traces and states as HTML that needs no script."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from fagent.core.decisions import innermost
from fagent.core.errors import UsageError
from fagent.core.state import State
from fagent.core.text import clip
from fagent.render.markup import Limits, first_rows, gap_row, page, part_row, table
from fagent.render.parts import Part, call_text, message_parts, meta_parts, row_parts
from fagent.render.steps import Rank, Row, first_index, is_failure, ranked, rows_of
from fagent.render.summaries import awaited, cost_text, facts, state_headline, trace_headline
from fagent.trace import Trace

_NEVER_FOLDED = 20  # lines at each end


class Line(NamedTuple):
    """A row of the table."""

    html: str
    failed: bool = False


@dataclass(frozen=True, repr=False)
class Shown:
    """Something that a notebook draws, and that a terminal prints in one line."""

    html: str
    summary: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.summary


def show(value: State | Trace[Any]) -> Shown:
    """A state or a trace, for display in a notebook.

    >>> show(Trace().state)
    <State: idle · 0 messages>
    """
    if isinstance(value, Trace):
        return Shown(trace_html(value), repr(value))
    if isinstance(value, State):
        return Shown(state_html(value), f"<State: {state_headline(value)}>")
    raise UsageError(f"show takes a State or a Trace, not a {type(value).__name__}.")


def trace_html(trace: Trace[Any]) -> str:
    """A timeline, with each call beside its result. A long one keeps its ends and some errors.

    >>> from fagent import Ask
    >>> "Is 1 &lt; 2?" in trace_html(Trace([Ask("Is 1 < 2?")]))
    True
    """
    title = trace_headline(trace)
    if trace.status in ("acting", "waiting"):
        title += f" · waits for {clip(awaited(trace.state), 300)}"
    if first := first_index(trace):
        title = f"trace.whole[{first}:{first + len(trace)}] · {title}"
    return page(title, partial(_timeline, trace))


def state_html(state: State) -> str:
    """What a state waits for, its setup, its data and its messages.

    >>> "a question" in state_html(Trace().state)
    True
    """
    return page(state_headline(state), partial(_state, state))


def _timeline(trace: Trace[Any], limits: Limits) -> str:
    first = first_index(trace)
    indices = range(first, first + len(trace))
    failures = [at for at, each in enumerate(trace, first) if is_failure(innermost(each)[1])]
    chosen = _chosen(indices, failures, limits.rows)
    # A hint must name the right stretch whether `trace` is the slice or the run that it is from.
    name = "trace.whole" if first else "trace"
    lines: list[Line] = []
    for is_shown, group in groupby(indices, chosen.__contains__):
        stretch = list(group)
        start, stop = stretch[0], stretch[-1] + 1
        if is_shown:
            lines += _lines(rows_of(trace.whole[start:stop], start), limits)
        else:
            errors = sum(start <= at < stop for at in failures)
            among = f", {errors:,} of them errors" if errors else ""
            lines.append(
                Line(gap_row(f"{len(stretch):,} decisions{among}: {name}[{start}:{stop}]"))
            )
    return _meta(trace, limits) + _folded(lines)


def _meta(trace: Trace[Any], limits: Limits) -> str:
    """A log can have many keys, so more than a few are folded."""
    parts = meta_parts(trace.meta)
    rows = first_rows((part_row("", part, limits) for part in parts), len(parts), limits.rows)
    return _fold(f"{len(parts):,} keys of meta", rows) if len(parts) > 3 else table(rows)


def _fold(summary: str, rows: Sequence[str]) -> str:
    return f'<details class="fagent-fold"><summary>{summary}</summary>{table(rows)}</details>'


def _chosen(indices: range, failures: list[int], most: int) -> set[int]:
    """All of a short run. Of a long one, both ends, and the first failures with their causes."""
    if len(indices) <= most:
        return set(indices)
    third = most // 3
    chosen = {*indices[:third], *indices[-third:]}
    for at in [at for at in failures if at not in chosen][: third // 2]:
        chosen.update((at - 1, at))
    return chosen


def _lines(rows: Iterable[Row], limits: Limits) -> list[Line]:
    """The lines of some rows, ordered so that whatever became of a call follows it."""
    placed: list[tuple[Rank, Line]] = []
    named: set[tuple[str, ...]] = {()}  # the sub-agents that have a heading, by path
    for rank, row in ranked(rows):
        if row.path not in named:
            named.add(row.path)
            heading = Part("sub-agent", " › ".join(row.agents))
            placed.append((rank, Line(part_row(row.at, heading, limits, len(row.path)))))
        placed += _row_lines(rank, row, limits)
    return [line for _, line in sorted(placed, key=lambda pair: pair[0])]


def _row_lines(rank: Rank, row: Row, limits: Limits) -> Iterator[tuple[Rank, Line]]:
    parts = row_parts(row)
    if row.about is not None:
        if rank[-3] < 0:  # the reply is not on the page
            parts.insert(1, Part("note", f"of {call_text(row.about.call)}"))
        elif parts[0].name:  # the call is just above, with the tool's name
            parts[0] = parts[0]._replace(name="")
    cost = cost_text(row.usage, row.seconds)
    calls = 0
    for part in parts[: limits.rows]:
        place = rank
        if part.label == "call":
            place = (*rank, calls)
            calls += 1
        elif part.label == "halted" and row.limit_reached:
            place = (*rank[: 2 * len(row.path)], row.at, len(parts))  # after all of the calls
        html = part_row(row.at, part, limits, len(row.path), cost)
        yield place, Line(html, part.tone == "error")
        cost = ""
    if len(parts) > limits.rows:
        yield (*rank, calls), Line(gap_row(f"and {len(parts) - limits.rows:,} more"))


def _folded(lines: Sequence[Line]) -> str:
    """Tables, with long quiet stretches folded. A failure and the line before it stay open."""

    def is_quiet(at: int) -> bool:
        in_middle = _NEVER_FOLDED <= at < len(lines) - _NEVER_FOLDED
        return in_middle and not lines[at].failed and not lines[at + 1].failed

    tables = []
    for quiet, group in groupby(range(len(lines)), is_quiet):
        rows = [lines[at].html for at in group]
        if quiet and len(rows) > 5:
            tables.append(_fold(f"{len(rows)} more rows", rows))
        else:
            tables.append(table(rows))
    return "".join(tables)


def _state(state: State, limits: Limits) -> str:
    known = [part_row("", Part(name, text), limits) for name, text in facts(state)]
    size = len(state.messages)
    half = limits.rows // 2
    if size <= limits.rows:
        lines = _message_lines(state, range(size), limits)
    else:
        hint = f'{size - 2 * half:,} messages: state["messages"][{half}:{size - half}]'
        lines = [
            *_message_lines(state, range(half), limits),
            Line(gap_row(hint)),
            *_message_lines(state, range(size - half, size), limits),
        ]
    return table(first_rows(known, len(known), limits.rows)) + _folded(lines)


def _message_lines(state: State, indices: range, limits: Limits) -> list[Line]:
    lines = []
    for at in indices:
        message = state.messages[at]
        parts = message_parts(message)
        rows = first_rows((part_row(at, part, limits) for part in parts), len(parts), limits.rows)
        lines += [Line(html, message.error) for html in rows]
    return lines
