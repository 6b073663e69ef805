"""What can be worked out about a run from its states alone. Experiments are built on these."""

from collections.abc import Iterator

from fagent.core.decisions import Compact, Decision, Deny, Hold, Observe, Reply, innermost
from fagent.core.effects import Effect, Invoke, request
from fagent.core.requests import sent
from fagent.core.state import OpenCall, State, open_call, within
from fagent.core.values import evolve
from fagent.core.views import view_for


def outermost(state: State) -> State:
    """The state of the whole run, given the state that a rule or a tool is shown.

    Inside a sub-agent, a rule is shown the sub-agent's state.

    >>> from fagent import start
    >>> outermost(start()).status
    'idle'
    """
    return state if state.view_of is None else state.view_of.top


def marks(state: State) -> dict[str, bool]:
    """Whether each tool of the state's agent and its team is read-only, by the tool's name.

    If two teammates have tools of one name, it is read-only only if both mark it so.

    >>> from fagent import Configure, ToolSpec, start, step
    >>> tools = (ToolSpec("look"), ToolSpec("pay"))
    >>> marks(step(start(), Configure(tools=tools, read_only=("look",))))
    {'look': True, 'pay': False}
    """
    setup = state.setup
    found: dict[str, bool] = {}
    for owner in (setup.agent, *setup.agent.team, *setup.listed):
        for spec in owner.tools or ():  # type: ignore[attr-defined]
            is_marked = spec.name in owner.read_only  # type: ignore[attr-defined]
            found[spec.name] = is_marked and found.get(spec.name, True)
    return found


def shown_to_rules(state: State, decision: Decision) -> list[tuple[State, Effect]]:
    """What one more rule of the top agent would have been shown, before `decision` was made.

    For a reply, that is the request as it was sent. For a result, it is the call as it ran. For a
    sub-agent's decision, the call of the sub-agent comes first. The list is empty for a decision
    that answers no effect, such as a question or a person's verdict.

    >>> from fagent import Act, Ask, Call, fold, start
    >>> state = fold(start(), [Ask("Pay."), Act([Call("pay", id="c1")])])
    >>> [effect.call for _, effect in shown_to_rules(state, Observe("c1", "Paid."))]
    [Call(name='pay', arguments='{}', id='c1')]
    """
    path, inner = innermost(decision)
    own = within(state, path)
    effect: Effect | None = None
    open = None
    if isinstance(inner, Reply):
        effect = sent(state, decision)
    elif isinstance(inner, Compact) and own.status == "thinking":
        effect = request(own)
    elif isinstance(inner, Observe | Hold | Deny):
        open = open_call(own, inner.call_id)
        if open is None or not open.runnable:
            return []
        effect = _invoke_of(open, inner)
    elif not path or own.status != "idle":
        return []

    shown = []
    if open is not None or (effect is not None and not path):
        assert effect is not None
        shown.append((_view(state, path, open), effect))
    for depth in reversed(range(len(path))):
        parent = open_call(within(state, path[:depth]), path[depth])
        assert parent is not None
        effect = Invoke(parent.call, effect, approvals=parent.approvals)
        shown.insert(0, (_view(state, path[:depth], parent), effect))
    return shown


def _invoke_of(open: OpenCall, decision: Decision) -> Invoke:
    call = open.call
    if isinstance(decision, Observe):
        call = decision.request or call
        if decision.validated is not None:
            call = evolve(call, arguments=decision.validated)
    return Invoke(call, approvals=open.approvals)


def _view(top: State, path: tuple[str, ...], viewer: OpenCall | None) -> State:
    """The top agent's rules see a sub-agent's state, with its parents' `data` under its own."""
    view = view_for(within(top, path), viewer, top, path)
    for parent in _parents_upwards(top, path):
        view = evolve(view, data=parent.data.update(view.data))
    return view


def _parents_upwards(top: State, path: tuple[str, ...]) -> Iterator[State]:
    for depth in reversed(range(len(path))):
        parent = within(top, path[:depth])
        yield view_for(parent, open_call(parent, path[depth]), top, path[:depth])
