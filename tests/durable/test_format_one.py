from pathlib import Path

import pytest

from fagent import Divergence, load, replay
from fagent.rules import approval
from tests.durable.before_laws import AGENTS

FOLDER = Path(__file__).with_name("format-1-traces")


@pytest.mark.parametrize("name", AGENTS)
def test_a_released_trace_replays_as_it_was_recorded(name):
    trace = load(FOLDER / f"{name}.jsonl")
    replayed = replay(trace, AGENTS[name])
    assert (replayed.status, replayed.state.messages) == (trace.status, trace.state.messages)


def test_a_rule_that_is_new_still_shows():
    agent = AGENTS["calls-in-flight"].replace(rules=[approval("clerk")])
    with pytest.raises(Divergence):
        replay(load(FOLDER / "calls-in-flight.jsonl"), agent)
