"""Ways to combine agents and tools, built on the public API alone: each reads as an example."""

from fagent.patterns.fallbacks import fallback
from fagent.patterns.runs import best_of, plan_and_execute, revise
from fagent.patterns.searching import tool_search
from fagent.patterns.skill_folders import skills
from fagent.patterns.teams import as_tool, handoff

__all__ = [
    "as_tool",
    "best_of",
    "fallback",
    "handoff",
    "plan_and_execute",
    "revise",
    "skills",
    "tool_search",
]
