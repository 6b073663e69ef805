"""Format 1 does not say what ran before each call, so that is worked out from its lanes."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from fagent.core.decisions import Act
from fagent.core.effects import Think
from fagent.core.messages import Call
from fagent.testing.recordings.exchanges import Exchange, Lane
from fagent.testing.recordings.pasts import Past, extended


def guess_pasts(lanes: Sequence[Lane]) -> None:
    """Give each call the past that it most likely had."""
    by_task: defaultdict[str, deque[Lane]] = defaultdict(deque)
    for lane in lanes:
        think = _first_request(lane)
        if len(think.messages) == 1:
            by_task[think.messages[0].content].append(lane)
    done: set[int] = set()
    for lane in lanes:
        if id(lane) not in done:
            _guess_in(lane, _inherited(_first_request(lane)), by_task, done)


def _first_request(lane: Lane) -> Think:
    return next((each.asked for each in lane if isinstance(each.asked, Think)), Think())


def _inherited(think: Think) -> Past | None:
    """A lane that goes on from an earlier run shows that run's calls in its first request."""
    succeeded = {message.call_id for message in think.messages if not message.error}
    made = (call for message in think.messages for call in message.calls)
    return extended(None, [call for call in made if call.id in succeeded])


def _guess_in(
    lane: Lane, past: Past | None, by_task: dict[str, deque[Lane]], done: set[int]
) -> Past | None:
    """Gives the past at the lane's end. A sub-agent's lane is the one that begins with its task."""
    done.add(id(lane))
    for item in _with_tasks(lane):
        if isinstance(item, str):
            left = [other for other in by_task[item] if id(other) not in done]
            if left:
                past = _guess_in(left[0], past, by_task, done)
            continue
        guess_pasts(item.inner)
        if not isinstance(item.asked, Think):
            item.past = past
            item.past_is_guess = True
        if isinstance(item.asked, Call) and item.took_effect:
            past = Past(item.asked, past)
    return past


def _with_tasks(lane: Lane) -> Iterator[Exchange | str]:
    """The lane's exchanges, and each task that it gave to a sub-agent, at the place of its call."""
    tools = {each.asked.name for each in lane if isinstance(each.asked, Call)}
    due: deque[Call] = deque()  # the latest reply's calls that have not been passed yet
    for exchange in lane:
        name = exchange.asked.name if isinstance(exchange.asked, Call) else None
        while due and (call := due.popleft()).name != name:
            task = call.args_or({}).get("task")
            if call.name not in tools and isinstance(task, str):
                yield task
        yield exchange
        if isinstance(exchange.answer, Act):
            due = deque(exchange.answer.calls)
