"""Lists of `Run`s, in `run_many` and in a pattern, and `concurrently` beneath them."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from fagent import (
    Agent,
    Finish,
    Journal,
    Run,
    UsageError,
    adrive,
    concurrently,
    drive,
    run,
    run_many,
)
from tests.kit import Counting, add


@pytest.mark.parametrize("stored", [False, True])
def test_forks_and_later_questions_run_in_one_call(stored):
    asked = []

    def model(think):
        asked.append(think.turn)
        return Counting(2)(think)

    agent = Agent(model, [add])
    past = run(agent, "Count.")
    journal = Journal(":memory:") if stored else None
    runs = [Run(agent, after=past[:4]), Run(agent, "Again.", after=past), Run(agent, "Count.")]
    expected = [past, run(agent, "Again.", after=past), past]
    asked.clear()
    assert run_many(runs, journal=journal) == expected and len(asked) == 8
    assert run_many(agent, [*runs[:2], "Count."], journal=journal) == expected
    assert len(asked) == (8 if stored else 16)


def test_forks_of_two_pasts_are_two_stored_runs():
    agent = Agent(lambda think: Finish(think.messages[0].content))
    journal = Journal(":memory:")
    for word in "ab":
        past = run(agent, word)
        for after in (past, past.state):
            assert run_many([Run(agent, "More", after=after)], journal=journal)[0].answer == word


@pytest.mark.parametrize("arguments", [(Agent(print),), (Agent(print), "Hi"), (["Hi"],)])
def test_what_is_no_batch_is_refused(arguments):
    with pytest.raises(UsageError, match="list of prompts"):
        run_many(*arguments)


def async_drive(pattern, **options):
    return asyncio.run(adrive(pattern, **options))


@pytest.mark.parametrize("driver", [drive, async_drive])
def test_a_pattern_has_a_limit_and_keeps_the_other_results(driver):
    working, peaks = [], []

    def model(think):
        working.append(1)
        peaks.append(len(working))
        time.sleep(0.02)
        working.pop()
        return Finish(str(int(think.messages[0].content)))

    def pattern():
        nested = yield [[Run(Agent(model), "1")], Run(Agent(model), "2")]
        assert (nested[0][0].answer, nested[1].answer) == ("1", "2")
        try:
            yield [Run(Agent(model), prompt) for prompt in "x12345"]
        except ValueError as error:
            return error.batch

    batch = driver(pattern(), concurrency=2)
    assert [trace.state.answer for trace in batch] == [None, *"12345"] and max(peaks) <= 2


async def test_cancelling_a_pattern_cancels_its_runs():
    async def model(think):
        await asyncio.sleep(600)

    def pattern():
        yield [Run(Agent(model), "Hi")] * 3

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(adrive(pattern()), 0.05)


def test_concurrently_starts_nothing_after_an_error_and_draws_no_bar_in_a_log(capsys):
    begun = []

    async def work(number):
        begun.append(number)
        await asyncio.sleep(0.01)
        return 1 / number

    assert concurrently(work, [1, 2, 4], label="sums") == [1, 0.5, 0.25]
    with pytest.raises(ZeroDivisionError):
        concurrently(work, range(100), 2)
    assert len(begun) < 50 and capsys.readouterr() == ("", "")


NESTED_BARS = """
import time
from fagent import concurrently
inner = lambda _: concurrently(time.sleep, [0.4, 0.4], 1, label="inner")
results = concurrently(inner, "ab", label="[outer]")
"""


def test_a_terminal_gets_one_bar():
    import pty

    reader, terminal = pty.openpty()
    command = [sys.executable, "-c", NESTED_BARS]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}):
        os.close(terminal)
        drawn = b""
        with suppress(OSError):  # the end of a terminal's output
            while piece := os.read(reader, 4096):
                drawn += piece
    os.close(reader)
    assert b"[outer]" in drawn and b"2/2" in drawn and b"inner" not in drawn


@pytest.mark.browser  # it needs Jupyter, which comes with the browser's tools
def test_a_notebook_gets_one_bar_which_then_goes():
    from jupyter_client.manager import start_new_kernel

    kernel, client = start_new_kernel()
    messages = []
    try:
        client.execute_interactive(NESTED_BARS, output_hook=messages.append)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    shown = [message["content"]["data"] for message in messages if "data" in message["content"]]
    assert "<progress" in shown[0]["text/html"] and shown[-1] == {"text/plain": ""}
    assert "inner" not in str(shown)
