"""What the text protocol costs, on long runs and hostile replies: python -m tests.bench.text"""

import tracemalloc
from collections import deque
from functools import partial
from time import process_time
from timeit import repeat

from fagent import Agent, Think, run, tool
from fagent.models import text_protocol
from fagent.models.text import parse

# A start, and what repeats after it.
REPLIES = {
    "prose": ("", "Some words of thought. "),
    "a long answer": ("FINAL_ANSWER: ", "word "),
    "long arguments": ('ACTION: f | {"q": "', "word "),
    "quoted markers": ("", '"ACTION: '),
    "weak markers": ("", "an action: x "),
    "no tool": ("", "ACTION: none\n"),
    "backticks": ("", "`` ` "),
    "open blocks": ("", "<think>"),
    "closed blocks": ("", "<think></think>"),
    "closing tags": ("", "x</think>  "),
    "emphasis": ("FINAL_ANSWER:", "*"),
    "spaces": ("ACTION: f", " "),
    "blank lines": ("x</think>", "\n"),
    "a long name": ("ACTION: ", "a."),
    "nesting": ("ACTION: f | {'a':", "["),
    "loose JSON": ("ACTION: f | {", "a: 'b',"),
    "escapes": ("ACTION: f | {'a': '", "\\'"),
}


def seconds(work, times=3):
    return min(repeat(work, number=1, repeat=times, timer=process_time))


def echo(n: int) -> int:
    """Return the number."""
    return n


def turn(turns, tools=1):
    """Microseconds for a turn of a whole run."""
    model = text_protocol(lambda messages: 'Next.\nACTION: echo0 | {"n": 1}')
    agent = Agent(model, [tool(echo, name=f"echo{n}") for n in range(tools)], max_steps=turns)
    return seconds(lambda: run(agent, "Go"), 3 if turns < 5000 else 1) / turns * 1e6


def bare_lists(turns):
    """Microseconds for a turn, only to make the new list that `complete` must be given."""
    # A turn has two messages, so this is the history's mean length.
    history = [{"role": "user", "content": "x"} for _ in range(turns)]
    return seconds(history.copy, 20) * 1e6


def streamed(reply):
    pieces = (reply[at : at + 4] for at in range(0, len(reply), 4))
    deque(text_protocol(lambda messages: pieces)(Think()), maxlen=0)


def main():
    print(f"{'turns':>8}{'tools':>7}{'µs a turn':>11}{'bare list':>11}")
    for turns, tools in ((100, 1), (100, 500), (1000, 1), (10_000, 1)):
        print(f"{turns:>8}{tools:>7}{turn(turns, tools):>11.0f}{bare_lists(turns):>11.0f}")
    print(f"\n{'reply':<16}{'ms, 100 kB':>11}{'1 MB':>7}{'streamed':>10}{'1 MB':>7}{'peak MB':>9}")
    for name, (start, unit) in REPLIES.items():
        small, large = (start + unit * (size // len(unit)) for size in (10**5, 10**6))
        ms = [seconds(partial(f, r), 1) * 1e3 for f in (parse, streamed) for r in (small, large)]
        tracemalloc.start()
        parse(large)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{name:<16}{ms[0]:>11.1f}{ms[1]:>7.0f}{ms[2]:>10.0f}{ms[3]:>7.0f}{peak:>9.0f}")


if __name__ == "__main__":
    main()
