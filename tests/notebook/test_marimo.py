"""The widget in a real marimo on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.notebook.browsers import until
from tests.notebook.scenes import SCENES, go, place

pytestmark = [pytest.mark.browser, pytest.mark.shared]

ROOT = Path(__file__).resolve().parents[2]
APP = """
import marimo

app = marimo.App(width="full")

@app.cell
def _():
    import marimo as mo
    from fagent.notebook import explore
    from tests.notebook.logs import airline
    from tests.notebook.scenes import SCENES
    name = mo.ui.text(placeholder="scene")
    name
    return SCENES, airline, explore, mo, name

@app.cell
def _(SCENES, explore, name):
    explore(*SCENES[name.value].arguments()) if name.value in SCENES else "no scene"
    return

@app.cell
def _(airline, explore, mo, name):
    explorer = mo.ui.anywidget(explore(airline()[:5]))
    explorer if name.value == "reactive" else None
    return (explorer,)

@app.cell
def _(explorer, mo):
    mo.md(f"Chosen: {explorer.picked} at {explorer.position}, {len(explorer.trace)} decisions")
    return
"""


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    home = tmp_path_factory.mktemp("marimo")
    (home / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = os.environ | {"PYTHONPATH": str(ROOT), "MARIMO_SERVER_SKIP_UPDATE_CHECK": "1"}
    env |= {f"XDG_{name}_HOME": str(home) for name in ("CONFIG", "STATE", "CACHE")}
    options = ["--headless", "--host=127.0.0.1", f"--port={port}"]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-u", "-m", "marimo", "run", "app.py", *options]
        server = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log)
    try:
        until(lambda: f":{port}" in (home / "log").read_text() or server.poll() is not None)
        assert server.poll() is None, (home / "log").read_text()
        until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def explorer_of(browser, address):
    browser.driver.get(address)
    until(lambda: browser.wait_for("input[placeholder=scene]").box["height"] > 0)

    def choose(name):
        browser.wait_for("input[placeholder=scene]").click()
        browser.press("CONTROL+a", name, "ENTER")

    def explorer_of(name):
        choose("none")
        until(lambda: not browser.all(".explorer"))
        choose(name)
        return browser.wait_for(".explorer")

    return explorer_of


@pytest.mark.parametrize("name", SCENES)
def test_scene(explorer_of, name):
    SCENES[name](explorer_of(name))


def test_a_cell_that_reads_the_choice_runs_again_when_it_changes(explorer_of, browser):
    view = explorer_of("reactive")
    view.all("td.question")[3].click()
    browser.wait_for(".markdown", "Chosen: [3] at 24, 24 decisions")
    for step in (2, 4, 6):
        go(view, step)
    browser.wait_for(".markdown", "Chosen: [3] at 7, 7 decisions")
    assert place(view) == "6 / 23"
