"""Traces from messages that a program has in memory."""

from collections.abc import Iterable

from fagent.core.errors import FormatError
from fagent.trace import Trace
from fagent.transcripts.entries import Run
from fagent.transcripts.fields import Record, Untrusted, located, record, sequence
from fagent.transcripts.folding import trace_of
from fagent.transcripts.formats import anthropic, openai
from fagent.transcripts.salvage import faults_in


def from_openai(
    messages: Iterable[Untrusted], *, tools: Iterable[Untrusted] = (), model: str = ""
) -> Trace[str]:
    """The trace of Chat Completions messages, which may be dicts or the SDK's objects.

    >>> from_openai([{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": "4"}])
    <Trace of 2 decisions, done: '4'>
    """
    listed = _listed(messages)
    for at, message in enumerate(listed):
        if anthropic.has_own_blocks(message):
            raise FormatError(
                f"messages[{at}]: it has one of Anthropic's blocks, such as 'tool_use'. "
                "Use from_anthropic."
            )
    [run] = openai.runs({"messages": listed, "tools": tools, "model": model or ""})
    return trace_of(_well_formed(run), openai.FORMAT.name)


def from_anthropic(
    messages: Iterable[Untrusted],
    system: Untrusted = "",
    *,
    tools: Iterable[Untrusted] = (),
    model: str = "",
) -> Trace[str]:
    """The trace of Anthropic's messages, which may be dicts or the SDK's objects.

    >>> from_anthropic([{"role": "user", "content": "2 + 2?"}], "Be brief.")
    <Trace of 2 decisions, thinking>
    """
    listed = _listed(messages)
    for at, message in enumerate(listed):
        if message.get("tool_calls"):
            raise FormatError(f"messages[{at}]: it has OpenAI's 'tool_calls'. Use from_openai.")
    request = {"messages": listed, "system": system, "tools": tools, "model": model or ""}
    [run] = anthropic.runs(request)
    return trace_of(_well_formed(run), anthropic.FORMAT.name)


def _well_formed(run: Run) -> Run:
    """A program can mend the messages that it holds, so it is told of a misshapen one."""
    if faults := faults_in(run):
        raise FormatError(f"{faults[0]}.")
    return run


def _listed(messages: Iterable[Untrusted]) -> list[Record]:
    listed = []
    for at, message in enumerate(sequence(messages, "'messages'")):
        with located(f"messages[{at}]"):
            listed.append(record(message, "a message"))
    return listed
