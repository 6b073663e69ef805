"""The `fagent` command. It exits with 1 for no answer or a difference, and 2 for an error."""

import os
import sys
from typing import Any

import click

from fagent.cli import chatting, running, scoring, stored, viewing, working
from fagent.cli.terminal import note
from fagent.core.errors import FagentError


class _Commands(click.Group):
    """Shows any command's error as a short message, and not as a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            note("Interrupted.")
            sys.exit(130)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise  # click deals with these itself
        except Exception as error:
            if os.environ.get("FAGENT_DEBUG"):
                raise
            note(f"Error: {_explained(error)}")
            sys.exit(2)


def _explained(error: Exception) -> str:
    if isinstance(error, FagentError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path."
    return f"{type(error).__name__}: {error}\nSet FAGENT_DEBUG=1 to see where."


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fagent")
def main() -> None:
    """Run LLM agents, and look at, replay and compare their runs."""
    # A character that the terminal's encoding lacks must not cost the user an answer.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


main.add_command(running.run)
main.add_command(chatting.chat)
main.add_command(viewing.show)
main.add_command(viewing.diff)
main.add_command(viewing.replay)
main.add_command(scoring.score)
main.add_command(viewing.textconv)
main.add_command(stored.runs)
main.add_command(stored.resume)
main.add_command(stored.approve)
main.add_command(stored.deny)
main.add_command(working.worker)
