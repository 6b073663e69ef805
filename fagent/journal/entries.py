"""A run as a list of entries. Nothing here touches a database.

An entry holds a decision, and marks that begin or end *intents*. An intent says that a job which
must not be repeated is about to begin. It is the `Interrupt` that a reader must step if the intent
never ended. A call's result ends its intent with no mark, which keeps a journal small.
"""

import json
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from rpds import HashTrieMap

from fagent.core.decisions import Ask, Decision, Deny, Hold, Interrupt, Observe, address, innermost
from fagent.core.errors import InvalidDecision
from fagent.core.messages import Call
from fagent.store import lines
from fagent.store.codec import from_json, to_json
from fagent.store.files import origin_of
from fagent.trace import Trace

# Each is under the address of its call and, for an effect of the user's own, that effect.
Intents: TypeAlias = "HashTrieMap[tuple[str, Call | None], Interrupt]"
NO_INTENTS: Intents = HashTrieMap()

_ABOUT_A_CALL = (Observe, Hold, Deny)


class Entry(NamedTuple):
    """A row of `fagent_entries`."""

    run: int
    seq: int  # the number of entries before this one
    position: int  # the number of decisions so far
    at: int  # microseconds since 1970
    status: str
    decision: str | None
    began: str | None  # the marks, as a JSON list


class Stored(NamedTuple):
    """A run as its entries tell it, folded."""

    run: int  # random, and never used again, as a run's id may be
    origin: str  # its first state and its `meta`, as JSON
    trace: Trace[Any]
    entries: int = 0  # how many it has
    intents: Intents = NO_INTENTS  # those that have not ended
    characters: int = 0  # in its decisions

    @property
    def run_key(self) -> str:
        """The first part of each `context.key` in this run."""
        return f"{self.run:016x}"


class Draft(NamedTuple):
    """A run that is being written. It is one value, so Ctrl-C cannot leave it half changed."""

    whole: Stored  # as it will be, once all of it is stored
    unstored: tuple[Entry, ...] = ()  # its last entries, which are not known to be stored
    sent: int = 0  # this many of its entries have gone to the database, and so must not change


def new_run(first: Trace[Any]) -> Stored:
    """A run with no entries, which begins as this empty trace does.

    >>> new_run(Trace().with_meta(task=7)).origin
    '{"meta": {"task": 7}}'
    """
    return Stored(secrets.randbits(62), json.dumps(origin_of(first)), first)


# Writing


def with_decisions(draft: Draft, trace: Trace[Any]) -> Draft:
    """The draft with an entry for each further decision of this whole trace, and with its `meta`.

    >>> draft = with_decisions(Draft(new_run(Trace())), Trace([Ask("Hi")]))
    >>> draft.unstored[0].decision
    '{"type":"Ask","content":"Hi"}'
    """
    run, origin, before, count, intents, characters = draft.whole
    if trace.meta is not before.meta and trace.meta != before.meta:
        origin = json.dumps(origin_of(trace))
    start = len(before)
    added = []
    for position, (decision, status) in enumerate(_steps_after(trace, start), start + 1):
        text = lines.as_line(to_json(decision), spaced=False).decode()
        added.append(Entry(run, count, position, _now(), status, text, None))
        count += 1
        characters += len(text)
        intents = intents_after(intents, decision)
    whole = Stored(run, origin, trace, count, intents, characters)
    return Draft(whole, (*draft.unstored, *added), draft.sent)


def _steps_after(trace: Trace[Any], start: int) -> Iterable[tuple[Decision, str]]:
    if len(trace) == start + 1:  # as it nearly always is, and then no state need be worked out
        return [(trace[start], trace.status)]
    rest = trace[start:]
    statuses = (state.status for state in islice(rest.states, 1, None))
    return zip(rest, statuses, strict=True)


def with_intent(draft: Draft, intent: Interrupt) -> Draft:
    """The draft with an intent begun.

    >>> with_intent(Draft(new_run(Trace())), Interrupt("c1", key="k")).unstored[0].began
    '[{"began": {"type": "Interrupt", "call_id": "c1", "key": "k"}}]'
    """
    is_usual = intent.effect is None and intent.key == _usual_key(draft.whole, intent.call_id)
    mark = intent.call_id if is_usual else {"began": to_json(intent)}
    return _with_mark(draft, mark, draft.whole.intents.insert(name_of(intent), intent))


def without_intent(draft: Draft, intent: Interrupt) -> Draft:
    """The draft with an intent ended, if it has not ended already.

    >>> begun = with_intent(Draft(new_run(Trace())), Interrupt("c1"))
    >>> len(without_intent(begun, Interrupt("c1")).whole.intents)
    0
    """
    intents = draft.whole.intents
    if name_of(intent) not in intents:
        return draft
    return _with_mark(draft, {"ended": to_json(intent)}, intents.remove(name_of(intent)))


def _with_mark(draft: Draft, mark: object, intents: Intents) -> Draft:
    run, origin, trace, count, _, characters = draft.whole
    if draft.unstored and count > draft.sent:
        earlier = draft.unstored[:-1]
        last = draft.unstored[-1]
    else:
        earlier = draft.unstored
        last = Entry(run, count, len(trace), _now(), trace.status, None, None)
        count += 1
    opening = "[" if last.began is None else last.began.removesuffix("]") + ", "
    marked = last._replace(began=f"{opening}{json.dumps(mark)}]")
    whole = Stored(run, origin, trace, count, intents, characters)
    return Draft(whole, (*earlier, marked), draft.sent)


def _now() -> int:
    return time.time_ns() // 1000


# Reading


def name_of(intent: Interrupt) -> tuple[str, Call | None]:
    """What an intent is filed under.

    >>> name_of(Interrupt("c1/c2"))
    ('c1/c2', None)
    """
    return intent.call_id, intent.effect


def intents_after(intents: Intents, decision: Decision) -> Intents:
    """The intents that are left once a decision has recorded an outcome, or put one in doubt.

    >>> len(intents_after(NO_INTENTS.insert(("c1", None), Interrupt("c1")), Observe("c1", "ok")))
    0
    """
    if not intents:
        return intents
    if isinstance(decision, Ask):  # in format 1, a new question closed a call that had begun
        return HashTrieMap({name: each for name, each in intents.items() if each.effect})
    path, inner = innermost(decision)
    if isinstance(inner, Interrupt):
        return intents.discard((address(path, inner.call_id), inner.effect))
    if isinstance(inner, _ABOUT_A_CALL):
        return intents.discard((address(path, inner.call_id), None))
    return intents


def intents_after_marks(intents: Intents, marks: str, stored: Stored) -> Intents:
    """The intents after the marks in an entry's `began` column.

    >>> list(intents_after_marks(NO_INTENTS, '["c1"]', new_run(Trace())))
    [('c1', None)]
    """
    for mark in json.loads(marks):
        if isinstance(mark, str):
            intents = intents.insert((mark, None), Interrupt(mark, key=_usual_key(stored, mark)))
            continue
        intent = from_json(mark.get("began") or mark["ended"])
        if not isinstance(intent, Interrupt):
            raise TypeError("a mark must hold an Interrupt")
        name = name_of(intent)
        intents = intents.insert(name, intent) if "began" in mark else intents.discard(name)
    return intents


def _usual_key(stored: Stored, call_id: str) -> str:
    return f"{stored.run_key}:{call_id}"


def with_doubts(stored: Stored) -> Trace[Any]:
    """The trace, with each job that began and has not ended put in doubt (law 12).

    >>> from fagent import Act
    >>> run = new_run(Trace([Ask("Pay."), Act([Call("pay", id="c1")])]))
    >>> with_doubts(run._replace(intents=intents_after_marks(NO_INTENTS, '["c1"]', run)))[-1].call_id
    'c1'
    """  # noqa: E501
    trace = stored.trace
    for intent in sorted(stored.intents.values(), key=lambda intent: repr(name_of(intent))):
        with suppress(InvalidDecision):  # its call was closed in some other way
            trace = trace.then(intent)
    return trace
