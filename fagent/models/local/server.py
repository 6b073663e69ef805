"""llama.cpp in this process: loading a GGUF file, and sending it Chat Completions requests."""

import json
import os
import re
import secrets
import sys
import threading
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from fagent.core.errors import ContextFull, ModelError
from fagent.core.events import ArgumentsDelta
from fagent.core.extras import extra
from fagent.core.messages import NO_USAGE, Usage
from fagent.core.text import clip
from fagent.models.weights import default_weights

Record: TypeAlias = dict[str, Any]  # a JSON object, as llama.cpp takes and gives them

# llama.cpp would read these as the chat template's own, even in a file that a tool returned.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜]|(?:/?(?:s|tools|tool_call|tool_response)|(?:start|end)_of_turn|[be]os)>)"
    r"|\[(?=/?(?:INST|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\])"
)
_STREAMING = {"stream": True, "timings_per_token": True}
_loading = threading.Lock()


class UnreadableSchema(ModelError):
    """llama.cpp cannot make a grammar of a JSON Schema. It says so before the reply begins."""


@dataclass(frozen=True)
class Chunk:
    """A piece of a reply. `usage` counts the whole reply so far."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ArgumentsDelta, ...] = ()  # only a call's first piece has its name
    usage: Usage = NO_USAGE
    cut_off: bool = False  # the reply ends here, at its limit of tokens


@dataclass(frozen=True)
class Server:
    """A loaded model. It serves one request at a time."""

    llama: Any
    key: str = field(repr=False)

    @cached_property
    def template_has_tools(self) -> bool:
        """Whether the file's chat template shows the model its tools and its earlier calls.

        A template without them drops the tools silently. llama.cpp finds this out as it loads the
        file, and tells it only through its port.
        """
        from http.client import HTTPConnection

        address = urlsplit(self.llama.listening_address).netloc
        with closing(HTTPConnection(address)) as connection:
            connection.request("GET", "/props", headers={"Authorization": f"Bearer {self.key}"})
            abilities = json.load(connection.getresponse())["chat_template_caps"]
        return bool(abilities["supports_tools"] and abilities["supports_tool_calls"])

    def chunks(self, request: Record) -> Generator[Chunk, None, None]:
        """The reply as it is written. Closing the generator stops the model."""
        texts = {key: _escaped(request[key]) for key in ("messages", "tools") if key in request}
        usage = NO_USAGE
        with closing(self._records(request | texts | _STREAMING)) as records:
            for record in records:
                if "error" in record:
                    raise _failure(record["error"])
                if "timings" in record:
                    usage = _usage(record["timings"])
                for choice in record["choices"]:
                    yield _chunk(choice, usage)

    def _records(self, request: Record) -> Generator[Record, None, None]:
        """What llama.cpp hands to its callback, as a generator."""
        queue: SimpleQueue[Record | None] = SimpleQueue()
        closed = threading.Event()

        def receive(records: Record | list[Record] | None) -> bool:
            for record in records if isinstance(records, list) else [records]:
                if record:
                    queue.put(record)
            return closed.is_set()

        def send() -> None:
            try:
                self.llama.handle_chat_completions(request, receive)
            except Exception as error:
                queue.put({"error": {"message": str(error)}})
            finally:
                queue.put(None)

        threading.Thread(target=send, name="fagent-local").start()
        try:
            while record := queue.get():
                yield record
        finally:
            closed.set()


def _escaped(value: Any) -> Any:
    """JSON data in which a zero-width space breaks up each control token."""
    if isinstance(value, str):
        encodable = value.encode(errors="replace").decode()
        return _CONTROL_TOKEN.sub("\\g<0>\u200b", encodable)
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    return value


def _chunk(choice: Record, usage: Usage) -> Chunk:
    delta = choice["delta"]
    calls = []
    for call in delta.get("tool_calls", ()):
        function = call["function"]
        name = function.get("name", "")
        calls.append(ArgumentsDelta(call["index"], name, function.get("arguments", "")))
    return Chunk(
        text=delta.get("content") or "",
        reasoning=delta.get("reasoning_content") or "",
        calls=tuple(calls),
        usage=usage,
        cut_off=choice["finish_reason"] == "length",
    )


def _usage(timings: Record) -> Usage:
    cached = timings["cache_n"]
    return Usage(timings["prompt_n"] + cached, timings["predicted_n"], cached, cost=0)


def _failure(error: Mapping[str, Any]) -> ModelError:
    if error.get("type") == "exceed_context_size_error":
        return ContextFull(
            f"The conversation has {error['n_prompt_tokens']:,} tokens, and the local model's "
            f"context holds {error['n_ctx']:,}. Shorten it with rules.window or a tool's "
            "max_chars, or make room with connect('local', context=...)."
        )
    message = str(error.get("message"))
    kind = UnreadableSchema if "JSON schema" in message else ModelError
    return kind(f"The local model failed: {clip(message, 300)}")


def server_for(path: Path | None, context: int, threads: int | None) -> Server:
    """The process's one server for these options. With no path, it has the default model."""
    with _loading:
        # A forked process has none of its parent's threads, so it needs a server of its own.
        return _load(path, context, threads, os.getpid())


@cache
def _load(path: Path | None, context: int, threads: int | None, process: int) -> Server:
    with extra("local"):
        import xllamacpp  # type: ignore[import-untyped, unused-ignore]

    path = path or default_weights()
    key = secrets.token_hex()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_ctx = context
    params.n_parallel = 1
    params.cache_ram_mib = 1024
    params.warmup = False
    params.fit_params = False  # it would read the file twice more, to choose what is set here
    params.verbosity = -1
    # Writing waits for its slowest thread at every token, so it leaves cores for other work.
    params.cpuparams.n_threads = threads or min(max(cores // 2, 1), 8)
    params.cpuparams_batch.n_threads = threads or min(cores, 16)
    # llama.cpp listens on a port even when it is used in process.
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = False
    try:
        with path.open("rb"):
            return Server(xllamacpp.Server(params), key)
    except OSError as error:
        raise ModelError(f"Cannot open {path}: {error.strerror}. Name a GGUF file.") from error
    except RuntimeError as error:
        raise ModelError(
            f"llama.cpp cannot load {path}. If it is not a whole GGUF model, delete it and get it "
            "again. If memory is short, lower connect('local', context=...)."
        ) from error
