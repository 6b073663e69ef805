"""What a call sees (law 11).

A reply's results join the history only when its last call closes. But a call, and each rule that
judges it, must know what the calls before it did: a cap on refunds has to see the first refund when
it judges the second. So they are given a *view*: a state with the finished results at the end of
its messages, and with their changes to `data`. No view is ever part of a trace.
"""

from fagent.core import calls
from fagent.core.decisions import address
from fagent.core.state import OpenCall, State, ViewOf
from fagent.core.step import with_tool_decisions
from fagent.core.values import evolve


def view_for(state: State, viewer: OpenCall | None, top: State, path: tuple[str, ...]) -> State:
    """The state as a call sees it. In a sub-agent, `path` leads from the `top` state to `state`.

    >>> from fagent import Act, Ask, Call, Observe, fold, start
    >>> act = Act([Call("add", id="c1"), Call("pay", id="c2")])
    >>> state = fold(start(), [Ask("Buy tea."), act, Observe("c1", "Added.")])
    >>> view_for(state, state.open_calls[1], state, ()).messages[-1].content
    'Added.'
    """
    seen: list[OpenCall] = []
    unseen: list[str] = []
    if viewer is not None and len(state.open_calls) > 1:
        for other in [open for open in state.open_calls if open.result is not None]:
            if other.stage == viewer.stage and calls.start_together(viewer, other):
                unseen.append(address(path, other.call.id))
            else:
                seen.append(other)
    if not (seen or unseen or path):
        return state

    view = evolve(state, view_of=ViewOf(state, top, frozenset(unseen)))
    if not seen:
        return view
    messages = state.messages.extend([open.result for open in seen])  # type: ignore[misc]
    with_decisions = [open for open in seen if open.tool_decisions]
    if not with_decisions:
        return evolve(view, messages=messages)
    closed = evolve(state, messages=messages, open_calls=(), status="thinking")
    for open in calls.in_effect_order(seen):
        closed = with_tool_decisions(closed, open, is_only_call=False)
    return evolve(view, messages=messages, data=closed.data)


def later_results_seen(state: State, viewer: OpenCall) -> tuple[str, ...]:
    """The ids of the calls that stand after this one in the reply, and whose results it sees.

    There are some only if this call had to wait, as a held call does.

    >>> from fagent import Act, Ask, Call, Observe, fold, start
    >>> act = Act([Call("pay", id="c1"), Call("add", id="c2")])
    >>> state = fold(start(), [Ask("Buy tea."), act, Observe("c2", "Added.")])
    >>> later_results_seen(state, state.open_calls[0])
    ('c2',)
    """
    later = state.open_calls[state.call_positions[viewer.call.id] + 1 :]
    finished = [open for open in later if open.result is not None]
    return tuple(open.call.id for open in finished if not calls.start_together(viewer, open))
