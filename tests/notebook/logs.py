"""Real runs from ../shared, and forks of them."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

from fagent import Finish
from fagent.transcripts import from_openai

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@cache
def airline():
    """100 runs of a customer-service agent, from tau-bench."""
    records = map(json.loads, (DATA / "trajectories.jsonl").read_text("utf-8").splitlines())
    return [
        from_openai(record["messages"]).with_meta(record=int(record["source"].partition("#")[2]))
        for record in records
    ]


def run_53():
    return airline()[52]


EARLY_ANSWER = "I am sorry, but I cannot find the trip without its reservation id."
LATE_ANSWER = "I am sorry, but I cannot find a way to pay. Is there another card that I may use?"


def forks():
    """A run, a fork of it at 4, and a fork at 26 whose prompt has two changes, far apart."""
    trace = run_53()
    system = trace[0].system.replace("2024-05-15", "2024-06-15").replace("50 dollars", "65 dollars")
    early = trace[:4].then(Finish(EARLY_ANSWER))
    late = trace[:26].then(replace(trace[0], system=system)).then(Finish(LATE_ANSWER))
    return trace, early, late
