"""Rules on which calls run."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from fagent.core.decisions import Hold, Observe
from fagent.core.effects import Invoke, Rule
from fagent.core.errors import UsageError
from fagent.core.messages import Call, canonical
from fagent.core.state import State, open_call
from fagent.core.values import evolve
from fagent.rules.base import On
from fagent.tools.table import names_of


def approval(
    *tools: Any, when: Callable[[Call], object] | None = None, reason: str = "needs approval"
) -> Rule:
    """Hold calls to these tools (by name or by function), or to any tool, when `when(call)`.

    A predicate that raises holds the call. It sees the arguments as the model wrote them.
    """
    if not tools and when is None:
        raise UsageError("approval needs tools to hold, or when=.")
    names = names_of(tools)
    if tools and not names:
        raise UsageError("approval takes tools, not a source of them. Name them, or use when=.")
    return On(Invoke, partial(_approval, names, when, reason), names)


def _approval(names: frozenset[str], when: Any, reason: str, state: State, effect: Invoke) -> Any:
    call, slot = effect.call, open_call(state, effect.call.id)
    passed = slot is not None and (slot.approved or slot.child is not None)
    if passed or (names and call.name not in names):
        return effect
    if not call.readable:
        return Observe(call.id, f"The arguments for {call.name} are not a valid JSON object.", True)
    try:
        return Hold(call.id, reason) if when is None or when(call) else effect
    except Exception as error:
        return Hold(call.id, f"{reason} (the check failed: {error!r})")


def no_repeats(times: int = 1, *, within: int = 50) -> Rule:
    """Refuse a call made `times` already for this question, in the last `within` messages."""
    return On(Invoke, partial(_no_repeats, times, within))


def _no_repeats(times: int, within: int, state: State, effect: Invoke) -> Any:
    call, messages = effect.call, state["messages"]
    recent = range(max(state["question_index"], len(messages) - within), len(messages))
    same, made = _canonical(call), 0
    for other in (other for at in recent for other in messages[at].calls):
        if other.id == call.id:
            break
        made += other.name == call.name and _canonical(other) == same
    if made < times:
        return effect
    text = "Not run: you have made this very call already. Use its result, or try something else."
    return Observe(call.id, text, error=True)


_canonical = lru_cache(maxsize=256)(canonical)


def on_interrupted(decide: Callable[[Call], str | bool | None]) -> Rule:
    """Settle a call that began before a crash and has no result, in a person's place.

    `decide` gives the call's result as text, True to run it again, False to fail it, or None to
    leave it to a person.
    """
    return On(Invoke, partial(_on_interrupted, decide))


def _on_interrupted(decide: Any, state: State, effect: Invoke) -> Any:
    verdict = decide(effect.call) if effect.interrupted else None
    if verdict is None or verdict is True:
        return evolve(effect, interrupted=False) if verdict else effect
    failed = "Interrupted with an unknown outcome, and not run again."
    return Observe(effect.call.id, failed if verdict is False else verdict, error=verdict is False)
