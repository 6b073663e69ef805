"""Other people's text, made short and safe to print."""

import re

# Control codes but tab and newline, direction overrides, and surrogates that UTF-8 cannot hold.
_UNPRINTABLE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    r"""The text with every control code spelled out.

    >>> print(printable("\x1b[2J"))
    \x1b[2J
    """
    return re.sub(_UNPRINTABLE, lambda code: ascii(code[0])[1:-1], text.replace("\r\n", "\n"))


def clip(text: str, width: int = 80) -> str:
    r"""The start of the text, printable and on one line.

    >>> clip("one\ntwo three", 8)
    'one two…'
    """
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"
