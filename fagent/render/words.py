"""The words in which two texts differ. The terminal, the HTML and the explorer all show these."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from fagent.render.align import aligned

_WORD = r"[A-Za-z0-9]{1,30}|."
_CONTEXT = 40  # characters that are kept on each side of a change
_LONGEST = 600  # characters of one change that are shown whole
_LEAST_ALIKE = 0.3  # the share of a long text that must remain, or it counts as rewritten


class Piece(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


def changed_words(before: str, after: str) -> list[Piece]:
    """Every change between two texts, with a few words around each.

    >>> [tuple(piece) for piece in changed_words("one " * 50 + "cat", "one " * 50 + "dog")]
    [('same', '…one one one one one one one one one one '), ('removed', 'cat'), ('added', 'dog')]
    """
    pieces = list(_pieces(before, after))
    shorter = min(len(before), len(after))
    kept = sum(len(text) for kind, text in pieces if kind == "same" and len(text) > 3)
    if shorter > _LONGEST and kept < shorter * _LEAST_ALIKE:
        pieces = [Piece("removed", before), Piece("added", after)]
    last = len(pieces) - 1
    return [_shortened(piece, at == 0, at == last) for at, piece in enumerate(pieces)]


def _pieces(before: str, after: str) -> Iterator[Piece]:
    """Line up lines first and then words, which keeps each search small."""
    old_lines = before.splitlines(keepends=True)
    new_lines = after.splitlines(keepends=True)
    same = ""
    for lines in aligned(old_lines, new_lines):
        old_text = "".join(old_lines[lines.a])
        if lines.same:
            same += old_text
            continue
        old = _words(old_text)
        new = _words("".join(new_lines[lines.b]))
        for words in aligned(old, new):
            removed = "".join(old[words.a])
            if words.same:
                same += removed
                continue
            added = "".join(new[words.b])
            found = (Piece("same", same), Piece("removed", removed), Piece("added", added))
            yield from (piece for piece in found if piece.text)
            same = ""
    if same:
        yield Piece("same", same)


def _words(text: str) -> list[str]:
    return re.findall(_WORD, text, re.DOTALL)


def _whole_words(text: str) -> str:
    """The start of a text, to the end of a word."""
    rest_of_word = re.match(r"[A-Za-z0-9]{0,15}", text[_CONTEXT : _CONTEXT + 15])
    return text[:_CONTEXT] + (rest_of_word[0] if rest_of_word else "")


def _shortened(piece: Piece, is_first: bool, is_last: bool) -> Piece:
    kind, text = piece
    if kind == "same":
        start = "" if is_first and not is_last else _whole_words(text)
        end = "" if is_last else _whole_words(text[::-1])[::-1]
        shorter = f"{start}…{end}"
    else:
        half = _LONGEST // 2
        shorter = f"{text[:half]}… [{len(text) - _LONGEST:,} more characters] …{text[-half:]}"
    return Piece(kind, shorter) if len(shorter) < len(text) else piece
