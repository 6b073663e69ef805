"""Finding the marker that decides a reply, and the reasoning that comes before it.

Every pattern here scans forward once, so the time taken is linear in the reply.
"""

import re
from typing import NamedTuple

_TAG = "(?:think|thinking|thought|reasoning|reflection|scratchpad)"
_BLOCK = rf"""
    <(?P<tag>{_TAG})> (?P<tagged>.*?) (?:</(?P=tag)>|\Z)
    | \[think\] (?P<bracketed>.*?) (?:\[/think\]|\Z)"""
_FLAGS = re.IGNORECASE | re.DOTALL | re.VERBOSE
_LANDMARK = re.compile(
    rf"""(?=[<\[`*_afAF])(?:                          # only these characters can begin one
      (?P<block> {_BLOCK} )
    | (?P<fence> `{{3,}} )
    | ``[^\n]*?(?:``|(?=\n)|\Z) | `[^`\n]*`?          # inline code, which hides a marker
    | (?<![a-z0-9_*]) (?P<emphasis>[*_]{{0,3}})
      (?: (?P<action>action) | final[ _-]?answer )
      (?P<closed_before_colon>[*_]{{0,3}}) [ \t]{{0,3}} [:：]
      (?P<closed_after_colon>(?P=emphasis))?
    )""",
    _FLAGS,
)
_LEADING_BLOCK = re.compile(rf"\s*+(?:{_BLOCK})", _FLAGS)
_OPENING_TAG = re.compile(rf"<{_TAG}>", re.IGNORECASE)
_CLOSING_TAG = re.compile(
    rf"^</{_TAG}>|</{_TAG}>(?=\s*\n\s?\S|\s*\**(?:action|final))", re.IGNORECASE | re.MULTILINE
)
_NO_TOOL = re.compile(
    r"[\s*`\"'(\[]*(?:none|null|n/a|no[ _](?:action|tool)|final[ _]answer|无)(?![\w-])",
    re.IGNORECASE,
)
TOOL_NAME = re.compile(r"[\s*`\"'\[]*(\w(?:[-./\w]*\w)?)[*`\"'\]]*")


class Marker(NamedTuple):
    """An `ACTION:` or a `FINAL_ANSWER:`."""

    is_action: bool
    end: int  # where the call or the answer begins
    closers: tuple[str, ...]  # of the fence and the emphasis that are open around it


class Scan(NamedTuple):
    """A reply up to its deciding marker, or all of it if it has none."""

    said: str  # outside reasoning blocks
    reasoning: str
    marker: Marker | None


def scan(text: str) -> Scan:
    """Read up to the first marker that is not quoted, in inline code or in a reasoning block.

    >>> scan("<think>ACTION: no</think>I know. FINAL_ANSWER: 4")[:2]
    ('I know.', 'ACTION: no')
    """
    said = []
    reasoning = []
    start = 0  # of the text after the last reasoning block
    in_fence = False
    last_action = text.rfind("\nACTION:")
    for found in _LANDMARK.finditer(text):
        if found["block"]:
            said.append(text[start : found.start()])
            reasoning.append(_inside(found))
            start = found.end()
        elif found["fence"]:
            in_fence = not in_fence
        elif found["emphasis"] is not None and _is_meant(found, start, last_action):
            thought = _without_marker_dressing(
                "".join(said) + text[start : found.start()], in_fence
            )
            marker = Marker(bool(found["action"]), found.end(), _closers(found, in_fence))
            return Scan(thought, "\n".join(reasoning).strip(), marker)
    return Scan(("".join(said) + text[start:]).strip(), "\n".join(reasoning).strip(), None)


def lone_closing_tag(text: str) -> re.Match[str] | None:
    """The end of a reasoning block that the chat template opened, so the reply only closes it.

    >>> lone_closing_tag("Hm.\\n</think>\\nYes.").start()
    4
    """
    closing = _CLOSING_TAG.search(text)
    if closing and not _OPENING_TAG.search(text, 0, closing.start()):
        return closing
    return None


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning that a reply begins with, and the rest.

    >>> split_reasoning("<think>Two and two.</think> Four.")
    ('Two and two.', 'Four.')
    """
    if block := _LEADING_BLOCK.match(text):
        return _inside(block), text[block.end() :].strip()
    if closing := lone_closing_tag(text):
        return text[: closing.start()].strip(), text[closing.end() :].strip()
    return "", text.strip()


def may_open_reasoning(text: str) -> bool:
    """Whether the first characters of a reply could be part of a reasoning block's tag.

    >>> may_open_reasoning("<thi"), may_open_reasoning("<b>")
    (True, False)
    """
    return bool(re.fullmatch(r"\s*[<\[][A-Za-z]{0,10}", text))


def _inside(block: re.Match[str]) -> str:
    return (block["tagged"] or block["bracketed"] or "").strip()


def _without_marker_dressing(thought: str, in_fence: bool) -> str:
    """The text before a marker, less the fence, bullet or heading sign that introduces it."""
    before_fence, _, in_the_fence = thought.rpartition("```")
    if in_fence and len(in_the_fence.split()) < 2:  # at most the name of a language
        thought = before_fence.rstrip("`")
    earlier_lines, _, last_line = thought.rpartition("\n")
    if not last_line.strip(" \t#>*-0123456789."):
        thought = earlier_lines
    return thought.strip()


def _closers(marker: re.Match[str], in_fence: bool) -> tuple[str, ...]:
    closers = ["```"] if in_fence else []
    if marker["emphasis"] and not (marker["closed_before_colon"] or marker["closed_after_colon"]):
        closers.append(marker["emphasis"])
    return tuple(closers)


def _is_meant(marker: re.Match[str], start: int, last_action: int) -> bool:
    """Whether a marker is used, and not quoted, or part of a sentence like "my next action: …"."""
    text, at = marker.string, marker.start()
    if at and text[at - 1] in "\"'“‘「«":
        return False
    if marker["action"] and _NO_TOOL.match(text, marker.end()):
        return False
    before = text[max(start, at - 20) : at].rstrip(" \t")
    if not before or before[-1] in "\n.!?。！？#>*-`":  # it begins a sentence
        return True
    if not marker["action"] and at < last_action:  # the model mentions an answer, and then acts
        return False
    if marker[0].isupper() or marker["emphasis"]:
        return True
    if not marker["action"]:
        return "_" in marker[0]
    name = TOOL_NAME.match(text, marker.end())
    return bool(name and text[name.end() : name.end() + 3].lstrip().startswith(("|", "｜")))
