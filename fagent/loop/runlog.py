"""What the loop needs from a journal. `fagent.journal` provides it."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from fagent.core.decisions import Decision, Interrupt
from fagent.loop.waiting import Waiter
from fagent.trace import Trace


class RunLog(Protocol):
    """The one writer of a stored run. What is added is gathered, and stored together by `commit`.

    An *intent* says that a job which must not be repeated is about to begin. It is the `Interrupt`
    that whoever reads the run must step, if they find that the intent never ended.
    """

    id: str
    # A stream sets this. Another writer in this process awaits it before it asks for the claim.
    make_way: Callable[[Waiter], Awaitable[None]] | None

    @property
    def run_key(self) -> str:
        """Random, and the same each time this run is opened."""

    async def acquire(self, seed: Trace[Any] | None, waiter: Waiter) -> Trace[Any]:
        """Claim the run and give its trace. A `seed` starts it, or is what it failed to store."""

    def add(self, trace: Trace[Any]) -> None:
        """Note the decisions at the end of `trace` that have not been noted yet."""

    def add_intent(self, intent: Interrupt) -> None:
        """Note that a job is about to begin."""

    def end_intent(self, intent: Interrupt, by: Decision | None = None) -> None:
        """End an intent when the decision `by` is added, or at once if its job never began."""

    async def commit(self, waiter: Waiter) -> None:
        """Store what has been noted. It is on disk when this returns."""

    async def release(self, waiter: Waiter) -> None:
        """Store what is left, and give up the claim. To do so twice is harmless."""

    def release_soon(self) -> None:
        """As `release`, but it does not wait."""

    def hurry(self, seconds: float) -> None:
        """From now on, let a task wait only so long in all. The rest is stored without it."""
