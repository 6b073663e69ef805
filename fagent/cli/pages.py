"""`fagent show --html`: the explorer, written to a file."""

from pathlib import Path
from typing import Any

import fagent
from fagent import Trace, UsageError
from fagent.cli.terminal import note


def write_page(
    out: str, traces: list[Trace[Any]], at: int | None, source: str | None, journal: str | None
) -> None:
    """One run opens at `at`, or at its end. Several open as a table, numbered as for `--run`."""
    from fagent.notebook import to_html

    _refuse_to_overwrite(out, source, journal)
    if len(traces) == 1:
        _write(out, to_html(traces[0], position=at))
    else:
        title = f"{len(traces):,} runs in {Path(source or '').resolve().name}"
        _write(out, to_html(dict(enumerate(traces, 1)), title=title))


def write_journal_page(out: str, journal: str) -> None:
    """A table of every run in a journal. Its address may hold a password, so it is no title."""
    from fagent.notebook import to_html

    _refuse_to_overwrite(out, journal)
    with fagent.Journal(journal, read_only=True) as stored:
        _write(out, to_html(stored))


def _refuse_to_overwrite(out: str, *sources: str | None) -> None:
    target = Path(out)
    if not target.exists():
        return
    for source in (Path(each) for each in sources if each):
        if source.exists() and target.samefile(source):
            raise UsageError(f"{out} holds the run itself. Name another file for --html.")
        is_page = target.suffix.lower() in (".html", ".htm")
        if target.resolve().is_relative_to(source.resolve()) and not is_page:
            raise UsageError(f"{out} is a file of {source}. Name another file for --html.")


def _write(out: str, html: str) -> None:
    Path(out).write_text(html, encoding="utf-8")
    note(f"Wrote {out}.")
