"""`Trace`: a run as a value."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, cast, overload

from pyrsistent import PMap, pmap

from fagent.core.calls import held
from fagent.core.decisions import Decision, addressed, innermost
from fagent.core.errors import FormatError, Unfinished, UsageError
from fagent.core.messages import Usage
from fagent.core.state import INITIAL, State, Status, as_state
from fagent.core.step import fold, scan, step
from fagent.core.text import clip
from fagent.core.values import evolve, frozen
from fagent.lazy import view

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", default=str, covariant=True)
else:
    from typing import TypeVar

    T = TypeVar("T", covariant=True)

# A trace keeps one state in this many, and works the others out when they are asked for.
_STRETCH = 32


class _Stretch(NamedTuple):
    """A state that is kept, and the decisions that followed it."""

    state: State
    decisions: tuple[Decision, ...]


class Trace(Generic[T]):
    """The decisions of a run, and every state that they lead through. It never changes.

    >>> from fagent import Ask, Finish
    >>> trace = Trace([Ask("2 + 2?"), Finish("4")])
    >>> trace.answer, [state.status for state in trace.states]
    ('4', ['idle', 'thinking', 'done'])
    >>> trace[:1]
    <Trace of 1 decisions, thinking>
    """

    __slots__ = ("__dict__", "_decisions")  # the cache is a slot, so that `evolve` leaves it behind
    _decisions: tuple[Decision, ...]

    _full: tuple[_Stretch, ...]  # the stretches that are complete
    _tail_state: State  # the state after those
    _tail: tuple[Decision, ...]  # the decisions after those
    _state: State
    _hidden: int  # a slice keeps the decisions before it, and hides this many
    _output: Any
    _meta: "PMap[str, Any]"

    def __init__(
        self, decisions: Iterable[Decision] = (), state: State = INITIAL, output: Any = None
    ) -> None:
        if state is not INITIAL:
            state = _fit_to_begin_from(state)
        self.__dict__.update(
            _full=(),
            _tail_state=state,
            _tail=(),
            _state=state,
            _hidden=0,
            _output=output,
            _meta=pmap(),
        )
        trace = self
        for decision in decisions:
            trace = trace.then(decision)
        self.__dict__.update(trace.__dict__)

    def then(self, decision: Decision) -> Self:
        """This trace and one more decision.

        >>> from fagent import Ask
        >>> Trace().then(Ask("Hi")).status
        'thinking'
        """
        state = step(self._state, decision)
        tail = (*self._tail, decision)
        if len(tail) < _STRETCH:
            return evolve(self, _state=state, _tail=tail)
        full = (*self._full, _Stretch(self._tail_state, tail))
        return evolve(self, _state=state, _full=full, _tail_state=state, _tail=())

    def edit(self, index: int, decision: Decision) -> Self:
        """The trace with another decision at `index`, and nothing after it.

        >>> from fagent import Ask, Finish
        >>> Trace([Ask("2 + 2?"), Finish("5")]).edit(1, Finish("4")).answer
        '4'
        """
        return self[: _position(index, len(self))].then(decision)

    def typed(self, output: Any) -> "Trace[Any]":
        """The same trace, whose `answer` is parsed as `output`.

        >>> from fagent import Ask, Finish
        >>> Trace([Ask("2 + 2?"), Finish("4")]).typed(int).answer
        4
        """
        return evolve(self, _output=None if output is str else output)

    def with_meta(self, /, **values: Any) -> Self:
        """The same trace, with these JSON values added to its `meta`.

        >>> Trace().with_meta(task=7).meta["task"]
        7
        """
        return evolve(self, _meta=self._meta.update(frozen(values, "meta")))

    def child(self, call_id: str) -> "Trace[str]":
        """The trace of the sub-agent that worked on a call. The id may be a path.

        >>> from fagent import Act, Ask, Call, Child
        >>> Trace([Ask("Hi"), Act([Call("helper", id="c1")]), Child("c1", Ask("Go"))]).child("c1")[0]
        Ask(content='Go')
        """  # noqa: E501
        wanted = tuple(call_id.split("/"))
        own = []
        for decision in self.whole:
            path, inner = innermost(decision)
            if path[: len(wanted)] == wanted:
                own.append(addressed(path[len(wanted) :], inner))
        if not own:
            raise UsageError(f"No sub-agent worked on a call with the id {call_id!r}.")
        return Trace(own)

    @property
    def state(self) -> State:
        """The state after the last decision."""
        return self._state

    @property
    def states(self) -> "States":
        """One more than the decisions: `states[k]` is the state after `k` of them."""
        return States(self, range(len(self) + 1))

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """The decisions, in order."""
        if not hasattr(self, "_decisions"):
            self._decisions = tuple(self)
        return self._decisions

    @property
    def whole(self) -> Self:
        """For a slice, the trace with the decisions before it put back."""
        return evolve(self, _hidden=0)

    @property
    def meta(self) -> "PMap[str, Any]":
        """Frozen JSON about the run, such as a task's id or a reward. It is outside equality."""
        return self._meta

    @property
    def output(self) -> Any:
        """The answer's type, or None for text."""
        return self._output

    @property
    def status(self) -> Status:
        """The last state's status."""
        return self._state.status

    @property
    def usage(self) -> Usage:
        """The tokens and the cost of the whole run."""
        return self._state.usage

    @property
    def answer(self) -> T:
        """The final answer. Raises `Unfinished` unless the run is done."""
        text = self._state.answer
        if self.status != "done" or text is None:
            unfinished = Unfinished(f"The run has no answer: it is {self._standing()}.")
            unfinished.trace = self
            raise unfinished
        if self._output is None:
            return cast("T", text)
        from fagent.tools.schemas import output_of  # pydantic is slow to import

        try:
            return cast("T", output_of(self._output).parse(text))
        except ValueError as error:
            raise FormatError(f"The answer is not a valid {self._output!r}: {error}") from None

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each decision, ready for `pandas.DataFrame` or `polars.DataFrame`.

        >>> from fagent import Ask
        >>> len(Trace([Ask("Hi")]).rows())
        1
        """
        return list(view("rows", self))

    def _standing(self) -> str:
        """The status, and the reason for it."""
        if self.status == "waiting":
            calls = ", ".join(f"{call.name} ({call.id}: {why})" for call, why in held(self._state))
            return f"waiting for Approve or Deny of {clip(calls, 300)}"
        reason = self._state.reason
        return f"{self.status} ({clip(reason, 300)})" if reason else self.status

    # In the next two methods, a position counts from the start of the whole trace.

    def _stretch_at(self, position: int) -> _Stretch:
        number = position // _STRETCH
        if number < len(self._full):
            return self._full[number]
        return _Stretch(self._tail_state, self._tail)

    def _state_at(self, position: int) -> State:
        if position == self._hidden + len(self):
            return self._state
        stretch = self._stretch_at(position)
        return fold(stretch.state, stretch.decisions[: position % _STRETCH])

    @overload
    def __getitem__(self, index: slice) -> Self: ...
    @overload
    def __getitem__(self, index: int) -> Decision: ...
    def __getitem__(self, index: int | slice) -> Self | Decision:
        if not isinstance(index, slice):
            position = self._hidden + _position(index, len(self))
            return self._stretch_at(position).decisions[position % _STRETCH]
        span = range(self._hidden, self._hidden + len(self))[index]
        if span.step != 1:
            raise UsageError("A slice of a trace cannot skip decisions: slice .decisions instead.")
        stop = max(span.start, span.stop)
        last = self._stretch_at(stop)
        return evolve(
            self,
            _full=self._full[: stop // _STRETCH],
            _tail_state=last.state,
            _tail=last.decisions[: stop % _STRETCH],
            _state=self._state_at(stop),
            _hidden=span.start,
        )

    def __len__(self) -> int:
        return len(self._full) * _STRETCH + len(self._tail) - self._hidden

    def __iter__(self) -> Iterator[Decision]:
        hidden_stretches, hidden_decisions = divmod(self._hidden, _STRETCH)
        stretches = [stretch.decisions for stretch in self._full[hidden_stretches:]]
        return islice(chain(*stretches, self._tail), hidden_decisions, None)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Trace):
            return NotImplemented
        return self.decisions == other.decisions and self.states[0] == other.states[0]

    def __hash__(self) -> int:
        return hash((len(self), self.status, self._state.answer))

    def __reduce__(self) -> tuple[Any, ...]:
        whole = self.whole
        return _rebuilt, (whole.decisions, whole.states[0], self._output, self._hidden, self._meta)

    def __repr__(self) -> str:
        text = f"Trace of {len(self):,} decisions"
        if self.usage:
            text += f", {self.usage.tokens:,} tokens"
        text += f", {clip(self._standing(), 120)}"
        if self.status == "done":
            text += f": {clip(self._state.answer or '', 60)!r}"
        return f"<{text}>"

    def _repr_html_(self) -> str:
        return str(view("trace_html", self))


def _fit_to_begin_from(state: State) -> State:
    """A first state may have been changed by hand, or may be the view that a tool was given."""
    if isinstance(state, State) and state.view_of is not None:
        return state.view_of.state
    return as_state(state)


def _position(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"{index} is out of range: there are {length}.")
    return index % length


def _rebuilt(
    decisions: Sequence[Decision], first: State, output: Any, hidden: int, meta: "PMap[str, Any]"
) -> Trace[Any]:
    trace: Trace[Any] = Trace(decisions, first, output)
    return trace[hidden:].with_meta(**meta)


class States(Sequence[State]):
    """A trace's states, worked out when they are asked for."""

    def __init__(self, trace: Trace[Any], indices: range) -> None:
        self._trace = trace
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> State: ...
    @overload
    def __getitem__(self, index: slice) -> "States": ...
    def __getitem__(self, index: int | slice) -> "State | States":
        if isinstance(index, slice):
            return States(self._trace, self._indices[index])
        position = self._indices[_position(index, len(self))]
        return self._trace._state_at(self._trace._hidden + position)

    def __iter__(self) -> Iterator[State]:
        if self._indices.step != 1 or not self._indices:
            return (self[index] for index in range(len(self)))
        return scan(self[0], self._trace[self._indices[0] : self._indices[-1]])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self):,} states>"
