"""Results that `max_chars` cut, or would cut today. A replay runs no tool, so it checks here."""

import re
from typing import NamedTuple

from fagent.core.decisions import Observe
from fagent.testing.recordings.exchanges import Exchange
from fagent.tools.results import cut

_NOTICE = re.compile(r"\n\[Cut here: (?:([\d,]+) of ([\d,]+) characters|[^\]\n]*) shown\.\]\n?")
_SECRET = re.compile(r"<secret:[^<>]*>")


class _Cut(NamedTuple):
    head: str
    tail: str  # format 1 kept none
    shown: int | None  # a table's notice counts rows, and not characters
    total: int | None


def _as_cut(content: str) -> _Cut | None:
    notice = _NOTICE.search(content)
    if notice is None:
        return None
    shown, total = (int(text.replace(",", "")) if text else None for text in notice.groups())
    return _Cut(content[: notice.start()], content[notice.end() :], shown, total)


def was_cut(answer: object) -> bool:
    """Whether a result says that it has been cut.

    >>> was_cut(Observe("c1", cut("a long result", 4)))
    True
    """
    return isinstance(answer, Observe) and _NOTICE.search(answer.content) is not None


def would_be_cut_otherwise(recorded: Exchange, max_chars: int) -> bool:
    """Whether the model would see another part of a recorded result under today's limit."""
    answer = recorded.answer
    if not isinstance(answer, Observe) or recorded.concluded:
        return False
    if recorded.max_chars is not None:
        return recorded.max_chars != max_chars
    found = _as_cut(answer.content)
    if found is None:
        return len(_SECRET.sub("", answer.content)) > max_chars
    kept = found.head + found.tail
    if len(kept) == found.shown:  # a trace, or format 1, has the limit only in the notice
        return found.shown != max_chars
    return len(_SECRET.sub("", kept)) > max_chars


def cut_anew(content: str, max_chars: int) -> str | None:
    """A recorded result under another limit. None if that shows more than was recorded.

    >>> cut_anew(cut("0123456789", 8), 4) == cut("0123456789", 4), cut_anew(cut("0123", 2), 3)
    (True, None)
    """
    found = _as_cut(content)
    if found is None:
        return cut(content, max_chars)
    if found.total is None or not found.tail or max_chars > len(found.head + found.tail):
        return None
    unseen = " " * (found.total - len(found.head + found.tail))
    return cut(found.head + unseen + found.tail, max_chars)


def are_cuts_of_one_text(old: str, new: str) -> bool:
    r"""Whether two results may differ only in where they were cut.

    >>> are_cuts_of_one_text("0123\n[Cut here: 4 of 10 characters shown.]", cut("0123456789", 4))
    True
    """
    one, other = (_as_cut(text) or _Cut(text, text, None, len(text)) for text in (old, new))
    same_head = one.head.startswith(other.head) or other.head.startswith(one.head)
    same_tail = one.tail.endswith(other.tail) or other.tail.endswith(one.tail)
    return one.total == other.total and same_head and same_tail
