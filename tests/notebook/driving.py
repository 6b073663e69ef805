"""What a person does with the explorer. The same steps drive the widget and the exported page."""

from fagent import Finish, Observe
from tests.render.runs import HOSTILE, everything, weather


def forked():
    fork = weather().edit(3, Observe("b", "多云")).then(Observe("a", "小雪"))
    return weather(), fork.then(Finish("都不下雨。"))


def place(view):
    return view.locator("output").inner_text()


def slide(view, position):
    view.get_by_label("Position").fill(str(position))


def use_slider_buttons_and_keys(view):
    assert place(view) == "8 / 8"
    slide(view, 3)
    assert "trace[2] · Act" in view.locator(".decision").inner_text()
    assert "thinking → acting" in view.locator(".changes").inner_text()
    assert "the result of weather" in view.locator(".changes").inner_text()
    for label, to in (("Forward", 4), ("First", 0), ("Back", 0), ("Last", 8), ("Next error", 4)):
        view.get_by_label(label).click()
        assert place(view) == f"{to} / 8"
    view.locator(".cell", has_text="A typo.").click()
    keys = (("ArrowRight", 7), ("ArrowUp", 6), ("ArrowLeft", 5), ("Home", 0), ("e", 4), ("End", 8))
    for key, to in keys:
        view.page.keyboard.press(key)
        assert place(view) == f"{to} / 8"
    view.get_by_label("Position").press("ArrowLeft")
    assert place(view) == "7 / 8"
    view.locator(".plot").click()
    assert place(view) == "4 / 8"


def search(view):
    slide(view, 0)
    view.page.keyboard.press("/")
    view.page.keyboard.type("shangai")  # some of these letters are a notebook's shortcuts
    assert view.get_by_label("Search").input_value() == "shangai"
    assert (place(view), view.locator(".tally").inner_text()) == ("3 / 8", "1 of 2 found")
    assert view.locator(".decision mark").inner_text() == "Shangai"
    for key, to in (("Enter", 4), ("Enter", 3), ("Shift+Enter", 4)):
        view.page.keyboard.press(key)
        assert place(view) == f"{to} / 8"
    for text, tally in (("晴", "1 of 2 found"), (".*(", "0 found"), ("", "")):
        view.get_by_label("Search").fill(text)
        assert view.locator(".tally").inner_text() == tally


def compare(view):
    """Of `forked()`. It ends on the second branch, at position 4."""
    slide(view, 2)
    cells = view.locator(".cell")
    question = cells.filter(has_text="今天下雨吗")
    left, right = (cells.filter(has_text=text).bounding_box() for text in ("No such", "多云"))
    assert question.count() == 1 and question.bounding_box()["width"] > 1.9 * left["width"]
    assert left["y"] == right["y"] and left["x"] < right["x"]
    cells.filter(has_text="都不下雨").click()
    assert place(view) == "6 / 6" and "小雪" in view.locator(".sent").inner_text()
    view.page.keyboard.press("b")
    assert place(view) == "6 / 8" and "小雪" not in view.locator(".sent").inner_text()
    cells.filter(has_text="多云").click()


def read_hostile_text(view):
    """Of `everything(HOSTILE)`."""
    view.get_by_label("Search").fill("<img")
    for position in range(1, len(everything(HOSTILE)) + 1):
        slide(view, position)
        view.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        text = view.locator(".detail").text_content()
        assert '<img src="pixel.png"' in text, position
        assert not set(text) & set("\x1b\x00\r\u202e\ufffd")
        assert view.locator("img, script, a").count() == 0
    assert view.page.evaluate("window.hit") is None
    assert not [url for url in view.page.fetched if "pixel" in url]
