"""Logs in other people's formats as traces, and back.

>>> log = [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": "4"}]
>>> from_openai(log).answer, to_openai(from_openai(log)) == log
('4', True)

On the way in, `files` finds a file's JSON values, a module of `formats` reads them as `entries`,
and `folding` turns those into a trace.
"""

from fagent.transcripts.exporting import to_anthropic, to_fine_tuning, to_openai
from fagent.transcripts.importing import from_anthropic, from_openai
from fagent.transcripts.reading import LogWarning, read
from fagent.transcripts.trajectories import to_atif

__all__ = [
    "LogWarning",
    "from_anthropic",
    "from_openai",
    "read",
    "to_anthropic",
    "to_atif",
    "to_fine_tuning",
    "to_openai",
]
