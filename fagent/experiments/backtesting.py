"""`backtest`: what would this rule have done in these runs?"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from fagent import (
    Consult,
    Decision,
    Deny,
    Effect,
    Halt,
    Hold,
    Invoke,
    Message,
    Observe,
    Reply,
    Rule,
    State,
    Then,
    Think,
    ToolSpec,
    Trace,
    Usage,
    UsageError,
    apply_rule,
    concurrently,
    innermost,
    is_decision,
    sent,
    shown_to_rules,
)
from fagent.experiments.reports import Report, Table, counted, described, trace_at
from fagent.experiments.scorers import as_traces
from fagent.rules import estimate_tokens

_PRICE_OF_CACHED = 0.1  # as a share of the full price, for the table's last row


class Fired(NamedTuple):
    """What a rule would have done in the place of `traces[run][index]`."""

    run: int
    index: int  # type: ignore[assignment]
    decision: Decision | Effect  # an effect is a `Consult`, or one of the user's own


def backtest(rule: Rule, traces: Iterable[Trace[Any]]) -> "Backtest":
    """Try a rule before each recorded decision, as if it came after the agent's own rules.

    No model or tool runs. So the result says what the rule would have done first in each run, and
    not how the model would have gone on from there.

    >>> from fagent import Act, Ask, Call
    >>> from fagent.rules import approval
    >>> trace = Trace([Ask("Pay."), Act([Call("pay", id="c1")]), Observe("c1", "Paid.")])
    >>> backtest(approval("pay"), [trace]).fired
    (Fired(run=0, index=2, decision=Hold(call_id='c1', reason='needs approval')),)
    """
    if not callable(rule):
        raise UsageError("backtest takes one rule, and then the traces. Join rules with chain.")
    traces = as_traces(traces)
    runs = concurrently(lambda run: _one_run(rule, run, traces[run]), range(len(traces)), 1, "runs")
    return Backtest(
        traces,
        fired=tuple(fired for fired, _, _ in runs if fired is not None),
        before=sum((before for _, before, _ in runs), Usage()),
        after=sum((after for _, _, after in runs), Usage()),
    )


@dataclass(frozen=True, repr=False)
class Backtest(Report):
    """Where a rule first fires in each run, and the estimated input without it and with it.

    In `before` and `after`, `cached` is the input that an earlier request of its run began with.
    """

    traces: tuple[Trace[Any], ...]
    fired: tuple[Fired, ...]
    before: Usage
    after: Usage

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each run in which the rule fired."""
        return [
            {"run": run, "index": index, "decision": described(decision)}
            for run, index, decision in self.fired
        ]

    def at(self, row: object) -> Trace[Any]:
        """A row's run, up to the point where the rule fired."""
        return trace_at(self.traces, row)

    def _parts(self) -> list[str | Table]:
        measures: dict[str, Callable[[Usage], float]] = {
            "sent": lambda usage: usage.input,
            "from a prefix cache": lambda usage: usage.cached,
            "billed, with the cache at a tenth": _billed,
        }
        totals = []
        for name, measure in measures.items():
            before = measure(self.before)
            after = measure(self.after)
            change = f"{after / before - 1:+.0%}" if before else ""
            totals.append([name, f"{before:,.0f}", f"{after:,.0f}", change])
        fired = [
            [run, index, _what_was_judged(self.traces[run], index), described(decision)]
            for run, index, decision in self.fired
        ]
        tokens: str | Table = Table(["estimated input tokens", "before", "after", "change"], totals)
        if self.before == self.after:
            tokens = f"The estimated input stays at {counted(self.before.input, 'token')}."
        return [
            f"The rule fires in {len(self.fired):,} of {counted(len(self.traces), 'run')}.",
            tokens,
            Table(["run", "index", "recorded", "with the rule"], fired),
        ]


def _what_was_judged(trace: Trace[Any], index: int) -> str:
    """The call that the rule was shown, or else the recorded decision."""
    _, effect = shown_to_rules(trace.states[index], trace[index])[-1]
    if isinstance(effect, Invoke):
        return f"{effect.call.name} {effect.call.arguments}"
    return described(trace[index])


def _billed(usage: Usage) -> float:
    return usage.input - usage.cached * (1 - _PRICE_OF_CACHED)


def _one_run(rule: Rule, run: int, trace: Trace[Any]) -> tuple[Fired | None, Usage, Usage]:
    fired = None
    before = _PrefixCache()
    after = _PrefixCache()
    for index, (state, decision) in enumerate(zip(trace.states, trace, strict=False)):
        path, inner = innermost(decision)
        was_asked = isinstance(inner, Reply) and not inner.ruled
        if fired is not None and not was_asked:
            continue
        try:
            outcome, instead = _tried(rule, state, decision)
        except Exception as error:
            error.add_note(f"The rule raised this before traces[{run}][{index}].")
            raise
        if fired is None and instead is not None:
            fired = Fired(run, index, instead)
        if was_asked:
            request = sent(state, decision)
            before.send(request)
            if isinstance(outcome, Think) and not path:
                after.send(outcome)
            elif not is_decision(outcome):  # what a `Consult` would lead to cannot be known
                after.send(request)
    return fired, before.usage, after.usage


def _tried(rule: Rule, state: State, decision: Decision) -> tuple[object, Decision | Effect | None]:
    """What the rule makes of the effect behind a decision, and what it decides instead."""
    outcome: Effect | Decision | None = None
    functions: list[Callable[[Any], Decision]] = []
    for view, effect in shown_to_rules(state, decision):
        outcome = apply_rule(rule, view, effect)
        functions = []
        while isinstance(outcome, Then):
            functions.insert(0, outcome.function)
            outcome = outcome.effect
        if is_decision(outcome):
            return outcome, _through(functions, outcome)
        if isinstance(outcome, Consult) or type(outcome) is not type(effect):
            return outcome, outcome

    recorded = innermost(decision)[1]
    if isinstance(outcome, Invoke) and not isinstance(recorded, Observe):
        return outcome, None  # the functions wait for the call's result
    changed = _through(functions, recorded)
    return outcome, None if _is_same(changed, recorded) else changed


def _through(functions: list[Callable[[Any], Decision]], decision: Decision) -> Decision:
    for function in functions:
        if not isinstance(decision, Halt | Hold | Deny):
            decision = function(decision)
    return decision


def _is_same(changed: Decision, recorded: Decision) -> bool:
    """The loop would put back what a reply cost and what it answered, so those are no change."""
    if changed is not recorded and isinstance(changed, Reply) and isinstance(recorded, Reply):
        changed = replace(changed, usage=recorded.usage, request=recorded.request)
    if changed is not recorded and isinstance(changed, Observe) and isinstance(recorded, Observe):
        changed = replace(changed, after=recorded.after, request=recorded.request)
    return changed is recorded or changed == recorded


class _PrefixCache:
    """Counts the input of a run's requests, and the part with which an earlier one began too."""

    def __init__(self) -> None:
        self.usage = Usage()
        self._prefixes: dict[Hashable, Any] = {}  # a tree: each piece leads to those that followed
        self._numbers: dict[Message, int] = {}  # equal messages have one number
        # Hashing a message is slow, and each is sent many times. It is kept so that its id is too.
        self._by_id: dict[int, tuple[int, int, Message]] = {}

    def send(self, think: Think) -> None:
        total = 0
        cached = 0
        node = self._prefixes
        for piece, tokens in self._pieces(think):
            total += tokens
            if piece in node:
                cached += tokens
            else:
                node[piece] = {}
            node = node[piece]
        self.usage += Usage(input=total, cached=cached)

    def _pieces(self, think: Think) -> Iterator[tuple[Hashable, int]]:
        """A request in the order in which providers cache it, with each piece's size in tokens."""
        tools = tuple(think.tools)
        yield (think.model, tools), _tokens_of_tools(tools)
        yield think.system, _tokens_of_text(think.system)
        for message in think.messages:
            known = self._by_id.get(id(message))
            if known is None:
                number = self._numbers.setdefault(message, len(self._numbers))
                known = self._by_id[id(message)] = (number, estimate_tokens(message), message)
            yield known[0], known[1]


@lru_cache(maxsize=64)
def _tokens_of_tools(tools: tuple[ToolSpec, ...]) -> int:
    return sum(_tokens_of_text(spec.name + spec.description + spec.parameters) for spec in tools)


@lru_cache(maxsize=1024)
def _tokens_of_text(text: str) -> int:
    return estimate_tokens(Message("user", text)) if text else 0
