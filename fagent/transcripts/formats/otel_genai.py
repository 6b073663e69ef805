"""The attributes of OpenTelemetry's GenAI conventions: open-telemetry/semantic-conventions-genai.

Messages are read in the current form, in the older events and numbered keys, and in any-agent's.
"""

from collections.abc import Iterator

from fagent.transcripts.activities import (
    NOT_RECORDED,
    Activity,
    AgentRun,
    ModelCall,
    Span,
    ToolRun,
    model_call,
    numbered,
)
from fagent.transcripts.entries import Note, Said, Setup
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    decoded,
    first,
    number,
    objects_in,
    parts,
    record,
)
from fagent.transcripts.formats import openai
from fagent.transcripts.pieces import (
    HostedResult,
    HostedUse,
    Piece,
    Reasoning,
    attachment,
    call_of,
    placeholder,
    said,
    tools_of,
    usage_of,
    with_results,
)

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion", "call_llm")
_ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "function": "tool"}


def activity_of(span: Span) -> Activity | None:
    """What the span did, or None if it does not follow these conventions."""
    given = dict(span.attributes)
    for name, attributes in span.events:
        if name == "gen_ai.client.inference.operation.details":
            given = attributes | given
    own = {k.removeprefix("gen_ai."): v for k, v in given.items() if k.startswith("gen_ai.")}
    operation = own.get("operation.name") or given.get("llm.request.type")
    if operation in _MODEL_OPERATIONS or (operation is None and "request.model" in own):
        return _model_call(span, own)
    if operation == "execute_tool" or (operation is None and "tool.name" in own):
        return _tool_run(span, own)
    if operation == "invoke_agent":
        exchange = _messages(own.get("input.messages")) + _messages(own.get("output.messages"))
        name = as_text(own.get("agent.name"))
        call_id = as_text(own.get("tool.call.id"))
        return AgentRun(name, bool(call_id), call_id, tuple(exchange))
    if operation in ("retrieval", "embeddings"):
        return Note(f"the {operation} span {span.name!r}", own)
    return None


def _tool_run(span: Span, own: Record) -> ToolRun:
    name = as_text(own.get("tool.name")) or span.name.removeprefix("execute_tool ")
    given = own | span.attributes  # pydantic-ai once used the two keys without a prefix
    arguments = first(given, "tool.call.arguments", "tool.args", "tool_arguments")
    result = first(given, "tool.call.result", "output", "tool_response")
    content = (span.failure or NOT_RECORDED) if result is None else as_text(result)
    failed = True if span.failure else None
    call = call_of(name, NOT_RECORDED if arguments is None else arguments, own.get("tool.call.id"))
    return ToolRun(call, Said("tool", content, error=failed, seconds=span.seconds))


def _model_call(span: Span, own: Record) -> ModelCall:
    inputs = _messages(own.get("input.messages")) or _messages(numbered(own, "prompt"))
    outputs = _messages(own.get("output.messages"), choices=True)
    outputs = outputs or _messages(numbered(own, "completion"), choices=True) or _any_agent(own)
    if not (inputs or outputs):
        inputs, outputs = _from_events(span)
    instructions = decoded(own.get("system_instructions"))
    if isinstance(instructions, list):
        instructions = said("system", map(_piece, parts(instructions))).content
    tools = decoded(own.get("tool.definitions")) or numbered(
        span.attributes, "llm.request.functions"
    )
    setup = Setup(
        system=None if instructions is None else as_text(instructions),
        model=as_text(first(own, "request.model", "response.model")),
        tools=tools_of(tools) or None if isinstance(tools, list) else None,
    )
    prices = [number(own.get(f"usage.{side}_cost")) for side in ("input", "output")]
    usage = usage_of(
        first(own, "usage.input_tokens", "usage.prompt_tokens"),
        first(own, "usage.output_tokens", "usage.completion_tokens"),
        first(own, "usage.cache_read.input_tokens", "usage.cache_read_input_tokens"),
        first(own, "usage.reasoning.output_tokens", "usage.details.reasoning_tokens"),
        span.attributes.get("operation.cost") if None in prices else sum(filter(None, prices)),
    )
    call = model_call(span, setup, inputs, outputs)
    reply = call.reply._replace(usage=usage, model=as_text(own.get("response.model")))
    if any(message.role == "user" and NOT_RECORDED in message.content for message in inputs):
        # The shape of the messages was recorded, and their content was not.
        calls = tuple(call_of(made.name, NOT_RECORDED, made.id) for made in reply.calls)
        reply = reply._replace(calls=calls)
    return call._replace(reply=reply)


def _any_agent(own: Record) -> list[Said]:
    if "output" not in own:
        return []
    listed = objects_in(decoded(own["output"]))
    if listed and all("tool.name" in call for call in listed):
        return [said("assistant", [call_of(c["tool.name"], c.get("tool.args")) for c in listed])]
    return [Said("assistant", as_text(own["output"]))]


def _from_events(span: Span) -> tuple[list[Said], list[Said]]:
    """Until version 1.37 each message was an event. pydantic-ai listed them in an attribute."""
    listed = objects_in(decoded(span.attributes.get("events")))
    inputs: list[Said] = []
    outputs: list[Said] = []
    for name, event in [*span.events, *((as_text(e.get("event.name")), e) for e in listed)]:
        body = decoded(event.get("gen_ai.event.content", event))
        body = body if isinstance(body, dict) else {"content": body}
        if name == "gen_ai.choice" and not outputs:
            message = decoded(body.get("message"))
            message = message if isinstance(message, dict) else {"content": message}
            outputs += _message({**message, "role": "assistant"})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            inputs += _message({"role": name.split(".")[1], "tool_call_id": body.get("id"), **body})
        elif name == "gen_ai.content.prompt":
            inputs += _messages(event.get("gen_ai.prompt"))
        elif name == "gen_ai.content.completion":
            outputs += _messages(event.get("gen_ai.completion"), choices=True)
    return inputs, outputs


def _messages(messages: Untrusted, choices: bool = False) -> list[Said]:
    """Of `choices`, which are replies to one request, the first is the one that was used."""
    listed = decoded(messages)
    if not listed:
        return []
    if not isinstance(listed, list):  # an SDK cuts an attribute that is over its limit
        return [Said("user", placeholder("messages that are cut short or not JSON:", messages))]
    if choices and len(listed) > 1 and all(m.get("finish_reason") for m in objects_in(listed)):
        same_reply = any(
            m["finish_reason"] in ("tool_call", "tool_calls") for m in objects_in(listed)
        )
        listed = listed if same_reply else listed[:1]
    default = {"role": "assistant" if choices else "user"}
    return [m for message in listed for m in _message(default | record(message, "a message"))]


def _message(message: Record) -> Iterator[Said]:
    message = record(message, "a message")
    role = as_text(message.get("role"))
    role = _ROLES.get(role, role)
    if role not in ("system", "developer", "assistant", "tool"):
        role = "user"
    content = message.get("parts", message.get("content"))
    is_parts = isinstance(content, list) and len(objects_in(content)) == len(content)
    pieces = [_piece(part) for part in parts(content if is_parts else as_text(content))]
    calls = objects_in(decoded(message.get("tool_calls"))) or numbered(message, "tool_calls")
    pieces += [openai.call_in(record(call, "a call")) for call in calls]
    if role == "tool" and not any(isinstance(piece, Said) for piece in pieces):
        call_id = as_text(message.get("tool_call_id"))
        yield said("tool", pieces, call_id=call_id, name=as_text(message.get("name")))
    else:
        yield from with_results("user" if role == "tool" else role, pieces)


def _piece(part: Record) -> Piece:
    kind = part.get("type")
    id = as_text(part.get("id"))
    if kind == "text":
        return as_text(part.get("content", part.get("text", NOT_RECORDED)))
    if kind in ("reasoning", "thinking"):
        return Reasoning(as_text(first(part, "content", "thinking")))
    if kind == "server_tool_call" or (kind == "tool_call" and part.get("builtin")):
        return HostedUse(
            id, as_text(part.get("name")), first(part, "server_tool_call", "arguments")
        )
    if kind == "server_tool_call_response" or part.get("builtin"):
        return HostedResult(id, first(part, "server_tool_call_response", "response", "result"))
    if kind == "tool_call":
        return call_of(part.get("name"), part.get("arguments"), id)
    if kind == "tool_call_response":
        content = as_text(part.get("response", part.get("result", NOT_RECORDED)))
        return Said("tool", content, call_id=id, name=as_text(part.get("name")))
    if kind in ("blob", "binary", "uri", "image-url"):
        media_type = first(part, "mime_type", "media_type", "modality") or kind.removesuffix("-url")
        return attachment(media_type, part.get("content"), first(part, "uri", "url"))
    return openai.piece_of(part)
