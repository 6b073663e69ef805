"""The explorer as one HTML file."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from fagent.core.values import json_text
from fagent.notebook.payload import packed
from fagent.render import trace_html
from fagent.trace import Trace


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def to_html(trace: Trace[Any], *more_traces: Trace[Any]) -> str:
    """The explorer as a page that needs no server and fetches nothing. Write it as UTF-8."""
    traces = (trace, *more_traces)
    runs = packed(traces)  # base64, so nothing in a trace can end the element that holds it
    script = f"""{asset("explorer.js")}
const runs = document.getElementById("runs").textContent;
await mount(document.querySelector("main"), runs, {json_text(asset("explorer.css"))});
"""
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>fagent explorer</title>
<style>
:root {{ color-scheme: light dark }}
body {{ margin: 12px auto; padding: 0 12px; max-width: 1400px }}
main {{ --fagent-height: calc(100vh - 170px) }}
</style>
<main data-autofocus></main>
<noscript>{"".join(map(trace_html, traces))}</noscript>
<script type="text/plain" id="runs">{runs}</script>
<script type="module">{script}</script>
</html>
"""
