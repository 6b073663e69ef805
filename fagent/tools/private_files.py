"""Which files `read_file` refuses: those that hold secrets, and databases.

A SQLite file needs more care than a refusal. Closing any descriptor of a file drops all of this
process's POSIX locks on it. Another process would then take a journal for unused and delete its
write-ahead log, with every run in it.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

_COPY = r"(\.(bak|backup|old|orig|save|swp|txt|\d+)|~)*"
_SETTINGS = r"\.(json|ya?ml|toml|ini|cfg|conf|csv|xml|properties|txt|enc)"
_SECRET_NAMES = {
    "a private key": r"id_(rsa|dsa|ecdsa|ed25519)([_-]\w+)?|.*\.(key|p8|p12|pfx|ppk|jks|keystore)",
    "an env file": (
        r"(?!.*\.(example|sample|template|dist|py|[jt]s|md)$)(.*\.env([._-].*)?|\.envrc|\.flaskenv"
        r"|\.dev\.vars|env\.(local|dev|development|test|staging|prod|production))"
    ),
    "a file of credentials": (
        rf"\.?(credentials|secrets)|(.*[._-])?(credentials?|creds|secrets?|passwords)([._-].*)?{_SETTINGS}"
        r"|(token|auth|service[_-]?account.*)\.json|[._]netrc|\.(pgpass|npmrc|pypirc|my\.cnf|s3cfg)"
        r"|\.?(git-credentials|htpasswd|kubeconfig|vault-token)|pgpass\.conf|.*\.(tfstate|tfvars|kdbx)"
    ),
}
_SECRET_FOLDERS = frozenset({".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker"})
_DATABASE_NAME = r".*\.(db3?|sqlite3?|duckdb|mdb|accdb|rdb)(-(wal|shm|journal))?"

# A header with the start of a key after it: source code may mention the header alone.
_PRIVATE_KEY = re.compile(
    rb"\A\W*BEGIN [A-Z0-9 ]*PRIVATE KEY|\APuTTY-User-Key-File|AGE-SECRET-KEY-1[A-Z0-9]{50}"
    rb"|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\[rn])+([A-Za-z0-9+/]{40}|Proc-Type|Version)"
)
_SQLITE_STARTS = (
    b"SQLite format 3\0",
    b"\x37\x7f\x06\x82",  # its write-ahead log, in each byte order
    b"\x37\x7f\x06\x83",
    b"\x18\xe2\x2d\x00",  # the index of that log, in each byte order
    b"\x00\x2d\xe2\x18",
    b"\xd9\xd5\x05\xf9",  # its rollback journal
    bytes(8),  # any of those, before its header is written
)
_HEAD_SIZE = 1 << 16
_MAX_SEARCHED = 200_000  # entries of folders, in a search for a file's other names

_never_closed: dict[tuple[int, int], int] = {}  # descriptors of SQLite files, by device and inode


def secret_by_name(path: Path) -> str | None:
    """What kind of secret a path is named for, if any.

    >>> secret_by_name(Path("deploy/prod.env")), secret_by_name(Path(".env.example"))
    ('an env file', None)
    """
    if not _SECRET_FOLDERS.isdisjoint(part.lower() for part in path.parts):
        return "in a folder of credentials"
    for kind, pattern in _SECRET_NAMES.items():
        if re.fullmatch(f"(?:{pattern}){_COPY}", path.name.lower()):
            return kind
    return None


def is_named_as_database(path: Path) -> bool:
    """Whether a path has the suffix of a database.

    >>> is_named_as_database(Path("runs.db-wal"))
    True
    """
    return bool(re.fullmatch(_DATABASE_NAME + _COPY, path.name.lower()))


def holds_private_key(head: bytes) -> bool:
    """Whether the start of a file has a private key in it.

    >>> holds_private_key(b"-----BEGIN PRIVATE KEY-----")
    True
    """
    return bool(_PRIVATE_KEY.search(head.replace(b"\0", b"")))  # UTF-16 too


def head_unless_sqlite(path: Path) -> bytes | None:
    """The start of a file, or None if it is one of SQLite's, whose locks are left as they were."""
    status = path.stat()
    identity = (status.st_dev, status.st_ino)
    if identity in _never_closed or _is_open_as_sqlite(status):
        return None
    if status.st_size == 0:  # it may be a journal that is just being made
        return b""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    head = os.read(descriptor, _HEAD_SIZE)
    if head.startswith(_SQLITE_STARTS) and os.name == "posix":
        # Another thread may have connected to it since we looked, so closing is never safe.
        _never_closed[identity] = descriptor
    else:
        os.close(descriptor)
    return None if head.startswith(_SQLITE_STARTS) else head


def _is_open_as_sqlite(status: os.stat_result) -> bool:
    """Look at the file through a descriptor that this process has already, if it has one."""
    descriptors = os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else []
    for descriptor in map(int, descriptors):
        with suppress(OSError):  # it has been closed since, or is only for writing
            same_file = os.path.samestat(os.fstat(descriptor), status)
            if same_file and os.pread(descriptor, 16, 0).startswith(_SQLITE_STARTS):
                return True
    return False


def hard_links(path: Path, root: Path) -> Iterator[Path]:
    """Each name under `root` of a file that has several."""
    status = path.stat()
    if status.st_nlink > 1:
        entries = islice(_files_under(root), _MAX_SEARCHED)
        links = (Path(entry.path) for entry in entries if entry.inode() == status.st_ino)
        yield from islice(links, status.st_nlink)


def _files_under(root: Path) -> Iterator[os.DirEntry[str]]:
    folders = [os.fspath(root)]
    for folder in folders:  # the list grows, so the nearest folders come first
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry
