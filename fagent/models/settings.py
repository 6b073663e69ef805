"""How one layer of settings goes over another: a model's, then an agent's, then a rule's."""

from collections.abc import Mapping
from typing import Any

from fagent.core.values import plain


def merged_settings(base: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """`chosen` over `base`. Each setting replaces the one below, but `extra` adds to it.

    >>> merged_settings({"max_tokens": 9, "extra": {"a": 1}}, {"max_tokens": 5, "extra": {"b": 2}})
    {'max_tokens': 5, 'extra': {'a': 1, 'b': 2}}
    """
    merged = {**base, **chosen}
    if isinstance(base.get("extra"), Mapping) and isinstance(chosen.get("extra"), Mapping):
        merged["extra"] = overlaid(plain(base["extra"]), plain(chosen["extra"]))
    return merged


def chosen_settings(
    merged: Mapping[str, Any], model: Mapping[str, Any], agent: Mapping[str, Any]
) -> dict[str, Any]:
    """What the agent and its rules put in `merged`. The model's own settings suit no other model.

    >>> chosen_settings({"max_tokens": 9, "extra": {"a": 1, "b": 2}}, {"extra": {"a": 1}}, {})
    {'extra': {'b': 2}, 'max_tokens': 9}
    """
    return _without(plain(merged), plain(model), plain(agent))


def _without(
    merged: dict[str, Any], model: dict[str, Any], agent: dict[str, Any]
) -> dict[str, Any]:
    kept = {}
    for name, value in merged.items():
        inherited, own = model.get(name), agent.get(name)
        if name in model and name not in agent and value == inherited:
            continue
        if isinstance(value, dict) and isinstance(inherited, dict):
            value = _without(value, inherited, own if isinstance(own, dict) else {})
        elif isinstance(value, list) and isinstance(inherited, list):
            wanted = own if isinstance(own, list) else []
            value = [item for item in value if item in wanted or item not in inherited]
        kept[name] = value
    return kept


def overlaid(base: Any, top: Any) -> Any:
    """JSON laid over JSON: objects merge, lists grow, and any other value replaces.

    >>> overlaid({"stop": ["a"], "seed": 1}, {"stop": ["a", "b"], "seed": 2})
    {'stop': ['a', 'b'], 'seed': 2}
    """
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {name: overlaid(base.get(name), value) for name, value in top.items()}
    if isinstance(base, list) and isinstance(top, list):
        return base + [item for item in top if item not in base]
    return top
