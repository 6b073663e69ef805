"""`fagent chat`."""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import click

import fagent
from fagent import (
    Act,
    Approve,
    Ask,
    Call,
    Configure,
    Decision,
    Delta,
    Deny,
    FagentError,
    Finish,
    Held,
    Trace,
    held,
)
from fagent.cli.agents import AgentOptions, agent_options
from fagent.cli.following import note_step, numbered, why_no_answer
from fagent.cli.journals import id_option, journal_option, optional_journal, run_id, stored_config
from fagent.cli.terminal import note, say
from fagent.cli.verdicts import require_valid
from fagent.core.state import RUNNING

ReadLine: TypeAlias = Callable[[str], str]  # shows a prompt, and returns what the user types


@click.command()
@agent_options
@click.option("--save", metavar="FILE", help="Write the trace here after each question.")
@journal_option
@id_option
def chat(options: AgentOptions, save: str | None, place: str | None, id: str | None) -> None:
    """Talk to an agent. Ctrl-C cancels a question, and Ctrl-D leaves."""
    journal = optional_journal(place, id)
    id = run_id(journal, id)
    agent = options.make_agent(stored_config(journal, id))
    conversation = fagent.Chat(agent, journal=journal, id=id)
    read_line = _line_reader()
    while True:
        try:
            _take_input(conversation, read_line)
        except EOFError:
            return
        except KeyboardInterrupt:
            note("\nCancelled.")
        except FagentError as error:
            note(f"Error: {error}")
        finally:
            if save and len(conversation.trace):
                fagent.save(conversation.trace, save)


def _line_reader() -> ReadLine:
    if not sys.stdin.isatty():
        return lambda prompt: input()
    from prompt_toolkit import PromptSession

    return PromptSession[str]().prompt


def _take_input(conversation: "fagent.Chat[Any]", read_line: ReadLine) -> None:
    """Read a question, or a verdict if a call is held, and let the agent go on."""
    status = conversation.state["status"]
    if status == "waiting":
        waiting = held(conversation.state)[0]
        verdict = _ask_for_verdict(waiting, read_line)
        if isinstance(verdict, Approve) and verdict.arguments is not None:
            edited = Call(waiting.call.name, verdict.arguments, waiting.call.id)
            require_valid(edited, conversation.state, conversation.agent)
        if verdict is not None:
            _stream(conversation, verdict)
    elif question := read_line("> ").strip():
        _stream(conversation, question)
    elif status in RUNNING:  # an empty line resumes a question that was cancelled
        _stream(conversation, None)


def _ask_for_verdict(waiting: Held, read_line: ReadLine) -> Approve | Deny | None:
    """The user's verdict on a held call, or None if what they typed is no verdict."""
    call = waiting.call
    note(f"Held: {call.name} {call.arguments} ({waiting.reason})")
    typed = read_line("Run it? y, n [reason], or new arguments as JSON: ").strip()
    if typed.lower() in ("y", "yes"):
        return Approve(call.id)
    if typed.startswith("{"):
        return Approve(call.id, typed)
    first_word, _, reason = typed.partition(" ")
    if first_word.lower().strip(",") in ("n", "no"):
        return Deny(call.id, reason)
    return None


def _stream(conversation: "fagent.Chat[Any]", prompt: str | Approve | Deny | None) -> None:
    """Show the model's text as it is written, and each step as it is taken."""
    streamed = ""
    with conversation.stream(prompt) as events:
        for index, event in numbered(events):
            if isinstance(event, Delta):
                say(event.text, end="")
                streamed += event.text
            else:
                _show_decision(events.trace, index, event, streamed)
                streamed = ""
    if conversation.state["status"] == "halted":
        note(why_no_answer(conversation.trace, None))


def _show_decision(trace: Trace[Any], index: int, decision: Decision, streamed: str) -> None:
    """Show a decision, but not its text if that has been streamed already."""
    if streamed:
        say("")  # end the streamed line
    if isinstance(decision, Finish):
        if decision.text.strip() != streamed.strip():
            say(decision.text)
    elif isinstance(decision, Act) and streamed:
        note_step(trace, index, Act(decision.calls))
    elif not isinstance(decision, Ask | Configure):
        note_step(trace, index, decision)
