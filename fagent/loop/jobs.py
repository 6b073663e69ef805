"""A job: an effect that has passed the rules, with all that is needed to carry it out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyrsistent import PMap

from fagent.core.decisions import Decision, Doubt, Interrupt, Rewrite, address
from fagent.core.effects import Effect
from fagent.core.messages import Call
from fagent.core.rules import Rule
from fagent.core.state import OpenCall, State
from fagent.core.views import view_for
from fagent.loop.agent import Agent
from fagent.loop.controls import Controls
from fagent.loop.waiting import Waiter
from fagent.tools.kinds import Validated


class Parent(NamedTuple):
    """An agent above a sub-agent. Its rules judge the sub-agent's calls too."""

    agent: Agent[Any]
    state: State
    rules: tuple[Rule, ...]
    data: "PMap[str, Any]"  # as the sub-agent's call sees it


@dataclass(frozen=True, eq=False, repr=False)
class Scope:
    """Where in a run an agent works."""

    run: str = ""  # random, and unique to the run
    controls: Controls | None = None
    path: tuple[str, ...] = ()  # the ids of the calls that lead to this agent
    parents: tuple[Parent, ...] = ()  # the agents on that path, the top one first
    deps: Any = None  # the nearest parent's
    guarded: bool = False  # a parent's rule may yet refuse this agent's answer


@dataclass(eq=False, repr=False)
class Job:
    """One effect on its way to the world. `plan` fills it in."""

    effect: Effect  # as the rules left it
    state: State  # of the agent whose effect it is, which may be a sub-agent
    agent: Agent[Any]
    speaker: Agent[Any]  # that agent, or the teammate that has taken over
    scope: Scope

    # The remaining fields keep these defaults until they are set.
    target: Any = field(init=False, default=None)  # a model, or an entry of the table of tools
    thens: tuple[Callable[[Any], Decision], ...] = field(init=False, default=())  # the inner first
    request: Rewrite | Call | None = field(init=False, default=None)  # what the rules changed
    consults: bool = field(init=False, default=False)  # it is a `Consult`, and no part of the talk

    open: OpenCall | None = field(init=False, default=None)  # the open call that it answers
    written: Call | None = field(init=False, default=None)  # as the model or a rule wrote it
    validated: Validated | None = field(init=False, default=None)
    problem: Exception | None = field(init=False, default=None)  # why the call cannot run
    key: str = field(init=False, default="")  # its `context.key`
    doubt: Doubt | None = field(init=False, default=None)  # what it would repeat
    as_call: Call | None = field(init=False, default=None)  # what stands for a user's own effect
    read_only: bool = field(init=False, default=True)
    idempotent: bool = field(init=False, default=True)

    _view: State | None = field(init=False, default=None)

    # These change while the job runs.
    began: bool = field(init=False, default=False)  # the world may have been changed
    abandoned: bool = field(init=False, default=False)  # nobody waits for its result any more
    dropped: bool = field(init=False, default=False)  # the run ended without its result
    waiter: Waiter | None = field(init=False, default=None)  # set for an interceptor to wait with
    on_progress: Callable[..., None] | None = field(init=False, default=None)

    @property
    def top(self) -> State:
        """The top agent's state, which holds the whole run."""
        parents = self.scope.parents
        return parents[0].state if parents else self.state

    @property
    def view(self) -> State:
        """The state as rules and tools see it: see core/views.py."""
        if self._view is None:
            self._view = view_for(self.state, self.open, self.top, self.scope.path)
        return self._view

    @property
    def deps(self) -> Any:
        """The speaker's own `deps`, or else the nearest above it."""
        if self.speaker.deps is not None:
            return self.speaker.deps
        return self.scope.deps if self.agent.deps is None else self.agent.deps

    def is_cancelled(self) -> bool:
        """Whether a tool that works on this job should stop."""
        controls = self.scope.controls
        return self.abandoned or (controls is not None and controls.cancelled)

    def interrupt(self) -> Interrupt:
        """The decision that says this job was cut short."""
        if self.as_call is not None:
            return Interrupt(address(self.scope.path, self.as_call.name), effect=self.as_call)
        assert self.open is not None
        return Interrupt(address(self.scope.path, self.open.call.id), key=self.key)


class Concluded(NamedTuple):
    """An answer that comes from a trace, and so has been through its job's `thens` already."""

    decision: Decision
