"""From a request to chat messages: instructions, worked examples, and then the history."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pyrsistent import PVector

from fagent.core.effects import Think
from fagent.core.errors import ModelError
from fagent.core.history import in_common
from fagent.core.messages import Message, ToolSpec
from fagent.core.text import clip
from fagent.models.text.entries import ChatMessages, Entries
from fagent.models.text.instructions import (
    EXAMPLES,
    EXAMPLES_WITHOUT_TOOLS,
    TEMPLATE,
    TEMPLATE_WITHOUT_TOOLS,
    Examples,
    system_message,
)
from fagent.models.text.parser import REMINDER

_Setup: TypeAlias = tuple[str, tuple[ToolSpec, ...], str | None]  # system prompt, tools, schema
_CONVERSATIONS_KEPT = 32
_IMAGE_NOTICE = "[An image, which cannot be shown as text.]"


@dataclass
class _Conversation:
    """A request that has been written out as chat messages."""

    setup: _Setup
    history: Sequence[Message]
    entries: Entries

    def leads_to(self, setup: _Setup, history: Sequence[Message]) -> bool:
        """Whether a request is this one with more messages."""
        if setup != self.setup or len(history) <= len(self.history):
            return False
        not_shared = range(in_common(self.history, history), len(self.history))
        return all(self.history[index] == history[index] for index in not_shared)


class Prompt:
    """Writes requests as chat messages. A turn of a recent conversation writes only what is new.

    >>> Prompt("Be brief.", examples=())(Think(messages=[Message("user", "Hello")]))
    [{'role': 'system', 'content': 'Be brief.'}, {'role': 'user', 'content': 'Hello'}]
    """

    def __init__(self, template: str = TEMPLATE, examples: Examples = EXAMPLES) -> None:
        self.template = template
        self.examples = tuple((told, said) for told, said in examples)
        self._recent: dict[int, _Conversation] = {}  # by the id of the first message; oldest first
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no conversation."""
        return Prompt, (self.template, self.examples)

    def __call__(self, think: Think) -> ChatMessages:
        setup = (think.system, tuple(think.tools), think.output)
        history = think.messages if isinstance(think.messages, PVector) else tuple(think.messages)
        key = id(history[0]) if history else 0
        with self._lock:  # take it out, so that no other thread extends it at the same time
            conversation = self._recent.pop(key, None)
        if conversation is None or not conversation.leads_to(setup, history):
            conversation = _Conversation(setup, (), self._opening(setup))
        for index in range(len(conversation.history), len(history)):
            _add(conversation.entries, history[index], history[index - 1] if index else None)
        conversation.history = history
        messages = conversation.entries.hand_out()
        with self._lock:
            self._recent[key] = conversation
            if len(self._recent) > _CONVERSATIONS_KEPT:
                del self._recent[next(iter(self._recent))]
        return messages

    def _opening(self, setup: _Setup) -> Entries:
        system, tools, output = setup
        template: str = self.template
        examples: Examples = self.examples
        if not tools and template == TEMPLATE and examples == EXAMPLES:
            template = TEMPLATE_WITHOUT_TOOLS
            examples = EXAMPLES_WITHOUT_TOOLS
        entries = Entries()
        entries.append("system", system_message(template, system, tools, output))
        for told, said in examples:
            entries.append("user", told)
            entries.append("assistant", said)
        return entries


def _add(entries: Entries, message: Message, previous: Message | None) -> None:
    text = text_of(message)
    if message.calls:
        actions = [f"ACTION: {call.name} | {call.arguments}" for call in message.calls]
        entries.append("assistant", "\n".join([text, *actions]).lstrip())
    elif message.role == "assistant":
        entries.append("assistant", f"FINAL_ANSWER: {text}")
    elif message.role == "tool":
        entries.append("user", f"ERROR: {text}" if message.error else f"RESULT: {text}")
    else:
        if message.note and text.endswith(REMINDER) and previous and previous.role == "assistant":
            entries.rewrite_last(previous.content)  # it was rejected, so it had no FINAL_ANSWER
        entries.append("user", text)


def text_of(message: Message) -> str:
    r"""A message for a model that reads only text. It says where an image was left out.

    >>> from fagent import Image
    >>> text_of(Message("user", "Look.", images=(Image("AAAA", "image/png"),)))
    'Look.\n[An image, which cannot be shown as text.]'
    """
    refuse_files(message)
    return "\n".join([message.content, *(_IMAGE_NOTICE for _ in message.images)])


def refuse_files(message: Message) -> None:
    """Raise if a message has a document: without it, the model would invent what it says.

    >>> refuse_files(Message("user", "Hello"))
    """
    if not message.files:
        return
    file = message.files[0]
    place = f"The result of {message.name}" if message.role == "tool" else "The question"
    raise ModelError(
        f"{place} holds a File ({clip(file.name or file.media_type)!r}), and this model reads only "
        "text. Send the document's text in its place, or use a provider's model that reads files."
    )
