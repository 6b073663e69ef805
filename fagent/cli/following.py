"""Running an agent while the user watches its steps."""

import shlex
import sys
from collections.abc import Iterator
from typing import Any

import fagent
from fagent import Agent, Decision, Delta, FormatError, Trace, held
from fagent.cli.journals import new_id
from fagent.cli.terminal import note, say
from fagent.loop.streams import Stream


def follow(
    agent: Agent[Any],
    prompt: Any,
    journal: "fagent.Journal | None",
    id: str | None,
    save: str | None = None,
) -> None:
    """Run, show each step, and print the answer. However the run ends, its trace is not lost."""
    events = fagent.stream(agent, prompt, journal=journal, id=id)
    try:
        with events:
            for index, event in numbered(events):
                if not isinstance(event, Delta):
                    note_step(events.trace, index, event)
        if events.trace.status == "done":
            say(events.trace.state.answer or "")
    finally:
        _keep(events.trace, save, in_journal=journal is not None)
    if events.trace.status != "done":
        note(why_no_answer(events.trace, id))
        sys.exit(1)


def numbered(events: Stream[Any]) -> Iterator[tuple[int, Any]]:
    """Each event, with its decision's index in the trace. A `Delta` has that of the next decision.

    The trace's length cannot tell, as a stream may step several decisions before it shows one.

    >>> events = fagent.stream(Agent(lambda think: fagent.Finish("Hello.")), "Hi")
    >>> [index for index, event in numbered(events) if not isinstance(event, Delta)]
    [0, 1, 2]
    """
    shown = 0
    for event in events:
        yield len(events.before) + shown, event
        if not isinstance(event, Delta):
            shown += 1


def note_step(trace: Trace[Any], index: int, decision: Decision) -> None:
    """Show a decision as the one at this index of a trace."""
    from fagent.render import step_text

    note(step_text(index, trace.states[index], decision))


def _keep(trace: Trace[Any], path: str | None, in_journal: bool) -> None:
    """Save the trace where the user asked. Save it unasked if it would otherwise be lost."""
    if not len(trace):
        return
    if path:
        try:
            fagent.save(trace, path)
        except (OSError, FormatError):
            _save_in_current_folder(trace)
            raise
    elif trace.status != "done" and not in_journal:
        _save_in_current_folder(trace)


def _save_in_current_folder(trace: Trace[Any]) -> None:
    path = f"fagent-{new_id()}.jsonl"
    fagent.save(trace, path)
    note(f"The trace is in {path}.")


def why_no_answer(trace: Trace[Any], id: str | None) -> str:
    """Why a run has stopped, and what the user can do about any held calls.

    >>> why_no_answer(Trace([fagent.Ask("Hello"), fagent.Halt("too late")]), None)
    'No answer: the run is halted (too late).'
    """
    if trace.status != "waiting":
        return f"No answer: the run is {trace.status} ({trace.state['reason']})."
    lines = [
        f"Held: {waiting.call.id} {waiting.call.name} {waiting.call.arguments} ({waiting.reason})"
        for waiting in held(trace.state)
    ]
    if id:
        command = f"`fagent approve` or `fagent deny` {shlex.quote(id)}"
    else:
        command = "`fagent chat`, or add --journal"
    return "\n".join([*lines, f"No answer yet. To settle held calls, use {command}."])
