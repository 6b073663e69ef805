"""The cookbook's coding agent: steered, stopped, watched, recorded, and killed at each point."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fagent import Act, Call, Chat, Finish, Halt, Journal, Observe, Progress, Steer, replay, sent
from fagent.testing import results

ROOT = Path(__file__).parents[1]
CORRECTION = "Leave the tests alone: mend prices.py."
MENDED = "def total(prices):\n    return sum(prices)\n"

# Its log is long, and has the one failure in the middle. While a file `hang` is there, it hangs.
TESTS = """\
import os, time, unittest
from prices import total

class Prices(unittest.TestCase):
    def test_total(self):
        print("\\nstarted")
        for _ in range(600):
            if os.path.exists("hang"):
                time.sleep(0.05)
        for n in range(600):
            print(f"basket {n}:", "WRONG" if n == 300 and total([1, 2]) != 3 else "as expected")
        if total([1, 2]) != 3:
            os._exit(1)
        os._exit(0)
"""


def model(think):
    """It stands in for a model, and acts only on what it is sent."""
    last = next((m for m in reversed(think.messages) if m.role == "tool"), None)
    if last is None or last.error:
        return Act([Call("run_tests")])
    if last.name == "run_tests":
        assert "WRONG" not in last.content and len(last.content) < 1200
        stub_id = re.search(r'id="(\w+)"', last.content)[1]
        return Act([Call("read_result", {"id": stub_id, "search": "wrong"})])
    if last.name == "write_file":
        return Act([Call("run_tests")])
    if "basket 300" not in last.content:
        return Finish("The tests pass.")
    corrected = any(message.content == CORRECTION for message in think.messages)
    path = "prices.py" if corrected else "test_prices.py"
    return Act([Call("write_file", {"file_path": path, "text": MENDED})])


def agent_in(project):
    page = (ROOT / "docs" / "cookbook.md").read_text(encoding="utf-8")
    code = re.search(r"<!-- file: coder.py -->\n```python\n(.*?)^```", page, re.S | re.M)[1]
    names = {"__name__": "coder"}
    exec(code, names)
    return names["coder"](model, project)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "prices.py").write_text("def total(prices):\n    return 0\n")
    (folder / "test_prices.py").write_text(TESTS)
    (folder / "hang").touch()
    return folder


def session(chat, project, see=lambda event: None):
    """The user sees the tests hang, corrects the agent and stops it, and then lets it go on."""
    steered = False
    for event in chat.stream("Make the tests pass.", include=[Progress]):
        see(event)
        if isinstance(event, Progress) and not steered:
            chat.steer(CORRECTION)
            steered = True
        if isinstance(event, Steer):
            chat.cancel()
    assert (chat.state.status, chat.state.reason) == ("halted", "cancelled")
    (project / "hang").unlink()
    for event in chat.stream(include=[Progress]):
        see(event)
    return chat.trace


def assert_mended(trace):
    assert trace.answer == "The tests pass."
    assert [message.content for message in trace.state.messages if message.steering] == [CORRECTION]
    good = [m for m in trace.state.messages if m.role == "tool" and not m.error]
    names = [message.name for message in good]
    assert names == ["run_tests", "read_result", "write_file", "run_tests", "read_result"]
    logs = [message for message in good if message.name == "run_tests"]
    assert "basket 300: WRONG" in logs[0].content and "WRONG" not in logs[1].content
    assert "WRONG" not in sent(trace.states[-2], trace[-1]).messages[logs[0].at].content


def test_it_is_watched_steered_and_stopped(project):
    events = []
    agent = agent_in(project)
    trace = session(Chat(agent), project, events.append)
    assert_mended(trace)
    assert any(isinstance(event, Progress) for event in events)
    assert results(trace)[0].content == "The user stopped the tests."
    assert (project / "prices.py").read_text() == MENDED
    assert replay(trace, agent) == trace


@pytest.mark.recorded
def test_its_recording_replays(project):
    events = []
    assert_mended(session(Chat(agent_in(project)), project, events.append))
    kinds = [type(event) for event in events]
    assert kinds.index(Progress) < kinds.index(Steer) < kinds.index(Observe) < kinds.index(Halt)


KILLED_AT = {
    "progress": lambda event: isinstance(event, Progress),
    "steering": lambda event: isinstance(event, Steer),
    "stopping": lambda event: isinstance(event, Halt),
    "setting aside": lambda event: isinstance(event, Observe) and len(event.content) > 8000,
    "reading what was set aside": lambda event: (
        isinstance(event, Act) and event.calls[0].name == "read_result"
    ),
}


def work_until_killed(point, project):
    def see(event):
        if KILLED_AT[point](event):
            os.killpg(0, signal.SIGKILL)  # this process has a group of its own, with its tests

    journal = Journal(project.parent / "runs.db")
    session(Chat(agent_in(project), journal=journal, id="a"), project, see)


@pytest.mark.parametrize("point", KILLED_AT)
def test_it_resumes_after_a_kill(point, project):
    command = [sys.executable, "-m", "tests.test_coding_agent", point, project]
    killed = subprocess.run(command, cwd=ROOT, start_new_session=True)
    assert killed.returncode == -signal.SIGKILL
    (project / "hang").unlink(missing_ok=True)

    agent = agent_in(project)
    with Journal(project.parent / "runs.db") as journal:
        chat = Chat(agent, journal=journal, id="a")
        before = chat.trace
        assert (before.status == "halted") == (point == "stopping")
        if point == "progress":  # the user had not spoken yet
            chat.steer(CORRECTION)
        trace = chat.ask()
        assert journal.load("a") == trace
    assert_mended(trace)
    assert list(trace)[: len(before)] == list(before)
    assert (project / "prices.py").read_text() == MENDED
    assert (project / "test_prices.py").read_text() == TESTS
    assert replay(trace, agent) == trace


if __name__ == "__main__":
    work_until_killed(sys.argv[1], Path(sys.argv[2]))
