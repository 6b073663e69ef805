"""From a `Think` to a request for Google's generateContent."""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from mimetypes import guess_type

from fagent.core.effects import Think
from fagent.core.messages import Call, File, Image, Message
from fagent.core.values import parse_json
from fagent.models.providers import attachments
from fagent.models.providers.functions import Functions, wire_name
from fagent.models.providers.gemini.reading import SIGNATURE, candidate_of
from fagent.models.providers.history import acceptable, in_original_order
from fagent.models.providers.hosted import Declare, hosted_declarations
from fagent.models.providers.outputs import prompted
from fagent.models.providers.requests import MODES, Record, Request, Target, body_of, present

_UNSIGNED = b64encode(b"skip_thought_signature_validator").decode()
_TAKEN = ("application/pdf", "text/", "audio/", "video/")
_TAKEN_IN_A_RESULT = ("application/pdf", "image/")


def request(think: Think, settings: Record, target: Target, stream: bool) -> Request:
    """The request for a `Think`.

    >>> request(Think(messages=[Message("user", "Hi")]), {}, Target("gemini", "m", ""), False).body
    {'contents': [{'role': 'user', 'parts': [{'text': 'Hi'}]}]}
    """
    functions = Functions(think, target)
    declared = [
        function.declaration("parametersJsonSchema") for function in functions.by_name.values()
    ]
    tools = [{"functionDeclarations": declared}] if declared else []
    tools += hosted_declarations(think, target, _hosted_tools(target))
    # Before Gemini 3, a schema cannot go with tools.
    native = settings.get("native_output", not (_is_before_3(target) and tools))
    config = {
        "temperature": settings.get("temperature"),
        "maxOutputTokens": settings.get("max_tokens"),
        "thinkingConfig": _thinking(settings),
    }
    if think.output and native:
        config["responseMimeType"] = "application/json"
        config["responseJsonSchema"] = parse_json(think.output)
    system = think.system if native else prompted(think).system
    fields = {
        "systemInstruction": system and {"parts": [_text_part(system)]},
        "tools": tools,
        "contents": list(_History(functions, target).contents(acceptable(think.messages))),
        "toolConfig": _function_calling(settings.get("tool_choice"), think),
        "generationConfig": present(config),
    }
    return Request(_with_fitting_tool_config(body_of(fields, settings), bool(declared), target))


def continued(request: Request, reply: Record) -> Request:
    """The request for the rest of a paused reply: the same request, with the reply's token.

    >>> continued(Request({}), {"candidates": [{"continuationToken": "dG9r"}]}).body
    {'continuationToken': 'dG9r'}
    """
    token = candidate_of(reply)["continuationToken"]
    return replace(request, body=request.body | {"continuationToken": token})


def _is_before_3(target: Target) -> bool:
    return bool(re.search(r"gemini-[12]\b", target.name))


def _is_vertex(target: Target) -> bool:
    return "aiplatform" in target.host


def _hosted_tools(target: Target) -> dict[str, Declare]:
    def web_search(options: Record) -> Record:
        if _is_vertex(target) and "blocked_domains" in options:
            return {"googleSearch": {"excludeDomains": options.pop("blocked_domains")}}
        return {"googleSearch": {}}

    return {
        "web_search": web_search,
        "web_fetch": lambda options: {"urlContext": {}},
        "code_execution": lambda options: {"codeExecution": {}},
    }


def _thinking(settings: Record) -> Record:
    effort = settings.get("reasoning_effort")
    config: Record = {"includeThoughts": True} if settings.get("show_reasoning") else {}
    if effort in ("none", 0):
        return {"thinkingBudget": 0}
    if isinstance(effort, int):
        config["thinkingBudget"] = effort
    elif effort:
        config["thinkingLevel"] = effort.upper()
    return config


def _function_calling(choice: str | None, think: Think) -> Record:
    config: Record = {}
    if choice in (None, "auto") and any(spec.strict for spec in think.tools):
        config = {"mode": "VALIDATED"}  # Gemini's strict mode, which holds for every tool
    elif choice in MODES:
        config = {"mode": "ANY" if choice == "required" else choice.upper()}
    elif choice and not any(spec.hosted and spec.name == choice for spec in think.tools):
        config = {"mode": "ANY", "allowedFunctionNames": [wire_name(choice)]}
    return present({"functionCallingConfig": config})


def _with_fitting_tool_config(body: Record, has_functions: bool, target: Target) -> Record:
    config = dict(body.get("toolConfig", {}))
    has_hosted = any("functionDeclarations" not in tool for tool in body.get("tools", ()))
    if not any("functionDeclarations" in tool for tool in body.get("tools", ())):
        config.pop("functionCallingConfig", None)  # refused with no functions
    elif has_functions and has_hosted and not (_is_vertex(target) or _is_before_3(target)):
        # The Gemini API demands this beside functions, and Vertex does not know it.
        config.setdefault("includeServerSideToolInvocations", True)
    others = {name: value for name, value in body.items() if name != "toolConfig"}
    return others | present({"toolConfig": config})


class _History:
    """Writes the contents of one request."""

    def __init__(self, functions: Functions, target: Target) -> None:
        self._functions = functions
        self._target = target
        self._demands_signature = bool(re.search(r"gemini-[3-9]", target.name))
        self._names: dict[
            str | None, Record
        ] = {}  # each call's name, and its id if Gemini gave one

    def contents(self, messages: list[Message]) -> Iterator[Record]:
        """Results share one content, and Gemini refuses any other part in it."""
        moved: list[Record] = []  # attachments that cannot go inside their results
        for role, run in groupby(messages, lambda message: message.role):
            if role == "user":
                parts = [part for message in run for part in self._question(message)]
                yield {"role": "user", "parts": moved + parts}
                moved = []
            elif role == "tool":
                yield {"role": "user", "parts": [self._result(message, moved) for message in run]}
            else:
                if moved:
                    yield {"role": "user", "parts": moved}
                    moved = []
                yield from map(self._reply, run)
        if moved:
            yield {"role": "user", "parts": moved}

    def _question(self, message: Message) -> list[Record]:
        text = [_text_part(message.content)] if message.content else []
        return text + self._attached(message)

    def _attached(self, message: Message) -> list[Record]:
        if not (message.images or message.files):
            return []
        return attachments.attached(message, self._target, _text_part, _media_part, _file_part)

    def _reply(self, message: Message) -> Record:
        layout = self._target.own_data(message)
        parts = list(in_original_order(layout, message, _text_part, self._call_part))
        if message.calls and (layout is None or self._demands_signature):
            first_call = next(part for part in parts if "functionCall" in part)
            first_call.setdefault(SIGNATURE, _UNSIGNED)
        return {"role": "model", "parts": parts}

    def _call_part(self, call: Call, fields: Record) -> Record:
        name = {"name": wire_name(call.name)}
        if "id" in fields:
            name["id"] = fields.pop("id")
        self._names[call.id] = name
        return {"functionCall": {**name, "args": self._functions.sent_arguments(call)}, **fields}

    def _result(self, message: Message, moved: list[Record]) -> Record:
        """The part for a result. Attachments that it cannot hold are added to `moved`."""
        text = _encodable(message.content)
        inside = []
        for part in self._attached(message):
            if "text" in part:
                text = f"{text}\n\n{part['text']}" if text else part["text"]
            elif self._fits_in_a_result(part):
                inside.append(part)
            else:
                moved += [_text_part(f"From {message.name}:"), part]
        result = self._names[message.call_id] | {
            "response": {"error" if message.error else "output": text}
        }
        if inside:
            result["parts"] = inside
        return {"functionResponse": result}

    def _fits_in_a_result(self, part: Record) -> bool:
        if _is_before_3(self._target) or "inlineData" not in part:
            return False
        return bool(part["inlineData"]["mimeType"].startswith(_TAKEN_IN_A_RESULT))


def _encodable(text: str) -> str:
    """The SDK would escape a lone surrogate, which is no character to the API."""
    return text.encode("utf-8", "replace").decode()


def _text_part(text: str, fields: Record | None = None) -> Record:
    return {"text": _encodable(text), **(fields or {})}


def _media_part(media: Image | File) -> Record:
    if not media.url:
        return {"inlineData": {"mimeType": media.media_type, "data": media.data}}
    kind = media.media_type or guess_type(media.url.partition("?")[0])[0] or "image/jpeg"
    return {"fileData": {"mimeType": kind, "fileUri": media.url}}


def _file_part(file: File) -> Record:
    if attachments.is_text(file):
        return _text_part(attachments.quoted(file))
    if not file.media_type.startswith(_TAKEN):
        raise attachments.Unsupported("it takes PDFs, text, images, audio and video. Convert it")
    return _media_part(file)
