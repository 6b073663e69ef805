"""The explorer's Python half."""

import base64
import subprocess
import sys
import zlib

import pytest

from fagent import Agent, Ask, Finish, Observe, SetData, Trace, UsageError, run
from fagent.notebook import explore, to_html
from fagent.notebook.payload import packed
from tests.render.runs import HOSTILE, Jot, everything, ruled, turns, weather


def size(*traces):
    """Before compression, which would hide repeats."""
    return len(zlib.decompress(base64.b64decode(packed(traces))))


def test_a_fork_starts_from_the_explorers_position():
    trace = weather()
    explorer = explore(trace)
    assert (explorer.position, explorer.trace) == (8, trace)
    explorer.position = -4
    assert (explorer.position, explorer.state) == (5, trace.states[5])
    fork = run(Agent(lambda think: Finish("Rain.")), after=explorer.trace)
    assert fork[:5] == trace[:5] and fork.answer == "Rain."


def test_the_position_stays_within_the_chosen_branch():
    short = weather().edit(3, Observe("b", "Sunny"))
    explorer = explore(weather(), short)
    explorer.branch = 1
    assert explorer.trace == short and explorer.position == 4
    for name, value in (("position", 5), ("branch", 2)):
        with pytest.raises(UsageError, match=f"{name} must be from 0 to"):
            setattr(explorer, name, value)


def test_the_widget_falls_back_to_a_timeline_and_a_short_repr():
    data, _ = explore(weather())._repr_mimebundle_()
    assert data["text/html"] == weather()._repr_html_()
    assert data["text/plain"].startswith("<Explorer at 8 of <Trace of 8 decisions")
    assert "application/vnd.jupyter.widget-view+json" in data


@pytest.mark.parametrize("function", [explore, to_html])
@pytest.mark.parametrize("value", [[weather()], weather().state, "run.jsonl"])
def test_only_traces_are_explored(function, value):
    with pytest.raises(UsageError, match="takes traces"):
        function(value)


def jots(count):
    return Trace([SetData("first", 1), *(Jot(f"note {n}") for n in range(count))])


@pytest.mark.parametrize("make", [turns, ruled, lambda count: ruled(count, window=10**6), jots])
def test_size_is_linear_in_the_run(make):
    assert size(make(300)) < 11.5 * size(make(30))


def test_a_shared_beginning_is_stored_once():
    trace = turns(200)
    assert size(trace, *(trace.then(Ask(f"And {n}?")) for n in range(9))) < 1.05 * size(trace)


def test_the_page_is_utf8_whatever_the_trace_holds():
    html = to_html(everything(HOSTILE)).encode()
    assert html.count(b"<script") == html.count(b"</script") == 2 and b"<img" not in html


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
