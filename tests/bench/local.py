"""What the embedded model solves, and how fast it runs: python -m tests.bench.local [SET ...]"""

import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from fagent.models import connect
from tests.models.text.held_out import held_out
from tests.models.text.tasks import attempt, harder, standard

SETS = {"standard": standard, "harder": harder, "held-out": held_out}


def solve(name, model):
    with TemporaryDirectory() as folder:
        attempts = [attempt(model, tools, task) for tools, task in SETS[name](Path(folder))]
    solved = sum(each.solved for each in attempts)
    in_language = sum(each.in_language for each in attempts)
    print(f"{name}: of {len(attempts)}, {solved} solved and {in_language} in the right language")
    if name != "held-out":  # whoever reads those failures can no longer measure with them
        for each in attempts:
            if not (each.solved and each.in_language):
                print("   ", each.transcript)


def seconds_to_run():
    """The wall-clock time of the command in a new process, with the weights on disk."""
    start = perf_counter()
    command = [sys.executable, "-m", "fagent", "run", "What is 19 * 21?"]
    subprocess.run(command, check=True, capture_output=True)
    return perf_counter() - start


def main(*names):
    for name in names or SETS:
        solve(name, connect("local", max_tokens=100, threads=1))
    if not names:
        print(f"fagent run: {median(seconds_to_run() for _ in range(5)):.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
