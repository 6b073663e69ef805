"""`fagent show`, `diff`, `replay` and `textconv`."""

import sys
from itertools import zip_longest
from typing import Any

import click

import fagent
from fagent import Trace, UsageError
from fagent.cli.agents import imported
from fagent.cli.pages import write_journal_page, write_page
from fagent.cli.sources import errors_option, traces_in
from fagent.cli.terminal import note, say
from fagent.core.text import clip

_journal = click.option("--journal", metavar="FILE|URL", help="Look for runs here, by their ids.")
_id = click.option("--id", help="The run in the journal.")
_run = click.option(
    "--run", "number", type=click.IntRange(1), help="Which run, of a file that has several."
)


def _one(traces: list[Trace[Any]]) -> Trace[Any]:
    if len(traces) > 1:
        raise UsageError(f"There are {len(traces)} runs in the file. Choose one with --run N.")
    return traces[0]


@click.command()
@click.argument("source", metavar="FILE|ID", required=False)
@click.option("--at", type=int, help="Show the state after this many decisions.")
@click.option("--full", is_flag=True, help="Do not cut long texts.")
@click.option("--html", metavar="OUT", help="Write the explorer as one file that works offline.")
@errors_option
@_run
@_journal
@_id
def show(
    source: str | None,
    at: int | None,
    full: bool,
    html: str | None,
    errors: str | None,
    number: int | None,
    journal: str | None,
    id: str | None,
) -> None:
    """Show a trace, a recording, another program's log, a folder of logs, or a stored run."""
    from fagent.render import state_text, trace_text

    journal, source = (journal or source, id) if id else (journal, source)
    if html is not None and journal is not None and source is None and at is number is None:
        return write_journal_page(html, journal)
    traces = traces_in(source, journal, number, errors=errors)
    if at is not None:
        trace = _one(traces)
        if not -len(trace) - 1 <= at <= len(trace):
            raise UsageError(f"The run has {len(trace)} decisions: --at takes 0 to {len(trace)}.")
        if html is None:
            return say(state_text(trace.states[at]))
    if html is not None:
        return write_page(html, traces, at, source, journal)
    for n, trace in enumerate(traces, 1):
        say(
            f"Run {n} of {len(traces)}\n" * (len(traces) > 1)
            + trace_text(trace, None if full else 1000)
        )


@click.command()
@click.argument("a")
@click.argument("b")
@_run
@_journal
def diff(a: str, b: str, number: int | None, journal: str | None) -> None:
    """Show how two runs differ. Exits with 1 if they do."""
    sides = traces_in(a, journal, number), traces_in(b, journal, number)
    diffs = [fagent.diff(*pair) for pair in zip_longest(*sides, fillvalue=Trace[Any]())]
    for n, changes in enumerate(diffs, 1):
        say(f"Run {n}: " * (len(diffs) > 1) + ("\n".join(map(str, changes)) or repr(changes)))
    sys.exit(any(diffs))


@click.command()
@click.argument("source", metavar="FILE|ID", required=False)
@click.option("--agent", metavar="MODULE:NAME", help="Run this agent against the trace.")
@click.option("--live", type=click.Choice(["tools", "model"]), help="What runs for real.")
@_run
@_journal
@_id
def replay(
    source: str | None,
    agent: str | None,
    live: Any,
    number: int | None,
    journal: str | None,
    id: str | None,
) -> None:
    """Replay a run with no model and no tools. With no agent, refold it and check it."""
    if live and not agent:
        raise click.UsageError("--live needs --agent.")
    today = imported(agent) if agent else None  # first, as it may register types of decision
    journal, source = (journal or source, id) if id else (journal, source)
    for trace in traces_in(source, journal, number, strict=True):
        try:
            replayed = trace if today is None else fagent.replay(trace, today, live)
        except fagent.Divergence as divergence:
            note(str(divergence))
            sys.exit(1)
        answer = f": {clip(replayed.state.answer or '', 200)}" if replayed.status == "done" else ""
        done = "Replayed" if today else "Refolded"
        say(f"{done} {len(replayed):,} decisions, {replayed.status}{answer}")


@click.command()
@click.argument("file")
def textconv(file: str) -> None:
    """Print a recording as plain text, for git to show its diff.

    \b
    echo '**/recordings/**/*.jsonl diff=fagent' >> .gitattributes
    git config diff.fagent.textconv 'fagent textconv'
    """
    from fagent.testing.recordings.text import text_of

    say(text_of(file))
