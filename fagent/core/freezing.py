"""Freezing: turning lists and dicts into pyrsistent values that nobody can change.

A transition that appends to a long list in `data` must not pay for the whole list each time. So a
frozen list or map has a class of its own, which says "all that is inside is frozen too", and which
freezes what is added to it. `freeze` passes over a value of these classes without looking inside.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from pyrsistent import PMap, PVector, pmap, pset

# pyrsistent's C vector shows the garbage collector every item of every version, so keeping old
# states would cost more and more. Versions of its Python vector share their items in its eyes too.
from pyrsistent._pvector import python_pvector

if TYPE_CHECKING:
    PythonPVector = PVector[Any]
else:
    from pyrsistent._pvector import PythonPVector

T = TypeVar("T")

__all__ = ["EMPTY", "FrozenList", "FrozenMap", "PythonPVector", "freeze", "with_class"]

EMPTY: "PVector[Any]" = python_pvector()  # type: ignore[no-untyped-call]


def with_class(kind: type[T], fresh: object) -> T:
    """Give a value that pyrsistent has just made the class `kind`, a subclass of its own.

    pyrsistent's methods always return its own classes, even when a subclass calls them.

    >>> type(with_class(FrozenList, EMPTY.append(1))).__name__
    'FrozenList'
    """
    fresh.__class__ = kind
    return fresh  # type: ignore[return-value]


class FrozenList(PythonPVector):
    """A `PVector` that holds only frozen values."""

    __slots__ = ()

    def append(self, val: Any) -> "FrozenList":
        return with_class(FrozenList, super().append(freeze(val)))

    def extend(self, obj: Iterable[Any]) -> "FrozenList":
        return with_class(FrozenList, super().extend([freeze(item) for item in obj]))

    def set(self, i: int, val: Any) -> "FrozenList":
        return with_class(FrozenList, super().set(i, freeze(val)))


class FrozenMap(PMap[Any, Any]):
    """A `PMap` that holds only frozen values."""

    __slots__ = ()

    def set(self, key: Any, val: Any) -> "FrozenMap":
        return with_class(FrozenMap, super().set(key, freeze(val)))


def freeze(value: Any) -> Any:
    """The value, sharing no list, dict or set with its maker. A tuple becomes a vector, as in JSON.

    >>> freeze({"a": [1, (2,)]})
    pmap({'a': pvector([1, pvector([2])])})
    """
    if value is None or type(value) in (str, int, float, bool, FrozenList, FrozenMap):
        return value
    if isinstance(value, Mapping):
        items = {key: freeze(item) for key, item in value.items()}
        # With a size given, pmap makes a new map even when it is empty.
        return with_class(FrozenMap, pmap(items, pre_size=2 * len(items) + 8))
    if isinstance(value, list | tuple | PVector):
        if len(value) == 0:
            return EMPTY  # all of pyrsistent's users share it, so its class must stay as it is
        return with_class(FrozenList, EMPTY.extend([freeze(item) for item in value]))
    if isinstance(value, set):
        return pset(value)
    return value
