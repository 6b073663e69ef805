"""`fagent score`."""

import json
import subprocess
import sys

import pytest

from fagent import Agent, Ask, Finish, Journal, Trace, run, save

REWARDS = [("a", 1), ("a", True), ("b", "C"), ("b", 0.0)]
RUNS = [
    Trace([Ask("Hi"), Finish("Hello.")]).with_meta(task=task, marks={"reward": reward})
    for task, reward in REWARDS
]


def score(*arguments):
    command = [sys.executable, "-m", "fagent", "score", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_folder_with_a_run_that_has_no_score(tmp_path):
    for number, trace in enumerate([*RUNS, Trace([Ask("Hi")])]):
        save(trace, tmp_path / f"{number}.jsonl")
    done = score(tmp_path, "--key", "marks.reward", "--case", "task")
    assert "4 runs of 2 cases" in done.stdout and "Left out 1 of 5" in done.stderr
    assert "75.0%" in done.stdout and "50.0%" in done.stdout
    for key, advice in [("reward", "marks.reward"), ("marks", "marks.reward"), ("task", "number")]:
        refused = score(tmp_path, "--key", key)
        assert refused.returncode == 2 and advice in refused.stderr


def test_a_journal_as_json(tmp_path):
    with Journal(tmp_path / "runs.db") as journal:
        for number, trace in enumerate(RUNS):
            run(Agent(print), after=trace, journal=journal, id=f"night/{number}")
        run(Agent(print), after=RUNS[-1], journal=journal, id="day/0")
    options = ["-k", "marks.reward", "--case", "task", "--json"]
    line = json.loads(score("night/", "--journal", tmp_path / "runs.db", *options).stdout)
    assert (line["mean"], line["pass_k"]) == (0.75, [0.75, 0.5])
    assert json.loads(score(tmp_path / "runs.db", *options).stdout)["runs"] == 5


@pytest.mark.shared
def test_a_benchmarks_own_log(shared):
    log = shared / "data" / "logs" / "tau2-bench" / "retail.json"
    rewards = [run["reward_info"]["reward"] for run in json.loads(log.read_text())["simulations"]]
    line = json.loads(score(log, "-k", "reward", "--json").stdout)
    assert line["mean"] == pytest.approx(sum(rewards) / len(rewards))
