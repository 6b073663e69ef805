"""Optional packages."""

from collections.abc import Iterator
from contextlib import contextmanager

from fagent.core.errors import MissingExtra


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wrap the imports that the extra `name` provides, so that their error names it.

    >>> with extra("local"):
    ...     import json
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"The package {error.name!r} is not installed. "
            f'Install fagent\'s {name!r} extra: pip install ".[{name}]" in a clone of fagent.'
        ) from error
