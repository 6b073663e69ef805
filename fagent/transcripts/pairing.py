"""Which call each result answers. Logs reuse ids, leave them out, and write results late."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fagent.core.errors import FormatError
from fagent.core.text import clip
from fagent.transcripts.entries import Entry, Note, Said, SubAgent

MAX_CALLS = 2_000  # in one reply: each result is stepped past all the others


@dataclass
class Turn:
    """A reply, with the results and sub-agents of its calls, each by the call's position."""

    reply: Said
    outcomes: list[tuple[int, Said | SubAgent]] = field(default_factory=list)
    unanswered: dict[str, list[int]] = field(default_factory=dict)  # by the call's id in the log


def in_turns(entries: Iterable[Entry]) -> list[Entry | Turn]:
    """The entries, with each reply as a `Turn` that has taken in its results."""
    paired: list[Entry | Turn] = []
    latest = Turn(Said("assistant"))  # the latest turn that has calls
    turn_of: dict[str, Turn] = {}  # by a call's id, the latest turn that uses it
    for entry in entries:
        if isinstance(entry, Said) and entry.role == "assistant":
            turn = _turn(entry)
            paired.append(turn)
            if entry.calls:
                latest = turn
                turn_of.update(dict.fromkeys(turn.unanswered, turn))
        elif isinstance(entry, SubAgent) or (isinstance(entry, Said) and entry.role == "tool"):
            turn = turn_of.get(entry.call_id, latest) if entry.call_id else latest
            if not _take(turn, entry):
                paired.append(_without_call(entry))
        else:
            paired.append(entry)
    return paired


def require_few_calls(reply: Said) -> None:
    """Refuse a reply that would take too long to fold."""
    if len(reply.calls) > MAX_CALLS:
        raise FormatError(f"a reply has over {MAX_CALLS:,} calls; spread them over several turns")


def _turn(reply: Said) -> Turn:
    require_few_calls(reply)
    turn = Turn(reply)
    for position, call in enumerate(reply.calls):
        turn.unanswered.setdefault(call.id, []).append(position)
    return turn


def _take(turn: Turn, outcome: Said | SubAgent) -> bool:
    """Give the outcome to the turn's first open call that fits its id, and if possible its name."""
    calls = turn.reply.calls
    if isinstance(outcome, SubAgent):
        fitting = turn.unanswered.get(outcome.call_id, []) if outcome.call_id else []
        if fitting:
            turn.outcomes.append((fitting[0], outcome))
        return bool(fitting)
    if outcome.call_id:
        fitting = turn.unanswered.get(outcome.call_id) or turn.unanswered.get("", [])
    else:
        fitting = sorted(at for positions in turn.unanswered.values() for at in positions)
    if not fitting:
        return False
    position = next((at for at in fitting if calls[at].name == outcome.name), fitting[0])
    turn.unanswered[calls[position].id].remove(position)
    turn.outcomes.append((position, outcome))
    return True


def _without_call(outcome: Said | SubAgent) -> Entry:
    if isinstance(outcome, SubAgent):
        return sub_agent_note("a sub-agent that belongs to no call", outcome)
    called = clip(f"{outcome.name} {outcome.call_id}") or "a tool"
    kind = "failed result" if outcome.error else "result"
    heading = f"[A {kind} of {called}, which answers no open call in the log]"
    content = f"{heading}\n{outcome.content}"
    return Said("notice", content, images=outcome.images, files=outcome.files)


def sub_agent_note(what: str, sub_agent: SubAgent) -> Note:
    """A note with the messages of a sub-agent that cannot be `Child` decisions."""
    lines = []
    for entry in sub_agent.entries:
        if isinstance(entry, Said):
            calls = [f"{call.name}({call.arguments})" for call in entry.calls]
            lines.append(" ".join([f"{entry.role}:", entry.content, *calls]))
    return Note(what, "\n".join(lines))
