"""Reasoning that a model writes in its text, between `<think>` and `</think>`.

Only blocks at the start of a reply are reasoning: later tags are part of the answer. Some chat
templates open the block in the prompt, so that the reply only closes it. A stream from such a
model is held back until the closing tag.
"""

import re
from collections.abc import Iterator
from typing import Literal

from fagent.core.effects import Think
from fagent.core.events import ReasoningDelta
from fagent.models.providers.decisions import moved
from fagent.models.providers.replies import CUT_OFF, Piece, Reading
from fagent.models.providers.requests import Record, Target

_OPEN = "<think>"
_CLOSE = "</think>"
# A tag between quotes or backticks is only spoken of.
_CLOSING = re.compile(r"""(?<![`"'])</think>|</think>(?![`"'])""")
# The end of a text that may be the start of a closing tag, or a tag whose quote may yet be closed.
_UNSURE_END = re.compile(r"""([`"']</think>|[`"']?<[/think]{0,6}|[`"'])\Z""")
_OPENED_BY_TEMPLATE = (
    r"deepseek-r1|qwq|(?<!non-)(?<!no-)thinking|qwen-?3\.[5-9]|minimax-m[2-9]|glm-(4\.7|5)"
    r"|exaone-deep|olmo.*think"
)


class Splitter:
    """Tells reasoning from the answer in a text that arrives in pieces.

    >>> splitter = Splitter("start")
    >>> [part for text in ("<thi", "nk>Hm.</think>", " 42") for part in splitter.split(text)]
    [ReasoningDelta(text='Hm.'), '42']
    """

    def __init__(self, place: Literal["start", "inside", "answer"]) -> None:
        self._place = place
        self._only_assumed = place == "inside"  # no text has come to bear it out
        self._after_block = False
        self._is_waiting_for_the_end = False
        self.held = ""  # text whose meaning the next piece decides

    def split(self, piece: Piece) -> Iterator[Piece]:
        """Yield the piece as text of the answer and as `ReasoningDelta`s."""
        if self._place == "answer" or not isinstance(piece, str):
            if self._only_assumed and isinstance(piece, ReasoningDelta) and piece.text:
                self._place = "start"  # the server has taken the reasoning out itself
            yield piece
        elif piece:
            if self._only_assumed and piece.lstrip().startswith(_OPEN):
                self._place = "start"
            self._only_assumed = False
            self.held += piece
            if not self._is_waiting_for_the_end:
                yield from self._released()

    def _released(self) -> Iterator[Piece]:
        while self._place != "answer":
            if self._place == "inside":
                yield self._reasoning()
                if self._place == "inside":
                    return
            start = self.held.lstrip()
            if start.startswith(_OPEN):
                self._place = "inside"
                self.held = start.removeprefix(_OPEN)
            elif _OPEN.startswith(start):
                return
            elif _CLOSE in start and not self._after_block:
                self._is_waiting_for_the_end = True  # only the whole reply tells what the tag means
                return
            else:
                self._place = "answer"
                yield start if self._after_block else self.held
                self.held = ""

    def _reasoning(self) -> ReasoningDelta:
        """Take reasoning from the held text, up to a closing tag or to what may become one."""
        text = self.held
        closing = _CLOSING.search(text)
        unsure = _UNSURE_END.search(text, max(len(text) - len(_CLOSE) - 1, 0))
        if closing and not (unsure and unsure.start() < closing.end()):
            self._place = "start"
            self._after_block = True
            self.held = text[closing.end() :]
            return ReasoningDelta(text[: closing.start()])
        certain = unsure.start() if unsure else len(text)
        self.held = text[certain:]
        return ReasoningDelta(text[:certain])

    @property
    def is_inside(self) -> bool:
        return self._place == "inside"


class InlineReasoning:
    """What one request may expect of its reply."""

    def __init__(self, think: Think, settings: Record, target: Target) -> None:
        self._think = think
        self._target = target
        # Through their own APIs, these models write the tags only when a prompt asks for them.
        is_claude = target.api == "anthropic" and "claude" in target.name
        self._applies = not (target.api == "gemini" or is_claude)
        self._setting: bool | None = settings.get("starts_thinking")

    def splitter(self) -> Splitter:
        """A splitter for the reply's stream."""
        if not self._applies:
            return Splitter("answer")
        return Splitter("inside" if self._is_expected_open() else "start")

    def _is_expected_open(self) -> bool:
        """Whether the prompt is known to have opened the block."""
        if self._setting is not None:
            return self._setting
        for message in reversed(self._think.messages):
            if message.role == "assistant":  # its last reply shows what this model does
                own = self._target.own_data(message)
                thinking = own.get("thinking") if isinstance(own, dict) else None
                if isinstance(thinking, str) and not thinking.lstrip().startswith(_OPEN):
                    return True
                break
        return bool(re.search(_OPENED_BY_TEMPLATE, self._target.name.lower()))

    def take_out(self, reading: Reading) -> None:
        """Move the reasoning at the start of the reply's text to `reading.reasoning`."""
        if not (self._applies and reading.texts):
            return
        part = reading.texts[0]
        opened = not any(reading.reasoning) and self._was_opened(part.text, reading)
        if not (opened or part.text.lstrip().startswith(_OPEN)):
            return
        splitter = Splitter("inside" if opened else "start")
        pieces = list(splitter.split(part.text))
        thought = "".join(piece.text for piece in pieces if isinstance(piece, ReasoningDelta))
        answer = "".join(piece for piece in pieces if isinstance(piece, str))
        if splitter.is_inside:
            thought += splitter.held.removesuffix(_CLOSE)
        elif not answer:
            answer = splitter.held.lstrip()
        taken = len(part.text) - len(answer)
        if taken and reading.own is not None:
            reading.own.setdefault("thinking", part.text[:taken])
        reading.reasoning.append(thought)
        part.text = answer
        part.citations = [moved(citation, -taken) for citation in part.citations]

    def _was_opened(self, text: str, reading: Reading) -> bool:
        """Whether the text begins inside a block that the prompt opened."""
        if text.lstrip().startswith(_OPEN) or self._setting is False:
            return False
        closing = _CLOSING.search(text)
        if self._is_expected_open():
            return bool(closing) or reading.fault is CUT_OFF
        if closing is None or not (text[closing.end() :].strip() or reading.calls):
            return False
        if not _ends_like_reasoning(text[: closing.start()]):
            return False
        asked = (message.content for message in self._think.messages if message.role != "assistant")
        return not any(_CLOSE in content for content in asked)


def _ends_like_reasoning(before: str) -> bool:
    r"""Whether a closing tag after this text ends a thought, and is not spoken of or shown.

    >>> _ends_like_reasoning("So it is 42.\n"), _ends_like_reasoning("End the block with ")
    (True, False)
    """
    in_code = before.count("```") % 2 or before.rpartition("\n")[2].count("`") % 2
    in_json = re.match(r'\s*(\[\s*)*(\{\s*)?"', before) and before.replace('\\"', "").count('"') % 2
    if in_code or in_json or _OPEN in before:
        return False
    introduces_it = before.rstrip().endswith((":", "："))
    within_a_sentence = before.endswith((" ", "(", "[", "*", "（", "「", "“"))
    return not (introduces_it or within_a_sentence)
