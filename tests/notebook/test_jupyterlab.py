"""The widget and the timelines, in JupyterLab with a live kernel."""

import pytest

from tests.notebook import driving

pytestmark = pytest.mark.browser

IMPORTS = """
from fagent import diff, show
from fagent.notebook import explore
from tests.notebook.driving import forked
from tests.render.runs import HOSTILE, everything, weather
"""


class Notebook:
    def __init__(self, page, lab, name, sources):
        import nbformat

        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        kernel = {"name": "python3", "display_name": "Python 3"}
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, lab.home / f"{name}.ipynb")
        page.goto(f"{lab.url}/lab/workspaces/{name}/tree/{name}.ipynb?token={lab.token}")
        page.get_by_text("| Idle").wait_for(timeout=120_000)
        self.page, self.cells = page, page.locator(".jp-Notebook .jp-CodeCell")

    def run(self, at):
        """Run a cell, and give its output."""
        cell = self.cells.nth(at)
        self.runs = getattr(self, "runs", 0) + 1
        cell.locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")
        cell.locator(".jp-InputPrompt", has_text=f"[{self.runs}]").wait_for(timeout=60_000)
        return cell.locator(".jp-OutputArea-output")

    def explorer(self, at):
        view = self.run(at).locator(".explorer")
        view.wait_for()
        return view


def test_the_widget_answers_to_a_person_and_to_python(page, lab):
    sources = [
        IMPORTS + "explorer = explore(*forked())\nexplorer",
        "explorer.branch, explorer.position, explorer.trace[-1].content",
        "explorer.branch, explorer.position = 0, 7",
    ]
    notebook = Notebook(page, lab, "steps", sources)
    view = notebook.explorer(0)
    driving.use_slider_buttons_and_keys(view)
    driving.search(view)
    driving.compare(view)
    assert notebook.cells.count() == 3  # no key reached the notebook
    assert notebook.run(1).inner_text().strip() == "(1, 4, '多云')"
    notebook.run(2)
    view.get_by_text("7 / 8").wait_for()


def test_hostile_text_stays_text_and_styles_stay_inside(page, lab):
    sources = [
        IMPORTS + "from IPython.display import HTML\n"
        "HTML('<table class=theirs><tr><td><pre class=error><b>x</b></pre></table>')",
        "explore(everything(HOSTILE))",
        "trace = everything(HOSTILE)\n"
        "display(trace, show(trace.states[9]), diff(trace, weather()))",
    ]
    notebook = Notebook(page, lab, "hostile", sources)
    theirs = notebook.run(0).locator(".theirs, .theirs *")
    styles = """all => all.map(each => getComputedStyle(each)).map(style =>
        [style.font, style.color, style.background, style.padding, style.textAlign].join())"""
    before = theirs.evaluate_all(styles)
    assert len(before) == 6
    view = notebook.explorer(1)
    driving.read_hostile_text(view)
    still = notebook.run(2)
    assert ["$a_1$" in text for text in still.all_inner_texts()] == [True] * 3
    # JupyterLab's own classes must not reach our rows and push their cells aside.
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().left)"
    assert len(set(still.locator("td:nth-child(3)").evaluate_all(edges))) == 1
    assert still.locator("img, script, mjx-container").count() == 0
    assert page.evaluate("window.hit") is None
    assert not [url for url in page.fetched if "pixel" in url]
    page.mouse.move(0, 0)
    assert theirs.evaluate_all(styles) == before
