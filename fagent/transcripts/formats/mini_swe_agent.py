"""mini-swe-agent's trajectories: docs/usage/output_files.md of SWE-agent/mini-swe-agent."""

from collections.abc import Iterator

from fagent.transcripts.entries import Entry, Format, Note, Run, Said, Setup
from fagent.transcripts.fields import (
    Record,
    as_text,
    dig,
    inner,
    objects_in,
    only,
    records,
    without,
)
from fagent.transcripts.formats import openai, responses, swe_agent
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import each_message


def recognises(run: Record) -> bool:
    """Whether it names this format, or ends as its runs do."""
    if as_text(run.get("trajectory_format")).startswith("mini-swe-agent"):
        return True
    messages = run.get("messages")
    return isinstance(messages, list) and bool(messages) and dig(messages[-1], "role") == "exit"


def runs(run: Record, neighbours: Neighbours) -> Iterator[Run]:
    """A trajectory is one run."""
    info = inner(run, "info")
    setup = Setup(model=as_text(dig(info, "config", "model", "model_name")) or None)
    entries = swe_agent.with_commands_answered(each_message(run.get("messages"), _entries))
    # The configuration is left out, as it may hold API keys.
    meta = without(run, "messages") | {"info": without(info, "config")}
    yield Run([setup, *entries], meta | only(info, "exit_status", "submission"))


def _entries(message: Record) -> list[Entry]:
    """A message has the shape of the API that the model was called through."""
    extra = inner(message, "extra")
    message = without(message, "extra")
    if message.get("role") == "exit":
        return [Note("the agent's exit", only(extra, "exit_status", "submission") or message)]
    if message.get("object") == "response":
        usage = responses.usage(message.get("usage"), extra.get("cost"))
        end = responses.Output([], usage, as_text(message.get("model")))
        return responses.in_replies([*map(responses.item_of, records(message, "output")), end])
    if message.get("role") == "assistant" and "type" not in message:
        return [_reply(message, extra)]
    if message.get("role") == "tool":
        return list(openai.entries_of(only(message, "role", "content", "tool_call_id")))
    return responses.in_replies([responses.item_of(message)])


def _reply(message: Record, extra: Record) -> Said:
    reply = openai.reply_of(message)._replace(
        usage=openai.usage(dig(extra, "response", "usage"), extra.get("cost")),
        model=as_text(dig(extra, "response", "model")),
    )
    if "actions" in extra:
        commands = [as_text(action.get("command")) for action in objects_in(extra["actions"])]
    else:  # version 1 ran the reply's one block of bash
        commands = [block.partition("\n```")[0] for block in reply.content.split("```bash\n")[1:]]
    return swe_agent.with_command(reply, commands[0]) if len(commands) == 1 else reply


FORMAT = Format("mini-swe-agent", recognises, runs)
