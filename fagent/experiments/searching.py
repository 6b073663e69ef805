"""The search behind `blame`: it looks for the largest fall, with as few reruns as it can.

A rate from a few reruns is rough. So neighbouring points whose rates could well be equal are joined
into one level, and a fall is the step from one level to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log
from typing import NamedTuple

from fagent.experiments.reruns import Reruns, Tally

_BATCH = 4  # the reruns from a point at one go
_CLEAR_LEAD = 0.5  # a fall that beats the next by this much needs no closer look
_DISTINCT = 2.5  # the gain in log-likelihood at which two rates count as different


def search_reruns(replies: int, samples: int) -> int:
    """The most reruns that the search may take: enough to bisect, and then to look again.

    >>> search_reruns(replies=9, samples=16)
    64
    """
    to_bisect = min(_BATCH, samples) * (replies.bit_length() + 2)
    return to_bisect + 2 * samples + samples // 2


class _Level(NamedTuple):
    """Neighbouring points that share a rate. `first` and `last` are places in `Search.points`."""

    first: int
    last: int
    tally: Tally


class _Fall(NamedTuple):
    """The step from the last point of one level to the first point of the next."""

    size: float
    start: int
    end: int


@dataclass
class Search:
    """Bisects towards the largest fall. It chooses afresh after each batch, so it can go back."""

    reruns: Reruns
    points: Sequence[int]  # just before each reply, and just after the last
    samples: int

    def suspect(self) -> int | None:
        """The index of the reply at which the chance seems to fall most."""
        left = search_reruns(len(self.points) - 1, self.samples)
        while left > 0 and not self.reruns.allowance.ran_out:
            place = self._next_place()
            if place is None:
                break
            count = min(_BATCH, left, self.samples - self._tally(place).tries)
            self.reruns.sample(self.points[place], count)
            left -= count
        falls = self._falls()
        return self.points[falls[0].start] if falls else None

    def _tally(self, place: int) -> Tally:
        return self.reruns.tally(self.points[place])

    def _falls(self) -> list[_Fall]:
        """The largest comes first."""
        places = [place for place in range(len(self.points)) if self._tally(place).counted]
        levels = _joined([_Level(place, place, self._tally(place)) for place in places])
        falls = [
            _Fall((high.tally.rate or 0) - (low.tally.rate or 0), high.last, low.first)
            for high, low in pairwise(levels)
        ]
        return sorted((fall for fall in falls if fall.size > 0), key=lambda fall: -fall.size)

    def _next_place(self) -> int | None:
        """The point to rerun from next. None means that the search is over."""
        for place in (0, len(self.points) - 1):
            if not self._tally(place).tries:
                return place
        falls = self._falls()
        if not falls:
            return self._place_to_look_for_a_pass()

        best = falls[0]
        between = range(best.start + 1, best.end)
        untried = [place for place in between if not self._tally(place).tries]
        if untried:
            return untried[len(untried) // 2]
        if between:  # each rerun from these has missed so far
            return self._least_tried(between, self.samples)
        if len(falls) > 1 and best.size - falls[1].size < _CLEAR_LEAD:
            rival = falls[1]
            return self._least_tried([best.start, best.end, rival.start, rival.end], self.samples)
        # The smaller the fall, the likelier it is that either point sits on the wrong side of it.
        enough = min(round(2 * _BATCH / best.size) - _BATCH, self.samples)
        return self._least_tried([best.end, best.start], enough)

    def _place_to_look_for_a_pass(self) -> int | None:
        """With no fall in sight, passes may be rare, or may come only after a hard first step."""
        last = len(self.points) - 1
        quarters = [last * quarter // 4 for quarter in (2, 3, 1, 0)]
        return self._least_tried([*quarters, last - 1], max(self.samples // 2, 1))

    def _least_tried(self, places: Sequence[int], enough: int) -> int | None:
        place = min(places, key=lambda place: self._tally(place).tries)
        return place if self._tally(place).tries < enough else None


def _joined(levels: list[_Level]) -> list[_Level]:
    """Join the two neighbours that are most alike, again and again, until the rest are distinct."""
    while len(levels) > 2:
        gains = [_gain(one.tally, other.tally) for one, other in pairwise(levels)]
        place = gains.index(min(gains))
        if gains[place] >= _DISTINCT:
            break
        one, other = levels[place : place + 2]
        joined = _Level(one.first, other.last, one.tally.plus(other.tally))
        levels = [*levels[:place], joined, *levels[place + 2 :]]
    return levels


def _gain(one: Tally, other: Tally) -> float:
    """How much better two rates explain the tallies than one rate does."""
    return _log_likelihood(one) + _log_likelihood(other) - _log_likelihood(one.plus(other))


def _log_likelihood(tally: Tally) -> float:
    counts = [count for count in (tally.passes, tally.failures) if count]
    return sum(count * log(count / tally.counted) for count in counts)
