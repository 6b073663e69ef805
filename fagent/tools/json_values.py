"""A function's validated arguments as JSON data again, for rules to judge.

pydantic's serializers would not do. They write a value as its author wants it shown: under other
names, with fields left out or added, and with secrets starred. A rule must see each value that the
tool gets, in a form that would validate to that value again.
"""

import math
from collections import deque
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum

from pydantic import AliasChoices, BaseModel, RootModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from fagent.core.values import Json

# Stands for what the model did not write, and for a value that is left out of the JSON.
ABSENT: Json = object()


def as_json(value: object, written: Json = ABSENT) -> Json:
    """A value as JSON data. Where JSON has no form for it, this gives what the model wrote.

    A secret is shown only if the model wrote it, so a default such as an API key stays private.

    >>> as_json({"price": Decimal("19.99"), "sizes": {2, 1}, "limit": math.inf})
    {'price': 19.99, 'sizes': [1, 2]}
    """
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Enum):
        return as_json(value.value, written)
    if isinstance(value, RootModel):
        return as_json(value.root, written)
    if isinstance(value, list | tuple | deque | Set):
        return _array(value, written)
    members = _members(value)
    if members is not None:
        return _object(members, written)
    return _scalar(value, written)


def name_for_model(name: str, field: FieldInfo | None) -> str:
    """The name under which a model writes a field."""
    alias = field.validation_alias if field else None
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)


def with_aliases(data: Json, written: Json, aliases: Mapping[str, str]) -> Json:
    """The data with its alias in the place of each key that the model wrote under that alias.

    >>> with_aliases([{"sender": "Ada"}], [{"from": "Ada"}], {"sender": "from"})
    [{'from': 'Ada'}]
    """
    if isinstance(data, list) and isinstance(written, list) and len(data) == len(written):
        return [with_aliases(*pair, aliases) for pair in zip(data, written, strict=True)]
    if not (isinstance(data, dict) and isinstance(written, dict)):
        return data
    renamed = {}
    for key, item in data.items():
        name = aliases[key] if key not in written and aliases.get(key) in written else key
        renamed[name] = with_aliases(item, written.get(name), aliases)
    return renamed


def _members(value: object) -> Mapping[object, object] | None:
    if isinstance(value, Mapping):
        return value
    declared = getattr(type(value), "__pydantic_fields__", {})
    if isinstance(value, BaseModel):
        names = list(declared)
    elif is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in fields(value) if field.init]
    else:
        return None
    members = {name_for_model(name, declared.get(name)): getattr(value, name) for name in names}
    return {**members, **(getattr(value, "__pydantic_extra__", None) or {})}


def _object(members: Mapping[object, object], written: Json) -> Json:
    given = written if isinstance(written, dict) else {}
    data = {}
    for key, member in members.items():
        name = as_json(key)
        if name is ABSENT:
            return written
        item = as_json(member, given.get(str(name), ABSENT))
        if item is not ABSENT:
            data[str(name)] = item
    return data


def _array(
    value: list[object] | tuple[object, ...] | deque[object] | Set[object], written: Json
) -> Json:
    if isinstance(value, Set):
        items = sorted(map(as_json, value), key=repr)  # an order that no hash seed changes
    elif isinstance(written, list) and len(written) == len(value):
        items = list(map(as_json, value, written))
    else:
        items = list(map(as_json, value))
    return written if any(item is ABSENT for item in items) else items


def _scalar(value: object, written: Json) -> Json:
    if hasattr(value, "get_secret_value"):
        return ABSENT if written is ABSENT else as_json(value.get_secret_value(), written)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else written
    if isinstance(value, Decimal):
        return _number(value) if value.is_finite() else written
    if isinstance(value, bytes) or hasattr(value, "__next__"):
        return written  # bytes may have been decoded from base64, and reading an iterator ends it
    with suppress(ValueError, TypeError):
        return to_jsonable_python(value)
    return written


def _number(value: Decimal) -> int | float | str:
    """A number, so that a rule can compare it. One that a float would round stays text."""
    if value.as_tuple().exponent == 0:
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)
