"""The JSON values in a file: one value, JSON Lines, or indented values in a row.

The file is read in chunks, and a list at its start is read item by item, so that a large log is
never in memory whole.
"""

import io
import json
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import IO

from fagent.core.errors import FormatError
from fagent.transcripts.archives import unpacked
from fagent.transcripts.entries import Line, Note
from fagent.transcripts.fields import Record, Untrusted

_CHUNK = 2**18
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")  # files that were joined keep their byte-order marks
_LONGEST_TOKEN = 16  # an error this near a chunk's end may be only a literal or escape cut in two
_PART_OF_A_TOKEN = re.compile(r"[\w.+\\-]*\s*")
_decode = json.JSONDecoder().raw_decode


class NotJson(FormatError):
    """The file is of some other kind."""


class _CutShort(FormatError):
    """The file ends inside a value."""


def values_in(
    file: io.BufferedReader, notes: list[str], long_lists: Mapping[str, Collection[str]] = {}
) -> Iterator[Line]:
    """Each value with its place. If the first is a list, it comes as an iterator of `Line`.

    If it is an object, a list in it under a key of `long_lists` comes as an iterator too, once the
    keys that it needs have been read. Keys after that list are passed over.

    A last value that is cut short is left out, and `notes` gains a sentence that says so.
    """
    scanner = _Scanner(unpacked(file))
    if not scanner.peek():
        raise FormatError("it is empty")
    start = scanner.line
    place = f"line {start}"
    if scanner.peek() == "[":
        yield Line(place, scanner.items())
    elif scanner.peek() == "{":
        yield from (Line(place, value) for value in scanner.first_object(long_lists))
    else:
        yield Line(place, scanner.value())
    while True:
        scanner.follows_one_line = scanner.line == start
        if not scanner.peek():
            return
        start = scanner.line
        place = f"line {start}"
        try:
            yield Line(place, scanner.value())
        except _CutShort:
            notes.append(
                f"{place} is cut short, so the log was read up to there. "
                "It may still be being written."
            )
            return


def values_beside(path: Path) -> tuple[list[Line], list[Note]]:
    """The values in a file that a log refers to, with a note for what could not be read."""
    lines: list[Line] = []
    problems: list[str] = []
    try:
        with open(path, "rb") as file:
            for place, value in values_in(file, problems):
                whole = [item.value for item in value] if isinstance(value, Iterator) else value
                lines.append(Line(f"{path.name}, {place}", whole))
    except (FormatError, OSError) as error:
        problems.append(getattr(error, "strerror", None) or str(error))
    return lines, [Note(f"part of the file {path.name}", problem) for problem in problems]


class _Scanner:
    """A position in a file's text, with a window of the text that follows it."""

    def __init__(self, file: IO[bytes]) -> None:
        buffered = io.BufferedReader(file)  # type: ignore[type-var]
        encoding = json.detect_encoding(buffered.peek(4)[:4])
        # Bad bytes are refused value by value, as a file being written may end inside a character.
        self._file = io.TextIOWrapper(buffered, encoding, errors="surrogateescape")
        self._text = ""
        self._at = 0
        self.follows_one_line = False  # whether the file's previous value took one line
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space is not None
            self._move_to(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Untrusted:
        """The JSON value that starts here."""
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = error.pos > len(self._text) - _LONGEST_TOKEN
                may_go_on = near_end or error.msg.startswith("Unterminated string")
                if may_go_on and self._read_more():
                    continue
                raise self._refusal(error, at_end=may_go_on) from None
            except RecursionError:
                raise FormatError(f"line {self.line}: it is nested too deeply") from None
            except ValueError:
                raise FormatError(f"line {self.line}: a number has too many digits") from None
            if end < len(self._text) or not self._read_more():  # a number may go on
                self._require_unicode(end)
                self._move_to(end)
                return value

    def items(self) -> Iterator[Line]:
        """The items of the list that starts here."""
        self._at += 1
        index = 0
        while self.peek() != "]":
            if index:
                self._pass(",")
            yield Line(f"item {index}", self.value())
            index += 1
        self._at += 1

    def first_object(self, long_lists: Mapping[str, Collection[str]]) -> Iterator[Record]:
        """The object that starts here, once: at its long list if it has one, or else at its end."""
        members: Record = {}
        is_given = False
        self._at += 1
        while self.peek() != "}":
            if members:
                self._pass(",")
            key = self._key()
            has_needed = key in long_lists and members.keys() >= set(long_lists[key])
            if has_needed and self.peek() == "[" and not is_given:
                items = (item.value for item in self.items())
                is_given = True
                yield members | {key: items}
                deque(items, maxlen=0)  # moves past whatever the format left unread
            else:
                members[key] = self.value()
        self._at += 1
        if not is_given:
            yield members

    def _key(self) -> str:
        if self.peek() not in ('"', ""):
            raise FormatError(f"line {self.line}: it is not valid JSON (a key needs double quotes)")
        key: str = self.value()
        self._pass(":")
        return key

    def _pass(self, mark: str) -> None:
        if self.peek() != mark:
            missing = "a comma is missing" if mark == "," else "a colon is missing"
            cause = missing if self.peek() else "it is cut short"
            raise FormatError(f"line {self.line}: {cause}")
        self._at += 1
        if self.peek() in ("]", "}") and mark == ",":
            raise FormatError(
                f"line {self.line}: a comma follows the last item, which JSON forbids"
            )

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        """The window grows fourfold, so parsing a large value again takes linear time in all."""
        try:
            more = self._file.read(max(_CHUNK, 3 * (len(self._text) - self._at)))
        except UnicodeError as error:
            raise FormatError(f"it is damaged or cut short ({error})") from None
        if more:
            self._text = self._text[self._at :] + more
            self._at = 0
        return bool(more)

    def _require_unicode(self, end: int) -> None:
        if self._text.isascii():
            return
        try:
            self._text[self._at : end].encode()
        except UnicodeEncodeError as error:
            line = self.line + self._text.count("\n", self._at, self._at + error.start)
            raise FormatError(f"line {line}: it is not UTF-8; save the file as UTF-8") from None

    def _refusal(self, error: json.JSONDecodeError, at_end: bool) -> FormatError:
        rest = self._text[self._at :].rstrip()
        line = self.line + self._text.count("\n", self._at, error.pos)
        if self._text.startswith(("<<<<<<<", "=======", ">>>>>>>"), error.pos):
            return FormatError(f"line {line}: it is a merge conflict marker; keep one side")
        if not rest.startswith(("{", "[", '"')) and rest:
            return NotJson(f"line {line}: it is not JSON, as it starts with {rest[:20]!r}")
        if self.follows_one_line and "\n" in rest[: error.pos - self._at + 1]:
            return FormatError(f"line {self.line}: it is cut short, and more lines follow it")
        in_text = error.msg.startswith("Unterminated string")
        if at_end and (in_text or _PART_OF_A_TOKEN.fullmatch(self._text, error.pos)):
            return _CutShort(f"line {line}: it is cut short")
        return FormatError(f"line {line}: it is not valid JSON ({error.msg.removesuffix(' at')})")
