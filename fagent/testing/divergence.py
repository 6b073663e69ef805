"""`Divergence`: today's run is not the recorded one."""

from collections.abc import Sequence

from fagent.core.errors import FagentError
from fagent.core.messages import Call
from fagent.render.diff import Change

_SHOWN = 6


class Divergence(FagentError, AssertionError):
    """`index` is the step that differs, and `changes` say how. `call` is one that has no result.

    >>> print(Divergence(2, "model call 1 is not in the recording", fix="Record it."))
    Step 2: model call 1 is not in the recording.
    Record it.
    """

    def __init__(
        self,
        index: int,
        what: str,
        changes: Sequence[Change] = (),
        fix: str = "",
        call: Call | None = None,
    ) -> None:
        super().__init__(index, what, tuple(changes), fix, call)
        self.index = index
        self.what = what
        self.changes = tuple(changes)
        self.fix = fix
        self.call = call

    def __str__(self) -> str:
        shown = [str(change) for change in self.changes[:_SHOWN]]
        if len(self.changes) > _SHOWN:
            shown.append(f"… and {len(self.changes) - _SHOWN:,} more")
        key = " (- recorded, + now)" if any(c.kind == "changed" for c in self.changes) else ""
        return "\n".join([f"Step {self.index}: {self.what}{key}.", *shown, self.fix]).strip()

    def __repr__(self) -> str:
        return f"<Divergence at step {self.index}: {self.what}>"

    def _repr_html_(self) -> str:
        from fagent.render import divergence_html

        return divergence_html(self.index, self.what, self.changes, self.fix)
