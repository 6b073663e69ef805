"""Law 14: which recorded result a call may have, and when a call may run for real."""

from fagent.core.effects import ListTools, Think
from fagent.core.messages import Call
from fagent.core.text import clip
from fagent.render.diff import brief
from fagent.testing.recordings.exchanges import Asked, Exchange, described
from fagent.testing.recordings.explaining import writes_in
from fagent.testing.recordings.matching import Matcher
from fagent.testing.recordings.pasts import Pasts, races_a_write
from fagent.testing.recordings.today import Step

_MOST_NAMED = 8


def fits_in_step(step: Step, matcher: Matcher, will_be_stored: bool, recorded: Exchange) -> bool:
    """Whether a conversation that has not changed so far may have this exchange's answer.

    The writes before it must be the same. Where their order is not known, or is left to chance,
    it is enough that the call follows the same reply.
    """
    job, now, conversation = step
    if isinstance(now.asked, Think | ListTools):
        return True
    if matcher.keys.same_writes(recorded.past, now.past):
        return True
    if not (recorded.past_is_guess or races_a_write(job)):
        return False
    if not will_be_stored:
        return True  # a write that is missing will be found, as it is left unused
    some_did_not_run = any(open.result and not open.ran for open in job.state.open_calls)
    follows_same_reply = matcher.request_before[recorded] is conversation.recorded_request
    return follows_same_reply and not some_did_not_run


def why_it_cannot_run(step: Step, matcher: Matcher, pasts: Pasts) -> str | None:
    """Why `heal` may not do a job for real, or None if it may."""
    job, now, conversation = step
    skipped: list[Asked] = [*pasts.skipped_in(now.past), *conversation.skipped_effects]
    if skipped:
        names = [brief(each) if isinstance(each, Call) else described(each) for each in skipped]
        return (
            f"{described(now.asked)} has no recorded result that holds here, and cannot run for "
            f"real, as these writes before it were skipped: {_listed(names)}"
        )
    recorded = [each for each in matcher.equal_to(now.asked) if each.reached_tool]
    if job.read_only:
        return None
    if not recorded:
        return _why_it_is_no_new_write(now.asked, matcher)
    what = f"{described(now.asked)} is a write that was recorded, so it is not run again"
    if matcher.keys.same_writes(recorded[0].past, now.past):
        return f"{what}, but its recorded result no longer holds"
    earlier = _listed(writes_in(recorded[0].past, matcher.marks))
    today = _listed(writes_in(now.past, matcher.marks))
    return f"{what}. The writes before it were: {earlier}. Now they are: {today}"


def _why_it_is_no_new_write(asked: Asked, matcher: Matcher) -> str | None:
    """A model that is asked again often words a note or a message differently."""
    if not isinstance(asked, Call):
        return None
    for lane in matcher.lanes:
        for each in lane:
            if (
                isinstance(each.asked, Call)
                and each.reached_tool
                and is_reworded(each.asked, asked)
            ):
                return (
                    f"{described(asked)} differs only in its wording from the recorded write "
                    f"{brief(each.asked)}, so it is not run again"
                )
    return None


def is_reworded(recorded: Call, now: Call) -> bool:
    """Whether two calls differ only in the case or the spacing of texts, or in free text.

    Free text is a text of three words or more, beside some other argument that is the same in both.

    >>> lost = Call("refund", {"order": 7, "note": "It was lost."})
    >>> is_reworded(lost, Call("refund", {"order": 7, "note": "Lost"}))
    True
    >>> is_reworded(lost, Call("refund", {"order": 8, "note": "It was lost."}))
    False
    """
    before = recorded.args_or({})
    after = now.args_or({})
    if recorded.name != now.name or not before or before.keys() != after.keys():
        return False
    changed = [(before[name], after[name]) for name in before if before[name] != after[name]]
    for old, new in changed:
        if not (isinstance(old, str) and isinstance(new, str)):
            return False
        is_free_text = len(changed) < len(before) and max(len(old.split()), len(new.split())) > 2
        if not is_free_text and old.casefold().split() != new.casefold().split():
            return False
    return True


def _listed(calls: list[str]) -> str:
    text = "; ".join(clip(call, 120) for call in calls[-_MOST_NAMED:]) or "none"
    if len(calls) > _MOST_NAMED:
        return f"{len(calls) - _MOST_NAMED:,} earlier ones; {text}"
    return text
