"""The embedded model: a GGUF file on llama.cpp, in this process, through the text protocol."""

import os
import re
import secrets
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from fagent.core.decisions import Decision, Finish, Reject
from fagent.core.effects import Think
from fagent.core.errors import ModelError, UsageError
from fagent.core.extras import extra
from fagent.core.messages import Usage
from fagent.core.text import clip
from fagent.core.values import evolve, parse_json, plain
from fagent.models.base import Model
from fagent.models.text import decided
from fagent.models.text.prompt import EXAMPLES, TEMPLATE, Examples, Prompt

_DEFAULTS = {"temperature": 0, "seed": 0, "max_tokens": 1024}
_SETTINGS = (*_DEFAULTS, "top_p", "top_k", "min_p", "repeat_penalty", "stop")
# llama.cpp would read these as the chat template's own, even in a file that a tool returned.
_CONTROL = re.compile(r"<(?=[|｜]|/?s>|(?:start|end)_of_turn>|[be]os>)|\[(?=/?INST])")


def connect(
    provider: str,
    name: str,
    *,
    context: int = 8192,
    threads: int | None = None,
    template: str = TEMPLATE,
    examples: Examples = EXAMPLES,
    settings: Mapping[str, Any] | None = None,
    **more: Any,
) -> Model:
    """The default model for "local", or the file in "local:PATH". It loads on the first call."""
    if context < 1 or (threads is not None and threads < 1):
        raise UsageError("The local model's context and threads must be at least 1.")
    path = Path(name).expanduser().absolute() if name else None
    own = _known({**(settings or {}), **more})
    return _Local(path, context, threads, Prompt(template, examples), own)


def _known(settings: dict[str, Any]) -> dict[str, Any]:
    if unknown := settings.keys() - set(_SETTINGS):
        raise UsageError(
            f"The local model has no setting {sorted(unknown)}. It has: {', '.join(_SETTINGS)}; "
            "and connect takes context, threads, template and examples."
        )
    return settings


@dataclass(frozen=True, eq=False)
class _Local:
    path: Path | None
    context: int
    threads: int | None
    prompt: Prompt
    settings: Mapping[str, Any]

    @property
    def model_name(self) -> str:
        """Without the folder, so that a recording replays on another machine."""
        return f"local:{self.path.name}" if self.path else "local"

    def __call__(self, think: Think) -> Decision:
        return deque(self.stream(think), maxlen=1)[0]

    def stream(self, think: Think) -> Iterator[str | Decision]:
        request, endings = self._request(think), set[str]()
        with closing(decided(self._pieces(request, endings), think)) as events:
            while isinstance(event := next(events), str):
                yield event
        if "length" in endings and isinstance(event, Finish):
            why = "Your answer was cut off, as it was too long. Give a shorter one."
            event = Reject(why, event.text, usage=event.usage, raw=event.raw)
        yield evolve(event, model=self.model_name)

    def _request(self, think: Think) -> dict[str, Any]:
        messages = self.prompt(think)
        for message in messages:
            text = message["content"].encode(errors="replace").decode()
            message["content"] = _CONTROL.sub("\\g<0>\u200b", text)
        request = {**_DEFAULTS, **self.settings, **_known(plain(think.settings))}
        # A small model seldom keeps to a schema, so hold it there once no call is to be expected.
        if think.output and (not think.tools or any(m.note for m in think.messages[-1:])):
            request["json_schema"] = parse_json(think.output)
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        return {**request, **streaming, "messages": messages}

    def _pieces(self, request: dict[str, Any], endings: set[str]) -> Iterator[str | Usage]:
        with _loading:
            server = _server(self.path, self.context, self.threads, os.getpid())
        with closing(_chunks(server, request)) as chunks:
            for chunk in chunks:
                if "error" in chunk:
                    raise self._failure(chunk["error"])
                for choice in chunk.get("choices", ()):
                    endings.add(choice.get("finish_reason"))
                    yield choice["delta"].get("content")
                if usage := chunk.get("usage"):
                    cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
                    yield Usage(usage["prompt_tokens"], usage["completion_tokens"], cached, cost=0)

    def _failure(self, error: Mapping[str, Any]) -> ModelError:
        if error.get("type") == "exceed_context_size_error":
            return ModelError(
                f"The conversation has {error['n_prompt_tokens']:,} tokens, and the local model's "
                f"context holds {error['n_ctx']:,}. Shorten it with rules.window or a tool's "
                "max_chars, or use a model with room: connect('local:PATH', context=...)."
            )
        return ModelError(f"The local model failed: {clip(str(error.get('message')), 300)}")


_loading = threading.Lock()


@cache
def _server(path: Path | None, context: int, threads: int | None, process: int) -> Any:
    """One for the process, whichever agents use it. It serves a request at a time."""
    with extra("local"):
        import xllamacpp  # type: ignore[import-untyped, unused-ignore]
    from fagent.models.weights import default_weights

    path = path or default_weights()
    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel = str(path), context, 1
    # Writing waits for its slowest thread at every token, so it leaves cores for other work.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    params.cpuparams.n_threads = threads or min(max(cores // 2, 1), 8)
    params.cpuparams_batch.n_threads = threads or min(cores, 16)
    # It listens on a port even when it is used in process.
    params.hostnames, params.api_keys, params.ui = ["127.0.0.1"], [secrets.token_hex()], False
    params.verbosity, params.warmup, params.cache_ram_mib = -1, False, 1024
    try:
        with path.open("rb"):
            return xllamacpp.Server(params)
    except OSError as error:
        raise ModelError(f"Cannot open {path}: {error.strerror}. Name a GGUF file.") from error
    except RuntimeError as error:
        raise ModelError(
            f"llama.cpp cannot load {path}. If it is not a whole GGUF model, delete it and get it "
            "again. If memory is short, lower connect('local', context=...)."
        ) from error


def _chunks(server: Any, request: dict[str, Any]) -> Any:
    """The server's callbacks as an iterator. Closing it stops the model."""
    queue: SimpleQueue[Any] = SimpleQueue()
    closed = threading.Event()

    def take(chunks: Any) -> bool:
        for chunk in chunks if isinstance(chunks, list) else [chunks]:
            queue.put(chunk)
        return closed.is_set()

    def work() -> None:
        try:
            server.handle_chat_completions(request, take)
        except Exception as error:
            queue.put({"error": {"message": str(error)}})
        finally:
            queue.put(queue)

    threading.Thread(target=work, name="fagent-local").start()
    try:
        yield from filter(None, iter(queue.get, queue))
    finally:
        closed.set()
