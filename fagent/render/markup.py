"""The pieces of HTML that every page is made of. There is no script, only plain tables, so a page
still reads where styles are stripped.

Other people's words enter only through `safe`, only as the content of an element, and only inside
`pre` or `code`, where a notebook does not look for mathematics.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from itertools import islice
from typing import NamedTuple

from fagent.core.text import clip, printable
from fagent.render.json_layout import indented, unescaped
from fagent.render.parts import Part

MAX_BYTES = 400_000
_LEFT = 'align="left" style="text-align:left"'  # sanitisers differ in which of the two they keep


class Limits(NamedTuple):
    """How much a page shows."""

    rows: int
    characters: int  # of each text
    picture: int = 0  # the length of the longest `data:` URL that is drawn


_LIMITS = (
    Limits(240, 20_000, picture=300_000),
    Limits(240, 20_000),
    Limits(240, 1_000),
    Limits(60, 400),
    Limits(10, 100),
)


def page(title: str, body: Callable[[Limits], str]) -> str:
    """The fullest form of a page that is small enough to keep in a notebook."""
    for limits in _LIMITS:
        html = body(limits)
        if len(html.encode()) < MAX_BYTES:
            break
    head = f'<p class="fagent-title"><b><code>{safe(title)}</code></b></p>'
    return f'<div class="fagent"><style>{_style()}</style>{head}{html}</div>'


@cache
def _style() -> str:
    return " ".join(files(__package__).joinpath("style.css").read_text("utf-8").split())


def safe(text: str) -> str:
    """Text as the content of an element.

    >>> safe("<b>")
    '&lt;b&gt;'
    """
    return escape(printable(text), quote=False)


def cut(text: str, most: int) -> str:
    """The start of a text, and how much is left out."""
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"


def part_row(at: int | str, part: Part, limits: Limits, depth: int = 0, cost: str = "") -> str:
    """A table's row for a part. `depth` counts the sub-agents that it is inside."""
    label = clip(part.label, 40)
    if part.tone == "error":
        label = f"✗\xa0{label}"
    elif part.tone == "tool":
        label = f"↳\xa0{label}"
    body = _text(part, limits.characters)
    if 0 < len(part.picture) <= limits.picture:
        body += f'<img src="{escape(part.picture)}">'
    return table_row(at, "│\xa0" * depth + label, body, part.tone, cost)


def _text(part: Part, most: int) -> str:
    """A long text is folded."""
    laid_out = indented(part.text) if len(part.text) <= most else part.text
    text = part._replace(text=laid_out).named_text
    html = f"<pre>\n{safe(cut(text, most))}</pre>"
    if len(text) <= 400 and text.count("\n") <= 5:
        return html
    start = clip(part._replace(text=unescaped(part.text)).named_text, 160)
    summary = f"<code>{safe(start)}</code> <small>{len(part.text):,} characters</small>"
    return f"<details><summary>{summary}</summary>{html}</details>"


def table_row(at: int | str, label: str, body: str, tone: str, cost: str = "") -> str:
    """A row of three cells: a number, a label, and `body`, which is HTML already."""
    spent = f'<small class="fagent-cost">{safe(cost)}</small>' if cost else ""
    return (
        f'<tr class="fagent-{escape(tone)}"><td>{at}</td>'
        f"<td {_LEFT}><b><code>{safe(label)}</code></b></td><td {_LEFT}>{spent}{body}</td></tr>"
    )


def gap_row(text: str) -> str:
    """A row that says what is left out."""
    return table_row("⋮", "", f"<code>{safe(text)}</code>", "gap")


def first_rows(rows: Iterable[str], count: int, most: int) -> list[str]:
    """The first `most` of `count` rows, and a row that counts the rest."""
    shown = list(islice(rows, most))
    if count > most:
        shown.append(gap_row(f"and {count - most:,} more"))
    return shown


def table(rows: Sequence[str]) -> str:
    """Rows of HTML as a table. With no rows there is no table."""
    return f"<table>{''.join(rows)}</table>" if rows else ""
