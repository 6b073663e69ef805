"""Format 1 does not say what ran before each call, so that is worked out from its lanes."""

from collections import defaultdict, deque
from collections.abc import Sequence

from fagent.core.decisions import Act
from fagent.core.effects import Think
from fagent.core.messages import Call
from fagent.testing.recordings.exchanges import Lane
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
    tools = {each.asked.name for each in lane if isinstance(each.asked, Call)}
    for exchange in lane:
        guess_pasts(exchange.inner)
        if not isinstance(exchange.asked, Think):
            exchange.past = past
            exchange.past_is_guess = True
        if isinstance(exchange.asked, Call) and exchange.took_effect:
            past = Past(exchange.asked, past)
        for call in exchange.answer.calls if isinstance(exchange.answer, Act) else ():
            task = call.args_or({}).get("task")
            if call.name not in tools and isinstance(task, str):
                left = [other for other in by_task[task] if id(other) not in done]
                past = _guess_in(left[0], past, by_task, done) if left else past
    return past
