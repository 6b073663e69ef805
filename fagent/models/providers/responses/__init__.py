"""OpenAI's Responses API. Nothing is stored there: each request carries the whole history."""

from fagent.models.providers.responses.reading import Assembler, read
from fagent.models.providers.responses.writing import request

__all__ = ["Assembler", "read", "request"]
