"""Ways to combine agents, built on the public API alone: each reads as an example.

A pattern over several runs is a generator. It yields a `Run`, or a list of them to run at once,
and receives the traces. `drive` and `adrive` run it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from fagent import (
    Agent,
    Decision,
    Handoff,
    ModelError,
    Pattern,
    Result,
    Run,
    SetData,
    State,
    Think,
    Trace,
    UsageError,
    ask_model,
    begin,
)
from fagent.models import Model, connect, name_of
from fagent.tools import SubAgent, Tool, tool

T = TypeVar("T")


def as_tool(
    agent: Agent[Any] | Callable[[], Agent[Any]],
    name: str | None = None,
    description: str = "Hand a task to another agent, and get its answer.",
    max_depth: int = 5,
) -> SubAgent:
    """An agent as a tool. For one that calls itself, give a name and a function to get it."""
    if name is None and not isinstance(agent, Agent):
        raise UsageError("as_tool needs name= when it is given a function.")
    return SubAgent(agent, name or getattr(agent, "name", ""), description, max_depth)


def handoff(to: Agent[Any] | str, description: str | None = None) -> Tool[Any]:
    """A tool that hands the conversation over. An agent already on the team can go by name."""
    name, team = (to, []) if isinstance(to, str) else (to.name, [to])
    description = description or f"Hand the conversation over to {name}."
    return tool(
        partial(_hand_over, name),
        name=f"transfer_to_{name}",
        description=description,
        read_only=True,
        alone=True,  # so that of two handoffs in one reply, the first takes effect
        team=team,
    )


def _hand_over(name: str) -> Result:
    return Result(f"{name} has taken over.", decisions=[Handoff(name)])


def plan_and_execute(
    planner: Agent[Any], worker: Agent[T], task: str, *, replans: int = 2
) -> Pattern[Trace[T]]:
    """Split a task into steps and do each in turn. When one halts, plan what is left again.

    The steps to come are `state["data"]["plan"]` and those behind are `"done"`. The last step gives
    the answer. If no plan works, or a call is held, the trace comes back unfinished.
    """
    planner, doer = planner.replace(output=list[str]), worker.replace(output=None)
    request = f"Split this task into a few steps, as a JSON list of strings.\n\nTask: {task}"
    plans: Trace[Any] = Trace()
    work: Trace[Any] = Trace()
    done: list[str] = []
    for _ in range(replans + 1):
        plans = yield Run(planner, request, after=plans)
        if plans.status != "done":
            work = plans
            break
        for at, todo in enumerate(steps := plans.answer):
            work = work.then(SetData("plan", steps[at:]))
            work = yield Run(doer, f"Task: {task}\n\nDo this step now: {todo}", after=work)
            if work.status != "done":
                break
            done.append(todo)
            work = work.then(SetData("done", done))
        else:
            work = work.then(SetData("plan", []))
            work = yield Run(worker, f"Give the final answer to the task: {task}", after=work)
            break
        if work.status == "waiting":
            break
        why = work.state["reason"]
        request = f"Done: {done}. The step {todo!r} failed: {why}. Plan what is left, as before."
    outcome: Trace[T] = work.typed(worker.output)
    return outcome


def revise(
    writer: Agent[T], critic: Agent[Any], task: str, *, rounds: int = 3, approval: str = "APPROVED"
) -> Pattern[Trace[T]]:
    """Draft, then revise until the critic replies with `approval`, for at most `rounds` rounds.

    `state["data"]["approved"]` says which of the two it was.
    """
    draft: Trace[T] = yield Run(writer, task)
    for _ in range(rounds):
        if draft.status != "done":
            break
        request = f"Say what to improve, or reply {approval} alone."
        review = yield Run(critic, f"Task: {task}\n\nDraft: {draft.state['answer']}\n\n{request}")
        if review.status != "done":
            break
        if (review.state.answer or "").strip(" \n.!*") == approval:
            return draft.then(SetData("approved", True))
        draft = yield Run(writer, f"Revise your answer: {review.state['answer']}", after=draft)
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
    """
    if n < 1:
        raise UsageError("best_of needs n >= 1.")
    forks: list[Trace[T]] = yield [Run(agent, after=begin(agent, prompt, after=after))] * n
    return max((fork for fork in forks if fork.status == "done"), key=score, default=forks[0])


@dataclass(frozen=True)
class _Fallback:
    models: tuple[Model, ...]
    on: type[Exception] | tuple[type[Exception], ...]

    @property
    def model_name(self) -> str:
        return " | ".join(map(name_of, self.models))

    @property
    def settings(self) -> dict[str, Any]:
        """Each model applies its own. They stand here so that they are in the trace."""
        each = [getattr(model, "settings", {}) for model in self.models]
        return {"fallback": each} if any(each) else {}

    async def __call__(self, think: Think) -> Decision:
        failures, think = [], replace(think, settings=think.settings.discard("fallback"))
        for model in self.models:
            try:
                return await ask_model(model, replace(think, model=name_of(model)))
            except self.on as error:
                failures.append(f"{name_of(model)}: {error}")
        raise ModelError(f"Every model failed. {' '.join(failures)}")


def fallback(
    first: Model | str,
    *others: Model | str,
    on: type[Exception] | tuple[type[Exception], ...] = Exception,
) -> Model:
    """A model that tries each of these in turn, until one raises none of the errors `on`."""
    return _Fallback(tuple(connect(m) if isinstance(m, str) else m for m in (first, *others)), on)
