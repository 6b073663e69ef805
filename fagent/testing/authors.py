"""Who made a decision of a trace. A trace does not always say, and this is the one guess at it."""

from typing import Literal, TypeAlias

from fagent.core import decisions as d
from fagent.core.state import State, open_call, within

# "person"    it came from outside the loop, so a replay takes it as it stands
# "loop"      the loop made it, to configure an agent or to start a sub-agent
# "rule"      a rule made it in an effect's place
# "world"     a model, a tool or a source of tools gave it, and a rule may have changed it since
# "unknown"   a rule, an effect of the user's own or a hand-written loop made it
Author: TypeAlias = Literal["person", "loop", "rule", "world", "unknown"]

_BY_TYPE: dict[type, Author] = {
    d.Approve: "person",
    d.Interrupt: "person",
    d.Nudge: "person",
    d.Resume: "person",
    d.Steer: "person",
    d.Configure: "loop",
    d.Compact: "world",
    d.Listed: "world",
}


def author_of(state: State, stepped: d.Decision) -> Author:
    """Who made a decision, given the whole run's state before it.

    >>> from fagent import Ask, Finish, Halt, start
    >>> [author_of(start(), each) for each in (Ask("Hi"), Finish("Hello."), Halt(ruled=True))]
    ['person', 'world', 'rule']
    """
    path, decision = d.innermost(stepped)
    match decision:
        case d.Ask():
            return "loop" if path else "person"
        case d.Observe() if _waits_for_a_person(within(state, path), decision.call_id):
            return "person"
        case d.Reply() | d.Observe():
            return "rule" if decision.ruled else "world"
        case d.Hold():
            return "person" if decision.interrupted else "rule"
        case d.Deny() | d.Halt() if decision.ruled:
            return "rule"
        case d.Halt() if decision.altered:
            return "world"
        case d.Deny() | d.Halt():
            return "person"
    return _BY_TYPE.get(type(decision), "unknown")


def _waits_for_a_person(state: State, call_id: str) -> bool:
    open = open_call(state, call_id)
    return open is None or open.held is not None
