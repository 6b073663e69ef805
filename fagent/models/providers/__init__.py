"""Models behind the APIs of OpenAI, Anthropic and Google, and the servers that copy them.

`chat`, `responses`, `anthropic` and `gemini` each map one API, as the pure functions of `Wire`.
`clients` carries requests through the vendors' SDKs, and `remote` joins the two.
"""

from typing import Any
from urllib.parse import urlsplit

from fagent.core.errors import UsageError
from fagent.core.values import frozen
from fagent.models.providers.clients import Connection, require_client
from fagent.models.providers.remote import Remote
from fagent.models.providers.requests import checked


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
    """The named options say how to reach the model, and stay out of traces. Settings enter them."""
    if not name:
        raise UsageError(f"Name the model too: '{provider}:NAME'.")
    if client is not None and (base_url or api_key or headers or max_retries is not None):
        raise UsageError("Set base_url, api_key, headers and max_retries on the client itself.")
    if client is not None:
        require_client(provider, client)
    if base_url is not None and urlsplit(str(base_url)).scheme not in ("http", "https"):
        raise UsageError("base_url must begin with http:// or https://.")
    if not isinstance(api_key, str | None):
        raise UsageError("api_key must be text. For other ways to sign in, pass client=.")
    if timeout is not None and not timeout > 0:
        raise UsageError("timeout must be a number of seconds above zero.")
    url, key = base_url and str(base_url), api_key and api_key.strip()
    sent = tuple((headers or {}).items())
    connection = Connection(provider, url, key, sent, timeout, max_retries, client)
    return Remote(name, frozen(checked(settings), "settings"), connection)
