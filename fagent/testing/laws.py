"""The laws, as checks to run on your own rules, decisions and loops."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyrsistent import PMap, PSet, PVector

from fagent.core.decisions import Observe, Reply, innermost
from fagent.core.errors import UsageError
from fagent.core.requests import require_pairs, sent
from fagent.core.state import within
from fagent.core.step import fold
from fagent.loop.agent import Agent
from fagent.loop.run import arun, run
from fagent.render.diff import diff
from fagent.store.files import load, save
from fagent.testing.replaying import replay
from fagent.trace import T, Trace


def _law(holds: object, what: str, *compared: Any) -> None:
    __tracebackhide__ = True
    if not holds:
        how = f":\n{diff(*compared)}" if compared else ""
        raise AssertionError(f"A law is broken: {what}{how}")


def check_laws(trace: Trace[Any]) -> None:
    """Raise `AssertionError`, naming the law, if the trace breaks one."""
    __tracebackhide__ = True
    states, decisions = list(trace.states), trace.decisions
    for k in sorted({*range(0, len(states), len(states) // 8 + 1), len(decisions)}):
        again = fold(states[k], decisions[k:])
        _law(again == trace.state, f"step is not pure; from state {k}", trace.state, again)
    for k, state in enumerate(states):
        own = {key: value for key, value in state.items() if key != "messages"}
        _law(not (part := next(_mutable(own.values()), None)), f"state {k} holds a mutable {part}")
    ids = [call.id for message in trace.state["messages"] for call in message.calls]
    _law(all(ids) and len(set(ids)) == len(ids), "an id names more than one call")
    for k, (state, decision) in enumerate(zip(states, decisions, strict=False)):
        path, inner = innermost(decision)
        try:
            if isinstance(inner, Reply):
                require_pairs(sent(within(state, path), inner).messages)
        except UsageError as error:
            _law(False, f"at step {k}: {error}")
        pair: Any = decisions[k : k + 2]
        if (
            len(pair) == 2
            and all(type(d) is Observe for d in pair)
            and pair[1].call_id in [s.call.id for s in state.open_calls]
        ):
            _law(
                fold(state, pair[::-1]) == states[k + 2], f"the order of results counts at step {k}"
            )
    with TemporaryDirectory() as folder:
        for part_of in (trace, trace[len(trace) // 3 : len(trace) - len(trace) // 3]):
            save(part_of, path_ := Path(folder, "trace.jsonl"))
            loaded = load(path_)
            _law(
                loaded == part_of and loaded.state == part_of.state,
                "it does not load as saved",
                part_of,
                loaded,
            )


def _mutable(values: Any) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict | set | bytearray):
            yield type(value).__name__
        elif isinstance(value, PMap):
            yield from _mutable(value.values())
        elif isinstance(value, tuple | PVector | PSet):
            yield from _mutable(value)
        elif hasattr(value, "__dataclass_fields__"):
            yield from _mutable(getattr(value, name) for name in value.__dataclass_fields__)


def check_agent(agent: Agent[T], *prompts: Any) -> Trace[T]:
    """Run the prompts in turn, sync and async, and check the laws and the replay. Gives the trace.

    The model and tools run twice, for real, so they must give the same answers each time.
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
        _law(twin.state == trace.state, "sync and async differ", trace.state, twin.state)
    check_laws(trace)
    replayed = replay(trace, agent)
    _law(replayed.state == trace.state, "the replay differs", trace.state, replayed.state)
    return trace
