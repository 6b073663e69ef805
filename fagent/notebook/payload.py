"""Traces as the data that explorer.js draws.

A step holds only what changed, and traces that begin alike hold their beginning once, so the size
is linear in the run. Fields that are empty are left out.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from pyrsistent import PVector

from fagent.core import decisions as d
from fagent.core.errors import UsageError
from fagent.core.messages import Message
from fagent.core.requests import sent
from fagent.core.state import INITIAL, Setup, State, in_common
from fagent.core.values import evolve, json_text
from fagent.render.moments import (
    Moment,
    awaited,
    call_text,
    cost_text,
    message_words,
    moments,
    preview,
)
from fagent.render.text import headline
from fagent.trace import Trace

Offers = dict[tuple[Any, ...], int]  # each request less its messages, and its number

# These only add to the end of the history, and set no data but by `SetData`.
_PLAIN = {d.Ask, d.Act, d.Finish, d.Reject, d.Observe, d.Hold, d.Approve, d.Deny, d.SetData}
_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def packed(traces: Sequence[Trace[Any]]) -> str:
    """The traces as JSON, deflated, in base64."""
    if odd := [type(trace).__name__ for trace in traces if not isinstance(trace, Trace)]:
        raise UsageError(
            f"The explorer takes traces, not a {odd[0]}. Spread a list with *, and wrap a state "
            "in Trace(state=...)."
        )
    offers: Offers = {}
    branches = [_branch(trace, traces[:at], offers) for at, trace in enumerate(traces)]
    data = f'{{"branches":[{",".join(branches)}],"offers":{_json(list(offers))}}}'
    return b64encode(zlib.compress(data.encode())).decode()


def _branch(trace: Trace[Any], earlier: Sequence[Trace[Any]], offers: Offers) -> str:
    alike = [_shared(trace, other) for other in earlier]
    shared = max(alike, default=0)
    title = _json(headline(trace.state, len(trace), "decision"))
    parent = _json(alike.index(shared) if shared else None)
    # Each step becomes text at once: kept as objects, they would slow the garbage collector.
    steps = ",".join(map(_json, _steps(trace, shared, offers)))
    return f'{{"title":{title},"parent":{parent},"shared":{shared},"steps":[{steps}]}}'


def _shared(a: Trace[Any], b: Trace[Any]) -> int:
    """How many states two traces begin with in common."""
    same = (x is y or (x == y and repr(x) == repr(y)) for x, y in zip(a, b, strict=False))
    return 1 + sum(takewhile(bool, same)) if a.states[0] == b.states[0] else 0


def _steps(trace: Trace[Any], shared: int, offers: Offers) -> Iterator[dict[str, Any]]:
    """A step for each state that is not shared: the decision that led to it, and what changed."""
    start = max(shared - 1, 0)
    first = trace.states[start]
    if not shared:
        opening = {"who": "start", "tone": "aside", "waits": awaited(first)}
        yield opening | {"changes": list(_changes(INITIAL, first))} | _history(None, first)
    seen: set[tuple[str, ...]] = {()}  # the agents whose history the page has
    for moment, state in moments(trace, start):
        known = moment.path in seen
        seen.add(moment.path)
        applied = _applied(moment)
        before = moment.before if known else None
        history = _history(before, moment.after, moment.decision, appends=applied is not None)
        fields = {
            "scope": "/".join(moment.path),
            "kind": moment.kind,
            "who": moment.who,
            "tone": moment.tone,
            "text": moment.text,
            "calls": [call_text(call) for call in moment.calls],
            "call": moment.call and (moment.call.name, moment.call.arguments),
            "notes": moment.notes,
            "halt": moment.halt,
            "cost": cost_text(moment.usage),
            "tokens": moment.usage.input,
            "seconds": round(moment.seconds, 3),
            "raw": isinstance(moment.decision, d.Reply) and moment.decision.raw,
            "changes": list(_changes(moment.before, moment.after, applied)),
            "waits": awaited(state),
            "sent": _request(moment, offers),
        }
        yield {name: value for name, value in fields.items() if value} | history


def _history(
    before: State | None, after: State, decision: d.Decision = None, appends: bool = False
) -> dict[str, Any]:
    """How many messages were dropped from the end and which were added; the same for edits."""
    if before is None:
        return {"fresh": True} | _history(INITIAL, after)
    old, new = before["messages"], after["messages"]
    change: dict[str, Any] = {}
    if old is not new:
        kept = len(old) if appends else in_common(old, new)
        change["added"] = [message_words(new[at]) for at in range(kept, len(new))]
        if kept < len(old):
            change["dropped"] = len(old) - kept
    if before["edits"] is not after["edits"]:
        request = getattr(decision, "request", None)
        if isinstance(request, d.Rewrite):
            change["edits"] = [(at, message_words(m)) for at, m in request.edits]
        else:
            change["allEdits"] = [
                (at, message_words(m)) for at, m in sorted(after["edits"].items())
            ]
    return change


def _applied(moment: Moment) -> list[d.Decision] | None:
    """The decisions that a step may have applied, if all are of types whose reach is known.

    Then the state need not be searched for changes, which would cost more as it grows.
    """
    found = [
        moment.decision,
        *(rider for slot in moment.before["open_calls"] for rider in slot.tool_decisions),
    ]
    if type(moment.decision) is d.Observe:
        found += moment.decision.decisions
    return found if all(type(decision) in _PLAIN for decision in found) else None


def _request(moment: Moment, offers: Offers) -> dict[str, Any] | None:
    """What the model was sent. Its messages stay ranges of the history, as they are stored."""
    reply = moment.decision
    if not isinstance(reply, d.Reply) or reply.ruled:
        return None
    rewrite = reply.request
    bare = evolve(reply, request=evolve(rewrite, messages=None)) if rewrite else reply
    think = sent(moment.before, bare)
    tools = tuple([(t.name, t.description, t.parameters) for t in think.tools])
    settings = json_text(think.settings) if think.settings else ""
    offer = (think.model, think.system, tools, settings, think.output)
    grown = len(moment.after["messages"]) - len(think.messages)  # by the reply itself
    request: dict[str, Any] = {"offer": offers.setdefault(offer, len(offers)), "grown": grown}
    if rewrite is not None:
        names = ("system", "messages", "tools", "model", "settings", "output")
        request["ruled"] = [name for name in names if getattr(rewrite, name) is not None]
        if rewrite.messages is not None:
            request["pieces"] = [
                message_words(p) if isinstance(p, Message) else {"from": p.start, "to": p.stop}
                for p in rewrite.messages
            ]
    return request


def _changes(
    before: State, after: State, applied: list[d.Decision] | None = None
) -> Iterator[tuple[str, str]]:
    keys: list[Any] = ["status", "answer", "reason"]  # the rest of the core's keys are bookkeeping
    if applied is None:
        keys += ["data", *sorted({*before, *after} - {*INITIAL}, key=str)]
    elif touched := {each.key for each in applied if type(each) is d.SetData}:
        data = ({k: s["data"][k] for k in touched if k in s["data"]} for s in (before, after))
        yield from _changed("data", *data)
    for key in keys:
        if (old := before.get(key)) is not (new := after.get(key)):
            yield from _changed(str(key), old, new)
    if before["setup"] is not after["setup"]:
        yield from _changed("", _setup(before["setup"]), _setup(after["setup"]))


def _setup(setup: Setup) -> dict[str, Any]:
    names = ("name", "model", "system", "settings", "output", "max_steps")
    tools = ", ".join(spec.name for spec in setup.tools)
    return {name: getattr(setup.speaker, name) for name in names} | {"tools": tools}


def _changed(name: str, old: Any, new: Any) -> Iterator[tuple[str, str]]:
    """The parts of a value that changed, each in a few words whatever its size."""
    if old is new:
        return
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in sorted({*old, *new}, key=str):
            part = f"{name}[{key!r}]" if name else key
            if key in old and key in new:
                yield from _changed(part, old[key], new[key])
            else:
                yield part, _brief(new[key]) if key in new else "removed"
    elif isinstance(old, PVector) and isinstance(new, PVector) and _grew(old, new):
        yield name, f"+ {_brief(new[len(old) :])}"
    elif type(old) is not type(new) or old != new:
        yield name, _brief(new) if old in (None, "") else f"{_brief(old)} → {_brief(new)}"


def _grew(old: "PVector[Any]", new: "PVector[Any]") -> bool:
    return len(old) < len(new) and old == new[: len(old)]


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) and value else preview(value, 20)
    return text if len(text) <= 300 else f"{text[:300]}…"
