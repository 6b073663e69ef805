"""The pytest plugin. It imports the rest of fagent only for a test that is marked `recorded`."""

import inspect
import os
import re
import shlex
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from fagent.testing.recordings.tapes import Tape

_TAPE = pytest.StashKey["Tape"]()
_PASSED = pytest.StashKey[bool]()
_STARTING = pytest.StashKey[pytest.Item]()
_MODULES = pytest.StashKey[set[Path]]()
_WANTED = pytest.StashKey[set[Path]]()
_VARIANTS = pytest.StashKey[dict[str, list[str]]]()  # the parameters behind each shared fixture
_UNUSED = pytest.StashKey[list[str]]()
Wrapper = Generator[None, Any, Any]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("fagent").addoption(
        "--fagent",
        choices=("replay", "record", "heal", "live"),
        default="replay",
        help="for tests marked `recorded`: replay only (the default), record afresh, heal from "
        "the first change, or run live with no recordings",
    )


def pytest_configure(config: pytest.Config) -> None:
    signature = "recorded(path=None, live=None, secrets=(), vary=())"
    config.addinivalue_line("markers", f"{signature}: replay the test's agents from a recording")
    config.stash[_MODULES], config.stash[_WANTED], config.stash[_VARIANTS] = set(), set(), {}


# Where recordings lie


def _place(module: Path, name: str) -> Path:
    """A name that every file system keeps apart from the others."""
    safe = re.sub(r"[^\w.\[\]-]+", "_", name, flags=re.ASCII)[:100]
    if safe != name or re.search(r"\[.*[A-Z]", name):
        safe += "-" + sha256(ascii(name).encode()).hexdigest()[:8]
    return module.parent / "recordings" / module.stem / f"{safe}.jsonl"


def _path(item: pytest.Item, marker: pytest.Mark) -> Path:
    if given := marker.kwargs.get("path") or next(iter(marker.args), None):
        return Path(os.path.normpath(item.path.parent / given))
    from fagent.testing.recordings.masks import Masks

    name = (
        Masks(marker.kwargs.get("secrets", ())).hidden(item.name) if "[" in item.name else item.name
    )
    return _place(item.path, _named(item, name))


def _named(node: Any, name: str) -> str:
    return ".".join([*(n.name for n in node.listchain() if isinstance(n, pytest.Class)), name])


def _tape(item: pytest.Item, path: Path | None = None) -> "Tape | None":
    marker, mode = item.get_closest_marker("recorded"), item.config.getoption("--fagent")
    if marker is None or mode == "live":
        return None
    from fagent.testing.recordings.tapes import Tape

    options = {key: value for key, value in marker.kwargs.items() if key != "path"}
    if unknown := options.keys() - {"live", "secrets", "vary"}:
        pytest.fail(f"recorded takes path, live, secrets and vary, not {sorted(unknown)}.", False)
    module = os.path.relpath(item.path, item.config.invocation_params.dir)
    test = shlex.quote(f"{module}::{item.nodeid.partition('::')[2]}")
    command = f"pytest {test} --fagent={{}}"
    return Tape(path or _path(item, marker), mode, command, **options)


# A test's life


@contextmanager
def _playing(tape: "Tape | None") -> Iterator[None]:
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
        raise pytest.fail.Exception(f"Divergence. {error}", pytrace=False) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Wrapper:
    item.config.stash[_STARTING] = item
    if tape := _tape(item):
        item.stash[_TAPE] = tape
    with _playing(tape):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: Any, request: Any) -> Wrapper:
    """A fixture that tests share has a recording of its own, so that their order does not count."""
    if fixturedef.scope == "function":
        return (yield)
    item, variants = request.config.stash.get(_STARTING, None), request.config.stash[_VARIANTS]
    own = [str(request.param_index)] if hasattr(request, "param") else []
    variant = [*own, *(part for name in fixturedef.argnames for part in variants.get(name, ()))]
    variants[fixturedef.argname] = variant
    if item is None or _TAPE not in item.stash:
        return (yield)
    home = inspect.getmodule(inspect.unwrap(fixturedef.func))
    near = fixturedef.scope in ("class", "module")
    module = item.path if near else Path(getattr(home, "__file__", item.path))
    name = "-".join(["fixture", _named(request.node, fixturedef.argname), *variant])
    tape, teardown = _tape(item, _place(module, name)), ExitStack()
    assert tape is not None

    def before_teardown() -> None:
        tape.player.optional = True
        teardown.callback(after_teardown)
        teardown.enter_context(_playing(tape))

    def after_teardown() -> None:
        if any(tape.player.lanes) or not tape.missing:
            tape.keep()

    request.addfinalizer(teardown.close)  # finalizers run last first, with the fixture's between
    with _playing(tape):
        result = yield
        tape.player.finish()
    request.addfinalizer(before_teardown)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Wrapper:
    tape = item.stash.get(_TAPE, None)
    with _playing(tape):
        if tape is not None:
            tape.require()
        result = yield
        if tape is not None:
            tape.player.finish()
    return result


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Wrapper:
    report = yield
    if call.when == "call" and _TAPE in item.stash:  # unittest's failures never reach the call hook
        item.stash[_PASSED] = item.stash.get(_PASSED, True) and report.passed
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Wrapper:
    if (tape := item.stash.get(_TAPE, None)) is None:
        return (yield)
    del item.stash[_TAPE]
    tape.player.optional = True  # the check for unused exchanges is behind us
    tape.player.divergences.clear()
    with _playing(tape):
        result = yield
    if item.stash.get(_PASSED, False):
        tape.keep()
    return result


def pytest_assertrepr_compare(op: str, left: Any, right: Any) -> list[str] | None:
    if op != "==" or "fagent.trace" not in sys.modules:
        return None
    from fagent import Trace, diff

    states = all(type(side).__name__ == "PMap" and "setup" in side for side in (left, right))
    if not (states or (isinstance(left, Trace) and isinstance(right, Trace))):
        return None
    found = (
        repr(changes).splitlines()
        if (changes := diff(left, right))
        else ["Only call ids, provider fields or the order of results differ."]
    )
    return [f"two {'states' if states else 'traces'} are equal (- left, + right)", *found]


# Recordings that no test uses


def pytest_itemcollected(item: pytest.Item) -> None:
    item.config.stash[_MODULES].add(item.path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Before -k and -m deselect any."""
    marked = ((item, item.get_closest_marker("recorded")) for item in items)
    config.stash[_WANTED] |= {_path(item, marker) for item, marker in marked if marker}


def _unused(config: pytest.Config) -> list[str]:
    if config.getoption("lf", False) or any("::" in argument for argument in config.args):
        return []  # only some of a module's tests were collected
    modules, found = config.stash[_MODULES], []
    for folder in {module.parent for module in modules}:
        for path in folder.glob("recordings/*/*.jsonl"):
            module = folder / f"{path.parent.name}.py"
            judged = module in modules or (not module.exists() and "test" in module.stem)
            if (
                judged
                and path not in config.stash[_WANTED]
                and not path.name.startswith("fixture-")
            ):
                found.append(os.path.relpath(path, config.invocation_params.dir))
    return sorted(found)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["fagent_unused"] = _unused(session.config)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    node.config.stash[_UNUSED] = getattr(node, "workeroutput", {}).get("fagent_unused", [])


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if unused := config.stash.get(_UNUSED, None) or _unused(config):
        terminalreporter.section("recordings that no test used")
        for path in unused:
            terminalreporter.line(path)
