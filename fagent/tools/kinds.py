"""Kinds of tool. Register `describe` and `invoke` for a type, and its instances are tools.

A source of tools, such as an MCP server, registers `list_tools` in place of `describe`, and has a
`name`. `invoke` and `list_tools` may be sync or async.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, singledispatch
from typing import Any, Generic, NamedTuple, ParamSpec, TypedDict, TypeVar, Unpack, overload

from fagent.core.decisions import Decision, Listed
from fagent.core.errors import ToolError, UsageError
from fagent.core.messages import Call, File, Image, ToolSpec
from fagent.core.state import State
from fagent.secrets import masked

Deps = TypeVar("Deps")
K = TypeVar("K")
P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, repr=False)
class Context(Generic[Deps]):
    """What a tool may know beyond its arguments. `key` is the same each time a call is retried."""

    state: State
    call: Call
    deps: Deps
    key: str = ""
    validated: Any = None  # what `validate` made of the arguments, for `invoke` to use
    on_progress: Callable[[str, float | None, float | None], None] | None = None
    is_cancelled: Callable[[], bool] = bool

    @property
    def cancelled(self) -> bool:
        """Whether the run has been told to stop, so that the tool should end early."""
        return self.is_cancelled()

    def progress(
        self, message: str = "", done: float | None = None, total: float | None = None
    ) -> None:
        """Tell a stream's reader how the call is going. It does nothing when nobody listens."""
        if self.on_progress is not None:
            self.on_progress(message, done, total)


@dataclass(frozen=True)
class Result:
    """A tool's value, with decisions to apply and images to show."""

    value: Any = ""
    decisions: Sequence[Decision] = ()
    images: Sequence[Image] = ()
    error: bool = False
    files: Sequence[File] = ()


@dataclass(frozen=True)
class SubAgent:
    """An agent as a tool: its state lives in its parent's, and its answer is the result."""

    agent: Any
    name: str
    description: str = ""
    max_depth: int = 5


def is_async(function: Any) -> bool:
    """Whether a call returns at once, and leaves its work to be awaited."""
    return any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, type(function).__call__)
    )


@singledispatch
def describe(kind: Any) -> ToolSpec:
    """The name, description and parameters that the model sees.

    >>> from fagent.tools import schema_tool
    >>> describe(schema_tool(print, "ring", description="Ring the bell.")).description
    'Ring the bell.'
    """
    raise UsageError(
        f"{masked(repr(kind))[:80]} is not a tool. Give a function, wrap an agent in "
        f"patterns.as_tool, or register {type(kind).__name__} with fagent.tools.describe and "
        "fagent.tools.invoke."
    )


class Validated(NamedTuple):
    """A call as it will run."""

    call: Call  # its arguments are converted and have their defaults, as JSON
    values: Any = None  # `invoke` finds these as `context.validated`


@singledispatch
def validate(kind: Any, call: Call, spec: ToolSpec | None = None) -> Validated:
    """Check and convert a call's arguments before rules judge it, or raise `ToolError`.

    The result holds the very same `call` object when its arguments needed no change. For a
    source, `spec` is the tool as it was listed.

    >>> from fagent.tools import schema_tool
    >>> ring = schema_tool(print, "ring", {"properties": {"times": {"default": 1}}})
    >>> validate(ring, Call("ring", {})).call.args
    {'times': 1}
    """
    if not call.readable:
        raise ToolError(f"The arguments for {call.name} are not a valid JSON object.")
    return Validated(call)


@singledispatch
def invoke(kind: Any, context: Context[Any]) -> Any:
    """Run `context.call`, and return any value or a `Result`.

    >>> from fagent import Agent, Act, Finish, run
    >>> from fagent.models import scripted
    >>> class Echo: ...
    >>> _ = describe.register(Echo, lambda kind: ToolSpec("echo"))
    >>> _ = invoke.register(Echo, lambda kind, context: context.call.args["text"])
    >>> model = scripted([Act([Call("echo", {"text": "Hi"})]), Finish("Done.")])
    >>> run(Agent(model, [Echo()]), "Say hi.")[-2].content
    'Hi'
    """
    raise UsageError(
        f"Register {type(kind).__name__} with fagent.tools.invoke, to say how it runs."
    )


@singledispatch
def list_tools(source: Any) -> Any:
    """What a source has now: `ToolSpec`s, perhaps marked by `tool`, and texts of instructions.

    >>> class Shop:
    ...     name = "shop"
    >>> _ = list_tools.register(Shop, lambda shop: [ToolSpec("find"), "Prices are in euros."])
    >>> list_tools(Shop())[0].name
    'find'
    """
    raise UsageError(f"{type(source).__name__} is not registered with fagent.tools.list_tools.")


@describe.register
def _describe_agent(kind: SubAgent) -> ToolSpec:
    task = {"type": "string", "description": "The whole task: it sees nothing else."}
    schema = {"type": "object", "properties": {"task": task}, "required": ["task"]}
    return ToolSpec(kind.name, kind.description, {**schema, "additionalProperties": False})


class Options(TypedDict, total=False):
    name: str
    description: str
    timeout: float | None
    read_only: bool
    idempotent: bool
    alone: bool
    strict: bool
    hidden: bool
    max_chars: int
    team: Sequence[Any]


@dataclass(frozen=True)
class Tool(Generic[K]):
    """A tool of any kind, with its options. It can still be called as the function it wraps."""

    kind: K
    name: str | None = None
    description: str | None = None
    timeout: float | None = None  # seconds
    idempotent: bool = False  # safe to run again when its outcome is unknown
    hidden: bool = False  # withheld until an `Offer` adds it
    max_chars: int = 50_000  # a longer result is cut
    team: Sequence[Any] = ()  # agents that it may hand off to
    read_only: bool = False  # it changes nothing in the world, so it is idempotent too
    alone: bool = False  # it overlaps no other call of its reply, whatever the agent's `parallel`
    strict: bool = False  # the provider holds the model's arguments to the schema

    def __post_init__(self) -> None:
        if self.max_chars < 1 or (self.timeout is not None and self.timeout <= 0):
            raise UsageError("A tool's timeout and max_chars must be above zero.")

    def __repr__(self) -> str:
        # Not the kind's own `repr`: a `partial` or a bound method would show a password in it.
        function = getattr(self.kind, "func", self.kind)
        return f"<Tool {self.name or getattr(function, '__name__', type(function).__name__)}>"

    def __call__(self: "Tool[Callable[P, R]]", *args: P.args, **kwargs: P.kwargs) -> R:
        return self.kind(*args, **kwargs)

    @property
    def __wrapped__(self) -> K:
        return self.kind

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[Any]":
        bind = getattr(self.kind, "__get__", None)
        return self if bind is None else replace(self, kind=bind(instance, owner))

    def __reduce_ex__(self, protocol: Any) -> Any:
        # As a decorator it took its function's name, so pickle cannot find the function by name.
        import pkgutil

        place = f"{getattr(self.kind, '__module__', '')}:{getattr(self.kind, '__qualname__', '')}"
        try:
            named = pkgutil.resolve_name(place)
        except (ImportError, AttributeError, ValueError):
            named = None
        if isinstance(named, Tool) and named.kind is self.kind:
            return _found_at, (place,), {k: v for k, v in vars(self).items() if k != "kind"}
        return super().__reduce_ex__(protocol)


def _found_at(place: str) -> Tool[Any]:
    import pkgutil

    return Tool(pkgutil.resolve_name(place).kind)


@overload
def tool(kind: Tool[K], /, **options: Unpack[Options]) -> Tool[K]: ...
@overload
def tool(kind: K, /, **options: Unpack[Options]) -> Tool[K]: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[K], Tool[K]]: ...
def tool(kind: Any = None, /, **options: Unpack[Options]) -> Any:
    """Give a tool options: `@tool(timeout=5)`, or `tool(function, name="other")`.

    >>> @tool(read_only=True, timeout=5)
    ... def double(number: int) -> int:
    ...     return 2 * number
    >>> double(4), double.timeout
    (8, 5)
    """
    if kind is None:
        return partial(tool, **options)
    return replace(kind, **options) if isinstance(kind, Tool) else Tool(kind, **options)


def listed_of(source: str, items: Iterable[ToolSpec | Tool[ToolSpec] | str]) -> Listed:
    """The decision for what `list_tools` gave.

    >>> listed_of("shop", [tool(ToolSpec("find"), read_only=True), "Be brief."]).read_only
    ('find',)
    """
    items = list(items)
    specs = [item for item in items if not isinstance(item, str)]
    tools = [item if isinstance(item, Tool) else Tool(item) for item in specs]
    return Listed(
        source,
        [each.kind for each in tools],
        instructions="\n\n".join(item for item in items if isinstance(item, str)),
        read_only=tuple(each.kind.name for each in tools if each.read_only),
        idempotent=tuple(each.kind.name for each in tools if each.idempotent),
    )
