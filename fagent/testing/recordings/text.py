"""A recording as plain text, for a diff. Ids, usage and step numbers are left out as noise."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fagent.core.decisions import Act, Listed, Observe, Reject, Reply
from fagent.core.effects import Think
from fagent.core.errors import FormatError
from fagent.core.messages import Call, ToolSpec
from fagent.core.values import json_text
from fagent.store.lines import PathLike
from fagent.testing.recordings import files
from fagent.testing.recordings.exchanges import Exchange, Failure, Lane, described


def text_of(path: PathLike) -> str:
    """Any other file, or one with conflicts, is given as it is: an error would stop `git diff`."""
    try:
        recording = files.read(path)
    except FormatError:
        return Path(path).read_text("utf-8", "backslashreplace")
    mark = ["Unverified: no model has been sent these requests."] if recording.unverified else []
    return "\n".join([*mark, *_lanes(recording.lanes, set())])


def _lanes(lanes: Sequence[Lane], shown: set[object]) -> Iterator[str]:
    """`shown` has the prompts, tools and settings so far. Each is given once."""
    for lane in lanes:
        yield "== Conversation"
        for exchange in lane:
            if isinstance(exchange.asked, Think):
                yield from _request(exchange, exchange.asked, shown)
            yield from (f"    {line}" for line in _lanes(exchange.inner, shown))
            yield from _answer(exchange)


def _request(exchange: Exchange, think: Think, shown: set[object]) -> Iterator[str]:
    setup: list[tuple[str, str | ToolSpec]] = [
        ("model", think.model),
        ("settings", json_text(think.settings) if think.settings else ""),
        ("output", _indented_json(think.output or "")),
        ("system", think.system),
        *((f"tool {spec.name}", spec) for spec in think.tools),
    ]
    for label, value in setup:
        if value and (label, value) not in shown:
            shown.add((label, value))
            yield from _block(label, _tool(value) if isinstance(value, ToolSpec) else value)
    for message in exchange.new_messages:
        attached = [f"[{each.media_type or 'image'}]" for each in message.images]
        attached += [f"[file {each.name}]" for each in message.files]
        yield from _block(message.role, "\n".join([message.content, *attached]))


def _answer(exchange: Exchange) -> Iterator[str]:
    asked = exchange.asked
    answer = exchange.answer
    if isinstance(answer, Failure):
        name = answer.kinds[0].rpartition(":")[2]
        yield from _block(f"raised {name}", answer.message)
    elif isinstance(answer, Reply):
        yield from _reply(answer)
    elif isinstance(answer, Observe) and isinstance(asked, Call):
        label = "error from" if answer.error else "result of"
        text = "\n".join([answer.content, *map(repr, answer.decisions)])
        yield from _block(f"{label} {asked.name}", text)
    elif isinstance(answer, Listed):
        yield from _block(
            f"tools of {answer.source}", ", ".join(t.name for t in answer.tools or ())
        )
    else:
        yield from _block(described(asked), repr(answer))


def _reply(reply: Reply) -> Iterator[str]:
    if reply.reasoning:
        yield from _block("reasoning", reply.reasoning)
    if text := getattr(reply, "text", ""):
        yield from _block("reply", text)
    if isinstance(reply, Reject):
        yield from _block("unusable", reply.reason)
    for call in reply.calls if isinstance(reply, Act) else ():
        yield from _block("call", f"{call.name} {call.arguments}")


def _tool(spec: ToolSpec) -> str:
    return f"{spec.description}\n{_indented_json(spec.parameters)}"


def _indented_json(text: str) -> str:
    with suppress(ValueError):
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    return text


def _block(label: str, text: str) -> Iterator[str]:
    lines = text.split("\n")
    if len(lines) == 1:
        yield f"{label}: {text}"
    else:
        yield f"{label}:"
        yield from (f"  {line}".rstrip() for line in lines)
