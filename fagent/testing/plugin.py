"""What pytest loads wherever fagent is installed, so it must work with any version of pytest.

It adds the options and the marker. The rest is in `pytest_plugin/`, which needs pytest 7.
"""

from __future__ import annotations  # an old pytest does not export the types that are named here

import inspect

import pytest

_MARKER = (
    "recorded(path=None, live=None, secrets=(), vary=()): replay the test's agents from a recording"
)
_FLAGS = {
    "--fagent-live-tools": "run every tool of a recorded test for real, writes too",
    "--fagent-prune": "delete the recordings that belong to no test",
    "--fagent-strict": "for CI: fail on a recording that is unused or unverified, and on a marked "
    "test in which nothing went through fagent",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the --fagent options."""
    group = parser.getgroup("fagent")
    group.addoption(
        "--fagent",
        choices=("replay", "record", "heal", "accept", "live"),
        default="replay",
        help="for tests marked `recorded`: replay only (the default); record afresh; heal, which "
        "asks the model from the first change on; accept, which keeps the replies under a changed "
        "prompt and runs nothing; or run live with no recordings",
    )
    for flag, text in _FLAGS.items():
        group.addoption(flag, action="store_true", help=text)


def pytest_configure(config: pytest.Config) -> None:
    """Register the marker, and the hooks that suit this version of pytest."""
    config.addinivalue_line("markers", _MARKER)
    if _is_too_old():
        config.pluginmanager.register(_TooOld(), "fagent-too-old")
        return
    from fagent.testing.pytest_plugin import register

    register(config)


def _is_too_old() -> bool:
    major = pytest.__version__.partition(".")[0]
    has_wrappers = "wrapper" in inspect.signature(pytest.hookimpl).parameters  # since pluggy 1.1
    return not has_wrappers or (major.isdigit() and int(major) < 7)


class _TooOld:
    """Fails each marked test, which would otherwise reach a real model and real tools."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        is_marked = item.get_closest_marker("recorded") is not None
        if is_marked and item.config.getoption("--fagent") != "live":
            why = "fagent's recorded tests need pytest 7 and pluggy 1.2, or later."
            pytest.fail(f"{why} To upgrade: pip install -U pytest pluggy", pytrace=False)
