"""OpenTelemetry spans, by the GenAI semantic conventions.

A run has an `invoke_agent` span. Under it are a `chat` span for each model call, an `execute_tool`
span for each tool call, and an `invoke_agent` span for each sub-agent.

An agent's span is made when its first job really runs, so a replay makes none. No span is current
except inside a job, so the reader of a stream never finds itself in one.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from fagent.core.decisions import Act, Decision, Finish, Observe, Reply, innermost
from fagent.core.effects import Invoke, Think
from fagent.core.events import Event
from fagent.core.extras import extra
from fagent.core.messages import Call, Message, Usage
from fagent.core.state import State, open_call, within
from fagent.core.values import json_text
from fagent.loop.controls import Controls
from fagent.loop.interceptors import Emit, OnStep, Proceed, observers, run_observers
from fagent.loop.jobs import Job
from fagent.loop.loop import Loop
from fagent.secrets import masked

with extra("otel"):
    from opentelemetry import context, trace
    from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, TracerProvider

__all__ = ["instrument"]

Attributes: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str, ...]  # the ids of the calls that lead to an agent

_PROVIDERS = {"openai-chat": "openai", "gemini": "gcp.gemini"}
_SETTINGS = ("temperature", "max_tokens", "top_p", "top_k", "seed")


def instrument(
    provider: TracerProvider | None = None, *, content: bool = False
) -> Callable[[], None]:
    """Emit spans for each run from now on. Gives the function that stops it.

    Prompts, arguments, results and the text of errors are left out, unless `content` is true.
    Even then, secrets in them are masked. A second call takes the place of the first.

    >>> stop = instrument()
    >>> stop()
    """
    tracing = _Tracing(trace.get_tracer("fagent", None, provider), content)
    observers[:] = [tracing.around_job]
    run_observers[:] = [tracing.around_run]
    return _stop


def _stop() -> None:
    observers.clear()
    run_observers.clear()


class _Tracing:
    """What the loop calls: once around each run, and once around each job."""

    def __init__(self, tracer: Tracer, content: bool) -> None:
        self._tracer = tracer
        self._content = content
        self._runs: dict[Controls | None, _AgentSpans] = {}  # a job has its loop's controls

    @contextmanager
    def around_run(self, loop: Loop) -> Iterator[OnStep]:
        agents = _AgentSpans(self._tracer, self._content, loop)
        self._runs[loop.controls] = agents
        failure = None
        try:
            yield agents.on_step
        except Exception as error:
            failure = error
            raise
        finally:
            del self._runs[loop.controls]
            agents.end_all(failure)

    async def around_job(self, job: Job, emit: Emit | None, proceed: Proceed) -> Any:
        agents = self._runs.get(job.scope.controls)  # none, if `perform` was called by hand
        parent = context.get_current() if agents is None else agents.context_for(job)
        effect = job.effect
        if type(effect) is Think:
            name = f"chat {_provider_and_model(effect.model)[1]}"
            kind = SpanKind.CLIENT
            attributes = _request_attributes(effect)
        elif type(effect) is Invoke:
            name = f"execute_tool {effect.call.name}"
            kind = SpanKind.INTERNAL
            attributes = _call_attributes(effect.call, self._content)
        else:
            return await _proceed_in(parent, proceed, emit)

        attributes["gen_ai.agent.name"] = job.state.setup.speaker.name
        attributes["gen_ai.conversation.id"] = None if agents is None else agents.conversation
        span = self._tracer.start_span(name, parent, kind, _present(attributes))
        try:
            if type(effect) is Think and self._content and span.is_recording():
                _record_request(span, effect, _message_json if agents is None else agents.as_json)
            decision = await _proceed_in(trace.set_span_in_context(span, parent), proceed, emit)
            if span.is_recording():
                _record_decision(span, decision, self._content)
            return decision
        except Exception as error:
            _record_failure(span, type(error).__qualname__, str(error), self._content)
            raise
        finally:
            span.end()


async def _proceed_in(inside: context.Context, proceed: Proceed, emit: Emit | None) -> Any:
    """Carry a job out in a context, and leave that context while a stream's reader has an event."""
    token = context.attach(inside)

    async def emit_outside(event: Event) -> None:
        nonlocal token
        assert emit is not None
        current = context.get_current()  # the model may have entered a span of its own
        context.detach(token)
        try:
            await emit(event)
        finally:
            token = context.attach(current)

    try:
        return await proceed(None if emit is None else emit_outside)
    finally:
        context.detach(token)


class _AgentSpan(NamedTuple):
    span: Span
    usage_before: Usage


class _AgentSpans:
    """The open `invoke_agent` spans of one run: the top agent's, and its sub-agents'."""

    def __init__(self, tracer: Tracer, content: bool, loop: Loop) -> None:
        self.conversation = None if loop.log is None else masked(loop.log.id)
        self.as_json = cache(_message_json)  # each request repeats the history, and masking is slow
        self._tracer = tracer
        self._content = content
        self._loop = loop
        self._caller = context.get_current()
        self._began = time.time_ns()
        self._open: dict[Path, _AgentSpan] = {}  # a parent comes before its sub-agents
        self._ended = False
        self._lock = threading.Lock()  # jobs start on several threads

    def context_for(self, job: Job) -> context.Context:
        """The job's context, with the span of its agent as the current one."""
        parent = self._caller
        with self._lock:
            if self._ended:
                return parent
            for depth in range(len(job.scope.path) + 1):
                path = job.scope.path[:depth]
                if path not in self._open:
                    self._open[path] = self._start(path, job.top, parent)
                span = self._open[path].span
                parent = trace.set_span_in_context(span, parent)
        return trace.set_span_in_context(span)

    def _start(self, path: Path, top: State, parent: context.Context) -> _AgentSpan:
        state = within(top, path)
        speaker = state.setup.speaker
        name = speaker.name
        provider, model = _provider_and_model(speaker.model)
        attributes: Attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.output.type": "json" if speaker.output else None,
            "gen_ai.conversation.id": self.conversation,
        }
        if path:
            called = open_call(within(top, path[:-1]), path[-1])
            assert called is not None
            name = name or called.call.name
            attributes["gen_ai.tool.call.id"] = called.call.id
            attributes["gen_ai.tool.name"] = called.call.name
        attributes["gen_ai.agent.name"] = name
        if self._content and state.question_index < len(state.messages):
            question = state.messages[state.question_index]
            attributes["gen_ai.input.messages"] = json_text([_message(question)])
        span = self._tracer.start_span(
            f"invoke_agent {name}" if name else "invoke_agent",
            parent,
            SpanKind.INTERNAL,
            _present(attributes),
            start_time=None if path else self._began,
        )
        return _AgentSpan(span, state.usage)

    def on_step(self, decision: Decision, before: State) -> None:
        """End a sub-agent's span when its call gets a result."""
        outer, inner = innermost(decision)
        if type(inner) is not Observe:
            return
        path = (*outer, inner.call_id)
        with self._lock:
            if path in self._open:
                if inner.error:
                    span = self._open[path].span
                    _record_failure(span, "tool_error", inner.content, self._content)
                self._end(path, within(before, path))

    def end_all(self, error: Exception | None) -> None:
        """End the spans that are still open, the innermost first."""
        with self._lock:
            self._ended = True
            for path in reversed(list(self._open)):
                if error is not None:
                    span = self._open[path].span
                    _record_failure(span, type(error).__qualname__, str(error), self._content)
                self._end(path, within(self._loop.trace.state, path))

    def _end(self, path: Path, state: State) -> None:
        span, usage_before = self._open.pop(path)
        span.set_attribute("fagent.status", state.status)
        if state.usage.tokens > usage_before.tokens:
            span.set_attribute("gen_ai.usage.input_tokens", state.usage.input - usage_before.input)
            output = state.usage.output - usage_before.output
            span.set_attribute("gen_ai.usage.output_tokens", output)
        if state.status == "halted" and not self._loop.controls.cancelled:
            _record_failure(span, "halted", state.reason or "", self._content)
        if self._content and state.answer is not None:
            span.set_attribute("gen_ai.output.messages", _output(Finish(state.answer)))
        span.end()


# Attributes


def _present(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value not in (None, "")}


def _provider_and_model(name: str) -> tuple[str, str]:
    provider, _, model = masked(name).partition(":")
    return _PROVIDERS.get(provider, provider), model or provider


def _request_attributes(think: Think) -> Attributes:
    provider, model = _provider_and_model(think.model)
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "gen_ai.output.type": "json" if think.output else None,
    }
    if isinstance(think.settings, Mapping):
        for name in _SETTINGS:
            attributes[f"gen_ai.request.{name}"] = think.settings.get(name)
    return attributes


def _record_request(span: Span, think: Think, as_json: Callable[[Message], str]) -> None:
    span.set_attribute("gen_ai.input.messages", f"[{', '.join(map(as_json, think.messages))}]")
    if think.system:
        span.set_attribute("gen_ai.system_instructions", json_text([_text_part(think.system)]))


def _call_attributes(call: Call, content: bool) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.call.arguments": masked(call.arguments) if content else None,
    }


def _record_decision(span: Span, decision: Decision, content: bool) -> None:
    if isinstance(decision, Reply):
        span.set_attributes(_present(_reply_attributes(decision, content)))
    elif isinstance(decision, Observe):
        if content:
            span.set_attribute("gen_ai.tool.call.result", masked(decision.content))
        if decision.error:
            _record_failure(span, "tool_error", decision.content, content)


def _record_failure(span: Span, kind: str, text: str, content: bool) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, masked(text) if content else None)


def _reply_attributes(reply: Reply, content: bool) -> Attributes:
    attributes: Attributes = {
        "gen_ai.response.model": reply.model,
        "gen_ai.response.finish_reasons": [_finish_reason(reply)],
    }
    if reply.usage:
        attributes["gen_ai.usage.input_tokens"] = reply.usage.input
        attributes["gen_ai.usage.output_tokens"] = reply.usage.output
        attributes["gen_ai.usage.cache_read.input_tokens"] = reply.usage.cached
        attributes["gen_ai.usage.reasoning.output_tokens"] = reply.usage.reasoning
    if content:
        attributes["gen_ai.output.messages"] = _output(reply)
    return attributes


def _finish_reason(reply: Reply) -> str:
    if isinstance(reply, Act):
        return "tool_call"
    return "stop" if isinstance(reply, Finish) else "error"


# Content, in the conventions' JSON. Each text is masked by itself, so that the JSON stays whole.


def _output(reply: Reply) -> str:
    said = Message("assistant", getattr(reply, "text", ""), getattr(reply, "calls", ()))
    return json_text([_message(said) | {"finish_reason": _finish_reason(reply)}])


def _message_json(message: Message) -> str:
    return json_text(_message(message))


def _message(message: Message) -> Attributes:
    parts: list[Attributes] = []
    if message.role == "tool":
        response = masked(message.content)
        parts.append({"type": "tool_call_response", "id": message.call_id, "response": response})
    elif message.content:
        parts.append(_text_part(message.content))
    parts += [_call_part(call) for call in message.calls]
    return {"role": message.role, "parts": parts}


def _text_part(text: str) -> Attributes:
    return {"type": "text", "content": masked(text)}


def _call_part(call: Call) -> Attributes:
    text = masked(call.arguments)
    arguments = Call(call.name, text).args_or(text)
    return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}
