"""Files of transcripts, in whichever layout and format they were saved."""

import os
from collections.abc import Iterator
from typing import Any

from fagent.core.errors import FormatError
from fagent.core.text import clip
from fagent.store.lines import PathLike, damaged, parse
from fagent.trace import Trace
from fagent.transcripts.anthropic import ANTHROPIC
from fagent.transcripts.entries import Format, located
from fagent.transcripts.folding import numbered, trace_of
from fagent.transcripts.openai import OPENAI

MAX_SIZE = 512 * 2**20
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image")
# Keys beside `messages` that hold more of the conversation. Others, such as a score, are not read.
_UNREAD = ("functions", "choices", "response", "completion", "instructions", "system_prompt")


def read(path: PathLike) -> list[Trace[str]]:
    """The runs in a JSON or JSON Lines file of OpenAI's or Anthropic's messages.

    A run is a list of messages, or an object with `messages` and perhaps `system`, `tools` and
    `model`. The file holds one run, or a list or lines of runs, or the lines of one run.
    """
    name, items = os.fspath(path), list(_values(path))
    if not items:
        raise FormatError(f"{name} is empty: it holds no messages.")
    if len(items) == 1 and isinstance(values := items[0][1], list):
        items = [(f"item {at}", value) for at, value in enumerate(values)]
        if not any(map(_is_run, values)):
            with located(name):
                return [_run(values)]
    if isinstance(first := items[0][1], dict) and "role" in first and not _is_run(first):
        try:
            return [trace_of(_format_of({"messages": [value for _, value in items]}), items)]
        except FormatError as error:
            raise FormatError(f"{name}, {error}") from None
    runs = []
    for place, value in items:
        with located(f"{name}, {place}" if len(items) > 1 else name):
            runs.append(_run(value))
    return runs


def _values(path: PathLike) -> Iterator[tuple[str, Any]]:
    """The file's one JSON value, or that of each line."""
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        if os.fstat(file.fileno()).st_size > MAX_SIZE:
            raise FormatError(f"{os.fspath(path)} is over {MAX_SIZE >> 20} MB. Split it.")
        text = file.read()
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for number, line in lines:
        try:
            yield f"line {number}", parse(line)
        except FormatError as error:
            if number != lines[0][0]:
                raise damaged(path, number, error) from None
            with located(os.fspath(path)):
                yield f"line {number}", parse(text)
            return


def _is_run(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and "messages" in value)


def _run(value: Any) -> Trace[str]:
    if not _is_run(value):
        found = f"has the keys {list(value)}" if isinstance(value, dict) else f"is {value!r}"
        raise FormatError(
            "expected a run (a list of messages, or an object with 'messages') or, on every line, "
            f"a message with a 'role', but it {clip(found)}"
        )
    run = {"messages": value} if isinstance(value, list) else value
    for key in filter(run.get, _UNREAD):
        raise FormatError(f"{key!r} would be lost; move it to 'messages' or 'tools', or remove it")
    request = {key: run.get(key) for key in ("system", "tools", "model")}
    return trace_of(_format_of(run), numbered(run["messages"]), **request)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _format_of(run: dict[str, Any]) -> Format:
    """By the first thing that only one of them has. Plain text reads the same in both."""
    for message in _objects(run["messages"]):
        if message.get("tool_calls") or message.get("role") in ("tool", "developer"):
            return OPENAI
        for block in _objects(message.get("content")):
            if block.get("type") == "image_url":
                return OPENAI
            if block.get("type") in _ANTHROPIC_BLOCKS or block.get("citations"):
                return ANTHROPIC
    for tool in _objects(run.get("tools")):
        return OPENAI if "function" in tool else ANTHROPIC
    return ANTHROPIC if run.get("system") else OPENAI
