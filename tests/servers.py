"""Real servers on loopback, from the programs on PATH."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(0.02)
    return value


class Postgres:
    def __init__(self, folder):
        self.data, self.port, self._numbers = Path(folder, "data"), free_port(), itertools.count()
        self.user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(folder, self.user)
        self._do("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def _do(self, program, *arguments):
        command = [program, "-D", self.data, *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.data.parent}"
        self._do("pg_ctl", "-w", "-l", self.data.parent / "log", "-o", options, "start")

    def stop(self):
        self._do("pg_ctl", "-w", "-m", "immediate", "stop")

    def new_database(self):
        import psycopg

        base, name = f"postgresql://test@127.0.0.1:{self.port}", f"test{next(self._numbers)}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{base}/{name}"


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def temporal():
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = ["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
    ready = [
        "temporal",
        "operator",
        "namespace",
        "describe",
        "-n",
        "default",
        f"--address=127.0.0.1:{port}",
    ]
    with subprocess.Popen(command, **quiet) as server:
        try:
            until(lambda: subprocess.run(ready, **quiet).returncode == 0)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()
