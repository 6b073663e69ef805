"""What each decision does to the state.

    idle, done, halted --Ask--> thinking --Finish--> done
                                 |  ^  \\--Reject--> thinking
                               Act  | the last Observe or Deny
                                 v  |
                                acting <--Hold, Approve--> waiting

A reply's calls wait in `open`. Their results join the history together, in call order, so the order
of arrival never shows. A limit or a `Halt` leads to `halted`, and `Resume` or a higher limit leads
back. An `Ask` in mid-turn closes the open calls first, so every call has exactly one result.
"""

from collections.abc import Callable  # noqa: I001 (it would give each decision a line)
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pyrsistent import pmap

from fagent.core import setups
from fagent.core.decisions import (
    Act, Approve, Ask, Child, Compact, Configure, Decision, Deny, Finish, Halt, Handoff, Hold,
    Listed, Nudge, Observe, Offer, Reject, Reply, Resume, SetData, Unknown, innermost,
)  # fmt: skip
from fagent.core.messages import NO_USAGE, Message
from fagent.core.state import (
    INITIAL,
    OpenCall,
    State,
    held,
    indexed,
    spent,
    update,
    with_unique_ids,
)
from fagent.core.step import define, refuse, step
from fagent.core.text import clip
from fagent.core.values import evolve, make

D = TypeVar("D")


def _on(kind: type[D]) -> Callable[[Callable[[State, D], State]], None]:
    return lambda transition: define(kind, transition)


def _say(messages: Any, role: str, content: str, **more: Any) -> Any:
    return messages.append(make(Message, role=role, content=content, at=len(messages), **more))


# The user


@_on(Ask)
def _ask(state: State, ask: Ask) -> State:
    if state["status"] == "waiting":
        calls = ", ".join(f"{clip(call.name)} ({clip(call.id)})" for call, _ in held(state))
        refuse(state, ask, f"Approve or Deny the held calls first: {calls}")
    if ask.key is not None:
        if ask.key in state["asked_keys"]:
            refuse(state, ask, "a question with this key has been asked already")
        state = state.set("asked_keys", state["asked_keys"].add(ask.key))
    if state["open_calls"]:
        state = _close(state.set("status", "halted"), tuple(map(_abandoned, state["open_calls"])))
    messages = state["messages"]
    asked = _say(messages, "user", ask.content, images=ask.images, files=ask.files)
    return _new_turn(state, messages=asked, question_index=len(messages))


@_on(Nudge)
def _nudge(state: State, nudge: Nudge) -> State:
    if state["status"] not in ("idle", "done"):
        refuse(state, nudge, "the turn is not over")
    return _new_turn(state)


def _new_turn(state: State, **changes: Any) -> State:
    fresh = {
        "status": "thinking",
        "answer": None,
        "reason": None,
        "steps": 0,
        "reject_streak": (0, 0),
    }
    return update(state, **fresh, setup=setups.to_relist(state["setup"]), **changes)


def _abandoned(slot: OpenCall) -> OpenCall:
    text = "Interrupted: this call has no result, and may or may not have taken effect."
    return slot if slot.result is not None else _answered(slot, text, True)


# The model


def _replied(state: State, reply: Reply, turn: int, **changes: Any) -> State:
    if state["status"] != "thinking":
        refuse(state, reply, "the model speaks after an Ask, or when every call has its result")
    if reply.usage is not NO_USAGE:
        changes["usage"] = state["usage"] + reply.usage
    if reply.request is not None and reply.request.edits:
        changes["edits"] = state["edits"].update(dict(reply.request.edits))
    return update(state, steps=state["steps"] + 1, turn=turn + 1, **changes)


@_on(Act)
def _act(state: State, act: Act) -> State:
    if not act.calls:
        refuse(state, act, "it has no calls; to answer, use Finish")
    calls, ids = with_unique_ids(act.calls, state["ids"], turn := state["turn"])
    sent = None if act.request is None else act.request.tools
    allowed = None if sent is None else tuple(t if isinstance(t, str) else t.name for t in sent)
    messages = _say(state["messages"], "assistant", act.text, calls=calls, opaque=act.opaque)
    slots = tuple([make(OpenCall, call=call, allowed=allowed) for call in calls])
    return _replied(state, act, turn, messages=messages, open_calls=slots, ids=ids, status="acting")


@_on(Finish)
def _finish(state: State, finish: Finish) -> State:
    messages = _say(state["messages"], "assistant", finish.text, opaque=finish.opaque)
    ending = {"status": "done", "answer": finish.text, "reason": finish.reason}
    return _replied(state, finish, state["turn"], messages=messages, **ending)


@_on(Reject)
def _reject(state: State, reject: Reject) -> State:
    messages, turn, (since, until) = state["messages"], state["turn"], state["reject_streak"]
    since = since if until == turn else turn
    retries = turn + 1 - since
    if reject.text.strip():  # providers refuse an empty turn
        messages = _say(messages, "assistant", reject.text, opaque=reject.opaque)
    messages = _say(messages, "user", reject.reason, note=True, error=True)
    state = _replied(state, reject, turn, messages=messages, reject_streak=(since, turn + 1))
    if reject.final:
        return update(state, status="halted", reason=clip(reject.reason, 500))
    most = state["setup"].speaker.max_retries
    if most is not None and retries > most:
        why = f"{retries} unusable replies in a row; the last: {clip(reject.reason, 200)}"
        return update(state, status="halted", reason=why)
    return _within_steps(state)


# Calls


def _on_call(kind: type[D]) -> Callable[[Callable[[State, OpenCall, D], OpenCall]], None]:
    """Define a decision by what it does to the slot of its call."""
    return lambda change: define(kind, partial(_to_call, change))


def _to_call(
    change: Callable[[State, OpenCall, Any], OpenCall], state: State, decision: Any
) -> State:
    outer, slash, inner = decision.call_id.partition("/")
    if slash:
        return step(state, Child(outer, evolve(decision, call_id=inner)))
    slots = state["open_calls"]
    for at, slot in enumerate(slots):
        if slot.call.id == outer and slot.result is None:
            changed = change(state, slot, decision)
            if type(decision) is Child:
                state = _charged(state, slot, changed, decision)
            return _settled(state, (*slots[:at], changed, *slots[at + 1 :]))
    ids = clip(", ".join(slot.call.id for slot in slots if slot.result is None), 200)
    refuse(state, decision, f"no open call has that id (open: {ids or 'none'})")


@_on_call(Observe)
def _observe(state: State, slot: OpenCall, observe: Observe) -> OpenCall:
    if observe.decisions:  # refuse a bad one now, and not when some other call closes
        _ride(update(state, status="thinking", open_calls=()), observe.decisions)
    content = observe.content
    if slot.edited:
        content = f"[A person changed the arguments to {slot.call.arguments}]\n{content}"
    closed = _answered(slot, content, observe.error, observe.images, observe.decisions)
    return (
        evolve(closed, result=evolve(closed.result, files=observe.files))
        if observe.files
        else closed
    )


@_on_call(Hold)
def _hold(state: State, slot: OpenCall, hold: Hold) -> OpenCall:
    if slot.held is not None:
        refuse(state, hold, "that call is held already")
    return evolve(slot, held=hold.reason, interrupted=hold.interrupted, approved=False)


@_on_call(Approve)
def _approve(state: State, slot: OpenCall, approve: Approve) -> OpenCall:
    _require_held(state, slot, approve)
    if approve.arguments is not None:
        slot = evolve(slot, call=evolve(slot.call, arguments=approve.arguments), edited=True)
        if not slot.call.readable:
            refuse(state, approve, "the new arguments are not a JSON object")
    return evolve(slot, held=None, interrupted=False, approved=True)


@_on_call(Deny)
def _deny(state: State, slot: OpenCall, deny: Deny) -> OpenCall:
    _require_held(state, slot, deny)
    outcome = "Interrupted with an unknown outcome, and not run again" if slot.interrupted else ""
    text = outcome or "Denied, so it did not run"
    return _answered(slot, f"{text}: {deny.reason}" if deny.reason else f"{text}.", True)


@_on_call(Child)
def _child(state: State, slot: OpenCall, child: Child) -> OpenCall:
    if slot.held is not None:
        refuse(state, child, "that call is held")
    return evolve(slot, child=step(INITIAL if slot.child is None else slot.child, child.decision))


def _require_held(state: State, slot: OpenCall, decision: Decision) -> None:
    if slot.held is None:
        refuse(state, decision, "that call is not held; held(state) lists those that are")


def _answered(
    slot: OpenCall, content: str, error: bool, images: Any = (), riders: Any = ()
) -> OpenCall:
    call = slot.call
    result = make(
        Message, role="tool", content=content, call_id=call.id, name=call.name, error=error,
        images=images,
    )  # fmt: skip
    return make(OpenCall, call=call, result=result, tool_decisions=riders)


def _charged(state: State, before: OpenCall, after: OpenCall, child: Child) -> State:
    """The parent's state, counting what its sub-agent has just spent."""
    was, now = spent(before.child or INITIAL), spent(after.child or INITIAL)
    aside = tuple(
        own + new - old for own, new, old in zip(state["side_calls"], now, was, strict=True)
    )
    usage = getattr(innermost(child)[1], "usage", NO_USAGE)
    if after.child is not None and after.child["unknown"]:
        state = state.set("unknown", after.child["unknown"])
    return update(state, side_calls=aside, usage=state["usage"] + usage)


def _settled(state: State, slots: tuple[OpenCall, ...]) -> State:
    for slot in reversed(slots):
        if slot.result is None:
            status = "halted" if state["status"] == "halted" else _status_of(slots)
            return update(state, open_calls=slots, status=status)
    return _close(state, slots)


def _status_of(slots: tuple[OpenCall, ...]) -> str:
    return "acting" if any(slot.runnable for slot in reversed(slots)) else "waiting"


def _close(state: State, slots: tuple[OpenCall, ...]) -> State:
    messages = state["messages"]
    riders: tuple[Decision, ...] = ()
    for slot in slots:
        messages = messages.append(evolve(slot.result, at=len(messages)))
        riders += slot.tool_decisions
    status = "halted" if state["status"] == "halted" else "thinking"
    closed = update(state, messages=messages, open_calls=(), status=status)
    return _within_steps(_ride(closed, riders) if riders else closed)


def _ride(state: State, riders: Any) -> State:
    for rider in riders:
        if isinstance(rider, Ask | Act | Reject):
            refuse(state, rider, "a tool cannot speak for the user or call tools for the model")
        # Of the decisions that would end the turn, the first does.
        if state["status"] == "thinking" or not isinstance(rider, Finish | Halt):
            state = step(state, rider)
    return state


# Stopping and going on


def _out_of_steps(state: State) -> str | None:
    most = state["setup"].speaker.max_steps
    return f"reached max_steps={most}" if most is not None and state["steps"] >= most else None


def _within_steps(state: State) -> State:
    why = _out_of_steps(state)
    halts = why is not None and state["status"] == "thinking"
    return update(state, status="halted", reason=why) if halts else state


@_on(Halt)
def _halt(state: State, halt: Halt) -> State:
    if state["status"] not in ("thinking", "acting", "waiting"):
        refuse(state, halt, "there is no turn to halt")
    if halt.withdraw:
        messages, first = state["messages"], state["question_index"] + 1 - halt.withdraw
        gone = range(first, state["question_index"])
        if not 0 <= first <= state["question_index"] or any(
            messages[at].role != "user" for at in gone
        ):
            refuse(state, halt, "only unanswered questions can go with the current one")
        kept = indexed(islice(messages, first))
        state = update(state, messages=kept, question_index=first, open_calls=(), edits=pmap())
    return update(state, status="halted", reason=halt.reason, usage=state["usage"] + halt.usage)


def why_stuck(state: State) -> str | None:
    """Why a `Resume` would be refused, or None."""
    if state["status"] != "halted":
        return "only a halted run resumes"
    if state["question_index"] >= len(state["messages"]):
        return "its question was withdrawn; Ask another"
    if not state["open_calls"] and (why := _out_of_steps(state)):
        return f"it {why}; run it on with agent.replace(max_steps=...)"
    return None


@_on(Resume)
def _resume(state: State, resume: Resume) -> State:
    if why := why_stuck(state):
        refuse(state, resume, why)
    status = _status_of(state["open_calls"]) if state["open_calls"] else "thinking"
    return update(state, status=status, reason=None, reject_streak=(0, 0))


# Configuration and data


@_on(Configure)
def _configure(state: State, config: Configure) -> State:
    if state["status"] == "halted" and state["reason"] == _out_of_steps(state):
        state = update(state, status="thinking", reason=None)
    return _within_steps(state.set("setup", setups.configured(state, config)))


@_on(Handoff)
def _handoff(state: State, handoff: Handoff) -> State:
    return state.set("setup", setups.handed_off(state, handoff))


@_on(Listed)
def _listed(state: State, listed: Listed) -> State:
    return state.set("setup", setups.relisted(state, listed))


@_on(Offer)
def _offer(state: State, offer: Offer) -> State:
    return state.set("setup", setups.offered(state, offer))


@_on(SetData)
def _set_data(state: State, decision: SetData) -> State:
    return state.set("data", state["data"].set(decision.key, decision.value))


@_on(Compact)
def _compact(state: State, compact: Compact) -> State:
    messages, upto, question = state["messages"], compact.upto, state["question_index"]
    if state["open_calls"] or not 0 < upto <= len(messages):
        refuse(state, compact, f"it needs 0 < upto <= {len(messages)} and no open calls")
    if upto < len(messages) and messages[upto].role == "tool":
        refuse(state, compact, "it would part a call from its result")
    text = f"Summary of the conversation so far:\n{compact.summary}"
    head = [Message("user", text, note=True), *([messages[question]] if question < upto else [])]
    return update(
        state,
        messages=indexed([*head, *islice(messages, upto, None)]),
        question_index=max(question - upto, 0) + 1,
        edits=pmap(),
        usage=state["usage"] + compact.usage,
        side_calls=(state["side_calls"][0] + 1, state["side_calls"][1]),
    )


@_on(Unknown)
def _unknown(state: State, unknown: Unknown) -> State:
    return state.set("unknown", state["unknown"] or unknown.name)
