"""How to reach a server, and which parts of that must not be shown."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import unquote, urlsplit

from fagent.core.errors import UsageError
from fagent.core.values import json_text

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")
_SECRET_NAME = re.compile(r"(?i)key|token|secret|pass|auth(?!or(?!i))|cookie|credential|_pat$")
_URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)
# Shorter values, such as "true" or a MAX_TOKENS of 100000, turn up in text by chance.
_SHORTEST, _SHORTEST_IN_RESULTS = 6, 12


@dataclass(frozen=True, repr=False)
class Address:
    command: str
    args: tuple[str, ...]
    env: Mapping[str, str]
    cwd: str
    url: str
    headers: Mapping[str, str]
    expand: bool  # whether `${NAME}` is still to be read from the environment
    variables: tuple[tuple[str, str], ...] = ()  # those that were read

    def resolved(self) -> "Address":
        """With today's variables filled in, and fit to use."""
        read: dict[str, str] = {}

        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            if default is None and name not in os.environ:
                raise UsageError(f"the environment variable {name!r} is not set")
            return read.setdefault(name, os.environ.get(name, "")) or default or ""

        def filled(text: str) -> str:
            return _VARIABLE.sub(value, text) if self.expand else text

        address = replace(
            self,
            command=filled(self.command),
            args=tuple(map(filled, self.args)),
            env={name: filled(text) for name, text in self.env.items()},
            cwd=filled(self.cwd),
            url=filled(self.url),
            headers={name: filled(text).strip() for name, text in self.headers.items()},
            expand=False,
            variables=tuple(read.items()),  # last, when all have been read
        )
        if self.url and not is_url(address.url):
            raise UsageError("its url should begin with http:// or https://, then a host")
        for name, text in address.headers.items():
            if not _HEADER.fullmatch(f"{name}:{text}"):
                raise UsageError(f"the header {name!r} should be one line of ASCII text")
        return address

    def masked(self, text: str, everything: bool = False) -> str:
        """The text without the secrets or, for an error, without any value given to the server.

        A result keeps the other values: a folder named in `env` is part of every path in it.
        """
        for value, name, secret in self._values:
            if everything or (secret and len(value) >= _SHORTEST_IN_RESULTS):
                text = text.replace(value, f"[{name}]")
        return text

    @cached_property
    def _values(self) -> list[tuple[str, str, bool]]:
        found = set()
        for name, value in self._named():
            secret = bool(_SECRET_NAME.search(name))
            # A token may come back without its "Bearer", and a key file a line at a time.
            words = [word for word in value.split() if secret and len(word) > _SHORTEST]
            for form in (value, unquote(value), json_text(value)[1:-1], *words):
                if len(form) >= _SHORTEST:
                    found.add((form, name, secret))
        return sorted(found, key=lambda entry: (-len(entry[0]), entry))

    def _named(self) -> Iterator[tuple[str, str]]:
        named = [*self.env.items(), *self.headers.items(), *self.variables]
        yield from named
        for text in (self.url, *self.args, *(value for _, value in named)):
            yield from (("password", found) for found in _URL_PASSWORD.findall(text))
        yield from re.findall(r"[?&]([^=&]+)=([^&#]+)", self.url)
        for flag, following in zip(self.args, (*self.args[1:], ""), strict=False):
            name, equals, value = flag.partition("=")
            if name.startswith("-") and _SECRET_NAME.search(name):
                yield name, value if equals else following * (not following.startswith("-"))


def is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
