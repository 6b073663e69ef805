"""The vendors' SDKs, which do transport, signing in, retries and timeouts.

Requests take each SDK's untyped route: the typed ones spend up to 100 times as long on a history.
"""

import json
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any
from urllib.parse import urlsplit

from fagent.core.errors import UsageError
from fagent.core.extras import extra
from fagent.models.providers.requests import Request

TIMEOUT, RETRIES = 600.0, 2
_NO_KEY = "none"  # what a server that needs no key is sent
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_PATHS = {"openai": "/responses", "anthropic": "/v1/messages"}
# Each provider's variable, and the domain that its key is meant for.
KEYS = {
    "openai": ("OPENAI_API_KEY", "api.openai.com"),
    "openai-chat": ("OPENAI_API_KEY", "api.openai.com"),
    "ollama": ("OLLAMA_API_KEY", "ollama.com"),
    "anthropic": ("ANTHROPIC_API_KEY", "api.anthropic.com"),
    "gemini": ("GEMINI_API_KEY", "generativelanguage.googleapis.com"),
}


@dataclass(frozen=True, repr=False)
class Connection:
    """How to reach a provider. It owns the clients that it makes, and pickles without them."""

    provider: str
    base_url: str | None
    api_key: str | None
    headers: tuple[tuple[str, str], ...]
    timeout: float | None
    max_retries: int | None
    given: Any  # the user's own client
    _made: dict[Any, Any] = field(default_factory=dict, init=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_made": {}}

    def can(self, asynchronous: bool) -> bool:
        either = self.given is None or self.provider == "gemini"
        return either or iscoroutinefunction(getattr(self.given, "post", None)) == asynchronous

    def client(self) -> Any:
        process = os.getpid()  # a forked child must not share its parent's sockets
        if self.given is None and process not in self._made:
            self._made.setdefault(process, _make(self, False))
        return self.given or self._made[process]

    async def aclient(self) -> Any:
        """A client for the running loop: connections cannot move from one loop to another."""
        import asyncio

        loop = asyncio.get_running_loop()
        if self.given is None and loop not in self._made:
            for old in [*self._made]:  # loops that were closed with no shutdown
                if not isinstance(old, int) and old.is_closed():
                    self._made.pop(old, None)
            keeper = self._kept(loop, _make(self, True))
            self._made[loop] = await anext(keeper), keeper
        return self.given or self._made[loop][0]

    async def _kept(self, loop: Any, client: Any) -> AsyncIterator[Any]:
        """A loop closes its async generators as it shuts down, and so closes the client."""
        try:
            yield client
        finally:
            self._made.pop(loop, None)
            await (client.aio.aclose() if self.provider == "gemini" else client.close())

    def secrets(self) -> list[str]:
        """Whatever might have been sent to sign in."""
        ends = ("_API_KEY", "_ADMIN_KEY", "_AUTH_TOKEN")
        found: list[Any] = [value for name, value in os.environ.items() if name.endswith(ends)]
        found += [self.api_key, urlsplit(self.base_url or "").password]
        found += [word for _, value in self.headers for word in str(value).split()]
        client = getattr(self.given, "_api_client", self.given)
        found += [getattr(client, name, None) for name in ("api_key", "auth_token")]
        return [word for text in found if isinstance(text, str) for word in text.split()]


def _make(connection: Connection, asynchronous: bool) -> Any:
    provider, url, key = connection.provider, connection.base_url, connection.api_key
    variable, domain = KEYS[provider]
    if provider == "ollama":
        url = _ollama_url(url)
    # A key in the environment goes to its own provider, or where the SDK's own variable points.
    address = urlsplit(url or f"https://{domain}")
    home = address.scheme == "https" and f".{address.hostname}".endswith(f".{domain}")
    if not (key or home):
        key = _NO_KEY
    elif not key and provider == "ollama":
        key = os.environ.get(variable) or _NO_KEY
    headers: dict[str, Any] = dict(connection.headers)
    retries = RETRIES if connection.max_retries is None else connection.max_retries
    if provider == "gemini":
        with extra("gemini"):
            from google.genai import Client
        options: Any = {"base_url": url, "headers": headers}
        options["retry_options"] = {"attempts": retries + 1}
        return Client(api_key=key or None, vertexai=False if url else None, http_options=options)
    package, kind = ("anthropic", "Anthropic") if provider == "anthropic" else ("openai", "OpenAI")
    with extra(package):
        sdk = import_module(package)
    if not home or provider == "ollama":  # nor do the headers that the SDK finds there
        lines = os.environ.get(f"{package.upper()}_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in lines if ":" in line]
        signed = (
            {"X-Api-Key": key} if package == "anthropic" else {"Authorization": f"Bearer {key}"}
        )
        ambient = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], sdk.omit)
        headers = ambient | signed | headers
    options = {"base_url": url, "default_headers": headers, "max_retries": retries}
    if asynchronous:  # the SDK's own would close itself on whichever loop collects it
        kind, options["http_client"] = f"Async{kind}", sdk.DefaultAsyncHttpxClient()
    return getattr(sdk, kind)(api_key=key or None, **options)


def _ollama_url(url: str | None) -> str:
    url = (url or os.environ.get("OLLAMA_HOST") or "localhost").rstrip("/")
    if "://" not in url:
        url = f"http://{url}" if urlsplit(f"//{url}").port else f"http://{url}:11434"
    return url if urlsplit(url).path else f"{url}/v1"


def address_of(connection: Connection, client: Any) -> str:
    gemini = connection.provider == "gemini"
    return str(client._api_client._http_options.base_url if gemini else client.base_url)


def send(
    connection: Connection, client: Any, name: str, request: Request, stream: bool, waits: bool
) -> Any:
    """The SDK's response or stream. If the caller `waits`, it is to be awaited."""
    if connection.provider == "gemini":
        from google.genai._transformers import t_model

        api, verb = client._api_client, "request_streamed" if stream else "request"
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        own = api._http_options.timeout
        limit = {"timeout": own if own and not connection.timeout else _milliseconds(connection)}
        path = f"{t_model(api, name)}:{action}"
        return getattr(api, "async_" * waits + verb)("post", path, request.body, limit)
    import httpx2

    options: dict[str, Any] = {"headers": request.headers}
    if connection.timeout or client.timeout is None:
        options["timeout"] = connection.timeout or TIMEOUT
    given: dict[str, Any] = {"cast_to": httpx2.Response, "stream": stream, "options": options}
    if connection.provider != "anthropic":
        options["security"] = {"bearer_auth": True}  # never the admin key
    elif stream:  # Bedrock's streams need the SDK's own decoder
        from anthropic import AsyncStream, Stream

        given |= {"cast_to": object, "stream_cls": (AsyncStream if waits else Stream)[object]}
    content = _encode(request.body).encode("utf-8", "replace")
    # The clients for Azure, Bedrock and Vertex read the body to find the address.
    plain = type(client).__name__.removeprefix("Async") in ("OpenAI", "Anthropic")
    given |= {"content": content} if plain else {"body": json.loads(content)}
    return client.post(_PATHS.get(connection.provider, "/chat/completions"), **given)


def _milliseconds(connection: Connection) -> int:
    return max(round((connection.timeout or TIMEOUT) * 1000), 1)


def events_of(opened: Any) -> Any:
    """OpenAI's own stream hides `[DONE]`, the only sign that some servers give of a whole reply."""
    if not hasattr(opened, "iter_text"):
        return opened
    from httpx2 import EventSource

    if "json" not in opened.headers.get("content-type", ""):  # the SDK takes any label too
        opened.headers["content-type"] = "text/event-stream"
    return EventSource(opened, max_event_size=64 * 2**20)


def text_of(received: Any) -> Any:
    """The JSON text of a response or an event. Anthropic's events come parsed."""
    names = (name for name in ("data", "text", "body") if hasattr(received, name))
    return getattr(received, next(names, ""), received)


def require_client(provider: str, client: Any) -> None:
    if not hasattr(client, "_api_client" if provider == "gemini" else "post"):
        raise UsageError(f"client must be one of the SDK's own, not a {type(client).__name__}.")
