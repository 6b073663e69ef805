"""`Player`: it stands between `perform` and the world, and replays, records or heals."""

import threading
from collections.abc import Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from fagent.core.decisions import Decision, Observe, Reply, Unknown
from fagent.core.effects import Invoke, ListTools, Think
from fagent.core.errors import UsageError
from fagent.core.events import Delta
from fagent.core.messages import Call
from fagent.core.text import clip
from fagent.core.values import evolve, frozen
from fagent.loop.clashes import without_clashes
from fagent.loop.interceptors import Emit, Proceed
from fagent.loop.jobs import Concluded, Job
from fagent.render.diff import Change
from fagent.store.codec import from_json, to_json
from fagent.testing.divergence import Divergence
from fagent.testing.recordings.exchanges import (
    Asked,
    Custom,
    Exchange,
    Failure,
    Lane,
    Untold,
    trace_of,
)
from fagent.testing.recordings.failures import error_of, failure_of
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.matching import Matcher, described
from fagent.tools.results import to_text
from fagent.tools.table import names_of

Live: TypeAlias = Literal["tools", "model"] | Collection[Any] | None


@dataclass(eq=False)
class _Thread:
    """One of today's conversations."""

    exchanges: list[tuple[tuple[int, int], Exchange]] = field(default_factory=list)  # with ranks
    thinks: int = 0
    tip: Any = None  # its latest message
    matched: Exchange | None = None  # its latest model call, in the recording
    strayed: bool = False  # it has left the recording

    @property
    def lane(self) -> Lane:
        ranked = sorted(self.exchanges, key=lambda pair: pair[0])
        return [exchange for _, exchange in ranked if exchange.answer is not None]


class Player:
    """With `heal`, what is not in the recording runs for real. Without, it is a `Divergence`."""

    def __init__(
        self, lanes: Sequence[Lane], masks: Masks, live: Live, heal: bool, fix: str
    ) -> None:
        self.matcher, self.masks, self.heal, self.fix = Matcher(lanes, masks), masks, heal, fix
        self.live = _checked(live)
        if lanes and not heal and isinstance(self.live, frozenset) and self.live:
            _require_known(self.live, self.matcher.tools())
        self.divergences: list[Divergence] = []  # the code under test may swallow them
        self.changed = False
        self.optional = False  # for the exchanges from now on
        self._threads: dict[Exchange | None, list[_Thread]] = {}  # by parent
        self._by_key: dict[Any, _Thread] = {}
        self._kept: list[Any] = []  # the messages whose ids are keys
        self._parent = ContextVar[Exchange | None]("parent", default=None)  # of a run in a tool
        self._mutex = threading.RLock()

    async def __call__(self, job: Job, emit: Emit | None, go: Proceed) -> Any:
        __tracebackhide__ = True
        with self._mutex:
            if self.masks.refresh():
                self.matcher.index()
            thread, now = self._thread(job), Exchange(_asked(job), optional=self.optional)
            thread.exchanges.append((_rank(thread, job), now))
            real = self._is_live(job)
            free = self.live == "model" and real
            recorded = None if free or thread.strayed else self._recorded(job, now.asked, thread)
            if recorded is None and not free:
                self._stray(thread, lambda: self._missing(now.asked, thread))
        if recorded is not None and not real:
            now.answer, now.deltas, now.inner = recorded.answer, recorded.deltas, recorded.inner
            return await self._replayed(recorded, job, emit)
        answer = await self._really(now, emit, go)
        if recorded is not None and (changes := self._changes(recorded, answer, job)):
            what = f"the result of {described(now.asked)} has changed"
            self._stray(thread, lambda: self.divergence(recorded, what, changes))
        return answer

    @property
    def lanes(self) -> list[Lane]:
        """Today's exchanges."""
        for parent, threads in self._threads.items():
            if parent is not None:
                parent.inner = [thread.lane for thread in threads]
        return [thread.lane for thread in self._threads.get(None, ())]

    def finish(self) -> None:
        """Raise the first divergence, if there was one. An unused exchange is one."""
        __tracebackhide__ = True
        if self.divergences:
            raise self.divergences[0]
        if self.live != "model" and (unused := self.matcher.unused()):
            more = f", with {len(unused) - 1:,} more" if len(unused) > 1 else ""
            what = f"{described(unused[0].asked)} is recorded, and was left unused{more}"
            self._stray(_Thread(), lambda: self.divergence(unused[0], what))

    def divergence(
        self, at: Exchange | None, what: str, changes: Sequence[Change] = ()
    ) -> Divergence:
        lanes = self.matcher.lanes
        lane = next((lane for lane in lanes if at in lane), lanes[-1] if lanes else [])
        if lane and not lane[-1].index:  # steps are numbered as `fagent show` numbers them
            trace_of(lane)
        index = at.index if at else lane[-1].index + 1 if lane else 0
        return Divergence(index, self.masks.hidden(what), changes, self.fix)

    def _stray(self, thread: _Thread, divergence: Any) -> None:
        __tracebackhide__ = True
        if not self.heal:
            self.divergences.append(error := divergence())
            raise error
        thread.strayed = self.changed = True

    def _is_live(self, job: Job) -> bool:
        effect = job.effect
        if self.live == "tools":
            return type(effect) is not Think
        if self.live != "model":
            return type(effect) is Invoke and effect.call.name in self.live
        if type(effect) is Invoke:  # these reach no tool, and a new model may well make them
            return job.problem is not None
        return type(effect) is Think

    def _recorded(self, job: Job, asked: Asked, thread: _Thread) -> Exchange | None:
        found = self.matcher.take(asked, thread.matched, again=self.live == "model")
        if found is None and (job.thens or job.consults or type(asked) is Custom):
            found = self.matcher.take(Untold(job.scope.path, job.state["turn"], job.state["data"]))
        if found is not None and type(asked) is Think:
            thread.matched = found
        return found

    def _missing(self, asked: Asked, thread: _Thread) -> Divergence:
        near, changes = (
            (None, []) if self.live == "model" else self.matcher.nearest(asked, thread.matched)
        )
        what = "differs from the recording" if changes else "is not in the recording"
        if not changes and isinstance(asked, Think) and asked.messages:
            what += f"; it follows {clip(self.masks.hidden(asked.messages[-1].content))!r}"
        error = self.divergence(near, f"{described(self.masks.hidden(asked))} {what}", changes)
        error.call = asked if isinstance(asked, Call) else None
        return error

    def _changes(self, recorded: Exchange, answer: Decision, job: Job) -> list[Change]:
        if recorded.concluded or isinstance(recorded.answer, Failure):
            return []  # there is no original to compare with
        before = without_clashes(job, self._answer(recorded, job), job.state)
        return self.matcher.changes(before, without_clashes(job, answer, job.state))

    def _answer(self, recorded: Exchange, job: Job) -> Any:
        answer = recorded.answer
        parts = (answer, *answer.decisions) if type(answer) is Observe else (answer,)
        unread = any(type(part) is Unknown for part in parts)  # it may be registered by now
        if unread or self.masks.secret:
            revealed = self.masks.revealed(data := to_json(answer))
            answer = from_json(revealed) if unread or revealed != data else answer
        if (
            type(answer) is Observe
            and type(job.effect) is Invoke
            and answer.call_id != job.effect.call.id
        ):
            return evolve(answer, call_id=job.effect.call.id)
        return answer

    async def _replayed(self, recorded: Exchange, job: Job, emit: Emit | None) -> Any:
        __tracebackhide__ = True
        answer, deltas = recorded.answer, recorded.deltas
        if emit is not None:
            whole = [getattr(answer, "text", "")] if isinstance(answer, Reply) else []
            for text in filter(None, whole if deltas is None else deltas):
                await emit(Delta(self.masks.revealed(text)))
        if isinstance(answer, Failure):
            # It was slow: let it be cancelled again.
            if answer.kinds[0].endswith(":CancelledError"):
                import asyncio

                await asyncio.sleep(60)
            raise error_of(self.masks.revealed(answer))
        answer = self._answer(recorded, job)
        return Concluded(answer) if recorded.concluded else answer

    async def _really(self, now: Exchange, emit: Emit | None, go: Proceed) -> Any:
        deltas: list[str] = []

        async def noting(delta: Any) -> None:
            if type(delta) is Delta:
                deltas.append(delta.text)
            self._parent.set(outer)  # the reader runs in this context until it asks for more
            await emit(delta)  # type: ignore[misc]
            self._parent.set(now)

        outer = self._parent.get()
        self._parent.set(now)
        try:
            now.answer = await go(emit and noting)
        except BaseException as error:
            now.answer = failure_of(error)
            raise
        finally:
            self._parent.set(outer)
            if emit is not None:  # a secret that lies across pieces would escape its mask
                whole = "".join(deltas)
                now.deltas = tuple(deltas) if self.masks.hidden(whole) == whole else (whole,)
        return now.answer

    def _thread(self, job: Job) -> _Thread:
        """The conversation that a job belongs to: by its run, or else by the messages before it."""
        scope, messages = job.scope, job.state["messages"]
        thread = self._by_key.get((scope.run, scope.path)) if scope.run else None
        if thread is None or job.consults:
            earlier = (
                m
                for m in map(messages.__getitem__, reversed(range(len(messages))))
                if id(m) in self._by_key
            )
            last = None if job.consults else next(earlier, None)
            source = (
                self._by_key[id(last)] if last else self._by_key.get((scope.run, scope.path[:-1]))
            )
            thread = source if source and source.tip is last else None
            if thread is None or (scope.run and last is messages[-1] and type(job.effect) is Think):
                thread = _Thread(strayed=bool(source and source.strayed))
                self._threads.setdefault(self._parent.get(), []).append(thread)
        if not job.consults:
            if scope.run:
                self._by_key[scope.run, scope.path] = thread
            if messages:
                thread.tip, self._by_key[id(messages[-1])] = messages[-1], thread
                self._kept.append(thread.tip)
        return thread


def _checked(live: Live) -> Any:
    if live in ("tools", "model"):
        return live
    if isinstance(live, str) or callable(live):
        raise UsageError(f'live= is "tools", "model" or a list of tools, not {live!r}.')
    return names_of(live or ())


def _require_known(names: frozenset[str], known: set[str]) -> None:
    if unknown := sorted(names - known):
        raise UsageError(f"live= names {unknown}, but the recorded tools are {sorted(known)}.")


def _asked(job: Job) -> Asked:
    effect = job.effect
    if type(effect) is Think:
        if (
            isinstance(effect.messages, list)
            or isinstance(effect.tools, list)
            or type(effect.settings) is dict
        ):
            settings = frozen(effect.settings, "settings")
            return evolve(
                effect,
                messages=tuple(effect.messages),
                tools=tuple(effect.tools),
                settings=settings,
            )
        return effect
    if type(effect) is Invoke:
        return job.written or effect.call  # recordings match a call as it was written
    return effect if type(effect) is ListTools else Custom(type(effect).__name__, to_text(effect))


def _rank(thread: _Thread, job: Job) -> tuple[int, int]:
    """Calls are written in the order of their reply, whichever thread got here first."""
    if type(job.effect) is not Invoke:
        thread.thinks += 1
        return thread.thinks, -1
    ids = [slot.call.id for slot in job.state.open_calls]
    return thread.thinks, ids.index(job.effect.call.id) if job.effect.call.id in ids else 0
