"""How a result is shown: as text in a terminal, and as tables with pictures in a notebook."""

from collections.abc import Mapping, Sequence
from io import StringIO
from math import isfinite
from typing import Any, NamedTuple

from fagent import (
    Act,
    Consult,
    Decision,
    Deny,
    Effect,
    Finish,
    Halt,
    Hold,
    Observe,
    Trace,
    UsageError,
    innermost,
)
from fagent.core.text import clip
from fagent.experiments.statistics import Interval
from fagent.render.markup import safe

_MOST_ROWS = 50
_WIDTH = 180  # of a bar, in pixels
_COLOUR = "#2f81f7"
_CELL = 'style="text-align:left;padding:2px 12px 2px 0"'
_CODE = 'style="font:inherit;color:inherit;background:none;padding:0;white-space:pre-wrap"'


class Bar(NamedTuple):
    """A cell that shows an interval. A notebook draws it too, on a scale that ends at 1."""

    value: float
    interval: Interval
    lowest: float = 0.0  # where the scale begins

    def __str__(self) -> str:
        form = "+.0%" if self.lowest < 0 else ".0%"
        return f"{self.interval[0]:{form}} to {self.interval[1]:{form}}"


class Table(NamedTuple):
    """Column names, and rows of cells. Only the first rows are shown."""

    head: Sequence[str]
    rows: Sequence[Sequence[object]]


class Report:
    """The base of each experiment's result. It is made of sentences and tables."""

    def _parts(self) -> Sequence[str | Table]:
        raise NotImplementedError

    def _picture(self) -> str:
        return ""

    def __repr__(self) -> str:
        parts = [_text(part) for part in self._parts() if not _is_empty(part)]
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        first, *others = [_html(part) for part in self._parts() if not _is_empty(part)]
        body = first + self._picture() + "".join(others)
        return f'<div style="font:13px/1.5 system-ui,sans-serif">{body}</div>'


def trace_at(traces: Sequence[Trace[Any]], row: object) -> Trace[Any]:
    """The run that a row is about, as it stood just before the decision at the row's `index`.

    >>> from fagent import Ask
    >>> trace_at([Trace([Ask("Hi"), Finish("Hello.")])], {"run": 0, "index": 1}).status
    'thinking'
    """
    fields = row if isinstance(row, Mapping) else getattr(row, "_asdict", dict)()
    if "run" not in fields and "index" not in fields:
        raise UsageError(f"at takes one of the result's rows, not {clip(repr(row))}.")
    return traces[fields.get("run", 0)][: fields.get("index")]


def described(decision: Decision | Effect) -> str:
    """A decision in a line of text.

    >>> from fagent import Call
    >>> described(Act([Call("pay", {"amount": 5})]))
    'pay {"amount": 5}'
    """
    inner = innermost(decision)[1]
    if isinstance(inner, Act):
        return "; ".join(f"{call.name} {call.arguments}" for call in inner.calls)
    if isinstance(inner, Finish):
        return f"answers: {inner.text}"
    if isinstance(inner, Observe):
        return f"{'fails' if inner.error else 'result'}: {inner.content}"
    if isinstance(inner, Hold | Halt | Deny):
        return f"{type(inner).__name__}: {inner.reason}"
    if isinstance(inner, Consult):
        return f"consults a model: {inner.think.system}"
    return repr(inner)


def counted(count: int, noun: str, plural: str = "") -> str:
    """A number with its noun.

    >>> counted(1, "run"), counted(1200, "reply", "replies")
    ('1 run', '1,200 replies')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def number(value: float) -> str:
    """A measure that is no rate, in few digits.

    >>> number(1234.5678), number(0.012345)
    ('1,235', '0.0123')
    """
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def number_range(interval: Interval) -> str:
    """The interval of a measure that is no rate.

    >>> number_range((1.5, 2.25))
    '1.5 to 2.25'
    """
    low, high = interval
    return f"{number(low)} to {number(high)}" if isfinite(low) else "needs 2 cases"


def _is_empty(part: str | Table) -> bool:
    return not (part.rows if isinstance(part, Table) else part)


def _shown_rows(table: Table) -> Sequence[Sequence[object]]:
    left_out = len(table.rows) - _MOST_ROWS
    if left_out <= 0:
        return table.rows
    padding = [""] * (len(table.head) - 1)
    return [*table.rows[:_MOST_ROWS], [*padding, f"and {left_out:,} more: see .rows()"]]


def _text(part: str | Table) -> str:
    if isinstance(part, str):
        return clip(part, 1000)
    import rich.box
    import rich.console
    import rich.table

    table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in part.head:
        table.add_column(clip(name, 40), overflow="fold")
    for row in _shown_rows(part):
        table.add_row(*(clip(str(cell), 100) for cell in row))
    out = StringIO()
    options: dict[str, Any] = {"markup": False, "emoji": False, "force_jupyter": False}
    rich.console.Console(file=out, width=100, color_system=None, **options).print(table)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def _html(part: str | Table) -> str:
    if isinstance(part, str):
        return f"<p>{_words(part, 1000)}</p>"
    rows = ["".join(f"<th {_CELL}>{_words(name, 40)}</th>" for name in part.head)]
    for row in _shown_rows(part):
        rows.append("".join(f"<td {_CELL}>{_cell_html(cell)}</td>" for cell in row))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table style="margin:6px 0">{body}</table>'


def _words(text: str, width: int) -> str:
    """Inside `code`, a notebook does not read "$5 to $6" as a formula."""
    return f"<code {_CODE}>{safe(clip(text, width))}</code>"


def _cell_html(cell: object) -> str:
    if isinstance(cell, Bar):
        return f'<span style="white-space:nowrap">{_bar_svg(cell)}{cell}</span>'
    return _words(str(cell), 200)


def _bar_svg(bar: Bar) -> str:
    def x(value: float) -> str:
        return f"{5 + (value - bar.lowest) / (1 - bar.lowest) * _WIDTH:.1f}"

    low, high = bar.interval
    return (
        f'<svg width="{_WIDTH + 18}" height="14" style="vertical-align:middle" aria-hidden="true">'
        f'<path d="M{x(bar.lowest)} 7H{x(1)}M{x(0)} 2v10M{x(1)} 2v10" stroke="#8888"/>'
        f'<path d="M{x(low)} 7H{x(high)}" stroke="{_COLOUR}" stroke-width="6" opacity=".45"/>'
        f'<circle cx="{x(bar.value)}" cy="7" r="4" fill="{_COLOUR}"/></svg>'
    )


def rates_svg(points: Sequence[tuple[int, float, Interval]], marked: int | None) -> str:
    """A chart of rates and their intervals along a run. The step from `marked` on is shaded.

    >>> rates_svg([(2, 1.0, (0.7, 1.0)), (3, 0.0, (0.0, 0.3))], marked=2).count("<circle")
    2
    """
    if not points:
        return ""
    first = points[0][0]
    span = max(points[-1][0] - first, 1)

    def x(index: int) -> float:
        return round(60 + (index - first) / span * 480, 1)

    def y(rate: float) -> float:
        return round(130 - rate * 120, 1)

    shapes = []
    if marked is not None:
        box = f"M{x(marked)} {y(1)}H{x(marked + 1)}V{y(0)}H{x(marked)}z"
        shapes.append(f'<path d="{box}" fill="#f0443a" opacity=".2"/>')
    for level in (0, 0.5, 1):
        shapes.append(f'<path d="M48 {y(level)}H552" stroke="#8885"/>')
        shapes.append(f'<text x="42" y="{y(level) + 4}" text-anchor="end">{level:.0%}</text>')
    line = " ".join(f"{x(index)},{y(rate)}" for index, rate, _ in points)
    shapes.append(f'<polyline points="{line}" fill="none" stroke="{_COLOUR}"/>')
    labelled = -100.0
    for index, rate, (low, high) in points:
        whisker = f"M{x(index)} {y(low)}V{y(high)}"
        shapes.append(f'<path d="{whisker}" stroke="{_COLOUR}" stroke-width="6" opacity=".35"/>')
        shapes.append(f'<circle cx="{x(index)}" cy="{y(rate)}" r="4" fill="{_COLOUR}"/>')
        if x(index) - labelled >= 20:  # or the labels would overlap
            labelled = x(index)
            shapes.append(f'<text x="{labelled}" y="148" text-anchor="middle">{index}</text>')
    shapes.append('<text x="300" y="165" text-anchor="middle">decisions kept</text>')
    return (
        '<svg viewBox="0 0 560 170" width="560" style="max-width:100%" role="img" font-size="11" '
        'fill="currentColor" aria-label="The chance of a pass along the run">'
        f"{''.join(shapes)}</svg>"
    )
