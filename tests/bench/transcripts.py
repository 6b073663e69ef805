"""CPU time and memory to import and export logs: by the turn, for 100 MB, and for 10,000 files.

`python -m tests.bench.transcripts [MEGABYTES]`. Each large log is read in a process of its own.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from fagent import transcripts
from tests.transcripts.logs import answer, assistant, call, calls, use, used, user

SIZES = (100, 1_000, 10_000)
RESULT = "rain and wind " * 100


def log_of(turns, result="rain " * 40):
    log = [{"role": "system", "content": "Be brief."}, user("Go.")]
    for n in range(turns):
        id = f"call_{n:024}"
        log += [calls(call(id, arguments=json.dumps({"city": n}))), answer(id, result)]
    return [*log, assistant("Done.")]


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def by_the_turn(turns):
    log = log_of(turns)
    trace = transcripts.from_openai(log)
    jobs = {"from_openai": partial(transcripts.from_openai, log)}
    for name in ("to_openai", "to_anthropic", "to_fine_tuning", "to_atif"):
        jobs[name] = partial(getattr(transcripts, name), trace)
    return {name: min(map(seconds, [work] * 3)) * 1e6 / turns for name, work in jobs.items()}


def claude_code_lines(n):
    envelope = {"sessionId": "s", "cwd": "/app", "timestamp": "2026-01-01T00:00:00Z"}
    usage = {"input_tokens": 10, "output_tokens": 5}
    reply = assistant([use(f"t{n}", city=n)], id=f"m{n}", model="m", usage=usage)
    yield envelope | {"type": "assistant", "uuid": f"a{n}", "message": reply}
    result = {"message": user([used(f"t{n}", RESULT)]), "toolUseResult": RESULT}
    yield envelope | {"type": "user", "uuid": f"u{n}"} | result


def tau_bench_runs(n):
    yield {"task_id": n, "reward": 1.0, "traj": log_of(10, RESULT)}


def spans(n):
    log = log_of(10, RESULT)
    for at in range(2, len(log), 2):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(log[:at]),
            "gen_ai.output.messages": json.dumps([log[at]]),
        }
        yield {
            "traceId": n,
            "spanId": at,
            "name": "chat",
            "start_time": at,
            "attributes": attributes,
        }


def tau2_bench_runs(n):
    yield {"task_id": n, "messages": log_of(10, RESULT)}


LAYOUTS = {
    "Claude Code, one session": (claude_code_lines, "", "\n", ""),
    "tau-bench, a list of runs": (tau_bench_runs, "[", ",", "]"),
    "OpenTelemetry spans": (spans, "", "\n", ""),
    "tau2-bench, one object": (
        tau2_bench_runs,
        '{"info": {}, "tasks": [], "simulations": [',
        ",",
        "]}",
    ),
}


def write(path, size, values, opening, gap, closing):
    with open(path, "w") as file:
        file.write(opening)
        n = 0
        while file.tell() < size:
            file.write((gap if n else "") + gap.join(map(json.dumps, values(n))))
            n += 1
        file.write(closing)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def read_here(path):
    before = peak_megabytes()
    traces = []
    spent = seconds(lambda: traces.extend(transcripts.read(path)))
    peak = peak_megabytes() - before
    print(
        f"{len(traces):>7,} runs {sum(map(len, traces)):>8,} decisions {spent:>6.1f} s "
        f"{peak:>5,.0f} MB at the peak, {held_megabytes(traces):>5,.0f} MB in the traces"
    )


def held_megabytes(traces):
    import gc

    seen = set()
    size = 0
    waiting = [traces]
    while waiting:
        value = waiting.pop()
        if id(value) not in seen and not isinstance(value, type):
            seen.add(id(value))
            size += sys.getsizeof(value)
            waiting += gc.get_referents(value)
    return size / 2**20


def read_apart(name, path):
    print(f"{name:<28}", end="", flush=True)
    subprocess.run([sys.executable, "-m", "tests.bench.transcripts", "--read", path], check=True)


def main(megabytes=100):
    with tempfile.TemporaryDirectory() as folder:
        for name, layout in LAYOUTS.items():
            write(Path(folder, "log"), megabytes * 10**6, *layout)
            read_apart(name, Path(folder, "log"))
        Path(folder, "log").unlink()
        for n in range(megabytes * 100):
            Path(folder, f"{n}.json").write_text(json.dumps({"id": n, "messages": log_of(5)}))
        read_apart("A folder", folder)
    columns = [by_the_turn(turns) for turns in SIZES]
    print(f"{'µs for each turn, of':<20}", *(f"{turns:>8,}" for turns in SIZES))
    for name in columns[0]:
        print(f"{name:<20}", *(f"{column[name]:>8,.0f}" for column in columns))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--read"]:
        read_here(sys.argv[2])
    else:
        main(*map(int, sys.argv[1:]))
