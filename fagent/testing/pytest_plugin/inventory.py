"""Which recordings belong to no test. A recording that may belong to one is never among them."""

import inspect
import re
from collections.abc import Generator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from fagent.testing.pytest_plugin.places import place_of_test, with_classes

if TYPE_CHECKING:
    from fagent.testing.recordings.files import Recording
    from fagent.testing.recordings.masks import Masks
    from fagent.testing.recordings.today import Step


class Inventory:
    """Sees every test that is collected, before any is deselected."""

    def __init__(self, config: pytest.Config) -> None:
        self.is_complete = True  # no module failed to be collected
        self._config = config
        self._folders: set[Path] = set()
        self._modules: dict[Path, pytest.Module] = {}
        self._items: list[pytest.Item] = []
        self._adopted: set[Path] = set()
        # Not a property: some versions of pytest read each of a plugin's, before collecting.
        self.unused = cache(self._find_unused)
        self._source = cache(_source)
        self._read = cache(_read)

    @pytest.hookimpl(wrapper=True, trylast=True)  # inside --last-failed, which drops tests
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if report.failed:
            self.is_complete = False
        if not isinstance(collector, pytest.Session):
            self._folders.add(collector.path if collector.path.is_dir() else collector.path.parent)
        if isinstance(collector, pytest.Module) and report.passed and report.result:
            self._modules[collector.path] = collector
        self._items += [node for node in report.result or () if isinstance(node, pytest.Item)]
        return report

    def _find_unused(self) -> list[Path]:
        """The recordings whose test or fixture is certainly gone."""
        found = [path for each in self._folders for path in each.glob("recordings/*/*.jsonl")]
        if not found:
            return []
        homes = {path.parents[2] for path in found}
        items = [
            item
            for item in self._items
            if item.path.parent in homes or item.get_closest_marker("recorded")
        ]
        wanted = {place_of_test(item) for item in items}
        expanded = {(item.path, _function_of(item)) for item in items if not _has_no_cases(item)}
        return sorted(
            path
            for path in found
            if path not in wanted and self._has_no_owner(path, expanded) and self._may_go(path)
        )

    def _has_no_owner(self, path: Path, expanded: set[tuple[Path, str]]) -> bool:
        """`expanded` has the test functions all of whose cases are known."""
        module = path.parents[2] / f"{path.parent.name}.py"
        if not module.exists():
            return "test" in module.stem
        if module not in self._modules:  # it was not chosen, or it skipped itself
            return False
        name = re.sub(r"\[.*|-[0-9a-f]{8}$", "", path.stem)
        if name.startswith("fixture-"):
            fixture = name.split("-")[1].rpartition(".")[2]
            return not re.search(rf"\b{re.escape(fixture)}\b", self._sources_beside(path))
        if (module, name) in expanded:
            return True
        return not self._may_define(module, name.split("."))

    def _may_define(self, module: Path, names: list[str]) -> bool:
        """Whether a test that was not collected may exist all the same, as under an `if`."""
        scope = self._modules[module].obj
        for name in names:
            # In a file's name, "_" stands for any letters that are not ASCII.
            pattern = re.escape(name).replace("_", r"(?:_|[_\x80-\U0010ffff]+)")
            members = [each for each in dir(scope) if re.fullmatch(pattern, each)]
            if not members:
                return bool(re.search(rf"\b(def|class) {pattern}\b", self._source(module)))
            scope = getattr(scope, members[0])
        return True

    def _may_go(self, path: Path) -> bool:
        """Not a saved trace, nor a file that a test which was not collected may name as `path=`."""
        from fagent.testing.recordings.files import is_recording

        return is_recording(path) and path.name not in self._sources_beside(path)

    def _sources_beside(self, path: Path) -> str:
        folders = {path.parents[2], *self._folders}
        return "\n".join(self._source(file) for each in folders for file in each.glob("*.py"))

    def adoptable(
        self, path: Path, item: pytest.Item, step: "Step", masks: "Masks"
    ) -> "tuple[Path, Recording] | None":
        """The unused recording that a test, which has none at `path` and began so, used to have."""
        from fagent.testing.recordings.adopting import likeness

        text = _text_of(item)
        ranked = []
        for candidate in self.unused():
            recording = self._read(candidate)
            fit = None if recording is None else likeness(recording, step, text, masks)
            if recording is not None and fit is not None:
                names = SequenceMatcher(None, candidate.stem, path.stem).ratio()
                is_free = candidate not in self._adopted
                rank = (names == 1, fit.questions, is_free, fit.is_exact, names)
                ranked.append((rank, candidate, recording))
        if not ranked:
            return None
        _, best, recording = max(ranked, key=lambda entry: entry[0])
        self._adopted.add(best)
        return best, recording


def _function_of(item: pytest.Item) -> str:
    return with_classes(item, item.name.partition("[")[0])


def _has_no_cases(item: pytest.Item) -> bool:
    """An empty list of parameters gives one item, which is skipped. Elsewhere it may have more."""
    return "[NOTSET" in item.name


def _text_of(item: pytest.Item) -> str:
    """A test's source and parameters, in which its questions are likely to stand."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    text = repr(list(parameters.values()))
    with suppress(AttributeError, OSError, TypeError):
        text += inspect.getsource(item.function)  # type: ignore[attr-defined]
    return text


def _source(module: Path) -> str:
    return module.read_text("utf-8", "replace")


def _read(path: Path) -> "Recording | None":
    from fagent.core.errors import FormatError
    from fagent.testing.recordings import files

    try:
        return files.read(path)
    except (FormatError, OSError):
        return None
