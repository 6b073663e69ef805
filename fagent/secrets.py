"""Finding secrets, and hiding them in text.

`masked` does the whole job. The other functions are its parts, for callers that mark a secret in
their own way, as a recording does so that it can put the secret back.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "[hidden]"

# Patterns stay text until they are used, so that importing this module costs nothing.
_PASSWORD_NAME = r"PASS(WORD|WD|PHRASE)|(^|_)PASS(_|$)|_(PWD|PW)$"
_SECRET_NAME = (
    r"(TOKEN|SECRETS?|CREDENTIALS?|COOKIES?|BEARER|AUTHORIZATION|CONNECTION_STRING)(_|\d|$)"
    r"|(API|ACCESS|PRIVATE|SECRET|SIGNING|ENCRYPTION|MASTER|ADMIN|AUTH|LICENSE)_?KEYS?(_|\d|$)"
    r"|(^|_)(PAT|DSN)(_|$)|(^|_)AUTH$|WEBHOOK(_URL)?$"
)
_KEY_NAME = r"KEYS?(_|\d|$)"
_KEY_OF_DATA = (
    r"(^|_)(SORT|ORDER|GROUP|PARTITION|PRIMARY|FOREIGN|CACHE|INDEX|LOOKUP|ROUTING|SHARD|ROW|OBJECT"
    r"|IDEMPOTENCY|PUBLIC|HOT)(_BY)?_?KEY"
)
_NAME_OF_A_SETTING = (
    r"_(FILE|PATH|DIR|NAME|TYPE|HEADER|FIELD|PREFIX|LIMIT|BUDGET|COUNT|LENGTH|SIZE|TTL|EXPIRY"
    r"|TIMEOUT|SECONDS|MINUTES|DAYS|ENABLED|REQUIRED|POLICY|PROMPT|ENDPOINT|MODE)$"
    r"|(?<!HOOK)_UR[LI]$"
)
_SWITCHES = frozenset({"true", "false", "none", "null", "empty", "unset", "enabled", "disabled"})

# In each of these patterns, the one group that matches is the secret.
_URL_PASSWORD = r"://[^\s:/?#]*:(?!\d+[/?#])([^\s\"]{1,256}?)@(?![^\s\"/?#,]{0,256}@)"
_PASSWORDS = _URL_PASSWORD + (
    r"|[?&](?i:\w*(?:password|passwd|pwd))=([^\s&#\"']+)"  # in a URL's query
    r"|(?i:password|passwd|(?<=;)pwd) ?= ?(?:'((?:[^'\\]|\\.)+)'|\"([^\"]+)\"|([^\s;'\"]+))"
)
_KEYS = (
    r"[?&](?i:(?:api_?|api-)?key|(?:\w+_)?(?:token|secret)|sig|signature|x-amz-signature)="
    r"([^\s&#\"']{12,})"
    r"|\b(?:Bearer|(?i:authorization)\W{1,4}(?:Basic|Token)) "
    r"((?=[\w.~+/-]*[\dA-Z=])[\w.~+/=-]{12,})"
    r"|(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z))"
    r"|(?<![\w-])("
    r"sk-(?=[\w-]*\d)[\w-]{20,}"  # OpenAI, Anthropic and others
    r"|[sr]k_(?:live|test)_\w{16,}"  # Stripe
    r"|AIza[\w-]{30,}"  # Google
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b"  # Amazon
    r"|(?:gh[pousr]|github_pat)_\w{30,}|glpat-[\w-]{20,}"  # GitHub, GitLab
    r"|xox[abeprs]-[\w-]{10,}"  # Slack
    r"|(?:hf|gsk|npm)_[A-Za-z0-9]{30,}"  # Hugging Face, Groq, npm
    r"|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"  # a JSON Web Token
    r")"
)
_JSON_MEMBER = r'"([\w-]+)"\s*:\s*("(?:[^"\\]|\\.)*")'
_SETTING = r"[;?&] ?([\w-]+)=([^;&]+)"  # of a connection string, or of a URL's query

_added: set[str] = set()


def masked(text: str, known: Iterable[str] = ()) -> str:
    """The text with `[hidden]` in the place of each secret.

    Secrets are the values in `known`, those given to `add_secret`, those in the environment,
    passwords in URLs and connection strings, and keys of well-known shapes.

    >>> masked("cannot reach postgresql://app:hunter2@db/shop")
    'cannot reach postgresql://app:[hidden]@db/shop'
    >>> masked("wrong PIN 4711", known=["4711"])
    'wrong PIN [hidden]'
    """
    secrets = (*known, *_added, *environment_secrets().values())
    text = replaced(text, dict.fromkeys(secrets, HIDDEN))
    return re.sub(f"{_PASSWORDS}|{_KEYS}", _with_group_hidden, text)


def _with_group_hidden(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + HIDDEN + found.string[end : found.end()]


def keys_in(text: str) -> list[tuple[int, int]]:
    """Where a text has keys of well-known shapes, or passwords in URLs.

    Unlike `masked`, it passes over `password = ...`, which is as often a line of a program.

    >>> keys_in("redis://app:hunter2@cache, password = input()")
    [(12, 19)]
    """
    matches = re.finditer(f"{_URL_PASSWORD}|{_KEYS}", text)
    return [found.span(found.lastindex or 0) for found in matches]


def added_secrets() -> list[str]:
    """The values that have been given to `add_secret`, in sorted order.

    >>> "never given" in added_secrets()
    False
    """
    return sorted(_added)


def add_secret(value: str) -> None:
    """Have `masked` hide a value from now on, such as a key that came from a vault.

    >>> add_secret("opal-3141-vault")
    >>> masked("bad key: opal-3141-vault")
    'bad key: [hidden]'
    """
    _added.add(value)


def environment_secrets() -> dict[str, str]:
    """The secrets in the environment now, by their variables' names.

    The password inside a variable such as `DATABASE_URL` is under `DATABASE_URL.password`, and
    any other secret inside it is under `DATABASE_URL.part`.

    >>> "PATH" in environment_secrets()
    False
    """
    found: dict[str, str] = {}
    for name in list(os.environ):
        value = os.environ.get(name, "")  # another thread may have removed it meanwhile
        found.update(_secrets_of_variable(name, value.strip()))
    return found


@lru_cache(maxsize=4096)
def _secrets_of_variable(name: str, value: str) -> tuple[tuple[str, str], ...]:
    found = [(name, value)] if is_secret(name, value) else []
    passwords = [text for text in passwords_in(value) if is_secret("PASSWORD", text)]
    for number, password in enumerate(passwords):
        found.append((f"{name}.password{number or ''}", password))
    others = [part for part in dict.fromkeys(_secret_parts(name, value)) if part not in passwords]
    found += [(f"{name}.part{number or ''}", part) for number, part in enumerate(others)]
    return tuple(found)


def _secret_parts(name: str, value: str) -> Iterator[str]:
    """The secrets inside a variable's value, which an error may quote without the rest of it."""
    for key, written in re.findall(_JSON_MEMBER, value):
        with suppress(ValueError):
            if is_secret(key, member := json.loads(written)):
                yield member
    for key, setting in re.findall(_SETTING, value):
        if is_secret(key, setting):
            yield setting
    hook = re.fullmatch(r"https?://[^/]+(/.{16,})", value)
    if hook and is_secret(name, value):  # HTTP libraries report a host and a path apart
        yield hook[1]


def is_secret(name: str, value: str) -> bool:
    """Whether a variable, header or option with this name and value holds a secret.

    A password counts from 4 characters. A key or token counts from 8, as a shorter one is a
    stand-in. A name that only says "key" counts unless its value reads as plain words.

    >>> is_secret("DB_PASSWORD", "x7!q"), is_secret("SORT_KEY", "created_at_descending")
    (True, False)
    """
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).upper()
    if value.lower() in _SWITCHES or re.search(_NAME_OF_A_SETTING, name):
        return False
    if re.search(_PASSWORD_NAME, name):
        return len(value) >= 4
    if len(value) < 8 or (os.path.isabs(value) and os.path.exists(value)):
        return False
    if re.search(_SECRET_NAME, name):
        return True
    if re.search(_KEY_NAME, name) and not re.search(_KEY_OF_DATA, name):
        return not _reads_as_words(value)
    return False


def _reads_as_words(value: str) -> bool:
    if re.search("(?i)key|secret|token", value):
        return False
    words = re.split(r"[\s_.,:/-]+|(?<=[a-z]{2})(?=[A-Z][a-z])", value)
    word = r"(?=.*[aeiouyAEIOUY])([A-Z]?[a-z]{1,12}|[A-Z]{1,12})|v?\d{0,4}"
    return all(re.fullmatch(word, text) for text in words)


def passwords_in(text: str) -> list[str]:
    """The passwords in the URLs and connection strings of a text, as written and as decoded.

    >>> passwords_in("host=db password='two words'"), passwords_in("redis://:a%40b@cache")
    (['two words'], ['a%40b', 'a@b'])
    """
    found = []
    for match in re.finditer(_PASSWORDS, text):
        written = match[match.lastindex or 0]
        found += [written, unquote(written), re.sub(r"\\(.)", r"\1", written)]
    return [password for password in dict.fromkeys(found) if password]


def spellings(secret: str) -> dict[str, str]:
    r"""The ways in which a secret is written in JSON, a `repr` or a URL, and in two of those.

    Each is under the names of its escapes, from the inside out.

    >>> spellings('a"b')[":json"], spellings('a"b')[":url"]
    ('a\\"b', 'a%22b')
    """
    names: dict[str, str] = {}
    for outer in _escaped(secret):
        for inner, once in _escaped(secret).items():
            names.setdefault(_escaped(once)[outer], inner + outer)
    return {name: text for text, name in names.items()}


def _escaped(text: str) -> dict[str, str]:
    return {
        "": text,
        ":json": json.dumps(text, ensure_ascii=False)[1:-1],
        ":ascii": json.dumps(text)[1:-1],
        ":repr": repr(text)[1:-1],
        ":url": quote(text, safe="", errors="surrogatepass"),
        ":path": quote(text, errors="surrogatepass"),
        ":form": quote_plus(text, errors="surrogatepass"),
        ":bytes": repr(text.encode(errors="surrogatepass"))[2:-1],
    }


def pattern_of(texts: Iterable[str]) -> re.Pattern[str]:
    """A pattern that finds any of the texts, the longest first.

    A text of under 8 characters is not found inside a longer word, where it stands by chance.

    >>> pattern_of(["cat"]).sub("*", "a cat in a catalogue")
    'a * in a catalogue'
    """
    choices = []
    for text in sorted(filter(None, texts), key=lambda text: (-len(text), text)):
        choice = re.escape(text)
        if len(text) < 8 and text[0].isalnum():
            choice = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}})){choice}"
        if len(text) < 8 and text[-1].isalnum():
            choice += "(?![A-Za-z0-9])"
        choices.append(choice)
    return re.compile("|".join(choices) or "(?!)")


def replaced(text: str, marks: Mapping[str, str]) -> str:
    """The text with each secret in `marks`, in any of its spellings, replaced by its mark.

    >>> replaced("GET /?k=a%2Fb", {"a/b": "[KEY]"})
    'GET /?k=[KEY]'
    """
    if not marks:
        return text
    pattern, by_spelling = _compiled(tuple(marks.items()))
    return pattern.sub(lambda found: by_spelling[found[0]], text)


@lru_cache(maxsize=64)
def _compiled(marks: tuple[tuple[str, str], ...]) -> tuple[re.Pattern[str], dict[str, str]]:
    by_spelling = {text: mark for secret, mark in marks for text in spellings(secret).values()}
    return pattern_of(by_spelling), by_spelling
