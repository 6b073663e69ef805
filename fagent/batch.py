"""One agent, many prompts."""

import pickle
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Generic

from fagent.core.decisions import Ask, Halt
from fagent.core.errors import FagentError, UsageError
from fagent.core.state import RUNNING
from fagent.loop.agent import Agent
from fagent.loop.controls import Controls
from fagent.loop.interceptors import as_case, current_recorder
from fagent.loop.loop import Loop
from fagent.loop.opening import Opening, as_decision
from fagent.loop.waiting import ASYNC, BLOCKING, Waiter, block, unwrap
from fagent.store.codec import to_bytes, to_json
from fagent.trace import T, Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal

Outcome = tuple[Trace[Any], Exception | None]


class Batch(list[Trace[T]], Generic[T]):
    """Traces in the order of their prompts. A run that raised is halted, with its error here."""

    errors: Mapping[int, Exception]

    def __repr__(self) -> str:
        counts = Counter("failed" if at in self.errors else t.status for at, t in enumerate(self))
        return f"<Batch of {len(self):,}: {', '.join(f'{n:,} {s}' for s, n in counts.items())}>"


def run_many(
    agent: Agent[T],
    prompts: Iterable[str | Ask],
    *,
    concurrency: int = 8,
    journal: "Journal | None" = None,
    id: str | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Batch[T]:
    """Run each prompt on its own, `concurrency` at a time. One failure does not stop the rest.

    With a journal, the same call again resumes, and repeats nothing that is stored. A run is known
    there by `id`, its prompt and the agent's configuration. `progress` shows a bar, by default in a
    terminal or a notebook. An interruption carries `error.batch`.
    """
    return block(_many(BLOCKING, agent, prompts, concurrency, journal, id, executor, progress))


async def arun_many(
    agent: Agent[T],
    prompts: Iterable[str | Ask],
    *,
    concurrency: int = 8,
    journal: "Journal | None" = None,
    id: str | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Batch[T]:
    """As `run_many`, without blocking the event loop."""
    return await _many(ASYNC, agent, prompts, concurrency, journal, id, executor, progress)


async def _many(
    waiter: Waiter,
    agent: Agent[T],
    prompts: Iterable[str | Ask],
    concurrency: int,
    journal: "Journal | None",
    id: str | None,
    executor: Executor | None,
    progress: bool | None,
) -> Batch[T]:
    if isinstance(prompts, str) or concurrency < 1 or (id is not None and journal is None):
        raise UsageError(
            "run_many takes a list of prompts, concurrency >= 1, and id= with journal=."
        )
    if current_recorder():  # another process would go round a test's recording
        executor = None
    asks = [as_decision(prompt) for prompt in prompts]
    ids = [None] * len(asks) if journal is None else list(_ids(agent, asks, id))
    repeats = list(_repeats(asks))
    outcomes: list[Outcome] = [(Trace(), None)] * len(asks)
    queue, stop = iter(range(len(asks))), list[bool]()

    async def work(tick: Callable[[], None]) -> None:
        while not stop and (at := next(queue, None)) is not None:
            job: tuple[Any, Any, Any, Any] = agent, asks[at], journal, ids[at]
            if executor is None:
                with as_case(repeats[at]):
                    outcomes[at] = await _case(*job, waiter, stop)
            else:
                outcomes[at] = await _elsewhere(executor, job, waiter)
            tick()

    async def join(workers: list[Any]) -> None:
        for worker in workers:
            await waiter.any_of([worker])
            unwrap(worker.result())

    with _bar(len(asks), progress) as tick:
        workers = [waiter.spawn(work(tick)) for _ in range(min(concurrency, len(asks)))]
        try:
            await join(workers)
        except BaseException as error:
            stop.append(True)  # each run finishes its step, so that nothing paid for is lost
            try:
                await waiter.protected(join(workers))
            finally:
                error.__dict__["batch"] = _batch(outcomes)
            raise
    return _batch(outcomes)


def _repeats(asks: list[Any]) -> Iterator[int]:
    """For each prompt, how many before it have the same words. A recording tells them apart so."""
    seen = Counter[str]()
    for ask in asks:
        words = getattr(ask, "content", "")
        yield seen[words]
        seen[words] += 1


def _batch(outcomes: list[Outcome]) -> Batch[Any]:
    batch = Batch[Any](trace for trace, _ in outcomes)
    batch.errors = {at: error for at, (_, error) in enumerate(outcomes) if error is not None}
    return batch


def _ids(agent: Agent[Any], asks: list[Any], name: str | None) -> Iterator[str]:
    """By content, so that prompts can be added, removed and reordered between tries."""
    members = list(agent.members())
    if name is None and any(member.deps is not None for member in members):
        raise UsageError("deps are not stored, so they cannot tell batches apart. Give an id=.")
    setup, seen = (
        sha256(to_bytes([to_json(member.config.without_marks()) for member in members])),
        Counter[str](),
    )
    for ask in asks:
        (digest := setup.copy()).update(to_bytes(to_json(ask)))
        seen[key := digest.hexdigest()[:20]] += 1
        yield f"{name or 'batch'}/{key}-{seen[key]}"


async def _case(
    agent: Agent[Any], ask: Ask, journal: Any, id: str | None, waiter: Waiter, stop: Any
) -> Outcome:
    log = None if journal is None else journal.unclaimed(id)
    controls = Controls(pause_when=lambda trace: bool(stop))
    loop = Loop(agent, Opening(ask, on_repeat="once"), waiter, log, controls=controls)
    try:
        return await loop.run(), None
    except Exception as error:
        return _failed(loop.trace, error)
    except BaseException:
        stop.append(True)
        raise


def _failed(trace: Trace[Any], error: Exception) -> Outcome:
    if trace.status in RUNNING:
        trace = trace.then(Halt(f"{type(error).__name__}: {error}"))
    return trace, error


async def _elsewhere(executor: Executor, job: tuple[Any, Any, Any, Any], waiter: Waiter) -> Outcome:
    try:
        future = executor.submit(_in_worker, *job, isinstance(executor, ThreadPoolExecutor))
        await waiter.any_of([watched := waiter.watch(future)])
        return watched.result()  # type: ignore[no-any-return]
    except Exception as error:  # the worker died, or the agent does not pickle
        return _failed(Trace([job[0].config, job[1]]), error)


def _in_worker(agent: Agent[Any], ask: Ask, journal: Any, id: str | None, near: bool) -> Outcome:
    trace, error = block(_case(agent, ask, journal, id, BLOCKING, []))
    try:
        return trace, error if near else pickle.loads(pickle.dumps(error))
    except Exception:  # an error that cannot travel would break the whole pool
        return trace, FagentError(f"{type(error).__name__}: {error}")


@contextmanager
def _bar(total: int, shown: bool | None) -> Iterator[Callable[[], None]]:
    if shown is None:
        shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    if not shown:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("runs", total=total)
        yield lambda: bar.advance(task)
