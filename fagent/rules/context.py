"""Rules on what the model is sent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fagent.core.decisions import Compact, Decision, Finish, Halt
from fagent.core.effects import Consult, Then, Think
from fagent.core.errors import UsageError
from fagent.core.messages import Message
from fagent.core.rules import Rule
from fagent.core.state import State
from fagent.core.values import evolve, frozen
from fagent.models.base import Model
from fagent.models.settings import merged_settings
from fagent.rules.base import On


def estimate_tokens(message: Message) -> int:
    """A rough count that needs no tokenizer: three bytes a token, and a thousand an image."""
    text = message.content + "".join(call.name + call.arguments for call in message.calls)
    return 4 + len(text.encode("utf-8", "replace")) // 3 + 1000 * len(message.images)


def window(
    messages: int | None = None,
    *,
    tokens: int | None = None,
    count: Callable[[Message], int] = estimate_tokens,
) -> Rule:
    """Send only the latest messages that fit. The state keeps them all.

    The current question and the latest reply with its results are always sent, and a call is never
    parted from its result.
    """
    return On(Think, partial(_window, _Room(messages, tokens, count)))


@dataclass(frozen=True)
class _Room:
    messages: int | None
    tokens: int | None
    count: Callable[[Message], int]

    def __post_init__(self) -> None:
        limits = [limit for limit in (self.messages, self.tokens) if limit is not None]
        if not limits or min(limits) < 1:
            raise UsageError("Give messages= or tokens=, as a number above zero.")

    def cut(self, messages: Sequence[Message], question: int) -> int:
        """Where the longest tail begins that fits beside the message at `question`."""
        cut, counted = len(messages), self.tokens is not None
        taken, size = 1, self.count(messages[question]) if counted else 0
        for at in reversed(range(len(messages))):
            message = messages[at]
            if at != question:
                taken, size = taken + 1, size + (self.count(message) if counted else 0)
            over = taken > (self.messages or taken) or size > (self.tokens or size)
            if over and cut < len(messages):
                break
            # Providers want a conversation to open with the user.
            if at == 0 or message.role == "user" or (message.role != "tool" and at > question):
                cut = at
        return cut


def _window(room: _Room, state: State, think: Think) -> Think:
    messages = think.messages
    if not messages:
        return think
    question = _question(state, messages)
    cut = room.cut(messages, question)
    if cut == 0:
        return think
    kept = [question] * (question < cut) + list(range(cut, len(messages)))
    return evolve(think, messages=tuple(map(messages.__getitem__, kept)))


def _question(state: State, messages: Sequence[Message]) -> int:
    """The current question's place among messages that an earlier rule may have changed."""
    at: int = state.question_index
    if at < len(messages) and messages[at].at == at:
        return at
    asked = (i for i, m in reversed(list(enumerate(messages))) if m.role == "user" and not m.note)
    return next(asked, 0)


def compact(
    messages: int | None = None,
    *,
    tokens: int | None = None,
    count: Callable[[Message], int] = estimate_tokens,
    model: Model | str | None = None,
    prompt: str = "Summarise this conversation for whoever carries it on. Keep every fact, "
    "figure, decision and open task. Reply with the summary alone.",
) -> Rule:
    """When the history outgrows a limit, a model summarises all but the latest half of it.

    It applies after the other rules, and summarises only what they let the model see.
    """
    halves = (limit and max(limit // 2, 1) for limit in (messages, tokens))
    rooms = _Room(messages, tokens, count), _Room(*halves, count=count)  # type: ignore[misc, arg-type]
    return On(Think, partial(_compact, *rooms, model, prompt), last=True)


def _compact(full: _Room, half: _Room, model: Any, prompt: str, state: State, think: Think) -> Any:
    history, question = state["messages"], state.question_index
    if not history or full.cut(history, question) == 0:
        return think
    upto, whole = half.cut(history, question), len(think.messages) == len(history)
    old = think.messages[:upto] if whole else [m for m in think.messages if 0 <= m.at < upto]
    if not old or all(at == question or (at == 0 and history[0].note) for at in range(upto)):
        return think  # only the last summary and the question: nothing would be gained
    log = "\n".join(
        f"{m.role}: {m.content}" + "".join(f" [calls {c.name} {c.arguments}]" for c in m.calls)
        for m in old
    )
    settings = think.settings.discard("tool_choice")
    ask = Think(prompt, [Message("user", log)], (), model or think.model, settings, turn=think.turn)
    return Then(Consult(ask), partial(_summarised, upto))


def _summarised(upto: int, reply: Decision) -> Decision:
    if isinstance(reply, Finish):
        return Compact(reply.text, upto)
    return Halt("the model gave no summary to compact the history with")


def choose(
    *,
    system: Callable[[State], str] | None = None,
    tools: Callable[[State], Sequence[str]] | None = None,
    model: Callable[[State], Model | str] | None = None,
    settings: Callable[[State], dict[str, Any]] | None = None,
) -> Rule:
    """Choose parts of each request from the state. A tool that is left out cannot be called."""
    given = {"system": system, "tools": tools, "model": model, "settings": settings}
    return On(Think, partial(_choose, {name: f for name, f in given.items() if f is not None}))


def _choose(choosers: dict[str, Any], state: State, think: Think) -> Think:
    chosen = {name: chooser(state) for name, chooser in choosers.items()}
    if "tools" in chosen:
        names = set(chosen["tools"])
        chosen["tools"] = tuple(spec for spec in think.tools if spec.name in names)
    if "settings" in chosen:
        chosen["settings"] = frozen(merged_settings(think.settings, chosen["settings"]), "settings")
    return evolve(think, **chosen)
