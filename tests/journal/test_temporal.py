"""Real workers on a real Temporal server, with the journal in PostgreSQL."""

import asyncio
import subprocess
import sys
import threading
from collections import Counter

import pytest

from fagent import Agent, Approve, Conflict, Finish, Journal, ModelError, arun, held, temporal
from tests.journal.fleet import agent
from tests.journal.processes import lines
from tests.kit import contents
from tests.servers import until

pytestmark = pytest.mark.temporal


@pytest.fixture
def paid(tmp_path, monkeypatch):
    monkeypatch.setenv("PAID", str(tmp_path / "paid"))
    return lambda: lines(tmp_path / "paid")


@pytest.fixture
def workers(temporal_address, postgres_url, paid, request):
    started = []

    def start():
        options = [
            "--journal",
            postgres_url,
            "--address",
            temporal_address,
            "--task-queue",
            request.node.name,
        ]
        command = [sys.executable, "-m", "fagent", "worker", "tests.journal.fleet:agent", *options]
        started.append(process := subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
async def remote(temporal_address, postgres_url, request):
    with Journal(postgres_url) as journal:
        yield temporal.Remote(
            await temporal.connect(temporal_address), agent, journal, request.node.name
        )


async def test_a_conversation_with_a_held_call(remote, workers):
    worker = workers()
    assert (await remote.run("a 1 0", id="a")).answer == "3 messages"
    waiting = await remote.run("refund", id="a")
    running = remote.client.get_workflow_handle(f"{remote.task_queue}/a")
    assert waiting.status == "waiting" and (await running.describe()).status.name == "COMPLETED"
    assert contents(await remote.run(Approve("r"), id="a")) == ["paid 0", "refunded"]
    with pytest.raises(ModelError, match="no such model") as caught:
        await remote.run("broken 1 0", id="b")
    assert caught.value.trace.status == "thinking"
    worker.terminate()
    assert worker.wait(30) == 0


async def test_cancelling_keeps_the_running_tools_result(remote, workers, paid):
    workers()
    await remote.start("a 99 3", id="a")
    await asyncio.to_thread(until, paid)
    await remote.start("a 99 3", id="a")
    with pytest.raises(Conflict):
        await remote.start("another question", id="a")
    waiting = asyncio.create_task(remote.result("a"))
    trace = await remote.cancel("a")
    assert trace.state["reason"] == "cancelled" and len(contents(trace)) == len(paid())
    assert await waiting == await remote.result("a") == trace


async def test_a_workflow_that_an_operator_ends_leaves_a_halted_run(remote):
    await remote.start("a 1 0", id="a")
    await remote.client.get_workflow_handle(f"{remote.task_queue}/a").terminate()
    assert (await remote.result("a")).status == remote.journal.load("a").status == "halted"


async def test_the_heartbeat_goes_on_beside_a_slow_agent_function(remote, monkeypatch):
    beaten = threading.Event()
    monkeypatch.setattr(temporal.activity, "heartbeat", beaten.set)

    def agent_for(id):
        text = f"{id}: {beaten.wait(4)}"
        return Agent(lambda think: Finish(text))

    async with temporal.worker(remote.client, agent_for, remote.journal, remote.task_queue):
        assert (await remote.run("q", id="a")).answer == "a: True"


async def test_200_runs_survive_a_killed_worker(remote, workers, paid):
    doomed, _ = workers(), workers()
    starting = asyncio.gather(*(remote.start(f"r{n} 5 0.3", id=f"r{n}") for n in range(200)))
    await asyncio.to_thread(until, lambda: len(paid()) >= 500, 200)
    doomed.kill()
    await starting
    traces = [await remote.result(f"r{n}") for n in range(200)]
    assert max(Counter(paid()).values()) == 1
    local = await asyncio.gather(*(arun(agent, f"r{n} 5 0.3") for n in range(200)))
    for trace, expected in zip(traces, local, strict=True):
        if trace.status == "done":
            assert trace.state == expected.state
        else:
            assert "may have taken effect" in held(trace.state)[0].reason
    assert {trace.status for trace in traces} == {"done", "waiting"}


async def test_2000_turns_and_a_question_of_3_mb(remote, workers):
    workers()
    assert (await remote.run("a 2000 0 " + "x" * 3_000_000, id="a")).answer == "4001 messages"
    history = await remote.client.get_workflow_handle(f"{remote.task_queue}/a").fetch_history()
    assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert sum(event.ByteSize() for event in history.events) < 200_000
