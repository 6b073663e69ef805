"""What is said of recordings at the end of a session. With pytest-xdist, the controller says it."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from fagent.testing.pytest_plugin.inventory import Inventory


class Summary:
    """Gathers the notes on tests' reports."""

    def __init__(self, config: pytest.Config, inventory: Inventory) -> None:
        self._config = config
        self._inventory = inventory
        self._is_worker = hasattr(config, "workeroutput")
        self._broken: defaultdict[str, list[str]] = defaultdict(list)  # tests, by what changed
        self._unverified: set[str] = set()
        self._empty: set[str] = set()
        self._adopted: dict[str, str] = {}  # each old file, by its new one
        self._unused: set[str] = set()
        self._pruned = False
        self._reason_to_keep = ""  # why unused recordings must not be deleted this time

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        notes = getattr(report, "fagent", None)
        if notes is None or self._is_worker:
            return
        self._unverified.update(notes.get("unverified", ()))
        self._adopted.update({new: old for old, new in notes.get("adopted", ())})
        if notes.get("is_empty"):
            self._empty.add(report.nodeid)
        if notes.get("missing"):
            self._reason_to_keep = (
                "a test has no recording, and --fagent=heal may adopt one of these"
            )
        if report.failed and notes.get("change"):
            tests = self._broken[notes["change"]]
            if tests and tests[0] != report.nodeid:
                report.longrepr = (
                    f"Divergence. It is the change that {tests[0]} shows.\n{notes['fix']}"
                )
            if report.nodeid not in tests:
                tests.append(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._take_inventory(getattr(node, "workeroutput", {}).get("fagent", {}))

    def _take_inventory(self, found: dict[str, Any]) -> None:
        self._unused.update(found.get("unused", ()))
        if not found.get("is_complete"):
            self._reason_to_keep = "some tests could not be collected"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        inventory = self._inventory
        found = {"unused": list(map(str, inventory.unused())), "is_complete": inventory.is_complete}
        if self._is_worker:
            self._config.workeroutput["fagent"] = found  # type: ignore[attr-defined]
            return
        self._take_inventory(found)
        if session.shouldstop or session.shouldfail or session.exitstatus > 1:
            self._reason_to_keep = self._reason_to_keep or "the tests did not run to their end"
        for old in self._adopted.values():
            _delete(old)
            self._unused.discard(old)
        self._pruned = self._config.getoption("--fagent-prune") and not self._reason_to_keep
        if self._pruned:
            for path in self._unused:
                _delete(path)
        elif self._unused and self._config.getoption("--fagent-strict") and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for title, lines in self._sections():
            if lines:
                terminalreporter.section(title)
                for line in lines:
                    terminalreporter.line(line)

    def _sections(self) -> list[tuple[str, list[str]]]:
        shared = [
            f"{len(tests):,} tests fail for the one change that {tests[0]} shows."
            for tests in self._broken.values()
            if len(tests) > 1
        ]
        if shared:
            shared.append(
                "Run again with --fagent=heal to ask the model, or --fagent=accept not to."
            )
        adopted = [
            f"{self._shown(old)} -> {self._shown(new)}" for new, old in self._adopted.items()
        ]
        empty = sorted(self._empty)
        if empty:
            empty.append("Any call that these make to a model's SDK is live.")
        count = len(self._unverified)
        unverified = "1 unverified recording" if count == 1 else f"{count:,} unverified recordings"
        verify = ["No model has been sent the accepted requests. To ask it: pytest --fagent=heal"]
        return [
            ("changes that broke several recordings", shared),
            ("recordings that renamed tests adopted", sorted(adopted)),
            ("recorded tests in which nothing went through fagent", empty),
            self._unused_section(),
            (unverified, verify if count else []),
        ]

    def _unused_section(self) -> tuple[str, list[str]]:
        lines = sorted(map(self._shown, self._unused))
        if self._pruned:
            return "unused recordings that were deleted", lines
        if lines and self._config.getoption("--fagent-prune"):
            lines.append(f"None was deleted, as {self._reason_to_keep}.")
        elif lines and self._config.getoption("--fagent-strict"):
            lines.append("These fail --fagent-strict. To delete them: pytest --fagent-prune")
        return "recordings that no test used", lines

    def _shown(self, path: str) -> str:
        return os.path.relpath(path, self._config.invocation_params.dir)


def _delete(path: str) -> None:
    Path(path).unlink(missing_ok=True)
    with suppress(OSError):  # it holds other recordings
        Path(path).parent.rmdir()
