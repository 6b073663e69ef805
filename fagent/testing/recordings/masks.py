"""Text that must not count: secrets, which are never written, and parts that vary.

`fagent.secrets` finds the secrets. This puts a mark in the place of each, from which a replay can
put today's value back:

    <secret:API_KEY>         the value of a variable
    <secret:API_KEY:json>    that value, escaped
    <secret:API_KEY:0-20>    a part of it, where a result was cut or a page ended
    <secret:#5be1>           a key that has no name, and was recognised by its shape
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache, lru_cache, partial
from hashlib import sha256
from typing import Any, TypeAlias

from pyrsistent import PMap, PVector, pmap

from fagent import secrets as masker
from fagent.core.errors import UsageError
from fagent.core.messages import File, Image
from fagent.core.values import evolve, is_built_in

Secrets: TypeAlias = Mapping[str, str] | Iterable[str]
Vary: TypeAlias = Iterable[str | re.Pattern[str] | Callable[[str], str]]

_MARK = re.compile(r"<secret:(?P<label>[^:<>]+)(?P<escapes>[:a-z]*)(?::(?P<part>\d+-\d+))?>")
# These are the passwords of throwaway databases. They protect nothing, and are words of prompts
# too, so to mask them would tie a recording to the machine that made it.
_DEFAULTS = ("admin", "example", "guest", "mysql", "password", "postgres", "root", "test", "user")
_GUESSABLE = 20  # a digest of a shorter key could give it away
_SPLITTABLE = 8  # the parts of a shorter secret are too likely to be ordinary text
# Where a piece of a longer text may begin and end, each with the shortest part that is masked
# there. A result's own edges are surer signs than a line's, or those of a string inside JSON.
_STARTS = ((re.compile(r"\A|(?<= shown\.\]\n)"), 4), (re.compile(r"(?<=[\n\"'])"), 8))
_ENDS = ((re.compile(r"\Z|\n\["), 4), (re.compile(r"[\n\"'…]|\\n|\.\.\."), 8))


class Masks:
    """`secrets` are values, names of environment variables, or a mapping of labels to values.

    >>> masks = Masks({"PIN": "4711"})
    >>> masks.hidden("The PIN is 4711."), masks.revealed("It is <secret:PIN>.")
    ('The PIN is <secret:PIN>.', 'It is 4711.')
    """

    def __init__(self, secrets: Secrets = (), vary: Vary = (), for_file: bool = True) -> None:
        if isinstance(secrets, str) or isinstance(vary, str | re.Pattern) or callable(vary):
            raise UsageError("secrets= and vary= are lists: write secrets=[value], vary=[pattern].")
        self.for_file = for_file  # a trace in memory holds no marks, and needs none
        self._given = dict(secrets) if isinstance(secrets, Mapping) else list(secrets)
        self._vary = [v if callable(v) else partial(re.compile(v).sub, "<varies>") for v in vary]
        self._today: dict[str, str] = {}  # each secret, by its label
        self._labels: dict[str, str] = {}  # by secret; one that has been changed stays here
        self._marks: dict[str, str] = {}  # by each spelling of each of those
        self._by_shape: dict[str, str] = {}  # the keys that have been met, by their labels
        self._pattern = _MARK
        self._hide = cache(self._with_marks)  # a result is met as an answer, and again as a message
        self.refresh()

    def refresh(self) -> bool:
        """Look at the environment again, as a test may set a key half-way. True if it changed."""
        found = self._found() if self.for_file else {}
        if found == self._today:
            return False
        self._today = found
        self._hide.cache_clear()
        for label, secret in sorted(found.items()):
            self._labels.setdefault(secret, label)
            for escapes, text in masker.spellings(secret).items():
                self._marks.setdefault(text, f"<secret:{label}{escapes}>")
        self._pattern = re.compile(f"{_MARK.pattern}|{masker.pattern_of(self._marks).pattern}")
        return True

    def _found(self) -> dict[str, str]:
        found = masker.environment_secrets()
        found = {label: secret for label, secret in found.items() if secret not in _DEFAULTS}
        for number, secret in enumerate(masker.added_secrets(), 1):
            found[f"added.{number}"] = secret
        if isinstance(self._given, dict):
            found |= self._given
        else:
            for number, text in enumerate(self._given, 1):
                found[str(number)] = os.environ.get(text, text)
        return {label: secret for label, secret in found.items() if secret}

    def hidden(self, value: Any) -> Any:
        """The value with a mark in the place of each secret."""
        return _with_text(self._hide, value) if self.for_file else value

    def revealed(self, value: Any) -> Any:
        """The value with today's secret in the place of each mark, if there is one today."""
        if not self.for_file:
            return value
        return _with_text(partial(_MARK.sub, lambda mark: self._meant(mark) or mark[0]), value)

    def normalised(self, value: Any) -> Any:
        """The value as it is compared: with no secrets, and nothing that varies."""
        return _with_text(self._normalise, value) if self.for_file or self._vary else value

    def digest(self, text: str) -> str:
        """A short digest of a text, to which neither secrets nor parts that vary contribute."""
        bare = _MARK.sub("", self._normalise(text))
        return sha256(bare.encode(errors="backslashreplace")).hexdigest()[:12]

    def _with_marks(self, text: str) -> str:
        if self._marks:
            text = self._pattern.sub(lambda found: self._marks.get(found[0], found[0]), text)
        for secret, label in self._labels.items():
            for start, part in reversed(_parts_of(secret, text)):
                mark = f"<secret:{label}:{part.start}-{part.stop}>"
                text = text[:start] + mark + text[start + len(part) :]
        for start, end in reversed(masker.keys_in(text)):
            key = text[start:end]
            if "<secret:" not in key:
                user = text[max(start - 40, 0) : start].rpartition("://")[2]
                known_by = key if len(key) >= _GUESSABLE else user
                label = "#" + sha256(known_by.encode(errors="backslashreplace")).hexdigest()[:4]
                self._by_shape[label] = key
                text = f"{text[:start]}<secret:{label}>{text[end:]}"
        return text

    def _meant(self, mark: re.Match[str]) -> str:
        """What a mark stands for today. Its variable may be unset, or hold a short stand-in."""
        label = mark["label"]
        secret = self._today.get(label) or self._by_shape.get(label) or os.environ.get(label, "")
        if mark["part"]:
            start, stop = map(int, mark["part"].split("-"))
            return secret[start:stop]
        return masker.spellings(secret).get(mark["escapes"], secret)

    def _normalise(self, text: str) -> str:
        if self.for_file:
            text = self._hide(text)
            if "<secret:" in text:
                text = _MARK.sub(_as_compared, self._hide(_MARK.sub(self._if_named, text)))
        for change in self._vary:
            text = change(text)
        return text

    def _if_named(self, mark: re.Match[str]) -> str:
        return mark[0] if mark["label"].startswith("#") else self._meant(mark)


def _as_compared(mark: re.Match[str]) -> str:
    """Escaped or not, it is one secret. A key with no name may be any other such key today."""
    return "<secret:#>" if mark["label"].startswith("#") else f"<secret:{mark['label']}>"


def _parts_of(secret: str, text: str) -> list[tuple[int, range]]:
    """Where a text holds a part of a secret that a cut has split, and which part that is.

    >>> _parts_of("0123456789abcdef", "the key is 012345"), _parts_of("0123456789abcdef", "cdef.")
    ([(11, range(0, 6))], [(0, range(12, 16))])
    """
    if len(secret) < _SPLITTABLE:
        return []
    found = []
    searched_to = 0
    for at in sorted(_places_of(_fours_of(secret), text)):
        if at < searched_to:
            continue
        start, part = _longest_part(secret, text, at, searched_to)
        if _is_cut_off(secret, text, start, part) and not _is_inside_mark(text, start):
            found.append((start, part))
            searched_to = start + len(part)
    return found


def _places_of(pieces: list[str], text: str) -> Iterator[int]:
    for piece in pieces:
        at = text.find(piece)
        while at >= 0:
            yield at
            at = text.find(piece, at + 1)


@lru_cache(maxsize=256)
def _fours_of(secret: str) -> list[str]:
    """Each part of 7 characters or more has one of these, and so have the secret's two ends."""
    starts = [*range(0, len(secret) - 3, 4), len(secret) - 4]
    return [secret[start : start + 4] for start in starts]


def _longest_part(secret: str, text: str, at: int, floor: int) -> tuple[int, range]:
    """The longest part of the secret that the text has around `at`, from `floor` on."""
    best = (at, range(0))
    place = secret.find(text[at : at + 4])
    while place >= 0:
        ahead = _shared_length(secret[place:], text[at : at + len(secret)])
        before = text[max(floor, at - place) : at]
        behind = _shared_length(secret[:place][::-1], before[::-1])
        if behind + ahead > len(best[1]):
            best = (at - behind, range(place - behind, place + ahead))
        place = secret.find(text[at : at + 4], place + 1)
    return best


def _shared_length(one: str, other: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _is_cut_off(secret: str, text: str, start: int, part: range) -> bool:
    """Whether each end of the part is the secret's own, or lies where a text may have been cut."""
    end = start + len(part)
    starts_well = any(edge.match(text, start) and len(part) >= least for edge, least in _STARTS)
    ends_well = any(edge.match(text, end) and len(part) >= least for edge, least in _ENDS)
    if part.start == 0:
        return ends_well and len(part) < len(secret)
    if part.stop == len(secret):
        return starts_well
    return starts_well and ends_well and len(part) >= _SPLITTABLE


def _is_inside_mark(text: str, at: int) -> bool:
    return text.rfind("<secret:", 0, at) > text.rfind(">", 0, at)


def _with_text(change: Callable[[str], str], value: Any) -> Any:
    """JSON data or a value of fagent's own, with every text in it changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_with_text(change, item) for item in value]
    if isinstance(value, tuple | PVector):
        return tuple(_with_text(change, item) for item in value)
    if isinstance(value, dict):
        return _with_text_in_items(change, value)
    if isinstance(value, PMap):
        return pmap(_with_text_in_items(change, value))
    if isinstance(value, Image | File) and value.data:
        return value  # base64, in which a short password would be found by chance
    if is_dataclass(value) and is_built_in(type(value)):
        parts = {name: part for name, part in vars(value).items() if part and name != "role"}
        return evolve(value, **{name: _with_text(change, part) for name, part in parts.items()})
    return value


def _with_text_in_items(change: Callable[[str], str], items: Mapping[str, Any]) -> dict[str, Any]:
    """A password such as "user" or "text" must leave the file's own words as they are."""
    if "media_type" in items and "data" in items:
        return dict(items)
    changed = {}
    for key, item in items.items():
        is_own_word = key in ("type", "role") and isinstance(item, str) and item.isalpha()
        new_key = change(key) if len(key) >= 12 else key
        changed[new_key] = item if is_own_word else _with_text(change, item)
    return changed
