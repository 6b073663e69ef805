"""Today's conversations. Jobs come from any thread in any order, and each is put with its own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fagent.core.effects import Think
from fagent.core.messages import Message
from fagent.core.state import State
from fagent.loop.interceptors import current_case
from fagent.loop.jobs import Job
from fagent.testing.recordings.exchanges import Asked, Exchange, Lane
from fagent.testing.recordings.masks import Masks


@dataclass(eq=False)
class Conversation:
    """One agent's part of one of today's conversations. It becomes a lane."""

    case: tuple[str, ...] = ()  # tells it from an equal one that takes place at the same time
    inner_case: tuple[str, ...] = ()  # begins the cases of its sub-agents, and of its tools' runs
    place: tuple[str, ...] = ()  # the user's case and the sub-agent's path, where it began
    depth: int = 0  # how many agents are above it
    latest_message: Message | None = None
    outer: "Conversation | None" = None  # the one whose tool or model made this run

    # Where it stands in the recording
    recorded_lane: Lane | None = None
    recorded_request: Exchange | None = None  # the counterpart of its latest model call
    given: set[Exchange] = field(default_factory=set)  # the recorded results that it has had
    has_left: bool = False  # something has changed, so its model is asked from here on
    # Writes that were replayed and that no state lists, as the effects of a user's own are.
    skipped_effects: list[Asked] = field(default_factory=list)

    # Each exchange that is no call of a reply begins a group, and a reply's calls join it.
    _groups: list[dict[int, list[Exchange]]] = field(default_factory=list)

    def add(self, exchange: Exchange, job: Job) -> None:
        """Put a call at its place in its reply, whichever thread got here first."""
        position = None if job.open is None else job.state.call_positions[job.open.call.id]
        if position is None or not self._groups:
            self._groups.append({})
        self._groups[-1].setdefault(-1 if position is None else position, []).append(exchange)

    @property
    def lane(self) -> Lane:
        """Its exchanges that have an answer."""
        places = (group[position] for group in self._groups for position in sorted(group))
        return [each for place in places for each in place if each.answer is not None]


class Conversations:
    """All of today's conversations, under the exchange inside which each took place, if any."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._equals = Counter[tuple[str, ...]]()  # how many have had each case and question
        self.inside: defaultdict[Exchange | None, list[Conversation]] = defaultdict(list)
        self._by_run: dict[tuple[str, tuple[str, ...]], Conversation] = {}
        self._by_message: dict[int, tuple[Message, Conversation]] = {}  # by the message's id

    def of(self, job: Job, parent: Exchange | None) -> Conversation:
        """The conversation that a job belongs to: by its run, or else by the messages before it."""
        run = (job.scope.run, job.scope.path)
        if job.consults:  # a request on the side is a conversation of its own
            return self._begin(job, parent, self._by_run.get(run))
        conversation = self._by_run.get(run) or self._continued_or_begun(job, parent)
        if job.scope.run:
            self._by_run[run] = conversation
        if job.state.messages:
            latest = conversation.latest_message = job.state.messages[-1]
            self._by_message[id(latest)] = (latest, conversation)
        return conversation

    def _continued_or_begun(self, job: Job, parent: Exchange | None) -> Conversation:
        messages = job.state.messages
        known = self._latest_known(messages)
        if known is None:
            return self._begin(job, parent, self._by_run.get((job.scope.run, job.scope.path[:-1])))
        message, source = known
        asks_again = job.scope.run and message is messages[-1] and isinstance(job.effect, Think)
        is_fork = asks_again or source.latest_message is not message or source.place != _place(job)
        return self._begin(job, parent, source) if is_fork else source

    def _latest_known(self, messages: Sequence[Message]) -> tuple[Message, Conversation] | None:
        for index in reversed(range(len(messages))):
            if id(messages[index]) in self._by_message:
                return self._by_message[id(messages[index])]
        return None

    def _begin(
        self, job: Job, parent: Exchange | None, source: Conversation | None
    ) -> Conversation:
        case = place = _place(job)
        if source is not None and (job.consults or len(job.scope.path) > source.depth):
            case = (*source.inner_case, *job.scope.path[source.depth :])
        named = (*case, self._masks.digest(_question(job.state))[:4])
        self._equals[named] += 1
        inner_case = (*named, str(self._equals[named]))
        conversation = Conversation(case, inner_case, place, len(job.scope.path))
        if source is not None:
            conversation.has_left = source.has_left
            conversation.skipped_effects = source.skipped_effects
        self.inside[parent].append(conversation)
        return conversation

    def lanes(self, recorded: Sequence[Lane]) -> list[Lane]:
        """Today's lanes. Those that were recorded keep their order, whichever began first today."""
        places = {id(lane): place for place, lane in enumerate(recorded)}
        for parent, conversations in self.inside.items():
            if parent is not None:
                parent.inner = _in_recorded_order(conversations, places)
        return _in_recorded_order(self.inside[None], places)


def _question(state: State) -> str:
    is_asked = state.question_index < len(state.messages)
    return state.messages[state.question_index].content if is_asked else ""


def _place(job: Job) -> tuple[str, ...]:
    return (*current_case.get(), *job.scope.path)


def _in_recorded_order(conversations: list[Conversation], places: dict[int, int]) -> list[Lane]:
    old = [each for each in conversations if id(each.recorded_lane) in places]
    in_order = iter(sorted(old, key=lambda each: places[id(each.recorded_lane)]))
    return [
        (next(in_order) if id(each.recorded_lane) in places else each).lane
        for each in conversations
    ]
