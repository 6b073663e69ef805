"""Traces, states and differences as rows, as plain text, and as HTML that needs no script.

`steps` gives a `Row` for each decision, and `parts` says what a row holds. Every view, the
explorer included, is drawn from those two.
"""

from fagent.render.diff import diff_html, divergence_html
from fagent.render.frames import rows
from fagent.render.pages import show, state_html, trace_html
from fagent.render.text import state_text, step_text, trace_text

__all__ = [
    "diff_html",
    "divergence_html",
    "rows",
    "show",
    "state_html",
    "state_text",
    "step_text",
    "trace_html",
    "trace_text",
]
