"""The registry behind `step`: which types are decisions, and what is done for a user's own."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from fagent.core.decisions import Decision
from fagent.core.dispatch import Registry
from fagent.core.errors import InvalidDecision, UsageError
from fagent.core.state import INITIAL, State, as_state
from fagent.core.text import clip

Transition = Callable[[State, Any], Any]

# The types of decision, by the names that they are stored under. A user's type is stored in a form
# of its own, so it may have the same name as one of fagent's.
BUILT_IN_DECISIONS: dict[str, type] = {}
USERS_DECISIONS: dict[str, type] = {}


def refuse(state: State, decision: object, why: str) -> NoReturn:
    """Raise `InvalidDecision`, naming the decision, the state's status and the reason.

    >>> refuse(INITIAL, "hello", "it is only text")
    Traceback (most recent call last):
    fagent.core.errors.InvalidDecision: 'hello' makes no sense while the run is idle: it is only text.
    """  # noqa: E501
    raise InvalidDecision(
        f"{clip(repr(decision), 120)} makes no sense while the run is {state['status']}: {why}."
    )


def stored_name(kind: type) -> str:
    """The name of a type of decision in files: its `stored_as` attribute, or else its own name.

    >>> stored_name(type("Note", (), {"stored_as": "note.v1"}))
    'note.v1'
    """
    return str(vars(kind).get("stored_as", kind.__name__))


def is_decision(value: object) -> bool:
    """Whether `step` takes this value.

    >>> from fagent import Resume
    >>> is_decision(Resume()), is_decision("hello")
    (True, False)
    """
    return transitions.find(type(value)) is not _refuse_unregistered


def _refuse_unregistered(state: State, decision: object) -> State:
    refuse(state, decision, f"{type(decision).__name__} is not registered with @step.register")


def _remember_name(kind: type) -> None:
    name = stored_name(kind)
    if kind.__module__.startswith("fagent.core."):
        if name in BUILT_IN_DECISIONS:
            raise UsageError(f"{name} is built in. Register a decision type of your own.")
        BUILT_IN_DECISIONS[name] = kind
        return
    # A notebook cell that is run again makes a new class in the same place, which is harmless.
    known = USERS_DECISIONS.get(name, kind)
    if _full_name(known) != _full_name(kind):
        raise UsageError(
            f"{_full_name(kind)} and {_full_name(known)} would both be stored as {name!r}. "
            'Rename one, or give it `stored_as = "..."`.'
        )
    USERS_DECISIONS[name] = kind


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _freezing_its_result(transition: Transition) -> Transition:
    """A user's transition may return any map, as toolz's functions do, with lists inside it."""
    if getattr(transition, "__module__", "").startswith("fagent.core."):
        return transition

    def frozen_transition(state: State, decision: Decision) -> State:
        result = transition(state, decision)
        if not isinstance(result, Mapping) or not all(key in result for key in INITIAL):
            raise UsageError(
                f"The step for {type(decision).__name__} returned {clip(repr(result))}, not a "
                "state. Return the whole state, changed by state.set or by toolz.assoc_in."
            )
        return as_state(result, before=state)

    return frozen_transition


transitions = Registry(
    _refuse_unregistered, position=1, on_register=_remember_name, wrap=_freezing_its_result
)
