"""OpenAI's Chat Completions, as OpenAI and the many servers that copy it speak it."""

from fagent.models.providers.chat.reading import read
from fagent.models.providers.chat.streaming import Assembler
from fagent.models.providers.chat.writing import request

__all__ = ["Assembler", "read", "request"]
