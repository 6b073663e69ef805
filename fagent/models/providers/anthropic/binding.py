"""Anthropic signs a thinking block together with all that came before it.

A reply's layout therefore opens with a stamp: `["bound", checksum of its request, the model if it
thought unasked]`. From that a later request sees whether a window, a compaction or a fork has
changed what came before, so that the API would refuse the block.
"""

from typing import NamedTuple
from zlib import crc32

from fagent.core.messages import Message
from fagent.models.providers.history import Layout
from fagent.models.providers.requests import Record


class Binding(NamedTuple):
    """How the thinking in a history stands to the request that carries it."""

    checksum: int  # of the whole request
    is_stale: bool  # some reply was made after a different history
    thought_unasked: set[str | None]  # the models that think with no setting for it


def binding_of(body: Record, messages: list[Message], layouts: list[Layout | None]) -> Binding:
    """Compare each reply's stamp with the history that now comes before it.

    >>> binding_of({}, [Message("assistant", "Hi")], [[["bound", 0, None]]]).is_stale
    True
    """
    checksum = 0
    is_stale = False
    thought_unasked = set()
    unsummed = [ascii((body.get("system"), body.get("tools")))]
    for index, (message, layout) in enumerate(zip(messages, layouts, strict=True)):
        if layout:
            checksum = _summed(unsummed, checksum)
            unsummed = []
            if isinstance(layout[0], list) and layout[0][0] == "bound":
                is_stale = is_stale or layout[0][1] != checksum
                thought_unasked.add(layout[0][2])
            else:  # it was imported, so only its place can tell
                is_stale = is_stale or message.at != index or messages[0].note
        unsummed.append(message.content)
        for call in message.calls:
            unsummed += (call.id, call.name, call.arguments)
        if message.images or message.files:
            unsummed += [item.url or item.data for item in message.images]
            unsummed += [item.url or item.data for item in message.files]
    return Binding(_summed(unsummed, checksum), is_stale, thought_unasked)


def _summed(texts: list[str], checksum: int) -> int:
    return crc32("\0".join(texts).encode("utf-8", "replace"), checksum)


def without_thinking(layout: Layout | None) -> Layout:
    """The layout less its signed blocks. Searches and their results stay.

    >>> without_thinking([{"type": "thinking"}, ["text", {}, None]])
    [['text', {}, None]]
    """
    return [
        part
        for part in layout or ()
        if not (isinstance(part, dict) and part.get("type") in ("thinking", "redacted_thinking"))
    ]
