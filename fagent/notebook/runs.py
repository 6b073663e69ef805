"""The runs to explore, out of whatever holds them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

from pyrsistent import PMap

from fagent.core.decisions import Ask
from fagent.core.errors import UsageError
from fagent.core.text import clip
from fagent.render.markup import Limits, first_rows, page, safe, table, table_row
from fagent.render.pages import trace_html
from fagent.render.summaries import counted, trace_headline
from fagent.trace import Trace


@runtime_checkable
class Stored(Protocol):
    """A `Journal`."""

    def runs(self) -> Iterable[Any]: ...
    def load(self, id: str, *, strict: bool, doubts: bool) -> Trace[Any]: ...
    def is_live(self, id: str) -> bool: ...


@runtime_checkable
class Scored(Protocol):
    """`Scores`. Each row has the index of its `run`."""

    @property
    def traces(self) -> Sequence[Trace[Any]]: ...
    def rows(self) -> Iterable[Mapping[str, Any]]: ...


Explorable: TypeAlias = (
    Trace[Any] | Iterable[Trace[Any]] | Mapping[Any, Trace[Any]] | Stored | Scored
)


@dataclass(frozen=True)
class Runs:
    """Traces, each with a name and perhaps scores."""

    traces: tuple[Trace[Any], ...]
    names: tuple[str, ...]
    scores: Mapping[int, Mapping[str, Any]]  # by the index of the trace
    as_table: bool  # or else side by side


def gathered(source: Explorable, *more: Trace[Any]) -> Runs:
    """The runs in the arguments of `explore` or `to_html`.

    >>> gathered({"old": Trace(), "new": Trace()}).names
    ('old', 'new')
    """
    as_table = not (more or isinstance(source, Trace))
    named: list[tuple[Any, Any]] = _named(source) if as_table else list(enumerate((source, *more)))
    for _, value in named:
        if not isinstance(value, Trace):
            raise _refusal(value)
    if not named:
        raise UsageError(f"There are no runs to explore: the {type(source).__name__} is empty.")
    scores = {}
    if isinstance(source, Scored):
        for row in source.rows():
            scores[row["run"]] = {key: value for key, value in row.items() if key != "run"}
    names = tuple(str(name) for name, _ in named)
    return Runs(tuple(trace for _, trace in named), names, scores, as_table)


def _named(source: object) -> list[tuple[Any, Any]]:
    if isinstance(source, Scored):
        return list(enumerate(source.traces))
    if isinstance(source, Stored):
        # A run may hold decisions whose types are not registered here. They can still be shown.
        return [
            (run.id, source.load(run.id, strict=False, doubts=not source.is_live(run.id)))
            for run in source.runs()
        ]
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise _refusal(source)
    if isinstance(source, PMap):  # it has no order of its own
        return sorted(source.items(), key=lambda item: str(item[0]))
    return list(source.items() if isinstance(source, Mapping) else enumerate(source))


def _refusal(value: object) -> UsageError:
    return UsageError(
        f"The explorer takes traces, not a {type(value).__name__}. Give traces one by one, or one "
        "list, dict, batch, journal or Scores. Read a file with fagent.load or transcripts.read, "
        "and wrap a state in Trace(state=...)."
    )


def question(trace: Trace[Any]) -> str:
    """The start of the first thing that the user asked, on one line.

    >>> question(Trace([Ask("2 + 2?")]))
    '2 + 2?'
    """
    whole = trace.whole
    for message in whole.states[0].messages:
        if message.role == "user" and not message.note:
            return clip(message.content, 300)
    asked = (decision.content for decision in whole if isinstance(decision, Ask))
    return clip(next(asked, ""), 300)


def static_html(runs: Runs) -> str:
    """What stands in for the explorer where no script runs: timelines, or a list of the runs."""
    if not runs.as_table:
        return "".join(map(trace_html, runs.traces))

    def body(limits: Limits) -> str:
        rows = map(_listed, runs.names, runs.traces)
        return table(first_rows(rows, len(runs.traces), limits.rows))

    return page(counted(len(runs.traces), "run"), body)


def _listed(name: str, trace: Trace[Any]) -> str:
    body = f"<pre>{safe(question(trace))}</pre>"
    body += f"<small><code>{safe(trace_headline(trace))}</code></small>"
    return table_row("", clip(name, 60), body, "error" if trace.status == "halted" else "aside")
