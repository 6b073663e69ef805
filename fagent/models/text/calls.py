"""Reading the call that follows `ACTION:`. Each `ValueError` here says what the model did wrong."""

import json
import re

from fagent.core.messages import Call
from fagent.core.values import json_text, parse_json
from fagent.models.text.markers import TOOL_NAME

_BEFORE_ARGUMENTS = re.compile(
    r"[\s|｜(:：*]*+"
    r"(?:(?:action[ _]|tool[ _]|with )?(?:input|arg(?:ument)?s|param(?:eter)?s|参数)[*:：= ]+\s*)?"
    r"(?:`+(?:json5?|python)?\s*)?",
    re.IGNORECASE,
)
_END_OF_BARE_CALL = re.compile(r"(?:\(\))?[ \t*`.。]*+(?:\n|\Z)")
_LOOKS_LIKE_DATA = re.compile(r"""\A\s*[\["']|[{｛<]|\w ?[:：=]""")
_NEXT_SECTION = re.compile(
    r"^[ \t*#>-]*(?:observation|result|output|final|action|thought)(?:[ _]answer)?\**[:：]",
    re.IGNORECASE | re.MULTILINE,
)
_ANOTHER_KEY = re.compile(r"\s*,\s*[\"']")
_TOKEN = re.compile(
    r"""\s*+(?: "(?P<double>[^"\\]*+(?:\\.[^"\\]*+)*+)" | '(?P<single>[^'\\]*+(?:\\.[^'\\]*+)*+)'
    | “(?P<curly>[^”]*+)” | (?P<word>[-+.\w]++)(?P<key>(?=\s*[:：]))?
    | (?P<sign>[][{}:,｛｝：，]) )""",
    re.DOTALL | re.VERBOSE,
)
_JSON_WORDS = {"True": "true", "False": "false", "None": "null"}
_JSON_SIGNS = {"｛": "{", "｝": "}", "：": ":", "，": ","}
_JSON_ESCAPES = {"\\'": "'", '"': '\\"'}
_decode_start = json.JSONDecoder().raw_decode
_decode_with_raw_newlines = json.JSONDecoder(strict=False).decode


def read_call(text: str, start: int) -> Call:
    """The call that is written from `start` on.

    >>> read_call("search | {q: 'tea',}", 0)
    Call(name='search', arguments='{"q": "tea"}', id='')
    """
    name = TOOL_NAME.match(text, start)
    if not name or (name[1] in ("json", "python") and "```" in name[0]):
        raise ValueError("it names no tool")
    gap = _BEFORE_ARGUMENTS.match(text, name.end())
    assert gap  # all of it is optional
    if text.startswith(("{", "｛"), gap.end()):
        return Call(name[1], _arguments(text, gap.end()))
    # A tool may be called bare, but not with `{}` in the place of arguments that were unreadable.
    following = _NEXT_SECTION.split(text[gap.end() :], maxsplit=1)[0]
    meant_arguments = gap[0].strip(" \t\n*`()") or _LOOKS_LIKE_DATA.search(following)
    if meant_arguments or not _END_OF_BARE_CALL.match(text, name.end()):
        raise ValueError("its arguments must be one JSON object, which is {} for none")
    return Call(name[1])


def _arguments(text: str, start: int) -> str:
    """The object that begins at `start`, as JSON. One that is cut off is never completed."""
    unreadable = ValueError("its arguments are cut off or are not valid JSON")
    try:
        arguments, end = _object(text, start)
        parse_json(arguments)
    except (ValueError, RecursionError):
        raise unreadable from None
    if _ANOTHER_KEY.match(text, end):  # it closed too early, and some arguments would be left out
        raise unreadable
    return arguments


def _object(text: str, start: int) -> tuple[str, int]:
    """An object as JSON, in the model's own spelling if that is valid, and where it ends."""
    try:
        _, end = _decode_start(text, start)
    except ValueError:
        respelled, end = _respelled(text, start)
        return json_text(_decode_with_raw_newlines(respelled)), end
    return text[start:end], end


def _respelled(text: str, at: int) -> tuple[str, int]:
    """JSON for an object with other quotes, bare keys, Python's constants or trailing commas."""
    depth = 0
    pieces: list[str] = []
    while token := _TOKEN.match(text, at):
        at = token.end()
        piece = _as_json(token)
        if piece in ("{", "["):
            depth += 1
        elif piece in ("}", "]"):
            depth -= 1
            if pieces[-1] == ",":
                pieces.pop()
        pieces.append(piece)
        if depth == 0:
            break
    return " ".join(pieces), at


def _as_json(token: re.Match[str]) -> str:
    if token.lastgroup == "word":
        return _JSON_WORDS.get(token["word"], token["word"])
    if token.lastgroup == "sign":
        return _JSON_SIGNS.get(token["sign"], token["sign"])
    inside = token["word"] or token["double"] or token["single"] or token["curly"] or ""
    escaped = re.sub(r'\\.|"', lambda found: _JSON_ESCAPES.get(found[0], found[0]), inside)
    return f'"{escaped}"'
