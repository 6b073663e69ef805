"""Reading text files under one folder."""

import codecs
import os
from collections.abc import Callable
from dataclasses import dataclass
from heapq import nsmallest
from pathlib import Path

from fagent.core.errors import ToolError, UsageError
from fagent.core.text import clip
from fagent.tools.kinds import Tool, tool


def file_reader(
    root: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    dot_files: bool = False,
    page: int = 8_000,
) -> Tool[Callable[..., str]]:
    """Make the tool `read_file`, which reads under `root`, `page` characters at a time."""
    folder = Path(os.path.realpath(os.path.expanduser(root)))
    if not folder.is_dir():
        raise UsageError(f"file_reader's root must be a folder, and {str(root)!r} is not one.")
    if page < 1:
        raise UsageError("file_reader's page must be at least 1 character.")
    reader = _Reader(folder, encoding, dot_files, page)
    return tool(reader.read_file, idempotent=True, max_chars=page + 1_000)


@dataclass(frozen=True)
class _Reader:
    root: Path
    encoding: str
    dot_files: bool
    page: int

    def read_file(self, file_path: str, offset: int = 0, encoding: str | None = None) -> str:
        """Read a text file.

        Args:
            offset: Characters to skip.
        """
        # Errors quote the path as given: the root's own place is no business of the model's.
        name, encoding = repr(clip(file_path, 200)), encoding or self.encoding
        if offset < 0:
            raise ToolError("The offset must be 0 or more.")
        try:
            path = self._inside(file_path, name)
            if path.is_dir():
                raise ToolError(f"{name} is a folder. It holds: {self._listing(path)}.")
            if not path.is_file():  # reading a pipe could wait for ever
                raise ToolError(f"{name} is not a regular file.")
            return self._page(path, offset, encoding)
        except OSError as error:
            raise ToolError(f"Cannot read {name}: {error.strerror}.") from None
        except UnicodeError:
            raise ToolError(
                f"{name} is not {encoding} text. If it is text, give its encoding as the argument "
                "'encoding', such as gb18030, utf-16 or cp1252."
            ) from None
        except (LookupError, ValueError):
            raise ToolError(f"There is no text encoding {clip(encoding)!r}.") from None

    def _inside(self, file_path: str, name: str) -> Path:
        try:
            written = Path(os.path.normpath(self.root / file_path))
            real = Path(os.path.realpath(self.root / file_path))
        except ValueError:
            raise ToolError(f"{name} is not a valid path.") from None
        if not real.is_relative_to(self.root):
            raise ToolError(f"{name} is outside the folder that may be read.")
        for path in (written, real):
            parts = path.relative_to(self.root).parts if path.is_relative_to(self.root) else ()
            if not all(map(self._shows, parts)):
                raise ToolError(f"{name} may not be read: dot files and dot folders are private.")
        # At a loop of links `realpath` gives up, and what it returns may still hold a link.
        (self.root / file_path).stat()
        return real

    def _shows(self, name: str) -> bool:
        return self.dot_files or not name.startswith(".")

    def _listing(self, folder: Path) -> str:
        with os.scandir(folder) as entries:
            names = nsmallest(51, filter(self._shows, (entry.name for entry in entries)))
        return ", ".join(names[:50] + ["…"] * (len(names) > 50)) or "nothing"

    def _page(self, path: Path, offset: int, encoding: str) -> str:
        plain = codecs.lookup(encoding).name == "utf-8"
        with path.open(encoding="utf-8-sig" if plain else encoding) as file:
            at = 0
            while at < offset and (skipped := len(file.read(min(offset - at, 1 << 16)))):
                at += skipped
            text, more = file.read(self.page), file.read(1)
        if offset and not text:
            raise ToolError(f"The offset is past the end: the file has {at} characters.")
        end = offset + len(text)
        mark = f"\n[Stopped after character {end}. To read on, call again with offset={end}.]"
        return text + mark if more else text
