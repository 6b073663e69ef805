"""The runs that a command's argument names: in a file, a folder or a journal."""

from pathlib import Path
from typing import Any

import click

import fagent
from fagent import Trace, UsageError


def traces_in(
    source: str | None, journal: str | None, number: int | None, strict: bool = False
) -> list[Trace[Any]]:
    """The runs in a trace file, a recording or a transcript, or the run with that id."""
    from fagent.store import lines
    from fagent.testing.recordings import exchanges
    from fagent.testing.recordings import files as recordings

    if source is None:
        raise click.UsageError("Name a file, or a run and its --journal.")
    if journal is not None:
        with fagent.Journal(journal, read_only=True) as stored:
            if source in stored or not Path(source).exists():
                return [stored.load(source, strict=strict)]
    if lines.is_database(source):
        raise UsageError(f"{source} is a database. Write: ID --journal {source}")
    if lines.kind_of(source) == "recording":
        traces = [exchanges.trace_of(lane) for lane in recordings.read(source)]
    elif lines.is_ours(source):
        traces = [fagent.load(source, strict=strict)]
    else:
        from fagent.transcripts import read

        traces = read(source)
    if not 0 < (number or 1) <= len(traces):
        raise UsageError(f"{source} has {len(traces)} runs.")
    return traces if number is None else [traces[number - 1]]
