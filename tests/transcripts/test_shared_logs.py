"""Real logs of every format, against their right readings."""

import json
import re

import pytest

from fagent import Act, Agent, Child, Finish, Observe, load, run, save
from fagent.testing import check_laws
from fagent.transcripts import LogWarning, read, to_atif
from tests.conftest import SHARED

pytestmark = pytest.mark.shared
LOGS = SHARED / "data/logs"
EXPECTED = LOGS / "expected.jsonl"
ROWS = (
    [json.loads(line) for line in EXPECTED.read_bytes().splitlines()] if EXPECTED.exists() else []
)
each_log = pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])


def called(trace):
    return [call.name for d in trace if isinstance(d, Act) for call in d.calls]


def failures(trace):
    return sum(isinstance(d, Observe) and d.error for d in trace)


def last_text(trace):
    texts = [d.text for d in trace if isinstance(d, Act | Finish) and d.text.strip()]
    return texts[-1][:60] if texts else None


def test_every_log_has_a_row():
    assert len(ROWS) == 47


@each_log
def test_a_log_is_read_right(row):
    traces = read(LOGS / row["file"])
    found = {
        "runs": len(traces),
        "calls": called(traces[0]),
        "plain_calls": [name for name in called(traces[0]) if name != "tool_search"],
        "errors": failures(traces[0]),
        "last_text": last_text(traces[0]),
        "total_calls": sum(len(called(trace)) for trace in traces),
    }
    expected = {key: row[key] for key in found if row.get(key) is not None}
    assert {key: found[key] for key in expected} == expected
    if row["errors"] is None and "failed" not in row.get("note", ""):
        assert found["errors"] == 0


@each_log
def test_its_runs_keep_the_laws_and_survive_a_file(row, tmp_path):
    for trace in read(LOGS / row["file"]):
        check_laws(trace)
        save(trace, tmp_path / "trace")
        loaded = load(tmp_path / "trace")
        assert (loaded, loaded.meta) == (trace, trace.meta)


@each_log
def test_a_run_can_be_forked_at_any_reply_and_continued(row):
    trace = read(LOGS / row["file"])[0]
    agent = Agent(lambda think: Finish(f"Saw {len(think.messages)}."))
    for at, decision in enumerate(trace):
        if isinstance(decision, Act | Finish):
            seen = len(trace.states[at]["messages"])
            assert run(agent, after=trace[:at]).answer == f"Saw {seen}."
    assert run(agent, "And now?", after=trace).answer.startswith("Saw")


@each_log
def test_a_run_comes_back_from_atif(row, tmp_path):
    from atif import Trajectory

    trace = read(LOGS / row["file"])[0]
    Trajectory.model_validate(to_atif(trace))
    (tmp_path / "out.json").write_text(json.dumps(to_atif(trace, tmp_path)))
    [back] = read(tmp_path / "out.json")
    for measure in (called, failures, last_text, lambda run: run.usage):
        assert measure(back) == measure(trace)
    said = [[(m.role, m.content, m.images) for m in t.state["messages"]] for t in (back, trace)]
    assert said[0] == said[1]


def test_the_folder_has_each_run_once_and_names_what_it_skipped():
    with pytest.warns(
        LogWarning, match=r"(?s)skipped 2 of its files.*SOURCES\.md.*expected\.jsonl"
    ):
        traces = read(LOGS)
    files = {trace.meta["fagent.transcripts"]["file"] for trace in traces}
    parts_of_others = {"claude-code/agent-atest01.jsonl", "atif/trajectory.cont-1.json"}
    assert files == {row["file"] for row in ROWS} - parts_of_others
    assert len(traces) == sum(row["runs"] or 1 for row in ROWS) - 2


def test_sub_agents_are_children_and_their_failures_are_their_own():
    [inline] = read(LOGS / "claude-code/inline-sidechains.jsonl")
    ids = dict.fromkeys(d.call_id for d in inline if isinstance(d, Child))
    children = [inline.child(id) for id in ids]
    assert [(len(called(c)), failures(c), c.status) for c in children] == [
        (2, 0, "done"),
        (6, 1, "done"),
    ]
    [apart] = read(LOGS / "claude-code/agent_session.jsonl")
    assert called(apart.child("toolu_task_001")) == ["Bash"]
    assert (apart.usage.input, apart.usage.output) == (500, 140)


@pytest.mark.parametrize(
    ("file", "tokens", "tools"),
    [
        ("atif/trajectory.cont-1.json", (4250, 530), 0),
        ("inspect/generated-weather.eval", (36, 12), 2),
        ("otel-genai/generated-weather.otlp.json", (277, 130), 2),
        ("pydantic-ai/generated-weather.json", (277, 130), 0),
        ("openinference/rag.otlp.json", (629, 19), 0),
        ("gemini/generated-followup.request.json", (0, 0), 2),
    ],
)
def test_usage_and_tools_are_kept(file, tokens, tools):
    [trace] = read(LOGS / file)
    assert (trace.usage.input, trace.usage.output) == tokens
    assert len(trace.state["setup"].tools) == tools


def test_codex_usage_adds_up_to_its_own_last_total():
    path = LOGS / "codex/two-prompts.jsonl"
    payloads = [json.loads(line)["payload"] for line in path.read_bytes().splitlines()]
    total = [p["info"]["total_token_usage"] for p in payloads if p.get("info")][-1]
    [trace] = read(path)
    assert (trace.usage.tokens, trace.usage.cached) == (
        total["total_tokens"],
        total["cached_input_tokens"],
    )


def test_scores_and_ids_are_in_meta():
    assert [t.meta["task_id"] for t in read(LOGS / "tau-bench/airline-first-5.json")] == [*range(5)]
    assert read(LOGS / "tau2-bench/telecom.json")[0].meta["reward_info"]["reward"] == 1.0
    assert read(LOGS / "inspect/tools.eval")[0].meta["epoch"] == 1


def test_errors_marks_the_failures_of_tau_bench():
    traces = read(SHARED / "data/trajectories.jsonl", errors=re.compile("^Error").search)
    assert sum(map(failures, traces)) == 21
