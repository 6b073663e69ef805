"""Each input gives a trace that saves and exports, or a `FormatError`.

The test runs this file as a program, under a cap on time and memory. For a longer run:
`python -m tests.transcripts.test_fuzz 100000`.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from fagent import FormatError, load, save
from fagent.transcripts import from_anthropic, from_openai, read, to_anthropic, to_openai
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


def nodes(value):
    """Every place in a JSON value, as its holder and key."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from nodes(value[key])


POOL = ODD * 5 + [x for holder, key in nodes([OPENAI, ANTHROPIC]) for x in (key, holder[key])]
POOL += [{"role": role, "content": "S", "name": "n"} for role in ("system", "developer")] * 10


def mutant(rng):
    log = json.loads(json.dumps(rng.choice([OPENAI, ANTHROPIC])))
    for _ in range(rng.randint(1, 3)):
        holder, key = rng.choice([*nodes(log)])
        other, move = json.loads(json.dumps(rng.choice(POOL))), rng.random()
        if move < 0.3:
            holder[key] = other
        elif move < 0.45:
            del holder[key]
        elif isinstance(holder, list):
            holder.insert(key, other)
        else:
            holder[rng.choice([word for word in POOL if isinstance(word, str)])] = other
    layouts = [json.dumps(log), json.dumps(log, indent=1), json.dumps([log, log])]
    if isinstance(log.get("messages"), list):
        layouts.append("\n".join(map(json.dumps, log["messages"])))
    depth = rng.choice([150, 400, rng.randrange(970, 1000), 5000])
    content = rng.choice(layouts).replace('"DEEP"', "[" * depth + "]" * depth).encode()
    if rng.random() < 0.1:
        at = rng.randrange(len(content) + 1)
        content = content[:at] + rng.randbytes(rng.randrange(3)) + content[at + rng.randrange(9) :]
    return content


def large():
    yield [user("q"), calls(*[call("a")] * 1000), *[answer("a", "1", name="other")] * 1000]
    yield [user("q"), calls(*[call("a")] * 100_000), assistant("a")]
    yield [{"role": "system", "content": "s" * 100}] * 20_000
    yield [user(["part"] * 100_000)]
    yield [user("q"), *[calls(call(f"{n}" + "x" * 100_000)) for n in range(100)]]


def tried(content, folder):
    (folder / "log").write_bytes(content)
    try:
        traces = read(folder / "log")
    except FormatError as error:
        assert len(str(error)) < 1000
        return False
    for trace in traces:
        save(trace, folder / "trace")
        assert load(folder / "trace") == trace
        with suppress(FormatError):
            from_openai(to_openai(trace))
        with suppress(FormatError):
            from_anthropic(**to_anthropic(trace))
    return True


def test_any_file_gives_traces_or_a_format_error():
    command = [sys.executable, "-m", "tests.transcripts.test_fuzz", "1500"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert 200 < int(done.stdout) < 1300  # both outcomes are well tried


if __name__ == "__main__":
    count = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (60 + count // 100,) * 2)
    with tempfile.TemporaryDirectory() as folder:
        for log in large():
            tried(json.dumps(log).encode(), Path(folder))
        print(sum(tried(mutant(random.Random(seed)), Path(folder)) for seed in range(count)))
