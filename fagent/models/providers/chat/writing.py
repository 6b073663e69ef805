"""From a `Think` to a request for Chat Completions."""

import re
from collections.abc import Iterator
from functools import partial

from fagent.core.effects import Think
from fagent.core.messages import Call, File, Image, Message
from fagent.models.providers import attachments
from fagent.models.providers.functions import Function, Functions, wire_name
from fagent.models.providers.history import acceptable, digest, wire_id
from fagent.models.providers.hosted import Declare, hosted_declarations, taken
from fagent.models.providers.outputs import output_of
from fagent.models.providers.requests import MODES, Record, Request, Target, body_of

_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_MISTRAL = r"(?i)(mi|mini|magi|code|dev)stral|[mp]ixtral"
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3"}


def request(think: Think, settings: Record, target: Target, stream: bool) -> Request:
    """The request for a `Think`.

    >>> request(Think(messages=[Message("user", "Hi")]), {}, Target("ollama", "m", ""), False).body
    {'model': 'm', 'messages': [{'role': 'user', 'content': 'Hi'}], 'stream': False}
    """
    functions = Functions(think, target)
    # Elsewhere a schema binds the whole reply, so that no tool could be called.
    native = target.is_openai or not (functions.by_name or "deepseek" in target.maker)
    output = output_of(think, settings.get("native_output", native))
    system = [{"role": "system", "content": output.system}] if output.system else []
    is_openai_model = target.is_openai or re.match(r"gpt-\d|o\d", target.name)
    limit = "max_completion_tokens" if is_openai_model else "max_tokens"
    fields: Record = {
        "model": target.name,
        "tools": [_declaration(function) for function in functions.by_name.values()],
        "messages": [*system, *_History(functions, target).messages(acceptable(think.messages))],
        "tool_choice": _tool_choice(settings.get("tool_choice"), think),
        "temperature": settings.get("temperature"),
        limit: settings.get("max_tokens"),
        "reasoning_effort": settings.get("reasoning_effort"),
        "stream": stream,
    }
    if output.schema:
        schema = {"name": "answer", "schema": output.schema, "strict": output.strict}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    if stream and not re.search("mistral|databricks", target.host):  # these count unasked
        fields["stream_options"] = {"include_usage": True}
    # This API has no hosted tools as such. One is a field of the body, unless it has a type.
    hosted_fields: Record = {}
    for declaration in hosted_declarations(think, target, _hosted_tools(target)):
        if "type" in declaration:
            fields["tools"].append(declaration)
        else:
            hosted_fields |= declaration
    return Request(hosted_fields | body_of(fields, settings), wrapped=output.wrapped)


def _declaration(function: Function) -> Record:
    if function.strict_schema:
        declared = function.declaration("parameters", strict=True) | {"strict": True}
        return {"type": "function", "function": declared}
    return {"type": "function", "function": function.declaration("parameters")}


def _tool_choice(choice: str | None, think: Think) -> object:
    if not choice or choice in MODES:
        return choice
    if any(spec.hosted and spec.name == choice for spec in think.tools):
        return None  # a search is a field of the body here, and no tool to choose
    return {"type": "function", "function": {"name": wire_name(choice)}}


def _hosted_tools(target: Target) -> dict[str, Declare]:
    """Most servers ignore a field that they do not know, and would answer with no search."""
    if "openrouter" in target.host:
        return {"web_search": lambda options: {"plugins": [{"id": "web"}]}}
    if not target.is_ollama and (target.is_openai or re.search("search|sonar", target.name)):
        return {"web_search": _web_search}
    return {}


def _web_search(options: Record) -> Record:
    if location := taken(options, "location").get("location"):
        where = {"type": "approximate", "approximate": location}
        return {"web_search_options": {"user_location": where}}
    return {"web_search_options": {}}


class _History:
    """Writes the messages of one request."""

    def __init__(self, functions: Functions, target: Target) -> None:
        self._functions = functions
        self._target = target
        self._is_mistral = bool(re.search(_MISTRAL, target.host + target.name))
        self._sent_ids: dict[str | None, str] = {}

    def messages(self, messages: list[Message]) -> Iterator[Record]:
        previous = ""
        for written in self._with_attachments_after_results(messages):
            if self._is_mistral and previous == "tool" and written["role"] == "user":
                yield {"role": "assistant", "content": "Noted."}  # it refuses that order
            yield written
            previous = written["role"]

    def _with_attachments_after_results(self, messages: list[Message]) -> Iterator[Record]:
        """A result holds only text, so its images and PDFs follow the last result as the user's."""
        moved: list[Record] = []
        for message in messages:
            if moved and message.role != "tool":
                yield {"role": "user", "content": moved}
                moved = []
            if message.role == "assistant":
                yield self._reply(message)
                continue
            text, media = self._content(message)
            if message.role == "tool":
                yield {
                    "role": "tool",
                    "tool_call_id": self._sent_ids[message.call_id],
                    "content": text,
                }
                if media:
                    moved += [_text_part(f"From {message.name}:"), *media]
            elif media:
                yield {"role": "user", "content": [_text_part(text), *media] if text else media}
            else:
                yield {"role": "user", "content": text}
        if moved:
            yield {"role": "user", "content": moved}

    def _content(self, message: Message) -> tuple[str, list[Record]]:
        """The message's text, with its text files, and the parts for its other attachments."""
        if not (message.images or message.files):
            return message.content, []
        file_part = partial(_file_part, self._target)
        parts = attachments.attached(message, self._target, _text_part, _image_part, file_part)
        texts = [message.content, *(part["text"] for part in parts if part["type"] == "text")]
        return "\n\n".join(filter(None, texts)), [part for part in parts if part["type"] != "text"]

    def _reply(self, message: Message) -> Record:
        own = self._target.own_data(message)
        reply: Record = {"role": "assistant", "content": message.content, **(own or {})}
        thinking = reply.pop("thinking", None)
        if isinstance(thinking, list):  # Mistral's reasoning is a part of the content
            reply["content"] = thinking + ([_text_part(message.content)] if message.content else [])
        elif thinking:
            reply["content"] = thinking + message.content
        if message.calls:
            needs_signature = own is None and "googleapis" in self._target.host
            signatures = iter(reply.get("tool_calls", [_UNSIGNED] if needs_signature else []))
            reply["tool_calls"] = [
                self._call(call, is_own=own is not None) | next(signatures, {})
                for call in message.calls
            ]
            if "deepseek" in self._target.maker:  # it demands the field, even if empty
                reply.setdefault("reasoning_content", "")
        return reply

    def _call(self, call: Call, is_own: bool) -> Record:
        if self._is_mistral and not re.fullmatch(r"[A-Za-z0-9]{9}", call.id):
            id = digest(call.id, 9)
        else:
            id = call.id if is_own else wire_id(call.id)
        self._sent_ids[call.id] = id
        function = {"name": wire_name(call.name), "arguments": self._functions.sent_text(call)}
        return {"id": id, "type": "function", "function": function}


def _text_part(text: str) -> Record:
    return {"type": "text", "text": text}


def _image_part(image: Image) -> Record:
    return {"type": "image_url", "image_url": {"url": image.as_url()}}


def _file_part(target: Target, file: File) -> Record:
    if attachments.is_text(file):
        return _text_part(attachments.quoted(file))
    if target.is_ollama or re.search("deepseek|groq|cerebras", target.host):
        raise attachments.Unsupported("it takes only text and images. Extract the file's text")
    if file.media_type in _AUDIO_FORMATS and not file.url:
        audio = {"data": file.data, "format": _AUDIO_FORMATS[file.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    if file.media_type != attachments.PDF:
        raise attachments.Unsupported("this API takes PDFs, text, images, WAV and MP3. Convert it")
    if "mistral" in target.host:
        return {"type": "document_url", "document_url": file.as_url()}
    if file.url and "openrouter" not in target.host:
        raise attachments.Unsupported("this API fetches no documents. Download it, and attach that")
    document = {"filename": attachments.name_of(file), "file_data": file.as_url()}
    return {"type": "file", "file": document}
