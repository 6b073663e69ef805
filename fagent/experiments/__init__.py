"""Experiments on runs that never touch the world. Each is a function over traces.

>>> from fagent import Ask, Finish, Trace
>>> runs = [Trace([Ask("2 + 2?"), Finish(answer)]) for answer in ("4", "4", "4", "5")]
>>> score(runs, {"right": lambda trace: trace.answer == "4"}).mean()
0.75
"""

from fagent.experiments.backtesting import Backtest, backtest
from fagent.experiments.blaming import Blame, blame
from fagent.experiments.comparing import Comparison, compare
from fagent.experiments.drifting import Drift, drift
from fagent.experiments.evaluating import evaluate
from fagent.experiments.recorded import recorded_tools
from fagent.experiments.scoring import Scores, score
from fagent.experiments.shrinking import shrink

__all__ = [
    "Backtest",
    "Blame",
    "Comparison",
    "Drift",
    "Scores",
    "backtest",
    "blame",
    "compare",
    "drift",
    "evaluate",
    "recorded_tools",
    "score",
    "shrink",
]
