"""Reading what can be read of an object that has a field of the wrong type."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from fagent.core.errors import FormatError
from fagent.core.text import clip
from fagent.transcripts.entries import Note, Run
from fagent.transcripts.fields import Record, Untrusted, as_text, located, record, without

T = TypeVar("T")
_MOST_FIELDS_TRIED = 40  # each try reads the object again


def salvaged(
    place: str, what: str, value: Untrusted, read: Callable[[Record], Iterable[T]]
) -> list[T | Note]:
    """What `read` gives for an object. If it is refused, a note with the cause comes last.

    Where one field is at fault, the object is read with that field as text, or else without it.

    >>> from fagent.transcripts.fields import text
    >>> name, note = salvaged("line 1", "a user", {"name": 7}, lambda user: [text(user, "name")])
    >>> name, note.fault
    ('7', "line 1: 'name' should be text, but is 7")
    """
    try:
        with located(place):
            return list(read(record(value, what)))
    except FormatError as error:
        fault = str(error).rstrip(".")
    for changed, change, lost in _repairs(value):
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            if found := list(read(changed)):
                return [*found, Note(f"{what} that was read {change} ({fault})", lost, fault)]
    return [Note(f"{what} that could not be read ({fault})", value, fault)]


def _repairs(value: Untrusted) -> Iterator[tuple[Record, str, Untrusted]]:
    """The object with one field changed, with the change in words, and what is lost by it."""
    if not isinstance(value, dict):
        return
    fields = record(value, "an object")
    for key, item in islice(fields.items(), _MOST_FIELDS_TRIED):
        name = clip(repr(key))
        if not isinstance(item, str):
            with suppress(ValueError, TypeError, RecursionError):
                yield fields | {key: as_text(item)}, f"with its {name} as text", None
        yield without(fields, key), f"without its {name}", item


def salvaged_runs(
    place: str, what: str, value: Untrusted, read: Callable[[Record], Iterable[Run]]
) -> list[Run]:
    """As `salvaged`, for an object that holds whole runs. The note goes into the first of them."""
    found = salvaged(place, what, value, read)
    runs = [run for run in found if isinstance(run, Run)]
    if len(runs) == len(found):
        return runs
    note = found[-1]
    assert isinstance(note, Note)
    first = runs[0] if runs else Run([])
    # The note keeps only the cause, as a run's configuration may hold credentials.
    return [first._replace(entries=[*first.entries, note._replace(content=None)]), *runs[1:]]


def faults_in(run: Run) -> list[str]:
    """Why parts of a run could not be read as they were written."""
    return [entry.fault for entry in run.entries if isinstance(entry, Note) and entry.fault]
