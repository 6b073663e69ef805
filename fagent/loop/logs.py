"""The `fagent` logger. `logging` is slow to import, and has no listener until it is imported."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from fagent.core.decisions import Observe, innermost
from fagent.core.state import State, open_call, within
from fagent.core.text import clip
from fagent.trace import Trace

if TYPE_CHECKING:
    from logging import Logger


@cache
def logger() -> "Logger":
    import logging

    (own := logging.getLogger("fagent")).addHandler(logging.NullHandler())
    return own


def wants_steps() -> bool:
    return "logging" in sys.modules and logger().isEnabledFor(sys.modules["logging"].INFO)


def log_step(before: State, trace: Trace[Any]) -> None:
    """What happened and how long it took, with none of the content."""
    path, decision = innermost(trace[-1])
    what = type(decision).__name__
    if isinstance(decision, Observe):
        *route, call_id = *path, *decision.call_id.split("/")
        slot = open_call(within(before, route), call_id)
        what += f" {slot and slot.call.name}" + " failed" * decision.error
    seconds = getattr(decision, "seconds", 0.0)
    where = f" in {'/'.join(path)}" if path else ""
    extra = {"fagent_step": len(trace) - 1, "fagent_seconds": seconds}
    what = clip(what + where, 200)
    logger().info(
        "%d %s (%.1f ms): %s", len(trace) - 1, what, seconds * 1e3, trace.status, extra=extra
    )
