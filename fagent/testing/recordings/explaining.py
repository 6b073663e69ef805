"""Why a request is not in the recording."""

from collections.abc import Sequence
from typing import Any

from fagent.core.effects import Think
from fagent.core.text import clip
from fagent.render.diff import Change, brief, differences, message_changes
from fagent.testing.recordings.conversations import Conversation
from fagent.testing.recordings.exchanges import Asked, Exchange, Lane, all_lanes, described
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.matching import Matcher
from fagent.testing.recordings.pasts import Marks, Past, calls_of
from fagent.testing.recordings.traces import trace_of

_SETUP = ("model", "system", "tools", "settings", "output")
_MOST_COMPARED = 50


def changes_between(recorded: Any, now: Any, masks: Masks) -> list[Change]:
    """How two requests, or two answers, differ.

    >>> changes_between(Think("Be brief."), Think("Be kind."), Masks())[0].what
    'system'
    """
    old = masks.normalised(recorded)
    new = masks.normalised(now)
    if type(old) is not type(new):
        return [Change("changed", "decision", _with_type(old), _with_type(new))]
    if not isinstance(old, Think):
        return list(differences(type(old).__name__, old, new))
    changes: list[Change] = []
    for name in _SETUP if old.model else ("system",):
        changes += differences(name, getattr(old, name), getattr(new, name))
    changes += message_changes(old.messages, new.messages)
    if changes:
        return changes
    return [Change("changed", "call ids or provider fields", _incidentals(old), _incidentals(new))]


def _incidentals(think: Think) -> str:
    return repr([(m.call_id, [call.id for call in m.calls], m.opaque) for m in think.messages])


def _with_type(decision: Any) -> str:
    name = type(decision).__name__
    text = brief(decision)
    return text if text.startswith(name) else f"{name}: {text}"


def why_missing(
    now: Exchange, conversation: Conversation, matcher: Matcher, compare: bool
) -> tuple[Exchange | None, str, list[Change]]:
    """The exchange that a request most likely was, what to say of it, and what has changed."""
    asked = now.asked
    subject = described(asked)
    for recorded in matcher.equal_to(asked):
        is_left = not compare or recorded not in matcher.used
        if is_left and not matcher.keys.same_writes(recorded.past, now.past):
            before, after = (writes_in(each.past, matcher.marks) for each in (recorded, now))
            texts = [matcher.masks.hidden("; ".join(each) or "none") for each in (before, after)]
            change = Change("changed", "the writes before it", *texts)
            return recorded, f"{subject} is not in the recording after these writes", [change]
    nearest, changes = _nearest(asked, conversation, matcher) if compare else (None, [])
    if changes:
        return nearest, f"{subject} differs from the recording", changes
    what = f"{subject} is not in the recording"
    if isinstance(asked, Think) and asked.messages:
        what += f"; it follows {clip(matcher.masks.hidden(asked.messages[-1].content))!r}"
    return nearest, what, []


def writes_in(past: Past | None, marks: Marks) -> list[str]:
    """The writes of a past, as text."""
    return [brief(call) for call in calls_of(past) if marks.is_write(call)]


def _nearest(
    asked: Asked, conversation: Conversation, matcher: Matcher
) -> tuple[Exchange | None, list[Change]]:
    lanes = [conversation.recorded_lane or []]
    if _next_alike(asked, lanes[0], matcher) is None:
        lanes = list(all_lanes(matcher.lanes))
    found = [each for lane in lanes if (each := _next_alike(asked, lane, matcher)) is not None]
    compared = [
        (each, changes_between(each.asked, asked, matcher.masks)) for each in found[:_MOST_COMPARED]
    ]
    return min(compared, key=lambda pair: len(pair[1]), default=(None, []))


def _next_alike(asked: Asked, lane: Lane, matcher: Matcher) -> Exchange | None:
    left = [each for each in lane if each not in matcher.used and type(each.asked) is type(asked)]
    name = getattr(asked, "name", "")
    namesakes = [each for each in left if getattr(each.asked, "name", "") == name]
    return next(iter(namesakes or left), None)


def step_of(exchange: Exchange | None, lanes: Sequence[Lane]) -> int:
    """An exchange's step, as `fagent show` numbers it. For None, the step after the last."""
    holding = (lane for lane in all_lanes(lanes) if exchange in lane)
    lane = next(holding, lanes[-1] if lanes else [])
    if not lane:
        return 0
    if not lane[-1].index:
        trace_of(lane)
    return lane[-1].index + 1 if exchange is None else exchange.index
