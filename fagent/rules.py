"""Rules: pure functions `(state, effect) -> Effect | Decision`, given to `Agent(rules=[...])`.

A rule passes its effect on, rewrites it, answers in its place, or wraps it in `Then`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from fagent.core.decisions import Act, Compact, Decision, Finish, Halt, Hold, Observe, Reject
from fagent.core.effects import Consult, Effect, Invoke, Rule, Then, Think, through
from fagent.core.errors import UsageError
from fagent.core.messages import Call, Message
from fagent.core.state import State, slot_of, spent
from fagent.core.values import evolve, json_text, plain
from fagent.models.base import Model
from fagent.tools.table import table_of

Check = Callable[[str], str | None]  # gives the objection to a text, or None


@dataclass(frozen=True)
class _On:
    """A rule for some kinds of effect. It takes what any rule returns, so rules nest as calls."""

    kinds: type | tuple[type, ...]
    function: Rule
    tools: frozenset[str] = frozenset()  # `Agent` checks that it has them

    def __call__(self, state: State, effect: Effect) -> Effect | Decision:
        if type(effect) is Then:
            return through(self, state, effect)
        return self.function(state, effect) if isinstance(effect, self.kinds) else effect


def chain(*rules: Rule) -> Rule:
    """One rule that applies several, in order, until one answers."""
    tools = frozenset(name for rule in rules for name in getattr(rule, "tools", ()))
    return _On(object, partial(_chain, rules), tools)


def _chain(rules: Sequence[Rule], state: State, effect: Effect) -> Effect | Decision:
    for rule in rules:
        effect = through(rule, state, effect)
    return effect


# Spending


def budget(
    *,
    tokens: int | None = None,
    calls: int | None = None,
    tool_calls: int | None = None,
    dollars: float | None = None,
    wrap_up: bool = False,
) -> Rule:
    """Halt once the run, with its sub-agents, has spent this much. `calls` counts model calls.

    To lift it, run on with a larger budget. With `wrap_up`, the model first gets one turn without
    tools, and its answer carries the reason. Money that cannot be counted halts the run too.
    """
    limits = {"tokens": tokens, "calls": calls, "tool_calls": tool_calls, "dollars": dollars}
    if all(limit is None for limit in limits.values()):
        raise UsageError("budget needs one of tokens=, calls=, tool_calls= and dollars=.")
    return _On((Think, Invoke), partial(_budget, limits, wrap_up))


def _budget(limits: dict[str, Any], wrap_up: bool, state: State, effect: Any) -> Any:
    leaf = effect
    while isinstance(leaf, Invoke) and leaf.inner is not None:
        leaf = leaf.inner
    reason = next(_overspent(limits, state, thinks=isinstance(leaf, Think)), None)
    if reason is None:
        return effect
    if wrap_up and isinstance(effect, Invoke):
        return Observe(effect.call.id, f"Not run to its end: {reason}.", error=True)
    # The last turn is for work in hand: a new question on a spent budget gets none.
    if not wrap_up or state["steps"] == 0:
        return Halt(reason)
    last = Message("user", "The budget is spent. Give your best answer now.", note=True)
    final = evolve(effect, tools=(), messages=(*effect.messages, last))
    return Then(final, partial(_wrapped_up, reason))


def _overspent(limits: dict[str, Any], state: State, thinks: bool) -> Iterator[str]:
    usage, (calls, tool_calls) = state["usage"], spent(state)
    if limits["tool_calls"] is not None and tool_calls > limits["tool_calls"]:
        yield f"the budget of {limits['tool_calls']} tool calls is spent"
    if thinks:  # the calls of a reply that is paid for still run
        if limits["dollars"] is not None and usage and usage.cost is None:
            yield "the model's price is unknown, so the budget in dollars cannot be kept"
        used = {"tokens": usage.tokens, "calls": calls, "dollars": usage.dollars or 0}
        for unit, amount in used.items():
            if limits[unit] is not None and amount >= limits[unit]:
                yield f"the budget of {limits[unit]} {unit} is spent"


def _wrapped_up(reason: str, reply: Decision) -> Decision:
    return evolve(reply, reason=reason) if isinstance(reply, Finish) else Halt(reason)


# Context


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
    return _On(Think, partial(_window, _Room(messages, tokens, count)))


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
    at: int = state["question"]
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
    """When the history outgrows a limit, a model summarises all but the latest half of it."""
    halves = (limit and max(limit // 2, 1) for limit in (messages, tokens))
    rooms = _Room(messages, tokens, count), _Room(*halves, count=count)  # type: ignore[misc, arg-type]
    return _On(Think, partial(_compact, *rooms, model, prompt))


def _compact(full: _Room, half: _Room, model: Any, prompt: str, state: State, think: Think) -> Any:
    history, question = state["messages"], state["question"]
    if not history or full.cut(history, question) == 0:
        return think
    old = history[: half.cut(history, question)]
    if all(message.at == question or (message.note and message.at == 0) for message in old):
        return think  # only the last summary and the question: nothing would be gained
    log = "\n".join(
        f"{m.role}: {m.content}" + "".join(f" [calls {c.name} {c.arguments}]" for c in m.calls)
        for m in old
    )
    settings = think.settings.discard("tool_choice")
    ask = Think(prompt, [Message("user", log)], (), model or think.model, settings, turn=think.turn)
    return Then(Consult(ask), partial(_summarised, len(old)))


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
    return _On(Think, partial(_choose, {name: f for name, f in given.items() if f is not None}))


def _choose(choosers: dict[str, Any], state: State, think: Think) -> Think:
    chosen = {name: chooser(state) for name, chooser in choosers.items()}
    if "tools" in chosen:
        names = set(chosen["tools"])
        chosen["tools"] = tuple(spec for spec in think.tools if spec.name in names)
    if "settings" in chosen:
        chosen["settings"] = think.settings.update(chosen["settings"])
    return evolve(think, **chosen)


# Calls


def approval(
    *tools: Any, when: Callable[[Call], object] | None = None, reason: str = "needs approval"
) -> Rule:
    """Hold calls to these tools (by name or by function), or to any tool, when `when(call)`.

    A predicate that raises holds the call. It sees the arguments as the model wrote them.
    """
    if not tools and when is None:
        raise UsageError("approval needs tools to hold, or when=.")
    names = [name for t in tools for name in ([t] if isinstance(t, str) else table_of([t]).tools)]
    if tools and not names:
        raise UsageError("approval takes tools, not a source of them. Name them, or use when=.")
    return _On(Invoke, partial(_approval, frozenset(names), when, reason), frozenset(names))


def _approval(names: frozenset[str], when: Any, reason: str, state: State, effect: Invoke) -> Any:
    call, slot = effect.call, slot_of(state, effect.call.id)
    passed = slot is not None and (slot.approved or slot.child is not None)
    if passed or (names and call.name not in names):
        return effect
    if not call.readable:
        return Observe(call.id, f"The arguments for {call.name} are not a valid JSON object.", True)
    try:
        return Hold(call.id, reason) if when is None or when(call) else effect
    except Exception as error:
        return Hold(call.id, f"{reason} (the check failed: {error!r})")


def no_repeats(times: int = 1, *, within: int = 50) -> Rule:
    """Refuse a call made `times` already for this question, in the last `within` messages."""
    return _On(Invoke, partial(_no_repeats, times, within))


def _no_repeats(times: int, within: int, state: State, effect: Invoke) -> Any:
    call, messages = effect.call, state["messages"]
    recent = range(max(state["question"], len(messages) - within), len(messages))
    same, made = _canonical(call), 0
    for other in (other for at in recent for other in messages[at].calls):
        if other.id == call.id:
            break
        made += other.name == call.name and _canonical(other) == same
    if made < times:
        return effect
    text = "Not run: you have made this very call already. Use its result, or try something else."
    return Observe(call.id, text, error=True)


@lru_cache(maxsize=256)
def _canonical(call: Call) -> str:
    return json_text(plain(call.args)) if call.readable else call.arguments


def on_interrupted(decide: Callable[[Call], str | bool | None]) -> Rule:
    """Settle a call that began before a crash and has no result, in a person's place.

    `decide` gives the call's result as text, True to run it again, False to fail it, or None to
    leave it to a person.
    """
    return _On(Invoke, partial(_on_interrupted, decide))


def _on_interrupted(decide: Any, state: State, effect: Invoke) -> Any:
    verdict = decide(effect.call) if effect.interrupted else None
    if verdict is None or verdict is True:
        return evolve(effect, interrupted=False) if verdict else effect
    failed = "Interrupted with an unknown outcome, and not run again."
    return Observe(effect.call.id, failed if verdict is False else verdict, error=verdict is False)


# Guards


def guard_input(check: Check) -> Rule:
    """Halt on a question that `check` objects to. No model sees it, then or later."""
    return _On(Think, partial(_guard_input, check))


def _guard_input(check: Check, state: State, think: Think) -> Any:
    messages, question = state["messages"], state["question"]
    if question >= len(messages) or (state["steps"] and not state["setup"].via):
        return think
    first = question  # a turn may have stopped before its question was checked
    while first and messages[first - 1].role == "user" and not messages[first - 1].note:
        first -= 1
    for at in range(first, question + 1):
        if objection := check(messages[at].content):
            return Halt(f"the question was refused: {objection}", withdraw=question + 1 - at)
    return think


def guard_answer(check: Check) -> Rule:
    """Send an answer that `check` objects to back to the model. It is not kept or streamed."""
    return _On(Think, partial(_guard_answer, check))


def _guard_answer(check: Check, state: State, think: Think) -> Then:
    return Then(think, partial(_checked, check))


def _checked(check: Check, reply: Decision) -> Decision:
    if isinstance(reply, Finish) and (objection := check(reply.text)):
        return Reject(f"Your answer was refused: {objection}")
    if isinstance(reply, Act | Reject) and reply.text and check(reply.text):
        return evolve(reply, text="", raw="", opaque=None)
    return reply
