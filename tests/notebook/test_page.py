"""The exported page, in Chromium."""

import pytest

from fagent import (
    Act,
    Ask,
    Call,
    Child,
    Compact,
    Configure,
    Finish,
    Observe,
    SetData,
    Trace,
    sent,
)
from fagent.core.decisions import Reply, innermost
from fagent.core.state import within
from fagent.notebook import to_html
from fagent.render.moments import message_words
from tests.notebook import driving
from tests.render.runs import HOSTILE, Jot, Redact, everything, ruled, turns, weather

pytestmark = pytest.mark.browser


@pytest.fixture
def opened(page, tmp_path):
    path = tmp_path / "run.html"

    def open(*traces):
        path.write_text(to_html(*traces), encoding="utf-8")
        page.goto(path.as_uri())
        page.locator(".explorer").wait_for()
        return page.locator(".explorer")

    yield open
    assert page.errors == [] and set(page.fetched) == {path.as_uri()}


def test_slider_buttons_and_keys(opened):
    driving.use_slider_buttons_and_keys(opened(weather()))


def test_search(opened):
    driving.search(opened(weather()))


def test_compare(opened):
    driving.compare(opened(*driving.forked()))


def test_hostile_text(opened):
    driving.read_hostile_text(opened(everything(HOSTILE)))


def tangled():
    """Histories that change in the middle: by a rider on an early result, and in a sub-agent."""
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
        [ruled(), ruled(window=3), ruled(5), compacted(), ruled()[9:]],
        [everything(), tangled(), tangled()[4:], tangled().edit(5, Child("b", Observe("c", "D")))
         .then(Child("b", Finish("Other")))],
    ],
    ids=["rules", "sub-agents"],
)  # fmt: skip
def test_what_is_shown_as_sent_is_what_the_model_was_sent(opened, traces):
    view = opened(*traces)
    for branch, trace in enumerate(traces):
        view.locator(".tab").nth(branch).click()
        for at, (path, decision) in enumerate(map(innermost, trace)):
            if isinstance(decision, Reply):
                think = sent(within(trace.states[at], path), decision)
                driving.slide(view, at + 1)
                shown = view.locator(".sent .messages pre").all_text_contents()
                assert shown == [message_words(message)[1] for message in think.messages]
                offer = view.locator(".sent > .entry").all_text_contents()
                assert (f"system{think.system}" in offer) == bool(think.system)
                assert any(text.startswith("tools") for text in offer) == bool(think.tools)


def test_changes_to_data_and_setup_are_named(opened):
    view = opened(Trace([SetData("n", 1), SetData("n", True), Jot("a"), Jot("b"), Configure("m")]))
    changes = ("data['n']1", "data['n']1 → True", "data['jots']['a']", "+ ['b']", "modelm")
    for position, change in enumerate(changes, 1):
        driving.slide(view, position)
        assert change in view.locator(".changes").text_content()


def test_a_long_run_draws_only_what_is_in_view_and_all_of_it_can_be_reached(opened):
    view = opened(turns(10_000, failing={100}))
    assert view.locator("*").count() < 600
    view.get_by_label("Next error").click()
    assert "sum 101" in view.locator(".cell.current").inner_text()
    view.get_by_text("173 earlier").click()
    assert view.locator(".messages pre").first.inner_text() == "Count up."


def test_long_text_opens_in_full(opened):
    text = "word " * 5000 + "needle"
    view = opened(Trace([Ask(text)]))
    view.get_by_label("Search").fill("needle")
    view.locator(".decision summary mark").click()
    assert view.locator(".decision pre").text_content() == text


@pytest.mark.parametrize("trace", [Trace(), Trace(state=weather().state)], ids=["empty", "state"])
def test_a_trace_with_no_decisions(opened, trace):
    view = opened(trace)
    assert driving.place(view) == "0 / 0"
    assert view.locator(".messages .entry").count() == len(trace.state["messages"])


def test_nothing_sticks_out_of_a_narrow_page(opened, page):
    page.set_viewport_size({"width": 360, "height": 800})
    view = opened(everything("unbroken" * 60), weather())
    for position in (1, 4, 12):
        driving.slide(view, position)
        for part in (page.locator("html"), view, view.locator(".detail")):
            assert part.evaluate("part => part.scrollWidth <= part.clientWidth")
