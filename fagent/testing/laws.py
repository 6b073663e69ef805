"""The laws, as checks to run on your own rules, decisions and loops. docs/concepts.md has them."""

import asyncio
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import fields, is_dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyrsistent import PMap, PSet, PVector

from fagent.core.calls import start_together
from fagent.core.decisions import Decision, Hold, Observe, Reply, address, innermost
from fagent.core.errors import UsageError
from fagent.core.messages import canonical
from fagent.core.requests import require_pairs, sent
from fagent.core.state import OpenCall, State, open_call, within
from fagent.core.step import fold
from fagent.loop.agent import Agent
from fagent.loop.run import arun, run
from fagent.render.diff import diff
from fagent.render.steps import Row, rows_of
from fagent.store.files import load, save
from fagent.testing.authors import author_of
from fagent.testing.replaying import replay
from fagent.trace import T, Trace


def _require(holds: object, what: str) -> None:
    __tracebackhide__ = True
    if not holds:
        raise AssertionError(f"A law is broken: {what}")


def _require_equal(one: Any, other: Any, what: str) -> None:
    __tracebackhide__ = True
    if one != other:
        _require(False, f"{what}:\n{diff(one, other)}")


def check_laws(trace: Trace[Any]) -> None:
    """Raise `AssertionError`, naming the law, if the trace breaks one.

    A trace shows when calls ended, and not when they began. So of laws 11 to 13 this checks that no
    call ended before a write that it had to wait for, that no call in doubt ran again under a new
    key, and that each hold had an id of its own.

    >>> from fagent import Ask, Finish
    >>> check_laws(Trace([Ask("2 + 2?"), Finish("4")]))
    """
    __tracebackhide__ = True
    states = list(trace.states)
    _check_purity(trace, states)
    ids = [call.id for message in trace.state.messages for call in message.calls]
    _require(all(ids) and len(set(ids)) == len(ids), "an id names more than one call")
    for index, decision in enumerate(trace):
        _check_pairs(states[index], decision, index)
        _check_results_commute(states, trace, index)
    holds: set[str] = set()
    for row in rows_of(trace):
        top = states[row.at]
        if top.setup.agent.ordered:  # logs and traces of format 1 were made under other laws
            _check_order(row, top, trace[row.at])
            _check_doubt(row, top, trace[row.at])
            _check_hold(row, holds)
    _check_storing(trace)


def _check_purity(trace: Trace[Any], states: list[State]) -> None:
    """Laws 1 to 3."""
    __tracebackhide__ = True
    decisions = trace.decisions
    for k in sorted({*range(0, len(states), len(states) // 8 + 1), len(decisions)}):
        again = fold(states[k], decisions[k:])
        _require_equal(trace.state, again, f"step is not pure; from state {k}")
    for k, state in enumerate(states):
        values = [value for key, value in state.items() if key != "messages"]
        kind = next(_mutable_kinds(values), None)
        _require(kind is None, f"state {k} holds a mutable {kind}")


def _mutable_kinds(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict | set | bytearray):
            yield type(value).__name__
        elif isinstance(value, PMap):
            yield from _mutable_kinds(value.values())
        elif isinstance(value, tuple | PVector | PSet):
            yield from _mutable_kinds(value)
        elif is_dataclass(value):
            yield from _mutable_kinds(getattr(value, field.name) for field in fields(value))


def _check_pairs(state: State, decision: Decision, index: int) -> None:
    """Law 6."""
    __tracebackhide__ = True
    if isinstance(innermost(decision)[1], Reply):
        try:
            require_pairs(sent(state, decision).messages)
        except UsageError as error:
            _require(False, f"at step {index}: {error}")


def _check_results_commute(states: list[State], trace: Trace[Any], index: int) -> None:
    """Law 5."""
    __tracebackhide__ = True
    if index + 1 == len(trace):
        return
    first = trace[index]
    second = trace[index + 1]
    if not (isinstance(first, Observe) and isinstance(second, Observe)):
        return
    if second.settles is None and open_call(states[index], second.call_id) is not None:
        swapped = fold(states[index], [second, first])
        _require(swapped == states[index + 2], f"the order of results counts at step {index}")


def _ran_its_tool(row: Row, top: State, stepped: Decision) -> bool:
    is_result = isinstance(row.decision, Observe) and row.decision.ran is not False
    return is_result and author_of(top, stepped) == "world"


def _check_order(row: Row, top: State, stepped: Decision) -> None:
    """Law 11: at each level, the calls before this one have ended, wait, or started with it."""
    __tracebackhide__ = True
    if row.about is None or not _ran_its_tool(row, top, stepped):
        return
    route = (*row.path, row.about.call.id)
    for depth, call_id in enumerate(route):
        state = within(top, route[:depth])
        own = open_call(state, call_id)
        for other in state.open_calls[: row.places[depth]]:
            if own is not None and other.runnable and not _may_end_first(own, other):
                later = address(route[:depth], own.call.id)
                what = f"{own.call.name} ({later}) ended before {other.call.name} ({other.call.id})"
                _require(False, f"writes are not in order at step {row.at}: {what}")


def _may_end_first(own: OpenCall, earlier: OpenCall) -> bool:
    """A call that was held, or whose sub-agent was, may become runnable behind a later one."""
    return start_together(own, earlier) or bool(earlier.holds) or earlier.child is not None


def _check_doubt(row: Row, top: State, stepped: Decision) -> None:
    """Law 12: a retry that is allowed says which doubt it settles, and so had that one's key."""
    __tracebackhide__ = True
    if row.call is None or not _ran_its_tool(row, top, stepped):
        return
    for doubt in top.doubts:
        if not doubt.effect and doubt.call == canonical(row.call):
            what = f"{row.call.name} was in doubt, and ran again unasked at step {row.at}"
            _require(row.decision.settles is not None, what)


def _check_hold(row: Row, holds: set[str]) -> None:
    """Law 13: a verdict answers one hold, so no two holds share an id."""
    __tracebackhide__ = True
    if isinstance(row.decision, Hold) and row.about is not None:
        hold_id = address(row.path, row.decision.call_id)
        _require(hold_id not in holds, f"two holds have the id {hold_id!r}, at step {row.at}")
        holds.add(hold_id)


def _check_storing(trace: Trace[Any]) -> None:
    """Law 7."""
    __tracebackhide__ = True
    third = len(trace) // 3
    with TemporaryDirectory() as folder:
        path = Path(folder, "trace.jsonl")
        for part in (trace, trace[third : len(trace) - third]):
            save(part, path)
            loaded = load(path)
            _require_equal(part, loaded, "it does not load as saved")
            _require_equal(part.state, loaded.state, "it does not load as saved")


def check_agent(agent: Agent[T], *prompts: str | Decision) -> Trace[T]:
    """Run the prompts in turn, sync and async, and check the laws and the replay. Gives the trace.

    The model and tools run twice, for real, so they must give the same answers each time.

    >>> from fagent import Finish
    >>> check_agent(Agent(lambda think: Finish("4")), "2 + 2?").answer
    '4'
    """
    __tracebackhide__ = True
    trace: Trace[T] = Trace()
    twin = trace
    for prompt in prompts:
        if trace.status == "waiting" and isinstance(prompt, str):
            break
        trace = run(agent, prompt, after=trace)
        with ThreadPoolExecutor(1) as thread:  # this thread may have an event loop already
            work = arun(agent, prompt, after=twin)
            twin = thread.submit(copy_context().run, asyncio.run, work).result()
        _require_equal(trace.state, twin.state, "sync and async differ")
    check_laws(trace)
    _require_equal(trace.state, replay(trace, agent).state, "the replay differs")
    return trace
