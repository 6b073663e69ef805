"""Finding the recorded world that today's run is in, from the writes that it has made."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fagent import Call, Ran, State, ran
from fagent.experiments.history import Run, World, first_world, key_of

_WALKS_KEPT = 16  # enough for the runs that go on at once


class _Walk(NamedTuple):
    """Where some calls have led."""

    calls: tuple[Ran, ...]
    world: World
    since_last_write: Counter[Call]


class Index:
    """The recorded worlds, for one choice of which tools write."""

    def __init__(self, runs: Sequence[Run], is_write: Callable[[str, str], bool]) -> None:
        self._is_write = is_write
        self._start = _Walk((), first_world(runs, is_write), Counter())
        # Only a cache: with it, a long run need not go through all its calls again at each step.
        self._recent: tuple[_Walk, ...] = ()

    def world_of(self, top: State) -> tuple[World | None, Counter[Call]]:
        """The world after a run's writes, if it is recorded, and the calls made since the last."""
        calls = ran(top)
        earlier = (walk for walk in self._recent if calls[: len(walk.calls)] == walk.calls)
        begun = next(earlier, self._start)
        world = begun.world
        since = begun.since_last_write.copy()
        written: dict[str, Call] | None = None
        for call, failed in calls[len(begun.calls) :]:
            if failed or not self._is_write(call.id, call.name):
                since[key_of(call)] += 1
                continue
            following = world.after_write.get(key_of(call))
            if following is None:
                written = written or dict(_written_calls(top))
                following = world.after_write.get(written_key(written.get(call.id), call))
            if following is None:
                return None, Counter()
            world = following
            since = Counter()
        if calls and written is None:  # otherwise the calls alone do not say where they lead
            self._recent = (_Walk(calls, world, since), *self._recent[: _WALKS_KEPT - 1])
        return world, since


def sub_agents_at_work(state: State, prefix: str = "") -> Iterator[tuple[str, State]]:
    """Each sub-agent that is at work, with the start of its calls' ids.

    >>> from fagent import start
    >>> list(sub_agents_at_work(start()))
    []
    """
    for open in state.open_calls:
        if open.child is not None:
            path = f"{prefix}{open.call.id}/"
            yield path, open.child
            yield from sub_agents_at_work(open.child, path)


def _written_calls(top: State) -> Iterator[tuple[str, Call]]:
    for prefix, state in [("", top), *sub_agents_at_work(top)]:
        for message in state.messages:
            for call in message.calls:
                yield prefix + call.id, call


def written_key(written: Call | None, validated: Call) -> Call:
    """The key of a call as it was written. An imported log has only that form.

    If a rule changed one of its values, what was written is another call, and must not be used.

    >>> written_key(Call("pay", {"amount": "5"}), Call("pay", {"amount": 5})).arguments
    '{"amount": "5"}'
    >>> written_key(Call("pay", {"amount": 500}), Call("pay", {"amount": 5})).arguments
    '{"amount": 5}'
    """
    if written is None or written.name != validated.name:
        return key_of(validated)
    given = validated.args_or({})
    for name, value in written.args_or({}).items():
        if not _could_become(value, given.get(name)):
            return key_of(validated)
    return key_of(written)


def _could_become(written: object, validated: object) -> bool:
    """Whether validation alone could do this, as it turns "5" into 5 and fills in defaults."""
    if isinstance(written, dict) and isinstance(validated, dict):
        return all(_could_become(value, validated.get(name)) for name, value in written.items())
    if isinstance(written, list) and isinstance(validated, list):
        return len(written) == len(validated) and all(map(_could_become, written, validated))
    if written is None or written == validated:
        return True
    try:
        return float(str(written)) == float(str(validated))
    except ValueError:
        return isinstance(written, str) and not isinstance(validated, str | None)
