"""A progress bar for long work. It draws only where someone can see it."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from html import escape
from importlib import import_module
from time import monotonic
from typing import Any

from fagent.core.text import clip

_QUIET_SECONDS = 0.5  # work that ends sooner leaves no mark in a notebook
_SECONDS_BETWEEN_DRAWS = 0.2

_inside_a_bar = ContextVar("inside_a_bar", default=False)


@contextmanager
def progress_bar(label: str, total: int, shown: bool | None = None) -> Iterator[Callable[[], None]]:
    """Gives a function that moves a bar on by one. The bar goes away when the work ends.

    By default it draws on a terminal or in a notebook, unless the work is inside another bar's.

    >>> with progress_bar("runs", 2) as advance:
    ...     advance()
    """
    in_a_notebook = _in_a_notebook()
    if shown is None:
        on_a_terminal = sys.stderr is not None and sys.stderr.isatty()
        shown = (in_a_notebook or on_a_terminal) and not _inside_a_bar.get()
    if not shown or not total:
        yield lambda: None
        return
    draw = _notebook_bar if in_a_notebook else _terminal_bar
    token = _inside_a_bar.set(True)
    try:
        with draw(clip(label), total) as advance:
            yield advance
    finally:
        _inside_a_bar.reset(token)


def _in_a_notebook() -> bool:
    """Importing ipykernel does not make a program a notebook, so ask for the running kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def _terminal_bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.markup import escape as escape_markup
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, redirect_stdout=False, transient=True) as bar:
        yield partial(bar.advance, bar.add_task(escape_markup(label), total=total))


@contextmanager
def _notebook_bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    """It is plain HTML, as rich's bar would need ipywidgets."""
    bar = _NotebookBar(label, total)
    timer = threading.Timer(_QUIET_SECONDS, copy_context().run, [bar.show])
    timer.daemon = True
    timer.start()
    try:
        yield bar.advance
    finally:
        timer.cancel()
        timer.join()
        bar.hide()


class _NotebookBar:
    def __init__(self, label: str, total: int) -> None:
        self._label = label
        self._total = total
        self._done = 0
        self._drawn_at = 0.0
        self._handle: Any = None  # IPython's, once the bar is shown
        self._mutex = threading.Lock()

    def show(self) -> None:
        display = import_module("IPython.display").display
        with self._mutex:
            self._handle = display(self._picture(), raw=True, display_id=True)

    def advance(self) -> None:
        with self._mutex:
            self._done += 1
            if self._handle and monotonic() - self._drawn_at >= _SECONDS_BETWEEN_DRAWS:
                self._drawn_at = monotonic()
                self._handle.update(self._picture(), raw=True)

    def hide(self) -> None:
        with self._mutex:
            if self._handle:
                self._handle.update({"text/plain": ""}, raw=True)
                self._handle = None

    def _picture(self) -> dict[str, str]:
        words = f"{self._label} {self._done:,}/{self._total:,}"
        bar = f'<progress value="{self._done}" max="{self._total}"></progress>'
        return {"text/plain": words, "text/html": f"{bar} <code>{escape(words)}</code>"}
