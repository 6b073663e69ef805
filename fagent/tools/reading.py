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
from fagent.tools.private_files import (
    hard_links,
    head_unless_sqlite,
    holds_private_key,
    is_named_as_database,
    secret_by_name,
)

_MAX_LISTED = 50


def file_reader(
    root: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    dot_files: bool = False,
    secrets: bool = False,
    page: int = 8_000,
) -> Tool[Callable[..., str]]:
    """Make the tool `read_file`, which reads under `root`, `page` characters at a time.

    It refuses dot files unless `dot_files` is set, and private keys, env files and credentials
    unless `secrets` is set. It never reads a database.

    >>> file_reader(".")("prod.env")
    Traceback (most recent call last):
    fagent.core.errors.ToolError: 'prod.env' is private: it is an env file.
    """
    folder = Path(os.path.realpath(os.path.expanduser(root)))
    if not folder.is_dir():
        raise UsageError(f"file_reader's root must be a folder, and {str(root)!r} is not one.")
    if page < 1:
        raise UsageError("file_reader's page must be at least 1 character.")
    reader = _Reader(folder, encoding, dot_files, secrets, page)
    return tool(reader.read_file, read_only=True, idempotent=True, max_chars=page + 1_000)


@dataclass(frozen=True)
class _Reader:
    root: Path
    encoding: str
    dot_files: bool
    secrets: bool
    page: int

    def read_file(self, file_path: str, offset: int = 0, encoding: str | None = None) -> str:
        """Read a text file.

        Args:
            offset: Characters to skip.
        """
        # Errors quote the path as given: the root's own place is no business of the model's.
        name = repr(clip(file_path, 200))
        encoding = encoding or self.encoding
        if offset < 0:
            raise ToolError("The offset must be 0 or more.")
        try:
            path = self._real_path(file_path, name)
            if path.is_dir():
                raise ToolError(f"{name} is a folder. It holds: {self._listing(path)}.")
            if not path.is_file():  # reading a pipe could wait for ever
                raise ToolError(f"{name} is not a regular file.")
            if self._checked_head(path, name) == b"":
                return self._page(Path(os.devnull), offset, encoding)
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

    def _real_path(self, file_path: str, name: str) -> Path:
        """Where a path leads, if that is under the root and none of its names is private."""
        try:
            written = Path(os.path.normpath(self.root / file_path))
            real = Path(os.path.realpath(self.root / file_path))
        except ValueError:
            raise ToolError(f"{name} is not a valid path.") from None
        if not real.is_relative_to(self.root):
            raise ToolError(f"{name} is outside the folder that may be read.")
        if written.is_relative_to(self.root):
            self._check_name(written, name)
        self._check_name(real, name)
        # At a loop of links `realpath` gives up, and what it returns may still hold a link.
        (self.root / file_path).stat()
        return real

    def _check_name(self, path: Path, name: str) -> None:
        inside = path.relative_to(self.root)
        if not all(map(self._shows, inside.parts)):
            raise ToolError(f"{name} may not be read: dot files and dot folders are private.")
        if os.path.isdir(path):
            return
        if is_named_as_database(inside):
            raise ToolError(f"{name} is private: it is a database.")
        if not self.secrets and (kind := secret_by_name(inside)):
            raise ToolError(f"{name} is private: it is {kind}.")

    def _checked_head(self, path: Path, name: str) -> bytes:
        """The start of a file, unless its other names or its content make it private."""
        for link in hard_links(path, self.root):
            self._check_name(link, name)
        head = head_unless_sqlite(path)
        if head is None:
            raise ToolError(f"{name} is private: it is a database.")
        if not self.secrets and holds_private_key(head):
            raise ToolError(f"{name} is private: it holds a private key.")
        return head

    def _shows(self, name: str) -> bool:
        return self.dot_files or not name.startswith(".")

    def _listing(self, folder: Path) -> str:
        with os.scandir(folder) as entries:
            shown = (entry.name for entry in entries if self._shows(entry.name))
            names = nsmallest(_MAX_LISTED + 1, shown)
        if len(names) > _MAX_LISTED:
            names[-1] = "…"
        return ", ".join(names) or "nothing"

    def _page(self, path: Path, offset: int, encoding: str) -> str:
        if codecs.lookup(encoding).name == "utf-8":
            encoding = "utf-8-sig"  # which drops a byte order mark
        with path.open(encoding=encoding) as file:
            position = 0
            while position < offset and (skipped := file.read(min(offset - position, 1 << 16))):
                position += len(skipped)
            text = file.read(self.page)
            has_more = bool(file.read(1))
        if offset and not text:
            raise ToolError(f"The offset is past the end: the file has {position} characters.")
        if not has_more:
            return text
        end = offset + len(text)
        return f"{text}\n[Stopped after character {end}. To read on, call again with offset={end}.]"
