"""The files that a log refers to: its images, sub-agents and continuations."""

import os
import re
from pathlib import Path

from fagent.core.messages import Image

MAX_IMAGE_SIZE = 64 * 2**20
_IMAGE_STARTS = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def file_within(folder: Path, path: Path) -> Path | None:
    """The real path of a regular file, if that lies in the folder once links are followed."""
    try:
        real = Path(os.path.realpath(path))
        return real if real.is_relative_to(folder) and real.is_file() else None
    except (OSError, ValueError):  # the path is too long, or has a null character
        return None


class Neighbours:
    """Opens the files beside a log, and never one outside its folder. It fetches nothing."""

    def __init__(self, log: Path) -> None:
        self.log = Path(os.path.realpath(log))
        self.opened = {self.log}  # so that reading a folder does not count them as runs again
        self._images: dict[Path, Image | None] = {}

    def claim(self, relative: str) -> Path | None:
        """The path of another log that this one names. Each is given once, which ends cycles."""
        path = self._find(relative)
        if path is None or path in self.opened:
            return None
        self.opened.add(path)
        return path

    def claim_ending(self, ending: str) -> Path | None:
        """As `claim`, for the log beside this one whose name has this ending."""
        try:
            names = sorted(name for name in os.listdir(self.log.parent) if name.endswith(ending))
        except OSError:
            return None
        return self.claim(names[0]) if names else None

    def image(self, address: str) -> Image | None:
        """The image at a relative path, or one that refers to a URL. None if it is not there."""
        if address.startswith(("data:", "http://", "https://", "gs://")):
            return Image.from_url(address)
        path = self._find(address)
        if path is None:
            return None
        if path not in self._images:
            self._images[path] = _image_in(path)
        if self._images[path] is not None:
            self.opened.add(path)
        return self._images[path]

    def _find(self, relative: str) -> Path | None:
        folder = self.log.parent
        return file_within(folder, folder / relative.replace("\\", "/"))


def _image_in(path: Path) -> Image | None:
    """The file's content decides, so a log cannot pass off a file of secrets as an image."""
    try:
        if path.stat().st_size > MAX_IMAGE_SIZE:
            return None
        content = path.read_bytes()
    except OSError:
        return None
    for media_type, start in _IMAGE_STARTS.items():
        if re.match(start, content):
            return Image.from_bytes(content, media_type)
    return None
