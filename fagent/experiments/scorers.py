"""What a scorer may be, and what its result means. Every experiment scores through here."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

from fagent import Trace, Unfinished, UsageError, concurrently

Scorer: TypeAlias = Callable[..., object]
Scorers: TypeAlias = Mapping[str, Scorer] | Sequence[Scorer] | Scorer
Value: TypeAlias = bool | float


class Question(NamedTuple):
    """One scorer, and what it is to be given."""

    name: str
    scorer: Scorer
    arguments: tuple[object, ...]


def named(scorers: Scorers) -> dict[str, Scorer]:
    """The scorers by name. Those in a list go by their own names, numbered where two are alike.

    >>> list(named([lambda trace: True, lambda trace: False]))
    ['<lambda>', '<lambda> 2']
    """
    if isinstance(scorers, Mapping):
        found = dict(scorers)
    else:
        found = {}
        for scorer in [scorers] if callable(scorers) else scorers:
            function = scorer.func if isinstance(scorer, partial) else scorer
            own_name = getattr(function, "__name__", type(function).__name__)
            name = own_name
            count = 1
            while name in found:
                count += 1
                name = f"{own_name} {count}"
            found[name] = scorer
    if not found or not all(map(callable, found.values())):
        raise UsageError('Give scorers as functions of a trace, such as {"right": is_right}.')
    return found


def takes_a_case(scorer: Scorer) -> bool:
    """Whether a scorer wants a second argument. One that has a default is the scorer's own.

    >>> takes_a_case(lambda trace, case: True), takes_a_case(lambda trace, limit=5: True)
    (True, False)
    """
    try:
        parameters = list(inspect.signature(scorer).parameters.values())
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False
    if len(parameters) < 2:
        return False
    second = parameters[1]
    if second.kind not in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD):
        return False
    return second.default is second.empty or second.name == "case"


def answers(questions: Sequence[Question], concurrency: int = 8) -> list[Value]:
    """Each scorer's value. Plain scorers run one by one on this thread; async ones overlap.

    >>> answers([Question("long", len, (Trace(),))])
    [0]
    """
    values: list[Value] = []
    begun: dict[int, Awaitable[object]] = {}

    def begin(question: Question) -> None:
        try:
            result = question.scorer(*question.arguments)
        except (AssertionError, Unfinished):
            result = False
        if inspect.isawaitable(result):
            begun[len(values)] = result
            result = False
        values.append(_as_value(question.name, result))

    async def finish(position: int) -> None:
        try:
            result = await begun[position]
        except (AssertionError, Unfinished):
            result = False
        values[position] = _as_value(questions[position].name, result)

    label = "scores" if len(questions) > 1 else None
    try:
        concurrently(begin, questions, 1, label)
        concurrently(finish, list(begun), concurrency, label)
    finally:
        for work in begun.values():  # after an error, Python would warn of each that never began
            if inspect.iscoroutine(work) and inspect.getcoroutinestate(work) == "CORO_CREATED":
                work.close()
    return values


def _as_value(name: str, result: Any) -> Value:
    if result is None:  # its asserts held
        return True
    if getattr(result, "shape", None) == ():  # one of NumPy's scalars
        result = result.item()
    if isinstance(result, int):
        return result
    if isinstance(result, Real | Decimal) and isfinite(result):
        return float(result)
    raise UsageError(
        f"The scorer {name!r} returned {repr(result)[:80]}. Return a truth, as bool(...) gives, "
        "or a finite number. Or assert, and return None."
    )


def is_true(result: object) -> bool:
    """The truth of what a user's function gave. An async one's coroutine alone would be true.

    >>> async def never():
    ...     return False
    >>> is_true(never())
    False
    """
    if inspect.isawaitable(result):
        return bool(concurrently(lambda work: work, [result])[0])
    return bool(result)


def is_pass(value: Value) -> bool:
    """Whether a score is a pass: true, or 1.

    >>> is_pass(True), is_pass(1.0), is_pass(0.9)
    (True, True, False)
    """
    return value == 1


def as_traces(traces: Iterable[Trace[Any]]) -> tuple[Trace[Any], ...]:
    """The runs that an experiment was given. One trace counts as a list of one.

    >>> len(as_traces(Trace()))
    1
    """
    if isinstance(traces, Trace):
        return (traces,)
    found = tuple(getattr(traces, "traces", traces))  # `Scores` will do too
    for trace in found:
        if not isinstance(trace, Trace):
            raise UsageError(
                f"Give a list of traces, not one that holds a {type(trace).__name__}. "
                "To read runs from a file or a folder, use fagent.transcripts.read."
            )
    return found
