"""SWE-agent's trajectories: docs/usage/trajectories.md of SWE-agent/SWE-agent."""

from collections.abc import Iterable, Iterator

from fagent.transcripts.entries import Entry, Format, Note, Run, Said, Setup
from fagent.transcripts.fields import (
    Record,
    as_text,
    decoded,
    dig,
    inner,
    number,
    objects_in,
    only,
    records,
    sequence,
    without,
)
from fagent.transcripts.formats import openai
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import call_of, each_message

_COMMAND_ID = "command"  # marks a call that the model wrote as text


def recognises(run: Record) -> bool:
    """Whether it has SWE-agent's history or its steps."""
    if "messages" in run:
        return False
    history = objects_in(run.get("history"))
    if any("role" in message and "parts" not in message for message in history):
        return True
    return any(
        {"action", "observation"} <= step.keys() for step in objects_in(run.get("trajectory"))
    )


def runs(run: Record, neighbours: Neighbours) -> Iterator[Run]:
    """`history` is what the model saw. `trajectory` tells the same run, with timings."""
    steps = records(run, "trajectory")
    history = run.get("history") or [message for step in steps for message in _messages(step)]
    entries = with_commands_answered(each_message(history, _entries, "history"))
    # The rest of the configuration is left out, as it may hold API keys.
    config = decoded(run.get("replay_config"))
    model = as_text(dig(config, "agent", "model", "name"))
    meta = without(run, "history", "trajectory", "replay_config")
    meta |= only(inner(run, "info"), "exit_status", "submission")
    if problem := dig(config, "problem_statement", "id"):
        meta["id"] = problem
    yield Run([Setup(model=model), *_timed(entries, steps)], meta)


def _messages(step: Record) -> list[Record]:
    return [
        {"role": "assistant", "content": step.get("response"), "action": step.get("action")},
        {"role": "user", "content": step.get("observation")},
    ]


def _entries(message: Record) -> Iterator[Entry]:
    if message.get("is_demo"):
        yield Note("a demonstration", only(message, "role", "content", "tool_calls"))
        return
    ids = list(sequence(message.get("tool_call_ids", ()), "'tool_call_ids'"))
    plain = only(message, "role", "content", "tool_calls", "tool_call_id", "reasoning_content")
    for entry in openai.entries_of(plain | ({"tool_call_id": ids[0]} if ids else {})):
        if isinstance(entry, Said) and entry.role == "assistant":
            blocks = objects_in(message.get("thinking_blocks"))
            thought = "\n\n".join(as_text(block.get("thinking")) for block in blocks)
            entry = entry._replace(reasoning=entry.reasoning or thought)
            entry = with_command(entry, as_text(message.get("action")))
        yield entry


def with_command(reply: Said, command: str) -> Said:
    """The reply with a call to `bash`, if it gave its command as text and not as a call."""
    if reply.calls or not command.strip():
        return reply
    return reply._replace(calls=(call_of("bash", {"command": command.strip()}, _COMMAND_ID),))


def with_commands_answered(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, where the user's message after a command given as text is its result."""
    answered = []
    is_due = False
    for entry in entries:
        if isinstance(entry, Said):
            if is_due and entry.role == "user":
                entry = entry._replace(role="tool", call_id=_COMMAND_ID)
            is_due = any(call.id == _COMMAND_ID for call in entry.calls)
        answered.append(entry)
    return answered


def _timed(entries: list[Entry], steps: list[Record]) -> list[Entry]:
    """The steps' timings can be given to the results only if there is one for each."""
    results = [(at, e) for at, e in enumerate(entries) if isinstance(e, Said) and e.role == "tool"]
    if len(steps) - len(results) in (0, 1):  # the last step's result may not be in the history
        for (at, result), step in zip(results, steps, strict=False):
            entries[at] = result._replace(seconds=number(step.get("execution_time")) or 0.0)
    return entries


FORMAT = Format("SWE-agent", recognises, runs)
