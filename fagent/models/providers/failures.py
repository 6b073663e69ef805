"""From whatever an SDK or a server raised to an error that names the fix, and holds no key."""

import re
from typing import Any

from fagent.core.decisions import Reject
from fagent.core.errors import FagentError, ModelError
from fagent.core.text import clip
from fagent.models.providers.clients import KEYS, Connection
from fagent.models.providers.replies import MALFORMED, Failed

_KEY = "Pass a valid api_key=, or set {variable} (a custom base_url is not sent that key)."
# The first pattern that the status and the text match gives the fix. Hosts word these freely.
_FIXES = {
    r"context.(length|window|size)|(prompt|messages|input)( is)? too long|too.many.prompt"
    r"|input token count|^413": "The context is full: send less, with rules.window or "
    "rules.compact, or choose a model with a longer one.",
    r"^429|rate.?limit|quota": "Wait and go on from error.trace, send less (rules.window), or "
    "raise the quota.",
    r"^40[13]|api.?key|credentials|authenticat": _KEY,
    r"^404": "Check the model's name, and base_url if you gave one.",
    r"^4\d\d": "Check the settings against what this model accepts.",
    r"timeout|timed out": "Raise timeout=, or stream a long reply.",
    r"^none \w*connect": "Check the network and base_url, and that the server is running.",
    r"^none (json|key|type|attribute|value|index|recursion|sse|unicode|unknownapi)": "That is no "
    "reply of this API: check base_url and the provider.",
    r"": "Try again: run(agent, after=error.trace) goes on from here.",
}


def failure(error: Exception, model: str, connection: Connection) -> Reject:
    """Raise the error for a failed call, unless the server only objected to its model's reply."""
    if isinstance(error, FagentError):
        raise error
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    body = getattr(error, "body", None) or getattr(error, "details", None)
    inner = body.get("error", body) if isinstance(body, dict) else body
    record: Any = inner if isinstance(inner, dict) else {}
    said = str(record.get("message") or record.get("detail") or inner or error)
    if body is None and not isinstance(error, Failed):
        said = f"{type(error).__name__}: {said}"
    status = status if isinstance(status, int) else None
    signs = f"{status or record.get('code')} {said} {record.get('code')} {record.get('type')}"
    for secret in sorted(connection.secrets(), key=len, reverse=True):
        edge = r"\b" * (len(secret) < 8)  # a stand-in such as "x" is no part of other words
        said = re.sub(edge + re.escape(secret) + edge, "[hidden]", said)
    said = clip(said, 500).rstrip(".")
    if record.get("code") in ("tool_use_failed", "json_validate_failed"):  # Groq's own checks
        return Reject(f"{MALFORMED} The server said: {said}.")
    fix = next(fix for pattern, fix in _FIXES.items() if re.search(pattern, signs.lower()))
    fix = fix.format(variable=KEYS[connection.provider][0])
    # The SDK's error holds the request's headers, and the server's echo of the key.
    raise ModelError(f"{model} failed{f' ({status})' if status else ''}: {said}. {fix}") from None
