"""One request through a vendor's SDK, which signs in, and keeps to its timeouts.

A reply comes as events, which are parsed JSON. One that is not streamed is a single event. Bodies
take each SDK's untyped route: the typed ones spend up to 100 times as long on a history.
"""

import json
import sys
from collections.abc import AsyncGenerator, Generator
from contextlib import closing
from functools import cache
from inspect import signature
from typing import Any

from fagent.models.providers.connection import TIMEOUT, Connection
from fagent.models.providers.replies import DONE
from fagent.models.providers.requests import Record, Request

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_PATHS = {"openai": "/responses", "anthropic": "/v1/messages"}
# These clouds take Anthropic's version in the body, and name 2023-06-01 in their own ways.
_CLOUD_VERSIONS = {"AnthropicVertex": "vertex-2023-10-16", "AnthropicBedrock": "bedrock-2023-05-31"}
_MAX_EVENT_BYTES = 64 * 2**20


def events(
    connection: Connection, client: Any, name: str, request: Request, stream: bool
) -> Generator[Record, None, None]:
    """Send the request, and yield the events of its reply."""
    response = _send(connection, client, name, request, stream, asynchronous=False)
    if not stream:
        yield _parsed(response)
        return
    with closing(response):
        for received in _event_source(response):
            if (event := _parsed(received)) is not None:
                yield event


async def aevents(
    connection: Connection, client: Any, name: str, request: Request, stream: bool
) -> AsyncGenerator[Record, None]:
    """As `events`, without blocking the event loop."""
    response = await _send(connection, client, name, request, stream, asynchronous=True)
    if not stream:
        yield _parsed(response)
        return
    try:
        async for received in _event_source(response):
            if (event := _parsed(received)) is not None:
                yield event
    finally:
        await (getattr(response, "aclose", None) or response.close)()


def _send(
    connection: Connection,
    client: Any,
    name: str,
    request: Request,
    stream: bool,
    asynchronous: bool,
) -> Any:
    """The SDK's response or stream, or an awaitable of it."""
    if connection.provider == "gemini":
        models = client.aio.models if asynchronous else client.models
        generate = models.generate_content_stream if stream else models.generate_content
        # The SDK insists on contents, and then replaces them with those in `extra_body`.
        return generate(
            model=name, contents=".", config=_gemini_config(connection, request, stream)
        )
    options: Record = {"headers": _headers(client, request)}
    if connection.timeout or client.timeout is None:
        options["timeout"] = connection.timeout or TIMEOUT
    # The SDKs are built on httpx2, and their older versions on httpx.
    http = sys.modules[type(client.base_url).__module__.partition(".")[0]]
    arguments: Record = {"cast_to": http.Response, "stream": stream, "options": options}
    if connection.provider != "anthropic":
        options["security"] = {"bearer_auth": True}  # never the admin key
    elif stream:  # Bedrock's streams need the SDK's own decoder
        from anthropic import AsyncStream, Stream

        arguments["cast_to"] = object
        arguments["stream_cls"] = AsyncStream[object] if asynchronous else Stream[object]
    path = _PATHS.get(connection.provider, "/chat/completions")
    return client.post(path, **arguments, **_body(client, request))


def _headers(client: Any, request: Request) -> dict[str, str]:
    """The request's headers. Its betas join those of the client, which they would replace."""
    betas = request.headers.get("anthropic-beta")
    if not betas:
        return request.headers
    for name, value in client.default_headers.items():
        if name.lower() == "anthropic-beta" and isinstance(value, str):
            both = [beta.strip() for beta in f"{value},{betas}".split(",")]
            others = {key: text for key, text in request.headers.items() if key != "anthropic-beta"}
            return others | {name: ",".join(dict.fromkeys(both))}
    return request.headers


def _body(client: Any, request: Request) -> Record:
    """The body, as the argument that this client takes."""
    content = _encode(request.body).encode("utf-8", "replace")
    if _takes_bytes(type(client)):  # type: ignore[arg-type]
        return {"content": content}
    body = json.loads(content)
    if "anthropic-version" in request.headers:
        for kind in type(client).__mro__:
            if version := _CLOUD_VERSIONS.get(kind.__name__.removeprefix("Async")):
                body.setdefault("anthropic_version", version)
    return {"body": body}


@cache
def _takes_bytes(kind: Any) -> bool:
    """The clients for Azure, Bedrock and Vertex read the body to find the address."""
    is_plain = kind.__name__.removeprefix("Async") in ("OpenAI", "Anthropic")
    return is_plain and "content" in signature(kind.post).parameters


def _gemini_config(connection: Connection, request: Request, stream: bool) -> object:
    from google.genai.types import GenerateContentConfig

    http: Record = {"extra_body": request.body}
    if connection.timeout or connection.given is None:  # a user's client has a timeout of its own
        http["timeout"] = max(round((connection.timeout or TIMEOUT) * 1000), 1)
    fields: Record = {"http_options": http, "automatic_function_calling": {"disable": True}}
    if not stream:
        fields["should_return_http_response"] = True
    if "automatic_continuation" in GenerateContentConfig.model_fields:
        fields["automatic_continuation"] = False  # we continue, with a limit, and price each part
    return GenerateContentConfig(**fields)


def _event_source(response: Any) -> Any:
    """OpenAI's own stream hides `[DONE]`, the only sign that some servers give of a whole reply."""
    if not hasattr(response, "iter_text"):
        return response
    from httpx2 import EventSource

    if "json" not in response.headers.get("content-type", ""):  # the SDK takes any label too
        response.headers["content-type"] = "text/event-stream"
    return EventSource(response, max_event_size=_MAX_EVENT_BYTES)


def _parsed(received: Any) -> Any:
    """A response or an event as JSON data, or None for one that only keeps a connection open."""
    if hasattr(received, "sdk_http_response"):
        return _parsed_from_gemini(received)
    if hasattr(received, "status_code"):
        return json.loads(received.text)
    if not hasattr(received, "data"):
        return received  # Anthropic's events come parsed
    if received.data.startswith("[DONE]"):
        return DONE
    return json.loads(received.data) if received.data else None


def _parsed_from_gemini(received: Any) -> Any:
    if received.sdk_http_response.body is not None:
        return json.loads(received.sdk_http_response.body)
    # The SDK gives the events of a stream only as its own types.
    return received.model_dump(
        mode="json", by_alias=True, exclude_none=True, exclude={"sdk_http_response"}
    )
