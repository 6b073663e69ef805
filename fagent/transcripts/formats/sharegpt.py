"""ShareGPT's conversations: data/README.md of hiyouga/LLaMA-Factory."""

from collections.abc import Iterator

from fagent.core.messages import Call
from fagent.transcripts.entries import Entry, Format, Run, Said, Setup
from fagent.transcripts.fields import (
    Record,
    Untrusted,
    as_text,
    decoded,
    dig,
    first,
    objects_in,
    role_of,
    sequence,
    without,
)
from fagent.transcripts.neighbours import Neighbours
from fagent.transcripts.pieces import (
    Piece,
    Reasoning,
    call_of,
    each_message,
    placeholder,
    said,
    tools_of,
    unknown_message,
)

_LIST_KEYS = ("conversations", "conversation", "messages", "items")
_USERS = ("human", "user")
_MODELS = ("gpt", "assistant", "chatgpt", "bing", "bard", "model")
_RESULTS = ("observation", "tool", "function", "function_response", "tool_response")


def recognises(row: Record) -> bool:
    """Whether its messages have `from` and `value`, or the roles that only this format has."""
    if row.get("conversations") == []:  # real data sets have such rows
        return "messages" not in row
    if any("role" in message for message in objects_in(row.get("conversations"))):
        return True
    return any(
        {"from", "value"} <= message.keys()
        or message.get("role") in ("function_call", "observation")
        for key in _LIST_KEYS
        for message in objects_in(row.get(key))
    )


def runs(row: Record, neighbours: Neighbours) -> Iterator[Run]:
    """A row is one run. A row for preference training ends with its chosen reply."""
    key = next(key for key in _LIST_KEYS if objects_in(row.get(key)) or row.get(key) == [])
    chosen = [row["chosen"]] if isinstance(row.get("chosen"), dict) else []
    images = row.get("images", row.get("image", []))
    addresses = [images] if isinstance(images, str) else sequence(images, "'images'")
    conversation = _Conversation(iter(addresses), neighbours)
    setup = Setup(system=as_text(row.get("system")), tools=tools_of(row.get("tools")))
    entries = each_message([*row[key], *chosen], conversation.entries, key)
    yield Run([setup, *entries], without(row, key, "system", "tools"))


class _Conversation:
    """Calls have no ids, so a result belongs to the calls of the message before it."""

    def __init__(self, images: Iterator[Untrusted], neighbours: Neighbours) -> None:
        self.images = images
        self.neighbours = neighbours
        self.calls = 0

    def entries(self, message: Record) -> list[Entry]:
        role = role_of(message, "from" if "from" in message else "role")
        value = as_text(first(message, "value", "content"))
        if role == "system":
            return [Said("system", value)]
        if role in _USERS:
            return [said("user", [value, *self._images_in(value)])]
        if role in _RESULTS:
            return [Said("tool", result) for result in _results(value, self.calls)]
        if role not in (*_MODELS, "function_call"):
            return [unknown_message(role, message)]
        reply = said("assistant", _reply(value, is_call=role == "function_call"))
        self.calls = len(reply.calls)
        return [reply]

    def _images_in(self, value: str) -> Iterator[Piece]:
        for _, address in zip(range(value.count("<image>")), self.images, strict=False):
            image = self.neighbours.image(as_text(address))
            yield image or placeholder("an image that is not in the log's folder:", address)


def _tagged(value: str, tag: str) -> tuple[str, list[str]]:
    """The text outside a tag, and the text inside each pair of it."""
    outside, *rest = value.split(f"<{tag}>")
    pairs = [part.partition(f"</{tag}>") for part in rest]
    return outside + "".join(pair[2] for pair in pairs), [pair[0].strip() for pair in pairs]


def _reply(value: str, is_call: bool) -> Iterator[Piece]:
    if value.lstrip().startswith("<think>") and "</think>" in value:
        thought, _, value = value.lstrip().removeprefix("<think>").partition("</think>")
        value = value.lstrip()
        yield Reasoning(thought.strip())
    words, written = _tagged(value, "tool_call")
    if is_call and not written:
        words = ""
        written = [value]
    calls = [_calls(call) for call in written]
    if calls and all(calls):
        yield words.strip()
        yield from (call for group in calls for call in group)
    else:  # what is not a readable call stays as it was written
        yield value


def _calls(written: str) -> list[Call]:
    value = decoded(written)
    calls = value if isinstance(value, list) else [value]
    if not all(isinstance(dig(call, "name"), str) for call in calls):
        return []
    return [call_of(call["name"], first(call, "arguments", "parameters")) for call in calls]


def _results(value: str, calls: int) -> list[str]:
    """One message holds the results of all the calls before it: in tags, or as a list."""
    if "</tool_response>" in value:
        opened = (
            value if value.lstrip().startswith("<tool_response>") else f"<tool_response>{value}"
        )
        outside, results = _tagged(opened, "tool_response")
        if not outside.strip():
            return results
    listed = decoded(value) if calls > 1 else None
    if isinstance(listed, list) and len(listed) == calls:
        return [as_text(result) for result in listed]
    return [value]


FORMAT = Format("ShareGPT", recognises, runs)
