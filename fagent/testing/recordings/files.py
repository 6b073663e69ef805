"""Recordings as files. docs/formats.md describes their lines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fagent.core.errors import FormatError
from fagent.core.text import clip
from fagent.store import lines
from fagent.store.files import DAMAGE
from fagent.store.lines import PathLike
from fagent.testing.recordings.exchanges import Lane
from fagent.testing.recordings.format_1 import guess_pasts
from fagent.testing.recordings.reading import Reader
from fagent.testing.recordings.writing import Writer

# Each of git's conflict markers, and the sides of the merge that the lines after it belong to
_SIDES = {
    "<<<<<<<": {"ours"},
    "|||||||": set(),
    "=======": {"theirs"},
    ">>>>>>>": {"ours", "theirs"},
}


@dataclass(frozen=True)
class Recording:
    """What a file holds. It is `unverified` if its replies were given to other requests."""

    lanes: Sequence[Lane] = ()
    unverified: bool = False


def write(path: PathLike, recording: Recording, writer: Writer) -> None:
    """Write a recording, atomically."""
    mark = [{"type": "Unverified"}] if recording.unverified else []
    lines.write(path, [lines.header("recording"), *mark, *writer.lines(recording.lanes)])


def read(path: PathLike) -> Recording:
    """Read a recording of any format. A `FormatError` names the line that is damaged."""
    return _recording(path, lines.read(path), forgiving=False)


def read_to_mend(path: PathLike) -> Recording:
    """Read what is left of a recording after a merge: the lanes of both sides of its conflicts.

    No model was ever sent the merged requests, so it is unverified. Its tools' results still hold.
    """
    sides = [_recording(path, _side(path, side), forgiving=True) for side in ("ours", "theirs")]
    return Recording([lane for side in sides for lane in side.lanes], unverified=True)


def has_conflicts(path: PathLike) -> bool:
    """Whether git has left conflict markers in a recording."""
    content = Path(path).read_bytes()
    return b"<<<<<<<" in content and any(line[:7] == b"<<<<<<<" for line in content.splitlines())


def is_recording(path: PathLike) -> bool:
    """Whether a file begins as a recording does. It may be damaged further on."""
    with open(path, "rb") as file:
        return b'"fagent":"recording"' in file.read(300).replace(b" ", b"")


def _side(path: PathLike, side: str) -> Iterator[tuple[int, Any]]:
    is_shown = True
    text = Path(path).read_text("utf-8-sig", "surrogateescape")
    for number, line in enumerate(text.split("\n"), 1):
        if line[:7] in _SIDES:
            is_shown = side in _SIDES[line[:7]]
        elif is_shown and line.strip():
            try:
                yield number, lines.parse(line)
            except FormatError as error:
                raise lines.damaged(path, number, error) from None


def _recording(path: PathLike, records: Iterator[tuple[int, Any]], forgiving: bool) -> Recording:
    number, header = next(records, (1, dict[str, Any]()))
    lines.check_header(path, number, header, "recording")
    is_format_1 = "lines" in header  # which counts its lines, and has no last line to end it
    body: Iterable[tuple[int, Any]] = records
    if is_format_1 and not forgiving:
        body = lines.counted(path, records, header["lines"], number)
    reader = Reader()
    for number, record in body:
        try:
            reader.take(record)
        except DAMAGE as error:
            # To pass over a call would be to forget a write, which could then run again.
            if not (forgiving and _is_about_the_model(record)):
                cause = f"it is not part of a recording ({clip(repr(error), 200)}); record it again"
                raise lines.damaged(path, number, cause) from None
    if is_format_1:
        guess_pasts(reader.lanes)
    elif not reader.has_ended:
        raise lines.damaged(path, number, "the file is cut short: its last line is missing")
    return Recording(reader.lanes, reader.unverified)


def _is_about_the_model(record: Any) -> bool:
    return isinstance(record, dict) and record.get("type") in ("Think", "Setup")
