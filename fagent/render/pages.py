"""HTML with no script. It is a plain table, so it still reads where styles are stripped.

Other people's words enter only through `_safe`, only as the content of an element, and only inside
`pre` or `code`, where a notebook does not look for mathematics.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, partial
from html import escape
from importlib.resources import files
from itertools import groupby, islice, takewhile
from operator import eq
from typing import TYPE_CHECKING, Any

from pyrsistent import PMap

from fagent.core.decisions import Act, Halt, Observe, Reject, innermost
from fagent.core.errors import UsageError
from fagent.core.messages import Call, Message
from fagent.core.state import State
from fagent.core.step import is_decision
from fagent.core.text import clip, printable
from fagent.render.moments import (
    Moment,
    awaited,
    call_text,
    cost_text,
    facts,
    message_words,
    moments,
    preview,
    words,
)
from fagent.render.text import headline

if TYPE_CHECKING:
    from fagent.render.diff import Change
    from fagent.trace import Trace

MAX_BYTES = 400_000
_ROOMS = ((240, 20_000), (240, 1_000), (60, 400), (10, 100))  # rows, and characters of each text
_OPEN = 20  # rows at each end that are never folded
_LEFT = 'align="left" style="text-align:left"'  # sanitisers differ in which of the two they keep


@dataclass(frozen=True, repr=False)
class Shown:
    """Something that a notebook draws, and that a terminal prints in one line."""

    html: str
    summary: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.summary


def show(value: "State | Trace[Any]") -> Shown:
    """A state or a trace, for display in a notebook."""
    if isinstance(value, PMap) and "messages" in value:
        summary = f"<State: {headline(value, len(value['messages']), 'message')}>"
        return Shown(state_html(value), summary)
    if not hasattr(value, "states"):
        raise UsageError(f"show takes a State or a Trace, not a {type(value).__name__}.")
    return Shown(trace_html(value), repr(value))  # type: ignore[arg-type]


def trace_html(trace: "Trace[Any]") -> str:
    """A timeline, with each call beside its result. A long one keeps its ends and some errors."""
    state = trace.state
    title = headline(state, len(trace), "decision")
    if state["status"] not in ("done", "halted"):
        title += f" · waits for {clip(awaited(state), 300)}"
    return _fitted(title, partial(_timeline, trace))


def state_html(state: State) -> str:
    """What a state waits for, its setup, its data and its messages."""
    return _fitted(headline(state, len(state["messages"]), "message"), partial(_state, state))


def diff_html(changes: "Sequence[Change]") -> str:
    """Each change, with the words that differ marked."""
    title = f"{len(changes):,} difference{'s' * (len(changes) != 1)}"
    return _fitted(title if changes else "No differences.", partial(_changes, changes))


def divergence_html(step: int, what: str, changes: "Sequence[Change]", fix: str) -> str:
    """Where a replay left its recording, how, and what to do about it."""

    def body(most: int, room: int) -> str:
        cause, cure = (
            _row(step, "diverged", what, "error", room),
            _row("", "fix", fix, "user", room),
        )
        return _table([cause]) + _changes(changes, most, room) + _table([cure])

    return _fitted(f"The replay diverged at step {step}", body)


# Timelines


def _timeline(trace: "Trace[Any]", most: int, room: int) -> str:
    size, end = len(trace), most // 3
    chosen = set(range(size)) if size <= most else {*range(end), *range(size - end, size)}
    failures = [at for at, decision in enumerate(trace) if at not in chosen and _fails(decision)]
    chosen.update(near for at in failures[: end // 2] for near in (at - 1, at))
    rows: list[tuple[str, bool]] = []
    for shown, group in groupby(range(size), chosen.__contains__):
        span = list(group)
        start, stop = span[0], span[-1] + 1
        if shown:
            rows += _paired((each for each, _ in moments(trace[:stop], start)), most, room)
        else:
            errors = sum(start <= at < stop for at in failures)
            among = f", {errors:,} of them errors" * bool(errors)
            rows.append((_gap(f"{len(span):,} decisions{among}: trace[{start}:{stop}]"), False))
    return _folded(rows)


def _fails(decision: Any) -> bool:
    inner = innermost(decision)[1]
    return isinstance(inner, Halt | Reject) or (isinstance(inner, Observe) and inner.error)


def _paired(run: Iterable[Moment], most: int, room: int) -> list[tuple[str, bool]]:
    """Rows, ordered so that whatever became of a call follows it. True marks a failure."""
    places: dict[tuple[str, ...], tuple[int, ...]] = {}  # of the calls, by their addresses
    ranked = []
    for moment in run:
        address = (*moment.path, moment.call.id) if moment.call else moment.path
        place, depth = (*places.get(address, ()), moment.at), len(moment.path)
        row = partial(_row, room=room, depth=depth)
        cost, notes = cost_text(moment.usage, moment.seconds), moment.notes[:most]
        if moment.call and address not in places:  # the call itself is not on the page
            notes = (f"of {call_text(moment.call)}", *notes)
        if moment.text or not moment.calls:
            who = "↳ " * bool(moment.call and moment.tone != "error") + moment.who
            html = row(moment.at, who, moment.text, moment.tone, cost=cost, notes=notes)
            ranked.append((place, html, moment.failed))
            cost, notes = "", ()
        for at, call in enumerate(moment.calls[:most]):
            places[*moment.path, call.id] = (*place, at)
            html = row(moment.at, "call", call_text(call), "call", cost=cost, notes=notes)
            ranked.append(((*place, at), html, False))
            cost, notes = "", ()
        if len(moment.calls) > most:
            ranked.append(((*place, most), _gap(f"{len(moment.calls) - most:,} more calls"), False))
        if moment.halt:  # after all of this reply's calls, whichever of them closed last
            last = (*places.get(moment.path, ()), moment.at, 0)
            ranked.append((last, row(moment.at, "halted", moment.halt, "error"), True))
    return [(html, failed) for _, html, failed in sorted(ranked, key=lambda item: item[0])]


def _folded(rows: Sequence[tuple[str, bool]]) -> str:
    """The rows, with long quiet stretches folded. A failure and the row before it stay open."""
    quiet = [
        _OPEN <= at < len(rows) - _OPEN and not (failed or rows[at + 1][1])
        for at, (_, failed) in enumerate(rows)
    ]
    parts = []
    for folds, group in groupby(zip(quiet, rows, strict=True), lambda pair: pair[0]):
        table = _table(run := [html for _, (html, _) in group])
        fold = (
            f'<details class="fagent-fold"><summary>{len(run)} more rows</summary>{table}</details>'
        )
        parts.append(fold if folds and len(run) > 5 else table)
    return "".join(parts)


# States and differences


def _state(state: State, most: int, room: int) -> str:
    known = [_row("", name, text, "aside", room) for name, text in facts(state)]
    messages, end = state["messages"], most // 2
    size = len(messages)
    chosen = range(size) if size <= most else (*range(end), *range(size - end, size))
    rows = [(_row(at, *message_words(messages[at]), room), messages[at].error) for at in chosen]
    if size > most:
        gap = _gap(f'{size - 2 * end:,} messages: state["messages"][{end}:{size - end}]')
        rows.insert(end, (gap, False))
    return _table(_first(known, len(known), most)) + _folded(rows)


def _changes(changes: "Sequence[Change]", most: int, room: int) -> str:
    return _table(_first((_change(change, room) for change in changes), len(changes), most))


def _change(change: "Change", room: int) -> str:
    old, new = _said(change.before), _said(change.after)
    if change.kind == "changed":
        sides = dict(zip("−+", _marked(old, new, min(room, 1_500)), strict=True))
    else:
        sign, text = ("+", new) if change.kind == "added" else ("−", old)
        sides = {sign: _safe(_cut(text, min(room, 1_500)))}
    tones = {"−": "fagent-old", "+": "fagent-new"}
    body = "".join(
        f'<pre class="{tones[sign]}">{sign} {html}</pre>' for sign, html in sides.items()
    )
    at = "→".join(dict.fromkeys(str(i) for i in (change.a, change.b) if i is not None))
    name = f"<code>{_safe(clip(change.what, 200))}</code>"
    return _cells(at, change.kind, name + body, "aside")


def _said(value: Any) -> str:
    if isinstance(value, Message):
        return message_words(value)[1]
    if isinstance(value, Call):
        return call_text(value)
    if isinstance(value, Act):
        return "\n".join([value.text, *map(call_text, value.calls)]).strip()
    if is_decision(value):
        return words(value)[1]
    return value if isinstance(value, str) else preview(value)


def _marked(old: str, new: str, room: int) -> Iterator[str]:
    """Both texts from just before they part, with the words that differ marked."""
    alike = sum(takewhile(bool, map(eq, old, new)))
    skip = max(alike - room // 10, 0)
    texts = ["…" * bool(skip) + _cut(text[skip:], room) for text in (old, new)]
    a, b = (re.findall(r"[A-Za-z0-9]+|.", text, re.DOTALL) for text in texts)
    codes = SequenceMatcher(None, a, b).get_opcodes()
    before = [(how, _safe("".join(a[i:j]))) for how, i, j, _, _ in codes]
    after = [(how, _safe("".join(b[i:j]))) for how, _, _, i, j in codes]
    for tag, runs in (("del", before), ("ins", after)):
        yield "".join(
            run if how == "equal" else f"<{tag}>{run}</{tag}>" for how, run in runs if run
        )


# Parts


def _fitted(title: str, body: Callable[[int, int], str]) -> str:
    """The fullest form of a page that is small enough to keep in a notebook."""
    for most, room in _ROOMS:
        if len((html := body(most, room)).encode()) < MAX_BYTES:
            break
    head = f'<p class="fagent-title"><b><code>{_safe(title)}</code></b></p>'
    return f'<div class="fagent"><style>{_style()}</style>{head}{html}</div>'


@cache
def _style() -> str:
    return " ".join(files(__package__).joinpath("style.css").read_text("utf-8").split())


def _safe(text: str) -> str:
    return escape(printable(text), quote=False)


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]}… [{len(text) - room:,} more characters]"


def _row(
    at: int | str,
    who: str,
    text: str,
    tone: str,
    room: int,
    depth: int = 0,
    cost: str = "",
    notes: Sequence[str] = (),
) -> str:
    body = f"<pre>\n{_safe(_cut(text, room))}</pre>"
    if len(text) > 400 or text.count("\n") > 5:
        lead = f"<code>{_safe(clip(text, 160))}</code> <small>{len(text):,} characters</small>"
        body = f"<details><summary>{lead}</summary>{body}</details>"
    body += "".join(f'<pre class="fagent-note">{_safe(clip(note, 300))}</pre>' for note in notes)
    name = clip(who, 40).replace("↳ ", "↳\xa0")
    return _cells(at, "│\xa0" * depth + "✗\xa0" * (tone == "error") + name, body, tone, cost)


def _cells(at: int | str, who: str, body: str, tone: str, cost: str = "") -> str:
    spent = f'<small class="fagent-cost">{_safe(cost)}</small>' if cost else ""
    name = f"<b><code>{_safe(who)}</code></b>"
    return (
        f'<tr class="fagent-{escape(tone)}"><td>{at}</td><td {_LEFT}>{name}</td>'
        f"<td {_LEFT}>{spent}{body}</td></tr>"
    )


def _gap(text: str) -> str:
    return _cells("⋮", "", f"<code>{text}</code>", "gap")


def _first(rows: Iterable[str], count: int, most: int) -> list[str]:
    return [*islice(rows, most), *[_gap(f"and {count - most:,} more")] * (count > most)]


def _table(rows: Sequence[str]) -> str:
    return f"<table>{''.join(rows)}</table>" if rows else ""
