"""Exchanges with the world: what was asked of it, and what it answered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from fagent.core.decisions import Observe
from fagent.core.effects import Invoke, ListTools, Think
from fagent.core.events import Event
from fagent.core.messages import Call, Message
from fagent.core.text import clip
from fagent.core.values import Json, evolve, frozen
from fagent.loop.jobs import Job
from fagent.render.diff import brief
from fagent.testing.recordings.pasts import Past
from fagent.tools.results import to_text


@dataclass(frozen=True)
class Custom:
    """An effect of a user's own type, as text."""

    name: str
    fields: str


@dataclass(frozen=True)
class UnrecordedRequest:
    """A request that a trace does not hold, such as that for a summary. Its place identifies it."""

    path: tuple[str, ...]
    turn: int
    data: Json = field(hash=False)


@dataclass(frozen=True)
class Failure:
    """An exception, by the names of its class and of that class's bases."""

    kinds: tuple[str, ...]
    message: str
    status: int | None = None  # of a `ModelError`
    retryable: bool = False
    began: bool = False  # the world may have been changed


Asked: TypeAlias = Think | Call | ListTools | Custom | UnrecordedRequest


@dataclass(eq=False)
class Exchange:
    """One request and its answer, which is a decision or a `Failure`."""

    asked: Asked
    answer: Any = None
    events: Sequence[Event] | None = None  # what was streamed before the answer
    inner: list["Lane"] = field(default_factory=list)  # runs made by the tool or model itself
    case: tuple[str, ...] = ()  # tells apart equal requests that are made at once
    optional: bool = False  # it may be left unused

    # What happened while it was under way, which a replay must wait for
    steers: int = 0  # if the user steered: how often the run had been steered by its end
    cancelled: bool = False

    # For a model call
    question: str = ""  # a digest of the user's question, if a rule kept it from the request
    new_messages: Sequence[Message] = ()  # those that the file had not held before

    # For a tool call
    past: Past | None = None  # the calls that ran before it
    past_is_guess: bool = False  # format 1 did not keep the past
    max_chars: int | None = None  # the tool's limit, if the result was cut
    sources: Mapping[str, str] = field(default_factory=dict)  # see inner_prompts.py
    unverified: bool = False  # a change in those sources was accepted

    # For an exchange of a trace
    index: int = 0  # of its answer
    concluded: bool = False  # rules have changed the answer, and the original is gone

    @property
    def took_effect(self) -> bool:
        """Whether its call succeeded, or may have."""
        if isinstance(self.answer, Observe):
            return not self.answer.error or self.answer.doubt is not None
        return not isinstance(self.answer, Failure) or self.answer.began

    @property
    def reached_tool(self) -> bool:
        """False for a call that was invalid, or that named no tool."""
        answer = self.answer
        if not isinstance(answer, Observe) or not answer.error:
            return True
        return answer.ran is not False and not answer.content.startswith(_REFUSALS_OF_FORMAT_1)


_REFUSALS_OF_FORMAT_1 = ("Invalid arguments for ", "The arguments for ", "There is no tool named ")

Lane: TypeAlias = list[Exchange]  # one agent's part of one conversation, in order


def all_lanes(lanes: Sequence[Lane]) -> Iterator[Lane]:
    """The lanes, and those of the runs inside their tools and models, at any depth."""
    for lane in lanes:
        yield lane
        for exchange in lane:
            if exchange.inner:
                yield from all_lanes(exchange.inner)


def asked_by(job: Job) -> Asked:
    """What a job asks of the world, as a value that no caller can change."""
    effect = job.effect
    if isinstance(effect, Think):
        return _frozen_request(effect)
    if isinstance(effect, Invoke):
        return job.written or effect.call  # recordings match a call as it was written
    if isinstance(effect, ListTools):
        return effect
    return Custom(type(effect).__name__, to_text(effect))


def _frozen_request(think: Think) -> Think:
    if isinstance(think.messages, list):
        think = evolve(think, messages=tuple(think.messages))
    if isinstance(think.tools, list):
        think = evolve(think, tools=tuple(think.tools))
    if isinstance(think.settings, dict):
        think = evolve(think, settings=frozen(think.settings, "settings"))
    return think


def described(asked: Asked) -> str:
    """A request in a few words.

    >>> described(Think(turn=2)), described(Call("add", {"a": 1}))
    ('model call 3', 'the call add {"a": 1}')
    """
    if isinstance(asked, Think):
        return f"model call {asked.turn + 1}"
    if isinstance(asked, Call):
        return f"the call {clip(brief(asked), 120)}"
    if isinstance(asked, Custom):
        return f"the effect {clip(f'{asked.name} {asked.fields}', 120)}"
    return f"the effect {clip(repr(asked), 120)}"
