"""`Controls`: how other threads and tasks steer or stop a loop while it runs."""

from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from fagent.loop.waiting import Waiter
from fagent.trace import Trace


def _do_nothing() -> None:
    pass


@dataclass(eq=False)
class Controls:
    """The loop looks at these between its steps, and whenever `wake` is called."""

    # The loop starts no more work once this is true. The run is not halted, so it can go on later.
    pause_when: Callable[[Trace[Any]], bool] | None = None
    # Whether someone may cancel or steer. The loop then runs each job beside it, to stay awake.
    live: bool = False
    steers: deque[str] = field(default_factory=deque)  # messages that are yet to be stepped
    steered: int = 0  # how many messages have been stepped
    cancelled: bool = False
    wake: Callable[[], None] = _do_nothing  # the loop sets this before it waits
    workers: set[object] = field(default_factory=set)  # the threads or tasks that run its jobs
    # A stream sets this. If its reader has left without closing it, this sees that it is closed.
    make_way: Callable[[Waiter], Awaitable[None]] | None = None

    def cancel(self) -> None:
        """Halt the run. A running tool has a moment to end, and is in doubt if it does not."""
        self.cancelled = True
        self.wake()
