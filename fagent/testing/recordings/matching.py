"""The matcher: it finds a recorded exchange by what was asked."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from fagent.core.effects import Think
from fagent.core.messages import Call, canonical
from fagent.core.values import evolve
from fagent.loop.jobs import Job
from fagent.testing.recordings.conversations import Conversation
from fagent.testing.recordings.exchanges import Asked, Exchange, Lane, all_lanes
from fagent.testing.recordings.keys import Keys
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.pasts import Marks
from fagent.tools.kinds import validate


class Matcher:
    """A recording's exchanges, and which of them have been used."""

    def __init__(self, lanes: Sequence[Lane], masks: Masks, marks: Marks) -> None:
        self.lanes = lanes
        self.masks = masks
        self.marks = marks
        self.used: set[Exchange] = set()
        self.spent: set[Exchange] = set()  # those of a trace that lie before a replay's start
        self.lane_of: dict[Exchange, Lane] = {}
        self.request_before: dict[Exchange, Exchange | None] = {}  # the model call, in its lane
        self.request_after: dict[Exchange | None, Exchange] = {}
        for lane in all_lanes(lanes):
            request = None
            for exchange in lane:
                self.lane_of[exchange] = lane
                self.request_before[exchange] = request
                if isinstance(exchange.asked, Think):
                    if request is not None:
                        self.request_after[request] = exchange
                    request = exchange
        self.index()

    def index(self) -> None:
        """Key the exchanges. The keys depend on the masks, so this follows any change in them."""
        self.keys = Keys(self.masks, self.marks)
        self._equal: defaultdict[Hashable, list[Exchange]] = defaultdict(list)
        self._queues: defaultdict[Hashable, deque[Exchange]] = defaultdict(deque)
        for exchange, before in self.request_before.items():
            key = self.keys.of(exchange.asked)
            self._equal[key].append(exchange)
            for name in _queue_names(key, exchange.asked, before, exchange.case):
                self._queues[name].append(exchange)

    def equal_to(self, asked: Asked) -> list[Exchange]:
        """Each exchange that asked the same, used or not."""
        return self._equal.get(self.keys.of(asked), [])

    def take(
        self, asked: Asked, conversation: Conversation, fits: Callable[[Exchange], bool] = bool
    ) -> Exchange | None:
        """The unused exchange that asked the same, and that fits. It is then used."""
        key = self.keys.of(asked)
        if isinstance(asked, Think) and key not in self._equal:
            key = self.keys.of(evolve(asked, model=""))  # as a log from elsewhere has it
        for name in _queue_names(key, asked, conversation.recorded_request, conversation.case):
            queue = self._queues.get(name, deque())
            while queue and queue[0] in self.used:
                queue.popleft()
            for exchange in queue:
                if exchange not in self.used and fits(exchange):
                    self.use(exchange, conversation)
                    return exchange
        return None

    def use(self, exchange: Exchange, conversation: Conversation) -> None:
        """Note that a conversation has had an exchange, and so stands there in the recording."""
        self.used.add(exchange)
        conversation.given.add(exchange)
        if isinstance(exchange.asked, Think):
            conversation.recorded_request = exchange
            conversation.recorded_lane = self.lane_of[exchange]

    def after_same_writes(self, now: Exchange, conversation: Conversation) -> Exchange | None:
        """A result for a conversation that has left the recording (law 14).

        The nth repeat of a call gets the nth recorded result, and then the last. Those of the
        conversation's own lane come first.
        """
        found = [
            exchange
            for exchange in self.equal_to(now.asked)
            if exchange.reached_tool and self.keys.same_writes(exchange.past, now.past)
        ]
        own = [each for each in found if self.lane_of[each] is conversation.recorded_lane]
        found = own or found
        if not found:
            return None
        fresh = [each for each in found if each not in conversation.given]
        fresh = [each for each in fresh if each not in self.spent]
        same_id = [each for each in fresh if each.asked == now.asked]
        chosen = (same_id or fresh or found[-1:])[0]
        conversation.given.add(chosen)
        return chosen

    def recognise(self, job: Job) -> None:
        """If a call is not recorded as written, look for one that gives its tool the same values.

        A model may write 7 once and "7" the next time, and a rule may now write out a default.
        """
        call = job.written
        if call is None or job.validated is None or self.equal_to(call):
            return
        wanted = self.masks.normalised(canonical(job.validated.call))
        for key, (first, *_) in self._equal.items():
            if isinstance(key, Call) and isinstance(first.asked, Call) and key.name == call.name:
                as_run = _as_run(self.masks.revealed(first.asked), job)
                if self.masks.normalised(as_run) == wanted:
                    self.keys.alias(call, first.asked)
                    return

    def tools(self) -> set[str]:
        """The names of the tools that were offered or called."""
        asked = [exchange.asked for exchange in self.lane_of]
        offers = {id(each.tools): each.tools for each in asked if isinstance(each, Think)}
        called = {each.name for each in asked if isinstance(each, Call)}
        return called | {tool.name for tools in offers.values() for tool in tools}

    def unused(self) -> list[Exchange]:
        """The exchanges that should have been used by the end, and have not been."""
        exchanges = (exchange for lane in self.lanes for exchange in lane)
        return [each for each in exchanges if each not in self.used and not each.optional]


def _queue_names(
    key: Hashable, asked: Asked, request_before: Exchange | None, case: tuple[str, ...]
) -> list[Hashable]:
    """Equal requests are told apart by as much of their place as matches, the most first."""
    names: list[Hashable] = []
    if request_before is not None:
        if isinstance(asked, Call):
            names.append((key, request_before, asked.id))
        names.append((key, request_before))
    return [*names, (key, case), (key,)]


def _as_run(call: Call, job: Job) -> Call | None:
    try:
        return canonical(validate(job.target.kind, call, job.target.spec).call)
    except Exception:  # a validator is the user's code, and may raise anything
        return None
