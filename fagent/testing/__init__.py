"""Recordings, replay, and what else a test needs. `strategies` needs Hypothesis."""

from typing import TYPE_CHECKING

from fagent.lazy import lazy_imports

if TYPE_CHECKING:
    from fagent.testing.asserts import calls, first_step, results, writes
    from fagent.testing.divergence import Divergence
    from fagent.testing.laws import check_agent, check_laws
    from fagent.testing.recordings.tapes import as_case, recording
    from fagent.testing.replaying import replay
    from fagent.testing.verifying import Counterexample, verify
else:
    __getattr__ = lazy_imports(
        __name__,
        {
            "asserts": "calls first_step results writes",
            "divergence": "Divergence",
            "laws": "check_agent check_laws",
            "replaying": "replay",
            "verifying": "Counterexample verify",
            "recordings.tapes": "as_case recording",
        },
    )

__all__ = [
    "Counterexample",
    "Divergence",
    "as_case",
    "calls",
    "check_agent",
    "check_laws",
    "first_step",
    "recording",
    "replay",
    "results",
    "verify",
    "writes",
]
