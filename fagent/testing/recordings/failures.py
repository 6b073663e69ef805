"""Exceptions as data, and back."""

import sys
from contextlib import suppress
from functools import reduce

from fagent.core.errors import ModelError
from fagent.testing.recordings.exchanges import Failure


def failure_of(error: BaseException) -> Failure:
    kinds = type(error).__mro__[:-2] or [type(error)]
    return Failure(tuple(f"{kind.__module__}:{kind.__qualname__}" for kind in kinds), str(error))


def error_of(failure: Failure) -> Exception:
    """An exception of the nearest class that is imported already. Its constructor does not run."""
    for name in failure.kinds:
        module, _, path = name.partition(":")
        with suppress(LookupError, TypeError):
            kind = reduce(
                lambda scope, part: vars(scope)[part], path.split("."), sys.modules[module]
            )
            if isinstance(kind, type) and issubclass(kind, Exception):
                return _saying(kind, failure.message)
    return ModelError(failure.message)


def _saying(kind: type[Exception], message: str) -> Exception:
    if kind.__str__ is not BaseException.__str__:  # it would read fields that were not kept
        kind = type(
            kind.__name__, (kind,), {"__str__": lambda _: message, "__module__": kind.__module__}
        )
    error = kind.__new__(kind)
    error.args = (message,)
    return error
