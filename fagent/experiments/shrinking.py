"""`shrink`: what in the context causes this reply?"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fagent import (
    Agent,
    Consult,
    Decision,
    Message,
    ModelError,
    Reply,
    State,
    Think,
    Trace,
    UsageError,
    agent_within,
    concurrently,
    innermost,
    perform,
    progress_bar,
    sent,
    within,
)
from fagent.experiments.calls import Allowance, model_replies, require_samples
from fagent.experiments.scorers import is_true

Part = tuple[str, int]  # "paragraph", "tool" or "exchange", and its place among those of its kind


def shrink(
    agent: Agent[Any],
    trace: Trace[Any],
    index: int,
    still: Callable[[Any], object],
    *,
    samples: int = 3,
    max_calls: int = 2000,
    concurrency: int = 8,
) -> Think:
    """The request behind the reply `trace[index]`, less each part that is not needed to get it.

    A part is a paragraph of the system prompt, a tool, or an exchange: a message, with the results
    of its calls. It is needed if, without it, `still(reply)` holds in none of `samples` replies.
    The current question stays. At `max_calls`, the result is the smallest request found so far.

    >>> from fagent import Finish, run
    >>> model = lambda think: Finish("Arr!" if "pirate" in think.system else "Hello.")
    >>> agent = Agent(model, system="Be brief.\\n\\nTalk like a pirate.\\n\\nBe kind.")
    >>> shrink(agent, run(agent, "Hi"), -1, lambda reply: reply.text == "Arr!").system
    'Talk like a pirate.'
    """
    require_samples(samples)
    path, reply = innermost(trace[index])
    if not isinstance(reply, Reply):
        raise UsageError(
            f"trace[{index}] is a {type(reply).__name__}, and no reply of a model. "
            f"The replies are at {model_replies(trace)[:50]}."
        )
    top = trace.states[index % len(trace)]
    state = within(top, path)
    speaker = agent_within(agent, top, path).speaker(state)
    parts = _Parts.of(sent(top, trace[index]), state)
    model_alone = speaker.replace(tools=(), rules=())

    def reproduces(think: Think) -> bool:
        # As a `Consult`, the request goes as it is, and a test's recording sees it.
        return _holds(still, perform(Consult(think), state, model_alone))

    search = _Search(parts, reproduces, samples, Allowance(max_calls), concurrency)
    if not search.is_enough(search.kept):
        raise UsageError(
            f"With the whole request, still(reply) held in none of {search.allowance.used} "
            "replies, so there is nothing to shrink. Check still, or give more samples."
        )
    with progress_bar("parts", len(search.kept)) as advance:
        search.remove_all_it_can(advance)
    return parts.request(search.kept)


def _holds(still: Callable[[Any], object], reply: Decision) -> bool:
    """A smaller request may get another kind of reply, such as an answer that has no `calls`."""
    try:
        return is_true(still(reply))
    except AttributeError as error:
        if error.obj is reply and error.name in ("calls", "reason"):
            return False
        raise


@dataclass(frozen=True)
class _Parts:
    """A request, cut into the parts that may go."""

    whole: Think
    paragraphs: list[str]
    exchanges: list[list[Message]]
    question: int | None  # the exchange that stays

    @classmethod
    def of(cls, think: Think, state: State) -> "_Parts":
        paragraphs = [text for text in re.split(r"\n\s*\n", think.system) if text.strip()]
        exchanges: list[list[Message]] = []
        for message in think.messages:
            if message.role == "tool" and exchanges:
                exchanges[-1].append(message)
            else:
                exchanges.append([message])
        return cls(think, paragraphs, exchanges, _question_among(exchanges, state))

    def all(self) -> list[Part]:
        return [
            *(("paragraph", place) for place in range(len(self.paragraphs))),
            *(("tool", place) for place in range(len(self.whole.tools))),
            *(
                ("exchange", place)
                for place in range(len(self.exchanges))
                if place != self.question
            ),
        ]

    def request(self, parts: frozenset[Part]) -> Think:
        kept = parts | {("exchange", self.question)}

        def only_kept(kind: str, items: Sequence[Any]) -> list[Any]:
            return [item for place, item in enumerate(items) if (kind, place) in kept]

        paragraphs = only_kept("paragraph", self.paragraphs)
        exchanges = only_kept("exchange", self.exchanges)
        return replace(
            self.whole,
            system=self.whole.system if paragraphs == self.paragraphs else "\n\n".join(paragraphs),
            tools=tuple(only_kept("tool", self.whole.tools)),
            messages=tuple(message for exchange in exchanges for message in exchange),
        )


def _question_among(exchanges: Sequence[Sequence[Message]], state: State) -> int | None:
    """The current question's place. If a rule rewrote it, it is the user's last message."""
    asked = [
        place
        for place, (first, *_) in enumerate(exchanges)
        if first.role == "user" and not (first.note or first.steering)
    ]
    current = [place for place in asked if exchanges[place][0].at == state.question_index]
    return max(current or asked, default=None)


@dataclass
class _Search:
    parts: _Parts
    reproduces: Callable[[Think], bool]
    samples: int
    allowance: Allowance
    concurrency: int
    kept: frozenset[Part] = field(init=False)  # the smallest request that has reproduced
    _known: dict[frozenset[Part], bool] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.kept = frozenset(self.parts.all())

    def remove_all_it_can(self, on_settled: Callable[[], None]) -> None:
        """One part may be needed only while another is there, so go on until no part can go."""
        self._remove_from(self.parts.all(), on_settled, holds_a_needed_part=False)
        size = None
        while size != len(self.kept):
            size = len(self.kept)
            for part in sorted(self.kept):
                self._remove([part])

    def _remove_from(
        self, group: Sequence[Part], on_settled: Callable[[], None], holds_a_needed_part: bool
    ) -> bool:
        """Remove the whole group, or else what can go of each half. Says whether all of it went."""
        all_went = not holds_a_needed_part and self._remove(group)
        if all_went or len(group) <= 1:
            for _ in group:
                on_settled()
            return all_went
        middle = len(group) // 2
        first_half_went = self._remove_from(group[:middle], on_settled, holds_a_needed_part=False)
        self._remove_from(group[middle:], on_settled, holds_a_needed_part=first_half_went)
        return False

    def _remove(self, group: Sequence[Part]) -> bool:
        rest = self.kept.difference(group)
        if self.is_enough(rest):
            self.kept = rest
        return self.kept == rest

    def is_enough(self, parts: frozenset[Part]) -> bool:
        """Whether these parts reproduce the reply. One sample goes first, as it may settle it."""
        if parts not in self._known:
            self._known[parts] = self._any_of(1, parts) or self._any_of(self.samples - 1, parts)
        return self._known[parts]

    def _any_of(self, samples: int, parts: frozenset[Part]) -> bool:
        requests = [self.parts.request(parts) for _ in range(samples) if self.allowance.take()]
        try:
            return any(concurrently(self.reproduces, requests, self.concurrency))
        except ModelError as error:
            # A provider may refuse a cut request, such as one that does not open with the user.
            if error.status in (400, 422) and parts != self.kept:
                return False
            raise
