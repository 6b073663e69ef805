"""Exceptions as data, and back."""

import sys

from fagent.core.errors import ModelError
from fagent.testing.recordings.exchanges import Failure

_CANCELLED = "asyncio.exceptions:CancelledError"


def failure_of(error: BaseException, began: bool = False) -> Failure:
    """An exception as a recording keeps it.

    >>> failure_of(KeyError("k")).kinds
    ('builtins:KeyError', 'builtins:LookupError', 'builtins:Exception')
    """
    kinds = type(error).__mro__[:-2] or [type(error)]
    names = tuple(f"{kind.__module__}:{kind.__qualname__}" for kind in kinds)
    if not isinstance(error, ModelError):
        return Failure(names, str(error), began=began)
    status = getattr(error, "status", None)
    return Failure(names, str(error), status, getattr(error, "retryable", False), began)


def cut_short(began: bool) -> Failure:
    """What stands for the answer to a job whose run did not wait for it."""
    return Failure((_CANCELLED,), "", began=began)


def was_cut_short(failure: Failure) -> bool:
    """Whether the job was stopped from outside, and did not fail by itself."""
    name = failure.kinds[0]
    return name == _CANCELLED or name.startswith("fagent.loop.")


def error_of(failure: Failure) -> BaseException:
    """An exception of the nearest class that is imported already. Its constructor does not run.

    >>> error_of(Failure(("nowhere:Overloaded", "builtins:OSError"), "try later"))
    OSError('try later')
    """
    known = (kind for kind in map(_exception_class, failure.kinds) if kind is not None)
    error = _with_message(next(known, ModelError), failure.message)
    if isinstance(error, ModelError):
        error.__dict__.update(status=failure.status, retryable=failure.retryable)
    return error


def _exception_class(name: str) -> type[BaseException] | None:
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, BaseException):
        return found
    return None


def _with_message(kind: type[BaseException], message: str) -> BaseException:
    if kind.__str__ is not BaseException.__str__:  # it would read fields that were not kept
        members = {"__str__": lambda _: message, "__module__": kind.__module__}
        kind = type(kind.__name__, (kind,), members)
    if issubclass(kind, BaseExceptionGroup):
        return kind.__new__(kind, message, [Exception(message)])
    error = kind.__new__(kind)
    error.args = (message,)
    return error
