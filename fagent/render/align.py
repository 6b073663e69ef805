"""Lining up two sequences: of steps, of messages or of words."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from toolz import sliding_window

Match = tuple[int, int, int]  # where a common stretch begins in each sequence, and its length

_MOST_EDITS = 100  # the search for the fewest edits takes time in the square of their number
_SMALL = 40_000  # pairs of items that difflib compares quickly, however alike they are


class Stretch(NamedTuple):
    """A part of each sequence. The two are either the same, or one takes the other's place."""

    same: bool
    a: slice
    b: slice


def aligned(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[Stretch]:
    """Both sequences from start to end, as stretches that are the same and stretches that differ.

    >>> [("abcd"[each.a], "axcd"[each.b]) for each in aligned("abcd", "axcd")]
    [('a', 'a'), ('b', 'x'), ('cd', 'cd')]
    """
    head = _common(a, b, 0, 0)
    tail = _common(a[head:][::-1], b[head:][::-1], 0, 0)
    middle = _matches(a[head : len(a) - tail], b[head : len(b) - tail])
    matches = [(head + x, head + y, size) for x, y, size in middle if size]
    done_a = done_b = 0
    for x, y, size in [(0, 0, head), *matches, (len(a) - tail, len(b) - tail, tail)]:
        if (done_a, done_b) != (x, y):
            yield Stretch(False, slice(done_a, x), slice(done_b, y))
        done_a = x + size
        done_b = y + size
        if size:
            yield Stretch(True, slice(x, done_a), slice(y, done_b))


def _common(a: Sequence[Hashable], b: Sequence[Hashable], x: int, y: int) -> int:
    """For how many items `a[x:]` and `b[y:]` are equal."""
    most = min(len(a) - x, len(b) - y)
    size = 0
    while size < most and a[x + size] == b[y + size]:
        size += 1
    return size


def _matches(a: Sequence[Hashable], b: Sequence[Hashable]) -> Sequence[Match]:
    """difflib takes many seconds on long sequences, so it gets only the short ones."""
    if len(a) * len(b) <= _SMALL:
        return SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
    return _with_fewest_edits(a, b) or _between_anchors(a, b)


def _between_anchors(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[Match]:
    """Split both sequences at places that surely correspond, and line up each part by itself."""
    anchors = _anchors(a, b, width=8) or _anchors(a, b, width=1) or _anchors(a, b, width=64)
    if not anchors:
        return []
    matches = []
    for (x, y), (next_x, next_y) in pairwise([(0, 0), *anchors, (len(a), len(b))]):
        for same, in_a, in_b in aligned(a[x:next_x], b[y:next_y]):
            if same:
                matches.append((x + in_a.start, y + in_b.start, in_a.stop - in_a.start))
    return matches


def _anchors(a: Sequence[Hashable], b: Sequence[Hashable], width: int) -> list[tuple[int, int]]:
    """Where runs of `width` items begin that occur once in each sequence, and in the same order."""
    in_b = _unique_runs(b, width)
    pairs = [(x, in_b[run]) for run, x in _unique_runs(a, width).items() if run in in_b]
    # Find the longest chain of pairs that rises in `b` too. `ends[n]` ends a chain of n + 1 pairs.
    ends: list[tuple[int, int]] = []
    previous = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        if length:
            previous[pair] = ends[length - 1]
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and chain[-1] in previous:
        chain.append(previous[chain[-1]])
    return [pair for pair in reversed(chain) if pair != (0, 0)]  # a split at the start is no split


def _unique_runs(items: Sequence[Hashable], width: int) -> dict[Hashable, int]:
    runs = list(sliding_window(width, items))
    counts = Counter(runs)
    return {run: at for at, run in enumerate(runs) if counts[run] == 1}


def _with_fewest_edits(a: Sequence[Hashable], b: Sequence[Hashable]) -> tuple[Match, ...]:
    """Myers's search. It gives nothing if the sequences are more than `_MOST_EDITS` apart.

    Each round spends one more edit, by skipping an item of `a` or of `b`. For each difference
    `x - y` between the places in the two, it keeps the path that has come furthest.
    """
    paths: dict[int, tuple[int, tuple[Match, ...]]] = {1: (0, ())}
    for edits in range(_MOST_EDITS + 1):
        for difference in range(-edits, edits + 1, 2):
            x, matches = paths.get(difference + 1, (-1, ()))
            other_x, other_matches = paths.get(difference - 1, (-2, ()))
            if other_x + 1 > x:
                x, matches = other_x + 1, other_matches
            y = x - difference
            size = _common(a, b, x, y)
            if size:
                matches = (*matches, (x, y, size))
            if x + size >= len(a) and y + size >= len(b):
                return matches
            paths[difference] = (x + size, matches)
    return ()
