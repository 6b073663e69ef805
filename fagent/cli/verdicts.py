"""Checking a person's new arguments for a held call, before the verdict is stored."""

from typing import Any

from fagent import Agent, Call, State, ToolError, UsageError, agent_within, within


def require_valid(call: Call, state: State, agent: Agent[Any] | None) -> None:
    """Refuse arguments that the tool would refuse: the call would fail, and be held no longer.

    The call has its held id. With no agent, the check is against the schema that the run stored.

    >>> from fagent import start
    >>> def pay(amount: int) -> str: ...
    >>> require_valid(Call("pay", {"amount": 5}, "c1"), start(Agent(print, [pay])), None)
    """
    path = call.id.split("/")[:-1]
    inner = within(state, path)
    speaker = None if agent is None else agent_within(agent, state, path).speaker(inner)
    try:
        if speaker is None:
            _check_against_stored_schema(call, inner)
        else:
            entry = speaker.table.select(call.name, inner.setup)
            entry.validate(entry.kind, call, entry.spec)
    except Exception as error:  # a validator is the user's code, and may raise anything
        problem = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
        raise UsageError(
            f"{problem}\nThe call is still held. New arguments replace all of the old ones."
        ) from error


def _check_against_stored_schema(call: Call, state: State) -> None:
    from fagent.tools.json_schema import validate_listed  # jsonschema is slow to import

    for spec in state.setup.tools:
        if spec.name == call.name:
            validate_listed(call, spec)
