"""How a recording is used, and what a `Divergence` tells its reader to do."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

from fagent.core.errors import UsageError
from fagent.tools.table import names_of

Mode: TypeAlias = Literal["replay", "record", "heal", "accept", "live"]
Live: TypeAlias = Literal["tools", "model"] | Collection[object] | None


def checked_live(live: Live) -> Literal["tools", "model"] | frozenset[str]:
    """What `live=` names: all the tools, the model, or some tools.

    >>> checked_live(["refund"])
    frozenset({'refund'})
    """
    if live == "tools":
        return "tools"
    if live == "model":
        return "model"
    if isinstance(live, str) or callable(live):
        raise UsageError(f'live= is "tools", "model" or a list of tools, not {live!r}.')
    return names_of(live or ())


@dataclass(frozen=True)
class Advice:
    """The last lines of a `Divergence`."""

    fix: str
    if_replies_can_stay: str = ""  # added where `accept` may do
    if_heal_refuses: str = ""


@dataclass(frozen=True)
class Commands:
    """How the user runs again. `in_mode` has `{}` where the mode goes."""

    in_mode: str = 'run with recording(..., mode="{}")'
    heal_with_live_tools: str = 'run with recording(..., mode="heal", live="tools")'
    if_missing: str = ""  # what else to try when there is no recording

    def to(self, mode: Mode) -> str:
        """The command for a mode."""
        return mode.join(self.in_mode.rsplit("{}", 1))

    def advice(self) -> Advice:
        """The advice for a recording that can be healed."""
        return Advice(
            f"To accept the change: {self.to('heal')}",
            f"To keep the recorded replies at no cost, unverified: {self.to('accept')}",
            "If such a tool changes nothing, mark it: @tool(read_only=True).\n"
            f"To run every tool for real, writes too: {self.heal_with_live_tools}",
        )
