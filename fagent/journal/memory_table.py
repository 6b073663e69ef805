"""Long-term memories, found by the database's index of words, and ranked here."""

import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from statistics import fmean

from toolz import take, unique

from fagent.journal.database import Database
from fagent.journal.writer import Writer

# Thai, Lao, Japanese, Chinese and Korean, in which spaces do not mark each word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN_OR_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_ACCENT = "[\u0300-\u036f]"
_LONGEST_WORD = 100
_MOST_TERMS = 200  # in one search


def add(writer: Writer, namespace: str, text: str) -> None:
    """Keep a memory, unless the namespace has it already."""
    stored = json.dumps(text)  # NUL and lone surrogates fit neither database
    digest = sha256(stored.encode()).hexdigest()
    terms = writer.database.backend.indexed(list(_terms(text, sizes=(1, 2))))
    sql = """INSERT INTO fagent_memories (namespace, digest, text, terms) VALUES (?, ?, ?, ?)
        ON CONFLICT DO NOTHING"""
    writer.write([(sql, (json.dumps(namespace), digest, stored, terms))])


def forget(writer: Writer, namespace: str) -> None:
    """Remove a namespace's memories."""
    deleting = ("DELETE FROM fagent_memories WHERE namespace = ?", [json.dumps(namespace)])
    writer.write([deleting, *((sql, ()) for sql in writer.database.backend.after_forgetting)])
    writer.erase_deleted()


def search(database: Database, namespace: str, query: str, limit: int) -> list[str]:
    """The best matches. A phrase with no pair of characters in common is tried by single ones."""
    found = _search(database, namespace, _terms(query, sizes=(2,)), limit)
    if not found and any(len(run) > 2 for run, _ in _RUN_OR_WORD.findall(query)):
        return _search(database, namespace, _terms(query, sizes=(1,)), limit)
    return found


def _search(database: Database, namespace: str, terms: Iterator[str], limit: int) -> list[str]:
    backend = database.backend
    stored_namespace = json.dumps(namespace)
    matches = [
        database.query(backend.memories_matching, pattern, stored_namespace)
        for pattern in backend.patterns(list(take(_MOST_TERMS, unique(terms))))
    ]
    best = _ranked(matches)[:limit]
    if not best:
        return []
    ids = ",".join("?" * len(best))
    sql = f"SELECT id, text FROM fagent_memories WHERE namespace = ? AND id IN ({ids})"
    texts = dict(database.query(sql, stored_namespace, *best))
    return [json.loads(texts[id]) for id in best if id in texts]


def _ranked(matches: Sequence[Sequence[tuple[int, int]]]) -> list[int]:
    """The memories' ids, the best first, given the id and the length of each term's matches.

    As in BM25, a rare term counts for more, and a long memory for less. The newest wins a tie.

    >>> _ranked([[(1, 20), (2, 20), (3, 20)], [(2, 20)]])
    [2, 3, 1]
    """
    lengths = {id: length for found in matches for id, length in found}
    if not lengths:
        return []
    usual_length = fmean(lengths.values())
    scores: dict[int, float] = defaultdict(float)
    for found in matches:
        rarity = math.log((len(lengths) + 1) / (len(found) + 0.5))
        for id, length in found:
            scores[id] += rarity / (1.3 + 0.9 * length / usual_length)
    return sorted(scores, key=lambda id: (scores[id], id), reverse=True)


def _terms(text: str, sizes: tuple[int, ...]) -> Iterator[str]:
    """Words, and for scripts without spaces, every run of characters of these sizes.

    Terms come out as ASCII letters and digits, so neither database can read one as an operator or
    split it in its own way.

    >>> list(_terms("Zürich OR 北京", sizes=(2,)))
    ['zurich', 'or', 'ue58c97e4baac0']
    """
    plain = re.sub(_ACCENT, "", unicodedata.normalize("NFKD", text).casefold())
    for run, word in _RUN_OR_WORD.findall(unicodedata.normalize("NFC", plain)):
        for term in _pieces(run, sizes) if run else [word[:_LONGEST_WORD]]:
            yield term if term.isascii() else f"u{term.encode().hex()}0"


def _pieces(run: str, sizes: tuple[int, ...]) -> Iterator[str]:
    for size in sorted({min(size, len(run)) for size in sizes}):
        for start in range(len(run) - size + 1):
            yield run[start : start + size]
