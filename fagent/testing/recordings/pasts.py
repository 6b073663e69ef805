"""What ran before a call. A recorded result is given only after the same writes (law 14)."""

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass

from rpds import List

from fagent.core.calls import ran, start_together
from fagent.core.messages import Call
from fagent.core.state import Ran, State, open_call
from fagent.core.values import evolve
from fagent.loop.agent import Agent
from fagent.loop.jobs import Job


@dataclass(frozen=True, eq=False, repr=False)
class Past:
    """The calls of a conversation that took effect, as a chain from the latest. None has none.

    It holds read-only calls too, as it is today's agent that says which of them are writes.
    """

    call: Call
    before: "Past | None"


def calls_of(past: Past | None) -> list[Call]:
    """The calls of a past, the earliest first.

    >>> [call.name for call in calls_of(extended(None, [Call("find"), Call("pay")]))]
    ['find', 'pay']
    """
    calls = []
    while past is not None:
        calls.append(past.call)
        past = past.before
    return calls[::-1]


def extended(past: Past | None, calls: Iterable[Call]) -> Past | None:
    """A past, and then these calls."""
    for call in calls:
        past = Past(call, past)
    return past


class Pasts:
    """Reads pasts from states. A state has each call as it ran, and this knows how it was written.

    A test's also knows what its shared fixtures' does, as it may go on with their conversations.
    """

    def __init__(self, shared: "Pasts | None" = None) -> None:
        self._notes: ChainMap[tuple[str, Call], Call] = ChainMap()
        if shared is not None:
            self._notes = shared._notes.new_child()
        self._links: dict[tuple[Past | None, Call], Past] = {}
        self._closed: dict[int, tuple[Ran, Past | None]] = {}  # by the id of the `Ran`

    @property
    def has_shared_notes(self) -> bool:
        """Whether a shared fixture has made any call."""
        return any(self._notes.maps[1:])

    def note(self, written: Call, arguments: str) -> None:
        """Note that a call's tool got these arguments."""
        self._notes["written", evolve(written, arguments=arguments)] = written

    def note_doubt(self, written: Call) -> None:
        """Note that a call may have taken effect, although the state lists it as failed."""
        self._notes["in doubt", written] = written

    def note_skipped(self, written: Call) -> None:
        """Note that a write got a recorded result, and so never happened."""
        self._notes["skipped", written] = written

    def skipped_in(self, past: Past | None) -> list[Call]:
        """The writes of a past that never happened."""
        return [call for call in calls_of(past) if ("skipped", call) in self._notes]

    def seen_by(self, view: State) -> Past | None:
        """The past of the call that has this view. It agrees with `ran(view)`."""
        top = view if view.view_of is None else view.view_of.top
        unseen = () if view.view_of is None else view.view_of.unseen
        past = self._of_closed_calls(top)
        for entry in ran(evolve(top, closed_calls=List())):
            if entry.call.id not in unseen:
                past = self._after(past, entry)
        return past

    def _of_closed_calls(self, state: State) -> Past | None:
        """Only the calls that have closed since the last look are read, so the cost stays flat."""
        past = None
        new = []
        for entry in state.closed_calls:
            if id(entry) in self._closed:
                _, past = self._closed[id(entry)]
                break
            new.append(entry)
        for entry in reversed(new):
            past = self._after(past, entry)
            self._closed[id(entry)] = (entry, past)
        return past

    def _after(self, past: Past | None, entry: Ran) -> Past | None:
        call = entry.call
        if "/" in call.id:
            call = evolve(call, id=call.id.rpartition("/")[2])
        call = self._notes.get(("written", call), call)
        if entry.failed and ("in doubt", call) not in self._notes:
            return past
        if (past, call) not in self._links:
            self._links[past, call] = Past(call, past)
        return self._links[past, call]


class Marks:
    """Which tools today's agents mark as read-only. A tool that none of them has is a write."""

    def __init__(self) -> None:
        self._read_only: dict[str, bool] = {}
        self._seen: dict[int, object] = {}  # agents and lists of tools, by their ids

    def is_write(self, call: Call) -> bool:
        """Whether the call's tool may change the world."""
        return not self._read_only.get(call.name, False)

    def learn(self, job: Job) -> bool:
        """Take note of the marks of a job's agent. Says whether there was anything new."""
        found: list[tuple[str, bool]] = []
        if self._is_new(job.agent):
            found += _marks_of(job.agent)
        for listed in job.state.setup.listed:
            if self._is_new(listed):
                found += [(spec.name, spec.name in listed.read_only) for spec in listed.tools or ()]
        changed = False
        for name, read_only in found:
            before = self._read_only.get(name)
            # Where two agents have tools of one name, it is a write if either is.
            self._read_only[name] = read_only and before is not False
            changed = changed or self._read_only[name] != bool(before)
        return changed

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new


def _marks_of(agent: Agent[object]) -> list[tuple[str, bool]]:
    tables = [member.table.tools for member in agent.members()]
    return [(name, entry.read_only) for tools in tables for name, entry in tools.items()]


def races_a_write(job: Job) -> bool:
    """Whether work that may write started together with the job, so that chance orders the two."""
    if job.open is None:
        return False
    states = [*(parent.state for parent in job.scope.parents), job.state]
    for state, call_id in zip(states, (*job.scope.path, job.open.call.id), strict=True):
        own = open_call(state, call_id)
        for other in state.open_calls:
            if own is None or other is own or not start_together(own, other):
                continue
            if not state.setup.is_read_only(other.call.name):
                return True
    return False
