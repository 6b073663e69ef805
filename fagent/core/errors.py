"""Every error that fagent raises on purpose."""

from typing import Any


class FagentError(Exception):
    """The base of fagent's errors. One that leaves `run` carries the run so far as `.trace`."""

    trace: Any = None


class UsageError(FagentError, ValueError):
    """The program asked for something that cannot be done."""


class InvalidDecision(UsageError):
    """A decision makes no sense in the state that it was given to."""


class Unfinished(FagentError):
    """The run has no answer."""


class FormatError(FagentError, ValueError):
    """Stored data cannot be read, or a value cannot be stored."""


class ModelError(FagentError):
    """A model could not be reached, or refused the request.

    `status` is the HTTP status, if there was one. `retryable` says whether a later try may succeed.
    `usage` is the `Usage` that was paid for before the failure, or None. No decision holds it.
    """

    usage: Any = None

    def __init__(self, *args: object, status: int | None = None, retryable: bool = False) -> None:
        super().__init__(*args)
        self.status = status
        self.retryable = retryable


class ContextFull(ModelError):
    """The request is longer than the model's context."""


class ToolError(FagentError):
    """Raised by a tool to tell the model what went wrong, in exactly these words."""


class OutcomeUnknown(ToolError):
    """Raised by a tool whose request may have taken effect, as after a lost connection.

    The model is told, as by any `ToolError`, and the call is in doubt: it is not repeated unasked.
    """


class JournalError(FagentError):
    """A journal could not be read or written."""


class Conflict(JournalError):
    """Another writer holds the run."""


class MissingExtra(FagentError, ImportError):
    """An optional package is not installed."""
