"""Commands on a journal's runs."""

import shlex
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

import fagent
from fagent import Approve, Deny, Observe, UsageError, held
from fagent.cli.agents import Choice, agent_options, imported
from fagent.cli.running import follow, opened
from fagent.cli.terminal import note, say

_journal = click.option(
    "--journal",
    "place",
    metavar="FILE|URL",
    envvar="FAGENT_JOURNAL",
    default="runs.db",
    help="By default $FAGENT_JOURNAL, or else runs.db.",
)


@click.command()
@click.argument("prefix", default="")
@_journal
@click.option("--status", help="Such as waiting or done.")
@click.option("--since", type=click.DateTime(), help="Changed at or after this local time.")
@click.option("--until", type=click.DateTime(), help="Changed before this local time.")
@click.option("--limit", type=click.IntRange(1), help="At most this many.")
def runs(
    prefix: str,
    place: str,
    status: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int | None,
) -> None:
    """List the stored runs whose ids begin with PREFIX, the last changed first."""
    with fagent.Journal(place, read_only=True) as journal:
        found = journal.runs(prefix, status=status, since=since, until=until, limit=limit)
    lines = (
        f"{r.updated.astimezone():%Y-%m-%d %H:%M:%S}  {r.status:8} {r.decisions:6}  {r.id}"
        for r in found
    )
    say("\n".join(lines)) if found else note("No runs.")


def _existing(place: str, id: str) -> tuple[Any, "fagent.Trace[Any]"]:
    with fagent.Journal(place, read_only=True) as journal:  # so that a typing error makes no file
        trace = journal.load(id, strict=False)
    return opened(place, id)[0], trace


@click.command()
@click.argument("id")
@_journal
@agent_options
def resume(choice: Choice, id: str, place: str) -> None:
    """Go on with a stored run."""
    journal, trace = _existing(place, id)
    follow(choice.made(trace.state["setup"].agent), None, journal, id, None)


def _settle(
    choice: Choice, place: str, id: str, call_id: str | None, verdict: Callable[[str], Any]
) -> None:
    journal, trace = _existing(place, id)
    ids = [call.id for call, _ in held(trace.state)]
    if call_id not in ids and (call_id is not None or len(ids) != 1):
        idle = "No call is held. If the run crashed, `fagent resume` finds the calls in doubt."
        calls = "".join(f"\n  {c.id} {c.name} {c.arguments}" for c, _ in held(trace.state))
        raise UsageError(f"Name one of the held calls:{calls}" if ids else idle)
    decision, stored = verdict(call_id or ids[0]), trace.state["setup"].agent
    if choice.fits(stored):
        return follow(choice.made(stored), decision, journal, id, None)
    with journal.open(id) as log:
        log.step(decision)
    note(f"Stored. To go on: fagent resume {shlex.quote(id)} --agent MODULE:NAME")


@click.command()
@click.argument("id")
@click.argument("call", required=False)
@click.option("--arguments", metavar="JSON", help="Run it with these arguments instead.")
@click.option("--result", help="Do not run it: this is its result.")
@_journal
@agent_options
def approve(
    choice: Choice, id: str, call: str | None, arguments: str | None, result: str | None, place: str
) -> None:
    """Let a held call run, and go on."""
    if arguments is not None and result is not None:
        raise click.UsageError("Give --arguments or --result, not both.")
    _settle(
        choice,
        place,
        id,
        call,
        lambda c: Approve(c, arguments) if result is None else Observe(c, result),
    )


@click.command()
@click.argument("id")
@click.argument("call", required=False)
@click.option("--reason", default="", help="What the model is told.")
@_journal
@agent_options
def deny(choice: Choice, id: str, call: str | None, reason: str, place: str) -> None:
    """Refuse a held call, and go on."""
    _settle(choice, place, id, call, lambda call_id: Deny(call_id, reason))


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
    import signal

    from fagent import temporal

    own, journal = imported(agent), opened(place, None)[0]
    assert journal is not None

    async def serve() -> None:
        stopped = asyncio.Event()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stopped.set))
        loop, client = asyncio.get_running_loop(), await temporal.connect(address)
        async with temporal.worker(
            client, own, journal, task_queue, max_concurrent_activities=concurrency
        ) as serving:
            note(f"Working on the task queue {serving.task_queue}.")
            await stopped.wait()

    asyncio.run(serve())
