"""Showing a reply while it is written."""

import re

from fagent.core.decisions import Act, Finish, Reject
from fagent.core.effects import Think
from fagent.models.text.markers import scan
from fagent.models.text.parser import parse

_MAY_NOT_END_AN_ANSWER = re.compile(r"[\s*_`]")  # spaces, emphasis and fences


class ReplyReader:
    """A reply as it arrives. What is shown of it adds up to the decision's text, with no marker.

    So an answer shows as it is written, and a thought once it proves to lead to an action.

    >>> reader = ReplyReader(Think())
    >>> [reader.add(piece) for piece in ("FINAL_", "ANSWER: Good ", "day")]
    ['', 'Good', ' day']
    >>> reader.end()
    ('', Finish(text='Good day'))
    """

    def __init__(self, think: Think) -> None:
        self._bare_json = think.output is not None
        self._pieces: list[str] = []
        self._length = 0
        self._length_when_scanned = 0
        self._in_answer = False
        self._shown: list[str] = []
        self._held_back: list[str] = []

    def add(self, piece: str) -> str:
        """Take a piece, and return the text that can now be shown."""
        self._pieces.append(piece)
        self._length += len(piece)
        return self._show(piece) if self._in_answer else self._look_for_answer()

    def end(self) -> tuple[str, Act | Finish | Reject]:
        """The text that is still to be shown, and the decision."""
        decision = parse("".join(self._pieces), bare_json=self._bare_json)
        shown = "".join(self._shown)
        if isinstance(decision, Reject) or not decision.text.startswith(shown):
            return "", decision
        return decision.text[len(shown) :], decision

    def _look_for_answer(self) -> str:
        # A scan starts from the beginning, so scan ever more rarely to keep the total linear.
        if self._length < self._length_when_scanned * 1.1:
            return ""
        self._length_when_scanned = self._length
        text = "".join(self._pieces).removeprefix("\ufeff")
        marker = scan(text).marker
        if marker is None or marker.is_action or not text[marker.end :].strip("*_"):
            return ""
        self._in_answer = True
        return self._show(text[marker.end :])

    def _show(self, piece: str) -> str:
        """Hold back the end of the text for as long as the parser might drop it."""
        certain = len(_MAY_NOT_END_AN_ANSWER.sub(" ", piece).rstrip())
        if not certain:
            self._held_back.append(piece)
            return ""
        text = ("".join(self._held_back) + piece[:certain]).replace("\r\n", "\n")
        if not self._shown:
            text = text.lstrip()
        self._held_back = [piece[certain:]]
        self._shown.append(text)
        return text
