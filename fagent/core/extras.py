"""Imports that wait until they are needed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from fagent.core.errors import MissingExtra


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wrap the imports that the extra `name` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"The package {error.name!r} is not installed. "
            f'Install fagent\'s {name!r} extra: pip install ".[{name}]" in a clone of fagent.'
        ) from error


def later(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module on first use."""

    def attribute(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return attribute
