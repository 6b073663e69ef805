"""The explorer: a time-travel debugger for one run or many, in a notebook or as one file.

`runs` reads what the user gives, and `payload` packs it for the JavaScript in `explorer/`.
`page` and `widget` are the two places where that JavaScript runs.
"""

from typing import TYPE_CHECKING, Any

from fagent.notebook.page import to_html
from fagent.notebook.runs import Explorable
from fagent.trace import Trace

if TYPE_CHECKING:
    from fagent.notebook.widget import Explorer

__all__ = ["explore", "to_html"]


def explore(trace: Explorable, *more_traces: Trace[Any]) -> "Explorer":
    """Step through a trace, or through several side by side. Needs the `notebook` extra.

    A list of traces, a dict of them by name, a batch, a journal or `Scores` opens as a table.

    >>> from fagent import Ask, Finish
    >>> explorer = explore(Trace([Ask("2 + 2?"), Finish("4")]))
    >>> explorer.position = 1
    >>> explorer.trace.status
    'thinking'
    """
    from fagent.notebook.widget import Explorer

    return Explorer(trace, *more_traces)
