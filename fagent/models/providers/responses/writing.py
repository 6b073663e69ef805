"""From a `Think` to a request for the Responses API."""

import re
from collections.abc import Iterator

from fagent.core.effects import Think
from fagent.core.messages import Call, File, Image, Message
from fagent.models.providers import attachments
from fagent.models.providers.functions import Function, Functions, wire_name
from fagent.models.providers.history import acceptable, in_original_order, wire_id
from fagent.models.providers.hosted import Declare, hosted_declarations, taken, user_location
from fagent.models.providers.outputs import output_of
from fagent.models.providers.requests import MODES, Record, Request, Target, body_of, present

_NO_REASONING = r"(ft:)?(gpt-[34]|chatgpt)|gpt-.*-chat"
_DOCUMENTS = r"pdf|msword|ms-excel|ms-powerpoint|officedocument|opendocument|rtf|^text/"
# What a hosted tool did is left out of a reply unless the request includes it.
_ACTIVITY = {
    "web_search": "web_search_call.action.sources",
    "code_interpreter": "code_interpreter_call.outputs",
}


def request(think: Think, settings: Record, target: Target, stream: bool) -> Request:
    """The request for a `Think`.

    >>> think = Think(messages=[Message("user", "Hi")])
    >>> request(think, {}, Target("openai", "gpt-5", ""), False).body["input"]
    [{'role': 'user', 'content': 'Hi'}]
    """
    functions = Functions(think, target)
    output = output_of(think, settings.get("native_output", True))
    hosted = hosted_declarations(think, target, _HOSTED_TOOLS)
    # The API has one limit for all of its own tools.
    limits = [tool.pop("max_uses") for tool in hosted if "max_uses" in tool]
    include = [_ACTIVITY[tool["type"]] for tool in hosted if tool.get("type") in _ACTIVITY]
    reasoning = {"effort": settings.get("reasoning_effort") or None}
    if not re.match(_NO_REASONING, target.name):
        include.insert(0, "reasoning.encrypted_content")
        reasoning["summary"] = "auto" if settings.get("show_reasoning") else None
    fields = {
        "model": target.name,
        "instructions": output.system,
        "tools": [*map(_declaration, functions.by_name.values()), *hosted],
        "input": list(_History(functions, target).items(acceptable(think.messages))),
        "tool_choice": _tool_choice(settings.get("tool_choice"), think, hosted),
        "max_tool_calls": min(limits, default=None),
        "temperature": settings.get("temperature"),
        "max_output_tokens": settings.get("max_tokens"),
        "reasoning": present(reasoning),
        "include": include,
        "store": False,
        "stream": stream,
    }
    if output.schema:
        schema = {"name": "answer", "schema": output.schema, "strict": output.strict}
        fields["text"] = {"format": {"type": "json_schema", **schema}}
    body = body_of(fields, settings)
    # llama.cpp calls every reply completed.
    return Request(body, wrapped=output.wrapped, limit=body.get("max_output_tokens"))


def _declaration(function: Function) -> Record:
    # Left unsaid, `strict` is true, and every optional parameter becomes required.
    strict = function.strict_schema is not None
    return {"type": "function", **function.declaration("parameters", strict), "strict": strict}


def _web_search(options: Record) -> Record:
    tool = {"type": "web_search", **user_location(options), **taken(options, "max_uses")}
    if filters := taken(options, "allowed_domains"):
        tool["filters"] = filters
    return tool


_HOSTED_TOOLS: dict[str, Declare] = {
    "web_search": _web_search,
    "code_execution": lambda options: {"type": "code_interpreter", "container": {"type": "auto"}},
}


def _tool_choice(choice: str | None, think: Think, hosted: list[Record]) -> object:
    if not choice or choice in MODES:
        return choice
    hosted_names = [spec.name for spec in think.tools if spec.hosted]
    if choice in hosted_names:
        return {"type": hosted[hosted_names.index(choice)]["type"]}
    return {"type": "function", "name": wire_name(choice)}


class _History:
    """Writes the input of one request."""

    def __init__(self, functions: Functions, target: Target) -> None:
        self._functions = functions
        self._target = target
        self._sent_ids: dict[str | None, str] = {}

    def items(self, messages: list[Message]) -> Iterator[Record]:
        for message in messages:
            if message.role == "assistant":
                yield from self._reply(message)
            elif message.role == "user":
                yield {"role": "user", "content": self._content(message)}
            else:
                id = self._sent_ids[message.call_id]
                yield {
                    "type": "function_call_output",
                    "call_id": id,
                    "output": self._content(message),
                }

    def _reply(self, message: Message) -> list[Record]:
        layout = self._target.own_data(message)
        for call in message.calls:
            self._sent_ids[call.id] = wire_id(call.id) if layout is None else call.id
        items = list(in_original_order(layout, message, _message_item, self._call_item))
        while items[-1]["type"] == "reasoning":  # refused unless an item follows it
            items.pop()
        return items

    def _call_item(self, call: Call, fields: Record) -> Record:
        return {
            "type": "function_call",
            "call_id": self._sent_ids[call.id],
            "name": wire_name(call.name),
            "arguments": self._functions.sent_text(call),
            **fields,
        }

    def _content(self, message: Message) -> str | list[Record]:
        if not (message.images or message.files):
            return message.content
        parts = attachments.attached(message, self._target, _text_part, _image_part, _file_part)
        return [_text_part(message.content), *parts] if message.content else parts


def _message_item(text: str, fields: Record) -> Record:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "role": "assistant", "status": "completed", "content": content}
    return item | fields


def _text_part(text: str) -> Record:
    return {"type": "input_text", "text": text}


def _image_part(image: Image) -> Record:
    return {"type": "input_image", "image_url": image.as_url(), "detail": "auto"}


def _file_part(file: File) -> Record:
    if attachments.is_text(file):
        return _text_part(attachments.quoted(file))
    if not re.search(_DOCUMENTS, file.media_type):
        raise attachments.Unsupported(
            "it takes PDFs, office documents, text and images. Convert it"
        )
    if file.url:
        return {"type": "input_file", "file_url": file.url}
    return {"type": "input_file", "filename": attachments.name_of(file), "file_data": file.as_url()}
