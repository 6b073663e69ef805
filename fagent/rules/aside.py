"""`set_aside` shows the model a stub for a result, and `read_result` reads the whole."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, overload

from fagent.core.effects import Think
from fagent.core.errors import ToolError, UsageError
from fagent.core.messages import Message
from fagent.core.rules import Rule
from fagent.core.state import State
from fagent.core.text import clip
from fagent.core.values import evolve
from fagent.rules.base import On
from fagent.tools.kinds import Context, Result, tool
from fagent.tools.table import names_of

_READER = "read_result"
_PAGE = 6_000  # characters that one call of `read_result` gives
_EDGE = 500  # characters that the stub of a large result shows from each end
_SHORTEST = 300  # a stub would save nothing on a shorter result
_AROUND_MATCH = 150  # characters on each side of a match, in a line that is longer


def set_aside(
    chars: int | None = 8_000,
    *,
    older_than: int | None = None,
    keep: Iterable[object] = ("read_skill",),
) -> Rule:
    """Show the model a stub for each result that is large or old. The state keeps the whole.

    The agent needs the tool `read_result`, with which the model pages through a result or searches
    it. A result is large if it has over `chars` characters. It is old if at least `older_than`
    messages follow it; results become old that many messages at a time, which keeps the provider's
    cache valid in between. The results of the tools in `keep` are always shown whole.

    >>> from fagent import Act, Agent, Call, Finish, run, sent
    >>> from fagent.models import scripted
    >>> def build() -> str:
    ...     return "ok\\n" * 9000 + "FAILED"
    >>> model = scripted([Act([Call("build", id="c1")]), Finish("It failed.")])
    >>> trace = run(Agent(model, [build, read_result], rules=[set_aside()]), "Build it.")
    >>> stub = sent(trace.states[-2], trace[-1]).messages[-1].content
    >>> len(stub) < 1200, stub.endswith("FAILED"), len(trace.state.messages[-2].content)
    (True, True, 27006)
    """
    given = [limit for limit in (chars, older_than) if limit is not None]
    if not given or min(given) < 1:
        raise UsageError("Give chars= or older_than=, as a number above zero.")
    if isinstance(keep, str) or callable(keep):
        raise UsageError("keep= is a list of tools, or of their names.")
    rule = partial(_set_aside, chars, older_than, names_of(keep))
    return On(Think, rule, tools=frozenset([_READER]))


def _set_aside(
    chars: int | None, older_than: int | None, keep: frozenset[str], state: State, think: Think
) -> Think:
    if not any(spec.name == _READER for spec in state.setup.tools):
        return think  # a teammate without the tool could never get at what a stub stands for
    old_before = 0 if older_than is None else _first_recent(state.messages, older_than)
    return evolve(think, messages=_WithStubs(think.messages, chars, old_before, keep))


def _first_recent(messages: Sequence[Message], older_than: int) -> int:
    """The index before which results are old. Those that the model has yet to see never are."""
    latest_reply = len(messages) - 1
    while latest_reply > 0 and messages[latest_reply].role != "assistant":
        latest_reply -= 1
    index = min(len(messages) - older_than, latest_reply)
    return max(index - index % older_than, 0)


@dataclass(frozen=True, eq=False)
class _WithStubs(Sequence[Message]):
    """Messages whose stubs are made as they are read, so those that a window drops cost nothing."""

    messages: Sequence[Message]
    chars: int | None
    old_before: int
    keep: frozenset[str]

    def __len__(self) -> int:
        return len(self.messages)

    def __iter__(self) -> Iterator[Message]:
        return map(self._shown, self.messages)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Message, ...]: ...
    def __getitem__(self, index: int | slice) -> Message | tuple[Message, ...]:
        if isinstance(index, slice):
            return tuple(map(self._shown, self.messages[index]))
        return self._shown(self.messages[index])

    # In all else it is as the tuple that another rule would have made.

    def __add__(self, others: Iterable[Message]) -> tuple[Message, ...]:
        return (*self, *others)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))

    def _shown(self, message: Message) -> Message:
        if message.role != "tool" or message.name in self.keep:
            return message
        size = len(message.content)
        is_old = 0 <= message.at < self.old_before
        if is_old and (size > _SHORTEST or message.images or message.files):
            return evolve(message, content=_notice(message), images=(), files=())
        if self.chars is None or size <= max(self.chars, _SHORTEST) or message.name == _READER:
            return message
        # Both ends are shown, as a log says at its end how things went.
        edge = min(_EDGE, self.chars // 4)
        stub = f"{message.content[:edge]}\n{_notice(message)}\n{message.content[size - edge :]}"
        return evolve(message, content=stub)


def _notice(result: Message) -> str:
    size = f"{len(result.content):,} characters"
    if result.images or result.files:
        size += f" and {len(result.images) + len(result.files)} attached"
    return f'[Set aside: {size}. To read or search it, call {_READER} with id="{result.call_id}".]'


@tool(read_only=True)
def read_result(context: Context[Any], id: str, search: str = "", offset: int = 0) -> Result:
    """Read a result that was set aside, a page at a time, or search it.

    Args:
        id: The id that the result's stub gives.
        search: If given, get only the lines that hold this text, in any case, with their offsets.
        offset: Characters to skip.
    """
    result = _result_of(context.state, id)
    text = result.content
    if not 0 <= offset <= len(text):
        raise ToolError(f"The offset must be from 0 to {len(text)}.")
    if search:
        return Result(_matching_lines(text, search, offset))
    end = offset + _PAGE
    page = text[offset:end]
    if end < len(text):
        page += f"\n[That was up to character {end} of {len(text)}. Read on with offset={end}.]"
    if offset == 0:
        return Result(page, images=result.images, files=result.files)
    return Result(page)


def _result_of(state: State, call_id: str) -> Message:
    for index in reversed(range(len(state.messages))):
        if state.messages[index].call_id == call_id:
            return state.messages[index]
    raise ToolError(
        f"The conversation has no result with the id {clip(call_id)!r}. Give the id from a stub. "
        "A result that a summary has replaced can no longer be read."
    )


def _matching_lines(text: str, search: str, offset: int) -> str:
    """A page of the lines that hold a text. Of a long line, only the part around it is shown."""
    pattern = re.compile(re.escape(search), re.IGNORECASE)
    lines = []
    size = 0
    while match := pattern.search(text, offset):
        if size > _PAGE:
            lines.append(f"[There are more. Search on with offset={match.start()}.]")
            break
        low = max(match.start() - _AROUND_MATCH, 0)
        high = min(match.end() + _AROUND_MATCH, len(text))
        start = max(text.rfind("\n", low, match.start()) + 1, low)
        newline = text.find("\n", match.end(), high)
        end = high if newline < 0 else newline
        lines.append(f"offset {start}: {text[start:end]}")
        size += len(lines[-1]) + 1
        # A match that the end of this excerpt cuts in two is still to be found.
        offset = max(match.end(), end - len(search) + 1)
    return "\n".join(lines) or f"No line holds {clip(search)!r}."
