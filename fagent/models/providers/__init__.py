"""Models behind the APIs of OpenAI, Anthropic and Google, and the servers that copy them.

The folders `chat`, `responses`, `anthropic` and `gemini` each map one API, with no I/O. `exchange`
takes one `Think` through as many requests as it needs. `transport` carries each request through
the vendor's SDK, and `remote` joins the two.
"""

from typing import Any
from urllib.parse import urlsplit

from fagent.core.errors import UsageError
from fagent.core.values import frozen
from fagent.models.providers.connection import Connection
from fagent.models.providers.remote import Remote
from fagent.models.providers.requests import checked_settings


def connect(
    provider: str,
    name: str,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    headers: dict[str, str] | None = None,
    timeout: float | None = None,
    max_retries: int | None = None,
    client: Any = None,
    **settings: Any,
) -> Remote:
    """The named options say how to reach the model, and stay out of traces. Settings enter them.

    >>> connect("openai", "gpt-5", timeout=120, temperature=0).settings
    pmap({'temperature': 0})
    """
    if not name:
        raise UsageError(f"Name the model too: '{provider}:NAME'.")
    if client is not None and (base_url or api_key or headers or max_retries is not None):
        raise UsageError("Set base_url, api_key, headers and max_retries on the client itself.")
    if client is not None and not hasattr(client, "aio" if provider == "gemini" else "post"):
        raise UsageError(f"client must be one of the SDK's own, not a {type(client).__name__}.")
    if base_url is not None and urlsplit(str(base_url)).scheme not in ("http", "https"):
        raise UsageError("base_url must begin with http:// or https://.")
    if not isinstance(api_key, str | None):
        raise UsageError("api_key must be text. For other ways to sign in, pass client=.")
    if timeout is not None and not timeout > 0:
        raise UsageError("timeout must be a number of seconds above zero.")
    if max_retries is not None and not (isinstance(max_retries, int) and max_retries >= 0):
        raise UsageError("max_retries must be a whole number, zero or more.")
    connection = Connection(
        provider=provider,
        base_url=base_url and str(base_url),
        api_key=api_key and api_key.strip(),
        headers=tuple((headers or {}).items()),
        timeout=timeout,
        max_retries=max_retries,
        given=client,
    )
    return Remote(name, frozen(checked_settings(settings), "settings"), connection)
