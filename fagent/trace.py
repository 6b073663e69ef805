"""`Trace`: a run as a value."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Generic, Self, overload

from pyrsistent import PMap, pmap

from fagent.core.decisions import ON_CALL, Child, Decision
from fagent.core.errors import FormatError, Unfinished, UsageError
from fagent.core.messages import Usage
from fagent.core.state import INITIAL, State, held
from fagent.core.step import fold, scan, step
from fagent.core.text import clip
from fagent.core.values import evolve, frozen
from fagent.lazy import view

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", default=str)
else:
    from typing import TypeVar

    T = TypeVar("T")

_STRIDE = 32  # decisions between snapshots: any state is at most this many steps away


class Trace(Generic[T]):
    """The decisions of a run, and every state that they lead through. Immutable.

    >>> from fagent import Ask, Finish
    >>> trace = Trace([Ask("2 + 2?"), Finish("4")])
    >>> trace.answer, [state["status"] for state in trace.states]
    ('4', ['idle', 'thinking', 'done'])
    """

    __slots__ = ("_decisions", "_first", "_meta", "_output", "_past", "_start", "_state", "_tail")
    _past: tuple[tuple[State, tuple[Decision, ...]], ...]  # snapshots, each with what followed it
    _first: State  # the latest snapshot
    _tail: tuple[Decision, ...]
    _start: int  # a slice keeps the decisions before it
    _state: State
    _output: Any
    _decisions: tuple[Decision, ...]  # once they have been asked for

    def __init__(
        self, decisions: Iterable[Decision] = (), state: State = INITIAL, output: Any = None
    ) -> None:
        self._past, self._first, self._tail, self._start = (), state, (), 0
        self._state, self._output = state, output
        self._meta: PMap[str, Any] = pmap()
        for decision in decisions:
            self._grow(decision)

    def _copy(self) -> Self:
        """Only a trace that nobody else has seen yet is ever changed."""
        new = object.__new__(type(self))
        new._past, new._first, new._tail = self._past, self._first, self._tail
        new._start, new._state, new._output = self._start, self._state, self._output
        new._meta = self._meta
        return new

    def _grow(self, decision: Decision) -> Self:
        self._state, self._tail = step(self._state, decision), (*self._tail, decision)
        if len(self._tail) == _STRIDE:
            self._past += ((self._first, self._tail),)
            self._first, self._tail = self._state, ()
        return self

    def then(self, decision: Decision) -> Self:
        """This trace and one more decision."""
        return self._copy()._grow(decision)

    def edit(self, index: int, decision: Decision) -> Self:
        """The trace with another decision at `index`, and nothing after it: a what-if."""
        return self[: self._position(index, len(self))].then(decision)

    def typed(self, output: Any) -> "Trace[Any]":
        """The same trace, whose `answer` is parsed as `output`."""
        new = self._copy()
        new._output = None if output is str else output
        return new

    def with_meta(self, /, **values: Any) -> Self:
        """The same trace, with these JSON values added to its `meta`."""
        new = self._copy()
        new._meta = self._meta.update(frozen(values, "meta"))
        return new

    @property
    def meta(self) -> PMap[str, Any]:
        """Frozen JSON about the run, such as a task's id or a reward. It is outside equality."""
        return self._meta

    def child(self, call_id: str) -> "Trace[str]":
        """The trace of the sub-agent that worked on a call."""
        outer, _, inner = call_id.partition("/")
        own = []
        for decision in self.whole:
            if type(decision) is Child and decision.call_id == outer:
                own.append(decision.decision)
            elif isinstance(decision, ON_CALL) and decision.call_id.startswith(f"{outer}/"):
                own.append(evolve(decision, call_id=decision.call_id.partition("/")[2]))
        if not own:
            raise UsageError(f"No sub-agent worked on a call with the id {outer!r}.")
        trace: Trace[str] = Trace(own)
        return trace.child(inner) if inner else trace

    @property
    def state(self) -> State:
        return self._state

    @property
    def output(self) -> Any:
        """The answer's type, or None for text."""
        return self._output

    @property
    def decisions(self) -> tuple[Decision, ...]:
        if not hasattr(self, "_decisions"):
            self._decisions = tuple(self)
        return self._decisions

    @property
    def states(self) -> "States":
        """One more than the decisions: `states[k]` is the state after `k` of them. Lazy."""
        return States(self, range(len(self) + 1))

    @property
    def whole(self) -> Self:
        """For a slice, the trace with the decisions before it put back."""
        new = self._copy()
        new._start = 0
        return new

    @property
    def status(self) -> str:
        return str(self.state["status"])

    @property
    def usage(self) -> Usage:
        usage: Usage = self.state["usage"]
        return usage

    @property
    def answer(self) -> T:
        """The final answer. Raises `Unfinished` unless the run is done."""
        text = self.state["answer"]
        if self.status != "done":
            error = Unfinished(f"The run has no answer: it is {self._standing()}.")
            error.trace = self
            raise error
        if self.output is None:
            return text  # type: ignore[no-any-return]
        from fagent.tools.schemas import output_of

        try:
            return output_of(self.output).parse(text)  # type: ignore[no-any-return]
        except ValueError as error:
            raise FormatError(f"The answer is not a valid {self.output!r}: {error}") from None

    def _standing(self) -> str:
        if self.status == "waiting":
            calls = ", ".join(f"{call.name} ({call.id}: {why})" for call, why in held(self.state))
            return f"waiting for Approve or Deny of {clip(calls, 300)}"
        reason = self.state["reason"]
        return f"{self.status} ({clip(reason, 300)})" if reason else self.status

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each decision, ready for `pandas.DataFrame` or `polars.DataFrame`."""
        return list(view("rows", self))

    def _stretch(self, position: int) -> tuple[State, tuple[Decision, ...]]:
        """The snapshot at or before a position, and the decisions up to the next one."""
        number = position // _STRIDE
        return self._past[number] if number < len(self._past) else (self._first, self._tail)

    def _state_at(self, position: int) -> State:
        if position == self._start + len(self):
            return self._state
        first, decisions = self._stretch(position)
        return fold(first, decisions[: position % _STRIDE])

    @staticmethod
    def _position(index: int, length: int) -> int:
        if not -length <= index < length:
            raise IndexError(f"{index} is out of range: there are {length}.")
        return index % length

    @overload
    def __getitem__(self, index: slice) -> Self: ...
    @overload
    def __getitem__(self, index: int) -> Decision: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            position = self._start + self._position(index, len(self))
            return self._stretch(position)[1][position % _STRIDE]
        span = range(self._start, self._start + len(self))[index]
        if span.step != 1:
            raise UsageError("A slice of a trace cannot skip decisions: slice .decisions instead.")
        new, stop = self._copy(), max(span.start, span.stop)
        new._first, decisions = self._stretch(stop)
        new._past, new._tail = self._past[: stop // _STRIDE], decisions[: stop % _STRIDE]
        new._start, new._state = span.start, self._state_at(stop)
        return new

    def __len__(self) -> int:
        return len(self._past) * _STRIDE + len(self._tail) - self._start

    def __iter__(self) -> Iterator[Decision]:
        skipped, offset = divmod(self._start, _STRIDE)
        stretches = [decisions for _, decisions in self._past[skipped:]]
        return islice(chain(*stretches, self._tail), offset, None)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Trace):
            return NotImplemented
        return self.decisions == other.decisions and self.states[0] == other.states[0]

    def __hash__(self) -> int:
        return hash((len(self), self.status, self.state["answer"]))

    def __reduce__(self) -> tuple[Any, ...]:
        whole = self.whole
        return _rebuilt, (whole.decisions, whole.states[0], self.output, self._start, self._meta)

    def __repr__(self) -> str:
        answer = f": {clip(self.state['answer'], 60)!r}" if self.status == "done" else ""
        tokens = f", {self.usage.tokens:,} tokens" if self.usage else ""
        return f"<Trace of {len(self):,} decisions{tokens}, {clip(self._standing(), 120)}{answer}>"

    def _repr_html_(self) -> str:
        return str(view("trace_html", self))


def _rebuilt(
    decisions: Sequence[Decision], first: State, output: Any, start: int, meta: Any
) -> Trace[Any]:
    trace: Trace[Any] = Trace(decisions, first, output)
    return trace[start:].with_meta(**meta)


class States(Sequence[State]):
    """A trace's states, computed when they are asked for."""

    def __init__(self, trace: Trace[Any], indices: range) -> None:
        self._trace, self._indices = trace, indices

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> State: ...
    @overload
    def __getitem__(self, index: slice) -> "States": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return States(self._trace, self._indices[index])
        position = self._indices[Trace._position(index, len(self))]
        return self._trace._state_at(self._trace._start + position)

    def __iter__(self) -> Iterator[State]:
        if self._indices.step != 1 or not self._indices:
            return (self[index] for index in range(len(self)))
        return scan(self[0], self._trace[self._indices[0] : self._indices[-1]])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self):,} states>"
