"""`read`: the runs in a file or a folder, in whichever format they were saved."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

from fagent.core.errors import FormatError, UsageError
from fagent.core.text import clip, printable
from fagent.store import lines as stored_lines
from fagent.store.files import load
from fagent.store.lines import PathLike
from fagent.trace import Trace
from fagent.transcripts.archives import Archive, is_zip
from fagent.transcripts.entries import Format, Line, Note, Run, Said, StreamFormat
from fagent.transcripts.fields import Record, Untrusted, located, record
from fagent.transcripts.files import NotJson, values_in
from fagent.transcripts.folding import IsError, trace_of
from fagent.transcripts.formats import FORMATS, inspect_ai
from fagent.transcripts.neighbours import Neighbours, file_within
from fagent.transcripts.salvage import faults_in, salvaged_runs

ABOUT = "fagent.transcripts"  # the key in `meta` that says where a run came from
_RECOGNISED_WITHIN = 20  # lines: a log may start with some that are particular to no format
_SKIPPED_SHOWN = 10
_LONG_LISTS = dict(f.long_list for f in FORMATS if isinstance(f, Format) and f.long_list)
_KNOWN = f"fagent reads {', '.join(form.name for form in FORMATS)}"


class LogWarning(UserWarning):
    """Part of a log, or a file in a folder of logs, was not read."""


class _OwnFile(Exception):
    """The file has fagent's own header."""


class _Log(NamedTuple):
    traces: list[Trace[str]]
    notes: list[str]
    opened: set[Path]


def read(path: PathLike, errors: IsError | None = None) -> list[Trace[str]]:
    """The runs in a log, or in all the logs under a folder. The content tells the format.

    `errors(text)` says whether a result is a failure, where the log has no mark for that.
    A `LogWarning` tells of a last line that is cut short, and of files that were skipped.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     log = '[{"from": "human", "value": "2 + 2?"}, {"from": "gpt", "value": "4"}]'
    ...     _ = Path(folder, "log.json").write_text(log)
    ...     [trace.answer for trace in read(folder)]
    ['4']
    """
    if errors is not None and not callable(errors):
        raise UsageError(
            "errors takes a function of a result's text, such as re.compile('^Error').search."
        )
    if os.path.isdir(path):
        traces, notes = _read_folder(Path(path), errors)
    else:
        traces, notes, _ = _read_file(Path(path), errors, {})
    for note in notes:
        warnings.warn(printable(note), LogWarning, stacklevel=2)
    return traces


def _read_folder(folder: Path, errors: IsError | None) -> tuple[list[Trace[str]], list[str]]:
    logs: dict[Path, _Log] = {}
    skipped: dict[Path, str] = {}
    referred: set[Path] = set()  # sub-agents, continuations and images, which are not runs
    root = folder.resolve()
    for path in _paths_under(folder, skipped):
        real = file_within(root, path)
        if real is None:
            skipped[path] = f"{path}: it is not a regular file inside the folder."
        elif real not in referred and real not in logs:
            try:
                logs[real] = _read_in_folder(path, folder, errors)
                referred |= logs[real].opened - {real}
            except FormatError as error:
                skipped[real] = str(error)
    kept = [log for path, log in logs.items() if path not in referred]
    causes = [cause for path, cause in skipped.items() if path not in referred]
    if not kept:
        raise FormatError(f"{folder} holds no log. {_KNOWN}.{_listed(causes)}")
    notes = [note for log in kept for note in log.notes]
    if causes:
        notes.append(f"{folder}: skipped {len(causes):,} of its files.{_listed(causes)}")
    return [trace for log in kept for trace in log.traces], notes


def _listed(causes: list[str]) -> str:
    shown = [cause.replace(f" {_KNOWN}.", "") for cause in causes[:_SKIPPED_SHOWN]]
    if len(causes) > len(shown):
        shown.append(f"And {len(causes) - len(shown):,} more.")
    return "".join(f"\n  {printable(cause)}" for cause in shown)


def _paths_under(folder: Path, skipped: dict[Path, str]) -> Iterator[Path]:
    """Everything but hidden files, in the order of its names. Links to folders are not entered."""

    def skip(error: OSError) -> None:
        skipped[Path(error.filename)] = f"{error.filename}: {error.strerror}."

    for parent, folders, files in os.walk(folder, onerror=skip):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (Path(parent, name) for name in sorted(files + links) if name[0] != ".")


def _read_in_folder(path: Path, folder: Path, errors: IsError | None) -> _Log:
    try:
        return _read_file(path, errors, {"file": path.relative_to(folder).as_posix()})
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}.") from None


def _read_file(path: Path, errors: IsError | None, about: Record) -> _Log:
    if path.is_file() and stored_lines.is_database(path):
        raise FormatError(f"{path}: it is a database.")
    neighbours = Neighbours(path)
    notes: list[str] = []
    traces = []
    faults: list[str] = []  # of the runs in which nothing could be read
    try:
        with open(path, "rb") as file:
            for name, run in _runs_in_file(file, neighbours, notes):
                meta = {**run.meta, ABOUT: {"format": name, **about}}
                traces.append(trace_of(Run(run.entries, meta), name, errors))
                if not any(isinstance(entry, Said) for entry in run.entries):
                    faults += faults_in(run)[:1]
    except _OwnFile:
        return _Log([load(path)], [], set())
    except NotJson as error:
        raise FormatError(f"{path}: {error}. {_KNOWN}.") from None
    except FormatError as error:
        raise FormatError(f"{path}: {str(error).rstrip('.')}.") from None
    if len(faults) == len(traces):
        cause = faults[0] if faults else "it holds no runs"
        raise FormatError(f"{path}: {cause}.")
    if faults:
        notes.append(f"nothing could be read of {len(faults):,} of its runs ({faults[0]}).")
    if notes:
        last = traces[-1]
        traces[-1] = last.with_meta(**{ABOUT: {**last.meta[ABOUT], "warning": " ".join(notes)}})
    return _Log(traces, [f"{path}: {note}" for note in notes], neighbours.opened)


def _runs_in_file(
    file: io.BufferedReader, neighbours: Neighbours, notes: list[str]
) -> Iterator[tuple[str, Run]]:
    """Each run, with the name of its format."""
    try:
        if is_zip(file):
            archive = Archive(file)
            if not inspect_ai.is_log(archive):
                raise NotJson("it is a zip archive, but no Inspect log; unpack it into a folder")
            for run in inspect_ai.runs_in_archive(archive, neighbours):
                yield inspect_ai.FORMAT.name, run
        else:
            yield from _runs(values_in(file, notes, _LONG_LISTS), neighbours)
    except RecursionError:
        raise FormatError("it is nested too deeply") from None


def _runs(values: Iterable[Line], neighbours: Neighbours) -> Iterator[tuple[str, Run]]:
    """A list is read by itself, and other values that stand in a row are read together."""
    for are_lists, group in groupby(values, _is_list):
        if not are_lists:
            yield from _runs_of_objects(group, neighbours)
            continue
        for place, items in group:
            if isinstance(items, Iterator):
                yield from _runs_of_list(items, neighbours)
            else:
                with located(place):
                    numbered = (Line(f"item {at}", item) for at, item in enumerate(items))
                    yield from _runs_of_list(numbered, neighbours)


def _is_list(line: Line) -> bool:
    """Whether it may be a list of runs or messages. One of plain values is a misshapen line."""
    if isinstance(line.value, list):
        return not line.value or any(isinstance(item, dict | list) for item in line.value)
    return isinstance(line.value, Iterator)


def _runs_of_list(items: Iterator[Line], neighbours: Neighbours) -> Iterator[tuple[str, Run]]:
    head = list(islice(items, 1))
    if head:
        return _runs(chain(head, items), neighbours)
    return _runs_of_object({"messages": []}, neighbours)


def _runs_of_objects(lines: Iterator[Line], neighbours: Neighbours) -> Iterator[tuple[str, Run]]:
    head = list(islice(lines, 1))
    opening = head[0].value
    if isinstance(opening, dict) and opening.get("fagent") in ("trace", "recording"):
        raise _OwnFile
    if form := _format_of(opening):
        for place, value in chain(head, lines):
            if _format_of(value) is None:
                fault = f"{place}: it is no run of a known format"
                yield (
                    form.name,
                    Run([Note(f"a value that could not be read ({fault})", value, fault)]),
                )
                continue
            with located(place):
                yield from _runs_of_object(value, neighbours)
        return
    head += islice(lines, _RECOGNISED_WITHIN)
    if stream := _stream_format_of(head):
        yield from ((stream.name, run) for run in stream.runs(chain(head, lines), neighbours))
    elif _format_of({"messages": [line.value for line in head]}) is not None:
        messages = [line.value for line in chain(head, lines)]
        yield from _runs_of_object({"messages": messages}, neighbours)
    else:
        raise _unrecognised(opening)


def _runs_of_object(value: Untrusted, neighbours: Neighbours) -> Iterator[tuple[str, Run]]:
    form = _format_of(value)
    if form is None:
        raise _unrecognised(value)

    def read_as_that_format(run: Record) -> Iterable[Run]:
        return form.runs(run, neighbours) if form.recognises(run) else ()

    if any(isinstance(item, Iterator) for item in value.values()):  # it can be read only once
        runs = form.runs(record(value, "a run"), neighbours)
    else:
        runs = salvaged_runs("", "a run", value, read_as_that_format)
    for run in runs:
        yield form.name, run


def _format_of(value: Untrusted) -> Format | None:
    if not isinstance(value, dict):
        return None
    return next((f for f in FORMATS if isinstance(f, Format) and f.recognises(value)), None)


def _stream_format_of(head: list[Line]) -> StreamFormat | None:
    objects = [line.value for line in head if isinstance(line.value, dict)]
    streams = (form for form in FORMATS if isinstance(form, StreamFormat))
    return next((form for form in streams if any(map(form.recognises, objects))), None)


def _unrecognised(value: Untrusted) -> FormatError:
    if isinstance(value, dict):
        found = f"an object with the keys {clip(repr(list(value)), 200)}"
    else:
        found = f"the value {clip(repr(value), 60)}"
    return FormatError(f"expected a run or a message of a known format, not {found}. {_KNOWN}")
