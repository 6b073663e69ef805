"""A recording around each marked test, and around each fixture that such tests share."""

import inspect
import os
import shlex
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from fagent.testing.pytest_plugin.inventory import Inventory
from fagent.testing.pytest_plugin.places import place, place_of_test, with_classes

if TYPE_CHECKING:
    from fagent.testing.divergence import Divergence
    from fagent.testing.recordings.files import Recording
    from fagent.testing.recordings.pasts import Pasts
    from fagent.testing.recordings.tapes import Tape
    from fagent.testing.recordings.today import Step

Wrapper = Generator[None, Any, Any]

_IF_RENAMED = "If the test was renamed, --fagent=heal adopts its old recording at no cost."
_UNVERIFIED = (
    "{path} is unverified: it was accepted, and no model has been sent these requests. "
    "To verify it: {command}"
)
_NOTHING_RECORDED = (
    "Nothing in this test went through fagent, so any call that it makes to a model's SDK is live. "
    "Run an agent in it, or remove its `recorded` marker."
)


@dataclass
class _Try:
    """One run of a marked test. A plugin that reruns failures makes several."""

    tape: "Tape"
    jobs_before: int
    passed: bool | None = None


class Running:
    """The hooks of a test's life. What the summary needs travels on reports, as `report.fagent`."""

    def __init__(self, config: pytest.Config, inventory: Inventory) -> None:
        self._config = config
        self._inventory = inventory
        self._item: pytest.Item | None = None  # the test that is running
        self._try: _Try | None = None
        self._variants: dict[str, list[str]] = {}  # the parameters behind each shared fixture
        self._fixtures: dict[str, Tape] = {}  # the recording of each that is set up now
        self._adopted: dict[Path, Path] = {}  # the old file of each recording that has one
        self._pasts: Pasts | None = None  # of the shared fixtures' conversations
        self._notes: dict[str, Any] = {}  # for the next report

    def _fixtures_pasts(self) -> "Pasts":
        from fagent.testing.recordings.pasts import Pasts

        self._pasts = self._pasts or Pasts()
        return self._pasts

    def _tape(self, item: pytest.Item, path: Path, pasts: "Pasts") -> "Tape":
        from fagent.core.errors import FormatError
        from fagent.testing.recordings.options import Commands
        from fagent.testing.recordings.tapes import Tape

        marker = item.get_closest_marker("recorded")
        assert marker is not None
        options = {key: value for key, value in marker.kwargs.items() if key != "path"}
        if unknown := sorted(options.keys() - {"live", "secrets", "vary"}):
            pytest.fail(f"recorded takes path, live, secrets and vary, not {unknown}.", False)
        if self._config.getoption("--fagent-live-tools"):
            options["live"] = "tools"
        command = self._command(item)
        commands = Commands(f"{command}={{}}", f"{command}=heal --fagent-live-tools", _IF_RENAMED)
        try:
            tape = Tape(path, self._config.getoption("--fagent"), commands, pasts, **options)
        except FormatError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if tape.missing and tape.mode == "heal":
            tape.player.adopt = partial(self._adopt, tape, item)
        return tape

    def _command(self, item: pytest.Item) -> str:
        module = os.path.relpath(item.path, self._config.invocation_params.dir)
        test = shlex.quote(f"{module}::{item.nodeid.partition('::')[2]}")
        return f"pytest {test} --fagent"

    def _adopt(self, tape: "Tape", item: pytest.Item, step: "Step") -> "Recording | None":
        found = self._inventory.adoptable(tape.path, item, step, tape.player.masks)
        if found is None:
            return None
        self._adopted[tape.path], recording = found
        return recording

    def _keep(self, tape: "Tape") -> None:
        """Write a recording if it has changed, and tell the summary how it stands."""
        old = self._adopted.pop(tape.path, None)
        if old is not None and not tape.player.changed:
            tape.path.parent.mkdir(parents=True, exist_ok=True)
            tape.path.write_bytes(old.read_bytes())  # so that git sees a plain rename
        else:
            tape.keep()
        if old is not None:
            self._notes.setdefault("adopted", []).append([str(old), str(tape.path)])

    @contextmanager
    def _playing(self, tape: "Tape | None") -> Iterator[None]:
        if tape is None:
            yield
            return
        from fagent.testing.divergence import Divergence
        from fagent.testing.recordings.tapes import playing

        try:
            with playing(tape.player):
                yield
        except Divergence as error:
            if error not in tape.player.divergences and not tape.missing:
                raise
            self._notes.update(change=_change_of(error), fix=error.fix, missing=tape.missing)
            raise pytest.fail.Exception(f"Divergence. {error}", pytrace=False) from None

    # A test's life

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        self._item = item
        self._try = None
        if item.get_closest_marker("recorded") and self._config.getoption("--fagent") != "live":
            from fagent.testing.recordings.pasts import Pasts
            from fagent.testing.recordings.player import Player

            tape = self._tape(item, place_of_test(item), Pasts(self._fixtures_pasts()))
            self._try = _Try(tape, Player.jobs_played)
        with self._playing(None if self._try is None else self._try.tape):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        current = self._try
        if current is None:
            return (yield)
        with self._playing(current.tape):
            current.tape.require()
            result = yield
            current.tape.player.finish()
        self._review(item, current)
        return result

    def _review(self, item: pytest.Item, current: _Try) -> None:
        """Note what the summary should say of a test that has run. Under strict, that fails it."""
        from fagent.testing.recordings.player import Player

        names = getattr(item, "fixturenames", ())
        shared = [self._fixtures[name] for name in names if name in self._fixtures]
        unverified = [tape.path for tape in (current.tape, *shared) if tape.player.unverified]
        is_empty = Player.jobs_played == current.jobs_before and all(
            tape.player.today.is_empty for tape in shared
        )
        self._notes.update(unverified=[str(path) for path in unverified], is_empty=is_empty)
        if not self._config.getoption("--fagent-strict"):
            return
        if unverified:
            path = os.path.relpath(unverified[0], self._config.invocation_params.dir)
            command = f"{self._command(item)}=heal"
            pytest.fail(_UNVERIFIED.format(path=path, command=command), pytrace=False)
        if is_empty:
            pytest.fail(_NOTHING_RECORDED, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        report = yield
        if call.when == "call" and self._try is not None:
            # unittest's failures never reach the call hook, and each subtest has a report.
            self._try.passed = report.passed and self._try.passed is not False
        if self._notes:
            report.fagent = self._notes
            self._notes = {}
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        current = self._try
        self._try = None
        if current is None:
            return (yield)
        player = current.tape.player
        player.today.optional = True  # the check for unused exchanges is behind us
        player.divergences.clear()
        with self._playing(current.tape):
            result = yield
        if current.passed:
            self._keep(current.tape)
        return result

    # A fixture that tests share has a recording of its own, so that their order does not count.

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Wrapper:
        if fixturedef.scope == "function":
            return (yield)
        variant = [str(request.param_index)] if hasattr(request, "param") else []
        for name in fixturedef.argnames:
            variant += self._variants.get(name, ())
        self._variants[fixturedef.argname] = variant
        self._fixtures.pop(fixturedef.argname, None)
        if self._item is None or self._try is None:
            return (yield)
        name = "-".join(["fixture", with_classes(request.node, fixturedef.argname), *variant])
        path = place(_home_of(fixturedef, self._item), name)
        tape = self._fixtures[fixturedef.argname] = self._tape(
            self._item, path, self._fixtures_pasts()
        )

        # Finalizers run last first, so the fixture's own teardown comes between these two.
        teardown = ExitStack()
        request.addfinalizer(teardown.close)
        with self._playing(tape):
            result = yield
            tape.player.finish()
        request.addfinalizer(partial(self._before_teardown, tape, teardown))
        return result

    def _before_teardown(self, tape: "Tape", teardown: ExitStack) -> None:
        tape.player.today.optional = True
        teardown.callback(self._after_teardown, tape)
        teardown.enter_context(self._playing(tape))

    def _after_teardown(self, tape: "Tape") -> None:
        if not (tape.missing and tape.player.today.is_empty):
            self._keep(tape)

    def pytest_assertrepr_compare(self, op: str, left: Any, right: Any) -> list[str] | None:
        if op != "==" or "fagent.trace" not in sys.modules:
            return None
        from fagent import State, Trace, diff

        for kind, name in ((State, "states"), (Trace, "traces")):
            if isinstance(left, kind) and isinstance(right, kind):
                changes = diff(left, right)
                nothing = "Only call ids, provider fields or the order of results differ."
                found = repr(changes).splitlines() if changes else [nothing]
                return [f"two {name} are equal (- left, + right)", *found]
        return None


def _home_of(fixturedef: Any, item: pytest.Item) -> Path:
    """The module beside which a shared fixture's recording lies."""
    if fixturedef.scope in ("class", "module"):
        return item.path
    module = inspect.getmodule(inspect.unwrap(fixturedef.func))
    return Path(getattr(module, "__file__", None) or item.path)


def _change_of(error: "Divergence") -> str:
    """What changed, without its place. It is the same in each test that one edit broke."""
    return "\n".join(str(replace(change, a=None, b=None)) for change in error.changes)
