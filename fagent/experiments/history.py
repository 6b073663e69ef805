"""The calls that some traces hold, each filed under the writes that came before it (law 14)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from fagent import Call, Configure, Listed, Observe, Trace, canonical, innermost, marks, ran, within

key_of = lru_cache(maxsize=16_384)(canonical)


class Recorded(NamedTuple):
    """A call that has its result in a trace."""

    id: str  # a path, inside a sub-agent
    keys: tuple[Call, ...]  # the call as validated, and as written
    result: Observe | None  # None if no tool gave it, or the trace began after it
    time: int  # the index of its result in the trace
    ran: bool
    succeeded: bool

    @property
    def owner(self) -> str:
        """The path of the sub-agent that made the call, or "" for the top agent."""
        return self.id.rpartition("/")[0]


class Run(NamedTuple):
    """What a trace knows of its tools."""

    calls: tuple[Recorded, ...]  # in the order in which their writes count
    marks: dict[tuple[bool, str], bool]  # whether it is read-only, by (in a sub-agent, name)


def read_run(trace: Trace[Any]) -> Run:
    """The calls of a trace, and the marks that its tools had.

    >>> from fagent import Act, Ask
    >>> trace = Trace([Ask("Pay."), Act([Call("pay", id="c1")]), Observe("c1", "Paid.")])
    >>> [call.result.content for call in read_run(trace).calls]
    ['Paid.']
    """
    trace = trace.whole
    results: dict[str, tuple[int, Call, Observe]] = {}
    found_marks: dict[tuple[bool, str], bool] = {}
    states = iter(trace.states)
    before = next(states)
    for time, (decision, after) in enumerate(zip(trace, states, strict=True)):
        path, inner = innermost(decision)
        if isinstance(inner, Observe):
            for open in within(before, path).open_calls:
                if inner.call_id in (open.call.id, open.hold_id) and open.child is None:
                    results["/".join((*path, open.call.id))] = (time, open.call, inner)
        elif isinstance(inner, Configure | Listed):
            for name, is_read_only in marks(within(after, path)).items():
                key = (bool(path), name)
                found_marks[key] = is_read_only and found_marks.get(key, True)
        before = after
    return Run(tuple(_in_order(trace, results)), found_marks)


def _in_order(trace: Trace[Any], results: dict[str, tuple[int, Call, Observe]]) -> list[Recorded]:
    calls = []
    time = -1
    for call, failed in ran(trace.state):
        keys = [key_of(call)]
        result = None
        if call.id in results:
            time, written, result = results.pop(call.id)
            keys.append(key_of(result.request or written))
        if result is not None and result.ruled:
            result = None
        calls.append(Recorded(call.id, tuple(keys), result, time, True, not failed))

    # An invalid call reached no tool, so `ran` leaves it out. Its error is worth giving again.
    for call_id, (time, written, result) in results.items():
        if not result.ruled:
            later = (at for at, other in enumerate(calls) if other.time > time)
            invalid = Recorded(
                call_id, (key_of(result.request or written),), result, time, False, False
            )
            calls.insert(next(later, len(calls)), invalid)
    return calls


@dataclass(eq=False)
class World:
    """The world as some writes left it."""

    results: dict[Call, list[Observe]] = field(default_factory=dict)  # each call's, in order
    after_write: dict[Call, "World"] = field(default_factory=dict)


def first_world(runs: Sequence[Run], is_write: Callable[[str, str], bool]) -> World:
    """The world before any write, from which each other can be reached.

    `is_write` is given a call's id and its tool's name.

    >>> first_world([], lambda call_id, name: True).results
    {}
    """
    first = World()
    for run in runs:
        writes = {
            call.id for call in run.calls if call.succeeded and is_write(call.id, call.keys[0].name)
        }
        own: dict[tuple[World, Call], list[Observe]] = {}
        for call, world in _with_worlds(run.calls, writes, first):
            if call.id in writes:
                _after(world, call)
            if call.result is not None:
                results = own.setdefault((world, call.keys[0]), [])
                results.append(call.result)
                for key in call.keys:
                    world.results.setdefault(key, results)  # so the earliest trace wins
    return first


def _with_worlds(
    calls: Sequence[Recorded], writes: set[str], first: World
) -> Iterator[tuple[Recorded, World]]:
    """Each call, with the world that it met."""
    if not any(call.owner for call in calls):
        world = first
        for call in calls:
            yield call, world
            if call.id in writes:
                world = _after(world, call)
        return

    # Sub-agents work at once, so between two agents only the time tells which call came first.
    numbered_writes = [(place, call) for place, call in enumerate(calls) if call.id in writes]
    for place, call in enumerate(calls):
        world = first
        for write_place, write in numbered_writes:
            if write.owner == call.owner:
                came_before = write_place < place
            else:
                came_before = write.time < call.time
            if came_before:
                world = _after(world, write)
        yield call, world


def _after(world: World, write: Recorded) -> World:
    known = (world.after_write[key] for key in write.keys if key in world.after_write)
    following = next(known, None) or World()
    for key in write.keys:
        world.after_write.setdefault(key, following)
    return following
