"""`fagent worker`."""

from typing import Any

import click

import fagent
from fagent import Agent
from fagent.cli.agents import imported
from fagent.cli.journals import open_journal
from fagent.cli.terminal import note


@click.command()
@click.argument("agent", metavar="MODULE:NAME")
@click.option(
    "--journal",
    "place",
    metavar="URL",
    envvar="FAGENT_JOURNAL",
    required=True,
    help="By default $FAGENT_JOURNAL.",
)
@click.option(
    "--address", help="Temporal's HOST:PORT. By default $TEMPORAL_ADDRESS, or else localhost:7233."
)
@click.option("--task-queue", help="By default fagent- and the agent's name.")
@click.option("--concurrency", type=click.IntRange(1), default=100, help="Runs at once.")
def worker(
    agent: str, place: str, address: str | None, task_queue: str | None, concurrency: int
) -> None:
    """Advance an agent's runs for Temporal, until interrupted. TEMPORAL_* variables apply."""
    import asyncio

    asyncio.run(_serve(imported(agent), open_journal(place), address, task_queue, concurrency))


async def _serve(
    agent: Agent[Any],
    journal: "fagent.Journal",
    address: str | None,
    task_queue: str | None,
    concurrency: int,
) -> None:
    """Work until the process is asked to end."""
    import asyncio
    import signal

    from fagent import temporal

    loop = asyncio.get_running_loop()
    stopped = asyncio.Event()
    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stopped.set))
    client = await temporal.connect(address)
    async with temporal.worker(
        client, agent, journal, task_queue, max_concurrent_activities=concurrency
    ) as serving:
        note(f"Working on the task queue {serving.task_queue}.")
        await stopped.wait()
