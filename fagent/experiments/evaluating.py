"""`evaluate`: run each case a few times, and score the runs."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from fagent import Agent, Trace, Unfinished, UsageError, run_each, run_many
from fagent.experiments.recorded import first_miss
from fagent.experiments.scorers import Scorers
from fagent.experiments.scoring import Scores, checked, scored

if TYPE_CHECKING:
    from fagent import Journal


def evaluate(
    task: Agent[Any] | Callable[[Any], object],
    cases: Iterable[Any],
    scorers: Scorers,
    *,
    trials: int = 1,
    concurrency: int = 8,
    journal: "Journal | None" = None,
    id: str | None = None,
) -> Scores:
    """Run each case `trials` times, and score the runs. One that raises fails, and the rest go on.

    A run that halts on a miss of `recorded_tools` fails too. Both kinds are in `.errors`.
    `task` is an agent, whose cases are prompts, or a function from a case to a trace.
    A scorer may take the case as its second argument. With a journal, the same call again resumes.
    If a scorer raises, its error carries the runs as `error.batch`.

    >>> from fagent import Finish
    >>> shout = Agent(lambda think: Finish(think.messages[-1].content.upper()))
    >>> evaluate(shout, ["a", "B"], {"same": lambda trace, case: trace.answer == case}).mean()
    0.5
    """
    by_name = checked(scorers)
    if isinstance(cases, str | Trace) or not isinstance(trials, int) or trials < 1:
        raise UsageError("evaluate takes a list of cases, and trials of 1 or more.")
    each_run = tuple(case for case in cases for _ in range(trials))
    if isinstance(task, Agent):
        batch = run_many(task, each_run, concurrency=concurrency, journal=journal, id=id)
    elif callable(task):
        batch = run_each(task, each_run, concurrency=concurrency, journal=journal, id=id)
    else:
        raise UsageError(
            f"A task is an Agent or a function of a case, not a {type(task).__name__}."
        )
    # A scorer would pass a run for not making the very call on which it halted.
    misses = {run: Unfinished(why) for run, why in enumerate(map(first_miss, batch)) if why}
    try:
        return scored(tuple(batch), by_name, each_run, {**misses, **batch.errors}, concurrency)
    except BaseException as error:
        error.__dict__["batch"] = batch  # the runs have been paid for
        raise
