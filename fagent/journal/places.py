"""Which database a path, a URL or a connection string names."""

import re

from fagent.core.errors import JournalError
from fagent.journal.backend import Backend
from fagent.secrets import passwords_in

_LIBPQ_KEYWORD = r"(?:^|\s)(?:host|hostaddr|port|dbname|user|password|passfile|service|ssl\w+)\s*="
_STARTS_WITH_KEYWORD = r"\s*[a-z_]+\s*="
_PATH_WITH_EQUALS = r"\w+=[^\s/\\]+[/\\].*|\S+\.(db|sqlite3?)"  # such as user=7/runs.db
_SCHEME = r"([A-Za-z][\w+.-]+):/"  # `Path` turns the two slashes of a URL into one


def backend_for(place: str, read_only: bool, timeout: float) -> Backend:
    """The database at a place. No connection is made yet.

    >>> backend_for(":memory:", read_only=False, timeout=15).name
    ':memory:'
    """
    if is_postgres(place):
        from fagent.journal.postgres import Postgres

        return Postgres(place.strip(), read_only, timeout)
    if "://" in place or re.match(_SCHEME, place) or passwords_in(place):
        scheme = re.search(_SCHEME, place.partition("@")[0])
        found = f"a {scheme[1]}:// URL" if scheme else "another kind of connection string"
        raise JournalError(
            "A journal is a file's path, or a str that holds a postgresql:// URL or a libpq "
            f"string (host=... dbname=...). This is {found}."
        )
    from fagent.journal.sqlite import SQLite

    return SQLite(place, read_only, timeout)


def is_postgres(place: str) -> bool:
    """Whether a place is a PostgreSQL URL or a libpq connection string.

    >>> is_postgres("host=db dbname=app"), is_postgres("user=7/runs.db")
    (True, False)
    """
    if place.lstrip().startswith(("postgres://", "postgresql://")):
        return True
    if not re.match(_STARTS_WITH_KEYWORD, place):
        return False
    keywords = re.findall(_LIBPQ_KEYWORD, place)
    if len(keywords) == 1 and not passwords_in(place):
        return not re.fullmatch(_PATH_WITH_EQUALS, place)
    return bool(keywords)
