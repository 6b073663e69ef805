"""From a `Think` to a request for Anthropic's Messages API."""

from collections.abc import Iterator
from dataclasses import replace

from fagent.core.effects import Think
from fagent.core.messages import Call, File, Image, Message
from fagent.models.providers import attachments, schemas
from fagent.models.providers.anthropic.binding import binding_of, without_thinking
from fagent.models.providers.functions import Functions, wire_name
from fagent.models.providers.history import Layout, acceptable, in_original_order, wire_id
from fagent.models.providers.hosted import Declare, hosted_declarations, taken, user_location
from fagent.models.providers.outputs import Output, output_of, prompted
from fagent.models.providers.requests import MODES, Record, Request, Target, body_of, present

_MAX_TOKENS = 16_000  # the API has no default
# The limits on all the strict schemas of one request.
_MAX_STRICT_TOOLS = 20
_MAX_OPTIONAL = 24
_MAX_UNIONS = 16
_LIMITS = ("allowed_domains", "blocked_domains", "max_uses")
_HOSTED_TOOLS: dict[str, Declare] = {
    "web_search": lambda options: {
        "type": "web_search_20250305",
        "name": "web_search",
        **taken(options, *_LIMITS),
        **user_location(options),
    },
    "web_fetch": lambda options: {
        "type": "web_fetch_20250910",
        "name": "web_fetch",
        **taken(options, *_LIMITS),
    },
    "code_execution": lambda options: {"type": "code_execution_20250825", "name": "code_execution"},
}


def request(think: Think, settings: Record, target: Target, stream: bool) -> Request:
    """The request for a `Think`.

    >>> think = Think(messages=[Message("user", "Hi")])
    >>> request(think, {}, Target("anthropic", "m", ""), False).body["messages"]
    [{'role': 'user', 'content': [{'type': 'text', 'text': 'Hi'}]}]
    """
    functions = Functions(think, target)
    hosted = hosted_declarations(think, target, _HOSTED_TOOLS)
    output = _output(think, settings)
    thinking = _thinking(settings)
    effort = settings.get("reasoning_effort") if thinking.get("type") == "adaptive" else None
    answer_format = output.schema and {"type": "json_schema", "schema": output.schema}
    fields = {
        "model": target.name,
        "system": output.system,
        "tools": [*_declarations(functions, output), *hosted],
        "max_tokens": settings.get("max_tokens", _MAX_TOKENS + thinking.get("budget_tokens", 0)),
        "tool_choice": _tool_choice(settings.get("tool_choice")),
        "temperature": settings.get("temperature"),
        "thinking": thinking,
        "output_config": present({"effort": effort, "format": answer_format}),
        "cache_control": {"type": "ephemeral"},
        "stream": stream,
    }
    body = body_of(fields, settings)
    if isinstance(body.get("tool_choice"), dict):  # `extra` may give only its other fields
        body["tool_choice"] = {"type": "auto"} | body["tool_choice"]
    headers = {}
    if body.keys() & {"temperature", "top_p", "top_k"}:  # later versions refuse these
        headers["anthropic-version"] = "2023-06-01"

    messages = acceptable(think.messages)
    layouts = [target.own_data(message) for message in messages]
    binding = binding_of(body, messages, layouts)
    unasked = None if "thinking" in body else target.name
    if unasked:
        will_think = unasked in binding.thought_unasked
    else:
        will_think = body["thinking"].get("type") != "disabled"
    if binding.is_stale and will_think:
        drop_stale = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        body["thinking"] = drop_stale | body.get("thinking", {"type": "adaptive"})
        headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    elif binding.is_stale:  # with thinking off, the API has no way to drop them for us
        layouts = [without_thinking(layout) for layout in layouts]
    body["messages"] = _History(functions, target).turns(messages, layouts)
    return Request(body, headers, output.wrapped, stamp=["bound", binding.checksum, unasked])


def continued(request: Request, reply: Record) -> Request:
    """The request for the rest of a paused reply, which goes back just as it came.

    >>> continued(Request({"messages": [{"role": "user"}]}), {"content": []}).body["messages"]
    [{'role': 'user'}, {'role': 'assistant', 'content': []}]
    """
    turns = list(request.body["messages"])
    earlier = turns.pop()["content"] if turns[-1]["role"] == "assistant" else []
    blocks = [block for block in reply["content"] if not _is_blank(block)]
    body = request.body | {"messages": [*turns, {"role": "assistant", "content": earlier + blocks}]}
    if reply.get("container"):  # code that is running goes on in the same place
        body.setdefault("container", reply["container"]["id"])
    return replace(request, body=body)


def _output(think: Think, settings: Record) -> Output:
    output = output_of(think, settings.get("native_output", True))
    if output.schema is None:
        return output
    too_complex = (
        schemas.is_recursive(output.schema) or schemas.count_unions(output.schema) > _MAX_UNIONS
    )
    return output if output.strict and not too_complex else prompted(think)


def _thinking(settings: Record) -> Record:
    effort = settings.get("reasoning_effort")
    shown = {"display": "summarized"} if settings.get("show_reasoning") else {}
    if effort in ("none", 0):
        return {"type": "disabled"}
    if isinstance(effort, int):
        return {"type": "enabled", "budget_tokens": effort, **shown}
    return {"type": "adaptive", **shown} if effort or shown else {}


def _tool_choice(choice: str | None) -> Record | None:
    if not choice:
        return None
    if choice in MODES:
        return {"type": "any" if choice == "required" else choice}
    return {"type": "tool", "name": wire_name(choice)}


def _declarations(functions: Functions, output: Output) -> Iterator[Record]:
    """Tools that ask to be strict are so, in order, as far as the request's limits allow."""
    tools = 0
    optional = 0
    unions = schemas.count_unions(output.schema) if output.schema else 0
    for function in functions.by_name.values():
        schema = function.strict_schema
        if schema and tools < _MAX_STRICT_TOOLS and not schemas.is_recursive(schema):
            more_optional = optional + _count_optional(schema)
            more_unions = unions + schemas.count_unions(schema)
            if more_optional <= _MAX_OPTIONAL and more_unions <= _MAX_UNIONS:
                tools += 1
                optional = more_optional
                unions = more_unions
                yield function.declaration("input_schema", strict=True) | {"strict": True}
                continue
        yield function.declaration("input_schema")


def _count_optional(schema: Record) -> int:
    objects = schemas.every_schema(schema)
    return sum(
        len(inner.get("properties", ())) - len(inner.get("required", ())) for inner in objects
    )


class _History:
    """Writes the messages of one request."""

    def __init__(self, functions: Functions, target: Target) -> None:
        self._functions = functions
        self._target = target

    def turns(self, messages: list[Message], layouts: list[Layout | None]) -> list[Record]:
        """Results, and whatever the user says after them, share one message."""
        turns: list[Record] = []
        for message, layout in zip(messages, layouts, strict=True):
            if message.role == "assistant":
                turns.append({"role": "assistant", "content": self._reply(message, layout)})
                continue
            blocks = self._content(message) if message.role == "user" else [self._result(message)]
            if not turns or turns[-1]["role"] == "assistant":
                turns.append({"role": "user", "content": blocks})
            else:
                turns[-1]["content"] += blocks
            if message.role == "user" and len(turns) > 1:
                turns[-2]["content"] = _without_waiting_hosted_calls(turns[-2]["content"])
        return turns

    def _reply(self, message: Message, layout: Layout | None) -> list[Record]:
        blocks = in_original_order(layout, message, _text_block, self._call_block)
        return [block for block in blocks if not _is_blank(block)] if layout else list(blocks)

    def _call_block(self, call: Call, fields: Record) -> Record:
        return {
            "type": "tool_use",
            "id": wire_id(call.id),
            "name": wire_name(call.name),
            "input": self._functions.sent_arguments(call),
        }

    def _result(self, message: Message) -> Record:
        return {
            "type": "tool_result",
            "tool_use_id": wire_id(message.call_id or ""),
            "content": self._content(message)
            if message.images or message.files
            else message.content,
            "is_error": message.error,
        }

    def _content(self, message: Message) -> list[Record]:
        blocks = [_text_block(message.content)] if message.content.strip() else []
        if message.images or message.files:
            blocks += attachments.attached(
                message, self._target, _text_block, _image_block, _file_block
            )
        return blocks


def _without_waiting_hosted_calls(blocks: list[Record]) -> list[Record]:
    """A search beside one of our calls waits for its result. The user's words call it off."""
    if len(blocks) == 1:
        return blocks
    answered = {block.get("tool_use_id") for block in blocks}
    return [b for b in blocks if b.get("type") != "server_tool_use" or b.get("id") in answered]


def _is_blank(block: Record) -> bool:
    return block.get("type") == "text" and not block["text"].strip()


def _text_block(text: str, fields: Record | None = None) -> Record:
    if fields and "citations" in fields:
        return {"type": "text", "text": text, "citations": fields["citations"]}
    return {"type": "text", "text": text}


def _image_block(image: Image) -> Record:
    if image.url:
        return {"type": "image", "source": {"type": "url", "url": image.url}}
    source = {"type": "base64", "media_type": image.media_type, "data": image.data}
    return {"type": "image", "source": source}


def _file_block(file: File) -> Record:
    if attachments.is_text(file):
        source = {"type": "text", "media_type": "text/plain", "data": attachments.text_of(file)}
    elif file.media_type != attachments.PDF:
        raise attachments.Unsupported(
            "it takes PDFs, text and images, and fetches only PDFs and images. Convert it"
        )
    elif file.url:
        source = {"type": "url", "url": file.url}
    else:
        source = {"type": "base64", "media_type": attachments.PDF, "data": file.data}
    return present({"type": "document", "source": source, "title": file.name})
