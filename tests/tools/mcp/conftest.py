import os
import subprocess
import sys

import pytest

from fagent.tools import MCP
from tests.tools.mcp.helpers import HERE, TOKEN

TRANSPORTS = ["stdio", "http", "old-http", "sse"]
# The server needs version 2 of the SDK, also when the client under test has version 1.
SERVER_PYTHON = os.environ.get("FAGENT_MCP_PYTHON", sys.executable)


class Hosted:
    """The test server on one transport, with an `MCP` for it."""

    def __init__(self, transport, folder):
        self.transport, self.log, self.port, self.process = transport, folder / "log", 0, None
        self.log.touch()
        self.listen()
        self.mcp = self.client()

    def listen(self):
        if self.transport != "stdio":
            self.stop()
            command = [SERVER_PYTHON, HERE / "server.py", self.log, self.transport, str(self.port)]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
            self.port = int(self.process.stdout.readline())

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()

    def client(self, token=TOKEN, **options):
        if self.transport == "stdio":
            env = {"API_KEY": token, "folder": "/srv/projects/one"}
            return MCP(SERVER_PYTHON, [HERE / "server.py", self.log], env=env, **options)
        headers = {"Authorization": f"Bearer {token}", "folder": "/srv/projects/one"}
        return MCP(url=f"http://127.0.0.1:{self.port}/mcp", headers=headers, **options)

    def noted(self, word):
        return sum(line.startswith(word) for line in self.log.read_text().splitlines())


def hosting(request, tmp_path_factory):
    hosted = Hosted(request.param, tmp_path_factory.mktemp("mcp"))
    yield hosted
    hosted.mcp.close()
    hosted.stop()


hosted = pytest.fixture(hosting, scope="module", params=TRANSPORTS, name="hosted")
fresh = pytest.fixture(hosting, params=TRANSPORTS, name="fresh")
