"""A trace gives a lane to replay, and a lane gives a trace to look at."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from fagent.core import decisions as d
from fagent.core.effects import ListTools, Think
from fagent.core.errors import InvalidDecision
from fagent.core.messages import Message
from fagent.core.requests import sent
from fagent.core.state import RUNNING, State, open_call, within
from fagent.core.values import evolve
from fagent.core.views import view_for
from fagent.testing.authors import author_of
from fagent.testing.recordings.exchanges import Exchange, Failure, Lane, UnrecordedRequest
from fagent.testing.recordings.pasts import Pasts
from fagent.trace import Trace


def lane_of(trace: Trace[Any], pasts: Pasts) -> Lane:
    """All that the world answered in a trace.

    >>> [each.answer for each in lane_of(Trace([d.Ask("2 + 2?"), d.Finish("4")]), Pasts())]
    [Finish(text='4')]
    """
    lane = []
    for index, (state, decision) in enumerate(zip(trace.states, trace, strict=False)):
        exchange = _exchange(state, decision, pasts)
        if exchange is not None:
            exchange.index = index
            lane.append(exchange)
    return lane


def _exchange(top: State, stepped: d.Decision, pasts: Pasts) -> Exchange | None:
    path, decision = d.innermost(stepped)
    state = within(top, path)
    author = author_of(top, stepped)
    if author not in ("world", "unknown") or (author == "unknown" and state.status not in RUNNING):
        return None
    unrecorded = UnrecordedRequest(path, state.turn, state.data)
    match decision:
        case d.Reply():
            return Exchange(sent(state, decision), bare(decision), concluded=decision.altered)
        case d.Observe():
            return _call_exchange(top, path, decision, pasts)
        case d.Listed():
            same = (known for known in state.setup.listed if known.source == decision.source)
            listed = next(same, decision) if decision.tools is None else decision
            return Exchange(ListTools(decision.source), listed)
        case d.Compact():
            summary = d.Finish(decision.summary, usage=decision.usage)
            return Exchange(unrecorded, summary, optional=True)
    return Exchange(unrecorded, decision, optional=True, concluded=True)


def _call_exchange(top: State, path: tuple[str, ...], result: d.Observe, pasts: Pasts) -> Exchange:
    state = within(top, path)
    open = open_call(state, result.call_id)
    assert open is not None
    written = result.request or open.call
    pasts.note(written, result.validated or written.arguments)
    if result.doubt is not None:
        pasts.note_doubt(written)
    return Exchange(
        written,
        bare(result),
        concluded=result.altered,
        past=pasts.seen_by(view_for(state, open, top, path)),
        past_is_guess=True,  # a trace has the order in which calls ended, and not began
    )


def bare(decision: d.Decision) -> d.Decision:
    """The decision without the notes that the loop added to what the world answered."""
    if isinstance(decision, d.Observe):
        doubt = decision.doubt and evolve(decision.doubt, key="")
        return evolve(decision, request=None, after=(), validated=None, settles=None, doubt=doubt)
    if isinstance(decision, d.Hold):
        return evolve(decision, doubt=None)
    return evolve(decision, request=None) if isinstance(decision, d.Reply) else decision


def trace_of(lane: Lane) -> Trace[str]:
    """A lane as a trace, to look at. It sets each exchange's `index`.

    What rules and people decided is not in a recording, so it shows only as the model saw it.
    """
    trace: Trace[str] = Trace()
    for exchange in lane:
        trace = _extended(trace, _leading_to(exchange, trace.state))
        exchange.index = len(trace)
        trace = _extended(trace, [_shown_answer(exchange.answer)])
    return trace


def _extended(trace: Trace[str], decisions: Iterable[d.Decision]) -> Trace[str]:
    for decision in decisions:
        if isinstance(decision, d.Reply):
            trace = _ready_to_reply(trace)
        with suppress(InvalidDecision):
            trace = trace.then(decision)
    return trace


def _leading_to(exchange: Exchange, state: State) -> Iterator[d.Decision]:
    think = exchange.asked
    if not isinstance(think, Think):
        return
    config = d.Configure(
        think.model, think.system, tuple(think.tools), settings=think.settings, output=think.output
    )
    if config != state.setup.agent:
        yield config
    is_first = not state.messages
    for message in think.messages if is_first else exchange.new_messages:
        if not message.note and (is_first or message.role != "assistant"):
            yield _as_decision(message)


def _as_decision(message: Message) -> d.Decision:
    text = message.content
    if message.role == "tool":
        call_id = message.call_id or ""
        return d.Observe(call_id, text, message.error, images=message.images, files=message.files)
    if message.role == "assistant":
        return d.Act(message.calls, text) if message.calls else d.Finish(text)
    return d.Steer(text) if message.steering else d.Ask(text, message.images, files=message.files)


def _shown_answer(answer: Any) -> d.Decision:
    if isinstance(answer, Failure):
        return d.Halt(f"{answer.kinds[0].rpartition(':')[2]}: {answer.message}")
    if isinstance(answer, d.Observe):  # its decisions may need a team that is not recorded
        return evolve(answer, decisions=())
    decision: d.Decision = answer
    return decision


def _ready_to_reply(trace: Trace[str]) -> Trace[str]:
    for open in trace.state.open_calls:
        if open.result is None:
            trace = trace.then(d.Observe(open.call.id, "[Not in the recording.]", error=True))
    if trace.status == "thinking":
        return trace
    return trace.then(d.Resume() if trace.status == "halted" else d.Nudge())
