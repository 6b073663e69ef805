"""What the reader and the writer of a recording both know from the lines so far."""

from dataclasses import dataclass, field
from typing import Any

from fagent.core.decisions import Act, Finish, Observe
from fagent.core.effects import ListTools, Think
from fagent.core.freezing import EMPTY
from fagent.core.messages import Call, Message
from fagent.core.values import Json, evolve
from fagent.testing.recordings.exchanges import Custom, Exchange
from fagent.testing.recordings.pasts import Past

# The types of the fields of each kind of line
SETUP: dict[str, Any] = {"model": str, "settings": Json, "output": str | None}
REQUESTS: dict[str, Any] = {"Call": Call, "ListTools": ListTools, "Custom": Custom}
NOTES: dict[str, Any] = {
    "optional": bool,
    "steers": int,
    "cancelled": bool,
    "question": str,
    "max_chars": int,
    "unverified": bool,
}
ALL = "all"  # stands for the range of every message on the page


@dataclass
class Page:
    """The latest request, and the answers since. As a sequence, it is the messages of both."""

    think: Think = field(default_factory=lambda: Think(messages=EMPTY))
    since: list[Message] = field(default_factory=list)
    next_turn: int = 0  # that of the next request, unless its line says otherwise
    past: Past | None = None  # that of the next call, unless its line says otherwise

    def begin_lane(self) -> None:
        """A new lane can still refer to the messages of the last, as a fork does."""
        self.next_turn = 0
        self.past = None

    def add(self, exchange: Exchange) -> None:
        """Take in the exchange of the line that has just been read or written."""
        asked = exchange.asked
        answer = exchange.answer
        if isinstance(asked, Think):
            self.think = asked
            self.since = []
            self.next_turn = asked.turn + 1
        if isinstance(asked, Call) and exchange.took_effect:
            self.past = Past(asked, self.past)
        if isinstance(answer, Act | Finish):
            self.since.append(_reply_message(answer, self.think.turn))
        elif isinstance(answer, Observe) and isinstance(asked, Call):
            self.since.append(_result_message(asked, answer))

    def __len__(self) -> int:
        return len(self.think.messages) + len(self.since)

    def __getitem__(self, index: int) -> Message:
        earlier = self.think.messages
        return earlier[index] if index < len(earlier) else self.since[index - len(earlier)]


# `step` makes these messages too. They are spelled out here because stored files depend on them.


def _reply_message(reply: Act | Finish, turn: int) -> Message:
    calls = []
    for position, call in enumerate(reply.calls if isinstance(reply, Act) else ()):
        calls.append(call if call.id else evolve(call, id=f"call_{turn}_{position}"))
    return Message("assistant", reply.text, tuple(calls), opaque=reply.opaque)


def _result_message(call: Call, result: Observe) -> Message:
    return Message(
        "tool",
        result.content,
        call_id=call.id,
        name=call.name,
        error=result.error,
        images=tuple(result.images),
        files=tuple(result.files),
    )
