"""`fagent run`."""

import json
import os
import shlex
import sys
import time
from hashlib import sha256
from pathlib import Path
from typing import Any

import click

import fagent
from fagent import Agent, Delta, Trace, UsageError, held
from fagent.cli.agents import Choice, agent_options, configuration
from fagent.cli.terminal import note, say
from fagent.core.values import json_text

journal_option = click.option("--journal", metavar="FILE|URL", help="Keep the run in this journal.")
id_option = click.option("--id", help="The run in the journal, new or stored.")


def opened(place: str | None, id: str | None) -> tuple["fagent.Journal | None", str | None]:
    if place is None:
        if id is not None:
            raise UsageError("--id names a run in a journal. Add --journal runs.db.")
        return None, None
    return click.get_current_context().with_resource(fagent.Journal(place)), id


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def named(journal: Any, id: str | None) -> str | None:
    """A stored run needs an id, and its user needs to know it."""
    if journal is not None and id is None:
        note(f"The run's id is {(id := new_id())}.")
    return id


def note_step(trace: Trace[Any], decision: Any) -> None:
    from fagent.render import step_text

    note(step_text(len(trace) - 1, trace.states[-2], decision))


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
    choice: Choice,
    prompt: str | None,
    save: str | None,
    journal: Any,
    id: str | None,
    prompts: str | None,
    concurrency: int,
) -> None:
    """Answer PROMPT, or standard input if it is "-". Steps go to stderr, the answer to stdout."""
    if (prompt is None) == (prompts is None):
        raise click.UsageError("Give a PROMPT, or --prompts FILE.")
    if prompt == "-":
        prompt = _text(sys.stdin.buffer.read(_LARGEST + 1), "Standard input").strip()
    if prompt is not None and not prompt.strip():
        raise UsageError("The prompt is empty. Give a question.")
    journal, id = opened(journal, id)
    if prompts is not None:
        if journal is not None and id is None:  # the tools see another world from another folder
            id = f"batch-{sha256(os.getcwdb()).hexdigest()[:8]}"
        return _run_many(choice.made(), read_prompts(prompts), concurrency, save, journal, id)
    id = named(journal, id)
    follow(choice.made(configuration(journal, id)), prompt, journal, id, save)


def follow(agent: Agent[Any], prompt: Any, journal: Any, id: str | None, save: str | None) -> None:
    """Run with each step shown. However it ends, the run is not lost."""
    events = fagent.stream(agent, prompt, journal=journal, id=id)
    try:
        with events:
            for event in events:
                if not isinstance(event, Delta):
                    note_step(events.trace, event)
    finally:
        trace = events.trace
        if trace.status == "done" and sys.exception() is None:
            say(trace.state["answer"])
        if len(trace) and (save or (journal is None and trace.status != "done")):
            _keep(trace, save)
    if trace.status != "done":
        note(what_next(trace, id))
        sys.exit(1)


def _keep(trace: Trace[Any], path: str | None) -> None:
    if path is not None:
        try:
            return fagent.save(trace, path)
        except (OSError, fagent.FormatError):
            _keep(trace, None)  # it has been paid for
            raise
    fagent.save(trace, path := f"fagent-{new_id()}.jsonl")
    note(f"The trace is in {path}.")


def what_next(trace: Trace[Any], id: str | None) -> str:
    if trace.status != "waiting":
        return f"No answer: the run is {trace.status} ({trace.state['reason']})."
    calls = [f"Held: {c.id} {c.name} {c.arguments} ({why})" for c, why in held(trace.state)]
    answer = (
        f"`fagent approve` or `fagent deny` {shlex.quote(id)}"
        if id
        else "`fagent chat`, or add --journal"
    )
    return "\n".join([*calls, f"No answer yet. To settle held calls, use {answer}."])


_LARGEST = 256 * 2**20


def _text(content: bytes, name: str) -> str:
    if len(content) > _LARGEST:
        raise UsageError(f"{name} is over the limit of {_LARGEST >> 20} MB. Split it.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_prompts(path: str) -> list[str]:
    """A prompt a line; or by the file's suffix, JSON Lines or a JSON array of them."""
    from fagent.store import lines

    with open(path, "rb") as file:
        text, suffix = _text(file.read(_LARGEST + 1), path), Path(path).suffix.lower()
    prompts: list[Any] = [bare for line in text.split("\n") if (bare := line.strip(" \t\ufeff"))]
    if suffix in (".json", ".jsonl", ".ndjson"):
        array = suffix == ".json" or text.lstrip().startswith("[")
        try:
            records = lines.parse(text) if array else [record for _, record in lines.read(path)]
        except fagent.FormatError as error:
            raise UsageError(f"{path}: {error}." if array else str(error)) from None
        records = records if isinstance(records, list) else [records]
        prompts = [r.get("prompt") if isinstance(r, dict) else r for r in records]
    for number, prompt in enumerate(prompts, 1):
        if not isinstance(prompt, str):
            raise UsageError(f'{path}: write prompt {number} as "..." or {{"prompt": "..."}}.')
    if not prompts:
        raise UsageError(f"{path} has no prompts. Write one on each line.")
    return prompts


def _run_many(
    agent: Agent[Any],
    prompts: list[str],
    concurrency: int,
    folder: str | None,
    journal: Any,
    id: str | None,
) -> None:
    batch: Any = None
    if folder is not None:
        os.makedirs(folder, exist_ok=True)
    try:
        batch = fagent.run_many(agent, prompts, concurrency=concurrency, journal=journal, id=id)
    finally:
        batch = getattr(sys.exception(), "batch", batch) or []
        unfinished = sum(trace.status != "done" for trace in batch)
        if folder is None and journal is None and unfinished:
            note(f"The traces are in {(folder := f'fagent-{new_id()}')}.")
        for number, (prompt, trace) in enumerate(zip(prompts, batch, strict=False), 1):
            outcome = {key: trace.state[key] for key in ("status", "answer", "reason")}
            line = json_text({"prompt": prompt, **outcome})
            # Escaped as JSON does it, so that the line stays JSON.
            say(
                line
                if line.isprintable()
                else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)
            )
            if folder is not None and len(trace):
                fagent.save(trace, Path(folder, f"{number:0{len(str(len(prompts)))}}.jsonl"))
    if unfinished:
        note(f"{unfinished} of {len(prompts)} runs have no answer.")
        sys.exit(1)
