import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest

from fagent import Agent, Finish, Usage, UsageError, arun_many, run, run_many
from fagent.patterns import as_tool
from fagent.testing import recording
from tests.kit import Counting, add


def doubler(think):
    return Finish(str(int(think.messages[0].content) * 2), usage=Usage(3, 1))


def amany(*arguments, **options):
    return asyncio.run(arun_many(*arguments, **options))


@pytest.mark.parametrize("many", [run_many, amany])
def test_order_is_kept_concurrency_is_bounded_and_a_failure_stops_nothing(many):
    now, peaks = [], []

    async def model(think):
        now.append(1)
        peaks.append(len(now))
        await asyncio.sleep(0.05)
        now.pop()
        return doubler(think)

    batch = many(Agent(model), ["3", "oops", *"12456"], concurrency=3, progress=True)
    assert [t.state["answer"] for t in batch] == ["6", None, "2", "4", "8", "10", "12"]
    assert 1 < max(peaks) <= 3 and isinstance(batch.errors[1], ValueError)
    assert repr(batch) == "<Batch of 7: 6 done, 1 failed>"


@pytest.mark.parametrize("many", [run_many, amany])
def test_an_interrupted_batch_pays_for_nothing_twice(journal, many):
    asked, interrupts = [], [KeyboardInterrupt]

    def model(think):
        if len(asked) == 7 and interrupts:
            raise interrupts.pop()
        asked.append((think.messages[0].content, think.turn))
        return Counting(2)(think)

    agent = Agent(model, [add])
    with pytest.raises(KeyboardInterrupt) as caught:
        many(agent, list("abcdef"), concurrency=1, journal=journal)
    assert [trace.status for trace in caught.value.batch[:2]] == ["done", "done"]
    batch = many(agent, list("gfedcba"), journal=journal)
    assert len(asked) == len(set(asked)) == 21 and {trace.answer for trace in batch} == {"2 turns"}


def test_a_pool_of_processes(journal):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        batch = run_many(Agent(doubler, [add]), ["1", "x", "3"], executor=pool, journal=journal)
    assert batch[2] == run(Agent(doubler, [add]), "3") and list(batch.errors) == [1]
    assert len(journal.runs(status="done")) == 2


def test_batches_that_differ_do_not_share_answers(journal):
    def asking(helper, **options):
        agent = Agent(
            lambda think: Finish(helper), [as_tool(Agent(doubler, system=helper))], **options
        )
        return partial(run_many, agent, ["q"], journal=journal)

    assert [asking(word)()[0].answer for word in "ab"] == ["a", "b"]
    with pytest.raises(UsageError, match="id="):
        asking("a", deps="u1")()


def test_a_pool_does_not_escape_a_recording(tmp_path):
    with recording(tmp_path / "r.jsonl", "record"), ProcessPoolExecutor(1) as pool:
        run_many(Agent(doubler), ["21"], executor=pool)
    assert '"42"' in (tmp_path / "r.jsonl").read_text()
