"""The history: a `PVector` of messages, in which each message knows its index."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

from pyrsistent import PVector

from fagent.core.freezing import EMPTY, PythonPVector, with_class
from fagent.core.messages import Message
from fagent.core.values import evolve, make


class History(PythonPVector):
    """A vector that has only ever grown by `append`, which copies the message that it is given.

    So two histories that hold the very same message also share every message before it. Any other
    change gives a plain vector, which `as_history` turns into a history again.
    """

    __slots__ = ()

    def append(self, val: Message) -> "History":
        return with_message(self, val)

    def extend(self, obj: Iterable[Message]) -> "PVector[Message]":
        longer = super().extend(obj)
        return self if longer is self else with_class(PythonPVector, longer)


def with_message(history: "PVector[Message]", message: Message) -> History:
    """The history and one more message.

    >>> with_message(EMPTY, Message("user", "Hi"))[0].at
    0
    """
    if not isinstance(message, Message):
        raise TypeError(f"The history holds only Messages, not a {type(message).__name__}.")
    return _appended(history, evolve(message, at=len(history)))


def with_new_message(history: "PVector[Message]", **fields: Any) -> History:
    """As `with_message`, for a message that is made from fields which need no checking.

    >>> with_new_message(EMPTY, role="user", content="Hi")
    pvector([Message('user', 'Hi')])
    """
    return _appended(history, make(Message, at=len(history), **fields))


def _appended(history: "PVector[Message]", fresh: Message) -> History:
    if type(history) is not History:  # it was set by hand, or has been through pickle
        history = as_history(history)
    return with_class(History, PythonPVector.append(history, fresh))


def as_history(messages: Iterable[Message]) -> "PVector[Message]":
    """Any messages as a history.

    >>> [message.at for message in as_history([Message("user", "a"), Message("user", "b")])]
    [0, 1]
    """
    if type(messages) is History or messages is EMPTY:
        return messages
    history = EMPTY
    for message in messages:
        history = with_message(history, message)
    return history


def steers_after(messages: Sequence[Message], question_index: int) -> tuple[int, ...]:
    """The indices of the steering messages that follow a question.

    >>> steers_after([Message("user", "Set up."), Message("user", "With uv.", steering=True)], 0)
    (1,)
    """
    later = range(question_index + 1, len(messages))
    return tuple(index for index in later if messages[index].steering)


def in_common(a: Sequence[Message], b: Sequence[Message]) -> int:
    """How many of the very same messages two sequences begin with.

    >>> shared = as_history([Message("user", "Hi")])
    >>> in_common(shared.append(Message("user", "a")), shared.append(Message("user", "a")))
    1
    """
    shortest = min(len(a), len(b))
    if type(a) is History and type(b) is History:
        if a[shortest - 1] is b[shortest - 1]:
            return shortest
        return bisect_left(range(shortest), True, key=lambda index: a[index] is not b[index])
    for index, (one, other) in enumerate(zip(a, b, strict=False)):
        if one is not other:
            return index
    return shortest
