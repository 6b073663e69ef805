"""How a run works. This is the file to read first.

A run is a list of *decisions*: the user asks, the model calls a tool, the tool returns. The *state*
is what those decisions add up to, and `step(state, decision)` gives the next one. `step` is pure.
So a stored list of decisions gives back every state that the run was ever in, and a run can go on
from any of them. Replay, forking and resuming are all just that.

The state's `status` says what the run waits for:

    status     the run waits for         which comes as               and leads to
    --------   -----------------------   --------------------------   -------------------------
    idle       a question                Ask                          thinking
    thinking   the model's reply         Act, which has calls         acting
                                         Finish, which is an answer   done
                                         Reject, which is unusable    thinking
    acting     the results of calls      Observe                      thinking, after the last
                                         Hold                         waiting, if none can run
    waiting    a person's verdict        Approve                      acting
                                         Deny, which is a result      as Observe does
    done       another question          Ask                          thinking
    halted     a question, or to go on   Ask, Resume                  thinking, acting, waiting

`Halt`, or a limit, stops a run that is thinking, acting or waiting. Any other pair of a state and a
decision raises `InvalidDecision`.

Nothing here does anything. `effects(state)` says, as data, what the state waits for: a `Think` or
an `Invoke`. `perform`, in `loop/`, lets the agent's rules judge an effect, takes it to the model or
the tool, and returns the next decision. The whole loop is:

    while todo := effects(state):
        state = step(state, perform(todo[0], state, agent))

**Calls.** The calls of a reply wait in `state.open_calls`, and each result is put with its call.
When the last one has a result, they all join the history together, in call order. So the order in
which results arrive never shows, and a request never holds a call without its result.

**Sub-agents.** A sub-agent is a whole `State` inside its parent's open call. Its decisions come
wrapped, as `Child(call_id, decision)`, and the same `step` applies them to that inner state.

**Holds.** A rule may hold a call for a person. Nothing waits in memory for the answer, as the hold
is only a fact in the state. Say that a sub-agent works on the call "c1", and wants to pay:

    Child("c1", Hold("c2", ...))    The inner state is waiting. So "c1" cannot run, and the outer
                                    state is waiting too. It has no effects, and `run` returns.
    Approve("c1/c2")                `held(state)` gave that path. It is short for
                                    Child("c1", Approve("c2")). Both states are acting again, so
                                    the next effect is Invoke(c1, inner=Invoke(c2)). The rules
                                    judge it again, and the approval lifts the hold it answered.
    Child("c1", Observe("c2", ...)) The payment has run, and the sub-agent thinks again.
    Child("c1", Finish(...))        The sub-agent is done.
    Observe("c1", ...)              Its answer becomes the result of "c1".

The main transitions are below. The others are in `verdicts.py` (holds and doubts), `stopping.py`,
`setups.py` (the agent and its tools) and `editing.py` (data and summaries). Each is registered
just as you would register one of your own.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import accumulate
from typing import Any, Protocol

from fagent.core import calls
from fagent.core.decisions import (
    Act,
    Ask,
    Child,
    Configure,
    Decision,
    Doubt,
    Finish,
    Halt,
    Observe,
    Reject,
    Reply,
    Steer,
    addressed,
    innermost,
)
from fagent.core.errors import InvalidDecision
from fagent.core.history import with_message, with_new_message
from fagent.core.messages import NO_USAGE, canonical
from fagent.core.state import INITIAL, OpenCall, Ran, State, open_call, spent
from fagent.core.text import clip
from fagent.core.transitions import is_decision, refuse, transitions
from fagent.core.values import evolve, make


@transitions.attach
def step(state: State, decision: Decision) -> State:
    """The state after a decision. It is pure. Add a type of your own with `@step.register`.

    >>> step(start(), Ask("2 + 2?")).status
    'thinking'
    """
    next_state: State = transitions.find(type(decision))(state, decision)
    return next_state


def fold(state: State, decisions: Iterable[Decision]) -> State:
    """The state after all the decisions.

    >>> fold(start(), [Ask("2 + 2?"), Finish("4")]).answer
    '4'
    """
    return reduce(step, decisions, state)


def scan(state: State, decisions: Iterable[Decision]) -> Iterator[State]:
    """Every state on the way, lazily, beginning with `state` itself.

    >>> [state.status for state in scan(start(), [Ask("2 + 2?"), Finish("4")])]
    ['idle', 'thinking', 'done']
    """
    return accumulate(decisions, step, initial=state)


class Configured(Protocol):
    """An agent, as far as the core knows one."""

    @property
    def config(self) -> Configure: ...


def start(agent: Configured | None = None) -> State:
    """The first state: empty, or configured for an agent.

    >>> start().status
    'idle'
    """
    return INITIAL if agent is None else step(INITIAL, agent.config)


# The user asks


@step.register
def _ask(state: State, ask: Ask) -> State:
    if state.status == "waiting":
        names = ", ".join(f"{clip(call.name)} ({clip(call.id)})" for call, _ in calls.held(state))
        refuse(state, ask, f"Approve or Deny the held calls first: {names}")
    if ask.key is not None:
        if ask.key in state.asked_keys:
            refuse(state, ask, "a question with this key has been asked already")
        state = evolve(state, asked_keys=state.asked_keys.add(ask.key))
    if state.open_calls or state.steering:
        state = _abandon_open_calls(state)
    messages = with_new_message(
        state.messages, role="user", content=ask.content, images=ask.images, files=ask.files
    )
    state = evolve(state, messages=messages, question_index=len(state.messages), steer_indices=())
    return thinking_afresh(state)


def _abandon_open_calls(state: State) -> State:
    why = "Interrupted: this call has no result, and may or may not have taken effect."
    closed = [calls.failed(open, why) if open.result is None else open for open in state.open_calls]
    # A repeat that was approved and never began leaves the first try in doubt.
    begun = [open for open in state.open_calls if open.began]
    doubts = state.doubts | {Doubt(canonical(open.call), key=open.key) for open in begun}
    state = evolve(state, doubts=doubts)
    # As halted, so that a tool's `Finish` does not answer the question that is being left.
    return _close_calls(evolve(state, status="halted", thinking_children=0), tuple(closed))


def thinking_afresh(state: State) -> State:
    """The state at the start of a question. Its sources of tools are to be listed again."""
    setup = state.setup
    if setup.speaker.sources:
        setup = evolve(setup, stale=setup.speaker.sources)
    return evolve(
        state,
        status="thinking",
        answer=None,
        reason=None,
        steps=0,
        reject_streak=(0, 0),
        held_effect=None,
        setup=setup,
    )


@step.register
def _steer(state: State, steer: Steer) -> State:
    if state.status in ("idle", "done", "halted"):
        return step(state, Ask(steer.text))
    state = evolve(state, steering=(*state.steering, steer.text))
    if state.open_calls or steer.late:
        return state  # it joins the history when the calls close, or when the reply has come
    return with_steering_delivered(state)


def with_steering_delivered(state: State) -> State:
    """The state with the user's waiting messages in its history. After an answer they are asked."""
    if not state.steering:
        return state
    texts = state.steering
    state = evolve(state, steering=())
    if state.status == "done":
        return fold(state, [Steer(text) for text in texts])
    messages = state.messages
    for text in texts:
        messages = with_new_message(messages, role="user", content=text, steering=True)
    added = range(len(state.messages), len(messages))
    return evolve(state, messages=messages, steer_indices=(*state.steer_indices, *added))


# The model replies


@step.register
def _act(state: State, act: Act) -> State:
    if not act.calls:
        refuse(state, act, "it has no calls; to answer, use Finish")
    open_calls, positions = calls.opened(state, act)
    messages = with_new_message(
        state.messages,
        role="assistant",
        content=act.text,
        calls=tuple([open.call for open in open_calls]),
        opaque=act.opaque,
    )
    return after_reply(
        state,
        act,
        status="acting",
        messages=messages,
        open_calls=open_calls,
        call_positions=positions,
    )


@step.register
def _finish(state: State, finish: Finish) -> State:
    messages = with_new_message(
        state.messages, role="assistant", content=finish.text, opaque=finish.opaque
    )
    done = after_reply(
        state, finish, status="done", messages=messages, answer=finish.text, reason=finish.reason
    )
    return with_steering_delivered(done)


def after_reply(state: State, reply: Reply, **changes: Any) -> State:
    """The state with these changes, and with the reply counted."""
    if state.status != "thinking":
        refuse(state, reply, "the model speaks after an Ask, or when every call has its result")
    if reply.usage is not NO_USAGE:
        changes["usage"] = state.usage + reply.usage
    if reply.request is not None and reply.request.edits:
        changes["edits"] = state.edits.update(dict(reply.request.edits))
    return evolve(state, steps=state.steps + 1, turn=state.turn + 1, **changes)


# A call gets its result


@step.register
def _observe(state: State, observe: Observe) -> State:
    if "/" in observe.call_id:
        return step_in_sub_agent(state, observe)
    open = unfinished_call(state, observe, observe.call_id)
    if observe.call_id not in (open.call.id, open.hold_id):
        refuse(state, observe, f"it answers an earlier hold; the call's id is {open.call.id!r}")
    for decision in observe.decisions:
        if isinstance(decision, Ask | Steer | Act | Reject) or not is_decision(decision):
            refuse(state, decision, "a tool cannot speak for the user or call tools for the model")

    if observe.counts_as_run and (open.doubt or observe.settles):
        state = evolve(state, doubts=state.doubts - {open.doubt, observe.settles})
    if observe.doubt is not None:
        state = evolve(state, doubts=state.doubts | {observe.doubt})
    return with_open_call(state, open, _observed(open, observe))


def _observed(open: OpenCall, observe: Observe) -> OpenCall:
    content = observe.content
    if open.edited:
        content = f"[A person changed the arguments to {open.call.arguments}]\n{content}"
    result = calls.result_message(open, content, observe.error)
    if observe.images or observe.files:
        result = evolve(result, images=observe.images, files=observe.files)
    if open.child is not None:
        ran = calls.ran_inside(open)
    elif observe.counts_as_run or open.began:
        call = observe.request or open.call
        if observe.validated is not None:
            call = evolve(call, arguments=observe.validated)
        ran = (Ran(call, observe.error),)
    else:
        ran = ()
    return make(
        OpenCall,
        call=open.call,
        stage=open.stage,
        holds=open.holds,
        result=result,
        tool_decisions=observe.decisions,
        after=observe.after,
        ran=ran,
    )


def unfinished_call(state: State, decision: Decision, call_id: str) -> OpenCall:
    """The call that a decision is about. The decision is refused unless that call has no result."""
    open = open_call(state, call_id)
    if open is None or open.result is not None:
        ids = ", ".join(other.call.id for other in state.open_calls if other.result is None)
        refuse(state, decision, f"no open call has that id (open: {clip(ids, 200) or 'none'})")
    return open


def with_open_call(state: State, before: OpenCall, after: OpenCall) -> State:
    """The state with one open call changed. If that was the last result due, the calls close."""
    if before.child is not after.child:
        change = _models_thinking(after.child) - _models_thinking(before.child)
        state = evolve(state, thinking_children=state.thinking_children + change)
    if len(state.open_calls) == 1 and after.result is not None:
        return _close_calls(state, (after,))
    open_calls = list(state.open_calls)
    open_calls[state.call_positions[before.call.id]] = after
    status = calls.status_of(open_calls)
    if status is None:
        return _close_calls(state, tuple(open_calls))
    if state.status == "halted" or state.held_effect is not None:
        status = state.status
    return evolve(state, open_calls=tuple(open_calls), status=status)


def _close_calls(state: State, finished: tuple[OpenCall, ...]) -> State:
    """Move a reply's results into the history, and apply the decisions that came with them."""
    messages = state.messages
    for open in finished:
        messages = with_message(messages, open.result)  # type: ignore[arg-type]
    in_order = calls.in_effect_order(finished)
    closed_calls = state.closed_calls
    for open in in_order:
        for entry in open.ran:
            closed_calls = closed_calls.push_front(entry)
    state = evolve(
        state,
        status="halted" if state.status == "halted" else "thinking",
        messages=messages,
        open_calls=(),
        closed_calls=closed_calls,
        held_effect=None,
    )
    steering = state.steering
    for open in in_order:
        if open.tool_decisions:
            state = with_tool_decisions(
                evolve(state, steering=()), open, is_only_call=len(finished) == 1
            )
    if steering:
        state = with_steering_delivered(evolve(state, steering=steering))
    return halted_if_out_of_steps(state)


def with_tool_decisions(state: State, open: OpenCall, is_only_call: bool) -> State:
    """The state after the decisions that came with one result.

    Another call of the reply can make one of them senseless, as a `Handoff` does an `Offer` of the
    last agent's tool. That is no reason to lose the results, so such a decision is passed over.
    """
    for decision in open.tool_decisions:
        if isinstance(decision, Finish | Halt) and state.status != "thinking":
            continue  # of the decisions that would end the work on a question, the first does
        try:
            state = step(state, decision)
        except InvalidDecision:
            if is_only_call:
                raise
    return state


def why_out_of_steps(state: State) -> str | None:
    """The reason to halt if the model has had all its calls for this question, or else None."""
    most = state.setup.speaker.max_steps
    if most is not None and state.steps >= most:
        return f"reached max_steps={most}"
    return None


def halted_if_out_of_steps(state: State) -> State:
    """The state, halted if the model would be next and may not be called again."""
    reason = why_out_of_steps(state)
    if reason is not None and state.status == "thinking":
        return evolve(state, status="halted", reason=reason)
    return state


# A sub-agent takes a step


@step.register
def _child(state: State, child: Child) -> State:
    if "/" in child.call_id:
        return step_in_sub_agent(state, child)
    open = unfinished_call(state, child, child.call_id)
    if open.held is not None:
        refuse(state, child, "that call is held")
    before = INITIAL if open.child is None else open.child
    after = step(before, child.decision)

    # What a sub-agent spends, and what it leaves in doubt, counts for its parent too.
    model_calls_before, tool_calls_before = spent(before)
    model_calls, tool_calls = spent(after)
    decision = innermost(child)[1]
    state = evolve(
        state,
        usage=state.usage + getattr(decision, "usage", NO_USAGE),
        side_model_calls=state.side_model_calls + model_calls - model_calls_before,
        side_tool_calls=state.side_tool_calls + tool_calls - tool_calls_before,
        doubts=_doubts_after_child(state, before, after, decision),
        unknown=state.unknown or after.unknown,
    )
    return with_open_call(state, open, calls.with_child(open, after))


def _doubts_after_child(
    state: State, before: State, after: State, decision: Decision
) -> frozenset[Doubt]:
    """The parent's doubts, less those that a sub-agent has just settled, plus its new ones."""
    if after.doubts is before.doubts:
        return state.doubts
    settled = before.doubts - after.doubts
    if isinstance(decision, Observe) and decision.settles and decision.counts_as_run:
        settled |= {decision.settles}  # it may be the doubt of another sub-agent
    return (state.doubts - settled) | after.doubts


def step_in_sub_agent(state: State, decision: Decision) -> State:
    """Step a decision whose id is a path, such as `Approve("c1/c2")`, as the `Child` it means."""
    return step(state, addressed(*innermost(decision)))


def _models_thinking(child: State | None) -> int:
    if child is None:
        return 0
    return 1 if child.status == "thinking" else child.thinking_children
