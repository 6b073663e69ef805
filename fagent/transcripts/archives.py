"""Compressed logs, and the limit on a log's size."""

import copy
import gzip
import io
import json
import os
import sys
import zipfile
import zlib
from importlib import import_module
from types import ModuleType
from typing import IO, cast

from fagent.core.errors import FormatError
from fagent.transcripts.fields import Untrusted, located

MAX_SIZE = 512 * 2**20
_DAMAGE = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)
_ZIP_ZSTANDARD = 93


def zstandard() -> ModuleType:
    """Python's own module for Zstandard, or its backport. Most logs do not need it loaded."""
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def _require_within_limit(size: int, verb: str) -> None:
    if size > MAX_SIZE:
        raise FormatError(f"it {verb} over {MAX_SIZE >> 20} MB, which is the limit; split it")


def unpacked(file: io.BufferedReader) -> IO[bytes]:
    """The file's content, through gzip or Zstandard if it starts as they do."""
    _require_within_limit(os.fstat(file.fileno()).st_size, "is")
    start = file.peek(4)
    if start.startswith(b"\x1f\x8b"):
        return _measured(cast(IO[bytes], gzip.GzipFile(fileobj=file)), zlib.error)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return _measured(zstandard().ZstdFile(file), zstandard().ZstdError)
    return file


def _measured(stream: IO[bytes], damage: type[Exception]) -> IO[bytes]:
    try:
        # Seeking unpacks and keeps nothing, so the size is known before any memory is spent.
        _require_within_limit(stream.seek(MAX_SIZE + 1), "unpacks to")
    except (*_DAMAGE, damage) as error:
        raise FormatError(f"it is compressed, and damaged or cut short ({error})") from None
    stream.seek(0)
    return stream


def is_zip(file: io.BufferedReader) -> bool:
    """Whether the file starts as a zip archive does."""
    return file.peek(4).startswith((b"PK\x03\x04", b"PK\x05\x06"))


class Archive:
    """The JSON members of a zip archive. Nothing is written to disk."""

    def __init__(self, file: IO[bytes]) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, OSError) as error:
            raise FormatError(
                f"it is a zip archive that is damaged or cut short ({error})"
            ) from None
        _require_within_limit(sum(info.file_size for info in self._zip.infolist()), "unpacks to")
        self.names = list(dict.fromkeys(self._zip.namelist()))

    def value(self, name: str) -> Untrusted:
        """The member's JSON. Of two members with one name, the later counts."""
        with located(name[:200]):
            if name not in self._zip.NameToInfo:
                raise FormatError("it is missing from the archive")
            try:
                return json.loads(self._content(self._zip.getinfo(name)))
            except (*_DAMAGE, RuntimeError, OSError) as error:
                raise FormatError(f"it cannot be unpacked ({str(error)[:200]})") from None

    def _content(self, info: zipfile.ZipInfo) -> bytes:
        """Reads no more than the size that the archive declares, which the limit has passed."""
        if info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._zip.open(info) as member:
                return member.read(info.file_size + 1)
        if info.compress_type != _ZIP_ZSTANDARD:
            raise FormatError("it is compressed with neither Deflate nor Zstandard")
        # Before Python 3.14 `zipfile` has no Zstandard, so ask it for the bytes as they are stored.
        stored = copy.copy(info)
        stored.compress_type = zipfile.ZIP_STORED
        stored.file_size = info.compress_size
        del stored.CRC
        try:
            with self._zip.open(stored) as packed, zstandard().ZstdFile(packed) as frames:
                content: bytes = frames.read(info.file_size + 1)
        except zstandard().ZstdError as error:
            raise FormatError(f"it is damaged ({error})") from None
        if zlib.crc32(content) != info.CRC:
            raise FormatError("it is damaged, as its checksum is wrong")
        return content
