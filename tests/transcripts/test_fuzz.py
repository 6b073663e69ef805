"""Each input gives traces that save and export, or a `FormatError`.

The tests run this file as a program, under a cap on time and memory. For a longer run:
`python -m tests.transcripts.test_fuzz 100000 [FOLDER_OF_LOGS]`.
"""

import gzip
import json
import random
import resource
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import pytest

from fagent import FormatError, load, save
from fagent.transcripts import (
    LogWarning,
    from_anthropic,
    from_openai,
    read,
    to_anthropic,
    to_atif,
    to_fine_tuning,
    to_openai,
)
from tests.transcripts.logs import ANTHROPIC, OPENAI, THINKING, answer, assistant, call, calls, user

ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    float("nan"),
    10**400,
    "",
    " ",
    "a/b",
    "\ud800",
    "\x00",
    [],
    {},
    [[]],
]
ODD += [THINKING, "system", "developer", "refusal", "reasoning", "extra_content", "name", "DEEP"]
ODD += [{"role": role, "content": "S", "name": "n"} for role in ("system", "developer")]


def nodes(value):
    """Every place in a JSON value, as its holder and key."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from nodes(value[key])


def shortened(value):
    """The value with short texts and lists, so that more changes land on its structure."""
    if isinstance(value, dict):
        return {key: shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shortened(item) for item in value[:24]]
    return value[:80] if isinstance(value, str) and not value.startswith(("[", "{")) else value


def seeds_in(folder):
    """The logs to change: each as a list of its JSON values, or as bytes if it is not JSON."""
    for path in sorted(folder.glob("*/*")):
        content = path.read_bytes()
        for lines in ([content], content.splitlines(), None):
            with suppress(ValueError):
                yield content if lines is None else shortened([json.loads(line) for line in lines])
                break


def change(rng, log):
    places = [*nodes(log)]
    holder, key = rng.choice(places)
    source, source_key = rng.choice(places)
    other = json.loads(json.dumps(rng.choice([rng.choice(ODD), source_key, source[source_key]])))
    move = rng.random()
    if move < 0.5:
        holder[key] = other
    elif move < 0.65 and holder is not log:
        del holder[key]
    elif isinstance(holder, list):
        holder.insert(key, other)
    else:
        holder[str(source_key)] = other


def mutant(rng, seeds):
    content = rng.choice(seeds)
    is_json = not isinstance(content, bytes)
    if is_json:
        log = json.loads(json.dumps(content))
        for _ in range(rng.randint(1, 5)):
            change(rng, log)
        indent = rng.choice([None, None, 1])
        written = "\n".join(json.dumps(value, indent=indent) for value in log)
        depth = rng.choice([150, 400, rng.randrange(960, 1000), 5000])
        content = written.replace('"DEEP"', "[" * depth + "]" * depth).encode()
        content = gzip.compress(content, 1) if rng.random() < 0.05 else content
    if not is_json or rng.random() < 0.1:
        at = rng.randrange(len(content) + 1)
        length = rng.randrange(3)
        content = content[:at] + rng.randbytes(length) + content[at + rng.choice([length, 8]) :]
    return content


def large():
    yield [user("q"), calls(*[call("a")] * 1000), *[answer("a", "1", name="other")] * 1000]
    yield [user("q"), calls(*[call("a")] * 100_000), assistant("a")]
    yield [{"role": "system", "content": "s" * 100}] * 20_000
    yield [user(["part"] * 100_000)]
    yield [user("q"), *[calls(call(f"{n}" + "x" * 100_000)) for n in range(100)]]
    for operation in ("chat", "execute_tool", "invoke_agent"):
        chain = {"name": "s", "attributes": {"gen_ai.operation.name": operation}}
        yield [chain | {"spanId": n + 1, "parentSpanId": n} for n in range(5000)]
        yield [chain | {"spanId": n + 1, "parentSpanId": (n + 1) % 9 + 1} for n in range(9)]


def tried(content, folder):
    (folder / "log").write_bytes(content)
    try:
        traces = read(folder / "log")
    except FormatError as error:
        assert len(str(error)) < 1500
        return False
    for trace in traces[:2]:
        save(trace, folder / "trace")
        assert load(folder / "trace") == trace
        json.dumps([to_atif(trace), to_fine_tuning(trace)])
        with suppress(FormatError):
            from_openai(to_openai(trace))
        with suppress(FormatError):
            from_anthropic(**to_anthropic(trace))
    return True


def fuzz(count, *folder):
    command = [sys.executable, "-m", "tests.transcripts.test_fuzz", str(count), *folder]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert count / 10 < int(done.stdout) < count * 9 / 10  # both outcomes are well tried


def test_any_file_gives_traces_or_a_format_error():
    fuzz(1000)


@pytest.mark.shared
def test_so_does_any_change_to_a_real_log(shared):
    fuzz(800, shared / "data/logs")


def main(count, logs=None):
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (60 + count // 20,) * 2)
    warnings.simplefilter("ignore", LogWarning)
    own = [[OPENAI], [ANTHROPIC], OPENAI["messages"], [[OPENAI, ANTHROPIC["messages"]]]]
    seeds = list(seeds_in(Path(logs))) if logs else own
    opened = 0
    with tempfile.TemporaryDirectory() as folder:
        for log in () if logs else large():
            tried(json.dumps(log).encode(), Path(folder))
        for seed in range(count):
            try:
                opened += tried(mutant(random.Random(seed), seeds), Path(folder))
            except Exception as error:
                error.add_note(f"The seed was {seed}.")
                raise
    print(opened)


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
