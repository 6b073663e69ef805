"""Rules: pure functions `(state, effect) -> Effect | Decision`, given to `Agent(rules=[...])`.

A rule passes its effect on, rewrites it, answers in its place, or wraps it in `Then`.
"""

from fagent.rules.aside import read_result, set_aside
from fagent.rules.base import chain
from fagent.rules.calls import approval, no_repeats, on_interrupted
from fagent.rules.choosing import choose
from fagent.rules.compaction import compact
from fagent.rules.guards import guard_answer, guard_input
from fagent.rules.sizes import estimate_tokens
from fagent.rules.spending import budget
from fagent.rules.windows import window

__all__ = [
    "approval",
    "budget",
    "chain",
    "choose",
    "compact",
    "estimate_tokens",
    "guard_answer",
    "guard_input",
    "no_repeats",
    "on_interrupted",
    "read_result",
    "set_aside",
    "window",
]
