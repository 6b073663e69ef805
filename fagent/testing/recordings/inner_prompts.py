"""Noticing a changed prompt in a `run` that a tool makes, without running the tool.

When such a tool is recorded, this looks through the values that its code names, for the agents and
texts that went into its requests. The recording keeps a digest of each, under the name by which the
tool reaches it. A replay looks at the same names again.
"""

import inspect
import os
import re
import sysconfig
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from fagent.core.effects import Think
from fagent.core.values import is_built_in, json_text
from fagent.loop.agent import Agent
from fagent.loop.jobs import Job
from fagent.testing.recordings.masks import Masks

_MOST_STEPS = 6  # from the tool to a value
_MOST_VALUES = 5000
_MOST_MEMBERS = 200  # of one list, dict or object
_PROMPT_FILES = (".md", ".txt", ".j2", ".jinja", ".jinja2", ".prompt")
_PLACEHOLDER = re.compile(r"\{+[^{}]*\}+|%\(?\w*\)?[sdr]|\$\w+")
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib"))


class _Literals(NamedTuple):
    """The texts that are written in a function's own code."""

    texts: list[str]
    makes_an_agent: bool


def sources_of(tool: Job, inner: Sequence[Job], masks: Masks) -> dict[str, str]:
    """A digest of each value that the tool reaches, and that went into its own runs' requests."""
    thinks = [job.effect for job in inner if isinstance(job.effect, Think)]
    systems = "\n".join({think.system for think in thinks})
    asked = "\n".join({m.content for think in thinks for m in think.messages if m.role == "user"})
    agents = [job.agent for job in inner]
    # A model is left out because a test's stand-in for one often keeps what it was sent.
    models = {id(job.target) for job in inner if isinstance(job.effect, Think)}
    return {
        name: masks.digest(_as_text(value))
        for name, value in _reached(tool.target.kind, skip=models)
        if _went_into(name, value, agents, systems, asked)
    }


def changed_sources(recorded: Mapping[str, str], tool: Job, masks: Masks) -> dict[str, str]:
    """The new digest of each source that is another value today. One that is gone says nothing."""
    if not recorded:
        return {}
    today = {
        name: masks.digest(_as_text(value))
        for name, value in _reached(tool.target.kind, skip=())
        if name in recorded
    }
    return {name: digest for name, digest in today.items() if digest != recorded[name]}


def _went_into(name: str, value: Any, agents: list[Agent[Any]], systems: str, asked: str) -> bool:
    if isinstance(value, Agent):
        was_run = any(value is agent for agent in agents)
        return was_run or bool(value.system and value.system in systems)
    if isinstance(value, _Literals):
        return value.makes_an_agent or any(_is_in(text, systems + asked) for text in value.texts)
    if value in systems.split("\n") or _is_in(value, systems):
        return True
    # Text in a question that comes from a dict or an object is more likely data than a prompt.
    return not re.search(r"[.\[]", name.rpartition(": ")[2]) and _is_in(value, asked)


def _is_in(template: str, prompts: str) -> bool:
    """A single word is in a prompt by chance, or is data."""
    longest = max(_PLACEHOLDER.split(template), key=len).strip()
    return (" " in longest or len(longest) >= 12) and longest in prompts


def _as_text(value: Any) -> str:
    if isinstance(value, Agent):
        config = value.config
        tools = [[spec.name, spec.description, spec.parameters] for spec in config.tools]
        return "\n".join(
            [config.system, json_text([config.model, config.settings, config.output, tools])]
        )
    return "\n".join(value.texts) if isinstance(value, _Literals) else str(value)


def _reached(kind: Any, skip: Collection[int]) -> Iterator[tuple[str, Any]]:
    """Each agent, text and function's literals that a tool reaches, with the way to it."""
    seen: dict[int, object] = {}
    todo = deque([("", getattr(kind, "function", kind), 0)])
    for _ in range(_MOST_VALUES):
        if not todo:
            return
        name, value, steps = todo.popleft()
        if isinstance(value, str | Path):
            yield from _texts(name, value)
        elif isinstance(value, Agent | _Literals):
            yield name, value
        elif steps < _MOST_STEPS and id(value) not in seen and id(value) not in skip:
            seen[id(value)] = value
            members = islice(_members(name, value), _MOST_MEMBERS)
            todo.extend((way, member, steps + 1) for way, member in members)


def _texts(name: str, value: str | Path) -> Iterator[tuple[str, str]]:
    text = str(value)
    if text.endswith(_PROMPT_FILES) and os.path.isfile(text):
        with suppress(OSError, UnicodeError):
            yield name, Path(text).read_text("utf-8")
    elif text and isinstance(value, str):
        yield name, text


def _members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, FunctionType):
        yield from _named_by(value)
    elif isinstance(value, MethodType):
        yield from [("self", value.__self__), (name, value.__func__)]
    elif isinstance(value, partial):
        yield from [(name, value.func), (f"{name}.args", value.args), *value.keywords.items()]
    elif isinstance(value, dict):
        yield from ((f"{name}[{key}]", item) for key, item in value.items() if type(key) is str)
    elif isinstance(value, list | tuple):
        yield from ((f"{name}[{index}]", item) for index, item in enumerate(value))
    elif not isinstance(value, ModuleType):
        yield from ((f"{name}.{key}", item) for key, item in _attributes(value).items())


def _attributes(value: Any) -> dict[str, Any]:
    own: dict[str, Any] = getattr(value, "__dict__", {})
    kind = value if isinstance(value, type) else type(value)
    if is_built_in(kind):  # a `Chat` has an agent, and a `Tool` a function
        return {key: own[key] for key in ("agent", "kind") if key in own}
    if not _is_users(inspect.getmodule(kind)):
        return {}
    members = {**vars(kind), **own}
    return {key: item for key, item in members.items() if key == "__call__" or key[:2] != "__"}


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ in ("__main__", "types"):
        return True
    file = getattr(module, "__file__", None)
    is_ours = module.__name__.partition(".")[0] == "fagent"
    return file is not None and not file.startswith(_LIBRARIES) and not is_ours


def _named_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """What a function's code names: its literals, closure, defaults, globals and variables."""
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType) or not _is_users(inspect.getmodule(function)):
        return
    code = function.__code__
    names = sorted({name for each in _codes(code) for name in each.co_names})
    constants = [item for each in _codes(code) for item in each.co_consts if type(item) is str]
    # Identifiers are left out, as versions of Python differ in which of them they keep here.
    texts = {text for text in constants if not text.isidentifier() and text != function.__doc__}
    values: dict[str, Any] = {"its own text": _Literals(sorted(texts), "Agent" in names)}
    values |= {f"${text}": os.environ[text] for text in constants if text in os.environ}
    values |= {f"the file {text}": text for text in texts if text.endswith(_PROMPT_FILES)}
    values |= {"defaults": function.__defaults__, "options": function.__kwdefaults__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            values[name] = cell.cell_contents
    values |= {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, value in values.items():
        if isinstance(value, ModuleType) and _is_users(value):
            value = {key: item for key, item in vars(value).items() if key in names}
        yield f"{function.__name__}: {name}", value


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
