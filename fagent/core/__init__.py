"""The pure core: no I/O, no clock and no randomness. Read `step.py` first."""

# These modules register their transitions with `step` when they are imported.
from fagent.core import editing, setups, stopping, verdicts

__all__ = ["editing", "setups", "stopping", "verdicts"]
