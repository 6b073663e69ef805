"""The runs that a command's argument names: in a file, a folder or a journal."""

import re
import warnings
from pathlib import Path
from typing import Any

import click

import fagent
from fagent import Trace, UsageError
from fagent.cli.terminal import note

errors_option = click.option(
    "--errors",
    metavar="PATTERN",
    help="In a log with no mark for failures, mark the results that match this regular expression.",
)


def traces_in(
    source: str | None,
    journal: str | None,
    number: int | None,
    strict: bool = False,
    errors: str | None = None,
) -> list[Trace[Any]]:
    """The runs in a trace file, a recording, a log or a folder, or the run with that id."""
    if source is None:
        raise click.UsageError("Name a file, or a run and its --journal.")
    if journal is not None:
        with fagent.Journal(journal, read_only=True) as stored:
            if source in stored or not Path(source).exists():
                # A call that a live writer is running has not been cut short.
                return [stored.load(source, strict=strict, doubts=not stored.is_live(source))]
    if not Path(source).exists():
        raise UsageError(
            f"{source}: No such file or folder. If it is a run's id, add --journal runs.db."
        )
    traces = _own_file(source, strict) if Path(source).is_file() else None
    if traces is None:
        traces = _log(source, errors)
    if not 0 < (number or 1) <= len(traces):
        raise UsageError(f"{source} has {len(traces)} runs.")
    return traces if number is None else [traces[number - 1]]


def _own_file(path: str, strict: bool) -> list[Trace[Any]] | None:
    """The runs in a file that fagent wrote, or None for another program's."""
    from fagent.store import lines

    if lines.is_database(path):
        raise UsageError(f"{path} is a database. Write: ID --journal {path}")
    if not lines.is_ours(path):
        return None
    if lines.kind_of(path) != "recording":
        return [fagent.load(path, strict=strict)]
    from fagent.testing.recordings import files, traces

    return [traces.trace_of(lane) for lane in files.read(path).lanes]


def _log(path: str, errors: str | None) -> list[Trace[Any]]:
    from fagent.transcripts import LogWarning, read

    try:
        is_error = None if errors is None else re.compile(errors).search
    except re.error as error:
        raise UsageError(f"--errors takes a regular expression: {error}.") from None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LogWarning)
        traces = read(path, is_error)
    for warning in caught:
        note(str(warning.message))
    return traces
