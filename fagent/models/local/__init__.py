"""The embedded model: a GGUF file on llama.cpp, in this process.

`server` runs llama.cpp. `native` uses a model's own tool calling, and `guidance` adds what the
small default model needs. A file whose chat template has no tools gets the text protocol.
"""

from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fagent.core.decisions import Act, Finish, Reject
from fagent.core.effects import Think
from fagent.core.errors import UsageError
from fagent.core.events import ArgumentsDelta, ReasoningDelta
from fagent.core.values import evolve, parse_json, plain
from fagent.models.base import Model
from fagent.models.local import guidance, native
from fagent.models.local.native import CUT_OFF, Event
from fagent.models.local.server import Chunk, Record, Server, UnreadableSchema, server_for
from fagent.models.text.instructions import EXAMPLES, TEMPLATE, Examples
from fagent.models.text.prompt import Prompt, refuse_files
from fagent.models.text.streaming import ReplyReader
from fagent.models.weights import FILE_NAME

_DEFAULTS = {"temperature": 0, "seed": 0, "max_tokens": 1024}
_SETTINGS = (*_DEFAULTS, "top_p", "top_k", "min_p", "repeat_penalty", "stop")


def connect(
    provider: str,
    name: str,
    *,
    context: int = 8192,
    threads: int | None = None,
    protocol: Literal["auto", "text"] = "auto",
    template: str | None = None,
    examples: Examples | None = None,
    settings: Mapping[str, Any] | None = None,
    **more: Any,
) -> Model:
    """The default model for "local", or the file in "local:PATH". It loads on the first call.

    >>> connect("local", "~/models/other.gguf", temperature=0.7).model_name
    'local:other.gguf'
    """
    if context < 1 or (threads is not None and threads < 1):
        raise UsageError("The local model's context and threads must be at least 1.")
    if protocol not in ("auto", "text"):
        raise UsageError(f"The local model's protocol is 'auto' or 'text', not {protocol!r}.")
    return _Local(
        path=Path(name).expanduser().absolute() if name else None,
        context=context,
        threads=threads,
        always_text=protocol == "text" or template is not None or examples is not None,
        prompt=Prompt(
            TEMPLATE if template is None else template, EXAMPLES if examples is None else examples
        ),
        settings=_checked({**(settings or {}), **more}),
    )


def _checked(settings: Record) -> Record:
    if unknown := settings.keys() - set(_SETTINGS):
        raise UsageError(
            f"The local model has no setting {sorted(unknown)}. It has: {', '.join(_SETTINGS)}; "
            "and connect takes context, threads, protocol, template and examples."
        )
    return settings


@dataclass(frozen=True, eq=False)
class _Local:
    path: Path | None  # None for the default model
    context: int
    threads: int | None
    always_text: bool
    prompt: Prompt  # of the text protocol
    settings: Mapping[str, Any]

    @property
    def model_name(self) -> str:
        """Without the folder, so that a recording replays on another machine."""
        return f"local:{self.path.name}" if self.path else "local"

    def __call__(self, think: Think) -> Any:
        (decision,) = deque(self.stream_events(think), maxlen=1)
        return decision

    def stream(self, think: Think) -> Iterator[Event]:
        with closing(self.stream_events(think)) as events:
            for event in events:
                if not isinstance(event, ReasoningDelta | ArgumentsDelta):
                    yield event

    def stream_events(self, think: Think) -> Generator[Event, None, None]:
        options = self._options(think)
        for message in think.messages:  # before the model loads, which can mean a download
            refuse_files(message)
        server = server_for(self.path, self.context, self.threads)
        with closing(self._events(server, think, options)) as events:
            for event in events:
                if isinstance(event, Act | Finish | Reject):
                    event = evolve(event, model=self.model_name)
                yield event

    def _options(self, think: Think) -> Record:
        """What a request holds beside its messages and tools."""
        options = {**_DEFAULTS, **self.settings, **_checked(plain(think.settings))}
        # A small model seldom keeps to a schema, so hold it there once no call is to be expected.
        is_retry = any(message.note for message in think.messages[-1:])
        if think.output and (is_retry or not think.tools):
            options["json_schema"] = parse_json(think.output)
        return options

    def _events(
        self, server: Server, think: Think, options: Record
    ) -> Generator[Event, None, None]:
        is_default = self.path is None or self.path.name == FILE_NAME
        if not self.always_text and (is_default or server.template_has_tools):
            if is_default:
                chunks = guidance.chunks(server, think, options)
            else:
                chunks = server.chunks(options | native.request(think))
            with suppress(UnreadableSchema):  # the text protocol can describe any tool
                yield from native.read(chunks, think)
                return
        yield from _read_text(server.chunks(options | {"messages": self.prompt(think)}), think)


def _read_text(chunks: Generator[Chunk, None, None], think: Think) -> Generator[Event, None, None]:
    """A reply in the text protocol: its pieces as they arrive, and then the decision."""
    reader = ReplyReader(think)
    reasoning = []
    chunk = Chunk()
    with closing(chunks):
        for chunk in chunks:
            if chunk.reasoning:
                reasoning.append(chunk.reasoning)
                yield ReasoningDelta(chunk.reasoning)
            if shown := reader.add(chunk.text):
                yield shown
    rest, reply = reader.end()
    if chunk.cut_off and isinstance(reply, Finish):
        reply = Reject(CUT_OFF, reply.text, raw=reply.raw, reasoning=reply.reasoning)
    elif rest:
        yield rest
    yield evolve(reply, usage=chunk.usage, reasoning="".join(reasoning).strip() or reply.reasoning)
