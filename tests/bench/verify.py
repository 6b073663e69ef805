"""How many states `verify` checks in a second: python -m tests.bench.verify"""

from fagent import Agent
from fagent.rules import approval
from fagent.testing import verify
from tests.bench.workload import best, table
from tests.testing.test_verify import LOOK, SIXTY, capped_by, look, never, refund, refunded


def row(name, rules):
    agent = Agent(never, [refund, look], rules=rules)
    counts = []
    seconds = best(lambda: counts.append(verify(agent, lambda s: True, [SIXTY, LOOK])), repeats=3)
    return name, f"{counts[0]:,}", f"{counts[0] / seconds:,.0f}"


table(
    ("Rules", "States", "States a second"),
    row("A cap", [capped_by(refunded)]),
    row("A cap and an approval", [capped_by(refunded), approval(refund)]),
)
