"""A model that falls back on others."""

from dataclasses import dataclass, replace
from typing import Any

from fagent import Act, ContextFull, Decision, Finish, ModelError, Reject, Think, Usage, ask_model
from fagent.models import Model, connect, name_of


@dataclass(frozen=True)
class _Fallback:
    models: tuple[Model, ...]
    on: type[Exception] | tuple[type[Exception], ...]

    @property
    def model_name(self) -> str:
        return " | ".join(map(name_of, self.models))

    @property
    def settings(self) -> dict[str, Any]:
        """Each model applies its own. They stand here so that they are in the trace."""
        each = [getattr(model, "settings", {}) for model in self.models]
        return {"fallback": each} if any(each) else {}

    async def __call__(self, think: Think) -> Decision:
        think = replace(think, settings=think.settings.discard("fallback"))
        failures = []
        too_long = False
        paid = Usage()  # for the replies that failed
        for model in self.models:
            try:
                reply = await ask_model(model, replace(think, model=name_of(model)))
            except self.on as error:
                failures.append(f"{name_of(model)}: {error}")
                too_long = too_long or isinstance(error, ContextFull)
                if isinstance(error, ModelError) and error.usage:
                    paid += error.usage
                continue
            if paid and isinstance(reply, Act | Finish | Reject):
                return replace(reply, usage=paid + reply.usage)
            return reply
        # If a shorter request might have worked, `rules.compact` should hear of it.
        kind = ContextFull if too_long else ModelError
        failure = kind(f"Every model failed. {' '.join(failures)}")
        failure.usage = paid or None
        raise failure


def fallback(
    first: Model | str,
    *others: Model | str,
    on: type[Exception] | tuple[type[Exception], ...] = Exception,
) -> Model:
    """A model that tries each of these in turn, until one raises none of the errors `on`.

    >>> from fagent import Agent, Finish, run
    >>> def down(think):
    ...     raise ModelError("overloaded")
    >>> run(Agent(fallback(down, lambda think: Finish("Hello."))), "Hi").answer
    'Hello.'
    """
    models = [connect(model) if isinstance(model, str) else model for model in (first, *others)]
    return _Fallback(tuple(models), on)
