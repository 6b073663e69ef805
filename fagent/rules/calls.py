"""Rules on which calls run."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal

from fagent.core.decisions import Decision, Halt, Hold, Observe
from fagent.core.effects import Effect, Invoke
from fagent.core.errors import UsageError
from fagent.core.messages import Call, Message, canonical
from fagent.core.rules import Rule
from fagent.core.state import State, open_call
from fagent.core.values import evolve
from fagent.rules.base import On
from fagent.tools.kinds import Context
from fagent.tools.table import names_of

Predicate = Callable[[Call], object] | Callable[[Call, Context[Any]], object]


def approval(*tools: object, when: Predicate | None = None, reason: str = "needs approval") -> Rule:
    """Hold calls for a person: those to these tools, or to any tool, for which `when` is true.

    A tool is given by its name or its function. `when` takes the call, with its arguments as the
    tool will get them, and may take a `Context` as well. If it raises, the call is held.

    >>> from fagent import Invoke, start
    >>> rule = approval("pay", when=lambda call: call.args["amount"] > 100, reason="too much")
    >>> rule(start(), Invoke(Call("pay", {"amount": 500}, id="c1")))
    Hold(call_id='c1', reason='too much')
    """
    if not tools and when is None:
        raise UsageError("approval needs tools to hold, or when=.")
    names = names_of(tools)
    if tools and not names:
        raise UsageError("approval takes tools, not a source of them. Name them, or use when=.")
    wants_context = when is not None and _takes_a_context(when)
    return On(Invoke, partial(_approval, names, when, wants_context, reason), names)


def _takes_a_context(when: Predicate) -> bool:
    """A second parameter with a default is the predicate's own, unless it is typed as a Context."""
    try:
        parameters = list(inspect.signature(when).parameters.values())
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False
    if len(parameters) < 2:
        return False
    second = parameters[1]
    if second.kind not in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD):
        return False
    return second.default is second.empty or "Context" in str(second.annotation)


def _approval(
    names: frozenset[str],
    when: Callable[..., object] | None,
    wants_context: bool,
    reason: str,
    state: State,
    effect: Invoke,
) -> Effect | Decision:
    call = effect.call
    if names and call.name not in names:
        return effect
    open = open_call(state, call.id)
    if open is not None and open.child is not None:  # it was judged before its sub-agent began
        return effect
    arguments = [call, Context(state, call, effect.deps, effect.key)] if wants_context else [call]
    try:
        return Hold(call.id, reason) if when is None or when(*arguments) else effect
    except Exception as error:
        from fagent.secrets import masked

        return Hold(call.id, f"{reason} (the check failed: {masked(repr(error))})")


def no_repeats(times: int = 1, *, within: int = 50) -> Rule:
    """Refuse a call that was made `times` already for this question, in the last `within` messages.

    >>> from fagent import Act, Agent, Finish, run
    >>> from fagent.models import scripted
    >>> def ping() -> str:
    ...     return "pong"
    >>> model = scripted([Act([Call("ping"), Call("ping")]), Finish("Done.")])
    >>> trace = run(Agent(model, [ping], rules=[no_repeats()]), "Ping twice.")
    >>> [message.error for message in trace.state.messages if message.role == "tool"]
    [False, True]
    """
    return On(Invoke, partial(_no_repeats, times, within))


def _no_repeats(times: int, within: int, state: State, effect: Invoke) -> Effect | Decision:
    # A rule's view ends with the results of the current reply, which must not push that reply out.
    messages = state.messages if state.view_of is None else state.view_of.state.messages
    open = open_call(state, effect.call.id)
    if open is None:
        return effect
    same = _canonical(open.call)
    made = 0
    for index in range(max(state.question_index, len(messages) - within), len(messages)):
        if messages[index].calls:
            made += _calls_in(_ByIdentity(messages[index])).count(same, before=open.call.id)
    if made < times:
        return effect
    text = "Not run: you have made this very call already. Use its result, or try something else."
    return Observe(effect.call.id, text, error=True)


_canonical = lru_cache(maxsize=256)(canonical)


@dataclass(frozen=True, eq=False)
class _ByIdentity:
    """A message as a cache's key. Hashing the message itself would go through all its calls."""

    message: Message

    def __hash__(self) -> int:
        return id(self.message)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.message is self.message


class _CallCounts:
    """How often one reply makes each call. It is counted once, however many calls are judged."""

    def __init__(self, key: _ByIdentity) -> None:
        self._total: Counter[Call] = Counter()
        self._earlier: dict[tuple[str, Call], int] = {}  # how many of the same stand before each
        for call in key.message.calls:
            same = canonical(call)
            self._earlier[call.id, same] = self._total[same]
            self._total[same] += 1

    def count(self, same: Call, before: str) -> int:
        """How many calls like `same` stand before the call with this id, or in the whole reply."""
        return self._earlier.get((before, same), self._total[same])


_calls_in = lru_cache(maxsize=256)(_CallCounts)


def on_interrupted(decide: Callable[[Call], str | bool | None]) -> Rule:
    """Settle a call that is in doubt, or the model's retry of one, in a person's place.

    `decide` gives the call's result as text, True to run it again, False to fail it, or None to
    leave it to a person. For an effect of your own, True does it again and False halts the run.

    >>> from fagent import Invoke, start
    >>> rule = on_interrupted(lambda call: "It was paid.")
    >>> rule(start(), Invoke(Call("pay", id="c1"), interrupted=True))
    Observe(call_id='c1', content='It was paid.')
    """
    settle_effect = partial(_settle_effect, decide)
    return On(Invoke, partial(_on_interrupted, decide), settle_effect=settle_effect)


def _on_interrupted(
    decide: Callable[[Call], str | bool | None], state: State, effect: Invoke
) -> Effect | Decision:
    verdict = decide(effect.call) if effect.interrupted else None
    if verdict is None:
        return effect
    if verdict is True:
        return evolve(effect, interrupted=False, repeat=True)
    if verdict is False:
        text = "Interrupted with an unknown outcome, and not run again."
        return Observe(effect.call.id, text, error=True)
    return Observe(effect.call.id, verdict, ran=True)


def _settle_effect(
    decide: Callable[[Call], str | bool | None], call: Call
) -> Decision | Literal[True] | None:
    verdict = decide(call)
    if verdict is False:
        return Halt(f"{call.name} was interrupted with an unknown outcome, and not done again.")
    return True if verdict is True else None
