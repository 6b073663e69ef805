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
from fagent.core.extras import extra

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)
# Shorter values, such as "true" or a MAX_TOKENS of 100000, turn up in text by chance.
_SHORTEST, _SHORTEST_IN_RESULTS = 6, 12


@dataclass(frozen=True, repr=False)
class Address:
    """A program to run or a URL to connect to, with all that it is given."""

    command: str
    args: tuple[str, ...]
    env: Mapping[str, str]
    env_file: str
    cwd: str
    url: str
    headers: Mapping[str, str]
    auth: object
    transport: str | None
    expand: bool  # whether `${NAME}` is still to be filled in
    variables: Mapping[str, str]  # before that, those that were given; after, those that were read

    def resolved(self) -> "Address":
        """With today's variables filled in. Raises `UsageError` unless it is fit to use."""
        address = self._expanded() if self.expand else self
        headers = {name: text.strip() for name, text in address.headers.items()}
        if self.url and not is_url(address.url):
            raise UsageError("its url should begin with http:// or https://, then a host")
        for name, text in headers.items():
            if not _HEADER.fullmatch(f"{name}:{text}"):
                raise UsageError(f"the header {name!r} should be one line of ASCII text")
        return replace(address, headers=headers, env={**address._env_from_file(), **address.env})

    def _expanded(self) -> "Address":
        read: dict[str, str] = {}

        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            text = self.variables.get(name, os.environ.get(name))
            if text is None and default is None:
                raise UsageError(_not_set(name))
            if text and (
                name not in self.variables
                or name.startswith("input:")
                or secrets.is_secret(name, text)
            ):
                read[name] = text  # a place such as ${workspaceFolder} need not be hidden
            return text or default or ""

        def filled(text: str) -> str:
            return _VARIABLE.sub(value, text)

        return replace(
            self,
            command=os.path.expanduser(filled(self.command)),
            args=tuple(map(filled, self.args)),
            env={name: filled(text) for name, text in self.env.items()},
            env_file=os.path.expanduser(filled(self.env_file)),
            cwd=os.path.expanduser(filled(self.cwd)),
            url=filled(self.url),
            headers={name: filled(text) for name, text in self.headers.items()},
            expand=False,
            variables=read,
        )

    def _env_from_file(self) -> dict[str, str]:
        if not self.env_file:
            return {}
        with extra("mcp"):
            from dotenv import dotenv_values
        try:
            with open(os.path.join(self.cwd, self.env_file), encoding="utf-8-sig") as file:
                values = dotenv_values(stream=file, interpolate=False)
        except OSError as error:
            raise UsageError(
                f"its env file {self.env_file!r} cannot be read: {error.strerror}"
            ) from None
        except UnicodeError:
            raise UsageError(f"its env file {self.env_file!r} should be saved as UTF-8") from None
        return {name: value for name, value in values.items() if value is not None}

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
        named = [*self.variables.items(), *self.env.items(), *self.headers.items()]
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


def _not_set(name: str) -> str:
    if name.startswith("input:"):
        key = name.removeprefix("input:")
        return f"it needs the input {key!r}: give mcp_servers(path, inputs={{{key!r}: ...}})"
    return f"the environment variable {name!r} is not set"


def is_url(text: str) -> bool:
    """Whether a text is an HTTP or HTTPS address.

    >>> is_url("https://example.com/mcp"), is_url("npx")
    (True, False)
    """
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
