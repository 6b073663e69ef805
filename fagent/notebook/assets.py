"""The explorer's JavaScript and CSS, as text."""

import re
from functools import cache
from importlib.resources import files

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_NAMED_EXPORT = re.compile(r"^export (?!default)", re.MULTILINE)


def _read(name: str) -> str:
    return files(__package__).joinpath("explorer", name).read_text("utf-8")


@cache
def style() -> str:
    """The explorer's CSS."""
    return _read("style.css")


@cache
def script(entry: str) -> str:
    """A module and all that it imports, as one module.

    A page from `file://` cannot import, and neither can a widget. So the files are joined, each
    after those that it imports. No two of them may give one name to things at their top level.
    """
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        source = _read(name)
        for imported in _IMPORT.findall(source):
            if imported not in sources:
                add(imported)
        sources[name] = _NAMED_EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(sources.values())
