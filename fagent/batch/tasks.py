"""`run_each`: a batch whose runs are made by a function of yours."""

import inspect
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

from fagent.batch.fingerprints import fingerprint
from fagent.batch.keys import keys_of, note_changes, stored_ids
from fagent.batch.results import NOT_STARTED, Batch, Outcome, batch_of, failed
from fagent.concurrency import concurrently
from fagent.core.errors import UsageError
from fagent.core.text import clip
from fagent.driving import drive
from fagent.loop.agent import Agent
from fagent.loop.waiting import BLOCKING, block
from fagent.trace import Trace

if TYPE_CHECKING:
    from fagent.journal.journal import Journal


def run_each(
    function: Callable[[Any], object],
    cases: Iterable[Any],
    *,
    concurrency: int = 8,
    journal: "Journal | None" = None,
    id: str | None = None,
) -> Batch[Any]:
    """Call a function that gives a trace, for each case. One failure does not stop the rest.

    The function may be async, or a pattern. With a journal, each trace is stored when the function
    returns it, and the same call again does only the cases that have none.

    >>> from fagent import Finish, run
    >>> agent = Agent(lambda think: Finish("Hello."))
    >>> run_each(lambda name: run(agent, f"I am {name}."), ["Ann", "Bob"])
    <Batch of 2: 2 done>
    """
    cases = list(cases)
    if id is not None and journal is None:
        raise UsageError("id= names the batch in a journal, so it needs journal=.")
    outcomes = [NOT_STARTED] * len(cases)
    ids: Sequence[str] = ()

    def work(position: int) -> None:
        outcome = outcomes[position] = _outcome(function, cases[position])
        if journal is not None and outcome.error is None:
            with journal.unclaimed(ids[position]) as log:
                block(log.acquire(outcome.trace, BLOCKING))

    with ExitStack() as stack:
        if journal is not None:
            keys = keys_of(map(_digest_of_case, cases), [function] * len(cases), id)
            ids = stored_ids(journal, id, keys)
            stack.callback(note_changes, keys)
            for position, stored_id in enumerate(ids):
                if stored_id in journal:
                    outcomes[position] = Outcome(_typed(journal.load(stored_id), function))
        due = [position for position, outcome in enumerate(outcomes) if outcome is NOT_STARTED]
        try:
            concurrently(work, due, concurrency, "runs")
        except BaseException as error:
            error.__dict__["batch"] = batch_of(outcomes)
            raise
    return batch_of(outcomes)


def _outcome(function: Callable[[Any], object], case: object) -> Outcome:
    try:
        result = block(BLOCKING.call(partial(function, case)))
        if isinstance(result, Generator):
            result = drive(result)
    except Exception as error:
        so_far = getattr(error, "trace", None)
        return failed(so_far if isinstance(so_far, Trace) else Trace(), error)
    if not isinstance(result, Trace):
        raise UsageError(f"The function must return the run's Trace, not {clip(repr(result))}.")
    return Outcome(result)


def _digest_of_case(case: object) -> str:
    digest, is_portable = fingerprint(case)
    if not is_portable:
        raise UsageError(
            f"A journal knows a case by its content, and {clip(repr(case))} holds something that "
            "cannot be read, such as a connection. Give cases as plain data."
        )
    return digest


def _typed(trace: Trace[Any], function: Callable[[Any], object]) -> Trace[Any]:
    """A journal stores an answer's schema and not its type, so look for that in the function."""
    with suppress(NameError, TypeError):
        returned = get_type_hints(function).get("return")
        if get_origin(returned) is Trace and get_args(returned) != (Any,):
            return trace.typed(get_args(returned)[0])
    schema = trace.state.setup.agent.output
    if schema is None:
        return trace
    for value in _values_used_by(function):
        if isinstance(value, Agent) and value.config.output == schema:
            return trace.typed(value.output)
    raise UsageError(
        "The stored runs have typed answers, and their type is not stored. Say what it is in the "
        "function's signature: def task(case) -> Trace[YourType]."
    )


def _values_used_by(function: Callable[..., object]) -> Iterator[object]:
    if isinstance(function, partial):
        yield from (*function.args, *function.keywords.values())
        function = function.func
    if inspect.isfunction(function) or inspect.ismethod(function):
        variables = inspect.getclosurevars(function)
        yield from (*variables.nonlocals.values(), *variables.globals.values())
