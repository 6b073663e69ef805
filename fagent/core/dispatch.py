"""`singledispatch` for a function whose deciding argument need not be its first."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, singledispatch
from types import SimpleNamespace
from typing import (
    Any,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    get_args,
    get_type_hints,
    overload,
)

from fagent.core.errors import UsageError

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Any]


class Dispatching(Protocol, Generic[P, R]):
    """A function with the `register`, `dispatch` and `registry` of `functools.singledispatch`."""

    @property
    def registry(self) -> Mapping[type, Function]: ...
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def dispatch(self, kind: type, /) -> Function: ...
    @overload
    def register(self, kind: type, /) -> Callable[[F], F]: ...
    @overload
    def register(self, kind: type, function: F, /) -> F: ...
    @overload
    def register(self, function: F, /) -> F: ...


class Registry:
    """The functions that have been registered for each type.

    `position` is the argument whose type decides. `on_register(kind)` may refuse a type, and
    `wrap(function)` gives what `find` returns for a registered function.

    >>> names = Registry(lambda value: "unknown", position=0)
    >>> _ = names.register(int, lambda value: "a number")
    >>> names.find(bool)(True), names.find(str)("a")
    ('a number', 'unknown')
    """

    def __init__(
        self,
        default: Function,
        position: int,
        on_register: Callable[[type], None] = lambda kind: None,
        wrap: Callable[[Function], Function] = lambda function: function,
    ) -> None:
        self._functions = singledispatch(default)
        self._position = position
        self._on_register = on_register
        self.find: Callable[[type], Function] = cache(
            lambda kind: wrap(self._functions.dispatch(kind))
        )

    def register(self, kind: Any, function: Any = None) -> Any:
        """Register a function, for a type that is named or that its annotation gives."""
        if function is None and (isinstance(kind, type) or get_args(kind)):
            return lambda function: self.register(kind, function)
        if function is None:
            function = kind
            kind = self._annotated_type(function)
        for member in get_args(kind) or (kind,):  # a union has several members
            self._on_register(member)
            self._functions.register(member, function)
        self.find.cache_clear()  # type: ignore[attr-defined]
        return function

    def attach(self, function: Callable[P, R]) -> Dispatching[P, R]:
        """Give a function this registry's `register`, `dispatch` and `registry`."""
        function.__dict__.update(
            register=self.register,
            dispatch=self._functions.dispatch,
            registry=self._functions.registry,
        )
        return cast("Dispatching[P, R]", function)

    def _annotated_type(self, function: Any) -> Any:
        try:
            name = list(inspect.signature(function).parameters)[self._position]
            # Only this hint is resolved: the others may name things imported for type checkers.
            one_hint = SimpleNamespace(__annotations__={name: function.__annotations__[name]})
            return get_type_hints(one_hint, inspect.unwrap(function).__globals__)[name]
        except (IndexError, KeyError, NameError) as error:
            raise UsageError(
                f"Cannot tell which type {function.__name__} is for. Annotate its parameter number "
                f"{self._position + 1}, or name the type: .register(MyType)."
            ) from error
