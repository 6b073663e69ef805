"""Traces as files."""

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar, overload

from fagent.core.errors import InvalidDecision, UsageError
from fagent.core.state import INITIAL, State
from fagent.core.text import clip
from fagent.core.values import plain
from fagent.store import lines
from fagent.store.codec import codec, from_json, leniently, to_json, unknown
from fagent.store.lines import PathLike
from fagent.trace import Trace

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


def save(trace: Trace[Any], path: PathLike) -> None:
    """Write a trace as JSON Lines, atomically: a header, then a decision a line.

    >>> import tempfile
    >>> from fagent import Ask, Finish
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Trace([Ask("2 + 2?"), Finish("4")]), f"{folder}/sum.jsonl")
    ...     load(f"{folder}/sum.jsonl", output=int).answer
    4
    """
    if not isinstance(trace, Trace):
        raise UsageError(f"save takes a Trace and then a path, not a {type(trace).__name__}.")
    whole = trace.whole
    header = lines.header("trace", lines=len(whole), **origin_of(whole))
    if len(whole) > len(trace):
        header["start"] = len(whole) - len(trace)
    lines.write(path, chain([header], map(to_json, whole)))


def origin_of(trace: Trace[Any]) -> dict[str, Any]:
    """What a whole trace holds beside its decisions, as JSON: its first state and its `meta`."""
    origin = {}
    first = trace.states[0]
    if first is not INITIAL and first != INITIAL:
        origin["state"] = codec(State).encode(first)
    if trace.meta:
        origin["meta"] = plain(trace.meta)
    return origin


@overload
def load(path: PathLike, output: None = None, *, strict: bool = True) -> Trace[str]: ...
@overload
def load(path: PathLike, output: "TypeForm[T]", *, strict: bool = True) -> Trace[T]: ...
def load(path: PathLike, output: Any = None, *, strict: bool = True) -> Trace[Any]:
    """Read a trace. It imports nothing and runs nothing but `step`.

    With `strict=False`, decisions of types that are not registered are kept, to be looked at.

    >>> import tempfile
    >>> from fagent import Ask
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Trace([Ask("Hi")]), f"{folder}/run.jsonl")
    ...     load(f"{folder}/run.jsonl").status
    'thinking'
    """
    records = lines.read(path)
    number, header = next(records, (1, dict[str, Any]()))
    lines.check_header(path, number, header, "trace")
    body = lines.counted(path, records, header.get("lines"), number)
    trace = extended(first_of(path, number, header), path, body, strict)
    start = header.get("start", 0)
    if type(start) is not int or not 0 <= start <= len(trace):
        raise lines.damaged(path, number, "its start is not a position in the trace")
    return trace[start:].typed(output)


DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def first_of(place: PathLike, number: int, header: Any) -> Trace[Any]:
    """The trace before its first decision."""
    try:
        state = codec(State).decode(header["state"]) if "state" in header else INITIAL
        return Trace(state=state).with_meta(**header.get("meta", {}))
    except DAMAGE as error:
        raise lines.damaged(
            place, number, f"its state or its meta is not valid: {clip(str(error))}"
        ) from error


def extended(
    trace: Trace[Any], place: PathLike, records: Iterable[tuple[int, Any]], strict: bool
) -> Trace[Any]:
    """The trace and these records. An error names the one that could not be read or applied."""
    for number, record in records:
        try:
            trace = trace.then(from_json(record) if strict else leniently(record))
        except DAMAGE as error:
            if trace.state.unknown and isinstance(error, InvalidDecision):
                trace = trace.then(unknown(record))  # it follows from a step that we could not take
                continue
            raise lines.damaged(place, number, clip(str(error), 400)) from error
    return trace
