"""What the small default model needs beyond a plain request. Other models get none of it.

Each part answers a fault that the model showed on the tasks in tests/models/text/tasks.py.
"""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from fagent.core.effects import Think
from fagent.core.messages import Message, ToolSpec
from fagent.core.values import evolve, json_text, parse_json
from fagent.models.local import native
from fagent.models.local.server import Chunk, Record, Server
from fagent.models.providers.outputs import unwrapped

INSTRUCTIONS = (
    "Call one tool at a time, and wait for its result. Use a tool for all arithmetic. "
    "Copy names, file names and numbers exactly, and never translate them. "
    "When every step of the question is done, answer briefly."
)
_ASK_FOR_CHINESE = "\n（请用中文回答。）"
_ASK_FOR_ENGLISH = "\n(Please answer in English.)"
# A grammar for llama.cpp: "Answer:" in Chinese, and then anything but an English word.
_ANSWER_IN_CHINESE = {"tool_choice": "none", "grammar": r'root ::= "答：" [^A-Za-z ] [^\x00]*'}
_LONGEST_REMINDER = 500  # characters: to repeat a longer question would fill the context
_OPENING_LENGTH = 24  # the characters of a reply that its language is judged by

_HAN = re.compile("[一-鿿]")
_KANA = re.compile("[ぁ-ヿ]")  # Japanese has Han characters too
_ENGLISH_WORD = re.compile(r"(?<![A-Za-z0-9_.])[A-Za-z][a-z]+(?![A-Za-z0-9_]|\.[a-z])")
_OTHER_LANGUAGE = re.compile(
    r"翻译|译成|[英日韩法德俄][文语]|English|Japanese|Korean|French|German|Russian|Spanish"
)
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_CHINESE_FILE_NAME = re.compile(
    r"(?<![^\s，。：、])(?=\w*?[一-鿿])\w++\.[A-Za-z][A-Za-z0-9]{0,4}(?![A-Za-z0-9])"
)


def chunks(server: Server, think: Think, options: Record) -> Generator[Chunk, None, None]:
    """The default model's reply, for which it may be asked twice."""
    if think.output:
        return _typed_answer(server, think, think.output, options)
    request = options | native.request(guided(think))
    questions = [message for message in think.messages if _is_question(message)]
    if questions and wants_chinese(think, questions[-1].content):
        return _in_chinese(server, request)
    return server.chunks(request)


def _in_chinese(server: Server, request: Record) -> Generator[Chunk, None, None]:
    """A reply that begins in English is stopped, and written again with a Chinese beginning."""
    with closing(server.chunks(request)) as reply:
        opening = list(_opening(reply))
        if not _is_foreign("".join(chunk.text for chunk in opening)):
            yield from opening
            yield from reply
            return
    yield from server.chunks(request | _ANSWER_IN_CHINESE)


def _typed_answer(
    server: Server, think: Think, schema: str, options: Record
) -> Generator[Chunk, None, None]:
    """A call, or an answer that is held to a schema.

    Told of the schema at once, the model skips its tools. So it first replies in words.
    """
    request = options | native.request(guided(replace(think, output=None)))
    if "json_schema" not in options:  # a call is still possible
        answer = ""
        with closing(server.chunks(request)) as reply:
            for chunk in reply:
                if chunk.calls or chunk.cut_off:
                    yield evolve(chunk, text=answer + chunk.text)
                    yield from reply
                    return
                answer += chunk.text
        # Copying "1,517" as a JSON number, the model would stop at the comma.
        request = _with_message(request, "assistant", _THOUSANDS_COMMA.sub("", answer))
    yield from _as_json(server, request, parse_json(schema))


def _as_json(server: Server, request: Record, schema: Record) -> Generator[Chunk, None, None]:
    """The model writes nonsense for a bare number, so any value but an object goes inside one."""
    is_object = schema.get("type") == "object"
    if not is_object:
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
        schema |= definitions | {"additionalProperties": False}
    ask = f"Give the answer as JSON that fits this schema: {json_text(schema)}"
    reply = server.chunks(_with_message(request, "user", ask) | {"json_schema": schema})
    if is_object:
        yield from reply
    else:
        whole = list(reply)
        yield evolve(whole[-1], text=unwrapped("".join(chunk.text for chunk in whole)))


def _with_message(request: Record, role: str, content: str) -> Record:
    return request | {"messages": [*request["messages"], {"role": role, "content": content}]}


def guided(think: Think) -> Think:
    """The request with instructions for using tools, shorter schemas and clearer questions.

    >>> guided(Think(messages=[Message("user", "读取 密码.txt")])).messages[0].content.split("\\n")
    ['读取 "密码.txt"', '（请用中文回答。）']
    """
    system = f"{INSTRUCTIONS}\n\n{think.system}".strip() if think.tools else think.system
    messages = list(_with_reminders(_with_clearer_questions(think)))
    return replace(think, system=system, messages=messages, tools=list(map(_shorter, think.tools)))


def wants_chinese(think: Think, question: str) -> bool:
    """Whether a question is in Chinese, and nothing asks for an answer of another kind.

    >>> [wants_chinese(Think(), q) for q in ("现在几点？", "Is it hot in 北京?", "用英文说你好")]
    [True, False, False]
    """
    # A Chinese word has about two characters.
    is_chinese = len(_HAN.findall(question)) > 2 * len(_ENGLISH_WORD.findall(question))
    if not is_chinese or _KANA.search(question):
        return False
    return not (think.output or _OTHER_LANGUAGE.search(f"{think.system}\n{question}"))


def _wants_english(question: str) -> bool:
    names_a_language = "Chinese" in question or _OTHER_LANGUAGE.search(question)
    return bool(_ENGLISH_WORD.search(question)) and not (names_a_language or _HAN.search(question))


def _is_question(message: Message) -> bool:
    return message.role == "user" and not message.note


def _with_clearer_questions(think: Think) -> Iterator[Message]:
    after_chinese = False
    for message in think.messages:
        if not _is_question(message):
            yield message
            continue
        # The model translates a Chinese file name into English, unless it is in quotes.
        text = _CHINESE_FILE_NAME.sub(r'"\g<0>"', message.content)
        if wants_chinese(think, message.content):
            text += _ASK_FOR_CHINESE
            after_chinese = True
        elif after_chinese and _wants_english(text):
            text += _ASK_FOR_ENGLISH
        yield evolve(message, content=text)


def _with_reminders(messages: Iterable[Message]) -> Iterator[Message]:
    """The messages, with the question repeated after each result of a second or later call.

    Without this, the model forgets the question, and answers with its first call's result.
    """
    question = ""
    replies = 0
    for message in messages:
        if _is_question(message):
            question = message.content
            replies = 0
        elif message.calls:
            replies += 1
        if message.role == "tool" and replies > 1 and 0 < len(question) <= _LONGEST_REMINDER:
            yield evolve(message, content=f"{message.content}\n(The question was: {question})")
        else:
            yield message


def _shorter(tool: ToolSpec) -> ToolSpec:
    """The tool without the parts of its schema that only take time to read."""
    schema = tool.schema
    if schema.get("additionalProperties") is False:
        del schema["additionalProperties"]
    for name, field in schema.get("properties", {}).items():
        schema["properties"][name] = _without_null(field)
    return evolve(tool, parameters=json_text(schema))


def _without_null(field: Any) -> Any:
    """Null need not be offered where leaving the argument out means the same."""
    match field:
        case {"anyOf": [dict(only), {"type": "null"}], "default": None, **rest}:
            return only | rest
    return field


def _opening(reply: Iterator[Chunk]) -> Iterator[Chunk]:
    """A reply's first chunks: enough to tell its language, or that it is a call."""
    length = 0
    for chunk in reply:
        yield chunk
        length += len(chunk.text)
        if chunk.calls or _HAN.search(chunk.text) or length >= _OPENING_LENGTH:
            return


def _is_foreign(opening: str) -> bool:
    """Whether a reply begins a sentence with no Chinese. Code, JSON or one word is no sentence."""
    return opening[:1].isalnum() and " " in opening.strip() and not _HAN.search(opening)
