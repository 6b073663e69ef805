"""Google's generateContent, on the Gemini API and on Vertex AI."""

from fagent.models.providers.gemini.reading import Assembler, read
from fagent.models.providers.gemini.writing import continued, request

__all__ = ["Assembler", "continued", "read", "request"]
