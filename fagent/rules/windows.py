"""`window`: send only the latest messages, in a way that a provider can cache.

A provider charges about a tenth for the part of a request that an earlier one began with. A window
that moves on at each turn never has such a part. So this one stands still while the history grows,
and then moves a long way at once.

A rule has no memory of where it cut last time. It finds the same place again by preferring round
indices: those do not change as messages are added at the end.
"""

from functools import partial

from fagent.core.effects import Think
from fagent.core.errors import UsageError
from fagent.core.rules import Rule
from fagent.core.state import State
from fagent.core.values import evolve
from fagent.rules.base import On
from fagent.rules.sizes import Conversation, Count, Limits, Room, conversation_of, estimate_tokens

# A window of fewer messages than this has little to cache, and cannot spare half of them.
_SMALLEST_TO_STEP = 10


def window(
    messages: int | None = None,
    *,
    tokens: int | None = None,
    count: Count = estimate_tokens,
    step: int | None = None,
) -> Rule:
    """Send only the latest messages that fit. The state keeps them all.

    The current question, the messages that steer it, and the latest reply with its results are
    always sent. A call is never parted from its result. `tokens` is for the whole request, with its
    system prompt and its tools.

    When the window is full it drops up to `step` at once: messages, or tokens if only `tokens` is
    given. By default that is half of the window. With `step=1` it always sends all that fits.

    >>> from fagent import Agent, Chat, Finish
    >>> chat = Chat(Agent(lambda think: Finish(str(len(think.messages))), rules=[window(12)]))
    >>> [int(chat.ask("How many?").answer) for _ in range(12)]
    [1, 3, 5, 7, 9, 11, 7, 9, 11, 7, 9, 11]
    """
    limits = Limits(messages, tokens, count)
    limit = messages or tokens or 0
    if step is not None and not (isinstance(step, int) and 1 <= step <= limit):
        unit = "messages" if messages else "tokens"
        raise UsageError(f"step= is a whole number of {unit} from 1 to {limit}, not {step!r}.")
    return On(Think, partial(_window, limits, step))


def _window(limits: Limits, step: int | None, state: State, think: Think) -> Think:
    if not think.messages:
        return think
    conversation = conversation_of(state, think.messages)
    cut = max(_cut(conversation, room, _step(limits, step, room)) for room in limits.rooms(think))
    if cut == 0:
        return think
    return evolve(think, messages=conversation.after(cut))


def _step(limits: Limits, step: int | None, room: Room) -> int:
    """How much may be dropped at once, in the unit of this room."""
    in_messages = room.count is None
    if step is None:
        if in_messages and room.size < _SMALLEST_TO_STEP:
            return 1
        return room.size // 2
    if in_messages or limits.messages is None or step == 1:
        return step
    return room.size * step // limits.messages  # the same share of the tokens as of the messages


def _cut(conversation: Conversation, room: Room, step: int) -> int:
    """The roundest of the cuts that fit, and that leave at most `step` of the room empty."""
    first = conversation.first_cut(room)
    if first == 0 or step <= 1:
        return first
    last = min(conversation.reach(Room(room.size - step, room.count)), conversation.last_cut())
    if last <= first:
        return first

    if room.count is None:
        cut = first + -first % step  # the next multiple of the step
        if cut > last:
            return first
    else:
        cut = _roundest(first, last)  # messages differ in size, so no one number would do as a step
    while not conversation.can_cut(cut):
        cut -= 1
    return cut


def _roundest(low: int, high: int) -> int:
    """The number from `low` to `high` that the highest power of two divides.

    >>> _roundest(17, 30), _roundest(21, 35), _roundest(32, 47)
    (24, 32, 32)
    """
    power = 1
    while high - high % (2 * power) >= low:
        power *= 2
    return high - high % power
