"""Logs in other people's formats as traces, and back.

>>> log = [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": "4"}]
>>> from_openai(log).answer, to_openai(from_openai(log)) == log
('4', True)
"""

from fagent.transcripts.anthropic import from_anthropic, to_anthropic
from fagent.transcripts.files import read
from fagent.transcripts.openai import from_openai, to_openai

__all__ = ["from_anthropic", "from_openai", "read", "to_anthropic", "to_openai"]
