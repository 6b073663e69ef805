"""All output goes through here, so that no control code in anybody's text reaches the terminal."""

import click

from fagent.core.text import printable


def say(text: str, end: str = "\n") -> None:
    r"""Write a command's result to standard output.

    >>> say("a bell: \a")
    a bell: \x07
    """
    click.echo(printable(text) + end, nl=False)


def note(text: str) -> None:
    """Write progress or an error to standard error, where it stays out of a pipe."""
    click.echo(printable(text), err=True)
