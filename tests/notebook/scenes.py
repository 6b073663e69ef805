"""What a person does with the explorer. Each scene plays on a page, in JupyterLab and in marimo.

A scene names the arguments of `explore`, and gets the explorer as a `View`.
"""

import json
from dataclasses import replace

from fagent import Act, Ask, Call, Configure, Finish, Observe, ToolSpec, Trace, sent
from fagent.core.decisions import Rewrite
from fagent.core.messages import Message
from tests.notebook.browsers import until
from tests.notebook.logs import EARLY_ANSWER, LATE_ANSWER, airline, forks, run_53
from tests.render.runs import HOSTILE, everything, researched, two_helpers, weather

SCENES = {}


def scene(arguments):
    def register(play):
        play.arguments = arguments
        SCENES[play.__name__] = play
        return play

    return register


def place(view):
    return view.one(".place").text


def go(view, step):
    """Choose `trace[step]` with the slider."""
    view.one(".slider").fill(step + 1)


def column(view, name):
    """The cells of one column of the table."""
    at = view.texts("th .sort").index(name) + 2
    return view.texts(f"tbody td:nth-child({at})")


def stepping_run():
    """In this run, the result at 25 is an error."""
    trace = run_53()
    return Trace([*trace[:25], replace(trace[25], error=True), *trace[26:]])


@scene(lambda: [stepping_run()])
def stepping(view):
    assert place(view) == "41 / 41"
    assert view.one(".tab").text == "ends with the user · 42 decisions"
    assert "###STOP###" in view.one(".decision").text and view.one(".decision").in_view()
    assert view.all(".messages .entry")[-1].in_view("bottom")
    for label, to in (("Back", 40), ("First", "start"), ("Forward", 0), ("Next error", 25)):
        view.labelled(label).click()
        assert place(view) == f"{to} / 41"
    assert view.one(".row.current i").text == "25"
    assert view.one(".decision h4").text.startswith("trace[25] · Observe")
    view.one(".row", "Flight Option 2").click()
    for key, to in (("RIGHT", 24), ("UP", 23), ("LEFT", 22), ("HOME", "start"), ("e", 25)):
        view.press(key)
        assert place(view) == f"{to} / 41"
    view.one(".plot").click()
    assert place(view) == "20 / 41"
    assert {"/", "← →", "Home End", "n N", "e", "o"} <= set(view.texts(".keys kbd"))
    think = sent(run_53().states[40], run_53()[40])
    texts = [
        "\n".join(filter(None, [it.content, *(f"{c.name} {c.arguments}" for c in it.calls)]))
        for it in think.messages
    ]
    assert len(think.system) + sum(map(len, texts)) == 24_626
    assert "up to 24,626 characters" in view.one(".legend").text


@scene(lambda: [run_53()])
def reading_json(view):
    go(view, 21)
    content = run_53()[21].content
    assert len(content) > 8000
    assert json.loads("".join(view.texts(".decision .line"))) == json.loads(content)
    outer, inner = (
        view.one(".decision .line", key) for key in ("flight_number", "available_seats")
    )
    assert view.one(".decision .line", "[").box["left"] < outer.box["left"] == inner.box["left"]
    assert view.one(".decision").in_view() and outer.in_view()
    view.all(".decision .json summary")[1].click()
    assert "2 items" in view.one(".decision details:not([open])").text
    view.press("RIGHT")  # shortcuts work after a click on a fold
    assert place(view) == "22 / 41"
    view.press("LEFT")
    assert len(view.all(".decision details:not([open])")) == 1

    go(view, 10)
    view.all(".sent .long > summary")[-1].click()
    view.press("DOWN", "UP")  # these scroll what was opened
    assert place(view) == "10 / 41"
    view.press("RIGHT", "RIGHT")
    (opened,) = view.all(".sent .long[open]")
    assert '"reservation_id": "UM3OG5",' in opened.texts(".line")
    view.one(".open-all").click()
    assert not view.all(".detail details:not([open])")
    view.press("o")
    assert not view.all(".sent .long[open]")


@scene(lambda: [run_53()])
def copying(view):
    go(view, 12)
    view.one(".decision .copy").click()
    view.wait_for(".decision .copy", "copied")
    view.press("/", "CONTROL+v")
    assert view.one(".search").js("it.value") == run_53()[12].calls[0].arguments
    assert view.one(".tally").text == "1 of 1 match"  # the page has other spacing than the query


TABLE = "| flight | " + " | ".join(f"column {n}" for n in range(30)) + " |\n|---|\n| HAT138 |"
CODE = "```python\ndef fare(x):\n\n    return " + " + ".join(["x"] * 200) + "\n```"
NUMBERS = '{"city": "\\u5317\\u4eac", "2": 1.10, "1": 12345678901234567890123, "code": "a\\n  b"}'


@scene(lambda: [Trace([*researched(), Ask(NUMBERS), Finish(f"See:\n\n{TABLE}\n\nAnd:\n{CODE}")])])
def reading_other_things(view):
    assert [text.strip() for text in view.texts(".decision .code")] == [TABLE, CODE]
    for block in view.all(".decision .code"):
        assert block.js("it.scrollWidth > it.clientWidth") and block.box["height"] < 130
    go(view, 4)
    assert view.texts(".decision .items .line") == [
        '"city": "北京",', '"2": 1.10,', '"1": 12345678901234567890123,', '"code": "a\n  b"',
    ]  # fmt: skip
    assert "北京" in view.one(".row.current").text
    go(view, 3)
    assert view.texts(".decision b") == ["hosted", "result", "answer", "source"]
    go(view, 2)
    until(lambda: view.one(".decision img").js("it.naturalWidth") == 1)
    go(view, 1)
    assert view.one(".decision .reasoning .text").text == "Look it up first."
    assert "map.pdf" in view.one(".sent").text


@scene(lambda: [two_helpers(airline()[3][:3], airline()[4][:3])])
def sub_agents(view):
    assert view.texts(".row.agent b") == ["clerk 1", "clerk 2"]
    assert view.texts(".row i") == [
        "", "0", "1", "", "2", "4", "6", "9", "", "3", "5", "7", "8", "10",
    ]  # fmt: skip
    view.one(".row", "gift card balances").click()
    assert "in the sub-agent clerk 2" in view.one(".decision h4").text
    view.press("DOWN")
    assert place(view) == "7 / 10" and "change my flight" not in view.one(".detail").text
    view.press("LEFT")
    assert place(view) == "6 / 10" and "change my flight" in view.one(".detail").text


@scene(lambda: [run_53()])
def searching(view):
    view.labelled("First").click()
    view.press("/", "hat138")  # some of these letters are a notebook's shortcuts
    assert view.one(".search").js("it.value") == "hat138"
    places = []
    tops = set()
    for number in range(1, 7):
        assert view.one(".tally").text == f"{number} of 12 matches"
        assert view.one("mark.current").in_view()
        places.append(place(view).split()[0])
        if places[-1] == "21":
            assert view.texts("mark") == ["HAT138"] * 4
            tops.add(view.one("mark.current").box["top"] - view.one(".decision").box["top"])
        view.press("ENTER")
    assert places == ["13", "21", "21", "21", "21", "22"] and len(tops) == 4
    view.press("SHIFT+ENTER")
    for label, number in (("Previous match", 5), ("Next match", 6)):
        view.labelled(label).click()
        assert view.one(".tally").text == f"{number} of 12 matches"
    call_id = run_53()[26].calls[0].id
    for query, tally, step in (("extra baggage is", "1 match", 0), (call_id, "2 matches", 26)):
        view.one(".search").fill(query)
        assert (view.one(".tally").text, place(view)) == (f"1 of {tally}", f"{step} / 41")
        assert view.one("mark.current").in_view()
    for query, tally in ((".*(", "0 matches"), ("", "")):
        view.one(".search").fill(query)
        assert view.one(".tally").text == tally and not view.all("mark")


def ruled_fork():
    """A rule adds a message to a request and changes its prompt. There is a tool, too."""
    reminder = Message("user", "Remember the zebra.")
    request = Rewrite(system="Be a giraffe.", messages=(range(3), reminder))
    setup = Configure(system="Be brief.", tools=[ToolSpec("book", "Reserves an okapi.")])
    return run_53()[:4].then(setup).then(Act([Call("book")], request=request))


@scene(lambda: [run_53(), ruled_fork()])
def searching_every_branch(view):
    for query, step in (("zebra", 5), ("giraffe", 5), ("okapi", 4)):
        view.one(".tab").click()
        view.one(".search").fill(query)
        assert (view.one(".tally").text, place(view)) == ("1 of 1 match", f"{step} / 5")
        assert view.texts("mark") == [query] and view.one(".focus mark.current").in_view()
    view.one(".search").fill("changes to my upcoming trip")
    assert view.one(".tally").text == "1 of 1 match"  # in a step that both have


@scene(forks)
def comparing(view):
    whole, early, late = view.all(".column")
    assert whole.box["top"] == late.box["top"] and whole.box["right"] <= early.box["left"] + 1
    for branch, answer in ((early, EARLY_ANSWER), (late, LATE_ANSWER)):
        ending = branch.one(".ending .text")
        assert ending.text == answer and ending.in_view("bottom")
    assert view.texts(".origin") == ["forks from A at 4", "forks from A at 26"]
    assert (late.texts(".prompt del"), late.texts(".prompt ins")) == (["05", "50"], ["06", "65"])
    plot = view.one(".plot").box
    for mark, step in zip(view.all(".plot .fork"), (4, 26), strict=True):
        middle = mark.box["left"] + mark.box["width"] / 2
        assert abs(middle - plot["left"] - plot["width"] * (step + 1) / 42) < 2

    view.labelled("C forks at 26").click()
    assert place(view) == "26 / 27"
    assert late.texts(".row.forked i") == ["26"] and late.one(".row.forked").in_view()
    assert whole.one(".row.current .fork").text == "C forks"
    assert [text.split(" · ")[1] for text in view.texts(".decision h4")] == [
        "Act", "Finish", "Configure",
    ]  # fmt: skip
    assert "extra baggage is 5065 dollars" in late.one(".changes").text
    view.press("f")
    assert place(view) == "4 / 4" and early.texts(".row.forked i") == ["4"]
    assert "4" in late.texts(".row.shared i") and not late.all(".row .fork", "B")

    whole.one(".tab").click()
    go(view, 30)
    for to in ("4 / 4", "27 / 27", "30 / 41"):
        view.press("b")
        assert place(view) == to
    view.one(".together input").click()
    view.press("b", "LEFT", "LEFT", "b", "b")
    assert view.texts(".row.current i") == ["30", "2", "27"]


@scene(lambda: [airline()])
def many_runs(view):
    assert view.texts("th .sort") == [
        "run", "question", "status", "steps", "errors", "tokens", "cost", "time", "record",
    ]  # fmt: skip
    assert place(view) == "100 runs" and column(view, "question")[52] == run_53()[1].content
    lengths = sorted(len(trace) for trace in airline())
    for expected in (lengths, lengths[::-1]):
        view.labelled("Sort by steps").click()
        assert column(view, "steps") == [str(length) for length in expected]
    view.labelled("Filter by steps").click()
    view.press(">=40")
    assert place(view) == f"{sum(length >= 40 for length in lengths)} of 100 runs"
    view.labelled("Filter by steps").fill("")
    view.labelled("Filter by status").fill("!user")
    assert place(view) == "30 of 100 runs"
    view.labelled("Filter by status").fill("")

    view.one(".search").fill("HAT138")
    found = dict(zip(column(view, "run"), column(view, "matches"), strict=True))
    assert found == {"2": "5", "52": "12", "77": "7"}
    view.one("td", run_53()[1].content).click()
    assert (place(view), view.one(".tally").text) == ("13 / 41", "1 of 12 matches")
    view.press("t")
    assert place(view) == "3 of 100 runs"
    for box in view.all("tbody input"):
        box.click()
    view.one(".compare-runs").click()
    assert len(view.all(".column")) == 3 and view.one(".tally").text == "1 of 24 matches"
    assert view.texts(".origin") == ["forks from A at 1"] * 2


def hostile_runs():
    trace = everything(HOSTILE).with_meta(**{HOSTILE: HOSTILE, "__proto__": 1})
    return {HOSTILE: trace, "other": weather().edit(3, Observe("b", HOSTILE))}


@scene(lambda: [hostile_runs()])
def text_stays_text(view):
    def check():
        shown = view.js("it.textContent.toWellFormed()")
        assert '<img src="pixel.png"' in shown
        assert not set(shown) & set("\x1b\x00\r\u202e\ufffd")
        assert not view.all("img, script, a")

    check()
    view.one(".search").fill("<img")
    view.one("td.question").click()
    view.press("o")
    for step in range(len(everything(HOSTILE))):
        go(view, step)
        check()
        assert "<img" in view.texts(".decision mark") or step == 14, step  # 14 has no text
    assert view.js("window.hit") is None
    assert not view.js("performance.getEntriesByType('resource').some(it => /pixel/.test(it.name))")
