"""Claims on a SQLite journal's runs: each is a lock on one byte of a file that is otherwise empty.

So any number of claims takes one descriptor. The system frees them when the process ends, and a
forked child inherits none. These locks belong to the whole process, which loses them all if it
closes any descriptor of the file. That is why this module alone opens it, and notes who has which.
"""

import os
import sys
import threading
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _lock_byte(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock_byte(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def _test_byte(descriptor: int) -> None:
        _lock_byte(descriptor)
        _unlock_byte(descriptor)

else:

    def _lock_byte(descriptor: int) -> None:
        os.lockf(descriptor, os.F_TLOCK, 1)

    def _unlock_byte(descriptor: int) -> None:
        os.lockf(descriptor, os.F_ULOCK, 1)

    def _test_byte(descriptor: int) -> None:
        os.lockf(descriptor, os.F_TEST, 1)


_OFFSETS = 2**40  # a file system refuses to seek past the size of its largest file
_TAKEN = (BlockingIOError, PermissionError)


@dataclass
class _LockFile:
    descriptor: int
    owners: dict[int, object] = field(default_factory=dict)  # by the offset that each has locked


_files: dict[Path, _LockFile] = {}  # those in which this process has a lock
_mutex = threading.RLock()


def lock(path: Path, id: str, owner: object) -> bool:
    """Lock a run's byte without waiting. False if another owner or process has it."""
    offset = _offset_of(id)
    with _mutex:
        if path not in _files:
            path.parent.mkdir(0o700, exist_ok=True)
            _files[path] = _LockFile(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        file = _files[path]
        if file.owners.setdefault(offset, owner) is not owner:
            return False
        try:
            os.lseek(file.descriptor, offset, os.SEEK_SET)
            _lock_byte(file.descriptor)
        except _TAKEN:
            _forget(path, offset)
            return False
        return True


def unlock(path: Path, id: str, owner: object) -> None:
    """Free a run's byte, if this owner has it."""
    offset = _offset_of(id)
    with _mutex:
        file = _files.get(path)
        if file is not None and file.owners.get(offset) is owner:
            os.lseek(file.descriptor, offset, os.SEEK_SET)
            _unlock_byte(file.descriptor)
            _forget(path, offset)


def is_locked(path: Path, id: str) -> bool:
    """Whether any process has a run's byte."""
    offset = _offset_of(id)
    with _mutex:
        if file := _files.get(path):
            return offset in file.owners or _another_process_has(file.descriptor, offset)
        if not path.exists():
            return False
        with open(path, "rb") as opened:  # we have no lock that closing it could drop
            return _another_process_has(opened.fileno(), offset)


def _another_process_has(descriptor: int, offset: int) -> bool:
    os.lseek(descriptor, offset, os.SEEK_SET)
    try:
        _test_byte(descriptor)
    except _TAKEN:
        return True
    return False


def _offset_of(id: str) -> int:
    return int.from_bytes(sha256(id.encode()).digest()) % _OFFSETS


def _forget(path: Path, offset: int) -> None:
    del _files[path].owners[offset]
    if not _files[path].owners:
        os.close(_files.pop(path).descriptor)


def _start_afresh() -> None:
    global _mutex
    _mutex = threading.RLock()
    while _files:
        os.close(_files.popitem()[1].descriptor)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
