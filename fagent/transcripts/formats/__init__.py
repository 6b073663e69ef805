"""The formats that `read` knows. To add one, write its module and put its `FORMAT` in this list.

The first format that recognises an object reads it, so the particular come before the general.
"""

from fagent.transcripts.entries import Format, StreamFormat
from fagent.transcripts.formats import (
    anthropic,
    atif,
    claude_code,
    codex,
    gemini,
    inspect_ai,
    langchain,
    mini_swe_agent,
    openai,
    pydantic_ai,
    responses,
    sharegpt,
    spans,
    swe_agent,
    tau2_bench,
    tau_bench,
)

FORMATS: list[Format | StreamFormat] = [
    claude_code.FORMAT,
    codex.FORMAT,
    spans.FORMAT,
    atif.FORMAT,
    inspect_ai.FORMAT,
    tau_bench.FORMAT,
    tau2_bench.FORMAT,
    swe_agent.FORMAT,
    mini_swe_agent.FORMAT,
    sharegpt.FORMAT,
    langchain.FORMAT,
    pydantic_ai.FORMAT,
    gemini.FORMAT,
    responses.FORMAT,
    anthropic.FORMAT,
    openai.FORMAT,
]
