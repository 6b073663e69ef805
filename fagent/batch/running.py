"""`run_many`: many prompts or forks, a few at a time."""

import pickle
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fagent.batch.keys import note_changes, run_keys, stored_ids
from fagent.batch.results import NOT_STARTED, Batch, Outcome, batch_of, failed
from fagent.concurrency import Stop, for_each, require_concurrency
from fagent.core.decisions import Ask
from fagent.core.errors import FagentError, UsageError
from fagent.driving import Run, loop_of, repeats_among
from fagent.loop.agent import Agent
from fagent.loop.interceptors import as_case, current_recorder
from fagent.loop.loop import Loop
from fagent.loop.opening import Opening, as_decision, as_trace
from fagent.loop.run import begin
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block
from fagent.progress import progress_bar
from fagent.trace import T, Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal


def run_many(
    agent: Agent[T] | Iterable[Run[T]],
    prompts: Iterable[str | Ask | Run[T]] | None = None,
    *,
    concurrency: int = 8,
    journal: "Journal | None" = None,
    id: str | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Batch[T]:
    """Run each prompt on its own, `concurrency` at a time. One failure does not stop the rest.

    A `Run` may stand in a prompt's place, and a list of them needs no agent before it. With a
    journal, the same call again resumes, and repeats nothing that is stored. `progress` shows a
    bar, by default in a terminal or a notebook. An interruption carries `error.batch`.

    >>> from fagent import Finish
    >>> agent = Agent(lambda think: Finish(think.messages[-1].content.upper()))
    >>> batch = run_many(agent, ["one", "two"])
    >>> [trace.answer for trace in run_many([Run(agent, "more", after=trace) for trace in batch])]
    ['MORE', 'MORE']
    """
    runs = _as_runs(agent, prompts)
    return block(_many(BLOCKING, runs, concurrency, journal, id, executor, progress))


async def arun_many(
    agent: Agent[T] | Iterable[Run[T]],
    prompts: Iterable[str | Ask | Run[T]] | None = None,
    *,
    concurrency: int = 8,
    journal: "Journal | None" = None,
    id: str | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Batch[T]:
    """As `run_many`, without blocking the event loop.

    >>> import asyncio
    >>> from fagent import Finish
    >>> asyncio.run(arun_many(Agent(lambda think: Finish("Hello.")), ["Hi", "Hey"]))
    <Batch of 2: 2 done>
    """
    runs = _as_runs(agent, prompts)
    return await _many(ASYNC, runs, concurrency, journal, id, executor, progress)


def _as_runs(agent: Any, prompts: Iterable[Any] | None) -> list[Run[Any]]:
    wrong = UsageError("run_many takes an Agent and a list of prompts, or a list of Runs.")
    if prompts is None:
        prompts = agent
    if isinstance(prompts, str) or not isinstance(prompts, Iterable):
        raise wrong
    runs = []
    for prompt in prompts:
        run = prompt if isinstance(prompt, Run) else Run(agent, prompt)
        nothing_to_run = run.prompt is None and run.after is None and run.id is None
        if nothing_to_run or not isinstance(run.agent, Agent):
            raise wrong
        runs.append(replace(run, prompt=as_decision(run.prompt), after=as_trace(run.after)))
    return runs


@dataclass(frozen=True)
class _Task:
    """A run, and its place in the batch's journal if it has one. It may go to another process."""

    run: Run[Any]
    journal: "Journal | None" = None
    id: str | None = None


async def _many(
    waiter: Waiter,
    runs: Sequence[Run[Any]],
    concurrency: int,
    journal: "Journal | None",
    name: str | None,
    executor: Executor | None,
    progress: bool | None,
) -> Batch[Any]:
    require_concurrency(concurrency)
    if name is not None and journal is None:
        raise UsageError("id= names the batch in a journal, so it needs journal=.")
    if current_recorder():  # another process would go round a test's recording
        executor = None
    tasks = [_Task(run) for run in runs]
    outcomes = [NOT_STARTED] * len(runs)
    repeats = repeats_among(runs)
    stop = Stop()

    async def work(position: int) -> None:
        if executor is None:
            with as_case(repeats[position]):
                outcomes[position] = await _outcome(tasks[position], waiter, stop)
        else:
            outcomes[position] = await _outcome_from(executor, tasks[position], waiter)
        advance()

    with ExitStack() as stack:
        if journal is not None:
            # A `Run` that names a journal of its own is stored there, as `run` would store it.
            own = {position: run for position, run in enumerate(runs) if run.journal is None}
            keys = run_keys(list(own.values()), name)
            ids = await waiter.call(partial(stored_ids, journal, name, keys))
            stack.callback(note_changes, keys)
            for position, id in zip(own, ids, strict=True):
                tasks[position] = _Task(runs[position], journal, id)
        advance = stack.enter_context(progress_bar("runs", len(runs), progress))
        try:
            if concurrency == 1 and executor is None and not waiter.is_async:
                await _on_this_thread(work, outcomes)
            else:
                await for_each(waiter, work, range(len(runs)), concurrency, stop)
        except BaseException as error:
            error.__dict__["batch"] = batch_of(outcomes)
            raise
    return batch_of(outcomes)


async def _on_this_thread(work: Callable[[int], Awaitable[None]], outcomes: list[Outcome]) -> None:
    """Tools can then use what belongs to the caller's thread, such as a sqlite3 connection."""
    for position in range(len(outcomes)):
        try:
            await work(position)
        except BaseException as error:
            so_far = getattr(error, "trace", None)
            if isinstance(so_far, Trace):
                outcomes[position] = Outcome(so_far)
            raise


async def _outcome(task: _Task, waiter: Waiter, stop: Stop) -> Outcome:
    """When the batch is stopped, the run ends its step, so that nothing paid for is lost."""
    loop = None
    try:
        loop = await _loop(task, waiter)
        loop.controls.pause_when = lambda trace: stop.wanted
        return Outcome(await loop.run())
    except Exception as error:
        return failed(Trace() if loop is None else loop.trace, error)


async def _loop(task: _Task, waiter: Waiter) -> Loop:
    run = task.run
    journal = task.journal
    if journal is None or task.id is None:
        return loop_of(run, waiter)
    if run.after is None:
        opening = Opening(as_decision(run.prompt), on_repeat="once")
    elif await waiter.call(partial(journal.__contains__, task.id)):
        opening = Opening(None, on_repeat="once")
    else:  # a fork is stored together with its prompt, so a later try need not ask it
        opening = Opening(None, _begun(run), on_repeat="once")
    return Loop(run.agent, opening, waiter, journal.unclaimed(task.id))


def _begun(run: Run[Any]) -> Trace[Any]:
    after = Trace() if run.after is None else run.after
    return begin(run.agent, run.prompt, after=after)  # type: ignore[arg-type]


async def _outcome_from(executor: Executor, task: _Task, waiter: Waiter) -> Outcome:
    in_this_process = isinstance(executor, ThreadPoolExecutor)
    try:
        future = waiter.watch(executor.submit(_in_worker, task, in_this_process))
        await waiter.any_of([future])
        outcome: Outcome = future.result()
        return outcome
    except Exception as error:  # the worker died, or the agent does not pickle
        return failed(_begun(task.run), error)


def _in_worker(task: _Task, in_this_process: bool) -> Outcome:
    trace, error = block(_outcome(task, BLOCKING, Stop()))
    if not in_this_process:
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:  # an error that cannot travel would break the whole pool
            error = FagentError(f"{type(error).__name__}: {error}")
    return Outcome(trace, error)
