"""A `Row` for each step of a trace, and the order in which to show them.

The text, the HTML, the explorer and `diff` are all drawn from these rows.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fagent.core import decisions as d
from fagent.core.messages import NO_USAGE, Call, Usage
from fagent.core.state import OpenCall, State, open_call, within
from fagent.core.step import step
from fagent.core.transitions import stored_name
from fagent.trace import Trace

Rank = tuple[int, ...]


class Row(NamedTuple):
    """One decision, with all that is needed to describe it."""

    at: int  # its index in the trace
    decision: Any  # out of its `Child` wrappers
    path: tuple[str, ...]  # the ids of the calls that lead to its sub-agent
    agents: tuple[str, ...]  # a name for the sub-agent of each of those calls
    about: OpenCall | None  # the call that it answers, holds or judges
    places: tuple[int, ...]  # where each call of `path`, and then that call, stands in its reply
    before: State  # of the agent or sub-agent that it is meant for
    after: State
    state: State  # of the whole run, after it

    @property
    def kind(self) -> str:
        """The name of the decision's type."""
        if type(self.decision) is d.Unknown:
            return self.decision.name
        return stored_name(type(self.decision))

    @property
    def call(self) -> Call | None:
        """The call that it answers, holds or judges. An effect in doubt is named as a call too."""
        if isinstance(self.decision, d.Interrupt) and self.decision.effect is not None:
            return self.decision.effect
        if self.about is not None:
            return self.about.call
        effect = self.before.held_effect or self.after.held_effect
        return effect.doubt.call if effect and isinstance(self.decision, d.ON_CALL) else None

    @property
    def calls(self) -> list[Call]:
        """The calls that it makes, with their ids repaired."""
        if isinstance(self.decision, d.Act):
            return [each.call for each in self.after.open_calls]
        return []

    @property
    def limit_reached(self) -> str:
        """Why the run stopped here, if a limit stopped it and no `Halt` says so."""
        if self.after.status != "halted" or self.before.status == "halted":
            return ""
        return "" if isinstance(self.decision, d.Halt) else str(self.after.reason)

    @property
    def failed(self) -> bool:
        return is_failure(self.decision) or bool(self.limit_reached)

    @property
    def usage(self) -> Usage:
        usage = getattr(self.decision, "usage", None)
        return usage if isinstance(usage, Usage) else NO_USAGE

    @property
    def seconds(self) -> float:
        seconds = getattr(self.decision, "seconds", None)
        return float(seconds) if isinstance(seconds, float | int) else 0.0


def is_failure(decision: d.Decision) -> bool:
    """Whether a decision is a halt, an unusable reply or a failed result."""
    if isinstance(decision, d.Observe):
        return decision.error
    return isinstance(decision, d.Halt | d.Reject)


def first_index(trace: Trace[Any]) -> int:
    """Where a slice begins in its run. Views number a slice's rows as the run does.

    >>> first_index(Trace([d.Ask("2 + 2?"), d.Finish("4")])[1:])
    1
    """
    return len(trace.whole) - len(trace)


def rows_of(trace: Trace[Any], first: int = 0) -> Iterator[Row]:
    """A row for each decision, numbered from `first`.

    >>> [(row.at, row.kind) for row in rows_of(Trace([d.Ask("2 + 2?"), d.Finish("4")]))]
    [(0, 'Ask'), (1, 'Finish')]
    """
    before = trace.states[0]
    for at, decision in enumerate(trace, first):
        after = step(before, decision)
        yield row_of(at, before, decision, after)
        before = after


def row_of(at: int, before: State, decision: d.Decision, after: State) -> Row:
    """The row of a decision, given the whole run's states on each side of it."""
    path, inner = d.innermost(decision)
    agents = []
    places = []
    for outer_id in path:
        agents.append(_agent_name(before, outer_id))
        places.append(before.call_positions.get(outer_id, 0))
        before = within(before, [outer_id])
    about = open_call(before, inner.call_id) if isinstance(inner, d.ON_CALL) else None
    if about is not None:
        places.append(before.call_positions[about.call.id])
    own_after = within(after, path)
    return Row(at, inner, path, tuple(agents), about, tuple(places), before, own_after, after)


def _agent_name(state: State, call_id: str) -> str:
    """The name of the sub-agent's tool, with a number if the reply calls that tool again."""
    found = open_call(state, call_id)
    if found is None:
        return call_id
    name = found.call.name
    ids = [each.call.id for each in state.open_calls if each.call.name == name]
    return name if len(ids) == 1 else f"{name} {ids.index(found.call.id) + 1}"


def ranked(rows: Iterable[Row]) -> Iterator[tuple[Rank, Row]]:
    """Each row with a key that sorts it into call order.

    A reply's nth call has the reply's key followed by n. The key of each row that belongs to that
    call (its hold, its sub-agent's steps, its result) begins with the call's.
    """
    replies: dict[tuple[str, ...], int] = {}  # the latest `Act` of each agent, by its path
    for row in rows:
        rank: Rank = ()
        for depth, place in enumerate(row.places):
            # A slice may begin after the reply. Then its calls come before all else.
            rank += (replies.get(row.path[:depth], -1), place)
        if isinstance(row.decision, d.Act):
            replies[row.path] = row.at
        yield (*rank, row.at), row


def in_call_order(rows: Iterable[Row]) -> list[Row]:
    """The rows, with each reply's results and sub-agents in the order of its calls.

    >>> calls = d.Act([Call("f", id="a"), Call("g", id="b")])
    >>> trace = Trace([d.Ask("Go"), calls, d.Observe("b", "2"), d.Observe("a", "1")])
    >>> [row.at for row in in_call_order(rows_of(trace))]
    [0, 1, 3, 2]
    """
    return [row for _, row in sorted(ranked(rows), key=lambda pair: pair[0])]
