"""The commands on a journal's runs: `runs`, `resume`, `approve` and `deny`."""

import shlex
from datetime import datetime
from typing import Any

import click

import fagent
from fagent import Agent, Approve, Call, Deny, Observe, Trace, UsageError, held
from fagent.cli.agents import AgentOptions, agent_options
from fagent.cli.following import follow
from fagent.cli.journals import last_config, open_journal
from fagent.cli.terminal import note, say
from fagent.cli.verdicts import require_valid

_journal_option = click.option(
    "--journal",
    "place",
    metavar="FILE|URL",
    envvar="FAGENT_JOURNAL",
    default="runs.db",
    help="By default $FAGENT_JOURNAL, or else runs.db.",
)
_by_option = click.option("--by", metavar="NAME", default="", help="Who decided. It is stored.")


@click.command()
@click.argument("prefix", default="")
@_journal_option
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
    lines = []
    for run in found:
        updated = f"{run.updated.astimezone():%Y-%m-%d %H:%M:%S}"
        lines.append(f"{updated}  {run.status:8} {run.decisions:6}  {run.id}")
    if lines:
        say("\n".join(lines))
    else:
        note("No runs.")


@click.command()
@click.argument("id")
@_journal_option
@agent_options
def resume(options: AgentOptions, id: str, place: str) -> None:
    """Go on with a stored run."""
    agent = options.make_agent(last_config(_load(place, id)))
    follow(agent, None, open_journal(place), id)


@click.command()
@click.argument("id")
@click.argument("call", required=False)
@click.option("--arguments", metavar="JSON", help="Run it with these arguments instead.")
@click.option("--result", help="Do not run it: this is its result.")
@_by_option
@_journal_option
@agent_options
def approve(
    options: AgentOptions,
    id: str,
    call: str | None,
    arguments: str | None,
    result: str | None,
    by: str,
    place: str,
) -> None:
    """Let a held call run, and go on."""
    if arguments is not None and result is not None:
        raise click.UsageError("Give --arguments or --result, not both.")
    if by and result is not None:
        raise click.UsageError("A result is stored with no name. Give --by or --result, not both.")
    trace = _load(place, id)
    waiting = _held_call(trace, call)
    agent = _agent_if_given(options, trace)
    if arguments is not None:
        require_valid(Call(waiting.name, arguments, waiting.id), trace.state, agent)
    verdict = Approve(waiting.id, arguments, by) if result is None else Observe(waiting.id, result)
    _settle(options, agent, place, id, trace, verdict)


@click.command()
@click.argument("id")
@click.argument("call", required=False)
@click.option("--reason", default="", help="What the model is told.")
@_by_option
@_journal_option
@agent_options
def deny(
    options: AgentOptions, id: str, call: str | None, reason: str, by: str, place: str
) -> None:
    """Refuse a held call, and go on."""
    trace = _load(place, id)
    verdict = Deny(_held_call(trace, call).id, reason, by)
    _settle(options, _agent_if_given(options, trace), place, id, trace, verdict)


def _load(place: str, id: str) -> Trace[Any]:
    # Read-only, so that a typing error in the path makes no new journal.
    with fagent.Journal(place, read_only=True) as journal:
        return journal.load(id, strict=False)


def _held_call(trace: Trace[Any], named: str | None) -> Call:
    """The held call that the user named. With only one held, they need name none."""
    calls = [waiting.call for waiting in held(trace.state)]
    if not calls:
        raise UsageError(
            "No call is held. If the run crashed, `fagent resume` finds the calls in doubt."
        )
    matching = [call for call in calls if named is None or call.id == named]
    if len(matching) != 1:
        lines = [f"  {call.id} {call.name} {call.arguments}" for call in calls]
        raise UsageError("\n".join(["Name one of the held calls:", *lines]))
    return matching[0]


def _agent_if_given(options: AgentOptions, trace: Trace[Any]) -> Agent[Any] | None:
    """The run's agent, or None if it needs an option that was not given."""
    config = last_config(trace)
    return None if options.missing_for(config) else options.make_agent(config)


def _settle(
    options: AgentOptions,
    agent: Agent[Any] | None,
    place: str,
    id: str,
    trace: Trace[Any],
    verdict: Approve | Deny | Observe,
) -> None:
    """Store a verdict. Go on with the run too, if the options give its agent."""
    journal = open_journal(place)
    if agent is None:
        missing = options.missing_for(last_config(trace))
        with journal.open(id) as log:
            log.step(verdict)
        note(f"Stored. To go on: fagent resume {shlex.quote(id)} {missing}")
    else:
        follow(agent, verdict, journal, id)
