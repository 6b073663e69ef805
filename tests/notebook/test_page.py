"""The exported page, from file://."""

import json
import shutil
import subprocess
import sys
from itertools import count, pairwise
from pathlib import Path

import pytest

import fagent.notebook
from fagent import (
    Act,
    Agent,
    Ask,
    Call,
    Child,
    Compact,
    Configure,
    Finish,
    Journal,
    Observe,
    SetData,
    Trace,
    Usage,
    run,
    save,
    sent,
)
from fagent.core.decisions import Reply, innermost
from fagent.core.state import within
from fagent.notebook import to_html
from fagent.render.parts import message_parts
from tests.notebook.browsers import program, until
from tests.notebook.logs import DATA, airline, forks, run_53
from tests.notebook.scenes import SCENES, column, go, place
from tests.render.runs import Jot, Redact, disturbed, everything, ruled, turns, weather

pytestmark = [pytest.mark.browser, pytest.mark.shared]


@pytest.fixture
def opened(browser, tmp_path):
    """Open what `to_html` makes of some arguments, or a file."""
    numbers = count()

    def open(*arguments, **options):
        path = arguments[0]
        if not isinstance(path, Path):
            path = tmp_path / f"{next(numbers)}.html"
            path.write_text(to_html(*arguments, **options), encoding="utf-8")
        browser.driver.get(path.as_uri())
        return browser.wait_for(".explorer")

    browser.errors.clear()
    yield open
    assert browser.errors == []
    assert browser.js("performance.getEntriesByType('resource').map(it => it.name)") == []


def reloaded(browser, words):
    until(lambda: words in browser.driver.current_url)
    browser.driver.refresh()
    return browser.wait_for(".explorer")


def test_the_javascript_has_no_type_errors():
    folder = Path(fagent.notebook.__file__).parent / "explorer"
    done = subprocess.run([program("tsc"), "-p", folder], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("name", SCENES)
def test_scene(opened, name):
    SCENES[name](opened(*SCENES[name].arguments()))


def test_a_reload_keeps_the_position_and_each_page_has_its_own_title(opened, browser):
    view = opened(*forks())
    assert browser.driver.title == f"3 runs: {run_53()[1].content} · fagent"
    view.press("b", "b", "LEFT", "LEFT")
    assert place(reloaded(browser, "position=26")) == "25 / 27"
    opened(airline()[3])
    assert browser.driver.title == f"{airline()[3][1].content} · fagent"


def test_a_reload_and_the_back_button_keep_the_table(opened, browser):
    view = opened(airline(), title="Airline")
    view.labelled("Sort by steps").click()
    view.labelled("Filter by question").fill("cancel")
    view = reloaded(browser, "cancel")
    runs = column(view, "run")
    wanted = [at for at, trace in enumerate(airline()) if "cancel" in trace[1].content.lower()]
    assert runs == [str(at) for at in sorted(wanted, key=lambda at: len(airline()[at]))]
    view.one("td.question").click()
    assert browser.driver.title.startswith(f"Run {runs[0]}: ")
    assert reloaded(browser, "branch=").one(".tab").text.startswith(f"run {runs[0]} · ")
    browser.driver.back()
    browser.wait_for("tbody tr")
    assert column(browser, "run") == runs and browser.driver.title == "Airline · fagent"


def test_an_address_that_does_not_fit_the_page_opens_what_it_can(opened, browser):
    opened(run_53())
    browser.driver.get(f"{browser.driver.current_url}#runs=7&branch=x&position=900&up=nothing")
    assert place(browser) == "41 / 41"


def shown_by_the_command(tmp_path, *arguments):
    page = tmp_path / "out.html"
    subprocess.run([sys.executable, "-m", "fagent", "show", *arguments, "--html", page], check=True)
    return page


def test_the_command_opens_at_a_position_and_keeps_the_rest_of_the_run(opened, tmp_path):
    save(run_53(), tmp_path / "run.jsonl")
    view = opened(shown_by_the_command(tmp_path, tmp_path / "run.jsonl", "--at", "10"))
    assert place(view) == "9 / 41"


def test_the_command_numbers_many_runs_as_its_run_option_does(opened, browser, tmp_path):
    view = opened(shown_by_the_command(tmp_path, DATA / "trajectories.jsonl"))
    view.labelled("Filter by run").fill("53")
    assert column(view, "question") == [run_53()[1].content]
    assert browser.driver.title == "100 runs in trajectories.jsonl · fagent"


def test_the_command_opens_a_folder_of_logs_in_every_format(opened, tmp_path):
    view = opened(shown_by_the_command(tmp_path, DATA / "logs"))

    def open_run(file):
        view.labelled("Filter by file").fill(file)
        view.one("td.question").click()

    open_run("claude-code/inline-sidechains")
    go(view, 22)
    assert view.one(".row.agent b").text == "Task 2"
    assert "in the sub-agent Task" in view.one(".decision h4").text
    view.one(".search").fill("drwxr-xr-x")
    assert view.one(".decision .code mark.current").in_view()
    view.one(".search").fill("")
    view.one(".back").click()
    open_run("claude-code/thinking")
    go(view, 2)
    assert len(view.one(".decision .reasoning .text").text) == 1433
    view.press("t")
    open_run("inspect/images")
    until(lambda: view.one(".sent img").js("it.naturalWidth") > 1)


def test_the_command_opens_a_journal_and_spares_the_files_that_it_reads(opened, tmp_path):
    with Journal(tmp_path / "runs.db") as journal:
        for id in ("ann", "bo"):
            run(Agent(lambda think: Finish("Hello.")), f"I am {id}", journal=journal, id=id)
    view = opened(shown_by_the_command(tmp_path, "--journal", tmp_path / "runs.db"))
    assert sorted(column(view, "run")) == ["ann", "bo"]
    log = Path(shutil.copytree(DATA / "logs/tau-bench", tmp_path / "logs"), "one-run.json")
    command = [sys.executable, "-m", "fagent", "show", log.parent, "--html", log]
    assert "Name another file" in subprocess.run(command, capture_output=True, text=True).stderr
    assert json.loads(log.read_text("utf-8"))


def test_very_long_texts_can_be_read_and_searched(opened):
    texts = ["line\n" * 200_000, "a" * 10**6, json.dumps("\n" * 10**6), "[" * 5000 + "]" * 5000]
    texts += [" " * 300_000 + "x\ny", "```\n" * 20_001, json.dumps([[n] for n in range(50_000)])]
    view = opened(Trace(it for text in texts for it in (Ask(text), Finish("Seen."))))
    view.one(".search").fill("[49999]")
    assert view.one(".tally").text == "1 of 1 match" and view.one("mark.current").in_view()


def test_a_table_of_a_thousand_runs_can_be_read_to_its_end(opened):
    view = opened([Trace([Ask(f"Question {n}")]) for n in range(1000)])
    assert len(column(view, "run")) == 100
    runs = view.one(".runs")
    until(lambda: runs.js("it.scrollTop = 1e6") and len(column(view, "run")) == 1000)
    view.one("td", "Question 999").click()
    view.press("t")
    assert view.one("td", "Question 999").in_view()


def test_the_tables_figures_and_filters(opened):
    priced = Trace([Ask("?"), Finish("!", usage=Usage(1000, 234, cost=115_402_500), seconds=0.25)])
    view = opened(
        [weather().with_meta(reward=0.5, status="x"), priced.with_meta(reward=1), Trace()]
    )
    assert view.all("tbody tr")[0].texts("td")[3:] == [
        "done",
        "8",
        "1",
        "913",
        "",
        "3.4 s",
        "0.5",
        "x",
    ]
    assert view.all("tbody tr")[1].texts("td")[6:9] == ["1,234", "$0.1154", "250 ms"]
    assert view.texts("th .sort")[-2:] == ["reward", "meta.status"]
    for name, text, runs in (
        ("reward", "<1", ["0"]), ("cost", ">$0.1", ["1"]), ("tokens", "1,234", ["1"]),
        ("errors", "!0", ["0"]), ("status", "=do", []), ("status", "do", ["0", "1"]),
    ):  # fmt: skip
        view.labelled(f"Filter by {name}").fill(text)
        assert column(view, "run") == runs
        view.labelled(f"Filter by {name}").fill("")
    for runs in (["0", "1", "2"], ["1", "0", "2"]):  # an empty cell stays last
        view.labelled("Sort by reward").click()
        assert column(view, "run") == runs


def test_a_slice_is_numbered_as_its_run_is(opened):
    view = opened(run_53()[20:30])
    assert view.texts(".row i") == ["", *map(str, range(20, 30))] and place(view) == "29 / 29"
    assert view.one(".decision h4").text.startswith("trace.whole[29]")


def tangled():
    """Histories that change in the middle: by a tool's decision, and in a sub-agent."""
    calls = [Call("f", id="a"), Call("helper", id="b")]
    inside = [Ask("Inner"), Act([Call("g", id="c")]), Observe("c", "C"), Finish("Inner answer")]
    return Trace(
        [
            Ask("Secret"), Act(calls), Observe("a", "A", decisions=[Redact(0)]),
            *(Child("b", decision) for decision in inside), Observe("b", "B"), Finish("Done"),
        ]
    )  # fmt: skip


def compacted():
    return ruled().then(Ask("More")).then(Compact("So far", 5)).then(Finish("End"))


@pytest.mark.parametrize(
    "traces",
    [
        lambda: [ruled(), ruled(window=3), disturbed(), compacted(), ruled()[9:]],
        lambda: [everything(), tangled(), tangled()[4:], tangled()[5:]],
    ],
    ids=["rules", "sub-agents"],
)
def test_what_is_shown_as_sent_is_what_the_model_was_sent(opened, traces):
    view = opened(*traces())
    for branch, trace in zip(view.all(".column"), traces(), strict=True):
        for at, (path, decision) in enumerate(map(innermost, trace)):
            if isinstance(decision, Reply):
                think = sent(within(trace.states[at], path), decision)
                go(view, at)
                parts = [part for message in think.messages for part in message_parts(message)]
                assert branch.texts(".sent .messages .text") == [p.text for p in parts if p.text]
                system = f"system{think.system}copy"
                assert (system in branch.texts(".setup .entry")) == bool(think.system)
                assert bool(branch.all(".sent .tools")) == bool(think.tools)


def test_changes_to_data_and_setup_are_named(opened):
    steps = [
        SetData("n", 1),
        SetData("n", True),
        Jot("a"),
        Jot("b"),
        Configure("m"),
        Configure("n"),
    ]
    view = opened(Trace(steps))
    changes = ("data.n1", "data.n1 → True", "data.jots['a']", "data.jots[1]b", "", "modelm → n")
    for at, change in enumerate(changes):
        go(view, at)
        assert change in view.one(".changes").text


def test_a_long_run_draws_only_what_is_in_view_and_all_of_it_can_be_reached(opened):
    view = opened(turns(10_000, failing={100}))
    assert view.js("it.querySelectorAll('*').length") < 800
    view.labelled("Next error").click()
    assert "sum 101" in view.one(".row.current").text
    view.one(".earlier", "172 earlier").click()
    assert view.one(".messages .text").text == "Count up."


def test_a_search_opens_a_fold_that_the_user_closed(opened):
    content = json.dumps(
        [{"word": "hay " * 50}] * 200 + [{"deep": {"word": "hay " * 500 + "needle"}}]
    )
    view = opened(Trace([Ask(content)]))
    view.one(".search").fill("needle")
    view.one(".decision .long > summary").click()
    view.one(".search").fill("needl")
    assert view.one("mark.current").in_view()


@pytest.mark.parametrize("trace", [Trace(), Trace(state=weather().state)], ids=["empty", "state"])
def test_a_trace_with_no_decisions(opened, trace):
    view = opened(trace)
    assert place(view) == "start / start"
    assert len(view.all(".decision .user")) == bool(trace.state["messages"])


def test_in_a_narrow_window_branches_stack_and_nothing_sticks_out(opened, browser):
    browser.resize(360, 800)
    try:
        view = opened(*forks(), everything("unbroken" * 60))
        boxes = [branch.box for branch in view.all(".column")]
        assert all(box["width"] > 300 for box in boxes)
        assert all(a["bottom"] <= b["top"] + 1 for a, b in pairwise(boxes))
        go(view, 24)
        dates = view.all(".decision .whole", "2024-05-25")
        assert dates and all(date.js("it.getClientRects().length") == 1 for date in dates)
        for step in (0, 3, 11, 21):
            go(view, step)
            for part in (browser.one("html"), view, *view.all(".detail")):
                assert part.js("it.scrollWidth <= it.clientWidth")
    finally:
        browser.resize(1400, 1100)
