"""Child processes, and the files in which they note what they did."""

import multiprocessing

# A fresh server forks each child, so that none inherits this process's threads.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        "tests.journal.test_kills",
        "tests.journal.test_processes",
        "fagent.tools.functions",
        "fagent.journal.postgres",
        "fagent.journal.sqlite",
    ]
)


def append(path, line):
    with open(path, "a") as file:
        file.write(f"{line}\n")


def lines(path):
    return path.read_text().splitlines() if path.exists() else []
