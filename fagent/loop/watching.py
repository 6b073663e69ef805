"""Which events the reader of a stream is shown."""

from collections.abc import Awaitable, Callable, Collection
from typing import Any, Literal, TypeAlias, get_args

from fagent.core.decisions import Act, Decision, addressed, innermost
from fagent.core.effects import Invoke, Think
from fagent.core.errors import UsageError
from fagent.core.events import ChildDelta, Delta, Event, PartialAnswer, Progress
from fagent.core.state import State, within
from fagent.core.values import evolve, frozen
from fagent.loop.interceptors import Emit
from fagent.loop.jobs import Job

Include: TypeAlias = Collection[type[Event]] | Literal["all"]
_EVENT_TYPES = get_args(Event)
# Each `PartialAnswer` costs the whole answer so far. So beyond this many characters, one comes only
# when the answer has grown by a share of its length.
_SHORT_ANSWER = 2000
_GROWTH = 1.05


class Watcher:
    """A stream's reader: `send` hands it an event, and `include` says which kinds it wants."""

    def __init__(self, send: Callable[[Any], Awaitable[None]], include: Include = ()) -> None:
        if include == "all":
            include = _EVENT_TYPES
        if isinstance(include, str | type) or not set(include) <= set(_EVENT_TYPES):
            names = ", ".join(kind.__name__ for kind in _EVENT_TYPES)
            raise UsageError(f'include= takes "all", or a list of some of these types: {names}.')
        self.send = send
        self._wanted = {Delta, *include}

    def wants(self, kind: type) -> bool:
        """Whether the reader asked for this kind of event."""
        return kind in self._wanted

    def awaits_progress_of(self, job: Job) -> bool:
        """Whether the reader wants progress, and the job is a call that has a way to report it."""
        if not self.wants(Progress) or type(job.effect) is not Invoke:
            return False
        return getattr(job.target.kind, "takes_context", True)

    def emit_for(self, job: Job, send: Emit) -> Emit | None:
        """Where a job's model sends the pieces of its reply. None if the reader sees none of them.

        What a rule may yet refuse is never shown, and nor is what is no part of the conversation.
        """
        think = job.effect
        if type(think) is not Think or job.thens or job.scope.guarded or job.consults:
            return None
        if job.scope.path:
            return _child_text("/".join(job.scope.path), send) if self.wants(ChildDelta) else None
        answer = _GrowingAnswer() if think.output and self.wants(PartialAnswer) else None

        async def emit(event: Event) -> None:
            if self.wants(type(event)):
                await send(event)
            if answer is not None and type(event) is Delta and answer.add(event.text):
                await send(PartialAnswer(frozen(answer.value, "the answer")))

        return emit


def _child_text(call_id: str, send: Emit) -> Emit:
    async def emit(event: Event) -> None:
        if type(event) is Delta:
            await send(ChildDelta(call_id, event.text))

    return emit


class _GrowingAnswer:
    """The JSON of a typed answer, as far as it has arrived."""

    def __init__(self) -> None:
        self._text = ""
        self._length_when_parsed = 0
        self.value: Any = None

    def add(self, piece: str) -> bool:
        """Add a piece of the reply's text. Says whether `value` has changed."""
        from pydantic_core import from_json

        self._text += piece
        if _SHORT_ANSWER < len(self._text) < self._length_when_parsed * _GROWTH:
            return False
        self._length_when_parsed = len(self._text)
        # A model may put a fence or a sentence before the JSON.
        starts = [self._text.find(bracket) for bracket in "{[" if bracket in self._text]
        try:
            text = self._text[min(starts, default=0) :]
            value = from_json(text, allow_partial="trailing-strings", allow_inf_nan=False)
        except ValueError:
            return False
        changed = bool(value != self.value)
        self.value = value
        return changed


def as_event(decision: Decision, after: State) -> Decision:
    """A decision as a stream shows it: an `Act`'s calls have the ids that later events use.

    >>> from fagent import Ask, Call, fold, start
    >>> act = Act([Call("clock")])
    >>> as_event(act, fold(start(), [Ask("Time?"), act])).calls[0].id
    'call_0_0'
    """
    path, inner = innermost(decision)
    if type(inner) is not Act:
        return decision
    calls = tuple(open.call for open in within(after, path).open_calls)
    return addressed(path, evolve(inner, calls=calls))
