"""From whatever an SDK or a server raised to an error that names the fix, and holds no key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from fagent.core.errors import ContextFull, FagentError, ModelError
from fagent.core.text import clip
from fagent.models.providers.connection import KEY_VARIABLES, Connection
from fagent.models.providers.replies import CONTEXT_IS_FULL, MALFORMED, Failed
from fagent.models.providers.requests import Record
from fagent.secrets import masked


class _Cause(NamedTuple):
    pattern: str  # searched for in "STATUS MESSAGE CODE TYPE", in lower case
    fix: str
    retryable: bool = False


_TRY_AGAIN = "Try again: run(agent, after=error.trace) goes on from here."
# The first cause that matches gives the fix. Hosts word their errors freely.
_CAUSES = (
    _Cause(
        r"(?<!search_)context.(length|window|size|limit)|too.many.prompt|input token count|^413"
        r"|(prompt|messages|input)( is| was)? too long|maximum (prompt|model) length"
        r"|(input|prompt) (length|tokens)[^.]{0,60} exceed|exceeded model token limit"
        r"|`inputs` tokens \+ `max_new_tokens`|range of input length"
        r"|reduce the length of the messages|tokens in the prompt cannot exceed",
        CONTEXT_IS_FULL,
    ),
    _Cause(r"^402|insufficient.quota|credit balance", "Add credit to the account."),
    _Cause(
        r"^429|^(?!4\d\d).*(rate.?limit|quota)",
        "Wait and go on from error.trace, send less (rules.window), or raise the quota.",
        retryable=True,
    ),
    _Cause(
        r"^40[13]|^(?!5\d\d).*(api.?key|credentials|authenticat)",
        "Pass a valid api_key=, or set {variable} (a custom base_url is not sent that key).",
    ),
    _Cause(r"^404", "Check the model's name, and base_url if you gave one."),
    _Cause(r"^40[89]", _TRY_AGAIN, retryable=True),
    _Cause(
        r"^4\d\d|^none .*(invalid_(request|prompt|image)|_policy)",
        "Check the settings against what this model accepts.",
    ),
    _Cause(r"timeout|timed out", "Raise timeout=, or stream a long reply.", retryable=True),
    _Cause(
        r"^none \w*connect",
        "Check the network and base_url, and that the server is running.",
        retryable=True,
    ),
    _Cause(
        r"^none (json|key|type|attribute|value|validation|index|recursion|sse|unicode|unknownapi)",
        "That is no reply of this API: check base_url and the provider.",
    ),
    _Cause(r"", _TRY_AGAIN, retryable=True),
)
# An error inside a stream has no status of its own, so we take the one that its type stands for.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
}


class Failure(NamedTuple):
    """Why a request failed."""

    error: ModelError
    in_reply: bool  # the server had answered with a good status, so no SDK has retried it
    delay: float | None  # the seconds that the error's body asks us to wait
    malformed: str | None  # what to tell the model, if the server only objected to its reply


def diagnosed(error: Exception, model: str, connection: Connection) -> Failure:
    """What an exception from an SDK, or from reading a reply, means.

    >>> connection = Connection("openai", None, "my-secret", (), None, None, None)
    >>> body = {"error": {"code": 503, "message": "No room for my-secret"}}
    >>> error = diagnosed(Failed(body), "openai:gpt-5", connection).error
    >>> error.status, error.retryable, str(error)[:47]
    (503, True, 'openai:gpt-5 failed (503): No room for [hidden]')
    """
    record = _error_record(error)
    status = _status(error, record)
    said = str(record.get("message") or record.get("detail") or record)
    signs = f"{status} {said} {record.get('code')} {record.get('type')}".lower()
    said = clip(masked(said, [*connection.secrets(), *_keys_sent(error)]), 500).rstrip(".")
    cause = next(cause for cause in _CAUSES if re.search(cause.pattern, signs))
    fix = cause.fix.format(variable=KEY_VARIABLES[connection.provider])
    kind = ContextFull if cause.fix == CONTEXT_IS_FULL else ModelError
    failed = f"{model} failed ({status})" if status else f"{model} failed"
    by_groq = record.get("code") in ("tool_use_failed", "json_validate_failed")
    return Failure(
        error=kind(f"{failed}: {said}. {fix}", status=status, retryable=cause.retryable),
        in_reply=isinstance(error, Failed) or getattr(error, "status_code", None) == 200,
        delay=_retry_delay(record),
        malformed=f"{MALFORMED} The server said: {said}." if by_groq else None,
    )


@contextmanager
def explained(model: str, connection: Connection) -> Iterator[None]:
    """Raise an SDK's exception as a `ModelError`."""
    try:
        yield
    except FagentError:
        raise
    except Exception as error:
        raise diagnosed(error, model, connection).error from None


def _error_record(error: Exception) -> Record:
    """The server's account of the error, wherever the SDK put it."""
    body = getattr(error, "body", None) or getattr(error, "details", None)
    if isinstance(body, list):  # Google's compatible endpoint
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    if isinstance(body, dict):
        return body
    return {"message": body or f"{type(error).__name__}: {error}"}


def _status(error: Exception, record: Record) -> int | None:
    stated = (getattr(error, "status_code", None), getattr(error, "code", None), record.get("code"))
    for status in stated:
        if re.fullmatch(r"[345]\d\d", str(status)):
            return int(str(status))
    return _STATUSES.get(str(record.get("type"))) or _STATUSES.get(str(record.get("code")))


def _retry_delay(record: Record) -> float | None:
    """Google asks for a wait in the error's details, as "12.5s", and not in a header."""
    found = re.search(r"'retryDelay': '(\d+(?:\.\d+)?)s'", str(record.get("details")))
    return float(found[1]) if found else None


def _keys_sent(error: Exception) -> list[str]:
    """The keys in the failed request, which a user's own client may have put there."""
    with suppress(AttributeError, RuntimeError):
        headers = error.response.request.headers  # type: ignore[attr-defined]
        names = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
        values = [headers[name].rpartition(" ")[2] for name in names if name in headers]
        return [value for value in values if len(value) >= 8]  # a shorter one is a stand-in
    return []
