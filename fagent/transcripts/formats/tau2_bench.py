"""tau2-bench's results: src/tau2/data_model of sierra-research/tau2-bench."""

from collections.abc import Iterator

from fagent.core.messages import ToolSpec
from fagent.transcripts.entries import Entry, Format, Note, Run, Said, Setup
from fagent.transcripts.fields import (
    Record,
    as_text,
    dig,
    first,
    inner,
    number,
    objects_in,
    only,
    records,
    sequence,
    text,
    without,
)
from fagent.transcripts.formats import openai
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import each_message, tools_of, unknown_message
from fagent.transcripts.salvage import salvaged, salvaged_runs


def recognises(results: Record) -> bool:
    """Whether it is a file of results, or one simulation."""
    is_simulation = {"task_id", "termination_reason", "messages"} <= results.keys()
    return is_simulation or isinstance(results.get("simulations"), list | Iterator)


def runs(results: Record, neighbours: Neighbours) -> Iterator[Run]:
    """Each simulation is a run."""
    environment = inner(inner(results, "info"), "environment_info")
    model = as_text(dig(results, "info", "agent_info", "llm"))
    setup = salvaged("", "the environment", environment, lambda e: [Setup(tools=_tools(e))])
    tasks = {as_text(task.get("id")): task for task in objects_in(results.get("tasks"))}
    simulations = sequence(results.get("simulations", [results]), "'simulations'")
    shared_policy = as_text(environment.get("policy"))

    def run_of(simulation: Record) -> Iterator[Run]:
        policy = text(simulation, "policy", "") or shared_policy
        entries: list[Entry] = [Setup(policy, model), *setup]
        entries += each_message(simulation.get("messages", []), _entries)
        if simulation.get("ticks") and not simulation.get("messages"):
            entries.append(Note("the ticks of a voice conversation"))
        meta = without(simulation, "messages", "ticks", "policy") | only(environment, "domain_name")
        meta |= only(inner(simulation, "reward_info"), "reward")
        if task := tasks.get(as_text(simulation.get("task_id"))):
            meta["task"] = task
        yield Run(entries, meta)

    for at, simulation in enumerate(simulations):
        yield from salvaged_runs(f"simulations[{at}]", "a simulation", simulation, run_of)


def _tools(environment: Record) -> tuple[ToolSpec, ...]:
    return tools_of(
        [
            {"name": name, "description": dig(tool, "doc"), "parameters": dig(tool, "params")}
            for name, tool in inner(environment, "tool_defs").items()
        ]
    )


def _entries(message: Record) -> Iterator[Entry]:
    role = text(message, "role")
    if "tool_messages" in message:
        for result in records(message, "tool_messages"):
            yield _result(result)
    elif role == "tool":
        yield _result(message)
    elif role == "assistant":
        yield _reply(message)
    elif role == "user" and message.get("tool_calls"):
        # The simulated user has tools too, and the agent sees neither its calls nor their results.
        yield Note("the user's own calls", only(message, "content", "tool_calls"))
    elif role in ("user", "system"):
        yield Said(role, as_text(message.get("content")))
    else:
        yield unknown_message(role, message)


def _reply(message: Record) -> Said:
    reply = openai.reply_of(only(message, "content", "tool_calls"))
    return reply._replace(
        reasoning=as_text(dig(message, "raw_data", "message", "reasoning_content")),
        usage=openai.usage(message.get("usage"), message.get("cost")),
        seconds=number(message.get("generation_time_seconds")) or 0.0,
    )


def _result(message: Record) -> Said | Note:
    content = as_text(message.get("content"))
    if message.get("requestor") == "user":
        return Note("the result of the user's own call", content)
    return Said(
        "tool",
        content,
        call_id=as_text(first(message, "tool_call_id", "id")),
        error=bool(message.get("error")),
    )


FORMAT = Format("tau2-bench", recognises, runs, long_list=("simulations", ("info", "tasks")))
