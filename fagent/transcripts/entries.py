"""The neutral entries that every format yields, and that `folding` turns into a trace."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from fagent.core.messages import (
    NO_USAGE,
    Call,
    Citation,
    File,
    HostedCall,
    Image,
    Opaque,
    ToolSpec,
    Usage,
)
from fagent.transcripts.fields import Record, Untrusted
from fagent.transcripts.neighbours import Neighbours


class Said(NamedTuple):
    """A message of a log.

    Its role is `user`, `assistant`, `tool`, `system`, `developer` or `notice`. A notice asks no
    new question: the agent's program wrote it, or the user added it while the agent worked.
    """

    role: str
    content: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    name: str = ""  # of the tool, on a result
    error: bool | None = None  # None where the log does not say whether the call failed
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    opaque: Opaque | None = None
    reasoning: str = ""
    hosted: tuple[HostedCall, ...] = ()
    citations: tuple[Citation, ...] = ()
    usage: Usage = NO_USAGE
    model: str = ""
    seconds: float = 0.0
    labels: str = "{}"  # its other keys as JSON, for an export to the same format


class Setup(NamedTuple):
    """What the model is offered from here on. None means as before."""

    system: str | None = None
    model: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    name: str | None = None


class Summary(NamedTuple):
    """A compaction: this text takes the place of the messages so far."""

    text: str


class Stop(NamedTuple):
    """The turn ended with no answer, as when the user interrupted it or the model's API failed."""

    reason: str


class Note(NamedTuple):
    """Something in the log that is no part of the agent's conversation, and what it held."""

    what: str
    content: Untrusted = None
    fault: str = ""  # the place and the cause, if it stands for something that is misshapen


class SubAgent(NamedTuple):
    """The conversation of a sub-agent that worked on a call."""

    call_id: str
    entries: "Sequence[Entry]"


Entry: TypeAlias = Said | Setup | Summary | Stop | Note | SubAgent


class Run(NamedTuple):
    """One run of a log. `meta` has its scores and ids, under the log's own keys."""

    entries: Sequence[Entry]
    meta: Mapping[str, Untrusted] = {}


class Format(NamedTuple):
    """A format in which one JSON object holds one or more whole runs.

    A bare list of messages is given to it as `{"messages": [...]}`. `long_list` names the key of a
    list of runs, and the keys that those runs need. If a file has them before the list, the list
    comes as an iterator, and is never in memory whole.
    """

    name: str
    recognises: Callable[[Record], bool]
    runs: Callable[[Record, Neighbours], Iterable[Run]]
    long_list: tuple[str, tuple[str, ...]] | None = None


class Line(NamedTuple):
    """One of the values in a file, with its place, such as "line 3"."""

    place: str
    value: Untrusted


class StreamFormat(NamedTuple):
    """A format in which a run is spread over many JSON objects, such as the lines of a file."""

    name: str
    recognises: Callable[[Record], bool]  # asked about each of the first few objects
    runs: Callable[[Iterable[Line], Neighbours], Iterable[Run]]
