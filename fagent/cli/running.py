"""`fagent run`, for one prompt or for a file of them."""

import json
import os
import sys
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import click

import fagent
from fagent import Agent, Trace, UsageError
from fagent.cli.agents import AgentOptions, agent_options
from fagent.cli.following import follow
from fagent.cli.journals import (
    id_option,
    journal_option,
    new_id,
    optional_journal,
    run_id,
    stored_config,
)
from fagent.cli.prompts import read_prompts, read_text
from fagent.cli.terminal import note, say
from fagent.core.values import json_text


@click.command()
@click.argument("prompt", required=False)
@agent_options
@click.option("--save", metavar="PATH", help="Write the trace here. With --prompts, a folder.")
@journal_option
@id_option
@click.option("--prompts", metavar="FILE", help="Run each line of a text or .jsonl file.")
@click.option(
    "--concurrency", type=click.IntRange(1), default=8, help="Runs at once, with --prompts."
)
def run(
    options: AgentOptions,
    prompt: str | None,
    save: str | None,
    place: str | None,
    id: str | None,
    prompts: str | None,
    concurrency: int,
) -> None:
    """Answer PROMPT, or standard input if it is "-". Steps go to stderr, the answer to stdout."""
    if prompt is not None and prompts is None:
        question = _question(prompt)
        journal = optional_journal(place, id)
        id = run_id(journal, id)
        follow(options.make_agent(stored_config(journal, id)), question, journal, id, save)
    elif prompts is not None and prompt is None:
        journal = optional_journal(place, id)
        _run_batch(options.make_agent(), read_prompts(prompts), concurrency, save, journal, id)
    else:
        raise click.UsageError("Give a PROMPT, or --prompts FILE.")


def _question(prompt: str) -> str:
    if prompt == "-":
        prompt = read_text(sys.stdin.buffer, "Standard input").strip()
    if not prompt.strip():
        raise UsageError("The prompt is empty. Give a question.")
    return prompt


def _run_batch(
    agent: Agent[Any],
    prompts: list[str],
    concurrency: int,
    folder: str | None,
    journal: "fagent.Journal | None",
    id: str | None,
) -> None:
    if journal is not None and id is None:
        # In another folder the tools read other files, so the same prompts are another batch.
        id = f"batch-{sha256(os.getcwdb()).hexdigest()[:8]}"
    if folder is not None:
        os.makedirs(folder, exist_ok=True)  # fail now, before any run is paid for
    try:
        traces = fagent.run_many(agent, prompts, concurrency=concurrency, journal=journal, id=id)
    except BaseException as error:
        # An interrupted batch hands over its runs so far.
        _report(prompts, getattr(error, "batch", ()), folder, in_journal=journal is not None)
        raise
    _report(prompts, traces, folder, in_journal=journal is not None)
    if unfinished := sum(trace.status != "done" for trace in traces):
        note(f"{unfinished} of {len(prompts)} runs have no answer.")
        sys.exit(1)


def _report(
    prompts: list[str], traces: Sequence[Trace[Any]], folder: str | None, in_journal: bool
) -> None:
    """Print each run's outcome. Save the traces if asked, or if an unfinished one would be lost."""
    if folder is None and not in_journal and any(trace.status != "done" for trace in traces):
        folder = f"fagent-{new_id()}"
        note(f"The traces are in {folder}.")
    digits = len(str(len(prompts)))
    for number, (prompt, trace) in enumerate(zip(prompts, traces, strict=False), start=1):
        outcome = {key: trace.state[key] for key in ("status", "answer", "reason")}
        say(_printable_json({"prompt": prompt, **outcome}))
        if folder is not None and len(trace):
            fagent.save(trace, Path(folder, f"{number:0{digits}}.jsonl"))


def _printable_json(value: object) -> str:
    """JSON with control codes in JSON's own escapes. Those of `say` would make it invalid."""
    line = json_text(value)
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in line)
