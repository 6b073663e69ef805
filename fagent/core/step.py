"""`step`, and the folds over it."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce, singledispatch
from typing import Any, NoReturn, Protocol, TypeVar, cast, overload

from pyrsistent import PMap, PVector, freeze, pmap

from fagent.core.decisions import Decision
from fagent.core.errors import InvalidDecision, UsageError
from fagent.core.registry import registrar
from fagent.core.state import INITIAL, Configured, State, indexed, update
from fagent.core.text import clip
from fagent.core.values import evolve

Transition = Callable[[State, Any], State]
F = TypeVar("F", bound=Transition)

DECISIONS: dict[str, type] = {}  # by stored name


def refuse(state: State, decision: Decision, why: str) -> NoReturn:
    raise InvalidDecision(
        f"{clip(repr(decision), 120)} makes no sense while the run is {state['status']}: {why}."
    )


def _unregistered(state: State, decision: Decision) -> State:
    refuse(state, decision, f"{type(decision).__name__} is not registered with @step.register")


_transitions = singledispatch(_unregistered)
_transition_for = _transitions.dispatch


def stored_name(kind: type) -> str:
    """A decision type's name in files: its own, or its `stored_as` attribute."""
    return str(vars(kind).get("stored_as", kind.__name__))


def is_decision(value: object) -> bool:
    return _transition_for(type(value)) is not _unregistered


def define(kind: type, transition: Transition) -> None:
    name = stored_name(kind)
    known = DECISIONS.get(name, kind)
    # A notebook cell that is run again makes a new class in the same place.
    if (known.__module__, known.__qualname__) != (kind.__module__, kind.__qualname__):
        raise UsageError(
            f"{kind.__module__}.{kind.__qualname__} and {known.__module__}.{known.__qualname__} "
            f'would both be stored as {name!r}. Rename one, or give it `stored_as = "..."`.'
        )
    DECISIONS[name] = kind
    _transitions.register(kind, transition)


def _define_for_user(kind: type, transition: Transition) -> None:
    if kind.__module__.startswith("fagent.core."):
        raise UsageError(f"{kind.__name__} is built in. Register a decision type of your own.")

    def guarded(state: State, decision: Decision) -> State:
        after = transition(state, decision)
        if not isinstance(after, PMap):
            raise UsageError(
                f"The step for {kind.__name__} returned a {type(after).__name__}, not a state. "
                "Use state.set or state.transform: toolz.assoc and merge return dicts."
            )
        return _sealed(state, after)

    define(kind, guarded)


def _sealed(before: State, after: State) -> State:
    """The state, sharing no list or dict with the code that made it."""
    changes = {key: value for key, value in after.items() if before.get(key) is not value}
    for key, value in changes.items():
        if key == "messages":
            grew_by_one = isinstance(value, PVector) and len(value) == len(before[key]) + 1
            appended = grew_by_one and (len(value) == 1 or value[-2] is before[key][-1])
            last = len(value) - 1
            changes[key] = (
                value.set(last, evolve(value[-1], at=last)) if appended else indexed(value)
            )
        elif key == "data":
            old = before[key]
            changes[key] = pmap({k: v if old.get(k) is v else freeze(v) for k, v in value.items()})
        elif key not in INITIAL:
            changes[key] = freeze(value)
    return update(after, **changes)


def _step(state: State, decision: Decision) -> State:
    """The state after a decision. Pure; add your own types with `@step.register`."""
    return _transition_for(decision.__class__)(state, decision)


class Step(Protocol):
    def __call__(self, state: State, decision: Decision) -> State: ...
    @overload
    def register(self, kind: type, /) -> Callable[[F], F]: ...
    @overload
    def register(self, kind: type, function: F, /) -> F: ...
    @overload
    def register(self, function: F, /) -> F: ...


_step.__dict__.update(register=registrar(_define_for_user, position=1))
_step.__name__ = "step"
step = cast(Step, _step)


def start(agent: Configured | None = None) -> State:
    """The first state: empty, or configured for an agent."""
    return INITIAL if agent is None else step(INITIAL, agent.config)


def fold(state: State, decisions: Iterable[Decision]) -> State:
    """The state after all the decisions."""
    return reduce(step, decisions, state)


def scan(state: State, decisions: Iterable[Decision]) -> Iterator[State]:
    """Every state, lazily, the first included."""
    from toolz import accumulate

    return cast(Iterator[State], accumulate(step, decisions, state))
