"""Recordings, replay, and what else a test needs. `strategies` needs Hypothesis."""

from typing import TYPE_CHECKING

from fagent.lazy import later

if TYPE_CHECKING:
    from fagent.testing.asserts import calls, first_step, results
    from fagent.testing.divergence import Divergence
    from fagent.testing.laws import check_agent, check_laws
    from fagent.testing.replaying import replay
    from fagent.testing.tapes import recording
else:
    __getattr__ = later(
        __name__,
        {
            "asserts": "calls first_step results",
            "divergence": "Divergence",
            "laws": "check_agent check_laws",
            "replaying": "replay",
            "tapes": "recording",
        },
    )

__all__ = [
    "Divergence",
    "calls",
    "check_agent",
    "check_laws",
    "first_step",
    "recording",
    "replay",
    "results",
]
