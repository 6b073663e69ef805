"""The explorer in a notebook."""

from typing import Any

from fagent.core.errors import UsageError
from fagent.core.extras import extra
from fagent.core.state import State
from fagent.notebook.page import asset
from fagent.notebook.payload import packed
from fagent.render import trace_html
from fagent.trace import Trace

with extra("notebook"):
    from anywidget import AnyWidget
    from traitlets import Int, Unicode, observe, validate


class Explorer(AnyWidget):
    """`position` counts the decisions taken, and `branch` says in which trace. Both can be set."""

    _esm = asset("explorer.js")
    _style = Unicode(asset("explorer.css")).tag(sync=True)  # anywidget's `_css` would be global
    _runs = Unicode().tag(sync=True)
    branch = Int(0).tag(sync=True)
    position = Int(0).tag(sync=True)

    def __init__(self, *traces: Trace[Any]) -> None:
        self.traces = traces
        super().__init__(_runs=packed(traces), position=len(traces[0]))

    @property
    def trace(self) -> Trace[Any]:
        """The trace up to the position: `run(agent, after=explorer.trace)` forks there."""
        return self.traces[self.branch][: self.position]

    @property
    def state(self) -> State:
        return self.trace.state

    @validate("branch", "position")
    def _in_range(self, proposal: Any) -> int:
        name, value = proposal.trait.name, proposal.value
        count = len(self.traces if name == "branch" else self.traces[self.branch].states)
        if not -count <= value < count:
            raise UsageError(f"The {name} must be from 0 to {count - 1}, not {value}.")
        return int(value % count)

    @observe("branch")
    def _keep_within_branch(self, change: Any) -> None:
        self.position = min(self.position, len(self.traces[self.branch]))

    def __repr__(self) -> str:
        return f"<Explorer at {self.position} of {self.traces[self.branch]!r}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """With timelines, for wherever the widget cannot run."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        still = {"text/html": "".join(map(trace_html, self.traces)), "text/plain": repr(self)}
        return data | still, metadata
