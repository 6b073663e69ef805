"""tau-bench's results: `EnvRunResult` in tau_bench/types.py of sierra-research/tau-bench."""

from collections.abc import Iterator

from fagent.transcripts.entries import Format, Run, Stop
from fagent.transcripts.fields import Record, as_text, dig, without
from fagent.transcripts.formats import openai
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import each_message


def recognises(result: Record) -> bool:
    """Whether it has messages under `traj`."""
    return isinstance(result.get("traj"), list)


def runs(result: Record, neighbours: Neighbours) -> Iterator[Run]:
    """One trial of one task. A trial that raised has an error and no messages."""
    entries = each_message(result["traj"], openai.entries_of, "traj")
    if error := dig(result, "info", "error"):
        entries.append(Stop(as_text(error)))
    yield Run(entries, without(result, "traj"))


FORMAT = Format("tau-bench", recognises, runs)
