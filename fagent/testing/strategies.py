"""Hypothesis strategies for a model that behaves badly."""

from dataclasses import dataclass
from typing import Any, TypeVar

from hypothesis import strategies as st

from fagent.core.decisions import Act, Decision, Finish, Reject
from fagent.core.effects import Think
from fagent.core.messages import Call, ToolSpec, Usage
from fagent.loop.agent import Agent
from fagent.models.base import Model

T = TypeVar("T")

_TEXT = st.sampled_from(["ok", "", " ", "北京", "a\x00b\u2028", "\x1b[2J", "<b>"]) | st.text(
    max_size=12
)
_SCALARS: dict[str, st.SearchStrategy[Any]] = {
    "string": _TEXT,
    "integer": st.integers(-3, 100),
    "number": st.floats(-1e3, 1e3),
    "boolean": st.booleans(),
    "null": st.none(),
}
_BROKEN = st.sampled_from(
    ["", "{", '{"a": "', "[]", "7", "null", '{"a": NaN}', '{"unheard_of": 1}']
)
_IDS = st.sampled_from(["", "", "a", "a", "b", "a/b", "call_0_0", "call_1_0"])
_USAGE = st.builds(
    Usage, st.integers(0, 50), st.integers(0, 20), cost=st.none() | st.integers(0, 999)
)


def _fitting(schema: Any, root: Any, depth: int = 0) -> st.SearchStrategy[Any]:
    """Values of a schema's shape. Its finer limits are left for the validator to find."""
    if not isinstance(schema, dict) or depth > 4:
        return st.none()
    if "$ref" in schema:
        return _fitting(
            root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), root, depth + 1
        )
    if "enum" in schema or "const" in schema:
        return st.sampled_from(schema.get("enum") or [schema.get("const")])
    if cases := schema.get("anyOf") or schema.get("oneOf"):
        return st.one_of([_fitting(case, root, depth + 1) for case in cases])
    if schema.get("type") == "array":
        return st.lists(_fitting(schema.get("items"), root, depth + 1), max_size=3)
    if schema.get("type") == "object":
        parts = {k: _fitting(v, root, depth + 1) for k, v in schema.get("properties", {}).items()}
        required = {k: parts.pop(k) for k in schema.get("required", ()) if k in parts}
        return st.fixed_dictionaries(required, optional=parts)
    return _SCALARS.get(str(schema.get("type")), _TEXT)


def _weighted(*choices: tuple[int, st.SearchStrategy[T]]) -> st.SearchStrategy[T]:
    """One of the strategies, each as often as its weight says. `one_of` would drop repeats."""
    repeated = [strategy for weight, strategy in choices for _ in range(weight)]
    return st.integers(0, len(repeated) - 1).flatmap(repeated.__getitem__)


def _calls_of(spec: ToolSpec) -> st.SearchStrategy[Call]:
    good = _fitting({"type": "object", **spec.schema}, spec.schema)
    wrong: Any = st.just({name: [{}] for name in spec.schema.get("properties", ())})
    arguments = _weighted((4, good), (1, wrong), (1, _BROKEN))
    return st.builds(Call, st.just(spec.name), arguments, _IDS)


def replies(agent: Agent[Any]) -> st.SearchStrategy[Decision]:
    """Replies with good calls, unknown tools, bad arguments or reused ids, and empty ones.

    >>> from hypothesis import find
    >>> find(replies(Agent(print)), lambda reply: True).calls[0].name
    'no_such_tool'
    """
    specs = [spec for config in (agent.config, *agent.config.team) for spec in config.tools]
    call = st.one_of([_calls_of(spec) for spec in (*specs, ToolSpec("no_such_tool"))])
    calls = st.lists(call, min_size=1, max_size=3)
    return _weighted(
        (5, st.builds(Act, calls, _TEXT, usage=_USAGE)),
        (1, st.builds(Finish, _TEXT, usage=_USAGE)),
        (1, st.builds(Reject, st.just("The reply was cut off."), _TEXT, usage=_USAGE)),
        (1, st.just(Act([]))),
    )


@dataclass(frozen=True)
class Unruly:
    """A model that goes round its replies for ever. With no `Finish`, it never answers."""

    replies: tuple[Decision, ...]
    model_name = "unruly"

    def __call__(self, think: Think) -> Decision:
        return self.replies[think.turn % len(self.replies)]


def unruly_models(agent: Agent[Any], max_size: int = 6) -> st.SearchStrategy[Model]:
    """Badly behaved models for an agent, to use as `agent.replace(model=model)`.

    >>> from hypothesis import find
    >>> len(find(unruly_models(Agent(print)), lambda model: True).replies)
    1
    """
    return st.lists(replies(agent), min_size=1, max_size=max_size).map(tuple).map(Unruly)
