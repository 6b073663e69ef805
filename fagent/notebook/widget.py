"""The explorer in a notebook."""

from typing import Any
from uuid import uuid4

from fagent.core.extras import extra
from fagent.core.state import State
from fagent.notebook.assets import script, style
from fagent.notebook.page import checked_index
from fagent.notebook.payload import packed
from fagent.notebook.runs import Explorable, gathered, static_html
from fagent.render.summaries import counted
from fagent.trace import Trace

with extra("notebook"):
    from anywidget import AnyWidget
    from traitlets import Dict, Int, List, Unicode, observe, validate

# JupyterLab prefers a widget to HTML in the same output, even when the widget's kernel is gone. It
# then shows an error. So the stand-in is an output of its own. It hides the output before it unless
# an explorer is drawn there, and an explorer that is drawn hides its stand-in (see widget.js).
_HIDE_A_DEAD_WIDGET = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .fagent-stand-in)"
    ":not(:has(.fagent-explorer)) { display: none }</style>"
)


class Explorer(AnyWidget):
    """The explorer, and what is chosen in it. Python can read and set the choice.

    `picked` has the indices, in `traces`, of the runs that are open or ticked. `branch` is the
    index of the one in focus, and `position` counts the decisions taken in it.
    """

    _esm = script("widget.js")
    _style = Unicode(style()).tag(sync=True)  # anywidget's `_css` would apply to the whole notebook
    _runs = Unicode().tag(sync=True)
    _stand_in = Unicode().tag(sync=True)  # a CSS class
    # The browser reads and writes only `_choice`. Each side gives a new choice the next `serial`,
    # so a choice that arrives late never undoes a newer one.
    _choice = Dict().tag(sync=True)
    picked = List(Int()).tag(sync=True)
    branch = Int(0).tag(sync=True)
    position = Int(0).tag(sync=True)

    def __init__(self, trace: Explorable, *more_traces: Trace[Any]) -> None:
        self._gathered = runs = gathered(trace, *more_traces)
        self.traces = runs.traces
        self.names = runs.names
        self._following = False
        self._newest: dict[str, Any] = {"serial": -1}
        picked = [] if runs.as_table else list(range(len(runs.traces)))
        end = len(runs.traces[0])
        choice = {"serial": 0, "picked": picked, "branch": 0, "position": end, "open": bool(picked)}
        super().__init__(_runs=packed(runs), _stand_in=f"fagent-{uuid4().hex}", _choice=choice)
        # While the kernel is busy, a notebook holds back changes to a trait, and code that is
        # queued meanwhile overtakes them. It holds back no message, so the browser sends both.
        self.on_msg(lambda _widget, choice, _buffers: setattr(self, "_choice", choice))

    @property
    def trace(self) -> Trace[Any]:
        """The trace up to the position: `run(agent, after=explorer.trace)` forks there."""
        return self.traces[self.branch][: self.position]

    @property
    def state(self) -> State:
        """The state at the position."""
        return self.trace.state

    @property
    def picked_traces(self) -> list[Trace[Any]]:
        """The whole trace of each run that is picked."""
        return [self.traces[at] for at in self.picked]

    @validate("position")
    def _valid_position(self, proposal: Any) -> int:
        return checked_index("position", proposal.value, self.traces[self.branch].states)

    @validate("branch")
    def _valid_branch(self, proposal: Any) -> int:
        return checked_index("branch", proposal.value, self.traces)

    @validate("picked")
    def _valid_picks(self, proposal: Any) -> list[int]:
        indices = [checked_index("index of a run", at, self.traces) for at in proposal.value]
        return list(dict.fromkeys(indices))

    @observe("_choice")
    def _follow_the_choice(self, change: Any) -> None:
        """A choice keeps a position past the end of a short branch, for the way back."""
        choice = change.new
        if choice["serial"] <= self._newest["serial"]:
            self._choice = self._newest
            return
        self._newest = choice
        self._following = True
        try:
            with self.hold_sync(), self.hold_trait_notifications():
                self.picked = choice["picked"]
                self.branch = choice["branch"]
                self.position = min(choice["position"], len(self.traces[choice["branch"]]))
        finally:
            self._following = False

    @observe("picked", "branch", "position")
    def _choose_from_python(self, change: Any) -> None:
        if self._following:
            return
        old = self._choice
        choice = old | {change.name: change.new, "serial": old["serial"] + 1}
        if choice["branch"] not in choice["picked"]:
            if change.name == "picked" and choice["picked"]:
                choice["branch"] = choice["picked"][0]
            elif change.name != "picked" or not self._gathered.as_table:
                choice["picked"] = [choice["branch"]]
        if change.name != "position" and choice["picked"] != old["picked"]:
            choice["position"] = len(self.traces[choice["branch"]])  # as after a click in the table
        self._choice = choice | {"open": bool(choice["picked"])}

    def __repr__(self) -> str:
        if not self.picked:
            return f"<Explorer of {counted(len(self.traces), 'run')}>"
        return f"<Explorer at {self.position} of {self.traces[self.branch]!r}>"

    def _ipython_display_(self) -> None:
        """Display the widget, and then what stands in for it wherever it cannot run."""
        from IPython.display import display

        data, metadata = self._repr_mimebundle_() or ({}, {})
        display(data, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        body = _HIDE_A_DEAD_WIDGET + static_html(self._gathered)
        html = f'<div class="fagent-stand-in {self._stand_in}">{body}</div>'
        display({"text/html": html, "text/plain": ""}, raw=True)  # type: ignore[no-untyped-call]
