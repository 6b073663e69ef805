"""Joining a trace that was given as `after=`, the *seed*, to the run that is stored."""

from collections.abc import Iterable
from typing import Any

from fagent.core.decisions import Approve, Ask, Decision, Halt, Interrupt, Observe, Reply, innermost
from fagent.core.errors import InvalidDecision, UsageError
from fagent.trace import Trace


def joined(stored: Trace[Any], seed: Trace[Any], id: str) -> Trace[Any]:
    """The stored run, with what the seed adds to it.

    Mostly the seed begins with the stored run. But a writer that lost its claim may have got a
    result late, after another writer had put that call in doubt. The result then ends the doubt.

    >>> from fagent import Act, Call
    >>> began = Trace([Ask("Pay."), Act([Call("pay", id="c1")])])
    >>> joined(began.then(Interrupt("c1")), began.then(Observe("c1", "paid")), "a")[-1].content
    'paid'
    """
    seed = seed.whole
    if seed[: len(stored)] == stored:
        return seed.with_meta(**{**stored.meta, **seed.meta})
    trace = _with_late_results(stored, seed)
    if trace is None:
        raise UsageError(
            f"The stored run {id!r} is not the beginning of the trace given. "
            "Leave out after= to go on with it, or use a new id to fork."
        )
    return trace.with_meta(**seed.meta)


def _with_late_results(stored: Trace[Any], seed: Trace[Any]) -> Trace[Any] | None:
    """None unless the two part only over calls that the stored run still has open."""
    shared = 0
    for ours, theirs in zip(seed, stored, strict=False):
        if ours != theirs:
            break
        shared += 1
    late = [each for each in seed[shared:] if not _is_any(each, Interrupt | Halt)]
    if not late or not all(_is_any(each, Observe) for each in late):
        return None
    if stored.states[0] != seed.states[0] or _has_moved_on(stored[shared:]):
        return None
    try:
        for result in late:
            stored = stored.then(result)
    except InvalidDecision:
        return None
    return stored


def _has_moved_on(decisions: Iterable[Decision]) -> bool:
    """After one of these, a call with the same id may be another call, or another try."""
    return any(_is_any(each, Ask | Reply | Approve) for each in decisions)


def _is_any(decision: Decision, kinds: Any) -> bool:
    return isinstance(innermost(decision)[1], kinds)
