"""The open calls of a reply: their ids, which of them start together, and what has run."""

from collections.abc import Iterator, Sequence
from itertools import islice

from rpds import HashTrieMap

from fagent.core.decisions import Act, address
from fagent.core.messages import Call, Message
from fagent.core.state import Held, OpenCall, Ran, Setup, State, Status
from fagent.core.values import evolve, make


def opened(state: State, act: Act) -> tuple[tuple[OpenCall, ...], "HashTrieMap[str, int]"]:
    """A reply's calls as open calls, and the state's `call_positions` with their ids added.

    An id that is empty or has been used is replaced by one made from the call's place.

    >>> from fagent import start
    >>> calls, _ = opened(start(), Act([Call("f", id="a"), Call("f", id="a")]))
    >>> [open.call.id for open in calls]
    ['a', 'call_0_1']
    """
    allowed = None
    if act.request is not None and act.request.tools is not None:
        allowed = tuple(tool if isinstance(tool, str) else tool.name for tool in act.request.tools)
    positions = state.call_positions
    calls = []
    for position, call in enumerate(act.calls):
        if not call.id or "/" in call.id or call.id in positions:
            new_id = f"call_{state.turn}_{position}"
            while new_id in positions:
                new_id += "_"
            call = evolve(call, id=new_id)
        positions = positions.insert(call.id, position)
        calls.append(make(OpenCall, call=call, allowed=allowed, result=None))
    return in_stages(calls, state.setup), positions


def in_stages(calls: Sequence[OpenCall], setup: Setup) -> tuple[OpenCall, ...]:
    """The calls, each with its stage. Neighbours that may both overlap others share one (law 11).

    >>> from fagent import Configure, start, step
    >>> setup = step(start(), Configure(read_only=("look",))).setup
    >>> calls = [OpenCall(Call(name)) for name in ("look", "look", "pay", "look")]
    >>> [open.stage for open in in_stages(calls, setup)]
    [0, 0, 1, 2]
    """
    if len(calls) < 2:
        return tuple(calls)
    staged = [calls[0]]
    for open in calls[1:]:
        previous = staged[-1]
        if _may_overlap(previous.call, setup) and _may_overlap(open.call, setup):
            staged.append(evolve(open, stage=previous.stage))
        else:
            staged.append(evolve(open, stage=previous.stage + 1))
    return tuple(staged)


def _may_overlap(call: Call, setup: Setup) -> bool:
    speaker = setup.speaker
    if call.name in speaker.alone:
        return False
    if speaker.parallel is not None:
        return speaker.parallel
    return call.name in speaker.sub_agents or setup.is_read_only(call.name)


def start_together(one: OpenCall, other: OpenCall) -> bool:
    """Whether two calls start at once. A call that was held has missed its stage, and starts alone.

    >>> start_together(OpenCall(Call("a"), stage=1), OpenCall(Call("b"), stage=1))
    True
    """
    return one.stage == other.stage and not one.holds and not other.holds


def status_of(calls: Sequence[OpenCall]) -> Status | None:
    """Whether a state with these open calls is acting or waiting. None if each has its result.

    >>> status_of([OpenCall(Call("pay"), held="needs approval")])
    'waiting'
    """
    status: Status | None = None
    for open in reversed(calls):  # calls finish in order, so the last is the likeliest to be open
        if open.result is None:
            if open.runnable:
                return "acting"
            status = "waiting"
    return status


def result_message(open: OpenCall, content: str, error: bool) -> Message:
    """The message that gives a call's result to the model.

    >>> result_message(OpenCall(Call("add", id="c1")), "4", error=False)
    Message('tool', '4', call_id='c1')
    """
    call = open.call
    return make(Message, role="tool", content=content, call_id=call.id, name=call.name, error=error)


def failed(open: OpenCall, why: str) -> OpenCall:
    """The call, closed with an error because it will not run.

    >>> failed(OpenCall(Call("pay", id="c1")), "Denied.").result.error
    True
    """
    ran = ran_inside(open)
    if open.began:
        ran += (Ran(open.call, failed=True),)
    result = result_message(open, why, error=True)
    return OpenCall(open.call, stage=open.stage, holds=open.holds, result=result, ran=ran)


def in_effect_order(calls: Sequence[OpenCall]) -> Sequence[OpenCall]:
    """Finished calls in the order in which their writes count and their decisions apply.

    That is call order, except that a call comes after the later calls whose results it saw.

    >>> calls = [OpenCall(Call("f", id="a"), after=("b",)), OpenCall(Call("f", id="b"))]
    >>> [open.call.id for open in in_effect_order(calls)]
    ['b', 'a']
    """
    if len(calls) < 2 or not any(open.after for open in calls):
        return calls
    ordered = []
    left = {open.call.id: open for open in calls}
    while left:
        free = (open for open in left.values() if left.keys().isdisjoint(open.after))
        first = next(free, next(iter(left.values())))  # only a damaged trace has none that is free
        ordered.append(left.pop(first.call.id))
    return ordered


def ran(state: State) -> tuple[Ran, ...]:
    """Each call that has run, with the arguments that its tool got, and whether it failed.

    It covers the whole run: calls that were compacted away, and the calls of sub-agents.

    >>> from fagent import Ask, Observe, fold, start
    >>> state = fold(start(), [Ask("Pay."), Act([Call("pay", id="c1")]), Observe("c1", "Paid.")])
    >>> ran(state)
    (Ran(call=Call(name='pay', arguments='{}', id='c1'), failed=False),)
    """
    view_of = state.view_of
    if view_of is not None:
        entries = ran(view_of.top)
        if not view_of.unseen:
            return entries
        return tuple(entry for entry in entries if entry.call.id not in view_of.unseen)
    return tuple(state.closed_calls)[::-1] + _ran_in_this_reply(state)


def _ran_in_this_reply(state: State) -> tuple[Ran, ...]:
    entries: list[Ran] = []
    for open in in_effect_order([open for open in state.open_calls if open.result is not None]):
        entries += open.ran
    for open in state.open_calls:
        if open.result is None and open.child is not None:
            entries += ran_inside(open)
    return tuple(entries)


def ran_inside(open: OpenCall) -> tuple[Ran, ...]:
    """What a call's sub-agent has run, with ids as the sub-agent's parent knows them.

    >>> ran_inside(OpenCall(Call("add")))
    ()
    """
    if open.child is None:
        return ()
    return with_child(open, open.child).ran + _as_inside(open, _ran_in_this_reply(open.child))


def with_child(open: OpenCall, child: State) -> OpenCall:
    """The call with its sub-agent's new state. Its `ran` keeps up with that one's closed calls.

    >>> from fagent import start
    >>> with_child(OpenCall(Call("helper")), start()).child.status
    'idle'
    """
    newly_closed = list(islice(child.closed_calls, len(child.closed_calls) - len(open.ran)))
    if not newly_closed:
        return evolve(open, child=child)
    return evolve(open, child=child, ran=open.ran + _as_inside(open, newly_closed[::-1]))


def _as_inside(open: OpenCall, entries: Sequence[Ran]) -> tuple[Ran, ...]:
    return tuple(
        Ran(evolve(call, id=address([open.call.id], call.id)), failed) for call, failed in entries
    )


def held(state: State) -> tuple[Held, ...]:
    """The calls that wait for a person, each with its reason. A verdict names the call's id.

    >>> from fagent import Ask, Hold, fold, start
    >>> state = fold(start(), [Ask("Pay."), Act([Call("pay", id="c1")]), Hold("c1", "too much")])
    >>> held(state)
    (Held(call=Call(name='pay', arguments='{}', id='c1'), reason='too much'),)
    """
    return tuple(_held_under(state, path=()))


def _held_under(state: State, path: tuple[str, ...]) -> Iterator[Held]:
    if state.status == "halted":
        return
    effect = state.held_effect
    if effect is not None:
        yield Held(evolve(effect.doubt.call, id=address(path, effect.hold_id)), effect.reason)
    for open in state.open_calls:
        if open.held is not None:
            yield Held(evolve(open.call, id=address(path, open.hold_id)), open.held)
        elif open.child is not None:
            yield from _held_under(open.child, (*path, open.call.id))
