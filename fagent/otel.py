"""OpenTelemetry spans, by the GenAI semantic conventions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fagent.core.decisions import Act, Decision, Finish, Observe, Reply
from fagent.core.effects import Invoke, Think
from fagent.core.extras import extra
from fagent.core.messages import Message
from fagent.core.values import json_text
from fagent.loop import world
from fagent.loop.plan import Job

with extra("otel"):
    from opentelemetry import trace

_PROVIDERS = {"openai-chat": "openai", "gemini": "gcp.gemini"}
_SETTINGS = ("temperature", "max_tokens", "top_p", "top_k", "seed")


def instrument(provider: Any = None, *, content: bool = False) -> Callable[[], None]:
    """Emit a span for each model call and tool call that really runs. Returns the way to stop.

    Prompts, arguments, results and the text of errors are left out, unless `content` is true.
    """
    world.observers[:] = [partial(_observe, trace.get_tracer("fagent", None, provider), content)]
    return world.observers.clear
