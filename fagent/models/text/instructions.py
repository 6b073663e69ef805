"""How a prompt opens: the system message that explains the protocol, and worked examples."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from fagent.core.messages import ToolSpec
from fagent.core.values import json_text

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
TEMPLATE_WITHOUT_TOOLS = (
    "You are an assistant. To answer, in the user's language, reply:\n"
    "FINAL_ANSWER: <your answer>\n\n{system}\n\n{output}"
)
EXAMPLES_WITHOUT_TOOLS: Examples = (
    ("你好！", "FINAL_ANSWER: 你好！"),
    ("Hello!", "FINAL_ANSWER: Hello!"),
)

_PLACEHOLDER = re.compile(r"(?P<gap>\n*)(?P<name>\{(?:tools|system|output)\})")
_KEYS_OF_A_PLAIN_SCHEMA = {"type", "title", "properties", "required", "additionalProperties"}


@lru_cache(maxsize=64)
def system_message(
    template: str, system: str, tools: tuple[ToolSpec, ...], output: str | None
) -> str:
    r"""The template, filled in. A part that it has no place for goes at its end.

    >>> system_message("Tools:\n{tools}", "Be brief.", (ToolSpec("clock", "The time."),), None)
    'Tools:\n- clock | {}\n  The time.\n\nBe brief.'
    """
    parts = {"{tools}": "\n".join(map(_tool_text, tools)), "{system}": system, "{output}": ""}
    if not tools and "{tools}" in template:
        parts["{tools}"] = "(none)"
    if output:
        ask = "After FINAL_ANSWER: write only JSON that fits this JSON Schema:"
        parts["{output}"] = f"{ask}\n{output}"
    template += "".join(f"\n\n{name}" for name in parts if name not in template)

    def filled(placeholder: re.Match[str]) -> str:
        part = parts[placeholder["name"]]
        return placeholder["gap"] + part if part else ""

    return _PLACEHOLDER.sub(filled, template).strip()


def _tool_text(tool: ToolSpec) -> str:
    """A tool in the shape of its call. A schema that is not a plain list of fields stays whole."""
    schema = tool.schema
    if schema.keys() <= _KEYS_OF_A_PLAIN_SCHEMA and not schema.get("additionalProperties"):
        required = schema.get("required", ())
        fields = [
            f"{json_text(name)}: {_field_text(field, name in required)}"
            for name, field in schema.get("properties", {}).items()
        ]
        arguments = "{" + ", ".join(fields) + "}"
    else:
        arguments = f"<JSON for the schema {tool.parameters}>"
    return f"- {tool.name} | {arguments}\n  {tool.description}".rstrip()


def _field_text(schema: Any, required: bool) -> str:
    """One argument, such as `<optional integer {"default": 3}: How many bags.>`."""
    keywords = dict(schema) if isinstance(schema, dict) else {}
    match keywords:
        case {"anyOf": [dict(only), {"type": "null"}], **others} if not required:
            keywords = only | others
    if "default" in keywords and keywords["default"] is None:
        del keywords["default"]
    description = keywords.pop("description", "")
    text = str(keywords.pop("type", "any"))
    if not required:
        text = f"optional {text}"
    if keywords:
        text = f"{text} {json_text(keywords)}"
    if description:
        text = f"{text}: {description}"
    return f"<{text}>"
