"""The widget and the timelines, in a real JupyterLab on loopback."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.notebook.browsers import until
from tests.notebook.logs import EARLY_ANSWER
from tests.notebook.scenes import SCENES, go, place

pytestmark = [pytest.mark.browser, pytest.mark.shared]

ROOT = Path(__file__).resolve().parents[2]
IMPORTS = """
import os, time
from fagent import diff, show
from fagent.notebook import explore
from tests.notebook.logs import airline, forks, run_53
from tests.notebook.scenes import SCENES
from tests.render.runs import HOSTILE, everything, weather
"""
PANEL = "jupyterapp.shell.currentWidget"


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    token = secrets.token_hex()
    folders = ("CONFIG", "DATA", "RUNTIME")
    env = os.environ | {f"JUPYTER_{name}_DIR": str(home / name) for name in folders}
    env |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(ROOT), "IPYTHONDIR": str(home / "ipython")}
    options = [
        "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser",
        "--LabApp.news_url=None", "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]  # fmt: skip
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log)
    try:
        until(lambda: "is running at" in (home / "log").read_text() or server.poll() is not None)
        assert server.poll() is None, (home / "log").read_text()
        port = json.loads(next(home.glob("RUNTIME/jpserver-*.json")).read_text())["port"]
        yield SimpleNamespace(home=home, url=f"http://127.0.0.1:{port}", token=token)
    finally:
        server.terminate()
        server.wait()


class Notebook:
    """A notebook of three cells, whose sources a test replaces."""

    def __init__(self, page, lab):
        import nbformat

        self.page = page
        self.name = f"{page.driver.name}.ipynb"
        cells = [nbformat.v4.new_code_cell() for _ in range(3)]
        kernel = {"name": "python3", "display_name": "Python 3"}
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, lab.home / self.name)
        self.url = f"{lab.url}/doc/workspaces/{page.driver.name}/tree/{self.name}?token={lab.token}"
        self.open()

    def open(self):
        self.page.driver.get(self.url)
        self.page.wait_for(".jp-Notebook .jp-CodeCell")
        self.wait_until_idle()

    def wait_until_idle(self):
        status = f"{PANEL}?.sessionContext?.session?.kernel?.status"
        until(lambda: self.page.js(status) == "idle")

    def cell(self, at):
        return self.page.all(".jp-Notebook .jp-CodeCell")[at]

    def queue(self, at, source):
        script = f"""const [at, source] = arguments;
            {PANEL}.content.activeCellIndex = at;
            {PANEL}.content.activeCell.model.sharedModel.setSource(source);
            window.ran = false;
            const queued = (window.queued = jupyterapp.commands.execute("notebook:run-cell"));
            queued.then(() => (window.ran = window.queued === queued));"""
        self.page.driver.execute_script(script, at, source)

    def output(self, at):
        """The output of the cell that was queued last."""
        until(lambda: self.page.js("window.ran"))
        return self.cell(at).one(".jp-OutputArea")

    def run(self, at, source):
        self.queue(at, source)
        return self.output(at)

    def printed(self, source):
        return self.run(1, source).wait_for("pre").text.strip()

    def explorer(self, source):
        view = self.run(0, source).wait_for(".explorer")
        view.js("it.scrollIntoView({block: 'center'})")
        return view


@pytest.fixture(scope="module")
def notebook(browser, lab):
    notebook = Notebook(browser, lab)
    notebook.run(0, IMPORTS)
    return notebook


@pytest.mark.parametrize("name", SCENES)
def test_scene(notebook, name):
    SCENES[name](notebook.explorer(f"explore(*SCENES[{name!r}].arguments())"))
    assert len(notebook.page.all(".jp-Notebook .jp-Cell")) == 3  # no key reached the notebook
    assert notebook.cell(0).one(".fagent-stand-in").box["height"] == 0


def test_python_reads_and_sets_the_choice(notebook):
    view = notebook.explorer("explorer = explore(airline())\nexplorer")
    for box in view.all("tbody input")[4:1:-2]:
        box.click()
    assert notebook.printed("explorer.picked") == "[4, 2]"
    view.one(".compare-runs").click()
    view.press("b")
    go(view, 5)
    assert notebook.printed("explorer.branch, explorer.trace == airline()[2][:6]") == "(2, True)"
    notebook.run(1, "explorer.picked = [52]\nexplorer.position = 26")
    until(lambda: place(view) == "25 / 41")


def test_code_that_is_queued_behind_a_busy_cell_reads_the_latest_position(notebook, lab):
    view = notebook.explorer("explorer = explore(run_53())\nexplorer")
    signal = lab.home / f"{notebook.name}.go"
    notebook.queue(2, f"print('busy')\nwhile not os.path.exists({str(signal)!r}): time.sleep(0.02)")
    notebook.cell(2).wait_for(".jp-OutputArea", "busy")
    for step in (5, 10, 15, 20):
        go(view, step)
    notebook.queue(1, "print(explorer.position)\nexplorer.position = 3")
    notebook.cell(1).wait_for(".jp-InputPrompt", "*")
    signal.touch()
    assert notebook.output(1).wait_for("pre").text.strip() == "21"
    until(lambda: place(view) == "2 / 41")
    assert notebook.printed("explorer.position") == "3"


def test_hostile_text_stays_text_in_timelines_and_styles_stay_inside(notebook):
    html = "<table class=theirs><tr><td><pre class=error><b>x</b></pre></table>"
    theirs = notebook.run(2, f"from IPython.display import HTML\nHTML({html!r})").wait_for(
        ".theirs"
    )
    styles = """[it, ...it.querySelectorAll("*")].map(each => getComputedStyle(each)).map(style =>
        [style.font, style.color, style.padding, style.textAlign].join())"""
    before = theirs.js(styles)
    notebook.explorer("explore(weather())")
    source = "it = everything(HOSTILE)\ndisplay(it, show(it.states[9]), diff(it, weather()))"
    still = notebook.run(1, source)
    until(lambda: ["$a_1$" in text for text in still.texts(".fagent")] == [True] * 3)
    # JupyterLab's own classes must not reach our rows and push their cells aside.
    edges = "[...it.querySelectorAll('td:nth-child(3)')].map(td => td.getBoundingClientRect().left)"
    assert len(set(still.js(edges))) == 1
    assert not still.all("img, script, mjx-container") and still.js("window.hit") is None
    assert len(before) == 6 and theirs.js(styles) == before


def test_a_saved_notebook_shows_timelines_when_it_is_reopened_with_a_new_kernel(notebook):
    notebook.explorer("explore(*forks())")
    notebook.run(1, "explore(airline())").wait_for(".explorer")
    notebook.page.js(f"{PANEL}.context.save().then(() => {PANEL}.sessionContext.shutdown())")
    notebook.open()
    for cell, words in ((notebook.cell(0), EARLY_ANSWER), (notebook.cell(1), "100 runs")):
        cell.js("it.scrollIntoView()")
        error = cell.wait_for(".jp-OutputArea-output", "model not found")  # after two seconds
        until(lambda cell=cell, words=words: words in cell.js("it.innerText"))
        assert error.box["height"] == 0
    notebook.run(2, IMPORTS)
    assert place(notebook.explorer("explore(run_53())")) == "41 / 41"
