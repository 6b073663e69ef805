"""`Player`: it stands between `perform` and the world, and decides what becomes of each job.

While a conversation asks what was recorded, it gets the recorded answers. At its first change:

    replay    raises `Divergence`
    accept    gives a changed request the reply of its counterpart, and raises for anything else
    heal      asks the model from there on, and keeps law 14 for the tools

To record is to heal an empty recording.
"""

import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import ClassVar, Literal, NoReturn

from fagent.core.decisions import Decision, Listed, Observe, Reply
from fagent.core.effects import Invoke, ListTools, Think
from fagent.core.errors import UsageError
from fagent.core.messages import Call
from fagent.core.values import evolve
from fagent.loop.clashes import without_clashes
from fagent.loop.interceptors import Emit, Proceed
from fagent.loop.jobs import Concluded, Job
from fagent.render.diff import Change
from fagent.testing.divergence import Divergence
from fagent.testing.recordings import cuts, safety
from fagent.testing.recordings.conversations import Conversation
from fagent.testing.recordings.counterparts import Counterparts, as_recorded, tools_gone
from fagent.testing.recordings.exchanges import (
    Custom,
    Exchange,
    Failure,
    UnrecordedRequest,
    described,
)
from fagent.testing.recordings.explaining import changes_between, step_of, why_missing
from fagent.testing.recordings.files import Recording
from fagent.testing.recordings.inner_prompts import changed_sources
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.matching import Matcher
from fagent.testing.recordings.options import Advice, Live, checked_live
from fagent.testing.recordings.pasts import Marks, Pasts
from fagent.testing.recordings.playback import NotCutShort, answer_for, capture, play_back
from fagent.testing.recordings.today import Step, Today

# Where a divergence is in the recording, what to say of it, and what has changed
Cause = tuple[Exchange | None, str, Sequence[Change]]


class Player:
    """An interceptor that answers from a recording, and notes today's exchanges."""

    jobs_played: ClassVar[int] = 0  # by all players, so that pytest can tell if a test used none

    def __init__(
        self,
        recording: Recording,
        mode: Literal["replay", "accept", "heal"],
        live: Live,
        masks: Masks,
        advice: Advice,
        pasts: Pasts,
    ) -> None:
        self.mode = mode
        self.live = checked_live(live)
        self.masks = masks
        self.advice = advice
        self.pasts = pasts
        self.today = Today(masks, pasts)
        self.divergences: list[Divergence] = []  # the code under test may swallow them
        self.changed = False  # the file should be written again
        # For a test that has no recording: it finds one that begins with a given exchange.
        self.adopt: Callable[[Step], Recording | None] | None = None
        self._marks = Marks()
        self._parent = ContextVar[Exchange | None]("parent", default=None)  # of a run in a tool
        self._lock = threading.RLock()
        self._load(recording)

    def _load(self, recording: Recording) -> None:
        self.matcher = Matcher(recording.lanes, self.masks, self._marks)
        self._asks_everything = recording.unverified and self.mode == "heal"
        self.unverified = recording.unverified and not self._asks_everything
        self.changed = self._asks_everything
        if recording.lanes and self.mode != "heal" and isinstance(self.live, frozenset):
            known = self.matcher.tools() if self.live else set()
            if unknown := sorted(self.live - known):
                raise UsageError(
                    f"live= names {unknown}, but the recorded tools are {sorted(known)}."
                )

    @cached_property
    def _counterparts(self) -> Counterparts:
        return Counterparts(self.matcher)

    async def __call__(self, job: Job, emit: Emit | None, proceed: Proceed) -> Decision | Concluded:
        __tracebackhide__ = True
        with self._lock:
            step = self._begin(job)
            recorded = self._recorded(step)
            is_replayed = recorded is not None and not self._is_live(job)
            if recorded is not None and is_replayed:
                self.today.replay(step, recorded)
            else:
                self.today.run(step)
        if recorded is not None and is_replayed:
            return await self._replayed(step, recorded, emit)
        try:
            inner_case = step.conversation.inner_case
            answer = await capture(job, step.now, emit, proceed, self._parent, inner_case)
        finally:
            with self._lock:
                self.today.end(step)
        with self._lock:
            return self._after_running(step, recorded, answer)

    def finish(self) -> None:
        """Raise the first divergence, if there was one. An unused exchange is one."""
        __tracebackhide__ = True
        if self.divergences:
            raise self.divergences[0]
        unused = [] if self.live == "model" else self.matcher.unused()
        if unused:
            what = f"{described(unused[0].asked)} is recorded, and was left unused"
            if len(unused) > 1:
                what += f", with {len(unused) - 1:,} more"
            self._leave(Conversation(), lambda: (unused[0], what, ()))

    def _begin(self, job: Job) -> Step:
        Player.jobs_played += 1
        # To read the environment is slow, and a call has only what the reply before it had.
        if not isinstance(job.effect, Invoke) and self.masks.refresh():
            self.matcher.index()
        if self._marks.learn(job):
            self.matcher.keys.forget_writes()
        step = self.today.begin(job, self._parent.get())
        if self.adopt is not None and not isinstance(job.effect, ListTools):
            self._load(self.adopt(step) or Recording())
            self.adopt = None
        if self._asks_everything:
            step.conversation.has_left = True
        self.matcher.recognise(job)
        return step

    def _is_live(self, job: Job) -> bool:
        """Whether the user has asked for this job to be done for real."""
        effect = job.effect
        if self.live == "tools":
            return not isinstance(effect, Think)
        if self.live == "model":
            # A call with a problem reaches no tool, and a new model may well make one.
            return isinstance(effect, Think) or job.problem is not None
        return isinstance(effect, Invoke) and effect.call.name in self.live

    # Finding the recorded answer

    def _recorded(self, step: Step) -> Exchange | None:
        """The exchange that answers a job. None if the job may be done for real instead."""
        __tracebackhide__ = True
        job, now, conversation = step
        if self.adopt is not None:  # to list tools costs nothing, and does not say whose test it is
            return None
        found = None
        if self.live != "model" and not conversation.has_left:
            found = self._in_step(step)
            if found is None:
                self._leave(conversation, partial(self._why_missing, step), step)
        if found is None and isinstance(now.asked, Think):
            self._counterparts.find_lane(job, now.asked, conversation)
        elif found is None and not self._is_live(job):
            found = self._after_leaving(step)
        if found is not None and found.concluded:
            self._require_same_thens(step, found)
        if found is not None and isinstance(job.effect, Invoke) and not self._is_live(job):
            return self._checked_result(step, found)
        return found

    def _in_step(self, step: Step) -> Exchange | None:
        __tracebackhide__ = True
        job, now, conversation = step
        fits = partial(safety.fits_in_step, step, self.matcher, self.mode == "heal")
        found = self.matcher.take(now.asked, conversation, fits) or self._unrecorded(step)
        if found is None and self.mode == "accept" and isinstance(now.asked, Think):
            found = self._counterparts.to_accept(job, now.asked, conversation)
            if found is not None:
                if gone := tools_gone(found, now.asked):
                    what = f"the reply to {described(now.asked)} calls {gone[0]}, which is gone"
                    self._fail((found, what, ()), self.advice.fix)
                self.matcher.use(found, conversation)
                self.changed = self.unverified = True
        return found

    def _unrecorded(self, step: Step) -> Exchange | None:
        job, now, conversation = step
        if not (job.thens or job.consults or isinstance(now.asked, Custom)):
            return None
        place = UnrecordedRequest(job.scope.path, job.state.turn, job.state.data)
        return self.matcher.take(place, conversation)

    def _after_leaving(self, step: Step) -> Exchange | None:
        """The result for a call that follows a reply which was not replayed (law 14)."""
        __tracebackhide__ = True
        job, now, conversation = step
        is_harmless = job.problem is not None or isinstance(job.effect, ListTools)
        if self.mode == "heal" and is_harmless:
            return None
        found = self.matcher.after_same_writes(now, conversation) or self._unrecorded(step)
        if found is None:
            self._leave(conversation, partial(self._why_missing, step), step)
            self._require_safe(step, None)
        return found

    def _require_same_thens(self, step: Step, recorded: Exchange) -> None:
        """A trace has only what rules made of an answer, so all of those rules must remain."""
        __tracebackhide__ = True
        if not isinstance(recorded.answer, Reply | Observe):
            return
        if len(step.job.thens) < max(recorded.answer.thens, 1):
            what = (
                f"rules changed the answer to {described(step.now.asked)}, and one of them is gone"
            )
            self._fail((recorded, what, ()), self.advice.fix)

    def _checked_result(self, step: Step, recorded: Exchange) -> Exchange | None:
        """The recorded result, if what a replay can know of its tool has not changed."""
        __tracebackhide__ = True
        job, now, conversation = step
        if job.problem is not None:
            return self._checked_refusal(step, recorded)
        checked: Exchange | None = recorded
        changed = changed_sources(recorded.sources, job, self.masks)
        if changed and self.mode == "accept":
            self.changed = self.unverified = True
            checked = evolve(recorded, sources={**recorded.sources, **changed}, unverified=True)
        elif changed or (recorded.unverified and self.mode == "heal"):
            what = (
                f"the run inside {described(now.asked)} has changed, through {', '.join(changed)}"
            )
            self._leave(conversation, lambda: (recorded, what, ()), can_accept=True)
            checked = None
        if checked is not None:
            checked = self._under_todays_limit(step, checked, recorded)
        if checked is None:
            self._require_safe(step, recorded)
        return checked

    def _checked_refusal(self, step: Step, recorded: Exchange) -> Exchange | None:
        """Only a changed schema can be accepted, so only then is a call checked against it."""
        __tracebackhide__ = True
        if self.mode == "accept" and self.changed and recorded.reached_tool:
            what = f"{described(step.now.asked)} is no longer valid: {step.job.problem}"
            self._fail((recorded, what.rstrip("."), ()), self.advice.fix)
        return recorded

    def _under_todays_limit(self, step: Step, result: Exchange, at: Exchange) -> Exchange | None:
        __tracebackhide__ = True
        limit = step.job.target.options.max_chars
        if not cuts.would_be_cut_otherwise(result, limit):
            return result
        content = cuts.cut_anew(result.answer.content, limit)
        if content is not None and self.mode == "accept":
            self.changed = self.unverified = True
        elif content is None or self.live != "model":
            what = f"the result of {described(step.now.asked)} changes under max_chars={limit:,}"
            self._leave(step.conversation, lambda: (at, what, ()), can_accept=content is not None)
        if content is None:
            return None
        return evolve(result, answer=evolve(result.answer, content=content), max_chars=limit)

    # Answering

    async def _replayed(
        self, step: Step, recorded: Exchange, emit: Emit | None
    ) -> Decision | Concluded:
        __tracebackhide__ = True
        try:
            answer = await play_back(step.job, step.now, emit, self.masks)
        except NotCutShort:
            what = f"{described(step.now.asked)} was cut short when it was recorded, and is not now"
            self._fail((recorded, what, ()), "Cut the run short again, or record it afresh.")
        return Concluded(answer) if recorded.concluded else answer

    def _after_running(self, step: Step, recorded: Exchange | None, answer: Decision) -> Decision:
        __tracebackhide__ = True
        job, now, conversation = step
        if isinstance(now.asked, Think) and isinstance(answer, Reply) and self.mode == "heal":
            return self._keeping_recorded(step, now.asked, answer)
        if recorded is None or recorded.concluded or isinstance(recorded.answer, Failure):
            return answer  # there is no original to compare with
        before = without_clashes(job, answer_for(job, recorded, self.masks), job.state)
        changes = changes_between(before, without_clashes(job, answer, job.state), self.masks)
        can_accept = bool(changes) and _differs_only_in_what_is_sent(before, answer)
        if can_accept and self.mode == "accept":
            self.changed = self.unverified = True
        elif changes:
            what = f"the result of {described(now.asked)} has changed"
            self._leave(conversation, lambda: (recorded, what, changes), can_accept=can_accept)
        return answer

    def _keeping_recorded(self, step: Step, think: Think, reply: Reply) -> Decision:
        job, now, conversation = step
        recorded = self._counterparts.with_same_calls(reply, conversation)
        if recorded is None or not isinstance(recorded.asked, Think):
            return reply
        old = answer_for(job, recorded, self.masks)
        kept = as_recorded(reply, think, old, recorded.asked)
        now.answer = kept
        if kept == old and (now.events is None) == (recorded.events is None):
            now.events = recorded.events
        return kept

    # Leaving the recording

    def _leave(
        self,
        conversation: Conversation,
        cause: Callable[[], Cause],
        missing: Step | None = None,
        can_accept: bool = False,
    ) -> None:
        """In `heal` the conversation goes on with the real model. In any other mode, it fails."""
        __tracebackhide__ = True
        if self.mode == "heal":
            conversation.has_left = True
            self.changed = True
            return
        asked = None if missing is None else missing.now.asked
        if missing is not None and isinstance(asked, Think):
            can_accept = self._counterparts.to_accept(missing.job, asked, conversation) is not None
        fix = self.advice.fix
        if can_accept and self.mode == "replay":
            fix += "\n" + self.advice.if_replies_can_stay
        self._fail(cause(), fix, asked if isinstance(asked, Call) else None)

    def _why_missing(self, step: Step) -> Cause:
        return why_missing(step.now, step.conversation, self.matcher, self.live != "model")

    def _require_safe(self, step: Step, recorded: Exchange | None) -> None:
        __tracebackhide__ = True
        if not self.matcher.lanes and not self.pasts.has_shared_notes:
            return  # nothing is replayed, so nothing has been skipped
        obstacle = safety.why_it_cannot_run(step, self.matcher, self.pasts)
        if obstacle is not None:
            step.conversation.has_left = True
            call = step.now.asked if isinstance(step.now.asked, Call) else None
            self._fail((recorded, obstacle, ()), self.advice.if_heal_refuses, call)

    def _fail(self, cause: Cause, fix: str, call: Call | None = None) -> NoReturn:
        __tracebackhide__ = True
        at, what, changes = cause
        index = step_of(at, self.matcher.lanes)
        error = Divergence(index, self.masks.hidden(what), changes, fix, call)
        self.divergences.append(error)
        raise error


def _differs_only_in_what_is_sent(before: Decision, answer: Decision) -> bool:
    """Whether a live answer has changed only as tools' descriptions or `max_chars` change it."""
    if isinstance(before, Observe) and isinstance(answer, Observe):
        is_same_otherwise = evolve(before, content=answer.content) == answer
        return is_same_otherwise and cuts.are_cuts_of_one_text(before.content, answer.content)
    return isinstance(answer, Listed)
