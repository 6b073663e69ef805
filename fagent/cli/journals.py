"""The options `--journal` and `--id` of the commands that start runs."""

import os
import time
from typing import Any

import click

import fagent
from fagent import Configure, Trace, UsageError
from fagent.cli.terminal import note

journal_option = click.option(
    "--journal", "place", metavar="FILE|URL", help="Keep the run in this journal."
)
id_option = click.option("--id", help="The run in the journal, new or stored.")


def open_journal(place: str) -> "fagent.Journal":
    """The journal at a path or URL. It closes when the command ends."""
    return click.get_current_context().with_resource(fagent.Journal(place))


def optional_journal(place: str | None, id: str | None) -> "fagent.Journal | None":
    """The journal that `--journal` names, if it was given."""
    if place is not None:
        return open_journal(place)
    if id is not None:
        raise UsageError("--id names a run in a journal. Add --journal runs.db.")
    return None


def new_id() -> str:
    """A name for a run or a file, which sorts by time.

    >>> len(new_id())
    20
    """
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def run_id(journal: "fagent.Journal | None", id: str | None) -> str | None:
    """The given id. If a run in a journal has none, it gets a new one, and the user is told."""
    if journal is not None and id is None:
        id = new_id()
        note(f"The run's id is {id}.")
    return id


def last_config(trace: Trace[Any]) -> Configure:
    """How a run's agent was last configured."""
    config: Configure = trace.state["setup"].agent
    return config


def stored_config(journal: "fagent.Journal | None", id: str | None) -> Configure | None:
    """How a stored run's agent was last configured, or None for a new run."""
    if journal is None or id is None or id not in journal:
        return None
    return last_config(journal.load(id, strict=False))
