"""OpenTelemetry spans, by the GenAI semantic conventions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fagent.core.decisions import Act, Decision, Finish, Observe, Reply
from fagent.core.effects import Invoke, Think
from fagent.core.extras import extra
from fagent.core.messages import Message
from fagent.core.values import json_text
from fagent.loop.interceptors import Proceed, observers
from fagent.loop.jobs import Job

with extra("otel"):
    from opentelemetry import context, trace

_PROVIDERS = {"openai-chat": "openai", "gemini": "gcp.gemini"}
_SETTINGS = ("temperature", "max_tokens", "top_p", "top_k", "seed")


def instrument(provider: Any = None, *, content: bool = False) -> Callable[[], None]:
    """Emit a span for each model call and tool call that really runs. Returns the way to stop.

    Prompts, arguments, results and the text of errors are left out, unless `content` is true.
    """
    observers[:] = [partial(_observe, trace.get_tracer("fagent", None, provider), content)]
    return observers.clear


async def _observe(tracer: Any, content: bool, job: Job, emit: Any, go: Proceed) -> Any:
    if type(job.effect) not in (Think, Invoke):
        return await go(emit)
    thinks = type(job.effect) is Think
    name, attributes = (_model_call if thinks else _tool_call)(job.effect, content)
    kind = trace.SpanKind.CLIENT if thinks else trace.SpanKind.INTERNAL
    attributes["agent.name"] = job.state["setup"].speaker.name
    span = tracer.start_span(name, kind=kind, attributes=_named(attributes))
    inside = trace.set_span_in_context(span)
    token = context.attach(inside)

    async def outside(delta: Any) -> None:  # a stream's reader must not find itself in our span
        nonlocal token
        context.detach(token)
        try:
            await emit(delta)
        finally:
            token = context.attach(inside)

    try:
        decision = await go(emit and outside)
        span.set_attributes(_named(_outcome(decision, content)))
        if isinstance(decision, Observe) and decision.error:
            _fail(span, "tool_error", content and decision.content)
        return decision
    except Exception as error:
        _fail(span, type(error).__qualname__, content and str(error))
        raise
    finally:
        context.detach(token)
        span.end()


def _named(attributes: dict[str, Any]) -> dict[str, Any]:
    return {f"gen_ai.{key}": v for key, v in attributes.items() if v is not None and v != ""}


def _fail(span: Any, kind: str, text: Any) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, text or None)


def _model_call(think: Any, content: bool) -> tuple[str, dict[str, Any]]:
    provider, _, model = think.model.partition(":")
    attributes = {
        "operation.name": "chat",
        "provider.name": _PROVIDERS.get(provider, provider),
        "request.model": model or provider,
        "output.type": think.output and "json",
        **{f"request.{name}": think.settings.get(name) for name in _SETTINGS},
    }
    if content:
        attributes["system_instructions"] = think.system and json_text([_text(think.system)])
        attributes["input.messages"] = json_text([_message(m) for m in think.messages])
    return f"chat {model or provider}", attributes


def _tool_call(invoke: Any, content: bool) -> tuple[str, dict[str, Any]]:
    call = invoke.call
    return f"execute_tool {call.name}", {
        "operation.name": "execute_tool",
        "tool.name": call.name,
        "tool.type": "function",
        "tool.call.id": call.id,
        "tool.call.arguments": call.arguments if content else None,
    }


def _outcome(decision: Decision, content: bool) -> dict[str, Any]:
    if not isinstance(decision, Reply):
        return {"tool.call.result": getattr(decision, "content", None) if content else None}
    reason = (
        "tool_call" if type(decision) is Act else "stop" if type(decision) is Finish else "error"
    )
    attributes: dict[str, Any] = {
        "response.model": decision.model,
        "response.finish_reasons": [reason],
    }
    if usage := decision.usage:
        attributes["usage.input_tokens"] = usage.input
        attributes["usage.output_tokens"] = usage.output
        attributes["usage.cache_read.input_tokens"] = usage.cached
        attributes["usage.reasoning.output_tokens"] = usage.reasoning
    if content:
        said = Message("assistant", getattr(decision, "text", ""), getattr(decision, "calls", ()))
        attributes["output.messages"] = json_text([_message(said) | {"finish_reason": reason}])
    return attributes


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "content": text}


def _message(message: Message) -> dict[str, Any]:
    parts = [_text(message.content)] if message.content else []
    if message.role == "tool":
        parts = [{"type": "tool_call_response", "id": message.call_id, "response": message.content}]
    for call in message.calls:
        arguments = call.args_or(call.arguments)
        parts.append(
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}
        )
    return {"role": message.role, "parts": parts}
