"""The lessons run with no model, and say what their stored outputs say."""

import json

import pytest

from tests.notebook.lessons import LESSONS, executed

pytestmark = pytest.mark.browser  # they need Jupyter, which comes with the browser's tools

NO_MODEL = 'import sys; sys.modules["xllamacpp"] = None\n'


def plain(cell):
    outputs = cell.get("outputs", ())
    return "".join("".join(each.get("text") or each["data"]["text/plain"]) for each in outputs)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_replays_to_its_stored_outputs(path):
    stored = json.loads(path.read_text("utf-8"))["cells"]
    fresh = executed(path, prelude=NO_MODEL).cells
    assert any(map(plain, stored))
    assert [*map(plain, fresh)] == [*map(plain, stored)], "run python -m tests.notebook.lessons"


INTERRUPTED = """
import sys, time
from fagent import Act, Agent, Call, run

def slow() -> str:
    print("working", flush=True)
    time.sleep(60)

run(Agent(lambda think: Act([Call("slow")]), [slow]), "Go")
"""


def test_interrupting_the_kernel_loses_nothing():
    from jupyter_client.manager import start_new_kernel

    kernel, client = start_new_kernel()

    def interrupt(message):
        if message["msg_type"] == "stream":
            kernel.interrupt_kernel()

    try:
        stopped = client.execute_interactive(
            INTERRUPTED, output_hook=interrupt, stop_on_error=False
        )["content"]
        after = client.execute_interactive("", user_expressions={"trace": "sys.last_value.trace"})
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert stopped["ename"] == "KeyboardInterrupt"
    shown = after["content"]["user_expressions"]["trace"]["data"]
    assert shown["text/plain"] == "<Trace of 4 decisions, acting>"  # the last is an Interrupt
