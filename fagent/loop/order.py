"""What may start, and in which order (law 11).

A reply's calls run stage by stage: a write has a stage to itself, and read-only calls and
sub-agents that stand next to each other share one. Sub-agents that share a stage each go at their
own pace, but they take turns to write.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from fagent.core.calls import start_together
from fagent.core.effects import Effect, Invoke, next_request
from fagent.core.state import RUNNING, OpenCall, State, open_call
from fagent.core.values import make

Path = tuple[str, ...]  # the ids of the calls that lead to a sub-agent; () is the top agent


def ready(state: State, path: Path = ()) -> list[Effect]:
    """The effects that start together next, given that nothing is running. It is pure.

    With a `path`, it gives those of one sub-agent, given that nothing is running inside it.

    >>> from fagent import Act, Ask, Call, Configure, fold, start
    >>> act = Act([Call("look"), Call("look"), Call("pay")])
    >>> state = fold(start(), [Configure(read_only=("look",)), Ask("Buy tea."), act])
    >>> [effect.call.name for effect in ready(state)]
    ['look', 'look']
    """
    if state.status == "thinking" and not path:
        return [next_request(state)]
    if state.status != "acting":
        return []
    if path:
        open = open_call(state, path[0])
        stage = [open] if open is not None and open.runnable else []
    elif len(state.open_calls) == 1:
        stage = list(state.open_calls)
    else:
        stage = _next_stage(state.open_calls)

    effects: list[Effect] = []
    for open in stage:
        if open.child is not None and open.child.status in RUNNING:
            for inner in ready(open.child, path[1:]):
                effects.append(make(Invoke, call=open.call, inner=inner))
        elif len(path) <= 1:  # a tool, or a sub-agent that is to be started or has ended
            effects.append(make(Invoke, call=open.call))
    if state.setup.speaker.parallel is False:
        return effects[:1]  # its sub-agents' calls run in turn too
    return effects


def _next_stage(calls: Sequence[OpenCall]) -> list[OpenCall]:
    """The first call that can run, and those that start with it. Held calls block nothing."""
    stage: list[OpenCall] = []
    for open in calls:
        if stage and open.stage != stage[0].stage:
            break
        if open.result is None and open.runnable and (not stage or start_together(stage[0], open)):
            stage.append(open)
    return stage


@dataclass(frozen=True, eq=False)
class Work:
    """An effect, and its place among the others that are under way."""

    effect: Effect
    path: Path  # the agent that it belongs to; starting and ending a sub-agent belong to that one
    write_lock: Path | None  # of the work that has the same lock, only one is under way at a time
    shares_lock: bool = False  # but the writes of one reply all are, if their agent is `parallel`


def _as_work(state: State, effect: Effect) -> Work:
    path: Path = ()
    lock: Path | None = None
    inner: Effect | None = effect
    while isinstance(inner, Invoke):
        call = inner.call
        speaker = state.setup.speaker
        if lock is None and speaker.parallel is not True:
            lock = path  # the highest agent that is not `parallel` has one lock for all under it
        open = open_call(state, call.id)
        child = None if open is None else open.child
        if child is None and call.name not in speaker.sub_agents:
            if state.setup.is_read_only(call.name):
                return Work(effect, path, None)
            return Work(effect, path, lock, shares_lock=speaker.parallel is True)
        path = (*path, call.id)
        inner = inner.inner
        if child is not None:
            state = child
    return Work(effect, path, None)


def waits_for_other_writes(state: State, effect: Effect) -> bool:
    """Whether an effect is judged and run only while no other write is under way.

    >>> from fagent import Call, start
    >>> waits_for_other_writes(start(), Invoke(Call("pay")))
    True
    """
    work = _as_work(state, effect)
    return work.write_lock is not None and not work.shares_lock


def _is_still_due(state: State | None, effect: Effect | None) -> bool:
    """Work can lapse while it waits for its turn, as when a rule halts the run."""
    while isinstance(effect, Invoke):
        if state is None or state.status != "acting":
            return False
        open = open_call(state, effect.call.id)
        if open is None or not open.runnable:
            return False
        state = open.child
        effect = effect.inner
    return True


class Agenda:
    """The work of one stage of the top agent, from its start until all of it is done.

    When a sub-agent takes a step, only that sub-agent is looked at again. So a step costs the same
    however many sub-agents there are.
    """

    def __init__(self, state: State, effects: Sequence[Effect]) -> None:
        self._due: deque[Work] = deque()
        self._unfinished: defaultdict[Path, int] = defaultdict(int)  # the work under each agent
        self._holders: dict[Path, tuple[Work, ...]] = {}  # the work that has each lock
        self._waiting_for_lock: defaultdict[Path, deque[Work]] = defaultdict(deque)
        self._add(state, effects)

    def next(self, state: State) -> Work | None:
        """The work to judge and start now. None if the rest must wait for work that is running."""
        while self._due:
            work = self._due.popleft()
            lock = work.write_lock
            if lock is not None:
                holders = self._holders.get(lock, ())
                if holders and not (work.shares_lock and holders[0].path == work.path):
                    self._waiting_for_lock[lock].append(work)
                    continue
                self._holders[lock] = (*holders, work)
            if _is_still_due(state, work.effect):
                return work
            self.done(work, state)
        return None

    def done(self, work: Work, state: State) -> None:
        """Note that the work's decision has been stepped, and add the work that follows from it."""
        for depth in range(len(work.path) + 1):
            self._unfinished[work.path[:depth]] -= 1

        # A sub-agent with nothing left to do may have ended, and so let the agent above it go on.
        path = work.path
        while path and not self._unfinished[path]:
            self._add(state, ready(state, path))
            path = path[:-1]

        lock = work.write_lock
        if lock is not None:
            self._release(lock, work)

    def _release(self, lock: Path, work: Work) -> None:
        self._holders[lock] = tuple(other for other in self._holders[lock] if other is not work)
        waiting = self._waiting_for_lock[lock]
        if self._holders[lock] or not waiting:
            return
        woken = [waiting.popleft()]
        while waiting and waiting[0].path == woken[0].path:  # the other writes of the same reply
            woken.append(waiting.popleft())
        self._due.extendleft(reversed(woken))

    def pending(self) -> list[Effect]:
        """The effects that have yet to be judged, in the order in which they would be."""
        queues = (self._due, *self._waiting_for_lock.values())
        return [work.effect for queue in queues for work in queue]

    def copy(self) -> "Agenda":
        """An agenda that goes on from here by itself, for `verify` to try another outcome."""
        other = object.__new__(Agenda)
        other._due = self._due.copy()
        other._unfinished = self._unfinished.copy()
        other._holders = self._holders.copy()
        other._waiting_for_lock = defaultdict(deque)
        for lock, queue in self._waiting_for_lock.items():
            other._waiting_for_lock[lock] = queue.copy()
        return other

    def _add(self, state: State, effects: Sequence[Effect]) -> None:
        """New work goes first, so a sub-agent reaches its model before the next one is started.

        A budget relies on that: each sub-agent that is thinking has a model call in flight.
        """
        for effect in reversed(effects):
            work = _as_work(state, effect)
            self._due.appendleft(work)
            for depth in range(len(work.path) + 1):
                self._unfinished[work.path[:depth]] += 1
