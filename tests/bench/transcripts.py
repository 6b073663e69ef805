"""CPU time to import and export a transcript, for each turn: one call and its result."""

import json
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

from fagent.transcripts import from_anthropic, from_openai, read, to_anthropic, to_openai
from tests.transcripts.logs import answer, assistant, call, calls, user

SIZES = (100, 1_000, 10_000)


def log_of(turns):
    log = [{"role": "system", "content": "Be brief."}, user("Go.")]
    for n in range(turns):
        id = f"call_{n:024}"
        log += [calls(call(id, arguments=json.dumps({"city": n}))), answer(id, "rain " * 40)]
    return [*log, assistant("Done.")]


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def measured(turns, path):
    log = log_of(turns)
    trace = from_openai(log)
    path.write_text("\n".join(map(json.dumps, log)))
    jobs = {
        "from_openai": partial(from_openai, log),
        "from_anthropic": partial(from_anthropic, **to_anthropic(trace)),
        "read": partial(read, path),
        "to_openai": partial(to_openai, trace),
        "to_anthropic": partial(to_anthropic, trace),
    }
    row = {f"{name}, µs": min(map(seconds, [work] * 3)) * 1e6 for name, work in jobs.items()}
    tracemalloc.start()
    read(path)
    row["read, peak bytes"] = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {name: total / turns for name, total in row.items()}


def main():
    with tempfile.TemporaryDirectory() as folder:
        columns = [measured(turns, Path(folder, "log.jsonl")) for turns in SIZES]
    print(f"{'for each turn, of':<20}", *(f"{turns:>8,}" for turns in SIZES))
    for name in columns[0]:
        print(f"{name:<20}", *(f"{column[name]:>8,.0f}" for column in columns))


if __name__ == "__main__":
    main()
