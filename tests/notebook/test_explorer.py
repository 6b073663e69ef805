"""The explorer's Python half."""

import base64
import json
import subprocess
import sys
import zlib

import pytest

from fagent import (
    Agent,
    Ask,
    Finish,
    Journal,
    Observe,
    SetData,
    Trace,
    UsageError,
    run,
    run_many,
)
from fagent.experiments import score
from fagent.notebook import explore, to_html
from fagent.notebook.payload import packed
from fagent.notebook.runs import gathered
from tests.render.runs import HOSTILE, Jot, everything, ruled, turns, weather

ECHO = Agent(lambda think: Finish(think.messages[-1].content))


def unpacked(*traces):
    """Before compression, which would hide repeats."""
    return zlib.decompress(base64.b64decode(packed(gathered(*traces))))


def short():
    return weather().edit(3, Observe("b", "Sunny"))


def test_a_fork_starts_from_the_explorers_position():
    trace = weather()
    explorer = explore(trace)
    assert (explorer.position, explorer.trace) == (8, trace)
    explorer.position = -4
    assert (explorer.position, explorer.state) == (5, trace.states[5])
    fork = run(Agent(lambda think: Finish("Rain.")), after=explorer.trace)
    assert fork[:5] == trace[:5] and fork.answer == "Rain."


def test_the_position_stays_within_the_chosen_branch_and_comes_back():
    explorer = explore(weather(), short())
    explorer.position = 7
    explorer.branch = 1
    assert explorer.trace == short() and explorer.position == 4
    for name, value in (("position", 5), ("branch", 2), ("picked", [2])):
        with pytest.raises(UsageError, match="must be from 0 to"):
            setattr(explorer, name, value)
    explorer.branch = 0
    assert explorer.position == 7


def test_python_picks_runs_from_a_table():
    explorer = explore([short(), turns(9), weather()])
    assert explorer.picked == [] and repr(explorer) == "<Explorer of 3 runs>"
    explorer.position = 2
    assert (explorer.picked, explorer.position) == ([0], 2)
    explorer.picked = [-1, 0]
    assert explorer.picked == [2, 0] and explorer.picked_traces == [weather(), short()]
    explorer.branch = 1
    assert explorer.picked == [1] and explorer.trace == turns(9)
    explorer.picked = []
    assert repr(explorer) == "<Explorer of 3 runs>"


def test_a_choice_that_arrives_late_does_not_undo_a_newer_one():
    explorer = explore(weather())
    moved = {"serial": 1, "picked": [0], "open": True, "branch": 0, "position": 3}
    explorer._handle_custom_msg(moved, [])
    assert explorer.position == 3
    explorer.position = 6
    explorer.set_state({"_choice": moved})
    assert explorer.position == 6


def test_a_batch_a_journal_a_dict_and_a_generator_are_tables(tmp_path):
    batch = run_many(ECHO, ["a", "b"])
    assert explore(batch).traces == explore(iter(batch)).traces == tuple(batch)
    assert explore({"old": batch[0], "new": batch[1]}).names == ("old", "new")
    with Journal(tmp_path / "runs.db") as journal:
        with pytest.raises(UsageError, match="the Journal is empty"):
            explore(journal)
        stored = {id: run(ECHO, f"I am {id}", journal=journal, id=id) for id in ("ann", "bo")}
        explorer = explore(journal)
    assert dict(zip(explorer.names, explorer.traces, strict=True)) == stored


def test_scores_and_meta_become_columns():
    traces = [weather().with_meta(task={"id": "t1"}, big=2**60), short()]
    scores = score(traces, {"good": lambda trace: trace.status == "done"})
    assert explore(scores).traces == tuple(traces)
    columns = json.loads(unpacked(scores))["columns"]
    assert {column["name"]: column["cells"] for column in columns} == {
        "good": {"0": True, "1": False},
        "case": {"0": 0, "1": 1},
        "task.id": {"0": "t1"},
        "big": {"0": "1152921504606846976"},
    }


def test_the_widget_is_displayed_with_a_timeline_to_stand_in_for_it(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda data, **options: shown.append(data))
    explore(weather())._ipython_display_()
    widget, stand_in = shown
    assert widget["text/plain"].startswith("<Explorer at 8 of <Trace of 8 decisions")
    assert "application/vnd.jupyter.widget-view+json" in widget
    assert weather()._repr_html_() in stand_in["text/html"]


@pytest.mark.parametrize("function", [explore, to_html])
@pytest.mark.parametrize(
    "values", [[weather().state], ["run.jsonl"], [None], [[weather(), 1]], [[weather()], weather()]]
)
def test_only_traces_are_explored(function, values):
    with pytest.raises(UsageError, match="takes traces"):
        function(*values)


def jots(count):
    return Trace([SetData("first", 1), *(Jot(f"note {n}") for n in range(count))])


@pytest.mark.parametrize("make", [turns, ruled, lambda count: ruled(count, window=10**6), jots])
def test_size_is_linear_in_the_run(make):
    assert len(unpacked(make(300))) < 11.5 * len(unpacked(make(30)))


def test_a_shared_beginning_is_stored_once():
    trace = turns(200)
    data = json.loads(unpacked(trace, *(trace.then(Ask(f"And {n}?")) for n in range(9))))
    assert len(data["steps"]) == 1 + len(trace) + 9


def test_the_page_is_utf8_whatever_the_trace_holds():
    trace = everything(HOSTILE).with_meta(**{HOSTILE: HOSTILE})
    for html in (to_html(trace).encode(), to_html({HOSTILE: trace}, title=HOSTILE).encode()):
        assert html.count(b"<script") == html.count(b"</script") == 3 and b"<img" not in html


def test_the_page_needs_no_extra_and_the_widget_names_it():
    code = """
import sys
sys.modules["anywidget"] = sys.modules["traitlets"] = None
from fagent import Trace
from fagent.notebook import explore, to_html
print(to_html(Trace())[:15])
explore(Trace())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "<!doctype html>\n"
    assert "MissingExtra" in done.stderr and "'notebook' extra" in done.stderr
