"""`recording`: everything that goes through `perform`, recorded in a file or replayed from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from fagent.core.errors import FormatError, UsageError
from fagent.loop import interceptors
from fagent.loop.interceptors import as_case as as_case  # users find it beside `recording`
from fagent.store import lines
from fagent.store.files import load
from fagent.store.lines import PathLike
from fagent.testing.divergence import Divergence
from fagent.testing.recordings import files
from fagent.testing.recordings.files import Recording
from fagent.testing.recordings.masks import Masks, Secrets, Vary
from fagent.testing.recordings.options import Advice, Commands, Live, Mode
from fagent.testing.recordings.pasts import Pasts
from fagent.testing.recordings.player import Player
from fagent.testing.recordings.pools import numbering_submitted_work
from fagent.testing.recordings.traces import lane_of
from fagent.testing.recordings.writing import Writer


class Tape:
    """A recording in use: its file, and the player that stands in for the world."""

    def __init__(
        self,
        path: PathLike,
        mode: Mode,
        commands: Commands,
        pasts: Pasts,
        live: Live = None,
        secrets: Secrets = (),
        vary: Vary = (),
    ) -> None:
        self.path = Path(path).absolute()
        self.missing = not self.path.exists()
        self.mode = mode
        recording = Recording()
        advice = commands.advice()
        to_record = commands.to("record")
        if self.missing:
            fix = f"There is no recording at {self.path}. To make it: {to_record}"
            fix = f"{fix}\n{commands.if_missing}"
            advice = Advice(fix, if_heal_refuses=advice.if_heal_refuses)
        elif lines.kind_of(self.path) == "trace":
            self.mode = "replay"  # there may be no other copy of it
            recording = Recording([lane_of(load(self.path), pasts)])
            advice = Advice(f"To accept the change, remove the saved trace, and: {to_record}")
        elif mode == "record":
            self._require_ours()
        else:
            if live == "model":
                self.mode = "replay"  # what a live model calls must not reach a real tool
                advice = Advice(f"{_MARK_LOOK_UPS}\nTo accept the change: {to_record}")
            recording = self._read(commands)
        masks = Masks(secrets, vary)
        if self.mode in ("record", "heal"):
            self.player = Player(recording, "heal", live, masks, advice, pasts)
        elif self.mode == "accept":
            self.player = Player(recording, "accept", live, masks, advice, pasts)
        else:
            self.player = Player(recording, "replay", live, masks, advice, pasts)

    def _require_ours(self) -> None:
        is_ours = lines.is_ours(self.path) or files.is_recording(self.path)
        if self.path.stat().st_size and not is_ours:
            raise UsageError(f"{self.path} is not a recording. Remove it, or name another file.")

    def _read(self, commands: Commands) -> Recording:
        try:
            return files.read(self.path)
        except FormatError:
            if self.mode == "heal":  # a merge with no conflict can leave lines that do not fit, too
                return files.read_to_mend(self.path)
            if not files.has_conflicts(self.path):
                raise
        raise FormatError(f"{self.path} has merge conflicts. To mend it: {commands.to('heal')}")

    def require(self) -> None:
        """Raise `Divergence` if there is no recording, and none is being made."""
        __tracebackhide__ = True
        if self.missing and self.mode in ("replay", "accept"):
            raise Divergence(0, "the recording is missing", fix=self.player.advice.fix)

    def keep(self) -> bool:
        """Write today's exchanges, if they should take the file's place. Says whether it did."""
        player = self.player
        is_new = self.mode == "record" or (self.mode == "heal" and self.missing)
        if not (is_new or player.changed):
            return False
        player.masks.refresh()
        today = Recording(player.today.lanes(player.matcher.lanes), player.unverified)
        files.write(self.path, today, Writer(player.masks, player.matcher.keys.same_writes))
        return True


_MARK_LOOK_UPS = "If a tool changes nothing, mark it: @tool(read_only=True)."


@contextmanager
def playing(player: Player) -> Iterator[None]:
    """Send every thread's jobs to the player."""
    interceptors.recorders.append(player)
    try:
        with numbering_submitted_work():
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

    `mode` is "replay", "record", "heal", "accept" or "live". `live` is what runs for real in any
    mode: "tools", a list of tools, or "model". `secrets` are masked, as are those in the
    environment. `vary` has patterns for text that may differ. The file is written only when the
    block ends well.

    >>> import random, tempfile
    >>> from fagent import Agent, Finish, run
    >>> agent = Agent(lambda think: Finish(str(random.random())))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with recording(f"{folder}/pick.jsonl", "record"):
    ...         first = run(agent, "Pick a number.")
    ...     with recording(f"{folder}/pick.jsonl"):
    ...         run(agent, "Pick a number.").answer == first.answer
    True
    """
    __tracebackhide__ = True
    if mode not in get_args(Mode):
        raise UsageError(f"mode= is one of {get_args(Mode)}, not {mode!r}.")
    if mode == "live":
        yield
        return
    tape = Tape(path, mode, Commands(), Pasts(), live, secrets, vary)
    tape.require()
    token = interceptors.recorder.set(tape.player)
    try:
        with playing(tape.player):
            yield
    finally:
        interceptors.recorder.reset(token)
    tape.player.finish()
    tape.keep()
