"""A real Chromium, and a real JupyterLab on loopback."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[2]


# Playwright keeps an event loop running in this thread, so it must not outlive a module.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that keeps the addresses it asks for, and the errors of its scripts."""
    page = browser.new_page(viewport={"width": 1300, "height": 1000})
    page.fetched, page.errors = [], []
    page.on("request", lambda request: page.fetched.append(request.url))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    yield page
    page.close()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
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
        while "is running at" not in (home / "log").read_text():
            assert server.poll() is None, (home / "log").read_text()
            time.sleep(0.1)
        port = json.loads(next(home.glob("RUNTIME/jpserver-*.json")).read_text())["port"]
        yield SimpleNamespace(home=home, url=f"http://127.0.0.1:{port}", token=token)
    finally:
        server.terminate()
        server.wait()
