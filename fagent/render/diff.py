"""`diff`: how two traces or two states differ."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from difflib import SequenceMatcher
from typing import Any, Literal

from pyrsistent import PMap, PSet

from fagent.core.decisions import ON_CALL, Act, Configure, Observe, innermost
from fagent.core.errors import UsageError
from fagent.core.messages import Call, Message, ToolSpec
from fagent.core.state import State, within
from fagent.core.text import clip, printable
from fagent.core.values import evolve, is_built_in
from fagent.trace import Trace

_SHOWN = 40  # changes in the text of a diff
_CONTEXT = 40  # characters around a changed word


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
        at = "→".join(dict.fromkeys(str(i) for i in (self.a, self.b) if i is not None))
        head = f"{f'[{at}] ' if at else ''}{clip(self.what)} {self.kind}"
        if self.kind != "changed":
            return (
                f"{head}: {clip(brief(self.after if self.kind == 'added' else self.before), 160)}"
            )
        before, after = excerpts(brief(self.before), brief(self.after))
        return f"{head}:\n  - {before}\n  + {after}"


@dataclass(frozen=True, repr=False)
class Diff(Sequence[Change]):
    """The changes, in order. It is empty, and false, when there are none."""

    changes: tuple[Change, ...]

    def __len__(self) -> int:
        return len(self.changes)

    def __getitem__(self, index: Any) -> Any:
        return self.changes[index]

    def __repr__(self) -> str:
        more = [f"… and {len(self) - _SHOWN:,} more"] if len(self) > _SHOWN else []
        return "\n".join([*map(str, self.changes[:_SHOWN]), *more]) or "No differences."

    def _repr_html_(self) -> str:
        from fagent.render import diff_html

        return diff_html(self)


def diff(a: "Trace[Any] | State", b: "Trace[Any] | State") -> Diff:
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
        spent = differences("usage", _spent(a), _spent(b))
        return Diff((*first, *_aligned(_in_call_order(a), _in_call_order(b)), *spent))
    if isinstance(a, Trace) or isinstance(b, Trace) or not isinstance(a, PMap):
        raise UsageError("diff takes two traces or two states. A trace's last state is .state.")
    if a is b:
        return Diff(())
    rest = [{k: v for k, v in s.items() if k not in ("messages", "ids")} for s in (a, b)]
    for state in rest:  # the rest of the setup repeats what these two hold
        setup = state.pop("setup")
        state.update(config=evolve(setup.speaker, tools=setup.tools))
    return Diff((*message_changes(a["messages"], b["messages"]), *differences("", *rest)))


def _spent(trace: Trace[Any]) -> str:
    """One early change alters the usage of every later reply, so only the sums are compared."""
    return ", ".join(f"{name} {n:,}" for name, n in asdict(trace.usage).items() if n) or "none"


def message_changes(a: Sequence[Message], b: Sequence[Message]) -> Iterator[Change]:
    return _aligned(*([(at, _label(m), m) for at, m in enumerate(side)] for side in (a, b)))


Item = tuple[int, str, Any]  # an index, a label to align by, and the value


def _label(message: Message) -> str:
    names = ", ".join(call.name for call in message.calls) or message.name
    who = {"user": "note" if message.note else "question", "assistant": "reply", "tool": "result"}
    return f"{who[message.role]}({names})" if names else who[message.role]


def _in_call_order(trace: Trace[Any]) -> list[Item]:
    """Each reply's results, and its sub-agents' steps, put in the order of its calls."""
    calls: dict[tuple[str, ...], tuple[tuple[int, ...], str]] = {}  # by address: rank and name
    ranked = []
    for index, (decision, after) in enumerate(zip(trace, trace.states[1:], strict=True)):
        path, inner = innermost(decision)
        address = (*path, *inner.call_id.split("/")) if isinstance(inner, ON_CALL) else path
        rank = (*calls[address][0], index) if address in calls else (index,)
        names = [calls.get(address[: n + 1], ((), "?"))[1] for n in range(len(address))]
        about = names[len(path) :]
        if isinstance(inner, Act):
            for at, slot in enumerate(within(after, path)["open_calls"]):
                calls[*path, slot.call.id] = (*rank, at), slot.call.name
                about.append(slot.call.name)
        label = type(inner).__name__ + (f"({', '.join(about)})" if about else "")
        ranked.append((rank, index, "/".join([*names[: len(path)], label]), inner))
    return [item[1:] for item in sorted(ranked, key=lambda item: item[0])]


def _aligned(a: list[Item], b: list[Item]) -> Iterator[Change]:
    """Match equal items first, and then pair off what is left by its label."""
    exact = [[(label, repr(_comparable(value))) for _, label, value in side] for side in (a, b)]
    for tag, i, i_end, j, j_end in _opcodes(*exact):
        if tag == "equal":
            continue
        left, right = a[i:i_end], b[j:j_end]
        for kind, m, m_end, n, n_end in _opcodes([x[1] for x in left], [x[1] for x in right]):
            if kind == "equal":
                for (x, label, old), (y, _, new) in zip(left[m:m_end], right[n:n_end], strict=True):
                    yield from (evolve(c, a=x, b=y) for c in differences(label, old, new))
            else:
                yield from (Change("removed", k, v, None, a=x) for x, k, v in left[m:m_end])
                yield from (Change("added", k, None, v, b=y) for y, k, v in right[n:n_end])


def _opcodes(a: Sequence[Any], b: Sequence[Any]) -> list[tuple[str, int, int, int, int]]:
    """As difflib's, which is quadratic on long runs of like items: those are paired in order."""
    most = min(len(a), len(b))
    head = next((i for i in range(most) if a[i] != b[i]), most)
    tail = next((i for i in range(most - head) if a[-1 - i] != b[-1 - i]), most - head)
    x, y = a[head : len(a) - tail], b[head : len(b) - tail]
    middle = SequenceMatcher(None, x, y, autojunk=len(x) * len(y) > 250_000).get_opcodes()
    return [
        ("equal", 0, head, 0, head),
        *((tag, *(head + at for at in span)) for tag, *span in middle),  # type: ignore[list-item]
        ("equal", len(a) - tail, len(a), len(b) - tail, len(b)),
    ]


_INCIDENTAL = ("id", "call_id", "opaque", "usage")


def _comparable(value: Any) -> Any:
    """Plain data in which 1, 1.0 and True differ by their text, and nothing incidental is left."""
    if isinstance(value, str | int | float | None):
        return value
    if (parts := _parts(value)) is not None:
        return type(value).__name__, [(name, _comparable(part)) for name, part in parts.items()]
    if isinstance(value, set | frozenset | PSet):
        return sorted(map(repr, value))
    return value


def _parts(value: Any) -> dict[str, Any] | None:
    """What a value is made of, by the way to write each part's name."""
    if is_dataclass(value):
        skipped = _INCIDENTAL if is_built_in(type(value)) else ()
        compared = (f.name for f in fields(value) if f.compare and f.name not in skipped)
        return {f".{name}": getattr(value, name) for name in compared}
    if isinstance(value, Mapping):
        return {f".{key}": value[key] for key in sorted(value, key=str)}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | range):
        names = [item.name for item in value if isinstance(item, ToolSpec | Configure)]
        keys = names if len(set(names)) == len(value) else range(len(value))
        return {f"[{key}]": item for key, item in zip(keys, value, strict=True)}
    return None


def differences(what: str, before: Any, after: Any) -> Iterator[Change]:
    """The smallest parts in which two values differ, each named by its path from `what`."""
    if before is after or repr(_comparable(before)) == repr(_comparable(after)):
        return
    old, new = _parts(before), _parts(after)
    if old is None or new is None or (is_dataclass(before) and type(before) is not type(after)):
        yield Change("changed", what.lstrip("."), before, after)
        return
    if old.keys() == new.keys() and list(old) != list(new):
        yield Change("changed", f"the order of {what.lstrip('.')}", "".join(old), "".join(new))
    for name in old | new:
        if name in old and name in new:
            yield from differences(what + name, old[name], new[name])
        else:
            kind: Any = "removed" if name in old else "added"
            yield Change(kind, (what + name).lstrip("."), old.get(name), new.get(name))


def brief(value: Any) -> str:
    if isinstance(value, Call):
        return f"{value.name} {value.arguments}"
    if isinstance(value, Act | Message) and value.calls:
        return "; ".join(map(brief, value.calls))
    if isinstance(value, Message | Observe):
        return value.content
    return value if isinstance(value, str) else repr(value)


def excerpts(before: str, after: str) -> tuple[str, str]:
    """Two texts, each cut down to the words that differ and a little around them.

    >>> excerpts("one " * 50 + "cat", "one " * 50 + "dog")[1]
    '…one one one one one one one one one one dog'
    """
    words = [re.findall(r"[A-Za-z0-9]{1,30} ?|.", text, re.DOTALL) for text in (before, after)]
    spans = [span for tag, *span in _opcodes(*words) if tag != "equal"][:3]
    return _around(words[0], [s[:2] for s in spans]), _around(words[1], [s[2:] for s in spans])


def _around(words: list[str], spans: list[list[int]]) -> str:
    text, shown, reached = "".join(words), "", 0
    for first, last in spans:
        begin, size = sum(map(len, words[:first])), sum(map(len, words[first:last]))
        start, stop = max(begin - _CONTEXT, reached), begin + min(size, 2 * _CONTEXT) + _CONTEXT
        shown, reached = shown + "…" * (start > reached) + text[start:stop], max(stop, reached)
    shown = printable(shown.replace("\r", "\\r")).replace("\n", "\\n").replace("\t", "\\t")
    return shown + "…" * (reached < len(text))
