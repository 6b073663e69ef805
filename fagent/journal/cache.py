"""Runs that have been folded, so that a further question reads only what is new."""

import os
import threading
from collections import OrderedDict
from dataclasses import dataclass
from weakref import WeakValueDictionary

from fagent.journal.entries import Stored

MOST_BYTES = 64 * 2**20

# What a folded run takes in memory, a little more than was measured.
_BYTES_FOR_A_RUN = 4000
_BYTES_FOR_AN_ENTRY = 1200
_BYTES_FOR_A_CHARACTER = 4  # one emoji makes each character of its string this wide


@dataclass(eq=False)
class Slot:
    """A run as it was last seen. It stays in the cache for as long as anyone holds its slot."""

    stored: Stored | None = None
    counted_bytes: int = 0


class Cache:
    """It holds the slots of the runs that were used last, up to `MOST_BYTES`."""

    def __init__(self) -> None:
        self._slots: WeakValueDictionary[str, Slot] = WeakValueDictionary()
        self._recent: OrderedDict[str, Slot] = OrderedDict()
        self._bytes = 0

    def slot(self, id: str) -> Slot:
        """A run's slot, which may be empty."""
        with _mutex:
            return self._slots.setdefault(id, Slot())

    def keep(self, id: str, stored: Stored) -> None:
        """Note how a run stands, and let go of the runs that no longer fit."""
        with _mutex:
            slot = self.slot(id)
            self.drop(id)
            slot.stored = stored
            slot.counted_bytes = _bytes_of(stored)
            if slot.counted_bytes > MOST_BYTES:
                return
            self._recent[id] = slot
            self._bytes += slot.counted_bytes
            while self._recent and self._bytes > MOST_BYTES:
                self._bytes -= self._recent.popitem(last=False)[1].counted_bytes

    def drop(self, id: str) -> None:
        """Forget a run."""
        with _mutex:
            self.slot(id).stored = None
            if slot := self._recent.pop(id, None):
                self._bytes -= slot.counted_bytes


def _bytes_of(stored: Stored) -> int:
    text = (stored.characters + len(stored.origin)) * _BYTES_FOR_A_CHARACTER
    return _BYTES_FOR_A_RUN + stored.entries * _BYTES_FOR_AN_ENTRY + text


_mutex = threading.RLock()


def _renew_mutex() -> None:
    global _mutex
    _mutex = threading.RLock()


if hasattr(os, "register_at_fork"):  # a thread of the parent may have held it
    os.register_at_fork(after_in_child=_renew_mutex)
