"""JSON Lines on disk: atomic to write, and with errors that name the file and the line."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from fagent.core.errors import FormatError
from fagent.core.text import clip
from fagent.store.codec import VERSION, to_bytes

PathLike: TypeAlias = str | os.PathLike[str]
MAX_LINE = 256 * 2**20


def damaged(path: PathLike, line: int, cause: object) -> FormatError:
    """The error for a line that cannot be used.

    >>> damaged("run.jsonl", 3, "it is not JSON")
    FormatError('run.jsonl, line 3: it is not JSON.')
    """
    return FormatError(f"{os.fspath(path)}, line {line}: {str(cause).rstrip('.')}.")


def as_line(record: Any, spaced: bool = True) -> bytes:
    """A record as one line of JSON, without its line break.

    >>> as_line({"a": 1}, spaced=False)
    b'{"a":1}'
    """
    line = to_bytes(record, spaced)
    if len(line) > MAX_LINE:
        raise FormatError(f"A decision of over {MAX_LINE >> 20} MB cannot be stored. Cut it down.")
    return line


def write(path: PathLike, records: Iterable[Any]) -> None:
    """Write records as lines. Whatever happens, the file is the old one or the new one, whole.

    A new file is readable by its owner only. One that is replaced keeps its permissions.
    """
    target = Path(path).resolve()
    if target.exists() and (not target.is_file() or is_database(target)):
        raise FormatError(f"{os.fspath(path)} is a database, a folder or a device. Name a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            for record in records:
                file.write(as_line(record) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike) -> Iterator[tuple[int, Any]]:
    """Each line that is not blank, parsed, with its number."""
    if _is_part_of_a_database_in_use(path):
        raise FormatError(f"{os.fspath(path)} is a database. Open a journal with Journal(path).")
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 2), ""), 1):
            if len(line) > MAX_LINE + 1:
                raise damaged(path, number, f"it is longer than the limit of {MAX_LINE >> 20} MB")
            if line.strip():
                try:
                    yield number, parse(line)
                except FormatError as error:
                    raise damaged(path, number, error) from None


def parse(text: str) -> Any:
    """JSON from text that was decoded with `surrogateescape`.

    >>> parse('{"a": 1}')
    {'a': 1}
    """
    try:
        if not text.isascii():
            text.encode()
        return json.loads(text)
    except UnicodeEncodeError:
        raise FormatError("it is not UTF-8; save the file as UTF-8") from None
    except RecursionError:
        raise FormatError("it is nested too deeply") from None
    except json.JSONDecodeError as error:
        if text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            raise FormatError("it is a merge conflict marker; keep one side of the file") from None
        where = f"column {error.colno}"
        if "\n" in text.strip():
            where = f"line {error.lineno}, {where}"
        raise FormatError(f"it is cut short or is not JSON ({error.msg}: {where})") from None
    except ValueError as error:
        raise FormatError(clip(str(error))) from None


def is_database(path: PathLike) -> bool:
    """Whether a file is a SQLite database."""
    if _is_part_of_a_database_in_use(path):
        return True
    with open(path, "rb") as file:
        return file.read(15) == b"SQLite format 3"


def _is_part_of_a_database_in_use(path: PathLike) -> bool:
    """This goes by names alone: to open and close such a file would drop our locks on it."""
    database = re.sub(r"-(wal|shm|claims[/\\]locks\.db)$", "", os.path.realpath(path))
    return os.path.exists(f"{database}-wal")


def is_ours(path: PathLike) -> bool:
    """Whether a file begins with a fagent header, even a damaged one."""
    if _is_part_of_a_database_in_use(path):
        return False
    with open(path, "rb") as file:
        return b'"fagent":' in file.read(100)


def kind_of(path: PathLike) -> str | None:
    """What a file's fagent header says that it is. None for somebody else's file."""
    with suppress(FormatError):
        for _, record in read(path):
            if isinstance(record, dict) and "fagent" in record:
                return str(record["fagent"])
            return None
    return None


def header(kind: str, **more: Any) -> dict[str, Any]:
    """The first record of a file.

    >>> header("trace", lines=0)["fagent"]
    'trace'
    """
    return {"fagent": kind, "version": VERSION, **more}


def check_header(path: PathLike, number: int, record: Any, kind: str) -> None:
    """Refuse a record unless it is the header of this kind of file, in a format that we know.

    >>> check_header("run.jsonl", 1, header("trace"), "trace")
    """
    found = record.get("fagent") if isinstance(record, dict) else None
    if found != kind:
        other = f"it is a fagent {clip(str(found))}" if found else "it has no fagent header"
        raise damaged(path, number, f"this is not a {kind} file: {other}")
    if record.get("version") not in range(1, VERSION + 1):
        version = clip(repr(record.get("version")))
        newer = type(record.get("version")) is int and record["version"] > VERSION
        why = f"is newer than {VERSION}; upgrade fagent" if newer else "is not one of fagent's"
        raise damaged(path, number, f"format {version} {why}")


def counted(
    path: PathLike, records: Iterable[tuple[int, Any]], expected: Any, number: int
) -> Iterator[tuple[int, Any]]:
    """The records after a header. A file that was cut between two lines is noticed too."""
    found = 0
    for number, record in records:
        found += 1
        yield number, record
    if found != expected:
        is_short = isinstance(expected, int) and found < expected
        cause = "the file is cut short" if is_short else "the file was changed"
        counts = f"its header promises {clip(repr(expected))} lines after it, and there are {found}"
        raise damaged(path, number, f"{cause}: {counts}")
