"""The attributes of OpenInference: spec/ of Arize-ai/openinference."""

from collections.abc import Iterator

from fagent.core.messages import Call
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
    dig,
    first,
    objects_in,
)
from fagent.transcripts.formats import langchain
from fagent.transcripts.pieces import (
    Piece,
    Reasoning,
    attachment,
    call_of,
    said,
    tools_of,
    unknown_part,
    usage_of,
)

KIND = "openinference.span.kind"
_ROLES = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
}


def activity_of(span: Span) -> Activity | None:
    """What the span did. None for other conventions, and for chains, which repeat their steps."""
    kind = as_text(span.attributes.get(KIND) or dig(span.attributes, *KIND.split("."))).upper()
    if kind in ("", "CHAIN", "UNKNOWN", "PROMPT"):
        return None
    own = dict(_flattened(span.attributes, ""))
    if kind == "LLM":
        return _model_call(span, own)
    if kind == "TOOL":
        return _tool_run(span, own)
    if kind == "AGENT":
        sides = (("user", "input.value"), ("assistant", "output.value"))
        exchange = tuple(Said(role, as_text(own[key])) for role, key in sides if key in own)
        return AgentRun(as_text(own.get("agent.name")) or span.name, exchange=exchange)
    documents = [d.get("document.content") for d in numbered(own, "retrieval.documents")]
    content = {"input": own.get("input.value"), "output": documents or own.get("output.value")}
    what = f"the {kind.lower()} span {span.name!r}"
    return Note(what, None if kind == "EMBEDDING" else content)


def _flattened(value: Untrusted, key: str) -> Iterator[tuple[str, Untrusted]]:
    """The specification's flat keys. Phoenix saves the attributes nested."""
    is_leaf = key.endswith(("json_schema", "arguments", ".value", "parameters"))
    if isinstance(value, dict | list) and not is_leaf:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(item, f"{key}.{name}" if key else str(name))
    elif value is not None:
        yield key, value


def _tool_run(span: Span, own: Record) -> ToolRun:
    output = own.get("output.value")
    result = Said("tool", (span.failure or NOT_RECORDED) if output is None else as_text(output))
    message = decoded(output)
    if (
        isinstance(message, dict)
        and message.get("type") == "tool"
        and langchain.is_message(message)
    ):
        # LangChain's whole message has the call's id, and marks a failure that was handled.
        result = next(entry for entry in langchain.entries_of(message) if isinstance(entry, Said))
    name = as_text(first(own, "tool.name", "tool_call.function.name")) or span.name
    arguments = first(own, "tool_call.function.arguments", "input.value")
    id = first(own, "tool.id", "tool_call.id", "gen_ai.tool.call.id") or result.call_id
    failed = True if span.failure else result.error
    call = call_of(name, NOT_RECORDED if arguments is None else arguments, id)
    return ToolRun(call, result._replace(error=failed, seconds=span.seconds))


def _model_call(span: Span, own: Record) -> ModelCall:
    inputs = [m for message in numbered(own, "llm.input_messages") for m in _message(message)]
    outputs = [m for message in numbered(own, "llm.output_messages") for m in _message(message)]
    prompt = first(own, "llm.prompts.0.prompt.text", "llm.prompts.0", "input.value")
    if not inputs and prompt is not None:
        inputs = [Said("user", as_text(prompt))]
    completion = first(own, "llm.choices.0.completion.text", "output.value")
    if not outputs and completion is not None:
        outputs = [Said("assistant", as_text(completion))]
    settings = decoded(own.get("llm.invocation_parameters"))
    schemas = [decoded(tool.get("tool.json_schema")) for tool in numbered(own, "llm.tools")]
    tools = objects_in(schemas) or objects_in(dig(settings, "tools"))
    # Gemini's tools come as a group of declarations.
    tools = [d for tool in tools for d in objects_in(tool.get("function_declarations")) or [tool]]
    named = [tool for tool in tools if first(tool, "name", "type", "function")]
    model = as_text(first(own, "llm.response.model_name", "llm.model_name"))
    requested = as_text(own.get("llm.request.model_name") or dig(settings, "model"))
    usage = usage_of(
        own.get("llm.token_count.prompt"),
        own.get("llm.token_count.completion"),
        own.get("llm.token_count.prompt_details.cache_read"),
        own.get("llm.token_count.completion_details.reasoning"),
        own.get("llm.cost.total"),
    )
    call = model_call(span, Setup(model=requested or model, tools=tools_of(named)), inputs, outputs)
    return call._replace(reply=call.reply._replace(usage=usage, model=model))


def _message(message: Record) -> list[Said]:
    role = _ROLES.get(as_text(message.get("message.role")).lower(), "user")
    call_id = as_text(message.get("message.tool_call_id"))
    pieces = [_piece(part) for part in numbered(message, "message.contents")]
    words = as_text(message.get("message.content"))
    if words not in pieces:
        pieces.insert(0, words)
    if call_id or role == "tool":
        return [said("tool", pieces, call_id=call_id, name=as_text(message.get("message.name")))]
    calls = [_call(call) for call in numbered(message, "message.tool_calls")]
    if name := message.get("message.function_call_name"):
        calls.append(call_of(name, message.get("message.function_call_arguments_json")))
    if calls:  # they may be among the contents too
        pieces = [piece for piece in pieces if not isinstance(piece, Call)]
    return [said(role, [*pieces, *calls])]


def _call(call: Record) -> Call:
    name = as_text(call.get("tool_call.function.name"))
    return call_of(name, call.get("tool_call.function.arguments"), call.get("tool_call.id"))


def _piece(part: Record) -> Piece:
    kind = part.get("message_content.type", "text")
    words = as_text(part.get("message_content.text"))
    if kind == "text":
        return words
    if kind == "reasoning":
        return Reasoning(words)
    if kind == "image":
        return attachment("image", url=part.get("message_content.image.image.url"))
    if kind == "tool_use":
        return _call(part)
    return unknown_part(part, "message_content.type")
