"""The `fagent` logger. `logging` is slow to import, and has no listener until it is imported."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from fagent.core.decisions import Observe, innermost
from fagent.core.state import State, open_call, within
from fagent.core.text import clip, printable
from fagent.trace import Trace

if TYPE_CHECKING:
    from logging import Logger


@cache
def _logger() -> "Logger":
    import logging

    logger = logging.getLogger("fagent")
    logger.addHandler(logging.NullHandler())
    return logger


def wants_steps() -> bool:
    """Whether anyone listens for a line about each step."""
    return "logging" in sys.modules and _logger().isEnabledFor(sys.modules["logging"].INFO)


def log_step(before: State, trace: Trace[Any]) -> None:
    """Log what the last decision was and how long it took, with none of its content."""
    path, decision = innermost(trace[-1])
    what = type(decision).__name__
    if isinstance(decision, Observe):
        open = open_call(within(before, path), decision.call_id)
        if open is not None:
            what += f" {open.call.name}"
        if decision.error:
            what += " failed"
    if path:
        what += f" in {'/'.join(path)}"
    index = len(trace) - 1
    seconds = getattr(decision, "seconds", 0.0)
    extra = {"fagent_step": index, "fagent_seconds": seconds}
    line = "%d %s (%.1f ms): %s"
    _logger().info(line, index, clip(what, 200), seconds * 1e3, trace.status, extra=extra)


def log_failure(tool_name: str, error: Exception) -> None:
    """Log a tool's exception with its traceback, and with any secret in it masked."""
    from traceback import format_exception

    from fagent.secrets import masked

    traceback = "".join(format_exception(error))
    safe = masked(traceback)
    if safe == traceback:
        _logger().warning("The tool %s raised", printable(tool_name), exc_info=error)
    else:  # a handler would print the exception itself, secret and all
        _logger().warning("The tool %s raised\n%s", printable(tool_name), safe)
