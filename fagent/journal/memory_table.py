"""Long-term memories, found by the database's own text search."""

import json
import re
import unicodedata
from collections.abc import Iterator
from hashlib import sha256

from fagent.journal.database import Database

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_WORDS = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")


def _terms(text: str, sizes: tuple[int, ...]) -> Iterator[str]:
    """Words, and for scripts without spaces, every run of characters of these sizes.

    Terms come out as ASCII letters and digits, so neither database can read one as an operator or
    split it in its own way.
    """
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    for run, word in _WORDS.findall(unicodedata.normalize("NFC", bare)):
        lengths = {min(size, len(run)) for size in sizes}
        grams = [run[at : at + n] for n in sorted(lengths) for at in range(len(run) - n + 1)]
        for term in grams if run else [word[:100]]:
            yield term if term.isascii() else f"u{term.encode().hex()}0"


def add(database: Database, namespace: str, text: str) -> None:
    stored = json.dumps(text)  # NUL and lone surrogates fit neither database
    row = json.dumps(namespace), sha256(stored.encode()).hexdigest(), stored
    sql = """INSERT INTO fagent_memories (namespace, digest, text, terms) VALUES (?, ?, ?, ?)
        ON CONFLICT DO NOTHING"""
    database.query("SELECT 1")  # reconnects, if the server went away while we were idle
    database.write((sql, [(*row, " ".join(_terms(text, (1, 2))))]))


def search(database: Database, namespace: str, query: str, limit: int) -> list[str]:
    """The best matches. A phrase with no pair of characters in common is tried by single ones."""
    phrase = any(len(run) > 2 for run, _ in _WORDS.findall(query))
    for size in (2, 1) if phrase else (2,):
        terms = database.any_term.join(list(dict.fromkeys(_terms(query, (size,))))[:200])
        if found := terms and database.query(database.search, terms, json.dumps(namespace), limit):
            return [json.loads(text) for (text,) in found]
    return []


def forget(database: Database, namespace: str) -> None:
    database.write(("DELETE FROM fagent_memories WHERE namespace = ?", [[json.dumps(namespace)]]))
    database.scrub()
