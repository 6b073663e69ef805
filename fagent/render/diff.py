"""`diff`: how two traces or two states differ, as data, as text and as HTML."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import lru_cache, partial
from itertools import compress, count
from operator import is_not
from typing import Any, Literal, NamedTuple

from pyrsistent import PSet

from fagent.core.decisions import Act, Configure, Observe
from fagent.core.errors import UsageError
from fagent.core.messages import Call, Message, ToolSpec, Usage
from fagent.core.state import State
from fagent.core.text import clip, printable
from fagent.core.transitions import is_decision
from fagent.core.values import evolve, is_built_in
from fagent.render.align import aligned
from fagent.render.markup import Limits, cut, first_rows, page, part_row, safe, table, table_row
from fagent.render.parts import Part, call_text, main_part, message_parts
from fagent.render.steps import Row, in_call_order, rows_of
from fagent.render.summaries import counted, preview
from fagent.render.words import Piece, changed_words
from fagent.trace import Trace

_SHOWN = 40  # changes in the text of a diff
# Fields that may differ between runs which did the same.
_INCIDENTAL = ("id", "call_id", "hold_id", "after", "opaque", "usage")
_REPEAT_THE_MESSAGES = ("messages", "call_positions", "closed_calls", "view_of")


@dataclass(frozen=True)
class Change:
    """One difference. `a` and `b` are indices of decisions (of messages, between two states)."""

    kind: Literal["changed", "removed", "added"]
    what: str  # such as "Finish.text" or "Act.calls[0].arguments"
    before: Any
    after: Any
    a: int | None = None
    b: int | None = None

    def __str__(self) -> str:
        head = f"{clip(self.what)} {self.kind}"
        if where := _where(self):
            head = f"[{where}] {head}"
        if self.kind != "changed":
            value = self.after if self.kind == "added" else self.before
            return f"{head}: {clip(brief(value), 160)}"
        pieces = changed_words(brief(self.before), brief(self.after))
        return f"{head}:\n  - {_side_text(pieces, 'removed')}\n  + {_side_text(pieces, 'added')}"


@dataclass(frozen=True, repr=False)
class Diff(Sequence[Change]):
    """The changes, in order. It is empty, and false, when there are none."""

    changes: tuple[Change, ...]

    def __len__(self) -> int:
        return len(self.changes)

    def __getitem__(self, index: Any) -> Any:
        return self.changes[index]

    def __repr__(self) -> str:
        lines = [str(change) for change in self.changes[:_SHOWN]]
        if len(self) > _SHOWN:
            lines.append(f"… and {len(self) - _SHOWN:,} more")
        return "\n".join(lines) or "No differences."

    def _repr_html_(self) -> str:
        return diff_html(self)


def diff(a: Trace[Any] | State, b: Trace[Any] | State) -> Diff:
    """How two traces, or two states, differ. Timings, ids and the order of arrival do not count,
    and usage counts only in sum.

    >>> from fagent import Ask, Finish
    >>> diff(Trace([Ask("2 + 2?"), Finish("4")]), Trace([Ask("2 + 2?"), Finish("5")]))
    [1] Finish.text changed:
      - 4
      + 5
    """
    if isinstance(a, Trace) and isinstance(b, Trace):
        first = [evolve(c, what=f"first state: {c.what}") for c in diff(a.states[0], b.states[0])]
        # One early change alters the usage of every later reply, so only the sums are compared.
        usage = differences("usage", _usage_text(a.usage), _usage_text(b.usage))
        return Diff((*first, *_item_changes(_steps(a), _steps(b)), *usage))
    if not (isinstance(a, State) and isinstance(b, State)):
        raise UsageError("diff takes two traces or two states. A trace's last state is .state.")
    if a is b:
        return Diff(())
    others = differences("", _beside_messages(a), _beside_messages(b))
    return Diff((*message_changes(a.messages, b.messages), *others))


def _beside_messages(state: State) -> dict[str, Any]:
    rest = {key: value for key, value in state.items() if key not in _REPEAT_THE_MESSAGES}
    setup = rest.pop("setup")  # the rest of the setup repeats what its speaker and tools hold
    rest["config"] = evolve(setup.speaker, tools=setup.tools)
    rest["usage"] = _usage_text(state.usage)
    return rest


def _usage_text(usage: Usage) -> str:
    counts = [f"{name} {n:,}" for name, n in asdict(usage).items() if n and name != "cost"]
    if usage.cost:
        counts.append(f"cost ${usage.dollars:,.9f}".rstrip("0").rstrip("."))
    return ", ".join(counts) or "none"


# Lining up steps and messages


class Item(NamedTuple):
    """A decision or a message. Two that differ are paired if they have the same label."""

    at: int
    label: str
    value: Any


def message_changes(a: Sequence[Message], b: Sequence[Message]) -> Iterator[Change]:
    """How two histories differ."""
    return _item_changes(_messages(a), _messages(b))


def _messages(messages: Sequence[Message]) -> list[Item]:
    return [Item(at, _message_label(message), message) for at, message in enumerate(messages)]


def _message_label(message: Message) -> str:
    names = ", ".join(call.name for call in message.calls) or message.name
    kinds = {"user": "note" if message.note else "question", "assistant": "reply", "tool": "result"}
    return f"{kinds[message.role]}({names})" if names else kinds[message.role]


def _steps(trace: Trace[Any]) -> list[Item]:
    return [Item(row.at, _step_label(row), row.decision) for row in in_call_order(rows_of(trace))]


def _step_label(row: Row) -> str:
    label = type(row.decision).__name__
    if calls := [row.call] if row.call else row.calls:
        label += f"({', '.join(call.name for call in calls)})"
    return "/".join([*row.agents, label])


def _item_changes(a: list[Item], b: list[Item]) -> Iterator[Change]:
    """Match equal items first, and then pair off what is left by its label."""
    keys = [[(item.label, _key(item.value)) for item in side] for side in (a, b)]
    for stretch in aligned(*keys):
        if not stretch.same:
            yield from _paired_by_label(a[stretch.a], b[stretch.b])


def _paired_by_label(a: list[Item], b: list[Item]) -> Iterator[Change]:
    for stretch in aligned([item.label for item in a], [item.label for item in b]):
        if stretch.same:
            for old, new in zip(a[stretch.a], b[stretch.b], strict=True):
                for change in differences(old.label, old.value, new.value):
                    yield evolve(change, a=old.at, b=new.at)
        else:
            for old in a[stretch.a]:
                yield Change("removed", old.label, old.value, None, a=old.at)
            for new in b[stretch.b]:
                yield Change("added", new.label, None, new.value, b=new.at)


# Comparing two values


def differences(what: str, before: Any, after: Any) -> Iterator[Change]:
    """The smallest parts in which two values differ, each named by its path from `what`.

    >>> [(c.kind, c.what) for c in differences("cart", {"tea": [1]}, {"tea": [1, 2]})]
    [('added', 'cart.tea[1]')]
    """
    if before is after:
        return
    shared = _shared_start(before, after)
    old = _members(before, shared)
    new = _members(after, shared)
    if old is None or new is None or _shape(before) is not _shape(after):
        if _key(before) != _key(after):
            yield Change("changed", what.lstrip("."), before, after)
        return
    if old.keys() == new.keys() and list(old) != list(new):
        yield Change("changed", f"the order of {what.lstrip('.')}", "".join(old), "".join(new))
    for name in old | new:
        if name in old and name in new:
            yield from differences(what + name, old[name], new[name])
        elif name in old:
            yield Change("removed", (what + name).lstrip("."), old[name], None)
        else:
            yield Change("added", (what + name).lstrip("."), None, new[name])


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | range)


def _shape(value: Any) -> type:
    """Two values are compared member by member only if they have the same shape."""
    if is_dataclass(value):
        return type(value)
    return list if _is_list(value) else dict


def _shared_start(before: Any, after: Any) -> int:
    """How many of the very same items two lists begin with. A list that grew is then quick."""
    if not (_is_list(before) and _is_list(after)):
        return 0
    return next(compress(count(), map(is_not, before, after)), min(len(before), len(after)))


def _members(value: Any, start: int = 0) -> dict[str, Any] | None:
    """What a value is made of, by the way to write each member's name. A list begins at `start`."""
    if is_dataclass(value):
        kind: type = type(value)
        return {f".{name}": getattr(value, name) for name in _compared_fields(kind)}
    if isinstance(value, Mapping):
        return {f".{key}": value[key] for key in sorted(value, key=str)}
    if not _is_list(value):
        return None
    items = [value[at] for at in range(start, len(value))]
    named = {f"[{item.name}]": item for item in items if isinstance(item, ToolSpec | Configure)}
    if len(named) == len(items):
        return named
    return {f"[{at}]": item for at, item in enumerate(items, start)}


@lru_cache(maxsize=256)
def _compared_fields(kind: type) -> list[str]:
    skipped = _INCIDENTAL if is_built_in(kind) else ()
    return [each.name for each in fields(kind) if each.compare and each.name not in skipped]


def _key(value: Any) -> str:
    """Text in which 1, 1.0 and True differ, and from which all that is incidental is left out."""
    if isinstance(value, str | int | float | None):
        return repr(value)
    if isinstance(value, set | frozenset | PSet):
        return repr(sorted(map(repr, value)))
    members = _members(value)
    if members is None:
        return repr(value)
    inside = ", ".join(f"{name!r}: {_key(member)}" for name, member in members.items())
    return f"{type(value).__name__}({inside})"


# Text


def brief(value: Any) -> str:
    """The words of a call, a reply, a result or a message. Anything else gives its `repr`."""
    if isinstance(value, Call):
        return call_text(value)
    if isinstance(value, Act | Message) and value.calls:
        return "; ".join(map(call_text, value.calls))
    if isinstance(value, Message | Observe):
        return value.content
    return value if isinstance(value, str) else repr(value)


def _where(change: Change) -> str:
    indices = [str(at) for at in (change.a, change.b) if at is not None]
    return "→".join(dict.fromkeys(indices))


def _side_text(pieces: list[Piece], side: str) -> str:
    """One of the two texts, on one line."""
    text = "".join(piece.text for piece in pieces if piece.kind in ("same", side))
    return printable(text.replace("\r", "\\r")).replace("\n", "\\n").replace("\t", "\\t")


# HTML


def diff_html(changes: Sequence[Change]) -> str:
    """Each change, with the words that differ marked.

    >>> "<del>4</del>" in diff_html([Change("changed", "answer", "It is 4.", "It is 5.")])
    True
    """
    title = counted(len(changes), "difference") if changes else "No differences."
    return page(title, partial(_changes_table, changes))


def divergence_html(step: int, what: str, changes: Sequence[Change], fix: str) -> str:
    """Where a replay left its recording, how, and what to do about it.

    >>> "diverged at step 2" in divergence_html(2, "The prompt differs", [], "Record it again.")
    True
    """

    def body(limits: Limits) -> str:
        cause = part_row(step, Part("diverged", what, "error"), limits)
        remedy = part_row("", Part("fix", fix, "user"), limits)
        return table([cause]) + _changes_table(changes, limits) + table([remedy])

    return page(f"The replay diverged at step {step}", body)


def _changes_table(changes: Sequence[Change], limits: Limits) -> str:
    rows = (_change_row(change, limits) for change in changes)
    return table(first_rows(rows, len(changes), limits.rows))


def _change_row(change: Change, limits: Limits) -> str:
    most = min(limits.characters, 1_500)
    old = new = None
    if change.kind == "changed":
        pieces = changed_words(_full_text(change.before), _full_text(change.after))
        old = _side_html(pieces, "removed", limits)
        new = _side_html(pieces, "added", limits)
    elif change.kind == "removed":
        old = safe(cut(_full_text(change.before), most))
    else:
        new = safe(cut(_full_text(change.after), most))
    body = f"<code>{safe(clip(change.what, 200))}</code>"
    if old is not None:
        body += f'<pre class="fagent-old">− {old}</pre>'
    if new is not None:
        body += f'<pre class="fagent-new">+ {new}</pre>'
    return table_row(_where(change), change.kind, body, "aside")


def _side_html(pieces: list[Piece], side: str, limits: Limits) -> str:
    tag = "del" if side == "removed" else "ins"
    own = [piece for piece in pieces if piece.kind in ("same", side)]
    most = limits.characters // 10  # binds only where the page would be too large
    html = "".join(
        safe(text) if kind == "same" else f"<{tag}>{safe(text)}</{tag}>"
        for kind, text in own[:most]
    )
    if left_out := sum(piece.kind == side for piece in own[most:]):
        html += f"… [{left_out:,} more changes]"
    return html


def _full_text(value: Any) -> str:
    if isinstance(value, Message):
        return "\n".join(part.named_text for part in message_parts(value))
    if isinstance(value, Act):
        return "\n".join([value.text, *map(call_text, value.calls)]).strip()
    if isinstance(value, Call | str):
        return brief(value)
    return main_part(value).text if is_decision(value) else preview(value)
