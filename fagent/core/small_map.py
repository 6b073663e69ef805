"""A `PMap` for a few fixed keys. It is the base of `State`, and nothing in it is about agents."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self

from pyrsistent import PMap, pmap

from fagent.core.values import make


class SmallMap(PMap[str, Any]):
    """A persistent map that is copied whole on each change, which is fastest while it is small.

    The keys that a subclass annotates are its instance attributes, so `values.evolve` changes them.
    Any other key is kept apart, so that a key such as "items" cannot hide a method.

    >>> class Point(SmallMap):
    ...     x: int
    >>> point = Point.of({"x": 1}).set("items", 2)
    >>> point.x, point["items"], point == {"x": 1, "items": 2}
    (1, 2, True)
    """

    _other_keys: Mapping[str, Any] = pmap()

    @classmethod
    def of(cls, items: Mapping[str, Any]) -> Self:
        """A map of this class with these items."""
        annotated = cls.__annotations__
        attributes = {key: value for key, value in items.items() if key in annotated}
        if len(attributes) < len(items):
            attributes["_other_keys"] = {k: v for k, v in items.items() if k not in annotated}
        return make(cls, **attributes)

    def __getitem__(self, key: str) -> Any:
        try:
            return self.__dict__[key]
        except KeyError:
            return self._other_keys[key]

    def __contains__(self, key: object) -> bool:
        return key in self.__dict__ or key in self._other_keys

    def __len__(self) -> int:
        return len(self._as_dict())

    def iteritems(self) -> Iterator[tuple[str, Any]]:
        return iter(self._as_dict().items())

    def _as_dict(self) -> dict[str, Any]:
        items = self.__dict__.copy()
        items.update(items.pop("_other_keys", ()))
        return items

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return self is other or self._as_dict() == dict(other.items())

    def __hash__(self) -> int:
        return hash(frozenset(self.iteritems()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).of, (self._as_dict(),)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} never changes. Use .set({name!r}, ...).")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} never changes. Use .remove({name!r}).")

    def evolver(self) -> Any:
        """PMap's `set`, `update`, `transform` and the rest all make their changes through this."""
        return _Evolver(self)

    if TYPE_CHECKING:  # so those methods return the class that they are called on

        def set(self, key: str, val: Any) -> Self: ...
        def remove(self, key: str) -> Self: ...
        def discard(self, key: str) -> Self: ...
        def update(self, *maps: Mapping[str, Any]) -> Self: ...
        def update_with(self, update_fn: Callable[..., Any], *maps: Mapping[str, Any]) -> Self: ...
        def transform(self, *transformations: Any) -> Self: ...
        def copy(self) -> Self: ...

        # So that a misspelt attribute is a type error.
        __getattr__: None  # type: ignore[assignment, misc]


class _Evolver(dict[str, Any]):
    """A dict with the methods of a PMap's evolver."""

    def __init__(self, original: SmallMap) -> None:
        super().__init__(original.iteritems())
        self._original = original
        self._changed = False

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self or self[key] is not value:
            super().__setitem__(key, value)
            self._changed = True

    def __delitem__(self, key: str) -> None:
        super().__delitem__(key)
        self._changed = True

    def set(self, key: str, value: Any) -> Self:
        self[key] = value
        return self

    def remove(self, key: str) -> Self:
        del self[key]
        return self

    def is_dirty(self) -> bool:
        return self._changed

    def persistent(self) -> SmallMap:
        if self._changed:
            self._original = type(self._original).of(self)
            self._changed = False
        return self._original
