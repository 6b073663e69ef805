"""What a model is.

A model is a callable from `Think` to `Act`, `Finish` or `Reject`, sync or async. It may instead be
a generator, sync or async, that yields pieces of text and then the decision. It may also have:

- `model_name`: its name in traces;
- `settings`: its own settings, which enter the trace and come back in `think.settings`;
- `sibling("provider:name")`: that model on the same connection, or None, for a rule that names it;
- `acall`, `stream`, `astream`: callables of the same kind, which `arun`, `stream` and `astream`
  use where they exist;
- `stream_events`, `astream_events`: used in place of `stream` and `astream`. They also yield
  `ReasoningDelta` and `ArgumentsDelta`, which a reader of `stream` does not expect.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from fagent.core.decisions import Decision
from fagent.core.effects import Think
from fagent.core.errors import ModelError

Piece: TypeAlias = str | Decision  # an event, such as `Delta`, fits `Decision` too
Model: TypeAlias = Callable[
    [Think], Decision | Awaitable[Decision] | Iterator[Piece] | AsyncIterator[Piece]
]


def optional(model: object, name: str) -> Any:
    """One of a model's optional attributes. A mock, which invents any attribute, has none.

    >>> optional(scripted([]), "model_name"), optional(print, "model_name")
    ('scripted', None)
    """
    declared = hasattr(type(model), name) or name in getattr(model, "__dict__", ())
    return getattr(model, name) if declared else None


def name_of(model: Callable[..., Any]) -> str:
    """A model's name in traces.

    >>> name_of(scripted([]))
    'scripted'
    """
    if name := optional(model, "model_name"):
        return str(name)
    if isinstance(model, partial):
        return name_of(model.func)
    return getattr(model, "__qualname__", type(model).__qualname__)


@dataclass(frozen=True)
class _Scripted:
    decisions: tuple[Decision, ...]
    model_name = "scripted"

    def __call__(self, think: Think) -> Decision:
        if think.turn >= len(self.decisions):
            raise ModelError(
                f"The script has {len(self.decisions)} replies, and the run wants number "
                f"{think.turn + 1}. Add one, or end the script with Finish."
            )
        return self.decisions[think.turn]

    async def acall(self, think: Think) -> Decision:
        return self(think)


def scripted(decisions: Iterable[Decision]) -> Model:
    """A model that answers with `decisions[think.turn]`, so forks and reruns work.

    >>> from fagent import Finish
    >>> scripted([Finish("One."), Finish("Two.")])(Think(turn=1))
    Finish(text='Two.')
    """
    return _Scripted(tuple(decisions))
