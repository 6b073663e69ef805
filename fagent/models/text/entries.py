"""A list of chat messages that is handed out on every turn, without copying each message.

The function that gets the list may change the messages in it, and the next request must not show
those changes. Copying every message would make a turn's cost grow with the conversation. So each
message is a dict that reports a change to itself, and only those that changed are made again.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

ChatMessages: TypeAlias = list[dict[str, str]]


def _reporting(method: Callable[..., Any]) -> Any:
    """A dict's method that first reports that its entry has changed."""

    def report_and_change(entry: "_Entry", /, *args: Any, **kwargs: Any) -> Any:
        entry.changed.add(entry.index)
        return method(entry, *args, **kwargs)

    return report_and_change


class _Entry(dict[str, str]):
    __slots__ = ("changed", "index")
    changed: set[int]
    index: int

    __setitem__ = _reporting(dict.__setitem__)
    __delitem__ = _reporting(dict.__delitem__)
    __ior__ = _reporting(dict.__ior__)
    clear = _reporting(dict.clear)
    pop = _reporting(dict.pop)
    popitem = _reporting(dict.popitem)
    setdefault = _reporting(dict.setdefault)
    update = _reporting(dict.update)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles are plain dicts."""
        return dict, (dict(self),)


class Entries:
    """Chat messages whose roles alternate, as many chat templates insist.

    >>> entries = Entries()
    >>> entries.append("user", "Hello")
    >>> entries.hand_out()[0]["content"] = "changed"
    >>> entries.hand_out()
    [{'role': 'user', 'content': 'Hello'}]
    """

    def __init__(self) -> None:
        self._originals: list[tuple[str, str]] = []  # each message's role and content
        self._entries: ChatMessages = []
        self._changed: set[int] = set()

    def append(self, role: str, content: str) -> None:
        """Add a message, or add to the last one if it has the same role."""
        if self._originals and self._originals[-1][0] == role:
            self.rewrite_last(f"{self._originals[-1][1]}\n\n{content}")
        else:
            self._originals.append((role, content))
            self._entries.append(self._entry(len(self._entries)))

    def rewrite_last(self, content: str) -> None:
        """Give the last message other content."""
        self._originals[-1] = (self._originals[-1][0], content)
        self._entries[-1] = self._entry(len(self._entries) - 1)

    def hand_out(self) -> ChatMessages:
        """A new list of the messages, as they were added."""
        while self._changed:
            index = self._changed.pop()
            self._entries[index] = self._entry(index)
        return self._entries.copy()

    def _entry(self, index: int) -> _Entry:
        role, content = self._originals[index]
        entry = _Entry(role=role, content=content)
        entry.index = index
        entry.changed = self._changed
        return entry
