"""Anthropic's Messages API."""

from fagent.models.providers.anthropic.reading import Assembler, read
from fagent.models.providers.anthropic.writing import continued, request

__all__ = ["Assembler", "continued", "read", "request"]
