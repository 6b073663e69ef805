import os
import sys
import time
from pathlib import Path

from fagent import Act, Agent, Call, Finish, Observe, run
from fagent.models import scripted
from fagent.tools import MCP

HERE = Path(__file__).parent
TOKEN = "tok-5f1c9a7e3b2d4c68"


def old(quirk="plain", **options):
    return MCP(sys.executable, ["-S", HERE / "old_server.py", quirk], **options)


def calling(tools, *calls, **options):
    """An agent that makes these calls, one a turn."""
    return Agent(scripted([*(Act([call]) for call in calls), Finish("done")]), tools, **options)


def results(trace):
    return [decision for decision in trace if isinstance(decision, Observe)]


def result(tool, name, arguments="{}"):
    [only] = results(run(calling([tool], Call(name, arguments)), "go"))
    return only


def offered(state):
    return [spec.name for spec in state["setup"].tools]


def alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def eventually(check):
    deadline = time.monotonic() + 30
    while not check() and time.monotonic() < deadline:
        time.sleep(0.02)
    return check()
