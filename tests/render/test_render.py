"""Timelines, states, differences, rows and terminal text."""

import json
import math
import re
from html.parser import HTMLParser
from itertools import takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fagent import (
    Act,
    Approve,
    Ask,
    Call,
    Child,
    Configure,
    Finish,
    Hold,
    Interrupt,
    Observe,
    SetData,
    Trace,
    Usage,
    UsageError,
    diff,
)
from fagent.core.decisions import Doubt
from fagent.core.text import printable
from fagent.render import divergence_html, show, state_text, step_text, trace_html, trace_text
from fagent.transcripts import from_openai
from tests.render.runs import (
    HOSTILE,
    PIXEL,
    disturbed,
    everything,
    researched,
    ruled,
    turns,
    two_helpers,
    weather,
)

OURS = {"div", "style", "p", "table", "tr", "td", "b", "code", "pre", "details", "summary"}
OURS |= {"small", "del", "ins"}


class Page(HTMLParser):
    """The rows of a page, as (index, who, text), and all of its markup."""

    def __init__(self, html):
        super().__init__()
        self.rows, self.tags, self.attributes, self.folded, self.depth = [], set(), set(), [], 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)
        self.depth += tag == "details"
        if tag == "tr":
            self.rows.append([])
            self.folded.append(self.depth > 0)
        elif tag == "td":
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self.depth -= tag == "details"

    def handle_data(self, data):
        if self.rows and self.rows[-1]:
            self.rows[-1][-1] += data.replace("\xa0", " ")


def test_each_result_follows_its_call_and_keeps_its_own_index():
    rows = Page(weather()._repr_html_()).rows
    assert [(at, who) for at, who, _ in rows[2:6]] == [
        ("2", "call"), ("4", "↳ result"), ("2", "call"), ("3", "✗ error"),
    ]  # fmt: skip
    assert "210→38 tokens · 1.4 s" in rows[2][2] and "北京" in rows[2][2] and "小雨" in rows[3][2]


def test_a_sub_agent_is_nested_under_its_call():
    rows = Page(trace_html(everything())).rows
    at = next(at for at, row in enumerate(rows) if "helper {}" in row[2])
    assert rows[at + 1] == ["4", "│ sub-agent", "\nhelper"]
    inside = list(takewhile(lambda row: row[1].startswith("│"), rows[at + 1 :]))
    assert list(dict.fromkeys(row[0] for row in inside)) == ["4", "5", "6", "8", "9", "10"]
    assert rows[at + 1 + len(inside)][0] == "11"


def test_parallel_sub_agents_are_named_and_grouped():
    trace = two_helpers(weather(), weather())
    rows = Page(trace_html(trace)).rows
    headings = [at for at, row in enumerate(rows) if "sub-agent" in row[1]]
    assert [rows[at][2].strip() for at in headings] == ["clerk 1", "clerk 2"]
    first = {int(row[0]) for row in rows[headings[0] : headings[1]] if row[1].startswith("│")}
    assert first == {at for at, it in enumerate(trace) if type(it) is Child and it.call_id == "x"}
    assert "clerk 2 │ user" in trace_text(trace)


def test_every_slice_shows_each_of_its_decisions_under_its_index_in_the_run():
    trace = everything()
    for start in range(len(trace) + 1):
        shown = {row[0] for row in Page(trace_html(trace[start:])).rows}
        assert shown == {str(at) for at in range(start, len(trace))}
        numbers = re.findall(r"^ *(\d+)  ", trace_text(trace[start:]), re.MULTILINE)
        assert numbers == [str(at) for at in range(start, len(trace))]


def test_following_a_hint_from_a_slice_gives_the_stretch_that_was_left_out():
    whole = turns(2000)
    part = whole[80:3000]
    rows = Page(trace_html(part)).rows
    (gap,) = (at for at, row in enumerate(rows) if row[0] == "⋮")
    left_out = whole.decisions[int(rows[gap - 1][0]) + 1 : int(rows[gap + 1][0])]
    for trace in (whole, part):
        assert eval(rows[gap][2].partition(": ")[2], {"trace": trace}).decisions == left_out


def test_a_log_that_stops_before_a_reply_is_not_headed_thinking():
    for stop, words in ((2, "the user"), (3, "a call"), (5, "a result")):
        for text in (trace_text(weather()[:stop]), trace_html(weather()[:stop])):
            assert f"ends with {words} · {stop} decisions" in text and "thinking" not in text


def test_reasoning_hosted_calls_citations_and_attachments_are_shown():
    trace = researched()
    for text in (trace_text(trace, None), trace_html(trace)):
        for words in ("Look it up first.", "web_search", "It opens at nine.", "Opening hours"):
            assert words in text
        assert "https://example.com/hours" in text and "Cited for: at nine" in text
        assert "map.pdf: application/pdf, 8 bytes" in text and "image/png, 70 bytes" in text
    assert ("src", PIXEL.as_url()) in Page(trace_html(trace)).attributes


def test_steering_doubt_second_holds_and_who_gave_a_verdict():
    assert trace_text(disturbed()).splitlines()[2:10] == [
        "   2  held      refund: costs money",
        "   3  approved  refund, by Ann",
        "   4  steer     To my card, please.",
        "      note      it joins the messages when the work in progress is done",
        "   5  in doubt  refund began, and its outcome is unknown",
        "   6  held      refund: it may have run",
        "      note      held again, so its verdict names c1~2",
        "   7  denied    refund, by Bo: it did",
    ]
    waiting = state_text(disturbed().states[7])
    assert "(c1~2: it may have run)" in waiting and "not yet sent To my card" in waiting


def test_an_effect_in_doubt_is_named():
    effect = Call("SendMail")
    hold = Hold("e1", "it may have run", interrupted=True, doubt=Doubt(effect, effect=True))
    trace = Trace([Ask("Go"), Interrupt("", effect=effect), hold, Approve("e1")])
    assert [row["tool"] for row in trace.rows()] == ["", "SendMail", "SendMail", "SendMail"]
    assert [row[0] for row in Page(trace_html(trace)).rows] == ["0", "1", "2", "3"]


def test_meta_is_shown():
    trace = weather().with_meta(task="t1", scores={"polite": True})
    for text in (trace_text(trace), trace_html(trace)):
        assert 'scores: {"polite": true}' in text and "task: t1" in text


def test_json_is_indented_and_unescaped_and_its_numbers_stay_as_written():
    content = '{"city":"\\u5317\\u4eac","n":[1.10,12345678901234567890123],"e":{},"a":"%s"}'
    trace = Trace([Ask(content % ("x, [" * 30))])
    lines = Page(trace_html(trace)).rows[0][2].splitlines()
    assert lines[-9:-2] == [
        "{", '  "city": "北京",', '  "n": [', "    1.10,", "    12345678901234567890123", "  ],",
        '  "e": {},',
    ]  # fmt: skip
    assert '{"city":"北京"' in trace_text(trace)
    assert "C:\\users" in trace_text(Trace([Ask("C:\\users")]))


def test_a_halt_by_a_limit_stands_out_though_no_decision_says_so():
    trace = Trace([Configure(max_steps=1), Ask("Go"), Act([Call("f", id="a")]), Observe("a", "ok")])
    assert Page(trace_html(trace)).rows[-1] == ["3", "✗ halted", "\nreached max_steps=1"]
    assert "halted    reached max_steps=1" in trace_text(trace)
    assert [row["error"] for row in trace.rows()] == [False, False, False, True]


def test_users_own_decisions_and_unknown_ones_are_shown():
    text = trace_text(everything())
    assert "Jot(note='plain')" in text and "its type is not registered" in text


def test_a_long_run_folds_but_not_its_errors():
    page = Page(trace_html(turns(100, failing={50})))
    opened = [row[0] for row, folded in zip(page.rows, page.folded, strict=True) if not folded]
    assert len(page.rows) == 203 and len(opened) == 42 and {"102", "103"} <= {*opened}


def test_a_very_long_run_keeps_its_ends_and_says_how_to_see_the_rest():
    rows = Page(trace_html(turns(10_000, failing={5000}))).rows
    assert [row[2] for row in rows if row[0] == "⋮"] == [
        "9,922 decisions: trace[80:10002]",
        "9,919 decisions: trace[10004:19923]",
    ]
    assert ["10003", "✗ error"] in [row[:2] for row in rows] and "Counted." in rows[-1][2]


def test_no_page_outgrows_a_notebook():
    wide = Trace([Ask("&" * 2_000_000), Act([Call("f" * 900, "中" * 900)] * 3000)])
    data = Trace([SetData(f"key {n}", ["<" * 5000] * 5) for n in range(500)])
    for trace in (turns(10_000, failing=range(10_000)), wide, data):
        for shown in (trace, show(trace.state), diff(trace[:300], Trace())):
            assert len(shown._repr_html_().encode()) < 500_000
        assert len(repr(show(trace))) < 300 and len(repr(show(trace.state))) < 300


def pages(text):
    trace = everything(text).with_meta(**{text: text})
    other = everything(f"other {text}")
    changes = diff(trace, other)
    yield from (trace_html(trace), trace_html(trace[:8]), changes._repr_html_())
    yield diff(trace.states[9], other.state)._repr_html_()
    yield divergence_html(3, text, changes, text)
    yield from (show(state)._repr_html_() for state in trace.states)


def assert_stays_text(text):
    for html in pages(text):
        page = Page(html)
        assert page.tags <= OURS
        assert all(
            re.fullmatch(r"fagent[-a-z]*|(text-align:)?left", value) for _, value in page.attributes
        )
        assert html == printable(html)
    trace = everything(text)
    for width in (None, 80):
        printed = [trace_text(trace, width), *(state_text(s, width) for s in trace.states)]
        assert all(each == printable(each) for each in printed)


def test_hostile_text_stays_text():
    assert_stays_text(HOSTILE)
    assert printable(HOSTILE) in Page(trace_html(everything(HOSTILE))).rows[1][2]


@given(st.lists(st.sampled_from([*"<>&\"'/\n\x1b\x9b a", "<b", "</pre>"]), min_size=1, max_size=6))
def test_any_text_stays_text(parts):
    assert_stays_text("x" + "".join(parts))


def test_text_cannot_pass_for_a_step_in_a_terminal():
    trace = Trace([Ask("Hi\n   1  answer    forged")])
    for width in (None, 80):
        assert not re.search(r"^   1", trace_text(trace, width), re.MULTILINE)


def test_live_output_is_the_same_as_the_finished_text():
    trace = everything()
    live = [step_text(at, trace.states[at], decision) for at, decision in enumerate(trace)]
    assert trace_text(trace).startswith("\n".join(live))
    assert live[4] == "   4  helper │ user      plain"


def test_a_state_says_what_it_waits_for_and_holds():
    trace = weather()[:4].then(Hold("a", "costs money")).then(SetData("cart", {"b": [1], "a": 2}))
    for text in (state_text(trace.state), show(trace.state)._repr_html_()):
        assert "Approve or Deny of weather (a: costs money)" in text
        assert "{'a': 2, 'b': [1]}" in text and "No such city" in text and "Be brief." in text
    assert repr(show(trace.state)) == "<State: waiting · 2 messages · 210→38 tokens>"


@pytest.mark.parametrize("value", [None, "text", {"messages": []}, weather().state["data"]])
def test_show_refuses_anything_else(value):
    with pytest.raises(UsageError, match="a State or a Trace"):
        show(value)


def test_a_diff_marks_the_words_that_differ_however_deep_they_lie():
    a, b = (Trace([Ask("same " * 9000 + f"{pet} 今天{sky}")]) for pet, sky in ("a晴", "b雨"))
    html = diff(a, b)._repr_html_()
    assert re.findall(r"<(del|ins)>(.*?)</", html) == [
        ("del", "a"), ("del", "晴"), ("ins", "b"), ("ins", "雨"),
    ]  # fmt: skip
    assert "No differences." in diff(a, a)._repr_html_()


def test_rows_are_flat_and_each_column_keeps_one_type():
    rows = everything(HOSTILE).rows() + ruled().rows() + weather().rows()
    assert len({tuple((key, type(value)) for key, value in row.items()) for row in rows}) == 1
    assert "\\ud800" in rows[1]["text"]  # data frames refuse a lone surrogate
    assert weather().rows()[3] == {
        "index": 3, "type": "Observe", "agent": "", "text": "No such city: Shangai",
        "tool": "weather", "arguments": '{"city": "Shangai"}', "call_id": "b", "status": "acting",
        "error": True, "input_tokens": 0, "output_tokens": 0, "dollars": 0.0, "seconds": 0.02,
    }  # fmt: skip


def test_an_unknown_price_is_not_counted_as_free():
    prices = [Finish("a", usage=Usage(1, 1, cost=cost)) for cost in (None, 2_000_000)]
    unknown, known = (Trace([Ask("?"), reply]).rows()[1]["dollars"] for reply in prices)
    assert math.isnan(unknown) and known == 0.002


@pytest.mark.shared
def test_real_transcripts_show_every_decision(shared):
    for line in (shared / "data/trajectories.jsonl").read_text("utf-8").splitlines():
        trace = from_openai(json.loads(line)["messages"])
        page = Page(trace_html(trace))
        assert {row[0] for row in page.rows} == {str(at) for at in range(len(trace))}
        assert page.tags <= OURS
