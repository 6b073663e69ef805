"""How large a request is, and which part of a history fits in a limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from fagent.core.effects import Think
from fagent.core.errors import UsageError
from fagent.core.messages import File, Message
from fagent.core.state import State
from fagent.core.values import make

Count: TypeAlias = Callable[[Message], int]

_TOKENS_OF_IMAGE = 1000
_TOKENS_OF_PAGE = 2000  # a provider reads each page of a document as text and as a picture
_BYTES_OF_PAGE = 40_000


def estimate_tokens(message: Message) -> int:
    """A rough count that needs no tokenizer.

    Text, in a file too, is a token for three bytes. An image is 1,000 tokens. Any other document is
    2,000 tokens for each 40 kB, which stands for a page.

    >>> estimate_tokens(Message("user", "What is the weather in Oslo?"))
    13
    """
    text = message.content
    for call in message.calls:
        text += call.name + call.arguments
    tokens = 4 + len(text.encode("utf-8", "replace")) // 3
    tokens += _TOKENS_OF_IMAGE * len(message.images)
    for file in message.files:
        tokens += _tokens_of_file(file)
    return tokens


def _tokens_of_file(file: File) -> int:
    size = len(file.data) * 3 // 4  # the data is base64
    if size and file.media_type.startswith("text/"):
        return size // 3
    return _TOKENS_OF_PAGE * (1 + size // _BYTES_OF_PAGE)


def tokens_of_text(text: str, count: Count) -> int:
    """The size of a text that is no message, by a function that counts messages.

    >>> tokens_of_text("Be brief.", estimate_tokens), tokens_of_text("", estimate_tokens)
    (7, 0)
    """
    return count(make(Message, role="user", content=text)) if text else 0


def tokens_beside_messages(think: Think, count: Count) -> int:
    """The size of a request's system prompt, its tools and the schema of its answer.

    >>> tokens_beside_messages(Think("Be brief."), estimate_tokens)
    7
    """
    schemas = "".join([spec.name + spec.description + spec.parameters for spec in think.tools])
    schemas += think.output or ""
    return tokens_of_text(think.system, count) + tokens_of_text(schemas, count)


@dataclass(frozen=True)
class Limits:
    """The most that a request may hold. None is no limit."""

    messages: int | None
    tokens: int | None
    count: Count

    def __post_init__(self) -> None:
        given = [limit for limit in (self.messages, self.tokens) if limit is not None]
        if not given or min(given) < 1:
            raise UsageError("Give messages= or tokens=, as a number above zero.")

    def rooms(self, think: Think) -> list["Room"]:
        """What each limit leaves for the messages of a request."""
        rooms = []
        if self.messages is not None:
            rooms.append(Room(self.messages))
        if self.tokens is not None:
            rooms.append(Room(self.tokens - tokens_beside_messages(think, self.count), self.count))
        return rooms


@dataclass(frozen=True)
class Room:
    """Space for messages: `size` tokens by `count`, or with no `count` that many messages."""

    size: int
    count: Count | None = None


@dataclass(frozen=True)
class Conversation:
    """Messages, of which the old are to be left out. A *cut* is the index of the first that stays.

    The current question and the messages that steer it are *pinned*: they stay wherever the cut is.
    No method looks at more messages than fit, so the cost does not grow with the run.
    """

    messages: Sequence[Message]
    pinned: tuple[int, ...]  # in order, so the question is the first

    def after(self, cut: int) -> tuple[Message, ...]:
        """The messages that a cut leaves."""
        indices = [index for index in self.pinned if index < cut]
        indices += range(cut, len(self.messages))
        return tuple([self.messages[index] for index in indices])

    def first_cut(self, room: Room) -> int:
        """The cut that leaves the most that fits. It always leaves the latest turn."""
        last = self.last_cut()
        cuts = (index for index in range(self.reach(room), last) if self.can_cut(index))
        return next(cuts, last)

    def last_cut(self) -> int:
        """The cut that leaves only what is pinned, and the latest reply with its results."""
        index = len(self.messages) - 1
        while index in self.pinned[1:] or not self.can_cut(index):
            index -= 1
        return index

    def can_cut(self, index: int) -> bool:
        """Providers want a conversation to open with the user, and each result to have its call."""
        role = self.messages[index].role
        return index == 0 or role == "user" or (role == "assistant" and index > self.pinned[0])

    def reach(self, room: Room) -> int:
        """The lowest index from which on all messages fit beside the pinned ones."""
        count = room.count
        left = room.size
        for index in self.pinned:
            left -= 1 if count is None else count(self.messages[index])
        for index in reversed(range(len(self.messages))):
            if index not in self.pinned:
                left -= 1 if count is None else count(self.messages[index])
            if left < 0:
                return index + 1
        return 0


def conversation_of(state: State, messages: Sequence[Message]) -> Conversation:
    """The messages of a request, which an earlier rule may have changed, with what is pinned.

    >>> from fagent import Ask, Finish, Steer, fold, start
    >>> state = fold(start(), [Ask("Hi"), Finish("Hello."), Ask("Set up."), Steer("With uv.")])
    >>> conversation_of(state, state.messages).pinned
    (2, 3)
    """
    pinned = (state.question_index, *state.steer_indices)
    if all(index < len(messages) and messages[index].at == index for index in pinned):
        return Conversation(messages, pinned)

    found = []
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.role == "user" and not message.note:
            found.append(index)
            if not message.steering:
                return Conversation(messages, tuple(reversed(found)))
    return Conversation(messages, tuple(sorted({0, *found})))
