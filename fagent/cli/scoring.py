"""`fagent score`: the table of scores for stored runs, from keys of their `meta`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

import click

import fagent
from fagent import Trace, UsageError
from fagent.cli.sources import traces_in
from fagent.cli.terminal import note, say

_MOST_KEYS_SHOWN = 30


@click.command()
@click.argument("source", required=False)
@click.option(
    "--key",
    "-k",
    "keys",
    multiple=True,
    help="The key of meta that holds a score. Write a.b for a key inside another. Repeat for more.",
)
@click.option("--case", help="The key of meta that says which runs are trials of one case.")
@click.option("--journal", metavar="FILE|URL", help="Score its runs whose ids begin with SOURCE.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each key.")
def score(
    source: str | None, keys: Sequence[str], case: str | None, journal: str | None, as_json: bool
) -> None:
    """Give the mean, its 95% interval and pass^k for the runs in a folder, a file or a journal."""
    from fagent import experiments

    traces = _traces(source, journal)
    if not keys:
        raise UsageError(f"Name the score with --key. {_keys_on_offer(traces)}")
    needed = [*keys] if case is None else [*keys, case]
    scorers = {key: partial(_score_at, key) for key in keys}
    case_of = None if case is None else partial(_value_at, case)
    scores = experiments.score(_that_have(needed, traces), scorers, case_of)
    if not as_json:
        say(repr(scores))
        return
    trials = min(map(len, scores.trials.values()))
    for key in scores.names:
        interval = scores.interval(key)
        line = {
            "key": key,
            "runs": len(scores.traces),
            "cases": len(scores.trials),
            "mean": scores.mean(key),
            "interval": interval if isfinite(interval[0]) else None,
            "pass_k": [scores.pass_k(k, key) for k in range(1, trials + 1)],
        }
        say(json.dumps(line))


def _traces(source: str | None, journal: str | None) -> list[Trace[Any]]:
    from fagent.store.lines import is_database

    if journal is None and source is None:
        raise click.UsageError("Name a folder or a file of runs, or a --journal.")
    if journal is None and source is not None and Path(source).is_file() and is_database(source):
        return _traces(None, source)
    if journal is None:
        return traces_in(source, None, None)
    with fagent.Journal(journal, read_only=True) as stored:
        traces = [stored.load(run.id, strict=False) for run in stored.runs(source or "")]
    if not traces:
        raise UsageError("The journal has no such runs. `fagent runs` lists those that it has.")
    return traces


def _that_have(keys: Sequence[str], traces: Sequence[Trace[Any]]) -> list[Trace[Any]]:
    """A run that nobody has scored is neither a pass nor a failure, so it is left out."""
    kept = list(traces)
    for key in keys:
        having = [trace for trace in kept if _value_at(key, trace) is not None]
        if not having:
            raise UsageError(f"No run has {key!r} in its meta. {_keys_on_offer(kept)}")
        if len(having) < len(kept):
            note(f"Left out {len(kept) - len(having):,} of {len(traces):,} runs with no {key!r}.")
        kept = having
    return kept


def _flattened(meta: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in meta.items():
        yield prefix + key, value
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")


def _value_at(key: str, trace: Trace[Any]) -> Any:
    return next((value for path, value in _flattened(trace.meta) if path == key), None)


# Inspect's grades: correct, incorrect, partly correct, and no answer.
_GRADES = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0, "true": 1.0, "false": 0.0}


def _score_at(key: str, trace: Trace[Any]) -> float:
    value = _value_at(key, trace)
    if isinstance(value, Mapping):
        inside = sorted(path for path, _ in _flattened(value, f"{key}."))
        raise UsageError(
            f"{key!r} holds other keys. Name one: {', '.join(inside[:_MOST_KEYS_SHOWN])}."
        )
    if isinstance(value, str) and value in _GRADES:
        return _GRADES[value]
    try:
        return float(value)
    except (TypeError, ValueError):
        raise UsageError(f"{key!r} holds {repr(value)[:80]}, and no truth or number.") from None


def _keys_on_offer(traces: Sequence[Trace[Any]]) -> str:
    keys = {
        path
        for trace in traces
        for path, value in _flattened(trace.meta)
        if isinstance(value, str | int | float)
    }
    if not keys:
        return "These runs have no meta. Add some with trace.with_meta(reward=1)."
    # Those nearest the top are the likeliest to be meant.
    shown = sorted(keys, key=lambda path: (path.count("."), path))[:_MOST_KEYS_SHOWN]
    return f"The keys {'are' if len(shown) == len(keys) else 'include'}: {', '.join(shown)}."
