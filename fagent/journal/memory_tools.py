"""Tools for long-term memory, kept in a journal's database."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fagent.core.errors import ToolError, UsageError
from fagent.journal import memory_table
from fagent.journal.journal import Journal, shared
from fagent.store.lines import PathLike
from fagent.tools.kinds import Context, Tool

_LONGEST = 20_000  # characters in one memory


@dataclass(frozen=True)
class _Memory:
    journal: Journal | str = field(repr=False)  # an address may hold a password
    namespace: str | Callable[[Any], str]
    limit: int

    def remember(self, fact: str, context: Context[Any]) -> str:
        """Keep a fact for later conversations.

        Args:
            fact: One fact, in a sentence that stands on its own.
        """
        if not fact.strip() or len(fact) > _LONGEST:
            raise ToolError(f"A fact has 1 to {_LONGEST:,} characters.")
        namespace = self._namespace(context)
        memory_table.add(self._opened().writer, namespace, fact)
        return "Remembered."

    def recall(self, query: str, context: Context[Any]) -> str:
        """Search the facts kept in earlier conversations.

        Args:
            query: Words that the fact is likely to hold.
        """
        namespace = self._namespace(context)
        found = memory_table.search(self._opened().database, namespace, query, self.limit)
        return "\n".join(f"- {fact}" for fact in found) or "Nothing is remembered about that."

    def _namespace(self, context: Context[Any]) -> str:
        name = self.namespace if isinstance(self.namespace, str) else self.namespace(context.deps)
        if not name or not isinstance(name, str):  # all such users would share one memory
            raise UsageError(f"A memory's namespace must be text and not empty, not {name!r}.")
        return name

    def _opened(self) -> Journal:
        return shared(self.journal) if isinstance(self.journal, str) else self.journal


def memory(
    journal: Journal | PathLike, namespace: str | Callable[[Any], str], limit: int = 10
) -> list[Tool[Any]]:
    """The tools `remember` and `recall`. `namespace` is text, or a function of the agent's `deps`.

    Given a path or a URL, the database is opened on first use, so that replay needs none.

    >>> from fagent import Agent
    >>> [spec.name for spec in Agent(print, memory("runs.db", namespace="user-1")).config.tools]
    ['remember', 'recall']
    """
    kept = _Memory(
        journal if isinstance(journal, Journal) else os.fspath(journal), namespace, limit
    )
    return [Tool(kept.remember, idempotent=True), Tool(kept.recall, read_only=True)]
