"""Traces, states and differences as rows, as plain text, and as HTML that needs no script."""

from fagent.render.moments import rows
from fagent.render.pages import diff_html, divergence_html, show, state_html, trace_html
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
