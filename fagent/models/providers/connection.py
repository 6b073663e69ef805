"""How to reach a provider: making the vendor's client, and keeping keys to their own hosts."""

import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any
from urllib.parse import urlsplit

from fagent.core.extras import extra

TIMEOUT = 600.0
RETRIES = 2
KEY_VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "openai-chat": "OPENAI_API_KEY",
    "ollama": "OLLAMA_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
}
_DOMAINS = {
    "openai": "api.openai.com",
    "openai-chat": "api.openai.com",
    "ollama": "ollama.com",
    "anthropic": "api.anthropic.com",
    "gemini": "generativelanguage.googleapis.com",
}
_NO_KEY = "none"  # what a server that needs no key is sent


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
    # By process id for blocking clients, and by event loop for async ones.
    _made: dict[Any, Any] = field(default_factory=dict, init=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_made": {}}

    def supports(self, *, asynchronous: bool) -> bool:
        """Whether it can be called in this way. A user's client may work in one way only."""
        if self.given is None or self.provider == "gemini":
            return True
        return iscoroutinefunction(self.given.post) == asynchronous

    @property
    def retries(self) -> int:
        """How often a failed request may be sent again."""
        if self.max_retries is not None:
            return self.max_retries
        return getattr(self.given, "max_retries", RETRIES)

    @property
    def sdk_retries(self) -> bool:
        """Whether the SDK retries a request that gets no good status.

        Gemini's ignores the delay that its server asks for, so we make its client without retries.
        """
        return self.provider != "gemini" or self.given is not None

    def client(self) -> Any:
        """A blocking client. A forked child gets its own, as it must not share sockets."""
        if self.given is not None:
            return self.given
        process = os.getpid()
        if process not in self._made:
            self._made.setdefault(process, _new_client(self, asynchronous=False))
        return self._made[process]

    async def aclient(self) -> Any:
        """A client for the running loop: connections cannot move from one loop to another."""
        import asyncio

        if self.given is not None:
            return self.given
        loop = asyncio.get_running_loop()
        if loop not in self._made:
            for owner in list(self._made):  # forget loops that were closed with no shutdown
                if not isinstance(owner, int) and owner.is_closed():
                    self._made.pop(owner, None)
            closer = self._closed_with_loop(loop, _new_client(self, asynchronous=True))
            self._made[loop] = (await anext(closer), closer)
        return self._made[loop][0]

    async def _closed_with_loop(self, loop: object, client: Any) -> AsyncIterator[Any]:
        """A loop closes its async generators as it shuts down, and so closes the client."""
        try:
            yield client
        finally:
            self._made.pop(loop, None)
            await (client.aio.aclose() if self.provider == "gemini" else client.close())

    def address(self, client: Any) -> str:
        """Where the client sends its requests."""
        if self.provider != "gemini":
            return str(client.base_url)
        # Gemini's client does not tell, so a user's own is taken to speak to Google.
        if client.vertexai:
            return "https://aiplatform.googleapis.com"
        return (
            self.base_url or os.getenv("GOOGLE_GEMINI_BASE_URL") or f"https://{_DOMAINS['gemini']}"
        )

    def secrets(self) -> list[str]:
        """What the user gave us that might have been sent to sign in."""
        found = [self.api_key, urlsplit(self.base_url or "").password]
        found += [str(value) for _, value in self.headers]
        found += [getattr(self.given, name, None) for name in ("api_key", "auth_token")]
        found += [
            getattr(self.given, "access_token", None),
            os.getenv(KEY_VARIABLES[self.provider]),
        ]
        return [word for text in found if isinstance(text, str) for word in text.split()]


def _new_client(connection: Connection, *, asynchronous: bool) -> Any:
    provider = connection.provider
    url = _ollama_url(connection.base_url) if provider == "ollama" else connection.base_url
    at_home = _is_home(provider, url)
    key = connection.api_key or _default_key(provider, at_home)
    headers: dict[str, Any] = dict(connection.headers)
    if provider == "gemini":
        with extra("gemini"):
            from google.genai import Client
        options: Any = {"base_url": url, "headers": headers}
        return Client(api_key=key, vertexai=False if url else None, http_options=options)
    package = "anthropic" if provider == "anthropic" else "openai"
    with extra(package):
        sdk = import_module(package)
    if provider == "ollama" or not at_home:
        headers = _without_ambient_headers(package, key, sdk.omit) | headers
    options = {"base_url": url, "default_headers": headers, "max_retries": connection.retries}
    kind = "Anthropic" if package == "anthropic" else "OpenAI"
    if asynchronous:
        kind = f"Async{kind}"
        # The SDK's default would close itself on whichever loop collects it.
        options["http_client"] = sdk.DefaultAsyncHttpxClient()
    return getattr(sdk, kind)(api_key=key, **options)


def _is_home(provider: str, url: str | None) -> bool:
    """Whether the address is the provider's own, or is left to the SDK and its variables."""
    if not url:
        return True
    address = urlsplit(url)
    return address.scheme == "https" and f".{address.hostname}".endswith(f".{_DOMAINS[provider]}")


def _default_key(provider: str, at_home: bool) -> str | None:
    """A key in the environment goes only to its own provider. With None, the SDK looks for it."""
    if not at_home:
        return _NO_KEY
    if provider == "ollama":
        return os.getenv(KEY_VARIABLES[provider]) or _NO_KEY
    return None


def _without_ambient_headers(package: str, key: str | None, omit: object) -> dict[str, object]:
    """Headers that cancel those which the SDK reads from the environment."""
    lines = os.environ.get(f"{package.upper()}_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    cancelled = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], omit)
    if package == "anthropic":
        # Older versions of the SDK send ANTHROPIC_AUTH_TOKEN even beside a key.
        return cancelled | {"Authorization": omit, "X-Api-Key": key}
    return cancelled | {"Authorization": f"Bearer {key}"}


def _ollama_url(url: str | None) -> str:
    url = (url or os.environ.get("OLLAMA_HOST") or "localhost").rstrip("/")
    if "://" not in url:
        url = f"http://{url}" if urlsplit(f"//{url}").port else f"http://{url}:11434"
    return url if urlsplit(url).path else f"{url}/v1"
