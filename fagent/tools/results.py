"""From what a tool returned to what the model gets: text, images and files."""

from collections import UserList, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import singledispatch
from json import JSONEncoder
from types import GeneratorType, SimpleNamespace
from typing import Any

from pyrsistent import PMap, PVector

from fagent.core.decisions import Observe
from fagent.core.messages import File, Image
from fagent.core.text import clip
from fagent.core.values import evolve, make
from fagent.secrets import HIDDEN, is_secret, masked
from fagent.tools.frames import ends_of, plain_data
from fagent.tools.kinds import Result

# The images and files of the result that is being written. They may stand at any depth, even
# behind a user's own `to_text`, so they are gathered as they are met.
_attached: ContextVar[list[Image | File]] = ContextVar("attached")


@singledispatch
def to_text(value: Any) -> str:
    """A result as text: JSON for data, and `str` for the rest. Register your own types.

    >>> to_text({"city": "北京", "tags": {"b", "a"}})
    '{"city": "北京", "tags": ["a", "b"]}'
    """
    data = value if isinstance(value, dict | list | tuple | int | float | None) else _data(value)
    if isinstance(data, str):
        return data
    attached = _attached.get([])
    count = len(attached)
    try:
        return _json(data)
    except TypeError:  # keys that JSON has no form for, such as dates
        del attached[count:]  # they are about to be met again
        return _json(_with_text_keys(data))


@to_text.register
def _text(value: str) -> str:
    return str.__str__(value)


@to_text.register
def _attachment(value: Image | File) -> str:
    """A mark that shows where an image or a file stood, which is sent beside the text."""
    attached = _attached.get([])
    attached.append(value)
    number = sum(type(item) is type(value) for item in attached)
    return f"[image {number}]" if isinstance(value, Image) else f"[file {value.name or number}]"


def _data(value: Any) -> Any:
    """One level of a value that JSON does not know, in an order that no hash seed changes."""
    if to_text.dispatch(type(value)) is not to_text.registry[object]:
        return to_text(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    for convert in (_record, plain_data, _collection):
        data = convert(value)
        if data is not NotImplemented:
            return data
    if str(value) == object.__repr__(value):
        return _attributes(value)  # its text is a memory address, which says nothing
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _record(value: Any) -> Any:
    if isinstance(value, type):
        return NotImplemented
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(type(value), "model_dump"):
        data = value.model_dump()
        for name, member in vars(value).items():
            if _holds_attachment(member):  # which pydantic has written out as base64
                data = member if name == "root" else {**data, name: member}
        return data
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if hasattr(type(value), "_asdict"):  # a row of SQLAlchemy's
        return value._asdict()
    return NotImplemented


def _holds_attachment(value: object) -> bool:
    if isinstance(value, Image | File):
        return True
    if hasattr(type(value), "model_dump"):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list | tuple) and any(map(_holds_attachment, value))


def _collection(value: Any) -> Any:
    if isinstance(value, Set):
        return sorted(value, key=to_text)
    if isinstance(value, PMap):
        return {key: value[key] for key in sorted(value, key=to_text)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and hasattr(value, "keys"):  # a database's row
        names = list(value.keys())
        pairs = list(zip(names, value, strict=True))
        return dict(pairs) if len(set(names)) == len(names) else pairs  # a join may have two `id`s
    if isinstance(value, PVector | Iterator | ValuesView | deque | UserList):
        return list(value)
    if isinstance(value, Iterable) and str(value) == object.__repr__(value):
        return list(value)
    return NotImplemented


def _attributes(value: object) -> dict[str, object] | str:
    """The public attributes of a plain object, which was not written to be shown."""
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    public = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    for name, member in public.items():
        if isinstance(member, str) and is_secret(name, member):
            public[name] = HIDDEN
    return public or f"<{type(value).__name__}: register it with fagent.tools.to_text>"


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {to_text(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    return value if isinstance(value, str | int | float | None) else _with_text_keys(_data(value))


_json = JSONEncoder(ensure_ascii=False, default=_data).encode


def observed(call_id: str, value: Any, max_chars: int) -> Observe:
    """The decision for whatever a tool returned.

    The tool has run, so a value that cannot become text is no failure: the model would run the
    tool again.

    >>> observed("call_1", ["Sales", Image(url="https://example.com/a.png")], 100).content
    '["Sales", "[image 1]"]'
    """
    if type(value) is str and len(value) <= max_chars:
        return make(Observe, call_id=call_id, content=value)
    if isinstance(value, Result):
        return _observed_result(call_id, value, max_chars)
    if isinstance(value, GeneratorType):
        return _observed_result(call_id, _run_to_end(value), max_chars)
    attached: list[Image | File] = []
    text = _written(value, attached, max_chars)
    if not attached:
        return make(Observe, call_id=call_id, content=text)
    return _with_attached(Observe(call_id, text), attached)


def _observed_result(call_id: str, result: Result, max_chars: int) -> Observe:
    given = [*_several(result.images), *_several(result.files)]
    attached = [item for item in given if isinstance(item, Image | File)]
    unfit = len(given) - len(attached)
    text = _written(result.value, attached, max_chars)
    if unfit:
        text += f"\n[Left out: {unfit} of the result's images or files are no Image or File.]"
    decision = Observe(call_id, text, bool(result.error), decisions=_several(result.decisions))
    return _with_attached(decision, attached)


def _with_attached(decision: Observe, attached: list[Image | File]) -> Observe:
    images = tuple(item for item in attached if isinstance(item, Image))
    files = tuple(item for item in attached if isinstance(item, File))
    return evolve(decision, images=images, files=files)


def _written(value: object, attached: list[Image | File], max_chars: int) -> str:
    """The text of a value. The images and files in it are added to `attached`."""
    count = len(attached)
    token = _attached.set(attached)
    try:
        return _shown(value, max_chars)
    except Exception as error:
        del attached[count:]
        return cut(_described(value, error), max_chars)
    finally:
        _attached.reset(token)


def _several(given: Any) -> list[Any]:
    """A field of a `Result` as a list, though the tool gave one item alone, or None."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return list(given)
    return [] if given is None else [given]


def _run_to_end(generator: Iterator[object]) -> Result:
    """A generator's body is the tool's own work, so an error in it is the tool's failure."""
    try:
        return Result(list(generator))
    except Exception as error:
        return Result(masked(f"{type(error).__name__}: {error}"), error=True)


def _shown(value: Any, max_chars: int) -> str:
    if isinstance(value, Image | File):
        to_text(value)  # which attaches it
        return ""
    ends = ends_of(value, max_chars // 4 + 1)  # a cell takes at least three characters
    if ends is None or to_text.dispatch(type(value)) is not to_text.registry[object]:
        return cut(to_text(value), max_chars)
    first, last = map(to_text, ends)
    return _joined(first, last, max_chars, f"the start and the end of {len(value):,} rows")


def cut(text: str, max_chars: int) -> str:
    """The head and the tail of a text that is too long, as a log's verdict comes last.

    >>> print(cut("begin, and at last the end", 10))
    begin
    [Cut here: 10 of 26 characters shown.]
    e end
    """
    if len(text) <= max_chars:
        return text
    return _joined(text, text, max_chars, f"{max_chars:,} of {len(text):,} characters")


def _joined(head: str, tail: str, max_chars: int, shown: str) -> str:
    from_tail = max_chars // 2
    ending = tail[len(tail) - from_tail :]
    return f"{head[: max_chars - from_tail]}\n[Cut here: {shown} shown.]\n{ending}"


def _described(value: object, error: Exception) -> str:
    """As much as can be said of a value that could not become text."""
    text = f"The tool ran, but its result, a {type(value).__name__}, could not become text"
    with suppress(Exception):
        text += f" ({type(error).__name__}: {clip(masked(str(error)), 200)})"
    if isinstance(value, dict):
        return f"{text}. In part: {_json({_part(key): _part(item) for key, item in value.items()})}"
    if isinstance(value, list | tuple):
        return f"{text}. In part: {_json([_part(item) for item in value])}"
    return f"{text}."


def _part(value: object) -> str:
    try:
        return to_text(value)
    except Exception:
        return f"<{type(value).__name__}>"
