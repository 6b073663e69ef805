"""Runs as the data that the explorer draws. `explorer/data.js` describes each field.

Each distinct text, part and step is stored once. So a prompt that a thousand runs share costs
nothing more, and runs that begin alike begin with the same numbers.
"""

import json
import math
import zlib
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Any

from fagent.core.decisions import Act, Finish
from fagent.core.text import clip
from fagent.notebook.runs import Runs, question
from fagent.notebook.steps import Fields, Numbered, Shared, StepWriter
from fagent.render.parts import Part, main_part, meta_parts, row_parts
from fagent.render.steps import Row, first_index, ranked, rows_of
from fagent.render.summaries import outcome, preview, trace_headline
from fagent.render.words import changed_words
from fagent.trace import Trace

Cell = str | int | float | bool | None

_MOST_PROMPTS = 10  # distinct system prompts that are compared, each with each
_MOST_LEAVES = 8  # columns for one key of `meta`
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def packed(runs: Runs) -> str:
    """The runs as JSON, deflated, in base64. So nothing in a trace can end the page's element."""
    shared = Shared()
    steps = Numbered[str]()  # as JSON already: that is hashable, and spares the garbage collector
    prompts = Numbered[str]()
    packed_runs = []
    for trace in runs.traces:
        run = _run(trace, shared, steps)
        run["prompt"] = prompts.number(trace.state.setup.speaker.system)
        packed_runs.append(run)
    texts = Numbered[str]()
    data = {
        "asTable": runs.as_table,
        "runs": packed_runs,
        "names": runs.names,
        "columns": [*_columns("score", runs.scores), *_columns("meta", _metas(runs.traces))],
        "promptChanges": _prompt_changes(list(prompts.values)[:_MOST_PROMPTS]),
        "setups": list(shared.setups.values),
        "parts": [
            (it.label, it.tone, texts.number(it.text), it.name, it.id, it.picture)
            for it in shared.parts.values
        ],
        "texts": list(texts.values),
    }
    text = f'{{"steps":[{",".join(steps.values)}],{_encode(data)[1:]}'
    return b64encode(zlib.compress(text.encode(), level=1)).decode()


def _run(trace: Trace[Any], shared: Shared, steps: Numbered[str]) -> Fields:
    writer = StepWriter(shared)
    numbers = [steps.number(_encode(writer.start(trace.states[0])))]
    seconds = [0.0]  # kept apart from the steps, so that a step that took longer is the same step
    ranks = []
    errors = 0
    total_seconds = 0.0
    last_row = last_words = None
    for rank, row in ranked(rows_of(trace)):
        numbers.append(steps.number(_encode(writer.step(row))))
        seconds.append(round(row.seconds, 3))
        ranks.append(rank)
        errors += row.failed
        if row.about is None or row.about.child is None:  # a sub-agent's steps have their own times
            total_seconds += row.seconds
        if not row.path and isinstance(row.decision, Act | Finish) and row.decision.text:
            last_words = row
        last_row = row
    return {
        "steps": numbers,
        "seconds": seconds,
        "order": [0, *(rank[-1] + 1 for rank in sorted(ranks))],
        "first": first_index(trace),
        "headline": trace_headline(trace),
        "ending": [shared.parts.number(part) for part in _ending(last_words, last_row)],
        "meta": [shared.parts.number(part) for part in meta_parts(trace.meta)],
        "question": question(trace),
        "status": outcome(trace.state),
        "errors": errors,
        "tokens": trace.usage.tokens or None,
        "cost": trace.usage.dollars,
        "time": round(total_seconds, 3) or None,
    }


def _ending(last_words: Row | None, last_row: Row | None) -> list[Part]:
    """The last thing that the model said, and the last step if that is another."""
    if last_row is None:
        return []
    parts = [part for part in row_parts(last_row) if part.tone != "reasoning"]
    if last_words is not None and last_words is not last_row:
        parts.insert(0, main_part(last_words.decision))
    return parts[:10]


def _metas(traces: Sequence[Trace[Any]]) -> dict[int, Mapping[str, Any]]:
    return {at: _flat_meta(trace.meta) for at, trace in enumerate(traces)}


def _flat_meta(meta: Mapping[str, Any]) -> dict[str, Any]:
    """A small dict gets a column for each value in it, so that a nested score can be sorted.

    >>> _flat_meta({"scores": {"match": {"value": 1}}, "task": 7})
    {'scores.match.value': 1, 'task': 7}
    """
    flat: dict[str, Any] = {}
    for key in sorted(meta):
        leaves = list(islice(_leaves(key, meta[key]), _MOST_LEAVES + 1))
        flat.update(leaves if len(leaves) <= _MOST_LEAVES else {key: meta[key]})
    return flat


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping) and value:
        for key in sorted(value):
            yield from _leaves(f"{name}.{key}", value[key])
    else:
        yield name, value


def _columns(source: str, values: Mapping[int, Mapping[str, Any]]) -> list[Fields]:
    """A column for each key, with the keys that most runs have first. `values` is by run."""
    keys = Counter(key for row in values.values() for key in row)
    return [
        {
            "source": source,
            "name": str(key),
            "cells": {run: _cell(row[key]) for run, row in values.items() if key in row},
        }
        for key, _ in keys.most_common()
    ]


def _cell(value: Any) -> Cell:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or (isinstance(value, int) and abs(value) < 2**53):  # JavaScript rounds more
        return value
    return clip(value if isinstance(value, str) else preview(value, 8), 200)


def _prompt_changes(prompts: list[str]) -> Fields:
    pairs = combinations(enumerate(prompts), 2)
    return {f"{a},{b}": changed_words(old, new) for (a, old), (b, new) in pairs}
