"""A trace as flat dicts, for a data frame."""

import math
from typing import Any

from fagent.render.parts import main_part
from fagent.render.steps import Row, rows_of
from fagent.trace import Trace


def rows(trace: Trace[Any]) -> list[dict[str, Any]]:
    """A flat dict for each decision. A column keeps one type: an unknown price is NaN.

    >>> from fagent import Ask
    >>> [(row["index"], row["type"], row["text"]) for row in rows(Trace([Ask("Hello")]))]
    [(0, 'Ask', 'Hello')]
    """
    return [_flat(row) for row in rows_of(trace)]


def _flat(row: Row) -> dict[str, Any]:
    calls = [row.call] if row.call else row.calls
    usage = row.usage
    texts = {
        "type": row.kind,
        "agent": "/".join(row.path),
        "text": main_part(row.decision, row.call).text,
        "tool": ", ".join(call.name for call in calls),
        "arguments": ", ".join(call.arguments for call in calls),
        "call_id": ", ".join(call.id for call in calls),
        "status": row.state.status,
    }
    return {
        "index": row.at,
        # Data frames hold UTF-8, which has no lone surrogates.
        **{name: text.encode("utf-8", "backslashreplace").decode() for name, text in texts.items()},
        "error": row.failed,
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "dollars": math.nan if usage and usage.cost is None else usage.dollars or 0.0,
        "seconds": row.seconds,
    }
