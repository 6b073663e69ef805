"""`fagent chat`."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

import fagent
from fagent import Act, Approve, Ask, Configure, Delta, Deny, FagentError, Finish, Held, held
from fagent.cli.agents import Choice, agent_options, configuration
from fagent.cli.running import id_option, journal_option, named, note_step, opened, what_next
from fagent.cli.terminal import note, say
from fagent.core.state import RUNNING

Reader = Callable[[str], str]


@click.command()
@agent_options
@click.option("--save", metavar="FILE", help="Write the trace here after each turn.")
@journal_option
@id_option
def chat(choice: Choice, save: str | None, journal: Any, id: str | None) -> None:
    """Talk to an agent. Ctrl-C cancels a turn, and Ctrl-D leaves."""
    journal, id = opened(journal, id)
    id = named(journal, id)
    talk = fagent.Chat(choice.made(configuration(journal, id)), journal=journal, id=id)
    read = _reader()
    with suppress(EOFError):
        while True:
            try:
                waiting = held(talk.state) if talk.state["status"] == "waiting" else ()
                prompt = _verdict(waiting[0], read) if waiting else read("> ").strip()
                if prompt or talk.state["status"] in RUNNING:
                    _turn(talk, prompt or None)
            except KeyboardInterrupt:
                note("\nCancelled.")
            except FagentError as error:
                note(f"Error: {error}")
            finally:
                if save and len(talk.trace):
                    fagent.save(talk.trace, save)


def _reader() -> Reader:
    if not sys.stdin.isatty():
        return lambda _: input()
    from prompt_toolkit import PromptSession

    return PromptSession[str]().prompt


def _verdict(waiting: Held, read: Reader) -> Approve | Deny | None:
    call = waiting.call
    note(f"Held: {call.name} {call.arguments} ({waiting.reason})")
    answer = read("Run it? y, n [reason], or new arguments as JSON: ").strip()
    word, _, reason = answer.partition(" ")
    if answer.lower() in ("y", "yes") or answer.startswith("{"):
        return Approve(call.id, answer if answer.startswith("{") else None)
    return Deny(call.id, reason) if word.lower().strip(",") in ("n", "no") else None


def _turn(talk: "fagent.Chat[Any]", prompt: Any) -> None:
    shown = ""
    with talk.stream(prompt) as events:
        for event in events:
            if isinstance(event, Delta):
                say(event.text, end="")
                shown += event.text
                continue
            if shown:
                say("")
            if isinstance(event, Finish):
                if event.text.strip() != shown.strip():
                    say(event.text)
            elif not isinstance(event, Ask | Configure):
                quiet = Act(event.calls) if shown and isinstance(event, Act) else event
                note_step(events.trace, quiet)
            shown = ""
    if talk.state["status"] == "halted":
        note(what_next(talk.trace, None))
