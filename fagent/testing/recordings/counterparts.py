"""Pairing a request that has changed with the recorded one whose place it takes.

`accept` gives it that one's reply. `heal` asks the model, and keeps the recorded reply if the new
one says the same, so that its line in the file does not change.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import islice, takewhile

from fagent.core.decisions import Act, Decision, Reply
from fagent.core.effects import Think
from fagent.core.messages import Message, canonical
from fagent.core.values import evolve
from fagent.loop.jobs import Job
from fagent.testing.recordings.conversations import Conversation
from fagent.testing.recordings.exchanges import Exchange
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.matching import Matcher

_MOST_COMPARED = 50


def question_in(messages: Sequence[Message], masks: Masks, index: int | None = None) -> str:
    """A digest of the current question, and of what the user has just added to it."""
    backwards = range(len(messages) - 1, -1, -1)
    if index is None:
        index = _question_index(messages)
    added = takewhile(lambda at: messages[at].steering, backwards)
    own = [messages[at] for at in (index, *added) if at < len(messages)]
    texts = [message.content for message in own]
    texts += [image.as_url() for message in own for image in message.images]
    texts += [file.as_url() for message in own for file in message.files]
    return masks.digest("\n".join(texts))


def _question_index(messages: Sequence[Message], start: int = 0, default: int | None = None) -> int:
    """Where the last question is, from `start` on."""
    for index in reversed(range(start, len(messages))):
        if _is_users(messages[index]) and not messages[index].steering:
            return index
    return len(messages) if default is None else default


def question_of(job: Job, think: Think, masks: Masks) -> str:
    """The question that the user asked, whatever the rules have made of it in the request."""
    if job.consults:
        return question_in(think.messages, masks)
    return question_in(job.state.messages, masks, job.state.question_index)


def _is_users(message: Message) -> bool:
    return message.role == "user" and not message.note


def _request(exchange: Exchange) -> Think:
    assert isinstance(exchange.asked, Think)
    return exchange.asked


class Counterparts:
    """Finds counterparts. Each recorded request is the counterpart of one of today's at most."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._masks = matcher.masks
        self._taken: set[Exchange] = set()
        self._question_indices: dict[Exchange, int] = {}
        self._openings: list[Exchange] = []  # each lane's first model call
        self._by_question: defaultdict[Hashable, deque[Exchange]] = defaultdict(deque)
        self._by_reply: defaultdict[Hashable, deque[Exchange]] = defaultdict(deque)
        for exchange, before in matcher.request_before.items():
            if not isinstance(exchange.asked, Think):
                continue
            lane = id(matcher.lane_of[exchange])
            self._by_reply[lane, self._gist(exchange.answer)].append(exchange)
            if before is None:
                self._openings.append(exchange)
                question = self._question(exchange)
                self._by_question[question, exchange.asked.turn, exchange.case].append(exchange)
                self._by_question[question, exchange.asked.turn].append(exchange)

    # For `accept`

    def to_accept(self, job: Job, think: Think, conversation: Conversation) -> Exchange | None:
        """The recorded model call that stands where this one does, and had the same question."""
        following = self._matcher.request_after.get(conversation.recorded_request)
        if following and self._is_free(following) and self._same_question(following, job, think):
            return following
        opening = self._opening(job, think, conversation)
        if opening is not None and self._same_earlier_questions(opening, job, think):
            return opening
        others = [each for each in self._openings if self._is_free(each)]
        if job.consults:  # a rule wrote its question, as for a summary, so only its purpose counts
            alike = [each for each in others if _same_purpose(_request(each), think)]
        else:
            alike = [each for each in others if _same_words(_request(each), think)]
        return _closest(alike, think)

    def _same_question(self, recorded: Exchange, job: Job, think: Think) -> bool:
        if self._question(recorded) == question_of(job, think, self._masks):
            return True
        # Format 1 has only the question as the rules rewrote it.
        return not recorded.question and _same_words(_request(recorded), think)

    def _same_earlier_questions(self, recorded: Exchange, job: Job, think: Think) -> bool:
        """A conversation that goes on from a trace has questions that no request has matched."""
        if recorded.question:
            return True
        today = self._masks.normalised(_words(job.state.messages) + _words(think.messages))
        return set(self._masks.normalised(_words(_request(recorded).messages))) <= set(today)

    # For `heal`

    def find_lane(self, job: Job, think: Think, conversation: Conversation) -> None:
        """Give a conversation that changed at its very start the lane that it most likely was."""
        if conversation.recorded_lane is not None:
            return
        opening = self._opening(job, think, conversation)
        if opening is None:
            opening = _closest([each for each in self._openings if self._is_free(each)], think)
        if opening is None:
            conversation.recorded_lane = []
        else:
            conversation.recorded_lane = self._matcher.lane_of[opening]
            self._taken.add(opening)

    def with_same_calls(self, reply: Decision, conversation: Conversation) -> Exchange | None:
        """The lane's next recorded reply that made the same calls, or that gave the same answer."""
        queue = self._by_reply.get((id(conversation.recorded_lane), self._gist(reply)), deque())
        while queue:
            exchange = queue.popleft()
            if exchange not in conversation.given:
                return exchange
        return None

    # For both

    def _is_free(self, exchange: Exchange) -> bool:
        return exchange not in self._matcher.used and exchange not in self._taken

    def _question(self, recorded: Exchange) -> str:
        messages = _request(recorded).messages
        index = self._question_indices.get(recorded)
        if index is None:
            index = self._question_indices[recorded] = self._find_question(recorded)
        return recorded.question or question_in(messages, self._masks, index)

    def _find_question(self, recorded: Exchange) -> int:
        """If a request only extends the one before, only its new messages need to be searched."""
        messages = _request(recorded).messages
        before = self._matcher.request_before[recorded]
        if before is not None and before in self._question_indices:
            earlier = _request(before).messages
            if 0 < len(earlier) <= len(messages) and messages[len(earlier) - 1] is earlier[-1]:
                index = self._question_indices[before]
                if index < len(earlier) and messages[index] is earlier[index]:
                    return _question_index(messages, len(earlier), index)
        return _question_index(messages)

    def _opening(self, job: Job, think: Think, conversation: Conversation) -> Exchange | None:
        place = (question_of(job, think, self._masks), think.turn)
        for name in ((*place, conversation.case), place):
            queue = self._by_question.get(name, deque())
            while queue and not self._is_free(queue[0]):
                queue.popleft()
            if queue:
                return _closest(list(islice(filter(self._is_free, queue), _MOST_COMPARED)), think)
        return None

    def _gist(self, reply: object) -> Hashable:
        if isinstance(reply, Act):
            return tuple(self._masks.normalised(canonical(call)) for call in reply.calls)
        return type(reply).__name__, self._masks.normalised(getattr(reply, "text", ""))


def _words(messages: Sequence[Message]) -> list[str]:
    return [message.content for message in messages if _is_users(message)]


def _same_words(recorded: Think, think: Think) -> bool:
    """Whether the user's messages are the same, as far back as both requests go."""
    old, new = ([m for m in each.messages if _is_users(m)] for each in (recorded, think))
    shared = min(len(old), len(new))
    return recorded.turn == think.turn and shared > 0 and old[-shared:] == new[-shared:]


def _same_purpose(recorded: Think, think: Think) -> bool:
    return recorded.system == think.system and recorded.turn == think.turn


def _closest(candidates: Sequence[Exchange], think: Think) -> Exchange | None:
    """Of requests that have equal claims, the one that is most like this, and else the first."""
    lines = set(think.system.splitlines())
    tools = {spec.name for spec in think.tools}

    def distance(exchange: Exchange) -> tuple[int, ...]:
        recorded = _request(exchange)
        return (
            abs(recorded.turn - think.turn),
            len(tools ^ {spec.name for spec in recorded.tools}),
            len(lines ^ set(recorded.system.splitlines())),
            recorded.model != think.model,
            recorded.settings != think.settings,
        )

    return min(candidates[:_MOST_COMPARED], key=distance, default=None)


def tools_gone(recorded: Exchange, think: Think) -> list[str]:
    """The tools that a recorded reply called, and that are no longer on offer."""
    if not isinstance(recorded.answer, Act):
        return []
    gone = {spec.name for spec in _request(recorded).tools} - {spec.name for spec in think.tools}
    return sorted(gone & {call.name for call in recorded.answer.calls})


def as_recorded(reply: Reply, think: Think, recorded: Reply, asked: Think) -> Reply:
    """A new reply that makes a recorded one's calls, with as much of the recorded one as holds.

    A provider's own fields may name the ids and sign the text, so they are never mixed.
    """
    is_signed = reply.opaque is not None or recorded.opaque is not None
    if _said(reply) == _said(recorded) and (think.model == asked.model or not is_signed):
        return evolve(recorded, seconds=reply.seconds)
    if isinstance(reply, Act) and isinstance(recorded, Act) and not is_signed:
        return evolve(reply, calls=recorded.calls)
    return reply


def _said(reply: Reply) -> tuple[object, ...]:
    names = ("text", "reason", "final", "citations")
    return tuple(getattr(reply, name, None) for name in names)
