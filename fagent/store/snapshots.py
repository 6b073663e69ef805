"""A whole state as JSON, for a trace that began from one."""

from dataclasses import dataclass, field, fields
from typing import Any

from pyrsistent import pmap, pset

from fagent.core.errors import FormatError, UsageError
from fagent.core.messages import Call, Message, Usage
from fagent.core.state import (
    INITIAL,
    OpenCall,
    Setup,
    State,
    Status,
    indexed,
    update,
    with_unique_ids,
)
from fagent.core.values import Json, frozen, make
from fagent.store.codec import codec


@dataclass(frozen=True)
class Snapshot:
    status: Status
    answer: str | None
    reason: str | None
    steps: int
    turn: int
    reject_streak: tuple[int, int] = field(metadata={"stored_as": "rejected"})
    question_index: int = field(metadata={"stored_as": "question"})
    usage: Usage
    side_calls: tuple[int, int] = field(metadata={"stored_as": "aside"})
    unknown: str | None
    setup: Setup
    messages: tuple[Message, ...]
    open_calls: tuple[OpenCall, ...] = field(metadata={"stored_as": "open"})
    edits: tuple[tuple[int, Message], ...]
    ids: tuple[str, ...]
    asked_keys: tuple[str, ...] = field(metadata={"stored_as": "keys"})
    data: Json
    extra: Json  # keys that a user's own decisions added


_OURS = frozenset(part.name for part in fields(Snapshot)) - {"extra"}


def encode(state: State) -> Any:
    try:
        data = frozen(state["data"], 'state["data"]')
        extra = frozen({key: state[key] for key in state if key not in _OURS}, "state")
    except UsageError as error:
        raise FormatError(f"The first state cannot be stored. {error}") from None
    changed = {
        "data": data,
        "extra": extra,
        "asked_keys": tuple(sorted(state["asked_keys"])),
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
        "asked_keys": pset(snapshot.asked_keys),
        "edits": pmap(dict(snapshot.edits)),
        "ids": ids,
    }
    ours = {key: getattr(snapshot, key) for key in _OURS}
    return update(INITIAL.update(pmap(snapshot.extra)), **ours | changed)
