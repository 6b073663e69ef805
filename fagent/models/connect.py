"""From "provider:name" to a model."""

from importlib import import_module
from typing import Any

from fagent.core.errors import UsageError
from fagent.models.base import Model

# Each module has `connect(provider, name, **options) -> Model`, and imports its SDK on first use.
_PROVIDERS = {
    "openai": "providers",
    "openai-chat": "providers",
    "anthropic": "providers",
    "gemini": "providers",
    "ollama": "providers",
    "local": "local",
}


def connect(model: str, **options: Any) -> Model:
    """The model named "provider:name". Nothing is loaded or contacted until it is first called.

    >>> connect("anthropic:claude-haiku-4-5", max_tokens=500)
    <Model 'anthropic:claude-haiku-4-5'>
    """
    provider, _, name = model.partition(":")
    if provider not in _PROVIDERS:
        raise UsageError(
            f"{model!r} names no provider. Write 'provider:name', with one of: "
            f"{', '.join(_PROVIDERS)}."
        )
    module = import_module(f"fagent.models.{_PROVIDERS[provider]}")
    connected: Model = module.connect(provider, name, **options)
    return connected
