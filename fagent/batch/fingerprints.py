"""A digest of a function or an agent: its code, and the values that are bound to it.

It is the same in each process, so a journal can tell whether it has met this agent before. It
covers closures, defaults, partial arguments and the objects of methods. It does not cover what the
code reads when it runs, such as global variables, files and the environment.
"""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import singledispatch
from hashlib import sha256
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from fagent.loop.agent import Agent
from fagent.models.base import optional
from fagent.tools.kinds import Tool

_MOST_PARTS = 200_000
_MOST_DEPTH = 100
_SCALARS = (type(None), bool, int, float, complex, str)
# These only make threads and tasks wait for each other, or write logs.
_STATELESS_MODULES = ("_thread", "threading", "asyncio.locks", "logging")

# An object that cannot be read, such as a connection, is equal only to itself. Each is kept here,
# so that no later object gets its id.
_unreadable: dict[int, tuple[object, bytes]] = {}
_mutex = threading.Lock()


class Fingerprint(NamedTuple):
    """A digest, and whether another process could arrive at it."""

    digest: str
    is_portable: bool


def fingerprint(value: object) -> Fingerprint:
    """The fingerprint of any value.

    >>> from functools import partial
    >>> fingerprint(partial(print, "ann")) == fingerprint(partial(print, "ann"))
    True
    >>> fingerprint(partial(print, "ann")) == fingerprint(partial(print, "bob"))
    False
    """
    reader = _Reader()
    try:
        digest = reader.digest(value)
    except (_TooLarge, RecursionError):
        return Fingerprint(_identity(value).hex()[:20], is_portable=False)
    return Fingerprint(digest.hex()[:20], reader.is_portable)


class _TooLarge(Exception):
    pass


class _Reader:
    def __init__(self) -> None:
        self.is_portable = True
        self._parts_left = _MOST_PARTS
        self._depths: dict[int, int] = {}  # of the values that lead to the one being read

    def digest(self, value: object) -> bytes:
        kind = type(value)
        if kind in _SCALARS:
            return sha256(repr(value).encode("utf-8", "backslashreplace")).digest()
        if isinstance(value, bytes | bytearray):
            return sha256(b"bytes" + value).digest()
        if id(value) in self._depths:  # it holds itself
            return sha256(b"circle %d" % self._depths[id(value)]).digest()
        self._parts_left -= 1
        if self._parts_left < 0 or len(self._depths) > _MOST_DEPTH:
            raise _TooLarge

        self._depths[id(value)] = len(self._depths)
        try:
            digests = self._digests_of_parts(value)
        finally:
            del self._depths[id(value)]
        return sha256(kind.__qualname__.encode() + b"".join(digests)).digest()

    def _digests_of_parts(self, value: object) -> list[bytes]:
        try:
            parts = _parts(value)
        except Exception:  # pickle's hooks are other people's code, and may raise anything
            self.is_portable = False
            return [_identity(value)]
        digests = [self.digest(part) for part in parts]
        # The order of a set or a map may change with the process's hash seed.
        return sorted(digests) if isinstance(value, Set | Mapping) else digests


def _identity(value: object) -> bytes:
    with _mutex:
        return _unreadable.setdefault(id(value), (value, os.urandom(32)))[1]


@singledispatch
def _parts(value: Any) -> list[object]:
    """What a value is made of. For most, that is what pickle would store."""
    module = type(value).__module__
    if module in _STATELESS_MODULES and not isinstance(value, threading.local):
        return []
    if isinstance(value, Mapping) and _is_plain_container(value):
        return list(value.items())
    if isinstance(value, Set) and _is_plain_container(value):
        return list(value)
    if module.startswith("fagent.") and is_dataclass(value):
        # Marks, timings and caches are outside equality, and so are outside the fingerprint.
        return [getattr(value, part.name) for part in fields(value) if part.compare]
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):  # pickle would store its name, but a cache wraps a function
        return [reduced, getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_plain_container(value: object) -> bool:
    """Another kind of mapping may be a view of a database, which should not be read through."""
    return type(value).__module__.split(".")[0] in ("builtins", "collections", "pyrsistent", "rpds")


@_parts.register(list)
@_parts.register(tuple)
def _parts_of_sequence(value: list[object] | tuple[object, ...]) -> list[object]:
    return [*value, getattr(value, "__dict__", None)]


@_parts.register(type)
@_parts.register(ModuleType)
def _name(value: type | ModuleType) -> list[object]:
    return [getattr(value, "__qualname__", value.__name__)]


@_parts.register
def _parts_of_function(function: FunctionType) -> list[object]:
    # fagent's own code goes by its name, so that a newer fagent resumes an older one's batch.
    is_ours = function.__globals__.get("__name__", "").startswith("fagent.")
    parts = [function.__qualname__ if is_ours else function.__code__]
    if hasattr(function, "registry"):  # a `singledispatch` function, whose closure holds a cache
        return [*parts, dict(function.registry)]
    bound = [function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            bound.append(cell.cell_contents)
    return [*parts, *bound]


@_parts.register
def _parts_of_code(code: CodeType) -> list[object]:
    return [code.co_code, code.co_consts, code.co_names]


@_parts.register
def _parts_of_method(method: MethodType) -> list[object]:
    return [method.__func__, method.__self__]


@_parts.register(Tool)
def _parts_of_tool(tool: Tool[Any]) -> list[object]:
    return [tool.kind, tuple(tool.team)]


@_parts.register(Agent)
def _parts_of_agent(agent: Agent[Any]) -> list[object]:
    """A model is known by its name, its settings and its code. Its client and counters may vary."""
    model = agent.connected
    code = None if optional(model, "model_name") else getattr(model, "__code__", None)
    tools = [tool if isinstance(tool, Tool) else Tool(tool) for tool in agent.tools]
    return [agent.config, code, tools, agent.rules, agent.deps]
