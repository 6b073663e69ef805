import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.models.providers.server import PROVIDERS, Server


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    """Nobody's real keys or addresses take part."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "OLLAMA_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    """A llama.cpp server on loopback, with the embedded model's weights."""
    from fagent.models.weights import default_weights

    if not (program := shutil.which("llama-server")):
        pytest.skip("needs llama-server on PATH")
    folder = tmp_path_factory.mktemp("llama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "-m", default_weights(), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--jinja", "-c", "1024", "-np", "1"]
    command += ["--threads", "1"]  # more would spin against whatever else the machine runs
    url, log = f"http://127.0.0.1:{port}", folder / "log"
    with log.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            while not is_healthy(url):
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            yield url
        finally:
            process.kill()


def is_healthy(url):
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health", timeout=5):
        return True
    return False
