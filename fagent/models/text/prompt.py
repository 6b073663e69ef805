"""From a request to chat messages: instructions, worked examples, and then the history."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from fagent.core.effects import Think
from fagent.core.messages import Message, ToolSpec
from fagent.core.values import json_text
from fagent.models.text.parser import REMINDER

Turns: TypeAlias = list[dict[str, str]]
Examples: TypeAlias = Sequence[tuple[str, str]]  # what the model was told, and what it replied

TEMPLATE = """\
You are an assistant with tools. To use one, reply:
ACTION: <tool name> | {"<argument>": <value>}
and wait for its RESULT. To answer, in the user's language, reply:
FINAL_ANSWER: <your answer>
Never guess what a tool can tell you. Copy names and numbers exactly.
The first six questions are only examples. The tools that you really have are:
{tools}

{system}

{output}"""

EXAMPLES: Examples = (
    (
        "把 数量.txt 里的数加 9。",
        'Two steps: read, then add.\nACTION: read_file | {"file_path": "数量.txt"}',
    ),
    ("RESULT: 64", 'Now add.\nACTION: calculator | {"expression": "64 + 9"}'),
    ("RESULT: 73", "FINAL_ANSWER: 结果是 73。"),
    (
        "Find out the year and triple it.",
        "Two steps: get the time, then multiply.\nACTION: get_current_time | {}",
    ),
    (
        "RESULT: Friday 2021-03-05 08:40:12 UTC",
        'Now multiply.\nACTION: calculator | {"expression": "2021 * 3"}',
    ),
    ("RESULT: 6063", "FINAL_ANSWER: The year times 3 is 6063."),
    ("今天几号？", "ACTION: get_current_time | {}"),
    ("RESULT: Friday 2021-03-05 08:41:30 UTC", "FINAL_ANSWER: 现在是 2021-03-05 08:41。"),
    ("请计算 17 * 23。", 'ACTION: calculator | {"expression": "17 * 23"}'),
    ("RESULT: 391", "FINAL_ANSWER: 17 * 23 的结果是 391。"),
    ("Hello!", "FINAL_ANSWER: Hello! How can I help?"),
    ("What is 90 divided by 4?", 'ACTION: calculator | {"expression": "90 / 4"}'),
    ("RESULT: 22.5", "FINAL_ANSWER: 90 divided by 4 is 22.5."),
)
# Shown calls, a small model invents tools even when it is told that it has none.
_WITHOUT_TOOLS: tuple[str, Examples] = (
    "You are an assistant. To answer, in the user's language, reply:\n"
    "FINAL_ANSWER: <your answer>\n\n{system}\n\n{output}",
    (("你好！", "FINAL_ANSWER: 你好！"), ("Hello!", "FINAL_ANSWER: Hello!")),
)


class Prompt:
    """Writes a request as messages. It keeps its last, so that a turn renders only what is new."""

    def __init__(self, template: str = TEMPLATE, examples: Examples = EXAMPLES) -> None:
        self.template, self.examples = template, tuple((told, said) for told, said in examples)
        self._last: tuple[Any, list[Message], Turns] = (None, [], [])

    def __reduce__(self) -> tuple[Any, ...]:
        return Prompt, (self.template, self.examples)

    def __call__(self, think: Think) -> Turns:
        setup, history = (think.system, tuple(think.tools), think.output), list(think.messages)
        known, seen, turns = self._last
        if known != setup or history[: len(seen)] != seen:
            own = self.template, self.examples
            bare = not think.tools and own == (TEMPLATE, EXAMPLES)
            template, examples = _WITHOUT_TOOLS if bare else own
            seen, turns = [], [_turn("system", _instructions(template, *setup))]
            for told, said in examples:
                turns += _turn("user", told), _turn("assistant", said)
        turns = turns.copy()  # other threads may be reading it
        for at in range(len(seen), len(history)):
            _add(turns, history[at], history[at - 1] if at else None)
        self._last = setup, history, turns
        return list(map(dict.copy, turns))  # the caller may change what it is given


def _turn(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def _add(turns: Turns, message: Message, previous: Message | None) -> None:
    role, text = "assistant" if message.role == "assistant" else "user", message.content
    if message.calls:
        actions = (f"ACTION: {call.name} | {call.arguments}" for call in message.calls)
        text = "\n".join([text, *actions]).lstrip()
    elif message.role == "assistant":
        text = f"FINAL_ANSWER: {text}"
    elif message.role == "tool":
        text = f"{'ERROR' if message.error else 'RESULT'}: {text}"
    elif message.note and previous and previous.role == "assistant" and text.endswith(REMINDER):
        turns[-1] = _turn("assistant", previous.content)  # that was no answer after all
    text += "\n[An image, which cannot be shown as text.]" * len(message.images)
    if turns[-1]["role"] == role:  # many chat templates insist that roles alternate
        text = f"{turns.pop()['content']}\n\n{text}"
    turns.append(_turn(role, text))


@lru_cache(maxsize=64)
def _instructions(
    template: str, system: str, tools: tuple[ToolSpec, ...], output: str | None
) -> str:
    form = f"After FINAL_ANSWER: write only JSON that fits this JSON Schema:\n{output}"
    parts = {
        "{tools}": "\n".join(map(_described, tools)) or "(none)" * ("{tools}" in template),
        "{system}": system,
        "{output}": form if output else "",
    }
    # What a template has no place for goes at its end, and is not lost.
    template += "".join(f"\n\n{place}" for place in parts if place not in template)
    places = r"(\n*)(\{(?:tools|system|output)\})"
    return re.sub(places, lambda m: parts[m[2]] and m[1] + parts[m[2]], template).strip()


def _described(tool: ToolSpec) -> str:
    """A tool in the shape of its call. A schema that is not a plain list of fields stays whole."""
    schema = tool.schema
    if schema.keys() <= {"type", "title", "properties", "required", "additionalProperties"} and (
        not schema.get("additionalProperties")
    ):
        fields, required = schema.get("properties", {}), schema.get("required", ())
        shown = (f"{json_text(k)}: {_field(v, k in required)}" for k, v in fields.items())
        return f"- {tool.name} | {{{', '.join(shown)}}}\n  {tool.description}".rstrip()
    return f"- {tool.name} | <JSON for the schema {tool.parameters}>\n  {tool.description}".rstrip()


def _field(schema: Any, required: bool) -> str:
    rest = dict(schema) if isinstance(schema, dict) else {}
    match rest:
        case {"anyOf": [dict(only), {"type": "null"}], **others} if not required:
            rest = only | others
    if rest.get("default", 0) is None:
        del rest["default"]
    kind, note = rest.pop("type", "any"), rest.pop("description", "")
    words = ["" if required else "optional", str(kind), json_text(rest) if rest else ""]
    return f"<{' '.join(filter(None, words))}{note and ': '}{note}>"
