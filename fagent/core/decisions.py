"""Decisions: everything that can happen to a run. `step.py` says what each one does.

A field made by `_remark` says how a decision came about. It is stored with the decision, but two
decisions that differ only in their remarks are equal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, Field, dataclass, field
from typing import Any, ClassVar, Protocol, TypeVar

from fagent.core.fields import Checked, checked
from fagent.core.freezing import freeze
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
from fagent.core.values import Json, evolve, frozen, json_text

T = TypeVar("T")
NO_SETTINGS: Json = freeze({})


class Decision(Protocol):
    """One of the dataclasses below, or a dataclass of your own that is registered with `step`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]


def _remark(default: T) -> T:
    return field(default=default, compare=False, repr=False, kw_only=True)


# What the user decides


@checked
class Ask(Checked):
    """The user asks a question. A run asks a question with a `key` only once."""

    content: str
    images: Sequence[Image] = ()
    key: str | None = None
    files: Sequence[File] = ()


@checked
class Steer(Checked):
    """The user adds a message while the agent works. If the agent has stopped, it is a question.

    `late` says that the model was already replying, so the message waits for that reply.
    """

    text: str
    _: KW_ONLY
    late: bool = False


@checked
class Nudge(Checked):
    """The model replies with no new question, as in a log where it speaks first or twice."""


# What the model decides


@dataclass(frozen=True, repr=False)
class Rewrite:
    """What rules changed in a request. None means unchanged. `sent` rebuilds the request."""

    system: str | None = None
    messages: tuple[range | Message, ...] | None = None  # ranges of the history, and new messages
    edits: tuple[tuple[int, Message], ...] = ()  # messages that are shown altered from now on
    tools: tuple[str | ToolSpec, ...] | None = None  # the names of offered tools, and new tools
    model: str | None = None
    settings: Json | None = None
    output: str | None = None  # "" for no schema

    __repr__ = Checked.__repr__


@checked
class Reply(Checked):
    """What `Act`, `Finish` and `Reject` share."""

    _: KW_ONLY
    usage: Usage = NO_USAGE
    opaque: Opaque | None = None
    request: Rewrite | None = None
    reasoning: str = _remark("")  # the model's reasoning, as readable text
    hosted: tuple[HostedCall, ...] = _remark(())  # what the provider's own tools did
    citations: tuple[Citation, ...] = _remark(())
    raw: str = _remark("")  # the reply as written, where a protocol parsed it
    model: str = _remark("")  # who replied, by the provider's account
    seconds: float = _remark(0.0)
    ruled: bool = _remark(False)  # a rule replied in the model's place
    altered: bool = _remark(False)  # a rule changed what the model replied
    thens: int = _remark(0)  # if it was altered: how many functions of `Then` it went through


@checked
class Act(Reply):
    """The model calls tools."""

    calls: Sequence[Call]
    text: str = ""


@checked
class Finish(Reply):
    """The model answers. It has a `reason` if a limit made it answer early."""

    text: str
    _: KW_ONLY
    reason: str | None = None


@checked
class Reject(Reply):
    """A reply that cannot be used. The model is shown `text` as its own, and told the reason.

    A `final` one, such as a refusal, halts the run: asking again would only cost the same again.
    """

    reason: str
    text: str = ""
    _: KW_ONLY
    final: bool = False


# What becomes of a call


@checked
class Doubt(Checked):
    """A call that began, and whose outcome nobody knows. The `call` has no id.

    `key` is the `context.key` that it had. `effect` says that the call stands for an effect of the
    user's own, and is no call of the model's.
    """

    call: Call
    key: str = _remark("")
    effect: bool = False
    rewritten: Call | None = _remark(None)  # the call as it ran, if a rule rewrote it


@checked
class Observe(Checked):
    """A call gets its result. The tool's `decisions` apply when the reply's last call closes."""

    call_id: str
    content: str
    error: bool = False
    _: KW_ONLY
    images: Sequence[Image] = ()
    files: Sequence[File] = ()
    decisions: Sequence[Decision] = ()
    request: Call | None = None  # the call, if a rule rewrote it
    after: Sequence[str] = ()  # the ids of later calls of the reply whose results this call saw
    validated: str | None = _remark(None)  # the arguments that the tool got, if they differed
    doubt: Doubt | None = _remark(None)  # set if the call may yet take effect, as after a timeout
    settles: Doubt | None = _remark(None)  # the doubt that this result of a retry ends
    ran: bool | None = _remark(None)  # whether `ran(state)` lists it; by default, unless `ruled`
    seconds: float = _remark(0.0)
    ruled: bool = _remark(False)  # a rule answered in the tool's place
    altered: bool = _remark(False)  # a rule changed what the tool answered

    @property
    def counts_as_run(self) -> bool:
        """Whether the tool ran, or a rule stood in for it."""
        return not self.ruled if self.ran is None else self.ran

    thens: int = _remark(0)  # if it was altered: how many functions of `Then` it went through


@checked
class Interrupt(Checked):
    """A call began, and the run was cut short before its result came. It is now in doubt.

    `key` is the call's `context.key`. For an effect of the user's own, `effect` describes it.
    If the result did come, but a rule put a decision such as `Halt` in its place, that is `then`.
    """

    call_id: str
    key: str = _remark("")
    effect: Call | None = None
    then: Decision | None = None


@checked
class Hold(Checked):
    """A call waits for a person. An `interrupted` one is in doubt, or is the retry of one that is.

    `call_id` is the id that the verdict must name. A call's second hold has an id such as `c1~2`.
    """

    call_id: str
    reason: str
    interrupted: bool = False
    doubt: Doubt | None = _remark(None)


@checked
class Approve(Checked):
    """A held call may run, with other `arguments` if they are given. `by` says who decided."""

    call_id: str
    arguments: Mapping[str, Any] | str | None = field(default=None, metadata={"as": str | None})
    by: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, str | None):
            self.__dict__["arguments"] = json_text(self.arguments)


@checked
class Deny(Checked):
    """A call will not run, and the model is told why. `by` says who decided."""

    call_id: str
    reason: str = ""
    by: str = ""
    ruled: bool = _remark(False)  # a rule refused the call, which was not held


@checked
class Child(Checked):
    """A decision for the sub-agent that works on a call."""

    call_id: str
    decision: Decision


# The decisions whose `call_id` may be a path into a sub-agent, such as "outer/inner".
ON_CALL = (Observe, Hold, Approve, Deny, Interrupt)


# Stopping and going on


@checked
class Halt(Checked):
    """The run stops with no answer. It may take back messages that no model should see."""

    reason: str = "halted"
    withdraw: int = 0  # 1 takes back the current question and all after it; 2 the one before too
    usage: Usage = NO_USAGE
    _: KW_ONLY
    steers: Sequence[int] = ()  # the indices of steering messages to take back
    ruled: bool = _remark(False)
    altered: bool = _remark(False)


@checked
class Resume(Checked):
    """A halted run goes on."""


# Configuration and data


@checked
class Configure(Checked):
    """What the model is offered from here on.

    Its remarks are its marks: they say which calls may overlap. No model is sent them.
    """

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
    read_only: tuple[str, ...] = _remark(())  # tools that change nothing in the world
    sub_agents: tuple[str, ...] = _remark(())  # tools that are agents
    alone: tuple[str, ...] = _remark(())  # tools that never overlap another call of their reply
    parallel: bool | None = _remark(None)
    ordered: bool = _remark(False)  # its runs keep law 11, unlike a log or a trace of format 1

    def same_as(self, other: "Configure") -> bool:
        """Whether the two are equal, and have the same marks too."""
        return self is other or (self == other and self._marks() == other._marks())

    def without_marks(self) -> "Configure":
        """The part of the configuration that can change what a model replies."""
        team = tuple(mate.without_marks() for mate in self.team)
        return evolve(
            self, team=team, read_only=(), sub_agents=(), alone=(), parallel=None, ordered=False
        )

    def _marks(self) -> list[object]:
        own: list[object] = [self.read_only, self.sub_agents, self.alone, self.parallel]
        return own + [mate._marks() for mate in self.team]


@checked
class Listed(Checked):
    """A source says which tools it has. None means the same as before.

    Its `instructions` are added to the system prompt.
    """

    source: str
    tools: Sequence[ToolSpec] | None = None
    instructions: str = ""
    read_only: tuple[str, ...] = _remark(())
    idempotent: tuple[str, ...] = _remark(())


@checked
class Offer(Checked):
    """Show and withhold the agent's tools, by name."""

    add: Sequence[str] = ()
    remove: Sequence[str] = ()


@checked
class Handoff(Checked):
    """Another agent of the team takes over, on the same history."""

    to: str


@checked
class SetData(Checked):
    """Set one key of `state["data"]` to a JSON value."""

    key: str
    value: Any = field(metadata={"as": Json})

    def __post_init__(self) -> None:
        self.__dict__["value"] = frozen(self.value, f"data[{self.key!r}]")


@checked
class Compact(Checked):
    """A summary takes the place of the messages before `upto`. The current question stays."""

    summary: str
    upto: int
    usage: Usage = NO_USAGE
    seconds: float = _remark(0.0)


@checked
class Unknown(Checked):
    """A stored decision whose type is not registered here. It can be shown, but not run on."""

    name: str
    json: str


def innermost(decision: Decision) -> tuple[tuple[str, ...], Any]:
    """The ids of the calls that lead to a sub-agent, and the decision that is meant for it.

    A decision can reach a sub-agent in two ways, and this reads both.

    >>> innermost(Child("outer", Resume()))
    (('outer',), Resume())
    >>> innermost(Deny("outer/inner"))
    (('outer',), Deny(call_id='inner'))
    """
    path: tuple[str, ...] = ()
    while isinstance(decision, Child):
        path += tuple(decision.call_id.split("/"))
        decision = decision.decision
    if isinstance(decision, ON_CALL) and "/" in decision.call_id:
        *outer, call_id = decision.call_id.split("/")
        return (*path, *outer), evolve(decision, call_id=call_id)
    return path, decision


def addressed(path: Sequence[str], decision: Decision) -> Decision:
    """A sub-agent's decision, as the top agent steps it. This is the inverse of `innermost`.

    >>> addressed(["outer"], Resume())
    Child(call_id='outer', decision=Resume())
    """
    for call_id in reversed(path):
        decision = Child(call_id, decision)
    return decision


def address(path: Sequence[str], call_id: str) -> str:
    """A call's id as the top agent knows it.

    >>> address(["outer"], "inner")
    'outer/inner'
    """
    return "/".join((*path, call_id))
