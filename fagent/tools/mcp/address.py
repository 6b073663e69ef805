"""How to reach a server, and which parts of that must not be shown."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from urllib.parse import unquote, urlsplit

from fagent import secrets
from fagent.core.errors import UsageError

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")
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

    def masked(self, text: str) -> str:
        """A result or a tool's definition, with a name in the place of each secret."""
        return secrets.replaced(text, self._secret_marks)

    def masked_error(self, text: str) -> str:
        """An error or a line of stderr, without any value that was given to the server.

        A result keeps the values that are no secrets, as a folder in `env` is part of its paths.
        """
        return secrets.masked(secrets.replaced(text, self._all_marks))

    @cached_property
    def _secret_marks(self) -> dict[str, str]:
        return {
            form: f"[{name}]"
            for name, form in self._forms()
            if len(form) >= _SHORTEST_IN_RESULTS and secrets.is_secret(name, form)
        }

    @cached_property
    def _all_marks(self) -> dict[str, str]:
        return {
            form: f"[{name}]"
            for name, form in self._forms()
            if len(form) >= _SHORTEST or secrets.is_secret(name, form)
        }

    def _forms(self) -> Iterator[tuple[str, str]]:
        """Each value with its name, in each form in which a server might repeat it."""
        for name, value in self._named_values():
            yield name, value
            yield name, unquote(value)
            if secrets.is_secret(name, value):
                # A token may come back without its "Bearer", and a key file a line at a time.
                yield from ((name, word) for word in value.split() if len(word) > _SHORTEST)

    def _named_values(self) -> Iterator[tuple[str, str]]:
        named = [*self.variables, *self.env.items(), *self.headers.items()]
        for text in (self.url, *self.args, *(value for _, value in named)):
            yield from (("password", found) for found in secrets.passwords_in(text))
        yield from re.findall(r"[?&]([^=&]+)=([^&#]+)", self.url)
        for flag, following in pairwise((*self.args, "")):
            name, equals, value = flag.partition("=")
            if not equals and not following.startswith("-"):
                value = following
            if name.startswith("-") and secrets.is_secret(name, value):
                yield name, value
        yield from named  # last, so that a variable's own name is the mark for its value


def is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
