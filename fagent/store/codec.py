"""Decisions as JSON. A field's type hint says how it is stored; defaults are left out.

Nothing in the data names code: a decision's type is looked up among those that are registered.
"""

import json
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, NoReturn, Union, get_args, get_origin, get_type_hints

from fagent.core.decisions import Child, Decision, Unknown
from fagent.core.errors import FormatError
from fagent.core.events import Event
from fagent.core.state import State
from fagent.core.text import clip
from fagent.core.transitions import BUILT_IN_DECISIONS, USERS_DECISIONS, is_decision, stored_name
from fagent.core.values import Json, evolve, frozen, is_built_in, json_text, plain
from fagent.store.snapshots import Snapshot, snapshot_of, state_of, upgraded

VERSION = 2  # of traces, recordings and journals; each earlier version still opens
_EVENTS = {kind.__name__: kind for kind in get_args(Event)}


class UnknownType(FormatError):
    """A stored decision's type is not registered."""


class Codec(NamedTuple):
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    stored: tuple[type, ...] = (object,)  # what the JSON looks like, to tell a union's cases apart
    live: tuple[type, ...] = (object,)


def to_json(event: Decision | Event) -> dict[str, Any]:
    """A decision, or an event of a stream, as JSON data.

    >>> from fagent import Observe
    >>> to_json(Observe("a", "4"))
    {'type': 'Observe', 'call_id': 'a', 'content': '4'}
    """
    kind: Any = type(event)
    if kind is Unknown:
        return {"type": event.name, **json.loads(event.json)}  # type: ignore[union-attr]
    if is_built_in(kind):
        return {"type": kind.__name__, **codec(kind).encode(event)}
    if stored_name(kind) not in USERS_DECISIONS or not is_decision(event):
        raise FormatError(f"{kind.__name__} cannot be stored: register it with @step.register.")
    return {"type": stored_name(kind), **_checked(event)}


def _checked(decision: Decision) -> Any:
    """A user's type may hold anything, so find out now whether it comes back."""
    kind: Any = type(decision)
    own = codec(kind)
    try:
        data = own.encode(decision)
        if own.decode(json.loads(json.dumps(data, allow_nan=False))) == decision:
            return data
        why = "it would not come back equal"
    except (ValueError, TypeError) as error:
        why = clip(str(error), 200)
    raise FormatError(
        f"{clip(repr(decision))} cannot be stored: {why}. Give each of its fields a type that "
        "JSON can hold."
    )


def from_json(data: Any) -> Decision | Event:
    """The inverse of `to_json`.

    >>> from_json({"type": "Finish", "text": "4"})
    Finish(text='4')
    """
    if not isinstance(data, dict) or not isinstance(name := data.get("type"), str):
        raise FormatError('it is not an object with a "type"')
    kind = BUILT_IN_DECISIONS.get(name) or _EVENTS.get(name)
    if kind is None or data.keys() == {"type", "value"}:  # only a user's type is stored so
        kind = USERS_DECISIONS.get(name)
    if kind is None:
        raise UnknownType(
            f"the decision type {clip(name)!r} is not registered; import the module that defines it"
        )
    body = data.copy()
    del body["type"]
    try:
        event: Decision | Event = codec(kind).decode(body)
        return event
    except FormatError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"it is not a valid {name}: {clip(str(error), 200)}") from None


def leniently(data: Any) -> Decision:
    """As `from_json`, but a decision of a type that is not registered stays, as `Unknown`."""
    try:
        return from_json(data)
    except UnknownType:
        if data["type"] == "Child":
            return Child(codec(str).decode(data["call_id"]), leniently(data["decision"]))
        if data["type"] == "Observe":
            decisions = tuple(map(leniently, data["decisions"]))
            return evolve(from_json(data | {"decisions": []}), decisions=decisions)
        return unknown(data)


def unknown(data: Any) -> Unknown:
    """A stored decision, kept as it is because it cannot be stepped."""
    return Unknown(data["type"], json_text({k: v for k, v in data.items() if k != "type"}))


_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def to_bytes(data: Any, spaced: bool = True) -> bytes:
    """One line of UTF-8. What an editor might take for the end of a line is escaped."""
    text = json_text(data) if spaced else _compact(data)
    if not text.isascii():
        text = text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
        text = text.replace("\x85", "\\u0085")
    return text.encode("utf-8", "backslashreplace")  # a lone surrogate becomes its JSON escape


def _wrong(value: Any, expected: str) -> NoReturn:
    raise ValueError(f"expected {expected}, found {clip(repr(value), 40)}")


def _scalar(*kinds: type, among: tuple[Any, ...] = ()) -> Codec:
    def check(value: Any) -> Any:
        if not isinstance(value, kinds) or (among and value not in among):
            _wrong(value, " or ".join(map(repr, among)) or kinds[0].__name__)
        return value

    return Codec(check, check, kinds, kinds)


@cache
def codec(hint: Any) -> Codec:
    """How values of a type are stored.

    >>> codec(tuple[range, ...]).encode((range(1, 3),))
    [[1, 3]]
    """
    if hint in _FIXED_CODECS:
        return _FIXED_CODECS[hint]
    if get_origin(hint) is not None:
        return _generic(hint)
    if not (isinstance(hint, type) and is_built_in(hint)):
        return _users(hint)
    return _named_tuple(hint) if issubclass(hint, tuple) else _record(hint)


def _generic(hint: Any) -> Codec:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is Literal:
        return _scalar(*map(type, arguments), among=arguments)
    if origin in (Union, UnionType):
        none_first = sorted(arguments, key=lambda case: case is not NoneType)
        return _union([codec(case) for case in none_first])
    if origin is tuple and arguments[-1] is not Ellipsis:
        return _fixed([codec(argument) for argument in arguments])
    return _sequence(arguments[0])


def _encode_state(state: State) -> Any:
    return codec(Snapshot).encode(snapshot_of(state))


def _decode_state(data: Any) -> State:
    return state_of(codec(Snapshot).decode(upgraded(data)))


def _decode_json(data: Any) -> Json:
    return frozen(data, "a value")


_FIXED_CODECS: dict[Any, Codec] = {
    str: _scalar(str),
    int: _scalar(int),
    bool: _scalar(bool),
    NoneType: _scalar(NoneType),
    float: _scalar(float, int),
    range: Codec(
        lambda span: [span.start, span.stop], lambda pair: range(*pair), (list,), (range,)
    ),
    Json: Codec(lambda value: plain(_decode_json(value)), _decode_json),
    Decision: Codec(to_json, from_json),
    State: Codec(_encode_state, _decode_state),
}


def _named_tuple(kind: Any) -> Codec:
    items = _fixed([codec(hint) for hint in get_type_hints(kind).values()])
    return Codec(items.encode, lambda data: kind(*items.decode(data)))


def _union(cases: list[Codec]) -> Codec:
    def encode(value: Any) -> Any:
        return next((c for c in cases if isinstance(value, c.live)), cases[-1]).encode(value)

    def decode(data: Any) -> Any:
        return next((c for c in cases if isinstance(data, c.stored)), cases[-1]).decode(data)

    return Codec(encode, decode)


def _fixed(parts: list[Codec]) -> Codec:
    return Codec(
        lambda value: [part.encode(item) for part, item in zip(parts, value, strict=True)],
        lambda data: tuple(part.decode(item) for part, item in zip(parts, data, strict=True)),
    )


def _sequence(item: Any) -> Codec:
    def decode(data: Any) -> tuple[Any, ...]:
        return tuple(map(codec(item).decode, data)) if type(data) is list else _wrong(data, "list")

    # The item's codec is looked up late, as a type may hold itself.
    return Codec(lambda value: list(map(codec(item).encode, value)), decode, (list,), (tuple,))


class _Field(NamedTuple):
    name: str
    key: str  # its name in the JSON
    default: Any
    codec: Codec


def _stored_fields(kind: Any) -> list[_Field]:
    """The fields that are stored, the positional ones first, as a reader would look for them."""
    hints = get_type_hints(kind, include_extras=True)
    stored = []
    for field in sorted(fields(kind), key=lambda field: field.kw_only is True):
        if field.metadata.get("stored", True):
            key = field.metadata.get("stored_as", field.name)
            hint = field.metadata.get("as", hints[field.name])
            stored.append(_Field(field.name, key, field.default, codec(hint)))
    return stored


def _record(kind: Any) -> Codec:
    """One of fagent's own dataclasses, as an object without the fields that have their defaults."""
    stored = _stored_fields(kind)
    readers = {field.key: (field.name, field.codec.decode) for field in stored}
    required = {field.key for field in stored if field.default is MISSING}

    def encode(value: Any) -> dict[str, Any]:
        given = value.__dict__
        data = {}
        for name, key, default, own in stored:
            item = given.get(name, default)
            if item is not default and (default is MISSING or item != default):
                data[key] = round(item, 6) if name == "seconds" else own.encode(item)
        return data

    def decode(data: Any) -> Any:
        if type(data) is not dict:
            _wrong(data, f"an object for {kind.__name__}")
        if not required <= data.keys() <= readers.keys():
            odd = sorted(required - data.keys()) or sorted(data.keys() - readers.keys())
            raise ValueError(f"{kind.__name__} has missing or unknown fields: {odd}")
        value = object.__new__(kind)
        given = value.__dict__
        for key, item in data.items():
            name, read = readers[key]
            given[name] = read(item)
        return value

    return Codec(encode, decode, (dict,), (kind,))


def _users(kind: Any) -> Codec:
    """A user's own type, by pydantic. Its fields lie under "value", clear of our own keys."""
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter = TypeAdapter(kind)
    except PydanticUserError as error:
        raise FormatError(
            f"{kind.__name__} cannot be stored: {error.message.split('. ')[0]}. Make it a frozen "
            "dataclass, with fields of types that JSON can hold."
        ) from None

    def encode(value: Any) -> Any:
        return {"value": adapter.dump_python(value, mode="json", round_trip=True, fallback=plain)}

    def decode(data: Any) -> Any:
        if data.keys() != {"value"}:
            _wrong(data, 'the fields under "value"')
        return adapter.validate_json(json.dumps(data["value"]))

    return Codec(encode, decode)
