"""What pytest loads wherever fagent is installed, so it must work with any version of pytest.

It adds the options and the marker. The rest is in `pytest_plugin/`, which needs pytest 8.
"""

from __future__ import annotations  # an old pytest does not export the types that are named here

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
    config.addinivalue_line("markers", _MARKER)
    major = pytest.__version__.partition(".")[0]
    if major.isdigit() and int(major) < 8:
        config.pluginmanager.register(_TooOld(), "fagent-too-old")
        return
    from fagent.testing.pytest_plugin import register

    register(config)


class _TooOld:
    """Fails each marked test, which would otherwise reach a real model and real tools."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        is_marked = item.get_closest_marker("recorded") is not None
        if is_marked and item.config.getoption("--fagent") != "live":
            why = (
                f"fagent's recorded tests need pytest 8 or later, and this is {pytest.__version__}."
            )
            pytest.fail(f"{why} Upgrade it: pip install -U pytest", pytrace=False)
