"""A docstring as a tool's description and its parameters' notes.

Parsers of docstrings keep the sections that they know and drop the rest. Here only the entries for
parameters are taken out, and every other line stays as its author wrote it.
"""

import re
from collections.abc import Collection, Iterator
from inspect import cleandoc

_TITLE = r"(?:(?:Keyword|Other) )?(?:Args|Arguments|Parameters|Params|Attributes)"
_GOOGLE_TITLE = re.compile(rf"\s*{_TITLE}:\s*", re.IGNORECASE)
_NUMPY_TITLE = re.compile(rf"\s*{_TITLE}\s*", re.IGNORECASE)
_GOOGLE_ENTRY = re.compile(r"\s*(?:- )?[*`]*(?P<name>\w+)`?\s*(?:\(.*?\))?\s*:(?P<text>.*)")
_NUMPY_ENTRY = re.compile(r"\s*\**(?P<name>\w+)\s*(?::.*)?(?P<text>)")
_SPHINX_ENTRY = re.compile(
    r"\s*[:@](?:(?P<type>type)|param|parameter|arg|argument|key|keyword|ivar) "
    r"(?:[^:]* )?[\\*]*(?P<name>\w+):(?P<text>.*)"
)


def split_docstring(docstring: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    r"""The text without the entries for the parameters in `names`, and the text of those entries.

    Entries are in the style of Google, NumPy, Sphinx or Epydoc.

    >>> split_docstring("Pay.\n\nArgs:\n    cents: How much.\n\nAsk first.", ["cents"])
    ('Pay.\n\nAsk first.', {'cents': 'How much.'})
    """
    lines = docstring.splitlines()
    notes: dict[str, str] = {}
    taken: set[int] = set()
    for title, body, style in _sections(lines):
        for index in body:
            entry = style.fullmatch(lines[index])
            if index in taken or not entry or entry["name"] not in names:
                continue
            end = _end_of_entry(lines, index)
            taken.update(range(index, end))
            text = cleandoc("\n".join([entry["text"], *lines[index + 1 : end]])).strip()
            if not entry.groupdict().get("type"):
                notes[entry["name"]] = f"{notes.get(entry['name'], '')}\n{text}".strip()
        if all(index in taken or not lines[index].strip() for index in body):
            taken.update(title)
    kept = "\n".join(line for index, line in enumerate(lines) if index not in taken)
    return re.sub(r"\n\s*\n\s*\n", "\n\n", kept).strip(), notes


def _sections(lines: list[str]) -> Iterator[tuple[range, range, re.Pattern[str]]]:
    """Where entries may stand: the lines of a title, those of its body, and the entries' style."""
    for index, line in enumerate(lines):
        if _GOOGLE_TITLE.fullmatch(line):
            end = _end_of_entry(lines, index)
            if end == index + 1:  # the entries are not indented, so a blank line ends them
                end = next((n for n in range(end, len(lines)) if not lines[n].strip()), len(lines))
            yield range(index, index + 1), range(index + 1, end), _GOOGLE_ENTRY
        elif _NUMPY_TITLE.fullmatch(line) and _is_underlined(lines, index):
            later = range(index + 2, len(lines))
            end = next((n for n in later if _is_underlined(lines, n)), len(lines))
            yield range(index, index + 2), range(index + 2, end), _NUMPY_ENTRY
    yield range(0), range(len(lines)), _SPHINX_ENTRY


def _is_underlined(lines: list[str], index: int) -> bool:
    return index + 1 < len(lines) and bool(re.fullmatch(r"\s*-{3,}\s*", lines[index + 1]))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _end_of_entry(lines: list[str], start: int) -> int:
    """The index after the last line that is indented under an entry."""
    end = start + 1
    for index in range(start + 1, len(lines)):
        if lines[index].strip():
            if _indent(lines[index]) <= _indent(lines[start]):
                break
            end = index + 1
    return end
