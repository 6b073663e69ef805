"""`choose`: make parts of each request depend on the state."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fagent.core.effects import Think
from fagent.core.rules import Rule
from fagent.core.state import State
from fagent.core.values import evolve, frozen
from fagent.models.base import Model
from fagent.models.settings import merged_settings
from fagent.rules.base import On


def choose(
    *,
    system: Callable[[State], str] | None = None,
    tools: Callable[[State], Sequence[str]] | None = None,
    model: Callable[[State], Model | str] | None = None,
    settings: Callable[[State], dict[str, Any]] | None = None,
) -> Rule:
    """Choose parts of each request from the state. A tool that is left out cannot be called.

    >>> from fagent import Agent, Finish, run
    >>> rule = choose(system=lambda state: f"You have replied {state.turn} times.")
    >>> run(Agent(lambda think: Finish(think.system), rules=[rule]), "Hi").answer
    'You have replied 0 times.'
    """
    parts = {"system": system, "tools": tools, "model": model, "settings": settings}
    choosers = {name: chooser for name, chooser in parts.items() if chooser is not None}
    return On(Think, partial(_choose, choosers))


def _choose(choosers: dict[str, Callable[[State], Any]], state: State, think: Think) -> Think:
    chosen = {name: chooser(state) for name, chooser in choosers.items()}
    if "tools" in chosen:
        names = set(chosen["tools"])
        chosen["tools"] = tuple(spec for spec in think.tools if spec.name in names)
    if "settings" in chosen:
        chosen["settings"] = frozen(merged_settings(think.settings, chosen["settings"]), "settings")
    return evolve(think, **chosen)
