"""A whole state in a form that the codec can store, for a trace that began from one."""

from dataclasses import dataclass, fields
from typing import Any

from pyrsistent import pmap, pset
from rpds import HashTrieMap, List

from fagent.core.decisions import Doubt
from fagent.core.errors import FormatError, UsageError
from fagent.core.history import as_history, steers_after
from fagent.core.messages import Call, Message, Usage, canonical
from fagent.core.state import INITIAL, HeldEffect, OpenCall, Ran, Setup, State, Status
from fagent.core.values import Json, frozen, make


@dataclass(frozen=True)
class Snapshot:
    """The keys of a state, with each of its collections as a tuple in a fixed order."""

    status: Status
    answer: str | None
    reason: str | None
    steps: int
    turn: int
    usage: Usage
    setup: Setup
    messages: tuple[Message, ...]
    data: Json
    question_index: int
    asked_keys: tuple[str, ...]
    reject_streak: tuple[int, int]
    edits: tuple[tuple[int, Message], ...]
    open_calls: tuple[OpenCall, ...]
    call_positions: tuple[tuple[str, int], ...]
    side_model_calls: int
    side_tool_calls: int
    unknown: str | None
    extra: Json  # the keys that a user's own decisions added
    steering: tuple[str, ...] = ()
    closed_calls: tuple[Ran, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    held_effect: HeldEffect | None = None
    effect_holds: int = 0
    thinking_children: int = 0


_KEYS = [part.name for part in fields(Snapshot) if part.name != "extra"]


def snapshot_of(state: State) -> Snapshot:
    """The state as a snapshot. Raises `FormatError` if the user's own values are not JSON.

    >>> snapshot_of(INITIAL).status
    'idle'
    """
    try:
        data = frozen(state.data, 'state["data"]')
        extra = frozen({key: item for key, item in state.items() if key not in INITIAL}, "state")
    except UsageError as error:
        raise FormatError(f"The first state cannot be stored. {error}") from None
    values = {key: getattr(state, key) for key in _KEYS}
    values.update(
        data=data,
        extra=extra,
        asked_keys=tuple(sorted(state.asked_keys)),
        edits=tuple(sorted(state.edits.items())),
        call_positions=tuple(sorted(state.call_positions.items())),
        closed_calls=tuple(state.closed_calls),
        doubts=tuple(sorted(state.doubts, key=repr)),
    )
    return make(Snapshot, **values)


def state_of(snapshot: Snapshot) -> State:
    """The inverse of `snapshot_of`.

    >>> state_of(snapshot_of(INITIAL)) == INITIAL
    True
    """
    values = {key: getattr(snapshot, key) for key in _KEYS}
    values.update(
        messages=as_history(snapshot.messages),
        steer_indices=steers_after(snapshot.messages, snapshot.question_index),
        asked_keys=pset(snapshot.asked_keys),
        edits=pmap(dict(snapshot.edits)),
        call_positions=HashTrieMap(dict(snapshot.call_positions)),
        closed_calls=List(snapshot.closed_calls),
        doubts=frozenset(snapshot.doubts),
    )
    return State.of({**snapshot.extra, **dict(INITIAL.items()), **values})


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored snapshot in today's form. Format 1 had other names, and knew less of each call."""
    if "open" not in stored:
        return stored
    renamed = {
        "open": "open_calls",
        "question": "question_index",
        "keys": "asked_keys",
        "rejected": "reject_streak",
    }
    snapshot = {renamed.get(key, key): value for key, value in stored.items()}
    snapshot["side_model_calls"], snapshot["side_tool_calls"] = snapshot.pop("aside")

    positions = dict.fromkeys(snapshot.pop("ids"), 0)
    calls = {}
    ran = []
    for message in snapshot["messages"]:
        for position, call in enumerate(message.get("calls", ())):
            positions[call["id"]] = position
            calls[call["id"]] = call
        if message.get("call_id") in calls:
            ran.append([calls[message["call_id"]], message.get("error", False)])
    snapshot["call_positions"] = sorted(positions.items())
    snapshot["closed_calls"] = ran[::-1]

    open_calls = [_upgraded_call(*numbered) for numbered in enumerate(snapshot["open_calls"])]
    snapshot["open_calls"] = open_calls
    snapshot["doubts"] = [open["doubt"] for open in open_calls if "doubt" in open]
    children = [open["child"] for open in open_calls if "child" in open]
    snapshot["thinking_children"] = sum(child["status"] == "thinking" for child in children)
    return snapshot


def _upgraded_call(position: int, stored: dict[str, Any]) -> dict[str, Any]:
    open = {**stored, "stage": position}
    call = open["call"]
    open["tool_decisions"] = open.pop("riders", [])
    if open.pop("approved", False):  # format 1 did not keep the reason, so take the default one
        open.update(holds=1, approvals=["needs approval"])
    if "held" in open:
        open.update(holds=1, hold_id=call["id"])
    if open.get("interrupted"):
        same = canonical(Call(call["name"], call["arguments"]))
        open.update(began=True, doubt={"call": {"name": same.name, "arguments": same.arguments}})
    if "result" in open:
        open["ran"] = [[call, open["result"].get("error", False)]]
    return open
