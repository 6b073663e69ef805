"""`compact`: put a summary in the place of the old part of the history.

Each summary is one `Compact` decision, after which the rule is applied again. So a history that is
too long for one request is summarised from its start, a part at a time, and each part begins with
the summary of those before it. That ends, because each `Compact` takes away at least one message
that is neither a summary nor pinned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from fagent.core.decisions import Compact, Decision, Finish, Halt, Reject
from fagent.core.effects import Consult, Then, Think
from fagent.core.messages import Message
from fagent.core.rules import Rule
from fagent.core.state import State
from fagent.core.values import evolve
from fagent.models.base import Model
from fagent.rules.base import On
from fagent.rules.sizes import (
    Conversation,
    Count,
    Limits,
    Room,
    estimate_tokens,
    tokens_beside_messages,
    tokens_of_text,
)
from fagent.tools.results import cut as head_and_tail

_PROMPT = (
    "Summarise this conversation for whoever carries it on. Keep every fact, "
    "figure, decision and open task. Reply with the summary alone."
)
_FEWEST_TOKENS = 200  # to summarise at a time: a model could make nothing of less


def compact(
    messages: int | None = None,
    *,
    tokens: int | None = None,
    count: Count = estimate_tokens,
    model: Model | str | None = None,
    prompt: str = _PROMPT,
) -> Rule:
    """When a request outgrows a limit, a model summarises all but the latest half of the history.

    It does so too when the provider refuses a request as too long. Its own requests keep within
    the limit. It applies after the other rules, and summarises only what they let the model see.

    >>> from fagent import Agent, Chat
    >>> rule = compact(messages=4, model=lambda think: Finish("They said hello twice."))
    >>> chat = Chat(Agent(lambda think: Finish("Hello."), rules=[rule]))
    >>> for _ in range(3):
    ...     trace = chat.ask("Hi")
    >>> print(trace.state.messages[0].content)
    Summary of the conversation so far:
    They said hello twice.
    """
    return On(Think, _Compaction(Limits(messages, tokens, count), model, prompt), last=True)


@dataclass(frozen=True)
class _Compaction:
    limits: Limits
    model: Any  # a request may hold a model, or its name
    prompt: str

    def __call__(self, state: State, think: Think) -> Think | Then:
        if state.question_index >= len(state.messages):
            return think
        # The history is measured as the model is shown it, so a result set aside counts as a stub.
        pinned = (state.question_index, *state.steer_indices)
        history = Conversation(_history_as_shown(state, think), pinned)
        end = self._end_of_old_part(history, think)
        least = _least_end(history)
        if end < least:
            return think

        old = _shown_before(end, state, think)
        if not old:
            return think
        most_messages, most_tokens = self._own_limits(think)
        upto = _end_of_first_part(old, end, most_messages, most_tokens, self.limits.count)
        upto = _between_turns(history.messages, upto, least)
        log = "\n".join(_as_line(message) for index, message in old if index < upto)
        if most_tokens is not None:
            log = _shortened(log, most_tokens, self.limits.count)

        request = Think(
            system=self.prompt,
            messages=[Message("user", log)],
            model=self.model or think.model,
            settings=think.settings.discard("tool_choice"),
            turn=think.turn,
        )
        return Then(Consult(request), partial(_as_compaction, upto))

    def _end_of_old_part(self, history: Conversation, think: Think) -> int:
        """The index before which the history needs a summary. It is 0 if it needs none."""
        rooms = self.limits.rooms(think)
        if think.context_full:  # the limits were too high for this model, so go by what it refused
            count = self.limits.count
            rooms.append(Room(sum(map(count, think.messages)), count))
        elif all(history.first_cut(room) == 0 for room in rooms):
            return 0
        end = max(history.first_cut(evolve(room, size=room.size // 2)) for room in rooms)
        if think.context_full and end < _least_end(history):
            return len(history.messages)  # the latest turn is all that is left to shorten
        return end

    def _own_limits(self, think: Think) -> tuple[int | None, int | None]:
        """The most messages and tokens to summarise at a time. Each refusal halves both."""
        messages = self.limits.messages
        tokens = self.limits.tokens
        count = self.limits.count
        divisor = 1
        if think.context_full:
            refused = tokens_beside_messages(think, count) + sum(map(count, think.messages))
            tokens = refused if tokens is None else min(tokens, refused)
            divisor = 2 ** max(think.refusals, 1)
        if messages is not None:
            messages //= divisor
        if tokens is not None:
            tokens = max(tokens // divisor - tokens_of_text(self.prompt, count), _FEWEST_TOKENS)
        return messages, tokens


def _history_as_shown(state: State, think: Think) -> Sequence[Message]:
    """The whole history, with the changes that other rules made to the messages that they kept."""
    if len(think.messages) == len(state.messages):
        return think.messages
    shown = {message.at: message for message in think.messages}
    return [shown.get(message.at, message) for message in state.messages]


def _shown_before(end: int, state: State, think: Think) -> list[tuple[int, Message]]:
    """The messages before an index that other rules let the model see, each with its index."""
    if len(think.messages) == len(state.messages):
        return list(enumerate(islice(think.messages, end)))
    return [(message.at, message) for message in think.messages if 0 <= message.at < end]


def _least_end(history: Conversation) -> int:
    """A summary gains nothing unless it reaches past the last summary and what is pinned."""
    index = 1 if history.messages[0].note else 0
    while index in history.pinned:
        index += 1
    return index + 1


def _end_of_first_part(
    old: list[tuple[int, Message]], end: int, messages: int | None, tokens: int | None, count: Count
) -> int:
    """The index of the first old message that one request has no room for, or else `end`."""
    used = 0
    for taken, (index, message) in enumerate(old):
        if tokens is not None:
            used += tokens_of_text(_as_line(message), count)
        if taken == messages or (tokens is not None and used > tokens):
            return index
    return end


def _between_turns(messages: Sequence[Message], index: int, least: int) -> int:
    """The last index up to this one that parts no call from its result, but at least `least`."""

    def is_result(index: int) -> bool:
        return index < len(messages) and messages[index].role == "tool"

    while index > least and is_result(index):
        index -= 1
    index = max(index, least)
    while is_result(index):
        index += 1
    return index


def _as_line(message: Message) -> str:
    calls = "".join(f" [calls {call.name} {call.arguments}]" for call in message.calls)
    return f"{message.role}: {message.content}{calls}"


def _shortened(log: str, tokens: int, count: Count) -> str:
    """One turn may be too long for a request by itself. Then its middle is left out."""
    shortened = log
    chars = len(log)
    while chars > 0 and (size := tokens_of_text(shortened, count)) > tokens:
        chars = min(chars * tokens // size, chars * 19 // 20)
        shortened = head_and_tail(log, chars)
    return shortened


def _as_compaction(upto: int, reply: Decision) -> Decision:
    if isinstance(reply, Finish):
        return Compact(reply.text, upto)
    reason = "the model gave no summary to compact the history with"
    return Halt(f"{reason}: {reply.reason}" if isinstance(reply, Reject) else reason)
