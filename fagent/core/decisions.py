"""Decisions: everything that can happen to a run. `transitions` says what each one does.

Fields marked `_remark()` say how a decision came about. They stay out of state and equality.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Annotated, Any, TypeAlias, TypeVar

from pyrsistent import pmap

from fagent.core.messages import (
    NO_USAGE,
    Call,
    Citation,
    File,
    HostedCall,
    Image,
    Message,
    Opaque,
    ToolSpec,
    Usage,
)
from fagent.core.values import Json, frozen, json_text, require_text

Decision: TypeAlias = Annotated[Any, "decision"]  # an instance of any type registered with `step`
NO_SETTINGS: Json = pmap()
T = TypeVar("T")


def _remark(default: T) -> T:
    return field(default=default, compare=False, repr=False, kw_only=True)


def _tuple_of(kind: type[T], items: Iterable[T]) -> tuple[T, ...]:
    found: Any = (None,) if isinstance(items, kind) else tuple(items)
    for item in found:
        if not isinstance(item, kind):
            raise TypeError(f"Expected a list of {kind.__name__}, not {repr(items)[:80]}.")
    return found  # type: ignore[no-any-return]


class _Brief:
    """A `repr` that leaves defaults out."""

    def __repr__(self: Any) -> str:
        shown = (f for f in fields(self) if f.repr and getattr(self, f.name) != f.default)
        inside = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in shown)
        return f"{type(self).__name__}({inside})"


@dataclass(frozen=True, repr=False)
class Configure(_Brief):
    """What the model is offered from here on."""

    model: str = ""
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    max_steps: int | None = None
    max_retries: int | None = None  # unusable replies in a row that may be tried again
    settings: Json = NO_SETTINGS
    output: str | None = None  # the answer's JSON Schema
    sources: tuple[str, ...] = ()  # sources of tools, listed before each question
    hidden: tuple[str, ...] = ()  # tools withheld until an `Offer`
    name: str = ""
    team: tuple["Configure", ...] = ()  # the agents that a `Handoff` may name

    def __post_init__(self) -> None:
        require_text("Configure", "system", self.system)
        tools, settings = _tuple_of(ToolSpec, self.tools), frozen(self.settings, "settings")
        names = {key: tuple(getattr(self, key)) for key in ("sources", "hidden", "team")}
        self.__dict__.update(names, tools=tools, settings=settings)


@dataclass(frozen=True, repr=False)
class Ask(_Brief):
    """The user speaks. A run asks a question with a `key` only once."""

    content: str
    images: Sequence[Image] = ()
    key: str | None = None
    files: Sequence[File] = ()

    def __post_init__(self) -> None:
        require_text("Ask", "content", self.content)
        require_text("Ask", "key", "" if self.key is None else self.key)
        self.__dict__["images"] = _tuple_of(Image, self.images)
        self.__dict__["files"] = _tuple_of(File, self.files)


@dataclass(frozen=True, repr=False)
class Rewrite(_Brief):
    """What rules changed in a request. None means unchanged; `requests.sent` rebuilds it."""

    system: str | None = None
    messages: tuple[range | Message, ...] | None = None  # ranges of the history, and new messages
    edits: tuple[tuple[int, Message], ...] = ()  # messages that are shown altered from now on
    tools: tuple[str | ToolSpec, ...] | None = None  # the names of offered tools, and new tools
    model: str | None = None
    settings: Json | None = None
    output: str | None = None  # "" for no schema


@dataclass(frozen=True, repr=False, init=False, kw_only=True)
class Reply(_Brief):
    """What the model's three decisions share."""

    usage: Usage = NO_USAGE
    opaque: Opaque | None = None
    request: Rewrite | None = None
    reasoning: str = _remark("")  # the model's reasoning, as readable text
    hosted: tuple[HostedCall, ...] = _remark(())  # what the provider's own tools did
    citations: tuple[Citation, ...] = _remark(())
    raw: str = _remark("")  # the reply as written, where a protocol parsed it
    model: str = _remark("")  # who answered, by the provider's account
    seconds: float = _remark(0.0)
    ruled: bool = _remark(False)  # a rule answered in the model's place
    altered: bool = _remark(False)  # a rule changed what the model answered


@dataclass(frozen=True, repr=False)
class Act(Reply):
    """The model calls tools."""

    calls: Sequence[Call]
    text: str = ""

    def __post_init__(self) -> None:
        require_text("Act", "text", self.text)
        self.__dict__["calls"] = _tuple_of(Call, self.calls)


@dataclass(frozen=True, repr=False)
class Finish(Reply):
    """The model answers. A `reason` marks an answer that a limit brought forward."""

    text: str
    _: KW_ONLY
    reason: str | None = None

    def __post_init__(self) -> None:
        require_text("Finish", "text", self.text)


@dataclass(frozen=True, repr=False)
class Reject(Reply):
    """A reply that cannot be used. The model is shown `text` as its own, and told the reason.

    A `final` one, such as a refusal, halts the run: asking again would only cost the same again.
    """

    reason: str
    text: str = ""
    final: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, repr=False)
class Observe(_Brief):
    """A tool returns. Its `decisions` apply, in call order, when the reply's last call closes."""

    call_id: str
    content: str
    error: bool = False
    _: KW_ONLY
    images: Sequence[Image] = ()
    files: Sequence[File] = ()
    decisions: Sequence[Decision] = ()
    request: Call | None = None  # the call as run, where a rule rewrote it
    seconds: float = _remark(0.0)
    ruled: bool = _remark(False)  # a rule answered in the tool's place
    altered: bool = _remark(False)  # a rule changed what the tool answered

    def __post_init__(self) -> None:
        require_text("Observe", "content", self.content)
        self.__dict__.update(images=_tuple_of(Image, self.images), decisions=tuple(self.decisions))
        self.__dict__["files"] = _tuple_of(File, self.files)


@dataclass(frozen=True, repr=False)
class Hold(_Brief):
    """A call waits for a person. An `interrupted` one began, and its outcome is unknown."""

    call_id: str
    reason: str
    interrupted: bool = False


@dataclass(frozen=True, repr=False)
class Approve(_Brief):
    """A held call may run, with other `arguments` if they are given."""

    call_id: str
    arguments: Mapping[str, Any] | str | None = field(default=None, metadata={"as": str | None})

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, str | None):
            self.__dict__["arguments"] = json_text(self.arguments)


@dataclass(frozen=True, repr=False)
class Deny(_Brief):
    """A held call will not run, and the model is told why."""

    call_id: str
    reason: str = ""


@dataclass(frozen=True, repr=False)
class Halt(_Brief):
    """The run stops with no answer. It may `withdraw` messages from the current question back."""

    reason: str = "halted"
    withdraw: int = 0  # 1 takes the current turn out of the history, and 2 the message before too
    usage: Usage = NO_USAGE
    ruled: bool = _remark(False)
    altered: bool = _remark(False)


@dataclass(frozen=True, repr=False)
class Resume(_Brief):
    """A halted run goes on."""


@dataclass(frozen=True, repr=False)
class Nudge(_Brief):
    """The model gets a turn with no new question, as in a log where it speaks first or twice."""


@dataclass(frozen=True, repr=False)
class SetData(_Brief):
    """Set one key of `state["data"]` to a JSON value."""

    key: str
    value: Json

    def __post_init__(self) -> None:
        require_text("SetData", "key", self.key)
        self.__dict__["value"] = frozen(self.value, f"data[{self.key!r}]")


@dataclass(frozen=True, repr=False)
class Offer(_Brief):
    """Show and withhold the agent's tools, by name."""

    add: Sequence[str] = ()
    remove: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.__dict__.update(add=_tuple_of(str, self.add), remove=_tuple_of(str, self.remove))


@dataclass(frozen=True, repr=False)
class Listed(_Brief):
    """A source says which tools it has. None means the same as before."""

    source: str
    tools: Sequence[ToolSpec] | None = None

    def __post_init__(self) -> None:
        if self.tools is not None:
            self.__dict__["tools"] = _tuple_of(ToolSpec, self.tools)


@dataclass(frozen=True, repr=False)
class Compact(_Brief):
    """A summary takes the place of the messages before `upto`. The current question stays."""

    summary: str
    upto: int
    usage: Usage = NO_USAGE
    seconds: float = _remark(0.0)


@dataclass(frozen=True, repr=False)
class Handoff(_Brief):
    """Another agent of the team takes over, on the same history."""

    to: str


@dataclass(frozen=True, repr=False)
class Child(_Brief):
    """A decision for the sub-agent that works on a call."""

    call_id: str
    decision: Decision


@dataclass(frozen=True, repr=False)
class Unknown(_Brief):
    """A stored decision whose type is not registered here: it can be shown, but not run on."""

    name: str
    json: str


ON_CALL = (Observe, Hold, Approve, Deny)  # their `call_id` may be a path into a sub-agent


def innermost(decision: Decision) -> tuple[tuple[str, ...], Decision]:
    """The calls that lead to a sub-agent, and the decision that is meant for it."""
    path: tuple[str, ...] = ()
    while type(decision) is Child:
        path, decision = (*path, decision.call_id), decision.decision
    return path, decision
