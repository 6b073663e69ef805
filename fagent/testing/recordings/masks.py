"""Text that must not count: secrets, which are never written, and parts that vary."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from functools import lru_cache, partial
from itertools import product
from typing import Any, TypeAlias
from urllib.parse import quote

from pyrsistent import PMap, PVector, pmap

from fagent.core.errors import UsageError
from fagent.core.values import evolve, is_built_in

Secrets: TypeAlias = Mapping[str, str] | Iterable[str]
Vary: TypeAlias = Iterable[str | re.Pattern[str] | Callable[[str], str]]

_SHORTEST = 12  # a shorter value in the environment could be an ordinary word
_SECRET_NAME = re.compile(
    r"KEY(?!BOARD|MAP|RING|CHAIN)|TOKEN(?!IZER)|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|COOKIE|BEARER"
    r"|WEBHOOK|AUTHORIZATION|CONNECTION_STRING|(^|_)(PASS|PAT|DSN)(_|$)|_(AUTH|PWD)$",
    re.IGNORECASE,
)
_URL_NAME = re.compile(r"UR[LI]|PROXY", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:(\S+)@")
_ESCAPES: dict[str, Callable[[str], str]] = {
    "": str,
    ":json": lambda value: json.dumps(value, ensure_ascii=False)[1:-1],
    ":ascii": lambda value: json.dumps(value)[1:-1],
    ":repr": lambda value: repr(value)[1:-1],
    ":url": partial(quote, safe="", errors="surrogatepass"),
}
_MARK = re.compile(r"<secret:([^:<>]+)[:a-z]*>")
_CUT = re.compile(r"\n\[")  # where a result says that it has been cut


@lru_cache(maxsize=4096)
def _suspect(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _URL_NAME.search(name))


class Masks:
    """`secrets` are values, names of environment variables, or a mapping of labels to values."""

    def __init__(self, secrets: Secrets = (), vary: Vary = (), environment: bool = True) -> None:
        if isinstance(secrets, str) or isinstance(vary, str | re.Pattern) or callable(vary):
            raise UsageError("secrets= and vary= are lists: write secrets=[value], vary=[pattern].")
        self._given = dict(secrets) if isinstance(secrets, Mapping) else list(secrets)
        self._vary = [v if callable(v) else partial(re.compile(v).sub, "<varies>") for v in vary]
        self._environment = environment
        self._marks: dict[str, str] = {}  # by secret; a secret that has been changed stays here
        self._secrets: dict[str, str] = {}  # by mark
        self._seen: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None
        self.refresh()

    def refresh(self) -> bool:
        """Look at the environment again, as a test may set a key half-way. True if it changed."""
        found = self._found()
        if found == self._seen:
            return False
        self._seen = found
        for label, secret in sorted(found.items()):
            if len(secret) < _SHORTEST and label in os.environ and label not in self._given:
                continue
            # It may stand in a call's arguments, a URL or a repr, and that inside JSON.
            for (outer, wrap), (inner, escape) in product(_ESCAPES.items(), repeat=2):
                self._marks.setdefault(
                    text := wrap(escape(secret)), mark := f"<secret:{label}{inner}{outer}>"
                )
                self._secrets[mark] = text
        if self._marks:
            texts = sorted(self._marks, key=len, reverse=True)
            self._pattern = re.compile("|".join([_MARK.pattern, *map(re.escape, texts)]))
        return True

    def _found(self) -> dict[str, str]:
        found = {}
        for name in filter(_suspect, list(os.environ) if self._environment else ()):
            value = os.environ.get(name, "").strip()
            password = _URL_PASSWORD.search(value)
            if password or _SECRET_NAME.search(name):
                found[name] = value
            if password and len(password[1]) >= _SHORTEST:
                found[f"{name}.password"] = password[1]
        if isinstance(self._given, dict):
            found |= self._given
        else:
            found |= {str(n): os.environ.get(text, text) for n, text in enumerate(self._given, 1)}
        return {label: secret for label, secret in found.items() if secret}

    @property
    def secret(self) -> bool:
        return bool(self._marks)

    def hidden(self, value: Any) -> Any:
        """The value with a mark in the place of each secret."""
        return _with_text(self._hide, value) if self._marks else value

    def revealed(self, value: Any) -> Any:
        """The value with today's secret in the place of each mark."""
        reveal = partial(_MARK.sub, lambda mark: self._secrets.get(mark[0], mark[0]))
        return _with_text(reveal, value) if self._marks else value

    def steady(self, value: Any) -> Any:
        """The value as it is compared: no secrets, and nothing that varies."""
        return _with_text(self._steady, value) if self._environment or self._vary else value

    def _hide(self, text: str) -> str:
        assert self._pattern is not None
        text = self._pattern.sub(lambda found: self._marks.get(found[0], found[0]), text)
        for cut in reversed(list(_CUT.finditer(text))) if "\n[" in text else ():
            for secret in self._marks:
                start = text.rfind(secret[:8], max(cut.start() - len(secret), 0), cut.start())
                if start >= 0 and secret.startswith(text[start : cut.start()]):
                    text = f"{text[:start]}<secret:cut>{text[cut.start() :]}"
                    break
        return text

    def _steady(self, text: str) -> str:
        text = self._hide(text) if self._marks else text
        if "<secret:" in text:
            text = _MARK.sub(self._counterpart, text)
        for change in self._vary:
            text = change(text)
        return text

    def _counterpart(self, mark: re.Match[str]) -> str:
        """Escaped or not, it is one secret. Today it may be unset, or a short stand-in."""
        today = self._seen.get(mark[1], "")
        return f"<secret:{mark[1]}>" if today in self._marks else today


def _with_text(change: Callable[[str], str], value: Any) -> Any:
    """JSON data or a value of fagent's own, with every text in it changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple | PVector):
        return (list if type(value) is list else tuple)(_with_text(change, item) for item in value)
    if isinstance(value, dict | PMap):
        items = {
            change(key) if len(key) >= _SHORTEST else key: _with_text(change, item)
            for key, item in value.items()
        }
        return items if type(value) is dict else pmap(items)
    if is_dataclass(value) and is_built_in(type(value)):
        parts = {k: _with_text(change, v) for k, v in vars(value).items() if v and k != "role"}
        return evolve(value, **parts)
    return value
