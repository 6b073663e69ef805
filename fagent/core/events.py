"""Events: what a stream shows while an effect is under way. They are never part of a trace.

A stream always carries `Delta`. It carries the others only when its `include=` asks for them.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

from fagent.core.values import Json


@dataclass(frozen=True)
class Delta:
    """A piece of the model's text, as it arrives."""

    text: str


@dataclass(frozen=True)
class ReasoningDelta:
    """A piece of the model's reasoning."""

    text: str


@dataclass(frozen=True)
class ArgumentsDelta:
    """A piece of a call's arguments. `index` is the call's place in the `Act` that will follow."""

    index: int
    name: str
    text: str


@dataclass(frozen=True)
class Progress:
    """What a running tool reported with `context.progress`. In a sub-agent the id is a path."""

    call_id: str
    message: str = ""
    done: float | None = None
    total: float | None = None


@dataclass(frozen=True)
class ChildDelta:
    """A piece of a sub-agent's text. `call_id` is the path of the call that it works on."""

    call_id: str
    text: str


@dataclass(frozen=True)
class PartialAnswer:
    """A typed answer as far as it has arrived. It has not been checked yet."""

    value: Json = field(metadata={"stored_as": "answer"})  # "value" marks a user's own decision


Event: TypeAlias = Delta | ReasoningDelta | ArgumentsDelta | Progress | ChildDelta | PartialAnswer
