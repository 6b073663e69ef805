"""A history in a form that each API accepts.

A reply may hold parts that only its provider understands, such as signed reasoning. Its `opaque`
field keeps them as a *layout*: a list of the reply's parts in order. An object is a part as it
came. A list marks the place of something else, with the fields that came with it:

- `["text", fields, length]`: that much of the message's text, or with None all the rest;
- `["call", fields]`: the message's next call;
- `["aside", fields, text]`: text that is no part of the answer, such as "I will search".
"""

import re
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Any, TypeAlias

from fagent.core.messages import Call, Message
from fagent.core.values import evolve
from fagent.models.providers.requests import Record

Layout: TypeAlias = list[Any]

_CONTINUE = Message("user", "Continue.")
is_portable_id = re.compile(r"[A-Za-z0-9_-]{1,40}").fullmatch


def acceptable(messages: Sequence[Message]) -> list[Message]:
    """The messages with no empty one, and the user speaking first, last and between replies.

    >>> [message.content for message in acceptable([Message("assistant", "Hi")])]
    ['Continue.', 'Hi', 'Continue.']
    """
    kept = []
    previous = "assistant"
    for message in messages:
        is_blank = not message.content or message.content.isspace()
        if is_blank and not (message.calls or message.images or message.files):
            if message.role == "assistant":
                continue
            if message.role == "user" or message.error:
                message = evolve(message, content="(empty)")
        if message.role == previous == "assistant":
            kept.append(_CONTINUE)
        kept.append(message)
        previous = message.role
    if previous == "assistant":
        kept.append(_CONTINUE)
    return kept


def digest(text: str, length: int) -> str:
    """Letters and digits that stand for a text.

    >>> digest("call.1", 9) == digest("call.1", 9) != digest("call.2", 9)
    True
    """
    return sha256(text.encode("utf-8", "replace")).hexdigest()[:length]


def wire_id(id: str) -> str:
    """A call's id, in a form that every API accepts.

    >>> wire_id("call_1"), len(wire_id("functions.add:0"))
    ('call_1', 24)
    """
    return id if is_portable_id(id) else digest(id, 24)


def in_original_order(
    layout: Layout | None,
    message: Message,
    text_part: Callable[[str, Record], Record],
    call_part: Callable[[Call, Record], Record],
) -> Iterator[Record]:
    """A reply's parts in the order of its layout, with the text and calls that it now has."""
    text = message.content
    calls = iter(message.calls)
    carried = 0  # blank text is refused as a part, so it joins the text that follows
    for part in layout or ():
        if isinstance(part, dict):
            yield part
        elif part[0] == "text":
            piece = text if part[2] is None else text[: carried + part[2]]
            carried = len(piece)
            if piece.strip() or part[1]:
                yield text_part(piece, part[1])
                text = text[len(piece) :]
                carried = 0
        elif part[0] == "aside":
            yield text_part(part[2], part[1])
        elif part[0] == "call" and (call := next(calls, None)):
            yield call_part(call, part[1])
    if text and not text.isspace():
        yield text_part(text, {})
    for call in calls:
        yield call_part(call, {})
