"""`recording`: everything that goes through `perform`, recorded in a file or replayed from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from fagent.core.errors import UsageError
from fagent.loop import interceptors
from fagent.store import lines
from fagent.store.files import load
from fagent.store.lines import PathLike
from fagent.testing.divergence import Divergence
from fagent.testing.recordings import files as recordings
from fagent.testing.recordings.exchanges import Lane, lane_of
from fagent.testing.recordings.masks import Masks, Secrets, Vary
from fagent.testing.recordings.player import Live, Player

Mode: TypeAlias = Literal["replay", "record", "heal", "live"]


class Tape:
    """A recording in use. `command` says how to run again in a mode, which stands at its `{}`."""

    def __init__(
        self,
        path: PathLike,
        mode: Mode,
        command: str,
        live: Live = None,
        secrets: Secrets = (),
        vary: Vary = (),
    ) -> None:
        self.path, self._command = Path(path).absolute(), command
        self.missing = not self.path.exists()
        lanes: list[Lane] = []
        fix = f"To accept the change: {self._in('record' if live == 'model' else 'heal')}"
        if live == "model" and mode == "heal" and not self.missing:
            mode = "replay"  # what a live model calls must not reach a real tool
        if not self.missing and lines.kind_of(self.path) == "trace":
            mode, lanes = "replay", [lane_of(load(self.path))]  # there may be no other copy of it
            fix = f"To accept the change, remove the saved trace, and: {self._in('record')}"
        elif self.missing:
            fix = f"There is no recording at {self.path}. To make it: {self._in('record')}"
        elif mode != "record":
            lanes = recordings.read(self.path)
        elif self.path.stat().st_size and not lines.is_ours(self.path):
            raise UsageError(f"{self.path} is not a recording. Remove it, or name another file.")
        self.mode = mode
        self.player = Player(lanes, Masks(secrets, vary), live, mode != "replay", fix)

    def _in(self, mode: str) -> str:
        return mode.join(self._command.rsplit("{}", 1))

    def require(self) -> None:
        __tracebackhide__ = True
        if self.missing and self.mode == "replay":
            raise Divergence(0, "the recording is missing", fix=self.player.fix)

    def keep(self) -> None:
        """Write today's exchanges, if they should take the file's place."""
        player = self.player
        if self.mode == "record" or (self.mode == "heal" and (player.changed or self.missing)):
            player.masks.refresh()
            recordings.write(self.path, player.lanes, player.masks.hidden)


@contextmanager
def playing(player: Player) -> Iterator[None]:
    """Send every thread's jobs to the player."""
    interceptors.recorders.append(player)
    try:
        yield
    except Exception:
        if player.divergences:  # whatever else went wrong, this came first
            player.finish()
        raise
    finally:
        interceptors.recorders.remove(player)


@contextmanager
def recording(
    path: PathLike,
    mode: Mode = "replay",
    *,
    live: Live = None,
    secrets: Secrets = (),
    vary: Vary = (),
) -> Iterator[None]:
    """Replay all that the block performs from a file, or record it there.

    `live` is what runs for real in a replay: "tools", a list of tools, or "model". `secrets` are
    masked, as are those in the environment. `vary` has patterns for text that may differ. The file
    is written only when the block ends well.
    """
    __tracebackhide__ = True
    if mode not in get_args(Mode):
        raise UsageError(f"mode= is one of {get_args(Mode)}, not {mode!r}.")
    if mode == "live":
        yield
        return
    tape = Tape(path, mode, 'run with recording(..., mode="{}")', live, secrets, vary)
    tape.require()
    token = interceptors.recorder.set(tape.player)
    try:
        with playing(tape.player):
            yield
    finally:
        interceptors.recorder.reset(token)
    tape.player.finish()
    tape.keep()
