"""What a step changed in the state, in a few words whatever the state's size."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from fagent.core import decisions as d
from fagent.core.state import INITIAL, State
from fagent.core.values import is_built_in
from fagent.render.diff import Change, differences
from fagent.render.markup import cut
from fagent.render.steps import Row
from fagent.render.summaries import preview
from fagent.render.words import Piece, changed_words

Described = tuple[str, list[Piece]]  # the name of what changed, and how

_MOST_CHANGES = 100
_SHORT = 40  # characters of a text that is shown whole, before and after
_CORE_KEYS = frozenset(INITIAL)


def applied_decisions(row: Row) -> list[d.Decision] | None:
    """The decisions that a step may have applied, or None if a user's own type is among them.

    A user's transition may change anything, so then the whole state has to be searched.
    """
    found = [row.decision]
    if row.about is not None:  # the last result of a reply applies what its tools decided
        for each in row.before.open_calls:
            found += each.tool_decisions
        found += getattr(row.decision, "decisions", ())
    return found if all(is_built_in(type(decision)) for decision in found) else None


def state_changes(
    before: State, after: State, applied: list[d.Decision] | None = None
) -> list[Described]:
    """The changes to the status, the data, the setup and a user's own keys.

    >>> state_changes(INITIAL, INITIAL.set("status", "thinking"))
    [('status', [Piece(kind='same', text='idle → thinking')])]
    """
    described = []
    if before.status != after.status:
        described.append(("status", [Piece("same", f"{before.status} → {after.status}")]))
    changes = _differences(before, after, applied)
    described += [(change.what, _pieces(change)) for change in islice(changes, _MOST_CHANGES)]
    if more := sum(1 for _ in changes):
        described.append(("…", [Piece("same", f"and {more:,} more")]))
    return described


def _differences(before: State, after: State, applied: list[d.Decision] | None) -> Iterator[Change]:
    if applied is None:
        keys = {"data", "answer", *({*before, *after} - _CORE_KEYS)}
        yield from differences("", _only(before, keys), _only(after, keys))
    elif keys := {each.key for each in applied if isinstance(each, d.SetData)}:
        yield from differences("data", _only(before.data, keys), _only(after.data, keys))
    # The first setup is no change worth listing: its own step shows all of it.
    if before.setup is not after.setup and before.setup != INITIAL["setup"]:
        yield from differences("", _setup(before), _setup(after))


def _only(mapping: Any, keys: set[str]) -> dict[str, Any]:
    return {key: mapping[key] for key in keys if key in mapping}


def _setup(state: State) -> dict[str, Any]:
    setup = state.setup
    names = ("name", "model", "system", "settings", "output", "max_steps")
    return {name: getattr(setup.speaker, name) for name in names} | {"tools": setup.tools}


def _pieces(change: Change) -> list[Piece]:
    old, new = change.before, change.after
    if change.kind == "added":
        return [Piece("added", _brief(new))]
    if change.kind == "removed":
        return [Piece("removed", _brief(old))]
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > _SHORT:
        return changed_words(old, new)
    return [Piece("same", f"{_brief(old)} → {_brief(new)}")]


def _brief(value: Any) -> str:
    return cut(value if isinstance(value, str) and value else preview(value, 20), 300)
