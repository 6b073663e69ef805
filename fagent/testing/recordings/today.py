"""Today's exchanges, as they are made. They take the file's place if anything has changed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fagent.core.effects import Invoke, ListTools, Think
from fagent.core.messages import Call
from fagent.loop.jobs import Job
from fagent.testing.recordings import cuts
from fagent.testing.recordings.conversations import Conversation, Conversations
from fagent.testing.recordings.counterparts import question_in, question_of
from fagent.testing.recordings.exchanges import Exchange, Lane, all_lanes, asked_by
from fagent.testing.recordings.failures import cut_short
from fagent.testing.recordings.inner_prompts import sources_of
from fagent.testing.recordings.masks import Masks
from fagent.testing.recordings.pasts import Pasts
from fagent.testing.recordings.playback import answer_for, without_split_secrets

_REPLAYED = ("events", "inner", "steers", "cancelled", "max_chars", "sources", "unverified")


class Step(NamedTuple):
    """A job, today's exchange for it, and the conversation that both belong to."""

    job: Job
    now: Exchange
    conversation: Conversation


class Today:
    """Is told of each job's beginning and end."""

    def __init__(self, masks: Masks, pasts: Pasts) -> None:
        self.optional = False  # whether the exchanges from now on may be left unused
        self._masks = masks
        self._pasts = pasts
        self._conversations = Conversations(masks)
        self._jobs_inside: defaultdict[Exchange, list[Job]] = defaultdict(list)
        self._under_way: dict[Exchange, Conversation] = {}  # real jobs, which runs may be inside
        self._may_be_dropped: dict[Exchange, Job] = {}  # real jobs that nobody may wait for

    @property
    def is_empty(self) -> bool:
        """Whether no job has begun."""
        return not self._conversations.inside[None]

    def begin(self, job: Job, parent: Exchange | None) -> Step:
        """Note a job, which has no answer yet. `parent` is the exchange that it runs inside."""
        conversation = self._conversations.of(job, parent)
        asked = asked_by(job)
        now = Exchange(asked, case=conversation.case, optional=self.optional)
        if isinstance(asked, Think):
            now.question = self._question_unless_sent(job, asked)
        elif not isinstance(asked, ListTools):
            now.past = self._pasts.seen_by(job.view)
        if job.written is not None and job.validated is not None:
            self._pasts.note(job.written, job.validated.call.arguments)
        if parent is not None:
            self._jobs_inside[parent].append(job)
            conversation.outer = self._under_way.get(parent)
        conversation.add(now, job)
        return Step(job, now, conversation)

    def _question_unless_sent(self, job: Job, think: Think) -> str:
        if job.consults or think.messages is job.state.messages:
            return ""
        question = question_of(job, think, self._masks)
        return "" if question == question_in(think.messages, self._masks) else question

    def replay(self, step: Step, recorded: Exchange) -> None:
        """Note that a job gets a recorded answer. If it is a write, it has then been skipped."""
        job, now, conversation = step
        now.answer = answer_for(job, recorded, self._masks)
        for name in _REPLAYED:
            setattr(now, name, getattr(recorded, name))
        self._note_doubt(now)
        if job.read_only or not now.took_effect:
            return
        if job.open is not None and isinstance(now.asked, Call):
            self._pasts.note_skipped(now.asked)
        else:
            conversation.skipped_effects.append(now.asked)
        outer = conversation.outer
        while outer is not None:  # the tool that made this run has not done all its work either
            outer.skipped_effects.append(now.asked)
            outer = outer.outer

    def run(self, step: Step) -> None:
        """Note that a job is done for real."""
        self._under_way[step.now] = step.conversation
        self._may_be_dropped[step.now] = step.job

    def end(self, step: Step) -> None:
        """Note that a job that was done for real has ended, well or not."""
        job, now, _ = step
        del self._under_way[now]
        if not now.cancelled:
            del self._may_be_dropped[now]
        self._note_doubt(now)
        inner = self._jobs_inside.pop(now, None)
        if isinstance(job.effect, Invoke):
            if cuts.was_cut(now.answer):
                now.max_chars = job.target.options.max_chars
            if inner:
                now.sources = sources_of(job, inner, self._masks)

    def _note_doubt(self, now: Exchange) -> None:
        if isinstance(now.asked, Call) and now.took_effect and getattr(now.answer, "error", True):
            self._pasts.note_doubt(now.asked)

    def lanes(self, recorded: Sequence[Lane]) -> list[Lane]:
        """Today's exchanges as they are to be stored, given those that they replace."""
        for exchange, job in self._may_be_dropped.items():
            if job.dropped:
                exchange.answer = cut_short(job.began and not isinstance(job.effect, Think))
                exchange.cancelled = False
        lanes = self._conversations.lanes(list(all_lanes(recorded)))
        for lane in all_lanes(lanes):
            for exchange in lane:
                if exchange.events:
                    exchange.events = without_split_secrets(list(exchange.events), self._masks)
        return lanes
