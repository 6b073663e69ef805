"""All output goes through here, so that no control code in anybody's text reaches the terminal."""

import click

from fagent.core.text import printable


def say(text: str, end: str = "\n") -> None:
    click.echo(printable(text) + end, nl=False)


def note(text: str) -> None:
    click.echo(printable(text), err=True)
