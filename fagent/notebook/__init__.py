"""The explorer: a time-travel debugger for traces, in a notebook or as one file."""

from typing import TYPE_CHECKING, Any

from fagent.notebook.page import to_html
from fagent.trace import Trace

if TYPE_CHECKING:
    from fagent.notebook.widget import Explorer

__all__ = ["explore", "to_html"]


def explore(trace: Trace[Any], *more_traces: Trace[Any]) -> "Explorer":
    """Step through a trace, or through several side by side. Needs the `notebook` extra."""
    from fagent.notebook.widget import Explorer

    return Explorer(trace, *more_traces)
