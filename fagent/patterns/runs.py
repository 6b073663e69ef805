"""Patterns over several runs.

Each is a generator. It yields a `Run`, or a list of them to run at once, and receives the traces.
`drive` and `adrive` run it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from fagent import Agent, Decision, Pattern, Run, SetData, State, Trace, UsageError, begin

T = TypeVar("T")


def plan_and_execute(
    planner: Agent[Any], worker: Agent[T], task: str, *, replans: int = 2
) -> Pattern[Trace[T]]:
    """Split a task into steps and do each in turn. When one halts, plan what is left again.

    The steps to come are `state["data"]["plan"]` and those behind are `"done"`. The last step gives
    the answer. If no plan works, or a call is held, the trace comes back unfinished.

    >>> from fagent import Finish, drive
    >>> planner = Agent(lambda think: Finish('["boil water", "pour it"]'))
    >>> trace = drive(plan_and_execute(planner, Agent(lambda think: Finish("Done.")), "Make tea."))
    >>> list(trace.state.data["done"])
    ['boil water', 'pour it']
    """
    lister = planner.replace(output=list[str])
    doer = worker.replace(output=None)  # only the final answer has the worker's type
    request = f"Split this task into a few steps, as a JSON list of strings.\n\nTask: {task}"
    plans: Trace[list[str]] = Trace()
    work: Trace[str] = Trace()
    done: list[str] = []
    for _ in range(replans + 1):
        plans = yield from Run(lister, request, after=plans)
        if plans.status != "done":
            return plans.typed(worker.output)
        steps = plans.answer
        for index, step in enumerate(steps):
            work = work.then(SetData("plan", steps[index:]))
            work = yield from Run(doer, f"Task: {task}\n\nDo this step now: {step}", after=work)
            if work.status != "done":
                break
            done.append(step)
            work = work.then(SetData("done", done))
        else:
            work = work.then(SetData("plan", []))
            last_request = f"Give the final answer to the task: {task}"
            return (yield from Run(worker, last_request, after=work))
        if work.status == "waiting":
            break
        why = work.state.reason
        request = f"Done: {done}. The step {step!r} failed: {why}. Plan what is left, as before."
    return work.typed(worker.output)


def revise(
    writer: Agent[T], critic: Agent[Any], task: str, *, rounds: int = 3, approval: str = "APPROVED"
) -> Pattern[Trace[T]]:
    """Draft, then revise until the critic replies with `approval`, for at most `rounds` rounds.

    `state["data"]["approved"]` says which of the two it was.

    >>> from fagent import Finish, drive
    >>> writer = Agent(lambda think: Finish(f"Draft {think.turn + 1}"))
    >>> critic = Agent(lambda think: Finish("Shorter, please."))
    >>> trace = drive(revise(writer, critic, "Write a motto.", rounds=2))
    >>> trace.answer, trace.state.data["approved"]
    ('Draft 3', False)
    """
    request = f"Say what to improve, or reply {approval} alone."
    draft = yield from Run(writer, task)
    for _ in range(rounds):
        if draft.status != "done":
            break
        review = yield from Run(critic, f"Task: {task}\n\nDraft: {draft.state.answer}\n\n{request}")
        if review.status != "done":
            break
        if (review.state.answer or "").strip(" \n.!*") == approval:
            return draft.then(SetData("approved", True))
        draft = yield from Run(writer, f"Revise your answer: {review.state.answer}", after=draft)
    return draft.then(SetData("approved", False))


def best_of(
    agent: Agent[T],
    prompt: str | Decision,
    n: int,
    score: Callable[[Trace[T]], float],
    *,
    after: Trace[Any] | State | None = None,
) -> Pattern[Trace[T]]:
    """Run `n` forks of one past at once, and keep the finished one that scores highest.

    Each fork runs its tools for real: do not use it with tools that change the world.

    >>> from fagent import Finish, drive
    >>> mottos = iter(["Think, then act.", "Think.", "Think twice."])
    >>> agent = Agent(lambda think: Finish(next(mottos)))
    >>> drive(best_of(agent, "Write a motto.", 3, lambda trace: -len(trace.answer))).answer
    'Think.'
    """
    if n < 1:
        raise UsageError("best_of needs n >= 1.")
    asked = begin(agent, prompt, after=after)
    forks: list[Trace[T]] = yield [Run(agent, after=asked)] * n
    finished = [fork for fork in forks if fork.status == "done"]
    return max(finished, key=score, default=forks[0])
