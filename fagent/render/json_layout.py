"""JSON text made easier to read. Numbers and the order of keys stay as they were written."""

import json
import re

from fagent.core.values import json_text, parse_json

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_TOKEN = rf'{_STRING}|\[\s*\]|\{{\s*\}}|[\[\]{{}},:]|[^\s"\[\]{{}},:]+'
_SHORT = 100  # characters that read well enough on one line


def _is_json(text: str) -> bool:
    try:
        return isinstance(parse_json(text), dict | list | str)
    except ValueError:
        return False


def unescaped(text: str) -> str:
    r"""JSON with each `\u` escape as its character. Other text stays as it is.

    >>> print(unescaped(r'{"city": "\u5317\u4eac"}'))
    {"city": "北京"}
    """
    if "\\u" not in text or not _is_json(text):
        return text
    return re.sub(_STRING, lambda string: json_text(json.loads(string[0])), text)


def indented(text: str) -> str:
    """As `unescaped`, and long JSON gets a line for each item.

    >>> indented('{"price": 1.50, "note": "%s"}' % ("long " * 20)).splitlines()[:2]
    ['{', '  "price": 1.50,']
    """
    text = unescaped(text)
    if len(text) <= _SHORT or not _is_json(text):
        return text
    written = []
    depth = 0
    for token in re.findall(_TOKEN, text):
        if token in ("}", "]"):
            depth -= 1
            written.append("\n" + "  " * depth)
        written.append(": " if token == ":" else token)
        if token in ("{", "["):
            depth += 1
        if token in ("{", "[", ","):
            written.append("\n" + "  " * depth)
    return "".join(written)
