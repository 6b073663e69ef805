"""Results whose decisions clash with those of another call of the same reply.

Only one of two such decisions can take effect. The call that comes second is told that its own did
not, so that the model never hears of a success that did not happen.
"""

from fagent.core.calls import start_together
from fagent.core.decisions import Decision, Handoff, Observe, SetData, addressed, innermost
from fagent.core.state import State, open_call, within
from fagent.core.values import evolve
from fagent.loop.jobs import Job


def without_clashes(job: Job, decision: Decision, state: State) -> Decision:
    """The decision, or a failure in its place if it clashes with a result that `state` has."""
    path, result = innermost(decision)
    if type(result) is not Observe or not result.decisions:
        return decision
    state = within(state, path)
    for own in result.decisions:
        text = None
        if type(own) is Handoff:
            text = _why_no_handoff(state)
        elif type(own) is SetData and getattr(job.target.kind, "takes_context", False):
            text = _why_no_change(state, result, own)
        if text is not None:
            return addressed(path, evolve(result, content=text, error=True, decisions=()))
    return decision


def _why_no_handoff(state: State) -> str | None:
    for other in state.open_calls:
        for theirs in other.tool_decisions:
            if type(theirs) is Handoff:
                return f"Not handed over: another call of this reply handed over to {theirs.to}."
    return None


def _why_no_change(state: State, result: Observe, own: SetData) -> str | None:
    """The tool may have built its value on the old one, and so would wipe out the other's."""
    open = open_call(state, result.call_id)
    for other in state.open_calls:
        if open is None or not other.tool_decisions or not start_together(open, other):
            continue
        for theirs in other.tool_decisions:
            if type(theirs) is SetData and theirs.key == own.key and theirs.value != own.value:
                return (
                    f"{result.content}\n[The tool ran, but its change to {own.key!r} was not kept: "
                    "another call changed it at the same time.]"
                )
    return None
