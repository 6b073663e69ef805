"""Tools: plain functions, other kinds, and the built-in ones."""

from typing import TYPE_CHECKING

from fagent.core.extras import later
from fagent.tools.kinds import Context, Result, SubAgent, Tool, describe, invoke, list_tools, tool
from fagent.tools.results import to_text

if TYPE_CHECKING:
    pass
else:
    __getattr__ = later(__name__, {})

__all__ = [
    "Context",
    "Result",
    "SubAgent",
    "Tool",
    "describe",
    "invoke",
    "list_tools",
    "to_text",
    "tool",
]
