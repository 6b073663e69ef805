"""The explorer as one HTML file."""

from base64 import b64encode
from hashlib import sha256
from typing import Any

from fagent.core.errors import UsageError
from fagent.core.text import clip
from fagent.notebook.assets import script, style
from fagent.notebook.payload import packed
from fagent.notebook.runs import Explorable, Runs, gathered, question, static_html
from fagent.render.markup import safe
from fagent.render.summaries import counted
from fagent.trace import Trace

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def to_html(
    trace: Explorable, *more_traces: Trace[Any], position: int | None = None, title: str = ""
) -> str:
    """The explorer as a page that needs no server and fetches nothing. Write it as UTF-8.

    It takes what `explore` takes. It opens after `position` decisions of the first trace, or else
    at the end. The page's `title` is by default the first question.

    >>> from fagent import Ask
    >>> "<title>2 + 2? · fagent</title>" in to_html(Trace([Ask("2 + 2?")]))
    True
    """
    runs = gathered(trace, *more_traces)
    opens_at = (
        "" if position is None else checked_index("position", position, runs.traces[0].states)
    )
    code = script("page.js")
    digest = b64encode(sha256(code.encode()).digest()).decode()
    policy = f"{_POLICY}; script-src 'sha256-{digest}'"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{safe(clip(title or _default_title(runs), 100))} · fagent</title>
<style>
:root {{ color-scheme: light dark }}
body {{ margin: 8px auto; padding: 0 8px; max-width: 1900px }}
main {{ --fagent-height: calc(100vh - 16px) }}
</style>
<main data-position="{opens_at}"></main>
<noscript>{static_html(runs)}</noscript>
<script type="text/plain" id="style">{style()}</script>
<script type="text/plain" id="runs">{packed(runs)}</script>
<script type="module">{code}</script>
</html>
"""


def checked_index(name: str, index: int, items: Any) -> int:
    """An index into `items`, counted from the start. A negative one counts from the end."""
    if not -len(items) <= index < len(items):
        raise UsageError(f"The {name} must be from 0 to {len(items) - 1}, not {index}.")
    return index % len(items)


def _default_title(runs: Runs) -> str:
    asked = question(runs.traces[0]) or "A run"
    return asked if len(runs.traces) == 1 else f"{counted(len(runs.traces), 'run')}: {asked}"
