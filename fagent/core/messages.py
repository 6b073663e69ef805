"""What a conversation is made of.

Arguments, schemas and providers' own fields stay JSON text: that keeps their author's order, and
nobody can change them afterwards.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from fagent.core.fields import Checked, checked
from fagent.core.values import json_text, make, parse_json, plain


@dataclass(frozen=True, init=False)
class Call:
    """A request to run a tool.

    >>> Call("weather", {"city": "北京"}).arguments
    '{"city": "北京"}'
    """

    name: str
    arguments: str
    id: str = ""

    def __init__(self, name: str, arguments: Mapping[str, Any] | str = "{}", id: str = "") -> None:
        if not (isinstance(name, str) and isinstance(id, str)):
            raise TypeError(f"A Call's name and id must be text, not {name!r} and {id!r}.")
        text = arguments if isinstance(arguments, str) else json_text(arguments)
        self.__dict__.update(name=name, arguments=text, id=id)

    @property
    def args(self) -> dict[str, Any]:
        """A parsed copy of the arguments. Raises `ValueError` unless they are a JSON object."""
        parsed = parse_json(self.arguments)
        if not isinstance(parsed, dict):
            raise ValueError("the arguments are not a JSON object")
        return parsed

    def args_or(self, default: Any) -> Any:
        """The parsed arguments, or `default` if they are not a JSON object."""
        try:
            return self.args
        except ValueError:
            return default

    @property
    def readable(self) -> bool:
        """Whether the arguments parse. A call that is not readable never runs."""
        return self.args_or(None) is not None


def canonical(call: Call) -> Call:
    """The call with no id and its keys sorted, so that calls which ask the same are equal.

    >>> canonical(Call("add", '{"b":2, "a":1}', id="c1"))
    Call(name='add', arguments='{"a": 1, "b": 2}', id='')
    """
    try:
        return Call(call.name, plain(call.args))
    except (ValueError, RecursionError):
        return Call(call.name, call.arguments)


@checked
class Image(Checked):
    """A picture: base64 `data` with its `media_type`, or a `url` for the provider to fetch.

    >>> Image.from_bytes(b"png", "image/png").as_url()
    'data:image/png;base64,cG5n'
    """

    data: str = field(default="", repr=False)
    media_type: str = ""
    url: str = ""

    @classmethod
    def from_bytes(cls, content: bytes, media_type: str) -> Self:
        """An image from its bytes."""
        from base64 import b64encode

        return cls(b64encode(content).decode(), media_type)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """An image from a web address or a base64 `data:` URL."""
        head, marker, data = url.partition(";base64,")
        if marker and head.startswith("data:"):
            return cls(data, head.removeprefix("data:"))
        return cls(url=url)

    def as_url(self) -> str:
        """The web address, or else a `data:` URL."""
        return self.url or f"data:{self.media_type};base64,{self.data}"


@checked
class File(Checked):
    """A document, such as a PDF: base64 `data`, or a `url` for the provider to fetch.

    >>> File.from_bytes(b"%PDF-1.7", "application/pdf", name="report.pdf")
    File(media_type='application/pdf', name='report.pdf')
    """

    data: str = field(default="", repr=False)
    media_type: str = ""
    name: str = ""
    url: str = ""

    @classmethod
    def from_bytes(cls, content: bytes, media_type: str, name: str = "") -> Self:
        """A document from its bytes."""
        from base64 import b64encode

        return cls(b64encode(content).decode(), media_type, name)

    @classmethod
    def from_url(cls, url: str, media_type: str = "application/pdf", name: str = "") -> Self:
        """A document from a web address or a base64 `data:` URL."""
        image = Image.from_url(url)
        return cls(image.data, image.media_type or media_type, name, image.url)

    def as_url(self) -> str:
        """The web address, or else a `data:` URL."""
        return self.url or f"data:{self.media_type};base64,{self.data}"


@checked
class HostedCall(Checked):
    """What a provider did with a tool of its own, such as a web search, while it replied."""

    name: str
    arguments: str = "{}"  # JSON text
    result: str = ""
    error: bool = False


@checked
class Citation(Checked):
    """A source for the part `text[start:end]` of a reply. `quote` is the source's own words."""

    url: str = ""
    title: str = ""
    quote: str = ""
    start: int | None = None
    end: int | None = None


@checked
class Opaque(Checked):
    """Reasoning and signatures, as JSON text that goes back only to the provider that made it."""

    provider: str
    json: str


@checked
class Message(Checked):
    """One entry of the history.

    A `note` is a user message that fagent wrote, not a person. A `steering` message is one that the
    user added while the agent worked on a question.
    """

    role: Literal["user", "assistant", "tool"]
    content: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    name: str = ""  # of the tool, on a result
    error: bool = False
    images: tuple[Image, ...] = ()
    opaque: Opaque | None = None
    note: bool = False
    files: tuple[File, ...] = ()
    steering: bool = False
    # Its index in the state, so that a rewritten request can be stored as ranges with no search.
    at: int = field(default=-1, compare=False, repr=False, metadata={"stored": False})

    def __repr__(self) -> str:
        parts = [repr(self.role), repr(self.content)]
        for name in ("calls", "call_id", "error", "images", "files", "note", "steering"):
            if getattr(self, name):
                parts.append(f"{name}={getattr(self, name)!r}")
        return f"Message({', '.join(parts)})"


@dataclass(frozen=True, init=False)
class ToolSpec:
    """A tool as the model sees it. `parameters` is a JSON Schema, as text.

    `strict` asks the provider to hold the arguments to the schema. A `hosted` tool is one that the
    provider runs itself, and its `parameters` are its options.
    """

    name: str
    description: str
    parameters: str
    strict: bool = False
    hosted: bool = False

    def __init__(
        self,
        name: str,
        description: str = "",
        parameters: Mapping[str, Any] | str = '{"type": "object", "properties": {}}',
        *,
        strict: bool = False,
        hosted: bool = False,
    ) -> None:
        if not (isinstance(name, str) and isinstance(description, str)):
            raise TypeError(f"The name and description of the tool {name!r} must be text.")
        text = parameters if isinstance(parameters, str) else json_text(parameters)
        self.__dict__.update(name=name, description=description, parameters=text)
        self.__dict__.update(strict=bool(strict), hosted=bool(hosted))

    @property
    def schema(self) -> dict[str, Any]:
        """A parsed copy of the parameters."""
        schema: dict[str, Any] = parse_json(self.parameters)
        return schema


@dataclass(frozen=True)
class Usage:
    """Tokens and money. `input` includes `cached`, and `output` includes `reasoning`.

    `cost` is in billionths of a US dollar. It is None when unknown, and so is any sum with it.

    >>> (Usage(10, 2, cost=500) + Usage(5, 1, cost=250)).dollars
    7.5e-07
    """

    input: int = 0
    output: int = 0
    cached: int = 0
    reasoning: int = 0
    cost: int | None = None

    def __post_init__(self) -> None:
        counts = (self.input, self.output, self.cached, self.reasoning, self.cost or 0)
        if any(type(count) is not int for count in counts):
            raise TypeError(f"Usage holds whole numbers, so that sums commute: got {self}.")

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.input + self.output

    @property
    def dollars(self) -> float | None:
        """The cost in US dollars, or None if it is unknown."""
        return None if self.cost is None else self.cost / 1e9

    def __bool__(self) -> bool:
        return bool(self.input or self.output or self.cached or self.reasoning or self.cost)

    def __add__(self, other: "Usage") -> "Usage":
        if not other:
            return self
        if not self:
            return other
        return make(
            Usage,
            input=self.input + other.input,
            output=self.output + other.output,
            cached=self.cached + other.cached,
            reasoning=self.reasoning + other.reasoning,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


NO_USAGE = Usage()
