"""A whole state as JSON, for a trace that began from one."""

from dataclasses import dataclass, fields
from typing import Any

from pyrsistent import pmap, pset

from fagent.core.errors import FormatError, UsageError
from fagent.core.messages import Call, Message, Usage
from fagent.core.state import INITIAL, Setup, Slot, State, Status, indexed, update, with_unique_ids
from fagent.core.values import Json, frozen, make
from fagent.store.codec import codec


@dataclass(frozen=True)
class Snapshot:
    status: Status
    answer: str | None
    reason: str | None
    steps: int
    turn: int
    rejected: tuple[int, int]
    question: int
    usage: Usage
    aside: tuple[int, int]
    unknown: str | None
    setup: Setup
    messages: tuple[Message, ...]
    open: tuple[Slot, ...]
    edits: tuple[tuple[int, Message], ...]
    ids: tuple[str, ...]
    keys: tuple[str, ...]
    data: Json
    extra: Json  # keys that a user's own decisions added


_OURS = frozenset(field.name for field in fields(Snapshot)) - {"extra"}


def encode(state: State) -> Any:
    try:
        data = frozen(state["data"], 'state["data"]')
        extra = frozen({key: state[key] for key in state if key not in _OURS}, "state")
    except UsageError as error:
        raise FormatError(f"The first state cannot be stored. {error}") from None
    changed = {
        "data": data,
        "extra": extra,
        "keys": tuple(sorted(state["keys"])),
        "edits": tuple(sorted(state["edits"].items())),
        "ids": tuple(id for bucket in state["ids"][1] for id in bucket.split("/") if id),
    }
    return codec(Snapshot).encode(make(Snapshot, **{key: state[key] for key in _OURS} | changed))


def decode(data: Any) -> State:
    snapshot = codec(Snapshot).decode(data)
    _, ids = with_unique_ids([Call("", id=id) for id in snapshot.ids], INITIAL["ids"], 0)
    changed = {
        "data": pmap(snapshot.data),
        "messages": indexed(snapshot.messages),
        "keys": pset(snapshot.keys),
        "edits": pmap(dict(snapshot.edits)),
        "ids": ids,
    }
    ours = {key: getattr(snapshot, key) for key in _OURS}
    return update(INITIAL.update(pmap(snapshot.extra)), **ours | changed)
